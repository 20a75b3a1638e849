"""Taking each volume of a scan through the noise estimate and a method."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np

from riciannet.errors import InputError, NotMagnitudeError, blame
from riciannet.methods import Method
from riciannet.noise.estimate import Noise, find_noise
from riciannet.physics.spectrum import neighbour_correlation
from riciannet.pipeline.arrangement import MIN_SIDE, Arrangement
from riciannet.pipeline.magnitude import require_magnitude
from riciannet.runtime.tiles import TILE_VOXELS
from riciannet.runtime.workers import Workers
from riciannet.scan import Scan
from riciannet.volume import Volume, sparse_region

Index = tuple[int, ...]

_ESTIMATE_SHARE = 0.05  # of the time
_MAP_SLICES = 16


@dataclass(frozen=True)
class NoiseSummary:
    """The noise of one volume."""

    sigma: float  # the median in tissue
    snr: float  # the median of the magnitude over σ in tissue
    correlation: tuple[float, ...]  # of neighbouring voxels, along each spatial axis
    coils: float  # the number whose sum of squares has this noise floor: 1 for Rician noise
    skipped: str | None = None  # why the volume was left as it is


class Series:
    """A scan, with the σ (a number or a map) and the mask that were given for it."""

    def __init__(self, scan: Scan, sigma: np.ndarray | None, mask: np.ndarray | None) -> None:
        if sigma is not None and sigma.ndim and not sigma.all():  # there is nothing to remove where σ is zero
            mask = sigma != 0 if mask is None else (mask.T & (sigma != 0).T).T
        self.voxels, self.sigma, self.mask = scan.voxels, sigma, mask
        self.arrangement = Arrangement.of(scan.voxels.shape, scan.voxel_size, scan.affine)
        self.indices = list(np.ndindex(scan.voxels.shape[3:]))

    def process(
        self, method: Method | None, keep_bias: bool, sigma_map: bool, skip_others: bool, workers: Workers
    ) -> tuple[np.ndarray | None, np.ndarray | None, list[NoiseSummary]]:
        """The denoised voxels, the map of σ, and a summary for each volume."""
        skipped = self._check(skip_others)
        denoised = _zeros_like(self.voxels) if method else None
        levels = _zeros_like(self.voxels) if sigma_map else None
        # Threads take a small volume each, or share the tiles of a large one.
        small = len(self.indices) > 1 and self.voxels.size <= TILE_VOXELS * len(self.indices)
        inner = workers.part(1 / len(self.indices), 1 if small else None)

        def process_volume(index: Index) -> NoiseSummary:
            view = self.arrangement.view
            voxels = view(self.voxels, index)
            mask = np.zeros(voxels.shape, bool) if index in skipped else self._part(self.mask, index)
            with self._naming(index):
                volume = Volume.prepare(voxels, mask, self.arrangement.thickness)
                noise = find_noise(volume, self._part(self.sigma, index), inner.part(_ESTIMATE_SHARE if method else 1))
                if method and denoised is not None:
                    denoise_volume(
                        method, volume, noise, keep_bias, view(denoised, index), inner.part(1 - _ESTIMATE_SHARE)
                    )
            if levels is not None:
                _fill_map(view(levels, index), noise, volume.peak)
            return self._summarise(volume, noise, skipped.get(index))

        return denoised, levels, list(Workers(workers.threads if small else 1).map(process_volume, self.indices))

    def _check(self, skip_others: bool) -> dict[Index, str]:
        """Check every volume before any work. Return the cause for each that is to be skipped."""
        causes = {}
        for index in self.indices:
            try:
                with self._naming(index):
                    require_magnitude(self.arrangement.view(self.voxels, index), self._part(self.mask, index))
            except NotMagnitudeError as error:
                causes[index] = str(error)
        if causes and (not skip_others or len(causes) == len(self.indices)):
            raise NotMagnitudeError(next(iter(causes.values())))
        if sorted((*self.voxels.shape, 1)[:3])[1] < MIN_SIDE:
            raise InputError(f"the shape {self.voxels.shape} is too small: slices need {MIN_SIDE}×{MIN_SIDE} pixels")
        return causes

    def _part(self, array: np.ndarray | None, index: Index) -> np.ndarray | None:
        return array if array is None or not array.ndim else self.arrangement.view(array, index)

    def _naming(self, index: Index) -> AbstractContextManager[None]:
        return blame(f"volume {self.indices.index(index)}") if len(self.indices) > 1 else nullcontext()

    def _summarise(self, volume: Volume, noise: Noise, skipped: str | None) -> NoiseSummary:
        order = np.argsort(self.arrangement.axes)[: self.voxels.ndim]
        correlation = np.where(np.array(volume.valid.shape) > 1, neighbour_correlation(noise.spectrum), 0)
        sigma = snr = 0.0
        if noise.levels.any():
            sparse = sparse_region(volume.valid)
            parts = volume.voxels[sparse], noise.sigma(sparse) * volume.peak
            values, levels = (part[volume.valid[sparse]].astype(np.float64) for part in parts)
            tissue = values >= min(values.mean(), values.max())
            sigma, snr = float(np.median(levels[tissue])), float(np.median(values[tissue] / levels[tissue]))
        return NoiseSummary(sigma, snr, tuple(correlation[order].round(3).tolist()), noise.coils, skipped)


def _zeros_like(voxels: np.ndarray) -> np.ndarray:
    """Unlike NumPy's, these take no memory until they are written."""
    return np.zeros(voxels.shape, np.float32, "C" if voxels.flags.c_contiguous else "F")


def denoise_volume(
    method: Method, volume: Volume, noise: Noise, keep_bias: bool, out: np.ndarray, workers: Workers
) -> None:
    if not noise.levels.any():
        workers.advance()
        out[...] = volume.voxels
        return
    method(volume, noise, keep_bias, out, workers)
    if not np.isfinite(out).all():
        raise InputError("the method gave values that are not finite")
    out *= volume.peak
    np.clip(out, 0, volume.highest, out=out)
    np.copyto(out, volume.voxels, where=~volume.valid)


def _fill_map(out: np.ndarray, noise: Noise, peak: float) -> None:
    depth, height, width = out.shape
    for start in range(0, depth, _MAP_SLICES):
        slab = slice(start, min(start + _MAP_SLICES, depth))
        np.multiply(noise.sigma((slab, slice(0, height), slice(0, width))), peak, out=out[slab])
