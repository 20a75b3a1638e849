"""Whether what was removed from a volume looks like noise."""

from dataclasses import dataclass

import numpy as np

from riciannet.physics.noise import expected_magnitude

FLAG_SHARE = 0.02  # of tissue: chance alone flags far less

_SIDE = 12  # of the squares that are judged, in each slice
_STANDARD_ERRORS = 4.0
_LEAST_SNR = 2.0


@dataclass(frozen=True)
class Residual:
    """Volumes are slices first."""

    scaled: np.ndarray  # input minus the magnitude expected from the output, over σ: N(0, 1) if it is all noise
    tissue: np.ndarray
    flagged: np.ndarray

    @property
    def structure(self) -> float:
        """The share of tissue that is flagged."""
        return float(self.flagged.mean(where=self.tissue)) if self.tissue.any() else 0.0


def examine(
    noisy: np.ndarray,
    denoised: np.ndarray,
    sigma: np.ndarray,
    coils: float,
    correlation: tuple[float, float],
    has_floor: bool,
) -> Residual:
    """Flag the squares whose residual is larger than the noise, or smoother than its in-plane `correlation`."""
    scaled, tissue = np.zeros(noisy.shape, np.float32), np.zeros(noisy.shape, bool)
    for z in range(len(noisy)):
        changed = np.isfinite(noisy[z]) & (noisy[z] != denoised[z]) & (sigma[z] > 0)
        before, after = (volume[z][changed] / sigma[z][changed] for volume in (noisy, denoised))
        expected = after if has_floor else expected_magnitude(after, 1, round(coils))
        scaled[z][changed], tissue[z][changed] = before - expected, expected**2 > 2 * coils + _LEAST_SNR**2

    def total(volume: np.ndarray) -> np.ndarray:
        for axis in (2, 1):
            volume = np.add.reduceat(volume, np.arange(0, volume.shape[axis], _SIDE), axis, np.float32)
        return volume

    values, count = scaled * tissue, total(tissue)
    power = total(values**2)
    # Correlated voxels count for less.
    error = np.sqrt(
        np.prod([(1 + value**2) / (1 - min(value**2, 0.8)) for value in correlation]) / np.maximum(count, 1)
    )
    neighbours = sum(total(values * np.roll(values, 1, axis)) for axis in (1, 2)) / (2 * power + 1e-9)
    larger = power > count * (1.2 + _STANDARD_ERRORS * np.sqrt(2) * error)
    smoother = (neighbours > np.mean(correlation) + _STANDARD_ERRORS * error / np.sqrt(2)) & (power > 0.3 * count)
    squares = (larger | smoother) & (count >= _SIDE**2 / 4)
    return Residual(scaled, tissue, squares.repeat(_SIDE, 1).repeat(_SIDE, 2)[:, : noisy.shape[1], : noisy.shape[2]])
