"""Batches of simulated acquisitions: volumes, thick-slice stacks and single slices."""

from collections.abc import Iterator

import torch
from torch.utils.data import DataLoader, Dataset

from riciannet.training.images import TrainingImage
from riciannet.training.recipe import Samples
from riciannet.training.rng import Rng
from riciannet.training.synthesis.acquisition import Artefact, Sample, acquire
from riciannet.training.synthesis.anatomy import Anatomy

Shapes = list[tuple[float, tuple[int, int, int]]]  # each with its share of the batches

_ROUND = 8  # batches that are drawn together, and then reused in turn


class Batches(Dataset[Sample]):
    """The batch of a step depends only on the seed and the step, so a resumed run sees what an unbroken one would.

    Each sample has its own anatomy and artefacts, which would be a hundred tiny kernels on a GPU. For one, processes
    on the CPU's cores draw batches ahead, and the GPU mirrors them.
    """

    def __init__(
        self,
        images: list[TrainingImage],
        settings: Samples,
        shapes: Shapes,
        artefacts: list[Artefact],
        seed: tuple[int, int],
        device: str,
    ):
        self.settings, self.shapes, self.artefacts, self.seed, self.device = settings, shapes, artefacts, seed, device
        self.processes = 0 if device == "cpu" else torch.get_num_threads() - 1
        self.rng = Rng(seed[0])
        self.anatomy = Anatomy(images, settings, self.rng)
        self._drawn: dict[int, tuple[tuple[int, int], Sample]] = {}
        self._ahead: tuple[tuple[int, int], Iterator[Sample]] | None = None  # the next key, and the batches from it on

    def at(self, step: int, size: int) -> Sample:
        turn, slot = divmod(step, _ROUND)
        round_number, repeat = divmod(turn, self.settings.reuse)
        key = round_number * _ROUND + slot, size
        if slot not in self._drawn or self._drawn[slot][0] != key:
            self._drawn[slot] = key, (self._fetch(*key) if self.processes and not repeat else self[key]).to(self.device)
        return mirror(self._drawn[slot][1], repeat)

    def __getitem__(self, key: tuple[int, int]) -> Sample:
        number, size = key
        # Every process takes the same shape at a step, so that none waits for another.
        self.rng.reseed(self.seed[0], *divmod(number, _ROUND))
        shares, shapes = zip(*self.shapes, strict=True)
        shape = shapes[self.rng.choice(len(shapes), p=shares)]
        self.rng.reseed(*self.seed, *divmod(number, _ROUND), 1)
        return Sample(*map(torch.stack, zip(*(self._draw(shape) for _ in range(size)), strict=True)))

    def _fetch(self, number: int, size: int) -> Sample:
        if self._ahead and self._ahead[0] == (number, size):
            batches = self._ahead[1]
        else:
            self._ahead, keys = None, ((later, size) for later in range(number, 2**62))
            pinned = self.device != "cpu"
            batches = iter(DataLoader(self, None, sampler=keys, num_workers=self.processes, pin_memory=pinned))
        self._ahead = (number + 1, size), batches
        return next(batches)

    def _draw(self, shape: tuple[int, int, int]) -> Sample:
        rng, low, high = self.rng, self.settings.lowest_noise, self.settings.highest_noise
        thick = rng.bernoulli(0.8 if 1 < shape[0] < shape[1] / 2 else 0.5 if shape[0] == 1 else 0.1)
        patch = self.anatomy.draw(shape, rng.log_uniform(1.3, 8 if shape[0] <= 16 else 3) if thick else 1.0)
        common = min(max(rng.log_uniform(*patch.usual_noise), low), high)
        sample = acquire(patch, common if rng.bernoulli(0.6) else rng.log_uniform(low, high), self.artefacts, rng)
        if shape[0] == 1 or rng.bernoulli(0.12):  # an array without a voxel size counts as isotropic
            return sample._replace(thickness=torch.ones_like(sample.thickness))
        return sample


def mirror(batch: Sample, variant: int) -> Sample:
    """One of 16 mirror images of a batch with square slices."""
    if not variant:
        return batch
    axes = [axis for bit, axis in ((1, -1), (2, -2), (4, -3)) if variant & bit]
    swap = bool(variant & 1) != bool(variant & 8)
    parts = [
        (part.flip(axes).mT.contiguous() if swap else part.flip(axes)) if part.ndim == 5 else part for part in batch
    ]
    return Sample(*parts)._replace(spectrum=batch.spectrum[:, [0, 2, 1] if swap else [0, 1, 2]])
