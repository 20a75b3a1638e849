"""Variance stabilisation of Rician noise at σ = 1, and its inverse without bias."""

from functools import cache

import numpy as np
from scipy.special import i0e

_LAST_SNR = 20.0  # of the table; past it the mean is x + 1/(4x)


def stabilise(snr: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(snr**2 - 0.5, 0))


def unstabilise(mean: np.ndarray) -> np.ndarray:
    """The signal whose stabilised magnitude has this mean."""
    signals, means = _table()
    return np.where(mean < means[-1], np.interp(mean, means, signals), mean - 0.25 / mean.clip(1)).astype(np.float32)


@cache
def _table() -> tuple[np.ndarray, np.ndarray]:
    signals, magnitudes = np.linspace(0, _LAST_SNR, 401), np.arange(0.005, _LAST_SNR + 8, 0.01)
    density = magnitudes * np.exp(-0.5 * (magnitudes - signals[:, None]) ** 2) * i0e(np.outer(signals, magnitudes))
    return signals, density @ stabilise(magnitudes) / density.sum(1)
