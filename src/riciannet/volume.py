"""One volume, as every method gets it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from riciannet.physics.layout import fill_missing, sum_neighbours

_OUTLIER = 1000  # times the peak: such a voxel is a fault, not tissue
_COARSE_LEVELS = 3.5
_SAMPLE_VOXELS = 50_000


@dataclass(frozen=True)
class Volume:
    voxels: np.ndarray  # a view of the user's, slices first
    valid: np.ndarray
    peak: float  # zero if the volume is empty or constant
    highest: float
    thickness: float  # of a slice, in pixels

    @classmethod
    def prepare(cls, voxels: np.ndarray, mask: np.ndarray | None, thickness: float) -> "Volume":
        valid = np.isfinite(voxels)
        if mask is not None:
            valid &= mask
        valid &= ~_background(voxels, valid)
        lowest, highest = _extremes(voxels, valid)
        if lowest >= highest:
            return cls(voxels, valid, 0.0, 0.0, thickness)
        sparse = sparse_region(valid)
        peak = float(np.quantile(np.abs(voxels[sparse][valid[sparse]]), 0.99)) or max(-lowest, highest)
        if max(-lowest, highest) > _OUTLIER * peak:
            valid &= np.abs(voxels) <= _OUTLIER * peak
        return cls(voxels, valid, peak, highest, thickness)

    def read(self, region: Any) -> tuple[np.ndarray, np.ndarray]:
        """A region divided by the peak, with its missing voxels filled in, and which of its voxels are valid."""
        valid = np.ascontiguousarray(self.valid[region])
        with np.errstate(over="ignore"):
            image = np.divide(self.voxels[region], np.float32(self.peak), order="C")
        return image if valid.all() else fill_missing(image, valid), valid


def sparse_region(valid: np.ndarray) -> tuple[slice, ...]:
    """An even grid that holds enough of the valid voxels for statistics."""
    stride = max(1, round((np.count_nonzero(valid) / _SAMPLE_VOXELS) ** (1 / 3)))
    stride = stride if valid[::stride, ::stride, ::stride].any() else 1
    return tuple(slice(0, size, stride) for size in valid.shape)


def _extremes(voxels: np.ndarray, valid: np.ndarray) -> tuple[float, float]:
    where = True if valid.all() else valid  # a mask makes NumPy's reductions many times slower
    return float(voxels.min(where=where, initial=np.inf)), float(voxels.max(where=where, initial=-np.inf))


def _background(voxels: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The zeros that masking left. Zeros scattered among the lowest grey levels are rounded noise instead."""
    zeros = (voxels == 0) & known
    if not zeros.any():
        return zeros
    positive = (voxels > 0) & known
    step = float(voxels.min(where=positive, initial=np.inf))
    among_low_levels = _count_nearby(positive & (voxels <= min(_COARSE_LEVELS * step, 1e38))) >= 2
    solid = _count_nearby(_count_nearby(positive) == 0) > 0
    return zeros & (solid | ~among_low_levels)


def _count_nearby(flags: np.ndarray) -> np.ndarray:
    """Counts over 3×3 pixels of each slice."""
    return sum_neighbours(flags.view(np.uint8), (1, 2))


def occupied_planes(valid: np.ndarray) -> list[np.ndarray]:
    """Along each axis, the indices of the planes that hold a valid voxel."""
    return [np.flatnonzero(valid.any(others)) for others in ((1, 2), (0, 2), (0, 1))]
