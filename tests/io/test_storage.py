"""Stored types other than float32."""

import nibabel as nib
import numpy as np
import pytest

from riciannet import InputError
from riciannet.io import FORMATS, read_scan, write_scan
from riciannet.scan import Scan

PLANE = np.random.default_rng(0).random((24, 16, 1), np.float32)
PLANE[0, :2, 0] = 0, 1
SCALED = (".nii", ".hdr", ".mif", ".png")
PAIRS = [(form.suffixes[0], dtype) for form in FORMATS if form.writer for dtype in form.dtypes if "int" in dtype]


@pytest.mark.parametrize("suffix, dtype", PAIRS)
def test_integers_never_wrap_and_lose_half_a_step(tmp_path, suffix, dtype):
    path, top = tmp_path / f"a{suffix}", np.iinfo(dtype).max
    for voxels in (PLANE * 120, PLANE * 1e-4, PLANE * 7e10, (PLANE - 0.3 * (PLANE > 0)) * 1e11):
        if suffix not in SCALED and voxels.max() != 120:
            with pytest.raises(InputError, match="no scaling"):
                write_scan(Scan(voxels), path, dtype)
            continue
        write_scan(Scan(voxels), path, dtype)
        again, span = read_scan(path).volumes, np.ptp(voxels)
        assert np.abs(again - voxels).max() <= (span * (0.51 / top + 3e-7) if suffix in SCALED else 0.5)
        assert abs(again[0, 0, 0]) <= 1e-6 * span


def test_nibabel_reads_the_type_and_a_later_float_output_drops_the_scaling(tmp_path):
    write_scan(Scan(PLANE), tmp_path / "a.nii.gz", np.int16)
    assert nib.load(tmp_path / "a.nii.gz").get_data_dtype() == np.int16
    write_scan(read_scan(tmp_path / "a.nii.gz"), tmp_path / "b.nii")
    np.testing.assert_allclose(nib.load(tmp_path / "b.nii").dataobj.get_unscaled(), PLANE, atol=2e-5)
    write_scan(Scan((PLANE * 900).round()), tmp_path / "c.nii", np.int16)
    assert nib.load(tmp_path / "c.nii").dataobj.slope == 1


def test_what_a_type_cannot_hold_is_refused(tmp_path):
    with pytest.raises(InputError, match="NaN"):
        write_scan(Scan(np.where(PLANE, PLANE, np.nan)), tmp_path / "a.nii", "int16")
    with pytest.raises(InputError, match="complex"):
        write_scan(Scan.of(PLANE * 1j), tmp_path / "a.nii", "int16")
    with pytest.raises(InputError, match="MGH cannot hold float64"):
        write_scan(Scan(PLANE), tmp_path / "a.mgz", "float64")


@pytest.mark.parametrize("suffix", [".nii.gz", ".mif", ".npy"])
def test_a_phase_is_written_as_a_complex_image(tmp_path, suffix):
    write_scan(Scan(PLANE + 1, phase=6 * PLANE - 3), tmp_path / f"a{suffix}")
    again = read_scan(tmp_path / f"a{suffix}")
    np.testing.assert_allclose([again.voxels, again.phase], [PLANE + 1, 6 * PLANE - 3], atol=1e-5)
    assert again.with_voxels(PLANE).phase is None
