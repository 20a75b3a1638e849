"""What a scanner and its software do to a clean patch: filtering, noise, resampling, rounding, clipping, masking."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from riciannet.physics import noise
from riciannet.physics.layout import fill_missing
from riciannet.physics.spectrum import cosine_basis, measure_spectrum
from riciannet.training.axes import transform_axes
from riciannet.training.rng import Rng
from riciannet.training.synthesis.anatomy import Patch

OWN_NOISE_MARGIN = 2.5  # a real scan is a fair target only under this much more noise than its own


class Sample(NamedTuple):
    """One acquisition, or a batch of them. Volumes are (1, depth, height, width)."""

    noisy: Tensor  # with its missing voxels filled in
    valid: Tensor
    signal: Tensor
    expected: Tensor  # the signal on its noise floor
    sigma: Tensor
    spectrum: Tensor
    coils: Tensor
    thickness: Tensor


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


def acquire(patch: Patch, level: float, rng: Rng) -> Sample:
    """Acquire `patch` with noise of about `level`, as a share of the peak."""
    shape = patch.clean.shape
    level = max(level, OWN_NOISE_MARGIN * patch.own_noise * rng.uniform(1, 1.5))
    signal = patch.clean if rng.bernoulli(0.6) else add_lesions(patch.clean, level, rng)
    if rng.bernoulli(0.04):  # tissue that barely rises above the floor, as in diffusion images
        signal = signal * (level * rng.uniform(0.7, 2.5) / signal.mean()).clamp(max=1)
    if rng.bernoulli(0.12):  # a ghost lifts the air as a noise floor would, but it is signal
        axis = int(rng.integers(1, 3))
        signal = signal + rng.log_uniform(0.005, 0.06) * signal.roll(shape[axis] // 2, axis)
    sigma = level * _unevenness(shape, patch.thickness, rng)
    if rng.bernoulli(0.16):
        damping = _air_damping(patch.clean, patch.thickness, rng)
        signal, sigma = signal * damping, sigma * damping

    gain = None
    if rng.bernoulli(0.45):
        filters = _draw_filters(patch.thickness, rng)
        gain = _noise_gain(filters, shape, rng)
        if rng.bernoulli(0.85):
            matrices = [rng.tensor(axis.matrix(size)) for axis, size in zip(filters, shape, strict=True)]
            signal = transform_axes(signal, matrices).abs()

    first: list[Tensor] = []

    def draw_channel() -> Tensor:
        channel = rng.white(shape) if gain is None else noise.correlate(rng.white(shape), gain, torch)
        first[:] = first or [channel]
        return channel

    coils = 1 if rng.bernoulli(0.72) else round(rng.log_uniform(1.6, 16 if rng.bernoulli(0.85) else 34))
    if coils > 8:
        sigma = sigma * (8 / coils) ** 0.5  # keeps the floor below the anatomy
    noisy = noise.magnitude(signal, sigma, coils, draw_channel)
    expected = noise.expected_magnitude(signal, sigma, coils, torch)
    # The noise as bright tissue has it, in units of σ. It goes through the remaining steps to give the spectrum.
    unit_noise, floor = first[0], 2 * coils - 0.5

    if rng.bernoulli(0.08):
        matrices, kept = _interpolation(shape, patch.thickness, rng)
        noisy, signal, expected, unit_noise = (
            transform_axes(volume, matrices) for volume in (noisy, signal, expected, unit_noise / kept)
        )
        sigma, floor = sigma * kept, floor / kept**2
    if patch.thickness > 1 and rng.bernoulli(0.12):  # each slice windowed on its own
        window = torch.exp(rng.uniform(0, 0.12) * rng.white((shape[0], 1, 1)))
        noisy, signal, expected, sigma = (volume * window for volume in (noisy, signal, expected, sigma))
    if rng.bernoulli(0.25):
        step = float(sigma.mean()) * rng.log_uniform(0.1, 1.6) if level > 0.002 else rng.log_uniform(1e-3, 1e-2)
        rounded = torch.round(noisy / step) * step
        total = (sigma**2 + step**2 / 12).sqrt()
        unit_noise = (unit_noise * sigma + rounded - noisy) / total
        noisy, sigma, floor = rounded, total, floor * float((sigma / total).mean()) ** 2
    if rng.bernoulli(0.06):
        ceiling = float(expected.max()) * rng.uniform(0.6, 1) + 2 * level
        noisy, signal, expected = (volume.clamp(max=ceiling) for volume in (noisy, signal, expected))

    valid = _draw_mask(signal, rng)
    if not valid.all():
        noisy = fill_missing(noisy, valid, torch)
    return Sample(
        noisy[None],
        valid[None],
        signal[None],
        expected[None],
        sigma[None],
        measure_spectrum(unit_noise, torch),
        rng.tensor(max(floor / 2 + 0.25, 1)),
        rng.tensor(patch.thickness),
    )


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


def _unevenness(shape: torch.Size, thickness: float, rng: Rng) -> Tensor:
    """Parallel imaging and intensity correction make noise uneven."""
    if rng.bernoulli(0.55):
        return torch.ones(shape, device=rng.device)
    scale = rng.log_uniform(14, 120)
    spread = rng.uniform(0.05, 0.55) * min(scale / 30, 1)
    return torch.exp(spread * rng.field(shape, scale, thickness).clamp(-2.5, 2.5))


def _air_damping(clean: Tensor, thickness: float, rng: Rng) -> Tensor:
    """Many reconstructions damp whatever lies outside the body, so quiet air says little about tissue."""
    width = rng.uniform(1.5, 6)
    blurs = []
    for size, spacing in zip(clean.shape, (thickness, 1, 1), strict=True):
        distance = np.subtract.outer(np.arange(size), np.arange(size)) * spacing / width
        kernel = np.exp(-(distance.clip(-4, 4) ** 2))
        blurs.append(rng.tensor(kernel / kernel.sum(1, keepdims=True)))
    body = (rng.uniform(1.5, 5) * transform_axes((clean > 0.04).float(), blurs)).clamp(max=1)
    return torch.lerp(body, torch.ones_like(body), rng.log_uniform(0.02, 0.8))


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
    if rng.bernoulli(0.15):  # an elliptical shutter
        radius = np.hypot.outer(frequencies[1] / filters[1].band, frequencies[2] / filters[2].band)
        gain *= radius <= rng.uniform(0.5, 0.6)
    return gain


def _interpolation(shape: torch.Size, thickness: float, rng: Rng) -> tuple[list[Tensor], float]:
    """Linear resampling of the finished image, and the share of white noise's σ that it keeps."""
    matrices, kept = [], 1.0
    for axis, size in enumerate(shape):
        shift = rng.uniform(0, 0.5) if size > 1 and (axis or thickness == 1) else 0.0
        identity = np.eye(size)
        neighbours = np.abs(np.arange(size) - 1).clip(max=size - 1)
        matrices.append(rng.tensor((1 - shift) * identity + shift * identity[neighbours]))
        kept *= np.hypot(shift, 1 - shift)
    return matrices, float(kept)


def _draw_mask(signal: Tensor, rng: Rng) -> Tensor:
    valid = torch.ones_like(signal, dtype=torch.bool)
    if rng.bernoulli(0.1):
        valid &= signal > rng.uniform(0.02, 0.2)
    if rng.bernoulli(0.08):
        valid &= rng.field(signal.shape, rng.log_uniform(6, 40)) > rng.uniform(-1, 0.3)
    if rng.bernoulli(0.03):
        valid &= rng.white(signal.shape) < rng.uniform(1, 3.5)
    return valid if valid.float().mean() > 0.1 else torch.ones_like(valid)
