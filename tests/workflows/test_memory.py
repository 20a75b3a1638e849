"""What the command holds beside the library's own needs."""

import tracemalloc

import nibabel as nib
import numpy as np
import pytest

from riciannet import NoiseSummary, Result
from riciannet.workflows import batch, work
from riciannet.workflows.jobs import Settings

SHAPE = 64, 64, 32, 48


def unchanged(scan, **_):
    """Stands in for the library, and like it makes one new series."""
    noise = [NoiseSummary(1.0, 1.0, (0.0,) * 3, 1.0)] * len(scan.labels)
    return Result(scan.with_voxels(scan.voxels.copy("K")), noise, None)


@pytest.mark.parametrize(
    "line, pieces, series",
    [
        ("0.nii.gz -o a.nii.gz --residual b.nii", 1, 1),
        ("0.nii.gz 1.nii.gz 2.nii.gz --together -o out --residual out", 3, 1),
        ("0.nii.gz 1.nii.gz 2.nii.gz -o out", 3, 3),
    ],
    ids=["one file", "one series in pieces", "a batch"],
)
def test_a_large_series_is_held_once_beside_its_result(command, tmp_path, monkeypatch, line, pieces, series):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(work, "analyse", unchanged)
    monkeypatch.setattr(batch, "_LARGE_BYTES", 2**20)
    voxels = np.random.default_rng(0).integers(1, 4000, SHAPE, np.int16)
    for number, piece in enumerate(np.split(voxels, pieces // series, -1) * series):
        nib.Nifti1Image(piece, np.eye(4)).to_filename(f"{number}.nii.gz")
    Settings(method="fast").load_models()
    tracemalloc.start()
    try:
        command("denoise", *line.split(), "--method", "fast")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak / (4 * voxels.size) < 2.4
