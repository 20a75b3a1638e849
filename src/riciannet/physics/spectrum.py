"""The correlation of noise, described by its variance in each of four DCT bands along each axis.

A spectrum has the shape (axes, 4), and each row averages 1. White noise has all ones.
"""

from types import ModuleType

import numpy as np

from riciannet.physics.noise import Array

BANDS = 4
# A lone slice is repeated to fill a block, which puts all its noise in the lowest band.
LONE_SLICE = np.array([BANDS, 0, 0, 0], np.float32)


def cosine_basis(size: int, positions: np.ndarray | None = None) -> np.ndarray:
    """The orthonormal DCT-II, one row for each frequency, sampled at `positions` (by default at the voxels)."""
    positions = np.arange(size) if positions is None else positions
    basis = np.sqrt(2 / size) * np.cos(np.pi / size * np.outer(np.arange(size), positions + 0.5))
    basis[0] /= np.sqrt(2)
    return basis


def measure_spectrum(noise: Array, xp: ModuleType = np) -> Array:
    """Of pure noise, in its last three axes. Less than a block counts as white, one voxel as a lone slice."""
    basis = xp.asarray(cosine_basis(BANDS).T, dtype=noise.dtype, device=noise.device)
    rows = []
    for axis, size in enumerate(noise.shape[-3:], -3):
        if size < BANDS:
            rows.append(xp.asarray(LONE_SLICE if size == 1 else np.ones_like(LONE_SLICE), device=noise.device))
            continue
        runs = xp.moveaxis(noise, axis, -1)[..., : size - size % BANDS].reshape(-1, BANDS)
        power = ((runs @ basis) ** 2).mean(0)
        rows.append(power / power.mean())
    return xp.stack(rows)


def neighbour_correlation(spectrum: np.ndarray) -> np.ndarray:
    """The correlation of adjacent voxels along each axis. The DCT diagonalises the sum of squared differences."""
    eigenvalues = 2 - 2 * np.cos(np.pi * np.arange(BANDS) / BANDS)
    return 1 - spectrum @ eigenvalues / (2 * (BANDS - 1))


def independent_share(spectrum: np.ndarray) -> float:
    """The share of a patch's voxels that count as independent. A lone slice has no neighbours to share with."""
    return float(np.prod([1 / np.mean(row**2) for row in spectrum if not np.array_equal(row, LONE_SLICE)]))
