"""Pictures of results."""

import numpy as np
from matplotlib.figure import Figure


def before_and_after(noisy: np.ndarray, denoised: np.ndarray, sigma: float, titles: tuple[str, str]) -> Figure:
    """One slice before and after denoising, and their difference from −3σ to 3σ."""
    figure = Figure(figsize=(10, 3.3 * noisy.shape[1] / noisy.shape[0] + 0.4), layout="constrained")
    window = 0, np.percentile(denoised, 99.5)
    panels = (
        (noisy, titles[0], window),
        (denoised, titles[1], window),
        (noisy - denoised, "Residual", (-3 * sigma, 3 * sigma)),
    )
    for axes, (image, title, (low, high)) in zip(figure.subplots(1, 3), panels, strict=True):
        axes.imshow(image.T, cmap="gray", vmin=low, vmax=high, origin="lower", interpolation="nearest")
        axes.set_title(title)
        axes.set_axis_off()
    return figure
