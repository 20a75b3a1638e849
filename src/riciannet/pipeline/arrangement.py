"""Turning an image into the volumes that methods take, and their results back."""

from dataclasses import dataclass

import numpy as np
from nibabel import orientations

MIN_SIDE = 8
_THICK = 1.15  # slices thinner than this many pixels count as isotropic


@dataclass(frozen=True)
class Arrangement:
    """Volumes are seen slices first, and in anatomical order, so that storage order does not change the result."""

    axes: tuple[int, ...]  # the image's axis for each of a volume's
    directions: tuple[int, ...]  # of the image's axes: 1 or -1
    thickness: float
    anatomy: tuple[int, ...]  # for each of a volume's axes: 0 if it runs to the right, 1 to the front, 2 up

    @classmethod
    def of(cls, shape: tuple[int, ...], voxel_size: tuple[float, ...], affine: np.ndarray | None) -> "Arrangement":
        sizes = (*shape, 1)[:3]
        orientation = orientations.io_orientation(np.eye(4) if affine is None else affine)
        if np.isnan(orientation).any():
            orientation = orientations.io_orientation(np.eye(4))
        anatomical = [int(axis) for axis in np.argsort(-orientation[:, 0])]
        pixel = float(np.median(voxel_size))
        if min(sizes) < MIN_SIDE or max(voxel_size) < _THICK * pixel:
            first = min(anatomical, key=lambda axis: min(sizes[axis], 2 * MIN_SIDE))
        else:
            first = int(np.argmax(voxel_size))
        thickness = voxel_size[first] / pixel
        axes = (first, *(axis for axis in anatomical if axis != first))
        return cls(
            axes,
            tuple(int(direction) for direction in orientation[:, 1]),
            round(thickness, 2) if thickness >= _THICK and sizes[first] > 1 else 1.0,
            tuple(int(orientation[axis, 0]) for axis in axes),
        )

    def view(self, array: np.ndarray, index: tuple[int, ...]) -> np.ndarray:
        """`volume_at`, arranged."""
        mirrored = tuple(slice(None, None, direction) for direction in self.directions)
        return volume_at(array, index)[mirrored].transpose(self.axes)


def volume_at(array: np.ndarray, index: tuple[int, ...]) -> np.ndarray:
    """A writable view of the volume at `index` of the axes past the third. An array without those serves all."""
    return np.atleast_3d(array[(slice(None),) * 3 + index] if array.ndim > 3 else array)
