"""The paper's samples: square patches of axial slices under white Rician noise."""

import numpy as np
import torch

from riciannet.errors import InputError
from riciannet.physics.noise import acquire
from riciannet.training.images import TrainingImage
from riciannet.training.recipe import Samples
from riciannet.training.rng import Rng
from riciannet.training.synthesis.acquisition import Sample


class SliceBatches:
    """Noise is a share of each image's maximum. Of a `Sample`, only the images and σ are filled in."""

    def __init__(self, images: list[TrainingImage], settings: Samples, seed: tuple[int, int], device: str) -> None:
        self.settings, self.seed, self.rng = settings, seed, Rng(seed[0], device)
        first, last = settings.held_out_slices or (0, -1)
        self.slices: list[torch.Tensor] = []
        for image in images:
            if not image.is_labels and min(image.voxels.shape[1:]) >= settings.size:
                volume = self.rng.tensor(image.voxels / image.voxels.max())
                self.slices += [plane for z, plane in enumerate(volume) if not first <= z <= last and plane.max() > 0.1]
        if not self.slices:
            raise InputError(f"no scan has a slice of {settings.size}×{settings.size} pixels that is not held out")

    def at(self, step: int, size: int) -> Sample:
        rng, settings = self.rng, self.settings
        rng.reseed(*self.seed, step)
        signal = torch.stack([self._patch() for _ in range(size)])[:, None]
        levels = rng.uniform(settings.lowest_noise, settings.highest_noise, size)
        sigma = rng.tensor(levels).view(-1, 1, 1, 1)
        noisy = acquire(signal, sigma, 1, None, rng.white, torch)[0]
        unused = torch.empty(0)
        return Sample(noisy, unused, signal, unused, sigma, unused, unused, unused)

    def _patch(self) -> torch.Tensor:
        rng, size = self.rng, self.settings.size
        while True:
            plane = rng.pick(self.slices)
            row, column = rng.integers(np.subtract(plane.shape, size - 1))
            patch = plane[row : row + size, column : column + size]
            if patch.max() > 0.1 or rng.bernoulli(0.1):  # mostly tissue
                patch = patch.flip([axis for axis in (0, 1) if rng.bernoulli(0.5)])
                return patch.T if rng.bernoulli(0.5) else patch
