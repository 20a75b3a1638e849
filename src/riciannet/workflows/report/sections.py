"""The pictures and figures that a report shows of one scan."""

import base64
import io
from typing import Any

import numpy as np
from PIL import Image

from riciannet.api import Result, analyse
from riciannet.evaluation.residual import FLAG_SHARE, Residual, examine
from riciannet.pipeline.arrangement import MIN_SIDE, Arrangement
from riciannet.scan import Scan

_RANGE = 4  # of the residual's picture and histogram, in σ
_BINS = 40
_PLANES = ("Sagittal", "Coronal", "Axial")


def assess(scan: Scan, result: Result, options: dict[str, Any]) -> dict[str, Any]:
    """Every volume is examined, and the one with most structure in its residual is shown."""
    arrangement = Arrangement.of(scan.voxels.shape, scan.voxel_size, scan.affine)
    # A given σ that is too high would excuse the damage that it does, so the residual is held to the noise found.
    found = (
        result
        if options["sigma"] is None
        else analyse(scan, method=None, sigma_map=True, skip_others=True, threads=options["threads"])
    )
    indices = list(np.ndindex(scan.voxels.shape[3:]))

    def volumes(number: int) -> list[np.ndarray]:
        return [
            arrangement.view(part.voxels, indices[number]) for part in (scan, result.image, found.sigma, result.sigma)
        ]

    def residual_of(number: int) -> Residual:
        noisy, denoised, sigma, _ = volumes(number)
        noise = found.noise[number]
        rows, columns = ((*noise.correlation, 0.0)[axis] for axis in arrangement.axes[1:])
        return examine(noisy, denoised, sigma, noise.coils, (rows, columns), options["keep_bias"])

    shown, residual = max(
        ((number, residual_of(number)) for number in range(len(indices))), key=lambda pair: pair[1].structure
    )
    noisy, denoised, _, sigma = volumes(shown)
    values = residual.scaled[residual.tissue]
    edges = np.linspace(-_RANGE, _RANGE, _BINS + 1)
    density = np.histogram(values, edges)[0] / max(values.size, 1) / (edges[1] - edges[0])
    top = float(np.quantile(denoised[residual.tissue], 0.995)) if values.size else 1.0
    highest_sigma = float(sigma.max()) or 1.0
    centre = _centre(residual)
    planes = []
    for axis in range(3):
        if min(np.delete(noisy.shape, axis)) < (MIN_SIDE if axis == 0 else 2):
            continue
        sizes = [scan.voxel_size[arrangement.axes[other]] * noisy.shape[other] for other in range(3) if other != axis]
        anatomical = np.delete(arrangement.anatomy, axis)
        turned = anatomical[0] < anatomical[1]  # the more superior, or else anterior, axis runs up the page

        def cut(volume: np.ndarray, axis: int = axis, turned: bool = turned) -> np.ndarray:
            plane = volume[(slice(None),) * axis + (centre[axis],)]
            return (plane.T if turned else plane)[::-1]

        planes.append(
            {
                "name": _PLANES[arrangement.anatomy[axis]]
                if scan.affine is not None
                else f"Across axis {arrangement.axes[axis]}",
                "aspect": (sizes[0] / sizes[1]) ** (1 if turned else -1),
                "before": _picture(cut(noisy) / top),
                "after": _picture(cut(denoised) / top),
                "residual": _picture(0.5 + cut(residual.scaled) / (2 * _RANGE), cut(residual.flagged)),
                "sigma": _picture(cut(sigma) / highest_sigma),
            }
        )
    return {
        "shape": scan.voxels.shape,
        "voxel_size": scan.voxel_size,
        "volume": shown if len(indices) > 1 else None,
        "noise": result.noise[shown],
        "structure": residual.structure,
        "spread": float(values.std()) if values.size else 0.0,
        "highest_sigma": highest_sigma,
        "histogram": list(zip(edges[:-1].tolist(), density.tolist(), strict=True)),
        "normal": [(x, np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)) for x in np.linspace(-_RANGE, _RANGE, 81)],
        "planes": planes,
    }


def _centre(residual: Residual) -> list[int]:
    """A flagged voxel near the middle of the flagged ones if they are many, or else the middle of the tissue."""
    chosen = residual.flagged if residual.structure > FLAG_SHARE else residual.tissue
    centre: list[int] = []
    for _ in range(3):
        counts = chosen.reshape(len(chosen), -1).sum(1).cumsum()
        centre.append(int(np.searchsorted(counts, counts[-1] / 2)) if counts[-1] else len(chosen) // 2)
        chosen = chosen[centre[-1]]
    return centre


def _picture(shares: np.ndarray, marked: np.ndarray | None = None) -> str:
    grey = (255 * np.nan_to_num(shares).clip(0, 1)).round().astype(np.uint8)
    if marked is not None and marked.any():
        dimmed = np.where(marked, grey // 3, grey)
        grey = np.stack([np.where(marked, 110 + grey // 2, grey), dimmed, dimmed], -1)
    file = io.BytesIO()
    Image.fromarray(np.ascontiguousarray(grey)).save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
