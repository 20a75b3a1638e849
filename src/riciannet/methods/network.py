"""A model file's network for volumes as a method."""

import numpy as np

from riciannet.methods.joint import denoise_jointly
from riciannet.methods.series import Series
from riciannet.noise.description import Noise
from riciannet.physics.layout import pad_to_even
from riciannet.physics.noise import lift
from riciannet.runtime.graph import Graph
from riciannet.runtime.model_file import ModelFile
from riciannet.runtime.tiles import Region, run_in_tiles, shareable
from riciannet.runtime.workers import Workers

THICKEST = 8.0  # thicker slices share no more than these, the thickest in training


class NetworkMethod:
    def __init__(self, model: ModelFile, graph: str, device: str) -> None:
        self._graph, self._tiling = Graph(model, graph, device), model.tilings[graph]
        self.digest: str | None = model.digest

    def __call__(self, series: Series, keep_bias: bool, workers: Workers) -> None:
        if len(series) > 1:
            denoise_jointly(self.denoise, series, keep_bias, workers)
            return
        ((volume, noise, out),) = series

        def denoise_tile(region: Region) -> np.ndarray:
            return self.denoise(*volume.read(region), noise.sigma(region), noise, volume.thickness, keep_bias)[None]

        run_in_tiles(denoise_tile, volume.valid, [out], shareable(self._tiling, out.shape), workers)

    def denoise(
        self, image: np.ndarray, valid: np.ndarray, sigma: np.ndarray, noise: Noise, thickness: float, keep_bias: bool
    ) -> np.ndarray:
        offset = 0 if noise.coils or self._graph.takes("signed") else lift(image, sigma, 30)
        numbers = {
            "coils": noise.coils or 1,
            "thickness": min(thickness, THICKEST),
            "keep_bias": keep_bias or not noise.coils,
            "signed": not noise.coils,
        }
        result = self._graph(
            image=pad_to_even(image + offset)[None, None],
            missing=~pad_to_even(valid, repeat=False)[None, None],
            sigma=pad_to_even(sigma)[None, None],
            spectrum=noise.spectrum[None],
            **{name: np.array([value], np.float32) for name, value in numbers.items()},
        )["result"]
        return result[0, 0][tuple(map(slice, image.shape))] - offset
