"""One scan: denoise it, or estimate its noise."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from riciannet.api import NoiseSummary, analyse
from riciannet.errors import blame
from riciannet.io import check_format, read_scan, write_scan
from riciannet.io.scan import Scan
from riciannet.runtime.workers import Progress
from riciannet.workflows.outputs import Outputs


@dataclass(frozen=True)
class Settings:
    sigma: float | Path | None = None
    mask: Path | None = None
    method: str | None = "default"  # None only estimates
    keep_bias: bool = False
    threads: int | None = None


@dataclass(frozen=True)
class Targets:
    image: Path | None = None
    noise_map: Path | None = None
    residual: Path | None = None


def process_file(
    source: Path, targets: Targets, settings: Settings, force: bool = False, progress: Progress | None = None
) -> list[NoiseSummary]:
    paths = [path for path in (targets.image, targets.noise_map, targets.residual) if path]
    for path in paths:
        check_format(path)
    with Outputs(paths, [source, settings.mask, settings.sigma], force) as outputs:
        scan = read_scan(source)
        sigma = read_on_grid(settings.sigma, scan) if isinstance(settings.sigma, Path) else settings.sigma
        mask = settings.mask and read_on_grid(settings.mask, scan)
        with blame(source):
            result = analyse(
                scan,
                sigma=sigma,
                mask=mask,
                method=settings.method,
                keep_bias=settings.keep_bias,
                threads=settings.threads,
                sigma_map=targets.noise_map is not None,
                progress=progress,
            )
        if targets.image:
            outputs.write(targets.image, partial(write_scan, result.image))
        if targets.noise_map:
            outputs.write(targets.noise_map, partial(write_scan, result.sigma))
        if targets.residual:
            outputs.write(targets.residual, partial(write_scan, residual_of(scan, result.image)))
    return result.noise


def read_on_grid(path: Path, scan: Scan) -> np.ndarray:
    """A mask or a map, in the scan's axis order."""
    companion = read_scan(path)
    with blame(path):
        return companion.on_grid_of(scan)


def residual_of(scan: Scan, denoised: Scan) -> Scan:
    """Input minus output, and zero where data is missing."""
    residual = np.zeros_like(scan.voxels)
    np.subtract(scan.voxels, denoised.voxels, out=residual, where=np.isfinite(scan.voxels))
    return scan.with_voxels(residual)
