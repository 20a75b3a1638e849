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
_KNEE = 4.0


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


def acquire(
    clean: Array, sigma: Array, coils: int, gain: np.ndarray | None, white: Callable[[Any], Array], xp: ModuleType = np
) -> tuple[Array, Array]:
    """The noisy magnitude of `clean`, and the noise of the channel that holds the signal, in units of σ.

    `white` draws noise of unit variance in a given shape, and `gain` filters it. No coils give the real part.
    """

    def draw_channel() -> Array:
        return white(clean.shape) if gain is None else correlate(white(clean.shape), gain, xp)

    first = draw_channel()
    if not coils:
        return clean + sigma * first, first
    power = (clean + sigma * first) ** 2
    for _ in range(2 * coils - 1):
        power += (sigma * draw_channel()) ** 2
    return power**0.5, first


def expected_magnitude(clean: Array, sigma: Array, coils: float, xp: ModuleType = np) -> Array:
    """The mean of what `acquire` gives: the signal on top of its noise floor."""
    if not coils:
        return clean
    row = xp.asarray(xp.clip(clean / sigma, 0, _TABLE_MAX_SNR) * _TABLE_STEPS_PER_SIGMA + 0.5, dtype=xp.int64)
    variance = xp.asarray(_magnitude_variance(round(coils)), device=clean.device)[row]
    return (clean**2 + (2 * coils - variance) * sigma**2) ** 0.5


def variance_at(expected: np.ndarray, coils: float) -> np.ndarray:
    """The variance of a magnitude whose mean is `expected`, at σ = 1."""
    if not coils:
        return np.ones_like(expected)
    row = np.clip(expected, 0, _TABLE_MAX_SNR) * _TABLE_STEPS_PER_SIGMA + 0.5
    return _variance_by_mean(round(coils))[row.astype(np.intp)]


def remove_floor(expected: np.ndarray, coils: float) -> np.ndarray:
    """The signal whose magnitude has this mean at σ = 1.

    The exact inverse is infinitely steep at the floor, where it would turn the least error in air into speckle.
    """
    if not coils:
        return expected
    power = (expected.clip(0) ** 2 + variance_at(expected, coils) - np.float32(2 * coils)).clip(0)
    return np.sqrt(power) * -np.expm1(power * np.float32(-_KNEE / coils**0.5))


def lift(image: np.ndarray, sigma: np.ndarray | float, snr: float) -> np.float32:
    """The offset that takes a signed image so far above any floor that a method for magnitudes suits it."""
    return np.float32(snr * np.mean(sigma) - min(np.quantile(image[..., ::3, ::3], 0.001), 0))


@cache
def _variance_by_mean(coils: int) -> np.ndarray:
    variance = _magnitude_variance(coils)
    steps = np.arange(len(variance)) / _TABLE_STEPS_PER_SIGMA
    return np.interp(steps, np.sqrt(steps**2 + 2 * coils - variance), variance).astype(np.float32)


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
