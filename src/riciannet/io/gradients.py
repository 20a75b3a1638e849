"""FSL's .bval and .bvec files."""

from pathlib import Path

import numpy as np

from riciannet.scan import Scan


def gradient_paths(stem: Path) -> list[Path]:
    return [stem.with_name(stem.name + suffix) for suffix in (".bval", ".bvec")]


def write_gradients(scan: Scan, stem: Path) -> None:
    """Directions are along the image's axes, with the first negated if those are right-handed."""
    if scan.gradients is None:
        return
    axes = scan.grid[:3, :3] / np.linalg.norm(scan.grid[:3, :3], axis=0)
    directions = scan.gradients[:, 1:] @ axes * [-np.sign(np.linalg.det(axes)), 1, 1]
    for path, table in zip(gradient_paths(stem), (scan.gradients[:, :1], directions), strict=True):
        np.savetxt(path, table.T.round(6) + 0.0, "%g")
