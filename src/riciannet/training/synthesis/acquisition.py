"""An acquisition while it is being simulated, and the sample that it ends as."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from riciannet.physics.layout import fill_missing
from riciannet.physics.spectrum import measure_spectrum
from riciannet.training.rng import Rng
from riciannet.training.synthesis.anatomy import Patch

OWN_NOISE_MARGIN = 2.0  # what is known of a real scan's own noise is rough, so this much more is added


class Sample(NamedTuple):
    """One acquisition, or a batch of them. Volumes are (1, depth, height, width)."""

    noisy: Tensor  # with its missing voxels filled in
    valid: Tensor
    signal: Tensor
    expected: Tensor  # the signal on its noise floor
    sigma: Tensor
    spectrum: Tensor
    coils: Tensor  # 0 where the image is real-valued
    thickness: Tensor

    def to(self, device: str) -> "Sample":
        return Sample(*(part.to(device, non_blocking=True) for part in self))


class Acquisition:
    """What artefacts work on. Those before the noise change `signal`, `sigma` and `gain`."""

    noisy: Tensor
    expected: Tensor
    unit_noise: Tensor  # as bright tissue has it, in units of σ; it gives the spectrum
    floor: float  # the square of the air's mean, in σ²

    def __init__(self, patch: Patch, level: float) -> None:
        self.patch, self.level, self.shape = patch, level, patch.clean.shape
        self.signal, self.sigma = patch.clean, torch.full_like(patch.clean, level)
        self.own_noise = patch.own_noise  # the part of a real scan's that has the spectrum of the added noise
        self.signed = False  # if so, its noise is Gaussian
        self.gain: np.ndarray | None = None  # of the noise in k-space
        self.valid = torch.ones_like(patch.clean, dtype=torch.bool)

    def set_signal(self, signal: Tensor) -> None:
        self.signal = signal if self.signed else signal.abs()

    def change_images(self, change: Callable[[Tensor], Tensor]) -> None:
        self.noisy, self.signal, self.expected = map(change, (self.noisy, self.signal, self.expected))


@dataclass(frozen=True)
class Artefact(ABC):
    probability: float

    @abstractmethod
    def apply(self, scan: Acquisition, rng: Rng) -> None: ...


def acquire(patch: Patch, level: float, artefacts: Sequence[Artefact], rng: Rng) -> Sample:
    """Acquire `patch` with noise of about `level`, as a share of the peak."""
    scan = Acquisition(patch, max(level, OWN_NOISE_MARGIN * patch.own_noise * rng.uniform(1, 1.5)))
    for artefact in artefacts:
        if rng.bernoulli(artefact.probability):
            artefact.apply(scan, rng)
    if scan.valid.sum() < max(64, 0.02 * scan.valid.numel()):
        scan.valid[...] = True
    noisy = scan.noisy if scan.valid.all() else fill_missing(scan.noisy, scan.valid, torch)
    return Sample(
        noisy[None],
        scan.valid[None],
        scan.signal[None],
        scan.expected[None],
        scan.sigma[None],
        measure_spectrum(scan.unit_noise, torch),
        rng.tensor(scan.floor and max(scan.floor / 2 + 0.25, 1)),
        rng.tensor(patch.thickness),
    )
