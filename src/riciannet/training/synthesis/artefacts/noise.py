"""Thermal noise, and what makes its level uneven."""

from dataclasses import dataclass

import numpy as np
import torch

from riciannet.physics import noise
from riciannet.training.axes import transform_axes
from riciannet.training.rng import Rng
from riciannet.training.synthesis.acquisition import Acquisition, Artefact


class UnevenNoise(Artefact):
    """As parallel imaging and intensity correction leave it."""

    def apply(self, scan: Acquisition, rng: Rng) -> None:
        scale = rng.log_uniform(14, 120)
        spread = rng.uniform(0.05, 0.55) * min(scale / 30, 1)
        scan.sigma = scan.sigma * torch.exp(
            spread * rng.field(scan.shape, scale, scan.patch.thickness).clamp(-2.5, 2.5)
        )


class AirGain(Artefact):
    """Reconstructions damp what lies outside the body, or amplify it. So air says little about tissue."""

    def apply(self, scan: Acquisition, rng: Rng) -> None:
        width = rng.uniform(1.5, 6)
        blurs = []
        for size, spacing in zip(scan.shape, (scan.patch.thickness, 1, 1), strict=True):
            distance = np.subtract.outer(np.arange(size), np.arange(size)) * spacing / width
            kernel = np.exp(-(distance.clip(-4, 4) ** 2))
            blurs.append(rng.tensor(kernel / kernel.sum(1, keepdims=True)))
        body = (rng.log_uniform(1.2, 5) * transform_axes((scan.patch.clean > 0.04).float(), blurs)).clamp(max=1)
        in_air = rng.log_uniform(0.03, 0.8) if rng.bernoulli(0.75) else rng.uniform(1.1, 1.9)
        gain = in_air + (1 - in_air) * body
        scan.signal, scan.sigma = scan.signal * gain, scan.sigma * gain


@dataclass(frozen=True)
class ThermalNoise(Artefact):
    real_share: float = 0.0  # of images that are phase-corrected, and so have no floor

    def apply(self, scan: Acquisition, rng: Rng) -> None:
        coils = 1 if rng.bernoulli(0.72) else round(rng.log_uniform(1.6, 16 if rng.bernoulli(0.85) else 34))
        if rng.bernoulli(self.real_share):
            coils = 0
        if coils > 8:
            scan.sigma = scan.sigma * (8 / coils) ** 0.5  # keeps the floor below the anatomy
        scan.noisy, scan.unit_noise = noise.acquire(scan.signal, scan.sigma, coils, scan.gain, rng.white, torch)
        scan.expected = noise.expected_magnitude(scan.signal, scan.sigma, coils, torch)
        scan.floor = max(2 * coils - 0.5, 0)
