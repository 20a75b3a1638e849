"""Running a filter for Rician slices at σ = 1 as a method."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from riciannet.methods.series import Member, Series
from riciannet.physics.noise import LARGEST_NOISE, expected_magnitude, lift
from riciannet.runtime.model_file import Tiling
from riciannet.runtime.tiles import Region, run_in_tiles
from riciannet.runtime.workers import Workers

_TILING = Tiling(overlap=32, voxels=2**16, axes=2)


@dataclass(frozen=True)
class SlicewiseMethod:
    """The filter takes the noise for white. What more coils add to the floor is removed after it."""

    filter: Callable[[np.ndarray], np.ndarray]
    tiling: Tiling = _TILING
    digest: str | None = None

    def __call__(self, series: Series, keep_bias: bool, workers: Workers) -> None:
        slices = [(member, index) for member in series for index in range(len(member.out))]
        inner = workers.part(0, None if len(slices) == 1 else 1)
        list(workers.map(lambda pair: self._denoise_slice(*pair, keep_bias, inner), slices))

    def _denoise_slice(self, member: Member, index: int, keep_bias: bool, workers: Workers) -> None:
        volume, noise, out = member

        def denoise_tile(area: Region) -> np.ndarray:
            region = slice(index, index + 1), *area
            image, sigma = volume.read(region)[0][0], noise.sigma(region)[0]
            if not noise.coils:
                offset = lift(image / sigma, 1, 3)
                return (sigma * (expected_magnitude(self._filter(image / sigma + offset), 1, 1) - offset))[None]
            signal = np.sqrt(np.maximum(self._filter(image / sigma) ** 2 - 2 * (noise.coils - 1), 0))
            return (sigma * (expected_magnitude(signal, 1, noise.coils) if keep_bias else signal))[None]

        run_in_tiles(denoise_tile, volume.valid[index], [out[index]], self.tiling, workers)

    def _filter(self, snr: np.ndarray) -> np.ndarray:
        snr = snr.clip(0)
        return self.filter(snr).clip(snr - LARGEST_NOISE, snr + LARGEST_NOISE).clip(0)
