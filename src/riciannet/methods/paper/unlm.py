"""Unbiased non-local means (Manjón et al., Medical Image Analysis 12, 2008)."""

import numpy as np


def unlm(snr: np.ndarray, search: int = 4, patch: int = 2, width: float = 1.4, h: float = 1.15) -> np.ndarray:
    """The signal of a Rician slice at σ = 1. `search` and `patch` are radii; `width` is the patch's Gaussian's."""
    taps = np.exp(-0.5 * (np.arange(-patch, patch + 1) / width) ** 2, dtype=np.float32)
    taps /= taps.sum()
    rows, columns = snr.shape
    padded = np.pad(snr, patch, "reflect")
    total, weights, largest = np.zeros((3, rows, columns), np.float32)
    offsets = [
        (down, right) for down in range(search + 1) for right in range(-search, search + 1) if (down, right) > (0, 0)
    ]
    for down, right in offsets:
        height, length = rows - down, columns - abs(right)
        if min(height, length) < 1:
            continue
        corners = (0, max(-right, 0)), (down, max(right, 0))
        first, second = (padded[y : y + height + 2 * patch, x : x + length + 2 * patch] for y, x in corners)
        distance = np.square(first - second)
        distance = np.add.reduce([tap * distance[k : k + height] for k, tap in enumerate(taps)])
        distance = np.add.reduce([tap * distance[:, k : k + length] for k, tap in enumerate(taps)])
        weight = np.exp(-np.minimum(distance / h**2, 60))
        # Each pair of pixels is compared once, and both learn from it.
        one, other = (np.s_[y : y + height, x : x + length] for y, x in corners)
        for here, there in ((one, other), (other, one)):
            total[here] += weight * snr[there]
            weights[here] += weight
            np.maximum(largest[here], weight, out=largest[here])
    own = np.maximum(largest, 1e-6)  # a pixel like no other keeps its value
    return np.sqrt(np.maximum(((total + own * snr) / (weights + own)) ** 2 - 2, 0))
