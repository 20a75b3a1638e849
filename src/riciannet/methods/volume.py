"""One volume, as every method gets it."""

from dataclasses import dataclass

import numpy as np

from riciannet.physics.layout import fill_missing

_OUTLIER = 1000  # times the peak: such a voxel is a fault, not tissue
_COARSE_LEVELS = 3.5


@dataclass(frozen=True)
class Volume:
    image: np.ndarray  # float32, slices first, divided by `peak`, with missing voxels filled in
    valid: np.ndarray
    peak: float  # zero if the volume is empty or constant
    thickness: float  # of a slice, in pixels

    @classmethod
    def prepare(cls, voxels: np.ndarray, mask: np.ndarray | None, thickness: float) -> "Volume":
        valid = np.isfinite(voxels)
        if mask is not None:
            valid &= mask
        valid &= ~_background(voxels, valid)
        values = voxels[valid]
        if not values.size or values.min() == values.max():
            return cls(voxels, valid, 0.0, thickness)
        # An odd stride does not line up with the rows.
        peak = float(np.quantile(np.abs(values[:: values.size // 100_000 | 1]), 0.99)) or float(np.abs(values).max())
        with np.errstate(over="ignore"):
            image = voxels / np.float32(peak)
        valid &= np.abs(image) < _OUTLIER
        return cls(image if valid.all() else fill_missing(image, valid), valid, peak, thickness)


def _background(voxels: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The zeros that masking left. Zeros scattered among the lowest grey levels are rounded noise instead."""
    zeros = (voxels == 0) & known
    if not zeros.any():
        return zeros
    positive = (voxels > 0) & known
    step = voxels.min(where=positive, initial=np.inf)
    among_low_levels = _count_nearby(positive & (voxels <= _COARSE_LEVELS * step)) >= 2
    solid = _count_nearby(_count_nearby(positive) == 0) > 0
    return zeros & (solid | ~among_low_levels)


def _count_nearby(flags: np.ndarray) -> np.ndarray:
    """Counts over 3×3 pixels of each slice."""
    padded = np.pad(flags.view(np.uint8), ((0, 0), (1, 1), (1, 1)))
    rows = padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]
    return rows[:, :, :-2] + rows[:, :, 1:-1] + rows[:, :, 2:]
