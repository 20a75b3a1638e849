"""What scarce data does to the estimator's σ: it can only lessen what is taken out."""

import numpy as np

from riciannet.physics.layout import mean_nearby
from riciannet.physics.noise import variance_at
from riciannet.volume import Volume

_USUAL_DOUBT = 0.08  # in log σ; within this the median is the best guess
_MOST_DOUBT = 0.8
_FEWEST_SQUARES = 100  # of 2×2 pixels
_FEW_SQUARES = 5000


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
