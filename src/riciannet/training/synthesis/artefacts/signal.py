"""What changes the signal before it is acquired."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from riciannet.training.rng import Rng
from riciannet.training.synthesis.acquisition import Acquisition, Artefact


class Lesions(Artefact):
    def apply(self, scan: Acquisition, rng: Rng) -> None:
        if scan.signed:
            scan.signal = scan.signal + add_lesions(scan.patch.clean, scan.level, rng) - scan.patch.clean
        else:
            scan.signal = add_lesions(scan.signal, scan.level, rng)


class FaintRegions(Artefact):
    """Even regions of any SNR up to 4, so that the network does not learn that faint signal is mostly air."""

    def apply(self, scan: Acquisition, rng: Rng) -> None:
        for edge in (rng.uniform(-1.5, 0), 0.5):
            inside = (8 * (rng.field(scan.shape, rng.log_uniform(25, 90), scan.patch.thickness) - edge)).clamp(0, 1)
            scan.signal = scan.signal.lerp(rng.tensor(scan.level * 4 * rng.random() ** 1.5), inside)
        scan.patch = replace(scan.patch, own_noise=0.0)


class Signed(Artefact):
    """A phase-corrected image, or more often a weak principal component of a series.

    That is a difference of contrasts which changes sign from place to place, with borders from other anatomy.
    """

    def apply(self, scan: Acquisition, rng: Rng) -> None:
        scan.signed = True
        if rng.bernoulli(0.25):
            return
        clean, thickness = scan.signal, scan.patch.thickness

        def field(low: float, high: float) -> Tensor:
            return rng.field(scan.shape, rng.log_uniform(low, high), thickness)

        def contrast() -> Tensor:
            frequency = rng.log_uniform(1, 9) / (1 + 60 * scan.patch.own_noise)
            return torch.sin(clean * frequency + rng.uniform(0, 7)) * (5 * clean).clamp(max=1)

        pattern = field(2.5, 16)
        if rng.bernoulli(0.6):  # as where bundles of fibres meet
            pattern = pattern.lerp(field(4, 16), torch.sigmoid(rng.log_uniform(2, 12) * field(5, 14)))
        component = contrast() * (rng.random() ** 2 + rng.random() * pattern)
        component = component + contrast() * rng.log_uniform(0.03, 0.6) * field(0.8, 3)
        if rng.bernoulli(0.3):  # motion
            edges = clean.roll(1, axis := int(rng.integers(1, 3))) - clean.roll(-1, axis)
            component = component + rng.log_uniform(0.3, 3) * edges
        scan.signal = component * (scan.level * rng.log_uniform(0.1, 8) / (component.square().mean().sqrt() + 0.01))


class FaintTissue(Artefact):
    """It barely rises above the floor, as in diffusion images."""

    def apply(self, scan: Acquisition, rng: Rng) -> None:
        scan.signal = scan.signal * (scan.level * rng.uniform(0.7, 2.5) / scan.signal.abs().mean()).clamp(max=1)


class Ghost(Artefact):
    """It lifts the air as a noise floor would, but it is signal."""

    def apply(self, scan: Acquisition, rng: Rng) -> None:
        axis, amount = int(rng.integers(1, 3)), rng.log_uniform(0.002, 0.06) * rng.pick([1, -1])
        shift = round(scan.shape[axis] * rng.pick([0.5, rng.uniform(0.2, 0.8)]))
        scan.set_signal(scan.signal + amount * scan.signal.roll(shift, axis))


def add_lesions(clean: Tensor, level: float, rng: Rng) -> Tensor:
    """Small bright and dark spots, so that the network does not learn to take them for noise."""
    count = 1 + int(clean.numel() * rng.log_uniform(1e-4, 2e-3))
    radius = np.exp(rng.uniform(np.log(0.6), np.log(2.8), (count, 1)))
    sharp, single = rng.bernoulli(0.6), rng.random((count, 1)) < 0.25
    profiles = []
    for size in clean.shape:
        distance = np.abs(np.arange(size) - rng.uniform(-0.5, size - 0.5, (count, 1)))
        reach = radius * rng.uniform(0.8, 1.25, (count, 1))
        profile = (reach + 0.5 - distance).clip(0, 1) if sharp else np.exp(-((distance / reach).clip(0, 4) ** 2))
        profiles.append(rng.tensor(np.where(single, distance < 0.5, profile)))
    # The smaller a spot, the stronger it must be to be told from noise.
    strength = np.where(single, rng.uniform(3.5, 8.5, (count, 1)), (0.4 + 1.1 / radius) * 4 ** rng.random((count, 1)))
    contrast = rng.tensor(level * strength * rng.choice([-1, 1], (count, 1)))
    planes = ((profiles[0] * contrast)[:, :, None] * profiles[1][:, None]).flatten(1)
    spots = (planes.T @ profiles[2]).reshape(clean.shape)
    return (clean + spots.clamp(-0.6, 0.6) * (clean * 8).clamp(max=1)).clamp(min=0)
