"""The noise of one volume, and its estimate."""

from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from riciannet.errors import InputError
from riciannet.physics.layout import CELL, block_indices, cut_into_blocks, fill_missing
from riciannet.physics.spectrum import BANDS, LONE_SLICE
from riciannet.runtime.graph import Graph
from riciannet.runtime.model_file import SHIPPED, ModelFile
from riciannet.runtime.workers import Workers
from riciannet.volume import Volume

SIGMA_RANGE = 1e-6, 1e3  # as a share of the peak; keeps float32 from overflowing

_SLAB_VOXELS = 2**19
_MOST_COILS = 64


@dataclass(frozen=True)
class Noise:
    """σ is kept on a coarse grid, as a share of the volume's peak, and interpolated where it is needed."""

    levels: np.ndarray
    centres: tuple[np.ndarray, ...] = (np.zeros(1),) * 3  # of the levels along each axis, in voxels
    spectrum: np.ndarray = field(default_factory=lambda: np.ones((3, BANDS), np.float32))
    coils: float = 1.0

    def sigma(self, region: tuple[slice, ...]) -> np.ndarray:
        """The map over `region`, whose slices give both ends."""
        neighbours = []
        for span, centres in zip(region, self.centres, strict=True):
            position = np.interp(np.arange(span.start, span.stop, span.step), centres, np.arange(len(centres)))
            neighbours.append((position.astype(int), np.ceil(position).astype(int), (position % 1).astype(np.float32)))
        levels = self.levels[tuple(slice(below[0], above[-1] + 1) for below, above, _ in neighbours)]
        for axis in (2, 1, 0):  # the last step, which is the largest, then copies whole planes
            below, above, weight = neighbours[axis]
            lower, levels = levels.take(below - below[0], axis), levels.take(above - below[0], axis)
            levels -= lower
            levels *= weight.reshape((-1,) + (1,) * (2 - axis))
            levels += lower
        return levels


def find_noise(volume: Volume, sigma: np.ndarray | None, workers: Workers) -> Noise:
    """Estimate the noise. A given `sigma`, one number or a map in the image's own units, replaces the level."""
    if not volume.peak:
        workers.advance()
        return Noise(np.zeros((1, 1, 1), np.float32))
    noise = _estimate(volume, workers)
    if sigma is not None:
        noise = _with_level(noise or Noise(sigma), sigma, volume)
    if noise is None:
        raise InputError("too few voxels lie together to estimate the noise: widen the mask, or give sigma")
    if (depth := volume.valid.shape[0]) < BANDS:
        noise.spectrum[0] = LONE_SLICE if depth == 1 else 1
    return noise


def _with_level(noise: Noise, sigma: np.ndarray, volume: Volume) -> Noise:
    levels = sigma / np.float32(volume.peak)
    if not levels.ndim:
        return Noise(levels.reshape(1, 1, 1), spectrum=noise.spectrum, coils=noise.coils)
    if not (np.isfinite(levels) & (levels >= 0))[volume.valid].all():
        raise InputError("sigma must be finite and not negative wherever the image has data")
    if not volume.valid.all():
        levels = fill_missing(levels, volume.valid)
        levels[levels == 0] = levels.mean(where=volume.valid)
    return replace(noise, levels=levels, centres=tuple(np.arange(size) for size in levels.shape))


@cache
def _estimator() -> tuple[Graph, Graph, str]:
    model = ModelFile.load(SHIPPED / "estimator.rnet", "estimator")
    return Graph(model, "describer"), Graph(model, "judge"), model.digest


def estimator_digest() -> str:
    return _estimator()[2]


def _estimate(volume: Volume, workers: Workers) -> Noise | None:
    describer, judge, _ = _estimator()
    slices, real = block_indices(volume.valid.shape[0])
    depth = CELL * max(1, _SLAB_VOXELS // (CELL * volume.valid[0].size))

    def describe(start: int) -> tuple[np.ndarray, np.ndarray]:
        slab = slice(start, start + depth)
        image, valid = volume.read(slice(slices[slab].min(), slices[slab].max() + 1))
        chosen = slices[slab] - slices[slab].min()
        image, valid = cut_into_blocks(image[chosen], valid[chosen] & real[slab, None, None])
        cells = describer(image=image[None, None], valid=valid[None, None].astype(np.float32))[0][0]
        sparse = image[::2, ::2, ::2].reshape(len(cells), BANDS, cells.shape[1], BANDS, -1, BANDS)
        return cells, sparse.sum(1).sum(2).sum(3) / BANDS**3

    cells, means = map(np.concatenate, zip(*workers.map(describe, range(0, len(slices), depth)), strict=True))
    empty = cells[..., -1] == 0
    if empty.all():
        return None
    log_sigma, log_spectrum, log_coils = (output[0] for output in judge(cells=cells[None]))
    levels, coils = np.exp(log_sigma), float(np.exp(log_coils).clip(1, _MOST_COILS))
    snr = means / levels
    if coils > 1 and not _floor_shows(snr[~empty], coils):
        # The same fluctuations, taken as Rician: a magnitude's variance is about σ² (1 − coils / snr²).
        levels, coils = levels * np.sqrt(1 - (coils - 1) / np.maximum(snr**2, 2 * coils)), 1.0
    if empty.any():
        from scipy.ndimage import distance_transform_edt  # slow to import, and only masked images need it

        levels = levels[tuple(distance_transform_edt(empty, return_distances=False, return_indices=True))]
    centres = tuple(block_indices(size)[0].reshape(-1, CELL).mean(1) for size in volume.valid.shape)
    return Noise(levels, centres, np.exp(log_spectrum), coils)


def _floor_shows(snr: np.ndarray, coils: float) -> bool:
    """Whether some cells lie on the floor and others above it.

    Otherwise even tissue could pass for the floor of many coils, and removing that would darken it.
    """
    darkest, brightest = np.quantile(snr, [0.005, 0.995])
    return bool(darkest < 1.2 * np.sqrt(2 * coils - 0.5) and brightest > 1.3 * darkest)
