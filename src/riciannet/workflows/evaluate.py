"""Clean files in; scores and pictures of each method out."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from riciannet.errors import InputError, blame
from riciannet.evaluation.comparison import Comparison
from riciannet.evaluation.figures import side_by_side
from riciannet.io import read_scan
from riciannet.methods import load_method
from riciannet.runtime.workers import Progress
from riciannet.scan import Scan
from riciannet.workflows.names import distinct_stems
from riciannet.workflows.outputs import Outputs
from riciannet.workflows.tables import write_csv


def evaluate_files(
    sources: Sequence[Path],
    percents: Sequence[float],
    slices: range | None,
    comparison: Comparison,
    folder: Path,
    force: bool,
    progress: Progress,
) -> list[dict[str, Any]]:
    """Write scores.csv, and a picture for each image and level. Return the table's rows."""
    for method in comparison.methods:
        load_method(method)
    stems = distinct_stems(sources)
    pictures = {
        (source, percent): folder / f"{stem}_{percent:g}.png" for source, stem in stems.items() for percent in percents
    }
    table, rows = folder / "scores.csv", []
    with Outputs(sources, force, make_folders=True) as outputs:
        outputs.claim(table, *pictures.values())
        read = lru_cache(maxsize=1)(read_scan)  # each image's levels follow each other
        for (source, percent), picture in pictures.items():
            scan = read(source)
            peak = float(scan.voxels.max())
            with blame(source):
                clean = _take(scan, slices)
                middle = (..., *(size // 2 for size in clean.voxels.shape[2:]))
                panels = []
                for score, image in comparison.run(clean, peak, percent):
                    rows.append({"image": stems[source], "percent": percent, **asdict(score)})
                    panels.append((f"{Path(score.method).name}\n{score.psnr:.2f} dB", image[middle].copy()))
                    progress(1 / (len(pictures) * (1 + len(comparison.methods))))
            outputs.write(picture, side_by_side(clean.voxels[middle], panels, percent / 100 * peak).savefig)
        outputs.write(table, partial(write_csv, rows))
    return rows


def _take(scan: Scan, slices: range | None) -> Scan:
    if scan.voxels.ndim < 2:
        raise InputError(f"its shape {scan.voxels.shape} has no slices")
    if slices is None:
        return scan
    depth = (*scan.voxels.shape, 1)[2]
    if not slices or slices.start < 0 or slices.stop > depth:
        raise InputError(f"its slices are 0 to {depth - 1}, not {slices.start} to {slices.stop - 1}")
    return scan.with_voxels(scan.voxels[:, :, slices.start : slices.stop]) if depth > 1 else scan
