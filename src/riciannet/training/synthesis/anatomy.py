"""Noise-free patches of any contrast and resolution, cut from label maps, scans and random shapes."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from riciannet.errors import InputError
from riciannet.physics.spectrum import cosine_basis
from riciannet.training.axes import transform_axes
from riciannet.training.images import TrainingImage
from riciannet.training.recipe import Samples
from riciannet.training.rng import Rng

# Typical brightness of BrainWeb's classes: air, CSF, grey and white matter, fat, muscle, skin, skull, vessels,
# tissue around fat, dura and marrow. Other label maps merely get more random contrasts from them.
_CONTRASTS = np.array(
    [
        [0, 0.17, 0.45, 0.62, 0.95, 0.42, 0.55, 0.07, 0.35, 0.65, 0.35, 0.70],  # T1
        [0, 0.95, 0.48, 0.35, 0.45, 0.20, 0.55, 0.05, 0.10, 0.35, 0.30, 0.35],  # T2
        [0, 0.90, 0.85, 0.72, 0.80, 0.62, 0.80, 0.07, 0.30, 0.70, 0.60, 0.65],  # PD
        [0, 0.08, 0.65, 0.50, 0.70, 0.30, 0.40, 0.05, 0.10, 0.45, 0.45, 0.45],  # FLAIR
    ]
)
_SHAPES_SHARE = 0.08
_RECAST_NOISE = 0.3  # recasting evens out most of a scan's own noise, and what is left serves as texture
_NOISIEST_RECAST = 0.012  # of the peak: more noise would be recast as grains of tissue
_voxel_basis = cache(cosine_basis)
_THICK = 1.5  # a scan whose slices are this much thicker than its pixels is only ever cut along them


@dataclass(frozen=True)
class Patch:
    clean: Tensor  # (depth, height, width); the whole image peaks near 1
    thickness: float  # of a slice, in pixels
    own_noise: float
    usual_noise: tuple[float, float] = 0.012, 0.13


class Anatomy:
    def __init__(self, images: list[TrainingImage], settings: Samples, rng: Rng) -> None:
        self.rng, self.settings = rng, settings
        self.labels = [_Source(image, rng) for image in images if image.is_labels]
        self.scans = [_Source(image, rng) for image in images if not image.is_labels]
        self.shapes = [_Source(_random_shapes(rng, curved), rng) for curved in (False, True, True)]
        self.pores = [_Source(_random_pores(rng), rng) for _ in range(6 if settings.hard_share else 0)]

    def draw(self, shape: tuple[int, ...], thickness: float) -> Patch:
        """A patch with tissue at its centre. A thick-slice scan brings its own `thickness`."""
        rng, hard = self.rng, self.settings.hard_share
        if rng.bernoulli(hard):
            patch = Patch(_test_object(shape, thickness, rng), thickness, 0.0, (0.0007, 0.02))
        else:
            patch = self._draw_body(shape, thickness, coarse=rng.bernoulli(hard * (4 if shape[-1] <= 32 else 1)))
        return self._make_porous(patch) if rng.bernoulli(hard * 0.35) else patch

    def _make_porous(self, patch: Patch) -> Patch:
        """Structure as fine as the voxels, as in trabecular bone or lung, looks much like noise."""
        rng, shape = self.rng, patch.clean.shape
        steps = rng.log_uniform(1, 3) * np.array([min(patch.thickness, 2), 1, 1])
        palette = rng.tensor(rng.permutation([1, rng.uniform(0, 0.7) * rng.bernoulli(0.6)]))
        pores = rng.pick(self.pores).cut(shape, steps, rng.permutation(3), 0.0, palette)
        if rng.bernoulli(0.5):
            pores = 1 + (pores - 1) * (4 * rng.field(shape, 30, patch.thickness) + 2).clamp(0, 1)
        return Patch((patch.clean * pores).abs(), patch.thickness, patch.own_noise, (0.008, 0.08))

    def _draw_body(self, shape: tuple[int, ...], thickness: float, coarse: bool) -> Patch:
        rng = self.rng
        zoom = rng.log_uniform(1.5, max(240 / shape[-1], 2)) if coarse else 1.0
        if rng.bernoulli(_SHAPES_SHARE):
            return self._from_labels(rng.pick(self.shapes), shape, thickness, zoom, typical=False)
        scans = [scan for scan in self.scans if thickness > 1 or not scan.is_thick or rng.bernoulli(0.25)]
        if self.scans and (not self.labels or rng.bernoulli(self.settings.scan_share)):
            return self._from_scan(rng.pick(scans or self.scans), shape, thickness, zoom)
        return self._from_labels(rng.pick(self.labels), shape, thickness, zoom, typical=rng.bernoulli(0.65))

    def _from_labels(
        self, source: "_Source", shape: tuple[int, ...], thickness: float, zoom: float, typical: bool
    ) -> Patch:
        rng = self.rng
        brightness = rng.uniform(0.03, 1, 256)
        if typical:
            brightness[:12] = rng.pick(_CONTRASTS) * np.exp(rng.normal(0, 0.15, 12))
        brightness[0] *= rng.bernoulli(0.3)
        palette = rng.tensor(brightness)
        step = zoom * rng.log_uniform(1.4, 2.8) if zoom > 1 or rng.bernoulli(0.85) else rng.log_uniform(2.8, 6)
        blur = rng.uniform(0, 0.6) * rng.bernoulli(0.7)
        clean = source.cut(shape, step * np.array([thickness, 1, 1]), rng.permutation(3), blur, palette).abs()
        if rng.bernoulli(0.6):  # tissue is not flat, and each kind has its own amount of texture
            amount = torch.sin(clean * rng.uniform(0, 12) + rng.uniform(0, 6)) * rng.log_uniform(0.005, 0.07)
            clean = clean * (1 + amount * rng.field(shape, rng.log_uniform(1.5, 10), thickness))
        return Patch(self._shade(clean, thickness), thickness, 0.0)

    def _from_scan(self, source: "_Source", shape: tuple[int, ...], thickness: float, zoom: float) -> Patch:
        rng = self.rng
        step = zoom if zoom > 1 or rng.bernoulli(0.35) else rng.log_uniform(0.9, 2.2)
        if source.is_thick:
            order, steps = np.array([0, *1 + rng.permutation(2)]), np.array([1, step, step])
            thickness = max(source.thickness / step, 1)
        else:
            order, steps = rng.permutation(3), step * np.array([thickness, 1, 1])
        clean = source.cut(shape, steps, order, 0.0).abs() / source.image.peak
        own_noise = source.image.own_noise / np.sqrt(np.prod(steps.clip(1, 2)))
        if own_noise < _NOISIEST_RECAST and rng.bernoulli(self.settings.recast_share):
            clean, own_noise = recast(clean, rng), own_noise * _RECAST_NOISE
        elif rng.bernoulli(0.5):
            clean = clean ** rng.log_uniform(0.8, 1.4)
        return Patch(self._shade(clean, thickness), thickness, float(own_noise))

    def _shade(self, clean: Tensor, thickness: float) -> Tensor:
        if self.rng.bernoulli(0.5):
            return clean
        return clean * torch.exp(self.rng.uniform(0, 0.25) * self.rng.field(clean.shape, 50, thickness))


class _Source:
    """An image on the training device."""

    def __init__(self, image: TrainingImage, rng: Rng) -> None:
        self.image, self.rng = image, rng
        self.voxels = torch.from_numpy(image.voxels).to(rng.device)
        self.thickness = image.spacing[0] / image.spacing[-1]
        self.is_thick = self.thickness > _THICK or len(image.voxels) < 8
        self.centres = 4 * np.argwhere(image.voxels[::4, ::4, ::4] > 0.1 * image.peak)
        if not len(self.centres):
            raise InputError(f"{image.name}: the image holds too little tissue to train on")

    def cut(
        self, shape: tuple[int, ...], steps: np.ndarray, order: np.ndarray, blur: float, palette: Tensor | None = None
    ) -> Tensor:
        """Resample a random place to `shape`, `steps` source voxels apart, taking the source's axes in `order`."""
        rng = self.rng
        centre = rng.pick(self.centres)
        ringing, aliased = rng.bernoulli(0.3), steps[-1] > 4 and rng.bernoulli(0.4)
        region, matrices = [slice(None)] * 3, []
        for size, step, axis in zip(shape, steps, order, strict=True):
            stride = max(1, round(step / (1 if aliased else 2.5)))  # a few source voxels to each new one are enough
            extent = self.voxels.shape[axis]
            length = min(int(size * step) + (0 if step == 1 else 4), extent)
            start = int(np.clip(centre[axis] - length // 2, 0, extent - length))
            region[axis] = slice(start, start + length, stride)
            matrix = _resampler(len(range(0, length, stride)), size, step / stride, blur, ringing)
            matrices.append(rng.tensor(matrix[::-1] if rng.bernoulli(0.5) else matrix))
        crop = self.voxels[tuple(region)]
        values = crop.float() if palette is None else palette.index_select(0, crop.int().flatten()).view(crop.shape)
        return transform_axes(values, [matrices[index] for index in np.argsort(order)]).permute(*order).contiguous()


def recast(scan: Tensor, rng: Rng) -> Tensor:
    """A scan as a mixture of a few even tissues, often in a new contrast.

    Its borders keep the irregular partial volumes of real anatomy, which label maps lack.
    """
    values = scan.flatten()[:: 1 + scan.numel() // 2000].cpu().numpy()
    darkest, brightest = np.quantile(values, [0.03, 0.97])
    levels = np.linspace(darkest, brightest, rng.integers(3, 6))
    for _ in range(4):  # k-means
        nearest = np.abs(values[:, None] - levels).argmin(1)
        levels = np.array([values[nearest == kind].mean() for kind in np.unique(nearest)])
    brightness = levels if rng.bernoulli(0.5) else np.where(levels < 0.05, levels, rng.uniform(0.05, 1, len(levels)))
    mixture = torch.full_like(scan, brightness[0])
    for low, gap, rise in zip(levels, np.diff(levels), np.diff(brightness), strict=False):
        start, end = rng.uniform(-0.1, 0.3), rng.uniform(0.7, 1.1)
        mixture += rise * (((scan - low) / gap - start) / (end - start)).clamp(0, 1)
    return mixture.clamp(min=0)


def _resampler(length: int, size: int, step: float, blur: float, ringing: bool) -> np.ndarray:
    """The matrix that takes `length` samples to `size` voxels `step` wide. Past its ends the source is mirrored."""
    positions = (np.arange(size) - (size - 1) / 2) * step + (length - 1) / 2
    frequency = np.arange(length) / (2 * length)
    # Fourier encoding cuts k-space off; otherwise a voxel is the mean of what it covers.
    gain = 1.0 * (frequency * step <= 0.5) if ringing else np.sinc(frequency * max(step, 1)) / np.sinc(frequency)
    gain *= np.exp(-2 * (np.pi * blur * frequency * step) ** 2)
    return (cosine_basis(length, positions).T * gain) @ _voxel_basis(length)


def _random_shapes(rng: Rng, curved: bool, size: int = 160) -> TrainingImage:
    """Labels unlike any head: overlapping boxes, as in a test object, or the level sets of random fields."""
    labels = np.zeros((size,) * 3, np.uint8)
    for label in range(1, 24):
        if curved:
            field = rng.field(labels.shape, 60 / label**0.55).cpu().numpy()
            labels[np.abs(field) < 0.035 if label % 5 == 0 else field > 0.3 + label / 14] = label
        else:
            corner, extent = rng.integers(0, size - 20, 3), rng.integers(4, 400 // (label + 2), 3)
            labels[tuple(map(slice, corner, corner + extent))] = label
    return TrainingImage("shapes", labels, (1, 1, 1))


def _random_pores(rng: Rng, size: int = 128) -> TrainingImage:
    """Two labels: grains, or thin walls."""
    field = rng.field((size,) * 3, rng.uniform(0.8, 3)).cpu().numpy()
    solid = field < rng.uniform(0, 1.1) if rng.bernoulli(0.7) else np.abs(field) < rng.uniform(0.3, 0.7)
    return TrainingImage("pores", solid.astype(np.uint8), (1, 1, 1))


def _test_object(shape: tuple[int, ...], thickness: float, rng: Rng) -> Tensor:
    """A bottle or a box of liquid near surface coils. At its high SNR, shading and ringing dwarf the noise."""
    fine = shape[0], 2 * shape[1], 2 * shape[2]
    z, y, x = (rng.tensor(axis - axis.mean()) for axis in np.ogrid[tuple(map(slice, fine))])
    radius, angle = shape[1] * rng.uniform(0.5, 1.3), rng.uniform(0, np.pi) * rng.pick([0.03, 1])
    y, x = (axis + radius * rng.normal(0, 0.25) + z * rng.normal(0, 0.2) for axis in (y, x))
    along, across = y * np.cos(angle) + x * np.sin(angle), (x * np.cos(angle) - y * np.sin(angle)) * rng.uniform(1, 1.3)
    height = 2 * thickness * z * rng.pick([0, rng.uniform(0, 1)])
    distance = along.abs().maximum(across.abs()) if rng.bernoulli(0.3) else (along**2 + across**2 + height**2).sqrt()
    inside = ((radius - distance) / rng.log_uniform(0.7, 2.5) + 0.5).clamp(0, 1)
    ringing = rng.bernoulli(0.85)
    matrices = [
        rng.tensor(_resampler(length, size, length / size, 0.0, ringing))
        for length, size in zip(fine, shape, strict=True)
    ]
    shading = torch.exp(rng.uniform(0, 0.7) * rng.field(shape, rng.log_uniform(40, 150), thickness))
    return transform_axes(inside, matrices).abs() * shading / shading.max()
