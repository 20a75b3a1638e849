"""What a volume's darkest parts say of its noise floor."""

import numpy as np

from riciannet.noise.description import Noise
from riciannet.physics.layout import sum_neighbours
from riciannet.volume import Volume

MOST_COILS = 128

_RAYLEIGH_SKEW = 0.63
_SAMPLE_VOXELS = 2**18
_AMPLE_FLOOR = 0.1  # of the voxels: with less, the darkest part may be tissue
_MOST_RAISE = 1.3


def is_lifted_rician(volume: Volume, noise: Noise) -> bool:
    """Whether the floor is skewed more like one coil's, as under an added baseline, than like that of so many."""
    image, around = _heights(volume, noise)
    low, middle, high = np.quantile(image[around < np.quantile(around, 0.05) + 0.3], [0.05, 0.5, 0.95])
    # Quantiles ignore stray tissue. By Cornish and Fisher, these lean by 0.274 times the skewness.
    skew = (high + low - 2 * middle) / (high - low + 1e-9) / 0.274
    return bool(skew > (_RAYLEIGH_SKEW + 0.55 / np.sqrt(noise.coils)) / 2)


def measure_coils(volume: Volume, noise: Noise) -> float:
    """The number of coils that, with this σ, gives the floor which the volume shows. `noise` holds a first guess."""
    around = _heights(volume, noise)[1]
    floor = around[around < np.quantile(around, 0.05) + 0.5]
    most = noise.coils * (_MOST_RAISE if floor.size > _AMPLE_FLOOR * around.size else 1)
    height = np.median(floor)
    for _ in range(3):  # towards the commonest height, since tissue adds to one side only
        height = np.median(floor[np.abs(floor - height) <= max(0.15, np.abs(floor - height).min())])
    return float(np.clip(height**2 / 2 + 0.25, 1, min(most, MOST_COILS)))


def _heights(volume: Volume, noise: Noise) -> tuple[np.ndarray, np.ndarray]:
    """A sample of the voxels in units of σ, and the mean around each."""
    occupied = np.flatnonzero(volume.valid.any((1, 2)))
    step = 1 + volume.valid.size // _SAMPLE_VOXELS
    region = slice(occupied[0], occupied[-1] + 1, step), *(slice(0, size) for size in volume.valid.shape[1:])
    image, valid = volume.read(region)
    image /= noise.sigma(region)
    around = sum_neighbours(image, (1, 2) * 4) / sum_neighbours(np.ones_like(image), (1, 2) * 4)
    return image[valid], around[valid]
