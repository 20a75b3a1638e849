"""What a user is told of a volume's noise."""

from dataclasses import dataclass

import numpy as np

from riciannet.noise.description import Noise
from riciannet.physics.spectrum import neighbour_correlation
from riciannet.physics.tissue import find_tissue
from riciannet.volume import Volume, sparse_region


@dataclass(frozen=True)
class NoiseSummary:
    """The noise of one volume."""

    sigma: float  # the median in tissue
    snr: float  # the median of the magnitude over σ in tissue
    correlation: tuple[float, ...]  # of neighbouring voxels, along each spatial axis
    coils: float  # the number whose sum of squares has this noise floor: 1 for Rician noise, 0 for Gaussian
    skipped: str | None = None  # why the volume was left as it is


def summarise(volume: Volume, noise: Noise | None, axes: np.ndarray, skipped: str | None) -> NoiseSummary:
    """`axes` are the volume's, in the image's order."""
    if noise is None:
        return NoiseSummary(0.0, 0.0, (0.0,) * len(axes), 1.0, skipped)
    correlation = np.where(np.array(volume.valid.shape) > 1, neighbour_correlation(noise.spectrum), 0)
    sparse = sparse_region(volume.valid)
    tissue = find_tissue(volume.voxels[sparse], volume.valid[sparse])
    levels = noise.sigma(sparse)[tissue].astype(np.float64) * volume.peak
    snr = float(np.median(np.abs(volume.voxels[sparse][tissue]) / levels))
    return NoiseSummary(float(np.median(levels)), snr, tuple(correlation[axes].round(3).tolist()), noise.coils)
