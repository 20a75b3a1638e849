"""The one type that every image becomes: voxels in real units, and where they lie."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from nibabel import orientations

from riciannet.errors import InputError

MAX_VOXELS = 2**32
_GRID_TOLERANCE = 0.05  # in voxels


@dataclass(frozen=True)
class Scan:
    voxels: np.ndarray  # float32; up to three axes of space, then volumes
    voxel_size: tuple[float, ...] = (1.0, 1.0, 1.0)
    affine: np.ndarray | None = None  # from indices to RAS+, where known
    header: Any = None  # nibabel's, where the scan came with one

    def with_voxels(self, voxels: np.ndarray) -> "Scan":
        return replace(self, voxels=voxels)

    def on_grid_of(self, other: "Scan") -> np.ndarray:
        """These voxels in `other`'s axis order, as one volume or as many as it has. Another grid is an error."""
        voxels, space = np.atleast_3d(self.voxels), (*other.voxels.shape, 1)[:3]
        if self.affine is not None and other.affine is not None:
            mapping = np.linalg.pinv(other.affine) @ self.affine
            turn = orientations.io_orientation(mapping)
            if np.isnan(turn).any():
                raise InputError("its affine is singular")
            drift = mapping @ orientations.inv_ornt_aff(turn, voxels.shape) - np.eye(4)
            voxels = orientations.apply_orientation(voxels, turn)
            if voxels.shape[:3] == space and np.abs(drift).dot([*np.subtract(space, 1), 1]).max() > _GRID_TOLERANCE:
                raise InputError("it lies on another grid than the image: the shapes agree, but not the affines")
        if voxels.shape[:3] == space and math.prod(voxels.shape[3:]) == 1:
            return voxels.reshape(other.voxels.shape[:3])
        if voxels.shape != other.voxels.shape:
            raise InputError(f"its shape {self.voxels.shape} is not the image's, {other.voxels.shape}")
        return voxels


def check_size(shape: tuple[int, ...]) -> None:
    if min(shape, default=1) < 1:
        raise InputError(f"an image of shape {shape} holds no voxels")
    if math.prod(map(int, shape)) > MAX_VOXELS:
        raise InputError(f"an image of shape {shape} is past the limit of {MAX_VOXELS:,} voxels")


def as_voxels(array: Any) -> np.ndarray:
    """float32 values of any numeric array. A complex one gives its magnitude."""
    array = np.asarray(array)
    if array.dtype.kind not in "biufc":
        raise InputError(f"the values must be numbers, not {array.dtype}")
    check_size(array.shape)
    try:
        with np.errstate(over="raise"):
            return np.asarray(np.abs(array) if array.dtype.kind == "c" else array, np.float32)
    except FloatingPointError as error:
        raise InputError("the values are too large for float32") from error
