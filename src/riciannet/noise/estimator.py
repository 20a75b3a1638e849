"""Running the estimator's model file on one volume."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from riciannet.noise.caution import cautious_levels
from riciannet.noise.description import Noise, even_out
from riciannet.noise.floor import MOST_COILS, is_lifted_rician
from riciannet.physics.layout import CELL, block_indices, cut_into_blocks
from riciannet.physics.spectrum import BANDS, LONE_SLICE
from riciannet.runtime.graph import Graph
from riciannet.runtime.model_file import ModelFile, find_model, revision
from riciannet.runtime.workers import Workers
from riciannet.volume import Volume, occupied_planes

_SLAB_VOXELS = 2**19
_LEAST_EVIDENCE = 2.2  # log odds, 9 to 1
_AMPLE_VOXELS = 60_000  # with fewer, the estimator is surer than it should be, and more so the fewer there are
_FEWEST_VOXELS = 64


class Estimator:
    def __init__(self, model: ModelFile) -> None:
        self.encoder, self.aggregator = Graph(model, "encoder"), Graph(model, "aggregator")
        self.digest = model.digest

    def survey(self, volume: Volume, workers: Workers) -> "Survey | None":
        """None if no block holds enough data. Planes without any are left out, so a mask of single slices will do."""
        if np.count_nonzero(volume.valid) < _FEWEST_VOXELS:
            return None
        planes = occupied_planes(volume.valid)
        slices, real = block_indices(len(planes[0]))
        depth = CELL * max(1, _SLAB_VOXELS // (CELL * volume.valid[0].size))

        def encode(start: int) -> tuple[np.ndarray, np.ndarray]:
            chosen = planes[0][slices[start : start + depth]]
            image, valid = volume.read(slice(chosen.min(), chosen.max() + 1))
            for axis, indices in enumerate((chosen - chosen.min(), *planes[1:])):
                if not axis or len(indices) < image.shape[axis]:
                    image, valid = image.take(indices, axis), valid.take(indices, axis)
            image, valid = cut_into_blocks(image, valid & real[start : start + depth, None, None])
            cells = self.encoder(image=image[None, None], valid=valid[None, None].astype(np.float32))["cells"][0]
            sparse = image[::2, ::2, ::2].reshape(len(cells), BANDS, cells.shape[1], BANDS, -1, BANDS)
            return cells, sparse.sum(1).sum(2).sum(3) / BANDS**3

        cells, means = map(np.concatenate, zip(*workers.map(encode, range(0, len(slices), depth)), strict=True))
        centres = tuple(kept[block_indices(len(kept))[0]].reshape(-1, CELL).mean(1) for kept in planes)
        return Survey(self.aggregator, volume, cells, means, centres) if cells[..., -1].any() else None


@dataclass(frozen=True)
class Survey:
    """A volume as the estimator's cells."""

    aggregator: Graph
    volume: Volume
    cells: np.ndarray
    means: np.ndarray
    centres: tuple[np.ndarray, ...]

    def coils(self) -> float:
        """More than one only on evidence that even tissue or an added baseline could not give."""
        found = self._as_rician
        coils = float(np.exp(found["log_coils"]).clip(1, MOST_COILS))
        if coils == 1 or found.get("evidence", np.inf) < _LEAST_EVIDENCE + 1.5 * self._scarcity:
            return 1.0
        # Some cells must lie on that floor and others above it, and none far below.
        levels = self._levels(self._aggregate(coils))
        darkest, brightest = np.quantile((self.means / levels)[~self._empty], [0.005, 0.995])
        if darkest > 1.2 * np.sqrt(2 * coils - 0.5) or brightest < 1.3 * darkest:
            return 1.0
        return 1.0 if is_lifted_rician(self.volume, Noise(levels, self.centres, coils=coils)) else coils

    def noise(self, coils: float) -> Noise | None:
        """The noise if there are so many coils. None if so few voxels cannot tell it from detail."""
        found, empty = self._as_rician if coils == 1 else self._aggregate(coils), self._empty
        doubt = found.get("doubt", np.zeros(empty.shape, np.float32))  # format 1 has none
        levels = self._levels(found)
        if self._scarcity:
            if (lowered := cautious_levels(levels, doubt, empty, self.volume, self._scarcity, coils)) is None:
                return None
            levels = lowered
        if empty.any():
            from scipy.ndimage import distance_transform_edt  # slow to import, and only masked images need it

            levels = levels[tuple(distance_transform_edt(empty, return_distances=False, return_indices=True))]
        return Noise(levels, self.centres, fit_to_depth(np.exp(found["log_spectrum"]), self.volume), coils)

    def _levels(self, found: dict[str, np.ndarray]) -> np.ndarray:
        return even_out(np.exp(found["log_sigma"]), ~self._empty)

    @cached_property
    def _empty(self) -> np.ndarray:
        return self.cells[..., -1] == 0

    @cached_property
    def _scarcity(self) -> float:
        return max(float(np.log(_AMPLE_VOXELS / np.count_nonzero(self.volume.valid))), 0)

    @cached_property
    def _as_rician(self) -> dict[str, np.ndarray]:
        return self._aggregate(1)

    def _aggregate(self, coils: float) -> dict[str, np.ndarray]:
        outputs = self.aggregator(cells=self.cells[None], coils=np.array([coils], np.float32))
        return {name: values[0] for name, values in outputs.items()}


def fit_to_depth(spectrum: np.ndarray, volume: Volume) -> np.ndarray:
    """Fewer slices than a block say nothing about their correlation."""
    if (depth := np.count_nonzero(volume.valid.any((1, 2)))) < BANDS:
        spectrum[0] = LONE_SLICE if len(volume.valid) == depth == 1 else 1
    return spectrum


def load_estimator(name: str | Path = "default") -> Estimator:
    """The shipped one, or a model by its path."""
    return _load(*revision(find_model("estimator") if name == "default" else Path(name)))


@lru_cache(maxsize=2)
def _load(path: Path, _: object) -> Estimator:
    return Estimator(ModelFile.load(path, "estimator"))
