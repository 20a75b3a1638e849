"""FSL's .bval and .bvec files. Directions are along the image's axes, the first negated if those are right-handed."""

import re
from pathlib import Path

import numpy as np

from riciannet.errors import InputError, blame
from riciannet.scan import Scan

SUFFIXES = (".bval", ".bvec")


def gradient_paths(stem: Path) -> list[Path]:
    return [stem.with_name(stem.name + suffix) for suffix in SUFFIXES]


def with_fsl_gradients(scan: Scan, b_values: Path, directions: Path | None) -> Scan:
    count = len(scan.labels)
    table = np.full((count, 4), np.nan)
    table[:, :1] = _read_table(b_values, 1, count)
    if not (table[:, 0] >= 0).all():
        raise InputError(f"{b_values.name}: a b-value is negative or missing")
    if directions:
        table[:, 1:] = _read_table(directions, 3, count) @ _axes(scan).T
    return scan.with_gradients(table)


def tables(scan: Scan) -> dict[str, np.ndarray]:
    """What each file holds, by its suffix. Unknown directions give no .bvec, since zeros would pass for a trace."""
    if (table := scan.gradients) is None:
        return {}
    both = table[:, :1].T, np.linalg.inv(_axes(scan)) @ table[:, 1:].T
    return {suffix: rows for suffix, rows in zip(SUFFIXES, both, strict=True) if np.isfinite(rows).all()}


def write_table(rows: np.ndarray, path: Path) -> None:
    np.savetxt(path, rows.round(8) + 0.0, "%.8g")


def vector_of_b_matrix(upper: np.ndarray) -> np.ndarray:
    """From xx, xy, xz, yy, yz and zz: the main direction, up to its sign, with the root of the trace as its length."""
    values, vectors = np.linalg.eigh(upper[[[0, 1, 2], [1, 3, 4], [2, 4, 5]]])
    return vectors[:, -1] * np.sqrt(max(values.sum(), 0))


def _axes(scan: Scan) -> np.ndarray:
    if np.linalg.matrix_rank(scan.grid[:3, :3]) < 3:
        raise InputError("its affine is singular, so its gradients have no direction")
    axes = scan.grid[:3, :3] / np.linalg.norm(scan.grid[:3, :3], axis=0)
    return axes * [-np.sign(np.linalg.det(axes)), 1, 1]


def _read_table(path: Path, width: int, count: int) -> np.ndarray:
    """A row for each volume. The file may have a column for each, which is FSL's way and wins if both fit."""
    with blame(path.name):
        try:
            lines = (line.partition("#")[0].strip(" \t,;") for line in path.read_text("utf-8-sig").splitlines())
            rows = [[float(word) for word in re.split(r"\s*[,;]\s*|\s+", line)] for line in lines if line]
        except ValueError as error:
            raise InputError(f"it must hold only numbers, as UTF-8 text ({error})") from error
        rows = [[value for row in rows for value in row]] if width == 1 else rows
        if [len(row) for row in rows] == [count] * width:
            return np.transpose(rows)
        if [len(row) for row in rows] == [width] * count:
            return np.array(rows)
        raise InputError(f"it holds {sum(map(len, rows))} numbers, not a table of {width}×{count}: one column a volume")
