"""What was removed from a volume, summed over small squares of its slices. Volumes are slices first."""

from dataclasses import dataclass

import numpy as np

from riciannet.physics.layout import sum_neighbours
from riciannet.physics.noise import expected_magnitude

SIDE = 12  # of the squares, in pixels
BIN_EDGES = np.linspace(-4, 4, 41)  # of the histogram, in σ

_SLAB_VOXELS = 2**16  # fits the processor's cache
_LARGEST = 1e9  # in σ: keeps the squares of a ruined output finite
_MOST_TABULATED = 64  # coils; the floor of more, or of a fraction, is scaled from the table


@dataclass(frozen=True)
class Residual:
    """The residual is the input minus the output with its noise floor put back. All values are in σ.

    Each array but the histogram has a value for each square.
    """

    tissue: np.ndarray  # the count of its voxels
    power: np.ndarray  # the residual's sum of squares in tissue
    change: np.ndarray  # the same with the floor left out, which is zero if nothing was done
    neighbours: np.ndarray  # the residual's sum of products of neighbours in tissue, along rows or columns
    peak: np.ndarray  # its largest mean of 3×3 pixels; outside tissue, only of what was lost
    # These take in every valid voxel: tissue is picked by noisy values, which would bias a mean.
    valid: np.ndarray  # the count
    level: np.ndarray  # the input's absolute sum
    loss: np.ndarray  # how much of that the output lacks
    unexplained_loss: np.ndarray  # and still lacks with the floor put back
    histogram: np.ndarray  # for each slab, the count of tissue between each two of `BIN_EDGES`


def floor_of(signal: np.ndarray, coils: float) -> np.ndarray:
    """What noise of σ = 1 adds to the mean magnitude of `signal`. Without coils there is no floor."""
    if not coils:
        return np.zeros_like(signal)
    whole = int(np.clip(coils, 1, _MOST_TABULATED))
    return np.sqrt(expected_magnitude(signal, 1, whole) ** 2 + np.float32(2 * (coils - whole))) - signal


def examine(
    noisy: np.ndarray, denoised: np.ndarray, sigma: np.ndarray, valid: np.ndarray, tissue: np.ndarray, coils: float
) -> Residual:
    """`coils` gives the floor to put back."""
    depth, volumes = max(1, _SLAB_VOXELS // noisy[0].size), (noisy, denoised, sigma, valid, tissue)
    slabs = [
        _examine_slab(*(_whole_squares(volume[start : start + depth]) for volume in volumes), coils=coils)
        for start in range(0, len(noisy), depth)
    ]
    return Residual(*map(np.concatenate, zip(*slabs, strict=True)))


def _examine_slab(
    noisy: np.ndarray, denoised: np.ndarray, sigma: np.ndarray, valid: np.ndarray, tissue: np.ndarray, *, coils: float
) -> list[np.ndarray]:
    valid &= (sigma > 0) & ~((noisy < 0) & (denoised == 0))  # resampling's negatives are meant to be clipped
    tissue &= valid
    with np.errstate(all="ignore"):  # `fmin` makes an output's NaN a large error
        before, after = (np.fmin(np.where(valid, part / sigma, 0), _LARGEST) for part in (noisy, denoised))
    after = np.maximum(after, -_LARGEST)
    loss = before - after
    unexplained = loss - floor_of(after, coils) * valid
    sign = np.copysign(np.float32(1), before - unexplained)  # signed images are brighter away from zero
    residual = unexplained * tissue
    spots = sum_neighbours(unexplained * sign, (1, 2))
    products = np.zeros_like(residual)
    products[:, 1:] = residual[:, 1:] * residual[:, :-1]
    products[:, :, 1:] += residual[:, :, 1:] * residual[:, :, :-1]
    return [
        _over_squares(tissue),
        _over_squares(residual**2),
        _over_squares((loss * tissue) ** 2),
        _over_squares(products) / 2,
        _over_squares(np.maximum(spots, -spots * tissue), np.maximum) / 9,
        _over_squares(valid),
        _over_squares(np.abs(before)),
        _over_squares(loss * sign),
        _over_squares(unexplained * sign),
        np.diff(np.searchsorted(np.sort(residual[tissue]), BIN_EDGES.astype(np.float32)))[None],
    ]


def _whole_squares(slab: np.ndarray) -> np.ndarray:
    """A contiguous copy, filled up with zeros."""
    depth, height, width = slab.shape
    copy = np.zeros((depth, height + -height % SIDE, width + -width % SIDE), slab.dtype)
    copy[:, :height, :width] = slab
    return copy


def _over_squares(slab: np.ndarray, operation: np.ufunc = np.add) -> np.ndarray:
    rows = operation.reduce(slab.reshape(len(slab), -1, SIDE, slab.shape[2]), 2, np.float32)
    return operation.reduce(rows.reshape(*rows.shape[:2], -1, SIDE), 3)
