"""One picture for the viewer: a volume before and after, at the resolution that a number of bytes allows."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from riciannet.evaluation.residual import floor_of
from riciannet.evaluation.verdict import Voxel
from riciannet.volume import sparse_region
from riciannet.workflows.report.packing import pack

_MOST_VOXELS = 2**25  # the browser holds four bytes for each
_CLOSE_UP_SLICES, _CLOSE_UP_VOXELS = 16, 2**16
_MAP_STRIDE = 4  # maps of σ are smooth
_FLOOR_SIGNALS = np.arange(400) / 4  # in σ

Region = tuple[slice, ...]


@dataclass(frozen=True)
class Picture:
    """Volumes are slices first."""

    name: str
    before: np.ndarray
    after: np.ndarray
    unit: np.ndarray  # of the residual, for each voxel
    volume: int | None = None  # its number, if it is one of the scan's
    sigma: np.ndarray | None = None  # as the run used it
    coils: float = 0.0  # whose floor is left out of the residual
    marked: np.ndarray = field(default_factory=lambda: np.zeros((1, 1, 1)))  # squares
    circular: bool = False  # a phase, in radians

    def fitting(self, size: float, voxel_size: list[float]) -> tuple[Region, int]:
        """The finest grid that takes at most `size` bytes, and its bytes.

        It skips voxels and does not average them, which would hide the noise.
        """
        strides, shape = [1, 1, 1], self.before.shape
        while True:
            region = tuple(slice(0, length, stride) for length, stride in zip(shape, strides, strict=True))
            free = [axis for axis in range(3) if shape[axis] > 2 * strides[axis]]
            needed = self._bytes(region) if self.before[region].size <= _MOST_VOXELS else math.inf
            if needed <= size or not free:
                return region, int(needed)
            strides[min(free, key=lambda axis: strides[axis] * voxel_size[axis])] += 1

    def around(self, voxel: Voxel) -> Region:
        depth = min(len(self.before), _CLOSE_UP_SLICES)
        side = math.isqrt(_CLOSE_UP_VOXELS // depth)
        spans = zip(voxel, (depth, side, side), self.before.shape, strict=True)
        starts = [(max(min(at - reach // 2, size - reach), 0), min(reach, size)) for at, reach, size in spans]
        return tuple(slice(start, start + length, 1) for start, length in starts)

    def packed(self, region: Region) -> dict[str, Any]:
        """All that the viewer needs of `region`."""
        coarse = (slice(None, None, _MAP_STRIDE),) * 3
        maps = {"unit": self.unit, "sigma": self.sigma}
        return {
            "name": self.name,
            "volume": self.volume,
            "origin": [span.start for span in region],
            "stride": [span.step for span in region],
            "window": self._window,
            "circular": self.circular,
            "floor": {"step": _FLOOR_SIGNALS[1], "values": floor_of(_FLOOR_SIGNALS, self.coils).round(2).tolist()},
            "map_stride": _MAP_STRIDE,
            "arrays": {
                **self._packed_voxels(region),
                **{name: _packed_map(part[region][coarse]) for name, part in maps.items() if part is not None},
                "marked": pack(self.marked, 1, False),
            },
        }

    def _bytes(self, region: Region) -> float:
        """From every few slices."""
        slices = range(len(self.before))[region[0]]
        sample = slices[:: 1 + len(slices) // 8]
        arrays = self._packed_voxels((slice(sample.start, sample.stop, sample.step), *region[1:])).values()
        return 1.05 * sum(len(array["data"]) for array in arrays) * len(slices) / len(sample) + 5000  # with the maps

    def _packed_voxels(self, region: Region) -> dict[str, Any]:
        """The change is stored in place of the input, so that the residual has a rounding of its own."""
        with np.errstate(all="ignore"):
            change = self.before[region] - self.after[region]
        return {"after": pack(self.after[region], self._steps[0], True), "change": pack(change, self._steps[1], False)}

    @cached_property
    def _sample(self) -> list[np.ndarray]:
        """The input, the output and the unit at some voxels that hold data."""
        known = np.isfinite(self.before) & (self.before != 0)
        sparse = sparse_region(known)
        chosen = known[sparse] & np.isfinite(self.after[sparse])
        parts = (self.before, self.after, self.unit)
        return [part[sparse][chosen].astype(float) if chosen.any() else np.zeros(1) for part in parts]

    @cached_property
    def _window(self) -> tuple[float, float]:
        if self.circular:
            return -np.pi, np.pi
        before, after, _ = self._sample
        low, high = np.quantile(before, [0.005, 0.995])
        low, high = min(low, 0), max(high, np.quantile(after, 0.995), 0)
        return float(low), float(high if high > low else 1)

    @cached_property
    def _steps(self) -> tuple[float, float]:
        """Fine enough that rounding shows neither in the output nor in the residual."""
        (before, after, unit), span = self._sample, self._window[1] - self._window[0]
        sigma, changes = np.median(unit), np.abs(before - after)[before != after]
        typical = min(np.quantile(changes, 0.68), sigma) if changes.size else sigma
        return float(np.clip(sigma / 3, span / 1024, span / 128)), float(max(typical / 2.5, span / 16_000))


def _packed_map(values: np.ndarray) -> dict[str, Any]:
    return pack(values, float(values.max()) / 1000 or 1.0, True)
