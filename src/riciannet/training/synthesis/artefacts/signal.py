"""What changes the signal before it is acquired."""

import numpy as np
from torch import Tensor

from riciannet.training.rng import Rng
from riciannet.training.synthesis.acquisition import Acquisition, Artefact


class Lesions(Artefact):
    def apply(self, scan: Acquisition, rng: Rng) -> None:
        scan.signal = add_lesions(scan.signal, scan.level, rng)


class FaintTissue(Artefact):
    """It barely rises above the floor, as in diffusion images."""

    def apply(self, scan: Acquisition, rng: Rng) -> None:
        scan.signal = scan.signal * (scan.level * rng.uniform(0.7, 2.5) / scan.signal.mean()).clamp(max=1)


class Ghost(Artefact):
    """It lifts the air as a noise floor would, but it is signal."""

    def apply(self, scan: Acquisition, rng: Rng) -> None:
        axis, amount = int(rng.integers(1, 3)), rng.log_uniform(0.002, 0.06) * rng.pick([1, -1])
        shift = round(scan.shape[axis] * rng.pick([0.5, rng.uniform(0.2, 0.8)]))
        scan.signal = (scan.signal + amount * scan.signal.roll(shift, axis)).abs()


def add_lesions(clean: Tensor, level: float, rng: Rng) -> Tensor:
    """Small bright and dark spots, so that the network does not learn to take them for noise."""
    count = 1 + int(clean.numel() * rng.log_uniform(1e-4, 1.5e-3))
    radius = np.exp(rng.uniform(np.log(0.55), np.log(2.2), (count, 1)))
    sharp, single = rng.bernoulli(0.6), rng.random((count, 1)) < 0.3
    profiles = []
    for size in clean.shape:
        distance = np.abs(np.arange(size) - rng.uniform(-0.5, size - 0.5, (count, 1)))
        reach = radius * rng.uniform(0.8, 1.25, (count, 1))
        profile = (reach + 0.5 - distance).clip(0, 1) if sharp else np.exp(-((distance / reach).clip(0, 4) ** 2))
        profiles.append(rng.tensor(np.where(single, distance < 0.5, profile)))
    strength = rng.uniform(2, 7, (count, 1)) + 1.5 * single  # a lone voxel must be stronger to be told from noise
    contrast = rng.tensor(level * strength * rng.choice([-1, 1], (count, 1)))
    planes = ((profiles[0] * contrast)[:, :, None] * profiles[1][:, None]).flatten(1)
    spots = (planes.T @ profiles[2]).reshape(clean.shape)
    return (clean + spots.clamp(-0.6, 0.6) * (clean * 8).clamp(max=1)).clamp(min=0)
