"""Thermal noise, and what makes its level uneven."""

import numpy as np
import torch

from riciannet.physics import noise
from riciannet.training.axes import transform_axes
from riciannet.training.rng import Rng
from riciannet.training.synthesis.acquisition import Acquisition, Artefact

_SURE_SHARE = 0.7  # of a scan's finest detail: the rest may be texture and not noise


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


class ThermalNoise(Artefact):
    def apply(self, scan: Acquisition, rng: Rng) -> None:
        coils = 1 if rng.bernoulli(0.75) else round(rng.log_uniform(1.6, 16 if rng.bernoulli(0.85) else 34))
        coils *= not scan.signed
        if coils > 8:
            scan.sigma = scan.sigma * (8 / coils) ** 0.5  # keeps the floor below the anatomy
        scan.noisy, scan.unit_noise = noise.acquire(scan.signal, scan.sigma, coils, scan.gain, rng.white, torch)
        scan.expected = noise.expected_magnitude(scan.signal, scan.sigma, coils, torch)
        scan.floor = max(2 * coils - 0.5, 0)
        if scan.own_noise and not scan.signed:
            self._cancel_own_noise(scan)

    def _cancel_own_noise(self, scan: Acquisition) -> None:
        """A scan's own noise is in both input and target, which teaches a network to keep it.

        Taking a share of the added noise from the target makes their noises uncorrelated (Pang et al., CVPR 2021).
        """
        in_tissue = (scan.signal / scan.sigma - scan.floor**0.5).clamp(0, 1)
        share = in_tissue * (_SURE_SHARE * scan.own_noise / scan.sigma).square().clamp(max=0.25)
        correction = share * (scan.noisy - scan.expected)
        scan.signal, scan.expected = scan.signal - correction, scan.expected - correction
        scan.sigma = scan.sigma * (1 + share).sqrt()
