"""Adding seeded noise to a clean image."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from riciannet.errors import InputError
from riciannet.physics import noise

MAX_COILS = 128


def add_noise(
    clean: np.ndarray,
    sigma: float | np.ndarray,
    *,
    coils: int = 1,
    band: Sequence[float] = (1, 1, 1),
    seed: int = 0,
) -> np.ndarray:
    """Return the noisy magnitude of `clean`, which has up to three axes of space and then volumes.

    `sigma` is a number, or a map of one volume or of all. `coils` above 1 gives non-central chi noise. `band` is the
    acquired part of k-space along each axis: below 1 it correlates the noise, and leaves the signal as it is.
    """
    if not 1 <= coils <= MAX_COILS:
        raise InputError(f"coils must be from 1 to {MAX_COILS}, not {coils}")
    if len(band) != 3 or not all(0 < part <= 1 for part in band):
        raise InputError("band needs three values, each above 0 and at most 1")
    if not np.all(np.isfinite(sigma) & (np.asarray(sigma) >= 0)):
        raise InputError("sigma must be finite and not negative")
    random = np.random.default_rng(seed)
    shape = clean.shape[:3]
    gains = [noise.band_gain(np.fft.fftfreq(size), part) for size, part in zip(shape, band, strict=False)]
    gain = noise.separable(gains) if min(band) < 1 else None
    white = partial(random.standard_normal, dtype=np.float32)
    noisy = np.empty_like(clean, np.float32)
    for index in np.ndindex(clean.shape[3:]):
        level = np.asarray(sigma)[(..., *index)] if np.ndim(sigma) > 3 else sigma
        # float64, because the squares of large or small units leave float32's range
        signal = clean[(..., *index)].astype(np.float64)
        noisy[(..., *index)] = noise.acquire(signal, np.asarray(level, np.float64), coils, gain, white)[0]
    return noisy


def central_gain(shape: Sequence[int], ratio: float) -> np.ndarray:
    """A map like parallel imaging's g-factor: `ratio` in the middle of each slice, and near 1 at its rim."""
    profiles = [np.exp(-3 * np.linspace(-1, 1, size) ** 2) for size in shape[:2]]
    bump = noise.separable([*profiles, *map(np.ones, shape[2:3])])
    return (1 + (ratio - 1) * bump).astype(np.float32)
