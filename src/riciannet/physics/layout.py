"""How a volume is laid out for the networks, in training and in use alike. Slices run along the first axis."""

from types import ModuleType

import numpy as np

from riciannet.physics.noise import Array, separable
from riciannet.physics.spectrum import BANDS

CELL = 2 * BANDS  # voxels along each side of the cells for which the estimator gives a noise level


def pad_to_even(volume: Array, xp: ModuleType = np, repeat: bool = True) -> Array:
    """Lengthen each odd one of the last three axes: by its last plane again, or else by zeros."""
    for axis in (-3, -2, -1):
        if volume.shape[axis] % 2:
            last = volume[(..., slice(-1, None)) + (slice(None),) * (-1 - axis)]
            volume = xp.concatenate([volume, last if repeat else xp.zeros_like(last)], axis)
    return volume


def fill_missing(image: Array, valid: Array, xp: ModuleType = np) -> Array:
    """Replace missing voxels by the mean of the valid ones nearby, so that a mask's rim is no edge.

    Voxels more than four away from any data become zero.
    """
    original = tuple(map(slice, image.shape))
    image, valid = pad_to_even(image, xp), pad_to_even(valid, xp, repeat=False)
    total, count = _sum_pairs(xp.where(valid, image, 0)), _sum_pairs(xp.asarray(valid, dtype=image.dtype))
    for _ in range(2):
        empty = count == 0
        total, count = (xp.where(empty, sum_neighbours(part, (0, 1, 2)), part) for part in (total, count))
    mean = total / xp.clip(count, 1, None)
    depth, height, width = mean.shape
    rows = xp.stack([mean, mean], -1).reshape(depth, 1, height, 1, 2 * width)
    paired = (depth, 2, height, 2, 2 * width)
    return xp.where(valid.reshape(paired), image.reshape(paired), rows).reshape(image.shape)[original]


def _sum_pairs(volume: Array) -> Array:
    volume = volume[::2] + volume[1::2]
    volume = volume[:, ::2] + volume[:, 1::2]
    return volume[:, :, ::2] + volume[:, :, 1::2]


def sum_neighbours(volume: Array, axes: tuple[int, ...]) -> Array:
    """Sums over three voxels along each of `axes`."""
    for axis in axes:
        source, volume = volume.swapaxes(0, axis), volume * 1
        target = volume.swapaxes(0, axis)
        target[1:] += source[:-1]
        target[:-1] += source[1:]
    return volume


def mean_nearby(image: np.ndarray) -> np.ndarray:
    """Over 3×3×3 voxels, or as many of them as there are."""
    counts = [sum_neighbours(np.ones(size, np.float32), (0,)) for size in image.shape]
    return sum_neighbours(image, (0, 1, 2)) / separable(counts)


def block_indices(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Indices that cut an axis into whole cells of whole blocks, and which of them are more than padding.

    The last block moves back to fit. On an axis shorter than a block, each voxel is repeated to fill one.
    """
    if size < BANDS:
        indices = np.repeat(np.arange(size), BANDS)
    else:
        starts = np.minimum(np.arange(0, size, BANDS), size - BANDS)
        indices = (starts[:, None] + np.arange(BANDS)).ravel()
    padded = np.pad(indices, (0, -len(indices) % CELL), "edge")
    return padded, np.arange(len(padded)) < len(indices)


def cut_into_blocks(image: Array, valid: Array, xp: ModuleType = np) -> tuple[Array, Array]:
    """Apply `block_indices` to the last three axes of an image and of its valid voxels."""
    for axis in (-3, -2, -1):
        if image.shape[axis] % CELL:
            indices, real = (xp.asarray(part, device=image.device) for part in block_indices(image.shape[axis]))
            chosen = (..., indices) + (slice(None),) * (-1 - axis)
            image, valid = image[chosen], valid[chosen] & real.reshape((-1,) + (1,) * (-1 - axis))
    return image, valid
