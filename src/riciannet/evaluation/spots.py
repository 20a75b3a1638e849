"""How much of a small lesion a method keeps. It needs no clean image."""

import numpy as np

from riciannet.api import analyse
from riciannet.physics.tissue import find_tissue
from riciannet.scan import Scan

_CONTRAST = 3.0  # in σ
_SPACING = 16, 16, 3  # voxels; sparse enough to leave the noise estimate as it is


def contrast_kept(noisy: Scan, method: str, threads: int | None = None) -> float:
    """The share that comes through of bright spots of 2×2 pixels, added to the tissue of a volume with slices last."""
    plain = analyse(noisy, method=method, keep_bias=True, threads=threads, sigma_map=True)
    x, y, z = np.ix_(*(np.arange(size) % step for size, step in zip(noisy.voxels.shape, _SPACING, strict=True)))
    tissue = find_tissue(noisy.voxels.T).T
    where = (x // 2 == 3) & (y // 2 == 3) & (z == min(1, z.max())) & tissue
    spots = _CONTRAST * plain.sigma.voxels * where
    spotted = analyse(noisy.with_voxels(noisy.voxels + spots), method=method, keep_bias=True, threads=threads)
    return float((spotted.image.voxels - plain.image.voxels)[where].sum() / spots.sum())
