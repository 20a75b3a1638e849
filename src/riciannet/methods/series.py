"""Taking each volume of a scan through the noise estimate and a method."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np

from riciannet.errors import InputError, blame
from riciannet.io.scan import Scan
from riciannet.methods import Method
from riciannet.methods.arrangement import Arrangement
from riciannet.methods.magnitude import require_magnitude
from riciannet.methods.noise import Noise, find_noise
from riciannet.methods.volume import Volume
from riciannet.physics.spectrum import neighbour_correlation
from riciannet.runtime.tiles import TILE_VOXELS
from riciannet.runtime.workers import Workers

Index = tuple[int, ...]

_ESTIMATE_SHARE = 0.05  # of the time


@dataclass(frozen=True)
class NoiseSummary:
    """The noise of one volume."""

    sigma: float  # the median in tissue
    snr: float  # the median of the magnitude over σ in tissue
    correlation: tuple[float, ...]  # of neighbouring voxels, along each spatial axis
    coils: float  # the number whose sum of squares has this noise floor: 1 for Rician noise


class Series:
    """A scan, with the σ (a number or a map) and the mask that were given for it."""

    def __init__(self, scan: Scan, sigma: np.ndarray | None, mask: np.ndarray | None) -> None:
        if sigma is not None and sigma.ndim and not sigma.all():  # there is nothing to remove where σ is zero
            mask = sigma != 0 if mask is None else (mask.T & (sigma != 0).T).T
        self.voxels, self.sigma, self.mask = scan.voxels, sigma, mask
        self.arrangement = Arrangement.of(scan.voxels.shape, scan.voxel_size, scan.affine)
        self.indices = list(np.ndindex(scan.voxels.shape[3:]))

    def process(
        self, method: Method | None, keep_bias: bool, sigma_map: bool, workers: Workers
    ) -> tuple[np.ndarray | None, np.ndarray | None, list[NoiseSummary]]:
        """The denoised voxels, the map of σ, and a summary for each volume."""
        for index in self.indices:  # all of them first, so that a refusal comes at once
            with self._naming(index):
                require_magnitude(self.arrangement.view(self.voxels, index), self._part(self.mask, index))
        denoised = np.empty_like(self.voxels) if method else None
        levels = np.empty_like(self.voxels) if sigma_map else None
        # Threads take a small volume each, or share the tiles of a large one.
        small = len(self.indices) > 1 and self.voxels.size <= TILE_VOXELS * len(self.indices)
        inner = workers.part(1 / len(self.indices), 1 if small else None)

        def process_volume(index: Index) -> NoiseSummary:
            view = self.arrangement.view
            voxels = np.ascontiguousarray(view(self.voxels, index))
            with self._naming(index):
                volume = Volume.prepare(voxels, self._part(self.mask, index), self.arrangement.thickness)
                noise = find_noise(volume, self._part(self.sigma, index), inner.part(_ESTIMATE_SHARE if method else 1))
                if method and denoised is not None:
                    rest = inner.part(1 - _ESTIMATE_SHARE)
                    view(denoised, index)[...] = _denoise(method, voxels, volume, noise, keep_bias, rest)
            if levels is not None:
                whole = tuple(slice(0, size) for size in voxels.shape)
                np.multiply(noise.sigma(whole), volume.peak, out=view(levels, index))
            return self._summarise(volume, noise)

        return denoised, levels, list(Workers(workers.threads if small else 1).map(process_volume, self.indices))

    def _part(self, array: np.ndarray | None, index: Index) -> np.ndarray | None:
        return array if array is None or not array.ndim else self.arrangement.view(array, index)

    def _naming(self, index: Index) -> AbstractContextManager[None]:
        return blame(f"volume {self.indices.index(index)}") if len(self.indices) > 1 else nullcontext()

    def _summarise(self, volume: Volume, noise: Noise) -> NoiseSummary:
        order = np.argsort(self.arrangement.axes)[: self.voxels.ndim]
        correlation = neighbour_correlation(noise.spectrum) * (np.array(volume.image.shape) > 1)
        sigma = snr = 0.0
        if volume.peak:
            stride = max(1, round((volume.image.size / 50_000) ** (1 / 3)))
            if not volume.valid[::stride, ::stride, ::stride].any():
                stride = 1
            sparse = tuple(slice(0, size, stride) for size in volume.image.shape)
            image, levels = (part[volume.valid[sparse]] for part in (volume.image[sparse], noise.sigma(sparse)))
            tissue = image >= image.mean(dtype=np.float64).astype(np.float32)
            with np.errstate(divide="ignore"):
                sigma, snr = np.median(levels[tissue]) * volume.peak, np.median(image[tissue] / levels[tissue])
        return NoiseSummary(float(sigma), float(snr), tuple(correlation[order].tolist()), noise.coils)


def _denoise(
    method: Method, voxels: np.ndarray, volume: Volume, noise: Noise, keep_bias: bool, workers: Workers
) -> np.ndarray:
    if not noise.levels.any():
        workers.advance()
        return voxels
    result = method(volume, noise, keep_bias, workers)
    if not np.isfinite(result).all():
        raise InputError("the method gave values that are not finite")
    np.maximum(result, 0, out=result)
    result *= volume.peak
    np.copyto(result, voxels, where=~volume.valid)
    return result
