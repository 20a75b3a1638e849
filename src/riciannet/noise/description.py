"""What is known of one volume's noise."""

from dataclasses import dataclass, field
from types import EllipsisType

import numpy as np

from riciannet.physics.spectrum import BANDS

SIGMA_RANGE = 1e-6, 1e3  # as a share of the peak; keeps float32 from overflowing
_EVEN, _UNEVEN = 0.12, 0.2  # a map's range in log σ: estimates of even noise reach the first


@dataclass(frozen=True)
class Noise:
    """σ is kept on a coarse grid, which the volumes of a series share, and is interpolated where it is needed."""

    levels: np.ndarray
    centres: tuple[np.ndarray, ...] = (np.zeros(1),) * 3  # of the levels along each axis, in voxels
    spectrum: np.ndarray = field(default_factory=lambda: np.ones((3, BANDS), np.float32))
    coils: float = 1.0  # whose sum of squares has this floor; 0 if there is none
    scale: float = 1.0  # from `levels` to shares of the volume's peak

    def sigma(self, region: tuple[slice, ...]) -> np.ndarray:
        """The map over `region`, whose slices give both ends, as a share of the peak."""
        neighbours = []
        for span, centres in zip(region, self.centres, strict=True):
            position = np.interp(np.arange(span.start, span.stop, span.step), centres, np.arange(len(centres)))
            neighbours.append((position.astype(int), np.ceil(position).astype(int), (position % 1).astype(np.float32)))
        levels = self.levels[tuple(slice(below[0], above[-1] + 1) for below, above, _ in neighbours)]
        levels = np.clip(levels * np.float32(self.scale), *SIGMA_RANGE, dtype=np.float32)
        for axis in (2, 1, 0):  # the last step, which is the largest, then copies whole planes
            below, above, weight = neighbours[axis]
            lower, levels = levels.take(below - below[0], axis), levels.take(above - below[0], axis)
            levels -= lower
            levels *= weight.reshape((-1,) + (1,) * (2 - axis))
            levels += lower
        return levels


def even_out(levels: np.ndarray, known: np.ndarray | EllipsisType = ...) -> np.ndarray:
    """A map that varies by no more than its own errors becomes its mean, which is far more exact."""
    logs = np.log(levels)
    kept = np.interp(np.ptp(np.quantile(logs[known], [0.01, 0.99])), [_EVEN, _UNEVEN], [0, 1])
    return np.exp(logs + np.float32(1 - kept) * (logs[known].mean() - logs))
