"""Ways to ruin a result on purpose, to find out which of them the verdict catches."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import ndimage

from riciannet.api import Result
from riciannet.scan import Scan

Damage = Callable[[Scan, Result], tuple[Scan, Result]]  # of one volume whose slices lie along the last axis

_FALSE_FLOOR_KEEPS = 0.62


def brightest_place(scan: Scan) -> tuple[int, ...]:
    """The middle of the brightest 24×24 pixels, which lies well inside tissue."""
    level = ndimage.uniform_filter(scan.voxels, 24, mode="constant", axes=(0, 1))
    return tuple(int(index) for index in np.unravel_index(level.argmax(), level.shape))


def _patch(scan: Scan, side: int) -> np.ndarray:
    extents = zip(brightest_place(scan), (side, side, 1), strict=False)
    spans = (slice(max(at - reach // 2, 0), at + (reach + 1) // 2) for at, reach in extents)
    patch = np.zeros(scan.voxels.shape, bool)
    patch[tuple(spans)] = True
    return patch


def _output(change: Callable[[Scan, np.ndarray], np.ndarray]) -> Damage:
    return lambda scan, result: (scan, replace(result, image=scan.with_voxels(change(scan, result.image.voxels))))


def _lost_spot(contrast: float) -> Damage:
    """The input gains a spot that the output lacks."""
    return lambda scan, result: (
        scan.with_voxels(scan.voxels + contrast * result.sigma.voxels * _patch(scan, 3)),
        result,
    )


def _false_floor(scan: Scan, result: Result) -> tuple[Scan, Result]:
    """The run takes much of the tissue's brightness for the floor of many coils, and removes it."""
    (noise,) = result.noise
    coils = (1 - _FALSE_FLOOR_KEEPS**2) * noise.snr**2 / 2
    voxels = np.sqrt(np.maximum(result.image.voxels**2 - 2 * coils * result.sigma.voxels**2, 0))
    return scan, replace(result, image=scan.with_voxels(voxels), noise=[replace(noise, coils=noise.coils + coils)])


DAMAGES: dict[str, Damage] = {
    "38% darker": _output(lambda _, clean: 0.62 * clean),
    "5% darker": _output(lambda _, clean: 0.95 * clean),
    "10% brighter": _output(lambda _, clean: 1.1 * clean),
    "a false noise floor removed": _false_floor,
    "blank": _output(lambda _, clean: 0 * clean),
    "the input returned": _output(lambda scan, _: scan.voxels),
    "blurred by a Gaussian of 1 pixel": _output(lambda _, clean: ndimage.gaussian_filter(clean, 1, axes=(0, 1))),
    "moved by a pixel": _output(lambda _, clean: np.roll(clean, 1, 0)),
    "8×8 pixels of one slice erased": _output(lambda scan, clean: clean * ~_patch(scan, 8)),
    "a spot of 3×3 pixels and 6σ lost": _lost_spot(6),
    "a spot of 3×3 pixels and 3σ lost": _lost_spot(3),
}
