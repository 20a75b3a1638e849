"""What PNG and TIFF share: integer grey levels, and a note that holds the geometry which they lack."""

from dataclasses import replace
from typing import Any

import numpy as np

from riciannet.scan import Scan

NOTES_KEY = "riciannet"


def as_levels(values: np.ndarray, kind: type | None) -> np.ndarray | None:
    """The values rounded to the integer type `kind`, if there is one and they all fit."""
    if kind is None or not (np.iinfo(kind).min <= values.min() and values.max() <= np.iinfo(kind).max):
        return None
    return values.round().astype(kind)


def notes_of(scan: Scan) -> dict[str, Any]:
    affine = None if scan.affine is None else scan.affine.tolist()
    return {"shape": scan.volumes.shape, "voxel_size": scan.voxel_size, "affine": affine}


def annotated(scan: Scan, notes: dict[str, Any]) -> Scan:
    """The scan with the noted geometry, unless an editor has since changed its shape."""
    if tuple(notes.get("shape", ())) != scan.volumes.shape:
        return scan
    return replace(scan, voxel_size=tuple(notes["voxel_size"]), affine=notes["affine"] and np.array(notes["affine"]))
