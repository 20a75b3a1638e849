"""Rician and non-central chi noise.

A magnitude image is the root sum of squares of `coils` complex channels, each real channel carrying Gaussian noise of
standard deviation `sigma` (Constantinides et al., Magn Reson Med 1997). One coil gives Rician noise.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, reduce
from types import ModuleType
from typing import Any

import numpy as np

Array = Any  # of the library passed as `xp`

LARGEST_NOISE = 6.0  # in σ: noise is as good as never larger, so no voxel may be moved by more

_TABLE_STEPS_PER_SIGMA = 64
_TABLE_MAX_SNR = 24


def band_gain(frequency: np.ndarray, band: float = 1.0, taper: float = 0.0) -> np.ndarray:
    """Gain of a k-space filter at `frequency`, in cycles per voxel.

    `band` is the part of k-space that was acquired, the rest being zero-filled. `taper` is the depth of a cosine
    window over that part: 0 for none, 1 for Hann's.
    """
    reach = np.abs(frequency) / (band / 2)
    return (reach <= 1) * (1 - taper * np.sin(np.pi / 2 * reach) ** 2)


def separable(factors: Sequence[np.ndarray]) -> np.ndarray:
    """The outer product of one vector for each axis."""
    return reduce(np.multiply.outer, factors)


def correlate(white: Array, gain: np.ndarray, xp: ModuleType = np) -> Array:
    """Filter white noise by `gain`, given on the grid of `fftfreq`, keeping its variance."""
    half = (gain / np.sqrt(np.mean(gain**2)))[..., : gain.shape[-1] // 2 + 1]
    spectrum = xp.fft.rfftn(white) * xp.asarray(half, dtype=white.dtype, device=white.device)
    return xp.fft.irfftn(spectrum, tuple(white.shape), tuple(range(white.ndim)))


def magnitude(clean: Array, sigma: Array, coils: int, draw_channel: Callable[[], Array]) -> Array:
    """The noisy magnitude of `clean`. `draw_channel` returns fresh noise of unit variance."""
    power = (clean + sigma * draw_channel()) ** 2
    for _ in range(2 * coils - 1):
        power += (sigma * draw_channel()) ** 2
    return power**0.5


def expected_magnitude(clean: Array, sigma: Array, coils: int, xp: ModuleType = np) -> Array:
    """The mean of `magnitude`: the signal on top of its noise floor."""
    row = xp.asarray(xp.clip(clean / sigma, 0, _TABLE_MAX_SNR) * _TABLE_STEPS_PER_SIGMA + 0.5, dtype=xp.int64)
    variance = xp.asarray(_magnitude_variance(coils), device=clean.device)[row]
    return (clean**2 + (2 * coils - variance) * sigma**2) ** 0.5


@cache
def _magnitude_variance(coils: int) -> np.ndarray:
    """Variance of the magnitude at σ = 1 against SNR. Non-central chi is a Poisson mixture of central ones."""
    snr = np.arange(_TABLE_MAX_SNR * _TABLE_STEPS_PER_SIGMA + 1) / _TABLE_STEPS_PER_SIGMA
    rate = np.maximum(snr**2 / 2, 1e-30)[:, None]
    count = np.arange(_TABLE_MAX_SNR**2)
    log_gamma = np.vectorize(math.lgamma)
    weight = np.exp(count * np.log(rate) - rate - log_gamma(count + 1))
    mean = weight @ (np.sqrt(2) * np.exp(log_gamma(coils + count + 0.5) - log_gamma(coils + count)))
    return (snr**2 + 2 * coils - mean**2).astype(np.float32)
