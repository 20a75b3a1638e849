"""What a series' shared components miss, and must be given back. Images have noise of 1."""

import numpy as np

from riciannet.physics.layout import sum_neighbours
from riciannet.physics.noise import LARGEST_NOISE

_WINDOWS = (0, 1, 2), (1, 2) * 3  # the axes of sums of three: for a spot, and for a part of one slice
_SIGNIFICANT = 4.0  # standard deviations
_STEADY = 0.08  # the change between volumes, as a share of their brightness
_SEEN = 0.3  # detail that the network has left in a component


def give_back_outliers(image: np.ndarray, estimate: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """What only one volume shows, such as a lesion or a dropped slice, stands out in its residual, and stays as given.

    `sample` holds flat indices of tissue.
    """
    residual = image - estimate
    share = (np.abs(residual) - (LARGEST_NOISE - 1)).clip(0, 1)
    for axes in _WINDOWS:
        sums = np.abs(sum_neighbours(residual, axes))
        spread = 1.4826 * float(np.median(sums.take(sample[::5]))) + 1e-6
        if sums.max() > _SIGNIFICANT * spread:
            share += sum_neighbours((sums / spread - _SIGNIFICANT).clip(0, 1), axes[:3] if 0 in axes else (1, 2)) / 4
    return estimate + share.clip(max=1) * residual


def give_back_fluctuations(images: np.ndarray, estimates: np.ndarray) -> None:
    """A voxel whose residual varies by more than noise has a time course of its own, as a vessel does. In place."""
    power = np.zeros_like(images[0])
    for image, estimate in zip(images, estimates, strict=True):
        power += (image - estimate) ** 2 / len(images)
    limit = (1 + _SIGNIFICANT / np.sqrt(2 * len(images))) ** 2
    where = power > limit
    estimates[:, where] += (1 - limit / power[where]) * (images[:, where] - estimates[:, where])


def give_back_slice_gains(image: np.ndarray, estimate: np.ndarray, tissue: np.ndarray) -> np.ndarray:
    """Motion dims whole slices of single volumes, and later steps look for those."""
    seen = estimate * tissue
    excess, power = ((part * seen).sum((1, 2), keepdims=True) for part in (image - estimate, seen))
    return estimate * (1 + excess / (power + 1e-6) * (excess**2 > _SIGNIFICANT**2 * power))


def is_steady(values: np.ndarray) -> bool:
    """Whether (volumes, voxels) show one image with small changes, as in fMRI and perfusion."""
    values = values[:, :: 1 + values.shape[1] // 4000]
    usual = np.median(values, 0)
    return bool(np.median(np.mean((values - usual) ** 2, 1)) - 1 < _STEADY**2 * np.mean(usual**2))


def give_back_changes(component: np.ndarray, estimate: np.ndarray) -> np.ndarray:
    """Least error shrinks a weak change, but its size is what is measured. So where one was seen, it is restored."""
    from scipy.ndimage import gaussian_filter  # slow to import

    seen = ((estimate - gaussian_filter(estimate, 2)) / _SEEN) ** 2
    return estimate + 2 * seen.clip(max=1) * gaussian_filter(component - estimate, 0.6)
