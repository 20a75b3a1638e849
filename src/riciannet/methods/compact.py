"""The compact network as a method."""

import numpy as np

from riciannet.noise.estimate import SIGMA_RANGE, Noise
from riciannet.physics.layout import pad_to_even
from riciannet.runtime.graph import Graph
from riciannet.runtime.model_file import ModelFile
from riciannet.runtime.tiles import Region, run_in_tiles
from riciannet.runtime.workers import Workers
from riciannet.volume import Volume

_OVERLAPS = {"default": 12, "fast": 8}
THICKEST = 8.0  # thicker slices share no more than these, the thickest in training


class CompactMethod:
    def __init__(self, model: ModelFile, graph: str, device: str) -> None:
        self._graph, self._overlap = Graph(model, graph, device), _OVERLAPS[graph]
        self.digest: str | None = model.digest

    def __call__(self, volume: Volume, noise: Noise, keep_bias: bool, out: np.ndarray, workers: Workers) -> None:
        numbers = {"coils": noise.coils, "thickness": min(volume.thickness, THICKEST), "keep_bias": keep_bias}
        settings = {name: np.array([value], np.float32) for name, value in numbers.items()}

        def denoise_tile(region: Region) -> np.ndarray:
            image, valid = volume.read(region)
            (result,) = self._graph(
                image=pad_to_even(image)[None, None],
                missing=~pad_to_even(valid, repeat=False)[None, None],
                sigma=pad_to_even(noise.sigma(region).clip(*SIGMA_RANGE))[None, None],
                spectrum=noise.spectrum[None],
                **settings,
            )
            return result[0, 0][tuple(map(slice, image.shape))]

        run_in_tiles(denoise_tile, volume.valid, out, self._overlap, workers)
