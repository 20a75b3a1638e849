"""The project's one definition of tissue."""

import numpy as np

from riciannet.physics.layout import sum_neighbours

_SHARE_OF_PEAK = 0.25


def find_tissue(volume: np.ndarray, valid: np.ndarray | None = None) -> np.ndarray:
    """Where the mean of 3×3 pixels of an input (slices first) reaches a quarter of such means' 99th percentile."""
    valid = np.isfinite(volume) if valid is None else valid
    if not valid.any():
        return valid
    total = sum_neighbours(np.where(valid, np.abs(volume) / np.float32(9), 0), (1, 2))
    level = total / np.maximum(sum_neighbours(valid.view(np.uint8), (1, 2)), 1)
    values = level[valid]
    return valid & (level >= _SHARE_OF_PEAK * np.quantile(values[:: 1 + values.size // 50_000], 0.99))
