"""Zero-filling, windows and partial Fourier, which correlate the noise."""

from dataclasses import dataclass

import numpy as np
import torch

from riciannet.physics import noise
from riciannet.physics.spectrum import cosine_basis
from riciannet.training.axes import transform_axes
from riciannet.training.rng import Rng
from riciannet.training.synthesis.acquisition import Acquisition, Artefact


class KSpaceFilter(Artefact):
    def apply(self, scan: Acquisition, rng: Rng) -> None:
        filters = _draw_filters(scan.patch.thickness, rng)
        scan.gain = _noise_gain(filters, scan.shape, rng)
        if rng.bernoulli(0.85):
            matrices = [rng.tensor(axis.matrix(size)) for axis, size in zip(filters, scan.shape, strict=True)]
            scan.set_signal(transform_axes(scan.signal, matrices))
            scan.own_noise *= float(np.sqrt(np.mean(scan.gain**2)))
        else:
            scan.own_noise = 0


@dataclass(frozen=True)
class _AxisFilter:
    band: float = 1.0
    taper: float = 0.0
    symmetric: float = 1.0  # partial Fourier acquires only this part of the band on both sides

    def gain(self, frequency: np.ndarray) -> np.ndarray:
        one_sided = np.abs(frequency) > self.symmetric * self.band / 2
        return noise.band_gain(frequency, self.band, self.taper) * np.where(one_sided, 0.7, 1)

    def matrix(self, size: int) -> np.ndarray:
        """The filter for an image that is mirrored at its ends."""
        basis = cosine_basis(size)
        return basis.T * self.gain(np.arange(size) / (2 * size)) @ basis


def _draw_filters(thickness: float, rng: Rng) -> list[_AxisFilter]:
    def draw() -> _AxisFilter:
        band = rng.pick([1.0, 0.5, rng.uniform(0.4, 1), rng.uniform(0.6, 1), rng.uniform(0.7, 1)])
        taper = rng.uniform(0, 0.95 if band > 0.6 else 0.6) * rng.bernoulli(0.5)
        return _AxisFilter(band, taper, rng.uniform(0.25, 0.75) if rng.bernoulli(0.2) else 1)

    rows = draw()
    in_plane = [rows, rows if rng.bernoulli(0.45) else draw() if rng.bernoulli(0.65) else _AxisFilter()]
    filters = [draw() if rng.bernoulli(0.35 if thickness == 1 else 0.12) else _AxisFilter(), *in_plane]
    order = rng.permutation(3) if thickness == 1 else [0, *1 + rng.permutation(2)]
    return [filters[axis] for axis in order]


def _noise_gain(filters: list[_AxisFilter], shape: torch.Size, rng: Rng) -> np.ndarray:
    frequencies = [np.fft.fftfreq(size).astype(np.float32) for size in shape]
    gain = noise.separable([axis.gain(at).astype(np.float32) for axis, at in zip(filters, frequencies, strict=True)])
    if rng.bernoulli(0.25):  # an elliptical shutter
        radius = np.hypot.outer(frequencies[1] / filters[1].band, frequencies[2] / filters[2].band)
        gain *= radius <= rng.uniform(0.5, 0.6)
    return gain
