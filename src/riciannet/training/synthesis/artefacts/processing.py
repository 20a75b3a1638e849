"""What software does to the finished image."""

import numpy as np
import torch

from riciannet.training.axes import transform_axes
from riciannet.training.rng import Rng
from riciannet.training.synthesis.acquisition import Acquisition, Artefact


class Interpolation(Artefact):
    """Linear resampling."""

    def apply(self, scan: Acquisition, rng: Rng) -> None:
        matrices, kept = [], 1.0  # of white noise's σ
        for axis, size in enumerate(scan.shape):
            shift = rng.uniform(0, 0.5) if size > 1 and (axis or scan.patch.thickness == 1) else 0.0
            identity = np.eye(size)
            neighbours = np.abs(np.arange(size) - 1).clip(max=size - 1)
            matrices.append(rng.tensor((1 - shift) * identity + shift * identity[neighbours]))
            kept *= float(np.hypot(shift, 1 - shift))
        scan.change_images(lambda image: transform_axes(image, matrices))
        scan.unit_noise = transform_axes(scan.unit_noise / kept, matrices)
        scan.sigma, scan.floor = scan.sigma * kept, scan.floor / kept**2


class SliceWindows(Artefact):
    """Each thick slice is scaled on its own."""

    def apply(self, scan: Acquisition, rng: Rng) -> None:
        if scan.patch.thickness > 1:
            window = torch.exp(rng.uniform(0, 0.12) * rng.white((scan.shape[0], 1, 1)))
            scan.change_images(lambda image: image * window)
            scan.sigma = scan.sigma * window


class Baseline(Artefact):
    """A constant that looks like the floor of many coils, and is none."""

    def apply(self, scan: Acquisition, rng: Rng) -> None:
        if 0 < scan.floor < 2:
            baseline = float(scan.sigma.mean()) * rng.log_uniform(1, 12)
            scan.change_images(lambda image: image + baseline)


class Rounding(Artefact):
    def apply(self, scan: Acquisition, rng: Rng) -> None:
        step = float(scan.sigma.mean()) * rng.log_uniform(0.1, 1.6)
        if scan.level < 0.002 and rng.bernoulli(0.4):
            step = rng.log_uniform(1e-3, 1e-2)
        rounded, total = torch.round(scan.noisy / step) * step, (scan.sigma**2 + step**2 / 12).sqrt()
        scan.unit_noise = (scan.unit_noise * scan.sigma + rounded - scan.noisy) / total
        scan.floor *= float((scan.sigma / total).mean()) ** 2
        scan.noisy, scan.sigma = rounded, total


class Saturation(Artefact):
    def apply(self, scan: Acquisition, rng: Rng) -> None:
        ceiling = float(scan.expected.max()) * rng.uniform(0.6, 1) + 2 * scan.level
        scan.change_images(lambda image: image.clamp(max=ceiling))


class Mask(Artefact):
    """Of the body, of one tissue, of a region, or of scattered voxels."""

    def apply(self, scan: Acquisition, rng: Rng) -> None:
        match rng.choice(4, p=[0.27, 0.45, 0.2, 0.08]):
            case 0:
                scan.valid &= scan.patch.clean > rng.uniform(0.02, 0.2)
            case 1:
                middle = scan.patch.clean[tuple(size // 2 for size in scan.shape)]
                scan.valid &= (scan.patch.clean - middle).abs() < middle * rng.log_uniform(0.08, 0.4)
            case 2:
                scan.valid &= rng.field(scan.shape, rng.log_uniform(6, 40)) > rng.uniform(-1, 0.3)
            case 3:
                scan.valid &= rng.white(scan.shape) < rng.uniform(1, 3.5)
