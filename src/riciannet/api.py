"""`denoise` and `estimate_noise`: check, prepare, run a method, restore."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from riciannet.errors import InputError, blame
from riciannet.io.nibabel_images import from_nibabel, is_nibabel, like_nibabel
from riciannet.methods import load_method
from riciannet.noise.estimator import load_estimator
from riciannet.noise.floor import MOST_COILS
from riciannet.pipeline.run import Pipeline, Request
from riciannet.pipeline.summary import NoiseSummary
from riciannet.runtime.workers import Progress, Workers, usable_cores
from riciannet.scan import Scan

Image = Any  # an array or a nibabel image


@dataclass(frozen=True)
class Result:
    """What `analyse` found. Images are of the kind that was given, in float32."""

    image: Image
    noise: list[NoiseSummary]  # for each volume
    sigma: Image  # the map, or None if it was not asked for
    phase: Image = None  # denoised, in the units that it came in; None if there was none


def denoise(
    image: Image,
    *,
    sigma: float | Sequence[float] | Image | None = None,
    mask: Image | None = None,
    voxel_size: Sequence[float] | None = None,
    method: str | Path = "default",
    keep_bias: bool = False,
    threads: int | None = None,
    device: str = "cpu",
    noise_model: str | float = "auto",
    strength: float = 1.0,
    separately: bool = False,
    phase: Image | None = None,
    estimator: str | Path = "default",
) -> Image:
    """Remove the noise from a magnitude MR image.

    Parameters
    ----------
    image : array or nibabel image
        Shape (x, y), (x, y, z) or (x, y, z, volumes). NaN, infinities and the zeros of a masked background are
        missing data: they come back as they were. A complex image brings its own `phase`.
    sigma : number, one number for each volume, array or nibabel image, optional
        Standard deviation of the noise in one real channel, in the image's units. Estimated by default.
    mask : array or nibabel image, optional
        Voxels where it is zero are missing data too.
    voxel_size : sequence of numbers, optional
        Along each spatial axis. By default a nibabel image's own; an array counts as isotropic.
    method : "default", "fast", "paper", "unlm", "bm3d-nide-vst" or the path of a model file
    keep_bias : bool
        Return the expected magnitude, noise floor included, in place of the true signal.
    threads : int, optional
        By default as many as the cores that the process may use. The result does not depend on it.
    device : "cpu" or "cuda"
    noise_model : "auto", "rician", "gaussian" or a number of coils
        The floor to remove. "gaussian" takes signed images, and neither removes a floor nor clips at zero.
    strength : number from 0 to 1
        The share of the noise that is taken out. The floor is removed in full.
    separately : bool
        Denoise each volume alone. By default a series is denoised as a whole.
    phase : array or nibabel image, optional
        Of the image's shape, in radians or in a scanner's units, whose range is one turn.
    estimator : "default" or the path of a noise estimator's model file

    Returns
    -------
    The magnitude, as an image of the same kind, grid and units, in float32.

    Raises
    ------
    InputError
        If the image is not a magnitude image, is too small to show its noise, or an argument does not fit it.
    """
    return analyse(
        image,
        sigma=sigma,
        mask=mask,
        voxel_size=voxel_size,
        method=method,
        keep_bias=keep_bias,
        threads=threads,
        device=device,
        noise_model=noise_model,
        strength=strength,
        separately=separately,
        phase=phase,
        estimator=estimator,
    ).image


def estimate_noise(
    image: Image,
    *,
    mask: Image | None = None,
    voxel_size: Sequence[float] | None = None,
    noise_model: str | float = "auto",
    separately: bool = False,
    estimator: str | Path = "default",
) -> Image:
    """Map the standard deviation of the noise in one real channel.

    The arguments are those of `denoise`. The map has the image's kind, shape and units. It is zero for a constant
    volume, and at missing voxels it continues the level of the nearest data.
    """
    return analyse(
        image,
        mask=mask,
        voxel_size=voxel_size,
        noise_model=noise_model,
        separately=separately,
        estimator=estimator,
        method=None,
        sigma_map=True,
    ).sigma


def analyse(
    image: Image,
    *,
    sigma: float | Sequence[float] | Image | None = None,
    mask: Image | None = None,
    voxel_size: Sequence[float] | None = None,
    method: str | Path | None = "default",
    keep_bias: bool = False,
    threads: int | None = None,
    device: str = "cpu",
    noise_model: str | float = "auto",
    strength: float = 1.0,
    separately: bool = False,
    phase: Image | None = None,
    estimator: str | Path = "default",
    sigma_map: bool = False,
    skip_others: bool = False,
    progress: Progress | None = None,
) -> Result:
    """Denoise as `denoise` does, and return the noise estimate too.

    `method=None` only estimates. `sigma_map` asks for the map of σ. With `skip_others`, volumes that are not
    magnitudes come back unchanged as long as one is. `progress` is called with each further share of the work done.
    """
    if threads is not None and (not isinstance(threads, numbers.Integral) or threads < 1):
        raise InputError(f"threads must be a whole number from 1 up, not {threads!r}")
    if not isinstance(strength, numbers.Real) or not 0 <= float(strength) <= 1:
        raise InputError(f"strength must be from 0 to 1, not {strength!r}")
    run = None if method is None else load_method(method, device)
    scan = _as_scan(image)
    if scan.voxels.ndim < 2 or sum(size > 1 for size in scan.voxels.shape[3:]) > 1:
        raise InputError(f"an image has 2, 3 or 4 axes, but this one's shape is {scan.voxels.shape}")
    if voxel_size is not None:
        scan = replace(scan, voxel_size=_checked_voxel_size(voxel_size, scan.voxels.ndim))

    request = Request(
        run,
        load_estimator(estimator),
        _checked_sigma(sigma, scan),
        _checked_mask(mask, scan),
        _checked_phase(phase, scan),
        _coils_of(noise_model),
        keep_bias,
        float(strength),
        separately,
        sigma_map,
        skip_others,
    )
    pipeline = Pipeline(scan, request)
    noise = pipeline.run(Workers(threads or usable_cores(), progress))

    def like_image(voxels: np.ndarray | None) -> Image | None:
        if voxels is None or not (is_nibabel(image) or isinstance(image, Scan)):
            return voxels
        return like_nibabel(scan.with_voxels(voxels), image) if is_nibabel(image) else scan.with_voxels(voxels)

    return Result(like_image(pipeline.image), noise, like_image(pipeline.sigma), like_image(pipeline.phase))


def _as_scan(image: Image) -> Scan:
    if isinstance(image, Scan):
        return image
    if isinstance(image, str | Path):
        raise InputError(f"expected an array or a nibabel image, not a path: pass nibabel.load('{image}')")
    if np.ma.isMaskedArray(image):
        raise InputError("a masked array's mask would be lost: pass its data, and mask=~image.mask")
    return from_nibabel(image) if is_nibabel(image) else Scan.of(image)


def _checked_voxel_size(voxel_size: Sequence[float], axes: int) -> tuple[float, ...]:
    sizes = np.atleast_1d(np.asarray(voxel_size, float))
    if sizes.ndim > 1 or len(sizes) not in (axes, 3) or not ((sizes > 0) & np.isfinite(sizes))[:3].all():
        raise InputError(f"voxel_size needs a positive number for each of the {min(axes, 3)} spatial axes")
    return (*sizes.tolist(), float(sizes[0]))[:3]


def _checked_sigma(sigma: float | Sequence[float] | Image | None, scan: Scan) -> np.ndarray | None:
    if sigma is None:
        return None
    with blame("sigma"):
        given = _as_scan(sigma)
        if given.voxels.ndim > 1:
            return given.on_grid_of(scan)
        if given.voxels.ndim and len(given.voxels) != len(scan.labels):
            raise InputError(f"it has {len(given.voxels)} numbers for {len(scan.labels)} volumes")
        if not ((given.voxels >= 0) & (given.voxels < np.inf)).all():
            raise InputError(f"it must be finite and not negative, but is {sigma}")
        return given.voxels


def _checked_mask(mask: Image | None, scan: Scan) -> np.ndarray | None:
    if mask is None:
        return None
    with blame("mask"):
        inside = np.abs(_as_scan(mask).on_grid_of(scan)) > 0
        if not inside.any():
            raise InputError("it is empty")
        return inside


def _checked_phase(phase: Image | None, scan: Scan) -> np.ndarray | None:
    if phase is None:
        return scan.phase
    with blame("phase"):
        given = _as_scan(phase)
        if scan.phase is not None or given.phase is not None:
            raise InputError("a complex image brings its own: give either that, or a magnitude and a real phase")
        if (angles := given.on_grid_of(scan)).size != scan.voxels.size:
            raise InputError(f"its shape {given.voxels.shape} is not the image's, {scan.voxels.shape}")
        return angles.reshape(scan.voxels.shape)


def _coils_of(noise_model: str | float) -> float | None:
    named = {"auto": None, "rician": 1.0, "gaussian": 0.0}
    if isinstance(noise_model, str) and noise_model.lower() in named:
        return named[noise_model.lower()]
    if isinstance(noise_model, numbers.Real) and 1 <= float(noise_model) <= MOST_COILS:
        return float(noise_model)
    raise InputError(f"noise_model must be {', '.join(named)} or from 1 to {MOST_COILS} coils, not {noise_model!r}")
