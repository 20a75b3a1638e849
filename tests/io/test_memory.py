"""A series is read with little more memory than its float32 values, and written with little more than it stores."""

import tracemalloc

import numpy as np
import pytest

from riciannet.io import find_entries, read_scan, write_scan
from riciannet.scan import Scan


def traced(work):
    """Its result, the bytes that it keeps, and the most that it held."""
    tracemalloc.start()
    try:
        return work(), *tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".mgz", ".mif", ".mif.gz"])
@pytest.mark.parametrize("dtype", [None, "int16"])
def test_a_series_is_never_copied_whole(tmp_path, suffix, dtype):
    series, path = 900 * np.random.default_rng(0).random((32, 40, 64, 64), np.float32).T, tmp_path / f"a{suffix}"
    *_, writing = traced(lambda: write_scan(Scan(series), path, dtype))
    scan, _, reading = traced(lambda: read_scan(path))
    assert np.abs(scan.voxels - series).max() <= 0.5
    assert writing < (0.8 if dtype else 0.3) * series.nbytes and reading < 1.3 * series.nbytes


def test_dicom_files_share_what_their_headers_have_in_common(tmp_path, dicom_series):
    def edit(file, z, t):
        for offset in range(200):
            file.private_block(0x21, "A maker", create=True).add_new(offset, "LO", f"setting {offset}")

    dicom_series(tmp_path, np.ones((8, 8, 30)), edit=edit)
    (entry,), kept, _ = traced(lambda: find_entries(tmp_path))
    assert kept / len(entry.files) < 30_000
