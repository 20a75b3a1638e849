"""The compact network as a method."""

import numpy as np

from riciannet.methods.noise import Noise
from riciannet.methods.volume import Volume
from riciannet.physics.layout import pad_to_even
from riciannet.runtime.graph import Graph
from riciannet.runtime.model_file import ModelFile
from riciannet.runtime.tiles import Region, run_in_tiles
from riciannet.runtime.workers import Workers

_OVERLAPS = {"default": 12, "fast": 8}
_SIGMA_RANGE = 1e-6, 1e3  # as a share of the peak; keeps float32 from overflowing
_THICKEST = 8.0  # thicker slices share no more than these, the thickest in training


class CompactMethod:
    def __init__(self, model: ModelFile, graph: str) -> None:
        self._graph, self._overlap = Graph(model, graph), _OVERLAPS[graph]

    def __call__(self, volume: Volume, noise: Noise, keep_bias: bool, workers: Workers) -> np.ndarray:
        image, valid = pad_to_even(volume.image), pad_to_even(volume.valid, repeat=False)
        numbers = {"coils": noise.coils, "thickness": min(volume.thickness, _THICKEST), "keep_bias": keep_bias}
        settings = {name: np.array([value], np.float32) for name, value in numbers.items()}

        def denoise_tile(region: Region) -> np.ndarray:
            (result,) = self._graph(
                image=image[None, None, *region],
                missing=~valid[None, None, *region],
                sigma=noise.sigma(region).clip(*_SIGMA_RANGE)[None, None],
                spectrum=noise.spectrum[None],
                **settings,
            )
            return result[0, 0]

        return run_in_tiles(denoise_tile, valid, self._overlap, workers)[tuple(map(slice, volume.image.shape))]
