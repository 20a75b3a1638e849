"""How close an image is to the truth. Each metric is taken over the voxels in `where`, by default all."""

import numpy as np
from scipy import ndimage

_WINDOW = 1.5  # pixels: the Gaussian of HFEN's filter


def psnr(image: np.ndarray, clean: np.ndarray, peak: float, where: np.ndarray | bool = True) -> float:
    """Peak signal-to-noise ratio in dB."""
    error = np.mean(np.square(image - clean, dtype=np.float64), where=where)
    with np.errstate(divide="ignore"):
        return float(10 * np.log10(peak**2 / error))


def ssim(image: np.ndarray, clean: np.ndarray, peak: float, where: np.ndarray | bool = True) -> float:
    """Mean structural similarity in each slice's 11×11 windows (Wang et al., IEEE Trans Image Process 2004)."""
    from skimage.metrics import structural_similarity  # slow to import

    slices = (values.reshape(*clean.shape[:2], -1).astype(np.float64) / peak for values in (image, clean))
    # The Gaussian sets the window. `win_size` would only refuse slices that are narrower.
    wang = {"gaussian_weights": True, "use_sample_covariance": False, "win_size": 1}
    _, similarity = structural_similarity(*slices, data_range=1, channel_axis=2, full=True, **wang)
    return float(np.mean(similarity.reshape(clean.shape), where=where))


def hfen(image: np.ndarray, clean: np.ndarray, where: np.ndarray | bool = True) -> float:
    """High-frequency error norm (Ravishankar and Bresler, IEEE Trans Med Imaging 2011), relative to the truth's."""

    def edge_energy(values: np.ndarray) -> float:
        parts = (ndimage.gaussian_filter(values, _WINDOW, order, radius=7, axes=(0, 1)) for order in ((2, 0), (0, 2)))
        return float(np.sum(np.square(sum(parts)), where=where))

    return float(
        np.sqrt(np.divide(edge_energy(image.astype(np.float64) - clean), edge_energy(clean.astype(np.float64))))
    )
