"""Noise2Noise (Lehtinen et al., ICML 2018): each repeat of a scan is an input, and the others are its target."""

from dataclasses import dataclass

import numpy as np
import torch

from riciannet.methods import Method
from riciannet.methods.network import THICKEST
from riciannet.physics.noise import expected_magnitude
from riciannet.runtime.workers import Workers
from riciannet.training.fine_tuning.lab_scans import LabScan
from riciannet.training.fine_tuning.pairs import pair_up
from riciannet.training.recipe import Samples
from riciannet.training.rng import Rng
from riciannet.training.synthesis.acquisition import Sample
from riciannet.training.synthesis.artefacts.signal import add_lesions
from riciannet.training.synthesis.batches import mirror


@dataclass(frozen=True)
class Repeats:
    name: str
    samples: list[Sample]  # of whole volumes
    centres: np.ndarray  # of patches with tissue

    @classmethod
    def prepare(cls, scan: LabScan, teacher: Method, workers: Workers) -> "Repeats":
        """Repeats say nothing of the noise floor, nor of places that moved. There the model keeps to its `teacher`."""
        samples = []
        for pair in pair_up(scan, workers):
            noise, signal = pair.noise, pair.denoised(teacher, False, workers)
            sigma = noise.sigma(tuple(slice(0, size) for size in signal.shape))
            expected = expected_magnitude(signal, sigma, noise.coils)
            target = np.where(pair.trusted, pair.target, expected)
            images = pair.noisy, pair.volume.valid, target - expected + signal, target, sigma
            numbers = noise.spectrum, noise.coils or 1, min(scan.thickness, THICKEST)
            samples.append(
                Sample(
                    *(torch.from_numpy(image if image.dtype == bool else np.float32(image))[None] for image in images),
                    *(torch.tensor(number, dtype=torch.float32) for number in numbers),
                )
            )
        return cls(scan.name, samples, np.argwhere(pair.tissue[:, ::4, ::4]) * (1, 4, 4))


class RepeatBatches:
    def __init__(self, scans: list[Repeats], settings: Samples, seed: tuple[int, int], device: str) -> None:
        self.scans, self.side, self.seed, self.rng = scans, settings.size, seed, Rng(seed[0], device)
        sizes = np.array([len(scan.centres) * len(scan.samples) for scan in scans])
        self.shares = sizes / sizes.sum()

    def at(self, step: int, size: int) -> Sample:
        rng = self.rng
        rng.reseed(*self.seed, step)
        scan = self.scans[rng.choice(len(self.scans), p=self.shares)]
        batch = Sample(*map(torch.stack, zip(*(self._patch(scan) for _ in range(size)), strict=True)))
        return mirror(batch, rng.pick([0, 2, 4, 6, 9, 11, 13, 15]))  # those that swap no axes

    def _patch(self, scan: Repeats) -> Sample:
        rng, whole = self.rng, self.rng.pick(scan.samples)
        extent = np.array(whole.noisy.shape[1:])
        depth = min(extent[0], self.side)
        shape = np.minimum(extent, [depth, *[round((self.side**3 / depth) ** 0.5)] * 2])
        corner = np.clip(rng.pick(scan.centres) - rng.integers(shape), 0, extent - shape)
        region = (slice(None), *map(slice, corner, corner + shape))
        patch = Sample(*((part[region] if part.ndim == 4 else part).to(rng.device) for part in whole))
        # The same spots in input and target, so that a lab's healthy volunteers do not teach it to erase lesions.
        level = patch.expected[0].mean((1, 2), keepdim=True).minimum(patch.expected[0]).clamp(min=0)
        spots = add_lesions(level, float(patch.sigma.mean()), rng) - level
        return patch._replace(**{name: getattr(patch, name) + spots for name in ("noisy", "signal", "expected")})
