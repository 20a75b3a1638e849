"""Running a network over a volume in overlapping tiles, which are blended so that no seam shows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from riciannet.runtime.model_file import Tiling
from riciannet.runtime.workers import Workers

Region = tuple[slice, ...]

_LONG = 12  # overlaps


def run_in_tiles(
    work: Callable[[Region], np.ndarray],
    valid: np.ndarray,
    outs: Sequence[np.ndarray],
    tiling: Tiling,
    workers: Workers,
) -> None:
    """Add `work`'s results, one for each of `outs`, to these."""
    overlap, regions = tiling.overlap, tile_regions(valid, tiling)
    rise = _rise(overlap)

    def weighted(region: Region) -> np.ndarray:
        tile = work(region)
        for axis, span in enumerate(region):
            planes = np.moveaxis(tile, axis + 1, -1)
            if span.start > 0:
                planes[..., :overlap] *= rise
            if span.stop < valid.shape[axis]:
                planes[..., -overlap:] *= rise[::-1]
        return tile

    for region, tile in zip(regions, workers.map(weighted, regions), strict=True):
        for out, result in zip(outs, tile, strict=True):
            out[region] += result


def shareable(tiling: Tiling, shape: tuple[int, ...]) -> Tiling:
    """Smaller tiles for an image that would be one, so that threads can share it, if their overlap costs little."""
    if max(shape) < _LONG * tiling.overlap:
        return tiling
    half = max(int(0.55 * math.prod(shape)), (3 * tiling.overlap) ** tiling.axes)
    return replace(tiling, voxels=min(tiling.voxels, half))


def tile_regions(valid: np.ndarray, tiling: Tiling) -> list[Region]:
    """Those that hold a valid voxel."""
    counts = _counts(valid.shape, tiling.overlap, tiling.voxels)
    spans = [_spans(size, count, tiling.overlap) for size, count in zip(valid.shape, counts, strict=True)]
    return [region for region in product(*spans) if valid[region].any()]


def _counts(shape: tuple[int, ...], overlap: int, most: int) -> list[int]:
    """Tiles along each axis. The longest side is split first, since cubes overlap least."""
    counts = [1] * len(shape)
    while True:
        sides = [(size - overlap) / count + overlap for size, count in zip(shape, counts, strict=True)]
        if math.prod(sides) <= most:
            return counts
        counts[sides.index(max(sides))] += 1


def _spans(size: int, count: int, overlap: int) -> list[slice]:
    # Even starts keep every tile on the same grid of blocks.
    starts = [2 * round((size - overlap) * number / count / 2) for number in range(count)]
    return list(map(slice, starts, [start + overlap for start in starts[1:]] + [size]))


def _rise(overlap: int) -> np.ndarray:
    """Weights that add up to 1 with their mirror image, and are zero where a tile's rim lacks context."""
    position = np.clip(2 * (np.arange(overlap) + 0.5) / overlap - 0.5, 0, 1)
    return (np.sin(np.pi / 2 * position) ** 2).astype(np.float32)
