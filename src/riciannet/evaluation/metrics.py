"""How close an image is to the truth."""

import numpy as np


def psnr(image: np.ndarray, clean: np.ndarray, peak: float, where: np.ndarray | bool = True) -> float:
    """Peak signal-to-noise ratio in dB, over the voxels in `where`."""
    error = np.mean(np.square(image - clean, dtype=np.float64), where=where)
    with np.errstate(divide="ignore"):
        return float(10 * np.log10(peak**2 / error))
