"""Checks on the estimator that need no model of anatomy. Each can only lessen what is taken out."""

import numpy as np

from riciannet.noise.description import Noise
from riciannet.physics.layout import mean_nearby, sum_neighbours
from riciannet.physics.noise import variance_at
from riciannet.volume import Volume

_USUAL_DOUBT = 0.08  # in log σ; within this the median is the best guess
_MOST_DOUBT = 0.8
_FEWEST_SQUARES = 100  # of 2×2 pixels
_FEW_SQUARES = 5000
_RAYLEIGH_SKEW = 0.63
_SAMPLE_VOXELS = 2**18


def cautious_levels(
    levels: np.ndarray, doubt: np.ndarray, empty: np.ndarray, volume: Volume, scarcity: float, coils: float
) -> np.ndarray | None:
    """The cells' σ from its low end, the more so the scarcer the data. None if too few voxels lie together."""
    image, valid = volume.read(...)
    detail = np.diff(np.diff(np.where(valid, image, np.nan), axis=1), axis=2) / 2
    detail = detail[np.isfinite(detail)]
    if detail.size < _FEWEST_SQUARES:
        return None
    if detail.size < _FEW_SQUARES:
        # So few cannot tell smooth noise from anatomy, and white noise is no stronger than the finest detail.
        typical = float(np.median(levels[~empty]))
        spread = typical * float(np.sqrt(variance_at(mean_nearby(image)[valid] / typical, coils).mean()))
        levels = levels * min(1, 1.4826 * float(np.median(np.abs(detail))) / spread or 1)
    return levels * np.exp(-(scarcity**2) / 6 * (doubt - _USUAL_DOUBT).clip(0, _MOST_DOUBT))


def is_lifted_rician(volume: Volume, noise: Noise) -> bool:
    """Whether the floor is skewed more like one coil's, as under an added baseline, than like that of so many."""
    step = 1 + volume.valid.size // _SAMPLE_VOXELS
    region = tuple(slice(0, size, 1 if axis else step) for axis, size in enumerate(volume.valid.shape))
    image, valid = volume.read(region)
    image /= noise.sigma(region)
    around = sum_neighbours(image, (1, 2) * 4) / sum_neighbours(np.ones_like(image), (1, 2) * 4)
    on_floor = valid & (around < np.quantile(around[valid], 0.05) + 0.3)
    low, middle, high = np.quantile(image[on_floor], [0.05, 0.5, 0.95])
    # Quantiles ignore stray tissue. By Cornish and Fisher, these lean by 0.274 times the skewness.
    skew = (high + low - 2 * middle) / (high - low + 1e-9) / 0.274
    return bool(skew > (_RAYLEIGH_SKEW + 0.55 / np.sqrt(noise.coils)) / 2)
