"""Making one repeat a fair target for another, in spite of slight motion and of changes in brightness."""

import numpy as np
from scipy import fft, ndimage

from riciannet.errors import InputError

_MOST_ROUNDS = 8
_LARGEST_MOTION = 1.0  # in voxels; past this derivatives cannot undo it
_SMOOTHED_NOISE = 0.2  # the share of white noise that `smooth` leaves
_LARGEST_MISFIT = 0.25  # of the contrast in tissue
_OUTLIER = 4.0  # in robust standard deviations


def smooth(volume: np.ndarray) -> np.ndarray:
    return ndimage.gaussian_filter(volume, 1.5, axes=(1, 2))


def align(other: np.ndarray, volume: np.ndarray, tissue: np.ndarray) -> np.ndarray:
    """`other` with each slice's brightness and rigid position fitted to `volume`'s.

    Interpolation would blur the target, and teach the network to blur. So slices are shifted in k-space, and the rest
    of the motion is undone by adding derivatives.
    """
    wanted, other, shares = smooth(volume), other.copy(), tissue.mean((1, 2))
    changes = _fit(smooth(other), wanted)
    for _ in range(_MOST_ROUNDS):
        shifts = -_motions(changes)[:, :2].clip(-2, 2)
        if np.average(np.hypot(*shifts.T), weights=shares) < 0.1:
            break
        for index in np.flatnonzero(shares):
            other[index] = fft.ifft2(ndimage.fourier_shift(fft.fft2(other[index]), shifts[index])).real
        changes = _fit(smooth(other), wanted)
    aligned = other + [np.tensordot(change, _terms(other, index), 1) for index, change in enumerate(changes)]

    difference = aligned - volume
    misfit, with_noise = (np.median(np.abs(part[tissue])) for part in (smooth(difference), difference))
    if misfit > _LARGEST_MISFIT * wanted[tissue].std() + _SMOOTHED_NOISE * with_noise:
        raise InputError("its volumes differ in contrast or anatomy, so they are not repeats")
    if np.average(np.linalg.norm(_motions(changes), axis=1), weights=shares) > _LARGEST_MOTION:
        raise InputError("it turned or moved across slices by over a voxel between repeats, which cannot be undone")
    return aligned.astype(np.float32)


def find_changes(volume: np.ndarray, target: np.ndarray, tissue: np.ndarray) -> np.ndarray:
    """Where flow or local motion makes the two differ by far more than they do elsewhere."""
    difference = np.abs(smooth(volume - target))
    return ndimage.maximum_filter(difference > _OUTLIER * 1.4826 * np.median(difference[tissue]), (1, 5, 5))


def _fit(volume: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The weights of each slice's terms."""
    weights = []
    for index in range(len(volume)):
        terms = _terms(volume, index)
        # The ridge leaves a slice of air, which fixes no weight, as it is.
        products = np.tensordot(terms, terms, ((1, 2), (1, 2))) + 1e-3 * np.eye(len(terms))
        weights.append(np.linalg.solve(products, np.tensordot(terms, wanted[index] - volume[index], 2)))
    return np.array(weights)


def _motions(weights: np.ndarray) -> np.ndarray:
    return weights[:, 2:] / np.maximum(1 + weights[:, 1:2], 0.3)


def _terms(volume: np.ndarray, index: int) -> np.ndarray:
    """How a slice changes with its offset and gain, and with each shift and turn by about one voxel."""
    plane = volume[index].astype(np.float64)
    rows, columns = np.meshgrid(*(np.linspace(-2, 2, size) for size in plane.shape), indexing="ij", sparse=True)
    down, right = np.gradient(plane)
    across = (volume[min(index + 1, len(volume) - 1)] - volume[max(index - 1, 0)]) / 2
    turns = rows * right / plane.shape[1] - columns * down / plane.shape[0]
    return np.stack(
        [np.ones_like(plane), plane, down, right, across, turns * min(plane.shape), rows * across, columns * across]
    )
