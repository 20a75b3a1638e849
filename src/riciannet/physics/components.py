"""The redundancy between volumes. Series are (volumes, slices, rows, columns), with noise of 1."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from riciannet.physics.noise import separable

_SAMPLE_VOXELS = 60_000
_PATCH_SIDE = 6
_LATTICES = (0, 0, 0), (0, 1, 1), (1, 0, 1), (1, 1, 0)  # the shifts of the patches, in half sides


def sample_voxels(values: np.ndarray) -> np.ndarray:
    """Enough columns for statistics."""
    return values[:, :: 1 + values.shape[1] // _SAMPLE_VOXELS]


def principal_components(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of (volumes, voxels): their mean squares from the largest down, and a row of weights for each."""
    sample = sample_voxels(values).astype(np.float64)
    powers, vectors = np.linalg.eigh(sample @ sample.T / sample.shape[1])
    basis = vectors.T[::-1]
    return powers[::-1], (basis * np.copysign(1, basis @ sample.mean(1))[:, None]).astype(np.float32)


def combine(weights: np.ndarray, series: np.ndarray) -> np.ndarray:
    """A sum of volumes for each row of `weights`."""
    return (weights @ series.reshape(len(series), -1)).reshape(-1, *series.shape[1:])


def shrink_locally(
    series: np.ndarray,
    valid: np.ndarray,
    independent: float,
    each: Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]] = map,
) -> np.ndarray:
    """Optimal shrinkage of singular values in overlapping patches (Gavish and Donoho, IEEE Trans Inf Theory 2017).

    `independent` is the share of a patch's voxels that count as such. `each` maps a function over a list.
    """
    depth = min(len(valid), _PATCH_SIDE)
    sides = np.array([depth, *[2 * round((_PATCH_SIDE**3 / depth) ** 0.5 / 2)] * 2])
    window = separable([np.sin(np.pi * (np.arange(side) + 0.5) / side) for side in sides]).astype(np.float32)
    voxels = np.concatenate([series * valid, valid[None]], dtype=np.float32).transpose(1, 2, 3, 0)

    def on_lattice(shifts: tuple[int, ...]) -> np.ndarray:
        before = sides // 2 * shifts * [len(valid) > depth, 1, 1]
        counts = -(-(before + valid.shape) // sides)
        inside = tuple(map(slice, before, before + valid.shape))
        padded = np.zeros((*counts * sides, len(series) + 1), np.float32)
        padded[inside] = voxels
        for layer in padded.reshape(-1, depth, counts[1], sides[1], counts[2], sides[2], len(series) + 1):
            patches = layer.transpose(1, 3, 0, 2, 4, 5)
            shrunk = _shrink(patches.reshape(-1, window.size, len(series) + 1), window.reshape(-1, 1), independent)
            patches[...] = shrunk.reshape(patches.shape)
        return padded[inside]

    total = reduce(np.add, each(on_lattice, _LATTICES))
    return np.ascontiguousarray((total[..., :-1] / np.maximum(total[..., -1:], 1e-12)).transpose(3, 0, 1, 2))


def _shrink(patches: np.ndarray, window: np.ndarray, independent: float) -> np.ndarray:
    """(patches, voxels, volumes and then validity) to weighted estimates, and then the weights."""
    values, valid = patches[..., :-1], patches[..., -1:]
    count = valid.sum(1, keepdims=True).clip(1)
    mean = values.sum(1, keepdims=True) / count
    centred = (values - mean) * valid
    powers, vectors = np.linalg.eigh(centred.mT @ centred / count)
    aspect, powers = values.shape[-1] / (count * np.float32(independent)), powers[:, None].clip(1e-6, 1e12)
    excess = (powers - aspect - 1).clip(0)
    gain = np.sqrt((excess**2 - 4 * aspect).clip(0)) / powers
    weight = window * valid / (1 + gain.sum(2, keepdims=True))
    return np.concatenate([(centred @ (vectors * gain @ vectors.mT) + mean) * weight, weight], -1)
