"""Pictures of results."""

import numpy as np
from scipy.ndimage import uniform_filter

from riciannet.evaluation.plotting import Axes, Figure, Rectangle


def before_and_after(noisy: np.ndarray, denoised: np.ndarray, sigma: float, titles: tuple[str, str]) -> Figure:
    """One slice before and after denoising, and their difference from −3σ to 3σ."""
    figure = Figure(figsize=(10, 3.3 * noisy.shape[1] / noisy.shape[0] + 0.4), layout="constrained")
    window = 0, np.percentile(denoised, 99.5)
    panels = (
        (noisy, titles[0], window),
        (denoised, titles[1], window),
        (noisy - denoised, "Residual", (-3 * sigma, 3 * sigma)),
    )
    for axes, (image, title, limits) in zip(figure.subplots(1, 3), panels, strict=True):
        _show(axes, image, limits, title)
    return figure


def side_by_side(clean: np.ndarray, images: list[tuple[str, np.ndarray]], sigma: float) -> Figure:
    """A column for the clean slice and for each titled image: whole, zoomed, and minus the clean one (±2σ)."""
    figure = Figure(figsize=(2.6 * (1 + len(images)), 8.6), layout="constrained")
    side = max(4, min(clean.shape) // 4)
    detail = uniform_filter(np.hypot(*np.gradient(clean)) * (uniform_filter(1.0 * (clean > sigma), side) > 0.9), side)
    corner = np.clip(
        np.subtract(np.unravel_index(detail.argmax(), clean.shape), side // 2), 0, np.subtract(clean.shape, side)
    )
    zoom, window = tuple(slice(start, start + side) for start in corner), (0, np.percentile(clean, 99.9))
    for column, (title, image) in zip(figure.subplots(3, 1 + len(images)).T, [("clean", clean), *images], strict=True):
        _show(column[0], image, window, title)
        column[0].add_patch(Rectangle((corner[0] - 0.5, corner[1] - 0.5), side, side, fill=False, color="gold"))
        _show(column[1], image[zoom], window)
        _show(column[2], image - clean, (-2 * sigma, 2 * sigma))
    return figure


def _show(axes: Axes, image: np.ndarray, window: tuple[float, float], title: str = "") -> None:
    axes.imshow(image.T, cmap="gray", vmin=window[0], vmax=window[1], origin="lower", interpolation="nearest")
    axes.set_title(title, parse_math=False)
    axes.set_axis_off()
