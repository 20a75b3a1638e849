"""Running a filter for Rician slices at σ = 1 as a method."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from riciannet.noise.estimate import SIGMA_RANGE, Noise
from riciannet.physics.noise import LARGEST_NOISE, expected_magnitude
from riciannet.runtime.tiles import Region, run_in_tiles
from riciannet.runtime.workers import Workers
from riciannet.volume import Volume

_TILE_PIXELS = 2**16
_OVERLAP = 32


@dataclass(frozen=True)
class SlicewiseMethod:
    """The filter takes the noise for white. What more coils add to the floor is removed after it."""

    filter: Callable[[np.ndarray], np.ndarray]
    digest: str | None = None

    def __call__(self, volume: Volume, noise: Noise, keep_bias: bool, out: np.ndarray, workers: Workers) -> None:
        coils = round(noise.coils)
        inner = workers.part(0, None if len(out) == 1 else 1)

        def denoise_slice(index: int) -> None:
            def denoise_tile(area: Region) -> np.ndarray:
                region = slice(index, index + 1), *area
                sigma = noise.sigma(region)[0].clip(*SIGMA_RANGE)
                snr = np.maximum(volume.read(region)[0][0] / sigma, 0)
                signal = self.filter(snr).clip(snr - LARGEST_NOISE, snr + LARGEST_NOISE).clip(0)
                signal = np.sqrt(np.maximum(signal**2 - 2 * (coils - 1), 0))
                return sigma * (expected_magnitude(signal, 1, coils) if keep_bias else signal)

            run_in_tiles(denoise_tile, volume.valid[index], out[index], _OVERLAP, inner, _TILE_PIXELS)

        with threadpool_limits(1, "blas"):  # the workers are the threads
            list(workers.map(denoise_slice, range(len(out))))
