"""The noise that the volumes of a series do not share, which needs no model of anatomy.

In a small patch, anatomy fills few of the principal components across volumes. The others' powers follow the law of
Marchenko and Pastur (Veraart et al., NeuroImage 2016), here for as many voxels as are independent.
"""

from typing import NamedTuple

import numpy as np

from riciannet.physics.noise import variance_at
from riciannet.physics.spectrum import BANDS

_PATCH_VOXELS = 256
_FEWEST_VOXELS = 64
_SLACK = 1.1  # on the largest power that noise reaches, since the volumes' levels are not known exactly


class PatchNoise(NamedTuple):
    levels: np.ndarray  # σ in each patch; NaN if it holds too few voxels
    noise: np.ndarray  # an image of the noise alone, at a level of 1


def patch_shape(shape: tuple[int, ...]) -> tuple[int, int, int]:
    depth = min(shape[0], BANDS)
    side = BANDS * round((_PATCH_VOXELS / depth) ** 0.5 / BANDS)
    return depth, min(side, shape[1]), min(side, shape[2])


def measure_patches(
    images: np.ndarray, means: np.ndarray, valid: np.ndarray, coils: float, independent: float
) -> PatchNoise:
    """Of (volumes, patches, voxels), in units of the σ expected. `means` are their local means."""
    count = valid.sum(1).clip(1)[:, None].astype(np.float32)
    values = (images * valid).transpose(1, 0, 2)
    values = (values - (values.sum(2) / count)[..., None]) * valid[:, None]
    covariances = (values @ values.mT / count[..., None]).astype(np.float64)
    edge = _SLACK * (1 + np.sqrt(len(images) / (count * independent))) ** 2
    levels, weights = np.ones(len(valid), np.float32), valid[:, ::7] + np.float32(1e-6)
    # Near the floor a magnitude varies by less than σ, and how near a Rician one lies depends on σ in turn.
    for _ in range(4 if coils == 1 else 1):
        variances = (variance_at(means[..., ::7] / levels[:, None], coils) * weights).sum(2) / weights.sum(1)
        spreads = np.sqrt(variances.T)[..., None]
        powers, vectors = np.linalg.eigh(covariances / (spreads * spreads.mT))
        # The most components whose largest power noise could reach, given their mean.
        running = powers.cumsum(1) / np.arange(1, len(images) + 1)
        noisy = len(images) - (powers <= edge * running + 1e-12)[:, ::-1].argmax(1)
        variance = running[np.arange(len(valid)), noisy - 1] / (1 - (1 + len(images) - noisy) / (count[:, 0] + 64))
        levels = np.sqrt(variance.clip(1e-8)).astype(np.float32)
    direction = (vectors * (np.arange(len(images)) < noisy[:, None, None])).sum(2, keepdims=True) / spreads
    noise = (direction.mT @ values)[:, 0] / (levels * np.sqrt(noisy))[:, None]
    enough = count[:, 0] >= max(_FEWEST_VOXELS, 2 * len(images))
    return PatchNoise(np.where(enough, levels, np.nan), noise * enough[:, None])
