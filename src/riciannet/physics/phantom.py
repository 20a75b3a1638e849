"""A generated head, for the demo and for tests."""

import numpy as np
from scipy.ndimage import gaussian_filter

_CSF, _GREY, _WHITE, _SKULL, _SCALP, _LESION = 40, 112, 155, 18, 215, 205


def head_phantom(shape: tuple[int, int, int] = (160, 192, 48), seed: int = 0) -> np.ndarray:
    """A T1-like slab through a head, from 0 to 215: scalp, skull, folded cortex, ventricles and small lesions."""
    random = np.random.default_rng(seed)
    x, y, z = np.ogrid[tuple(slice(-size / 2, size / 2, size * 1j) for size in shape)]
    half_width, half_length = 0.45 * shape[0], 0.46 * shape[1]
    radius = np.sqrt((x / half_width) ** 2 + (y / half_length) ** 2 + (z / max(half_width, shape[2])) ** 2)
    depth = (1 - radius) * half_width

    folds = gaussian_filter(random.standard_normal(shape), 4.5)
    sulcus = np.minimum(4 * np.abs(folds) / folds.std(), np.abs(x)) + np.maximum(depth - 24, 0) / 2
    from_surface = np.minimum(sulcus, depth - 9.5)
    image = np.select(
        [depth < 0, depth < 4, depth < 8.5, from_surface < 0.8, from_surface < 3],
        [0, _SCALP, _SKULL, _CSF, _GREY],
        _WHITE,
    )

    across, along = np.abs(x) / half_width, y / half_length
    image[((across - 0.09 - along**2) / 0.07) ** 2 + (along / 0.32) ** 2 + (z / 14) ** 2 < 1] = _CSF
    spots = gaussian_filter(1.0 * (random.random(shape) < 4e-4), 1.0)
    image[(spots > 0.02) & (from_surface > 4) & (image == _WHITE)] = _LESION
    return gaussian_filter(image.astype(np.float32), 0.6)
