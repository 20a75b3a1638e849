"""NRRD, attached or detached."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import nrrd
import numpy as np

from riciannet.errors import InputError
from riciannet.io import storage
from riciannet.io.entry import Entry
from riciannet.io.gradients import vector_of_b_matrix
from riciannet.scan import (
    LOW_B,
    LPS_TO_RAS,
    MAGNITUDE,
    MILLIMETRES,
    SECONDS,
    Scan,
    VolumeLabel,
    as_grey,
    check_size,
    checked_sizes,
)

_SIGNS = {
    **dict.fromkeys(["right-anterior-superior", "ras"], (1, 1, 1)),
    **dict.fromkeys(["left-anterior-superior", "las"], (-1, 1, 1)),
}  # as in ITK, any other space counts as left-posterior-superior
_SPATIAL_KINDS = ("domain", "space", "???", "none")


def find(path: Path) -> list[Entry]:
    header = nrrd.read_header(str(path))
    detached = header.get("data file", header.get("datafile"))
    paths = (path, path.parent / detached) if detached else (path,)
    return [Entry("", paths, lambda: _read(path, header))]


def write(scan: Scan, path: Path, dtype: str | None) -> None:
    voxels, grid = storage.rounded(scan.volumes, dtype), LPS_TO_RAS @ scan.grid
    series = voxels.ndim > 3
    header: dict[str, Any] = {
        "space": "left-posterior-superior",
        "space directions": np.vstack([grid[:3, :3].T, np.full((int(series), 3), np.nan)]),
        "space origin": grid[:3, 3],
        "space units": ["mm"] * 3,
        "kinds": ["domain"] * 3 + ["list"] * series,
    }
    if series and scan.time_step:
        header |= {"spacings": [np.nan] * 3 + [scan.time_step], "units": ["", "", "", "s"]}
    if (table := scan.gradients) is not None and np.isfinite(table).all():
        header |= _fields_of_gradients(table)
    elif isinstance(scan.header, dict):
        header |= scan.header
    # pynrrd detaches the data only for a suffix in lower case.
    written = path.with_suffix(path.suffix.lower())
    nrrd.write(str(written), voxels, header, compression_level=1)
    written.rename(path)


def data_path(path: Path) -> Path:
    return path.with_suffix(".raw.gz")


def _read(path: Path, header: dict[str, Any]) -> Scan:
    check_size(tuple(header["sizes"]))
    array = nrrd.read(str(path))[0]
    kinds = [kind.lower() for kind in header.get("kinds", ["domain"] * array.ndim)]
    directions = [np.full(3, np.nan) if row is None else row for row in header.get("space directions", [])]
    spatial = [axis for axis, kind in enumerate(kinds) if kind in _SPATIAL_KINDS]
    spatial = [axis for axis in spatial if not directions or np.isfinite(directions[axis]).all()][:3]
    others = [axis for axis in range(array.ndim) if axis not in spatial]
    array = array.transpose(spatial + others)
    is_segmentation = any(key.startswith("Segment0_") for key in header)
    label = VolumeLabel("derived", reason="it is a segmentation") if is_segmentation else MAGNITUDE
    if others and kinds[others[-1]].endswith("color"):
        array, others = as_grey(array), others[:-1]
    elif others and kinds[others[-1]] == "complex":
        array, others = array[..., 0] + 1j * array[..., 1], others[:-1]
    elif others and ("matrix" in kinds[others[-1]] or kinds[others[-1]] in ("3-vector", "covariant-vector")):
        label = VolumeLabel("derived", reason=f"it holds a {kinds[others[-1]]} in each voxel")
    if len(spatial) < 2:
        raise InputError("it has fewer than two axes of space")
    voxels = array[:, :, None] if others and len(spatial) == 2 else array

    spacings = header.get("spacings", np.full(len(kinds), np.nan))
    seconds = SECONDS.get(header["units"][others[0]]) if others and "units" in header else None
    time_step = float(seconds * spacings[others[0]]) if seconds and spacings[others[0]] > 0 else None
    if not directions:
        return Scan.of(voxels, checked_sizes(spacings[spatial]), time_step=time_step, labels=(label,))
    signs = np.array(_SIGNS.get(header.get("space", "").lower().removesuffix("-time"), (-1, -1, 1)))
    affine = _affine([directions[axis] for axis in spatial], header.get("space origin", [0, 0, 0]))
    affine[:3] *= signs[:, None] * MILLIMETRES.get(header.get("space units", ["mm"])[0], 1.0)
    frame = header.get("measurement frame", np.eye(3)) * signs  # its rows are the gradients' axes in RAS+
    scan = Scan.placed(voxels, affine, time_step=time_step, labels=(label,))
    if "DWMRI_b-value" in header and label is MAGNITUDE:
        return scan.with_gradients(_gradients(header, frame))
    # Fields that make no table still pass to a NRRD output, with their frame turned to the space that we write.
    fields = {key: value for key, value in header.items() if key.startswith("DWMRI_") or key == "modality"}
    return replace(scan, header=fields | {"measurement frame": frame @ LPS_TO_RAS[:3, :3]}) if fields else scan


def _affine(directions: list[np.ndarray], origin: Any) -> np.ndarray:
    columns = [np.pad(np.nan_to_num(vector[:3]), (0, 3 - len(vector[:3]))) for vector in (*directions, origin)]
    if len(directions) == 2:
        normal = np.cross(columns[0], columns[1])
        columns.insert(2, normal / np.linalg.norm(normal))
    return np.vstack([np.transpose(columns), [0, 0, 0, 1]])


def _gradients(header: dict[str, Any], frame: np.ndarray) -> np.ndarray:
    """NA-MIC's convention: the longest gradient has the stated b-value, and b goes with the square of the length."""
    vectors = []
    for key in sorted(key for key in header if key.startswith(("DWMRI_gradient_", "DWMRI_B-matrix_"))):
        numbers = np.array(header[key].split(), float)
        repeats = int(header.get(f"DWMRI_NEX_{key.rpartition('_')[2]}", 1))
        vectors += [numbers if len(numbers) == 3 else vector_of_b_matrix(numbers)] * min(repeats, max(header["sizes"]))
    lengths = np.linalg.norm(np.reshape(vectors, (-1, 3)), axis=1, keepdims=True)
    b_values = float(header["DWMRI_b-value"]) * (lengths / (lengths.max(initial=0) or 1)) ** 2
    return np.c_[b_values.round(3), np.reshape(vectors, (-1, 3)) @ frame / np.where(lengths, lengths, 1)]


def _fields_of_gradients(table: np.ndarray) -> dict[str, Any]:
    """The convention has no way to give a trace image its b-value, so a series with one gets no fields."""
    highest, lengths = table[:, 0].max(), np.linalg.norm(table[:, 1:], axis=1)
    if (table[lengths == 0, 0] > LOW_B).any():
        return {}
    scales = np.sqrt(table[:, 0] / (highest or 1)) / np.where(lengths, lengths, 1)
    vectors = table[:, 1:] * scales[:, None] @ LPS_TO_RAS[:3, :3]
    fields = {f"DWMRI_gradient_{n:04}": " ".join(f"{x + 0:.10g}" for x in vector) for n, vector in enumerate(vectors)}
    return {"measurement frame": np.eye(3), "modality": "DWMRI", "DWMRI_b-value": f"{highest:.10g}", **fields}
