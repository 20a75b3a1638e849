"""MRtrix's format, against MRtrix3 itself."""

import nibabel as nib
import numpy as np
import pytest

from riciannet.io import read_scan, write_scan

SERIES = np.random.default_rng(0).integers(0, 120, (7, 6, 5, 4)).astype(np.float32)
AFFINE = np.array([[-2, 0, 0, 5], [0, 2.4, -2.4, -7], [0, 0.7, 8.22857143, 9], [0, 0, 0, 1]])
TABLE = np.array([[0, 0, 0, 0], [0.6, 0.8, 0, 1000], [0, -0.6, 0.8, 1000], [-0.48, 0.6, 0.64, 2000]])


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nib.Nifti1Image(SERIES, AFFINE).to_filename("a.nii")
    np.savetxt("grad.b", TABLE)
    return tmp_path / "a.nii"


@pytest.mark.parametrize(
    "name, strides, options",
    [
        ("b.mif", "1,2,3,4", "-datatype float32be"),
        ("b.mif", "-2,3,-4,1", "-datatype int16 -scaling -3,0.5"),
        ("b.mif.gz", "3,-1,2,4", "-datatype uint8"),
        ("b.mif", "4,-3,1,-2", "-datatype float64"),
    ],
)
def test_any_strides_are_read_and_kept(mrtrix, source, tmp_path, assert_same_image, name, strides, options):
    mrtrix(f"mrconvert a.nii {name} -grad grad.b -strides {strides} {options} -set_property PhaseEncodingDirection j-")
    scan = read_scan(tmp_path / name)
    assert_same_image(scan, source)
    np.testing.assert_allclose(scan.gradients, np.roll(TABLE, 1, 1), atol=1e-6)

    write_scan(scan, tmp_path / f"c{name}")
    ours, theirs = (mrtrix(f"mrinfo {file} -size -spacing -transform -dwgrad").split() for file in (f"c{name}", name))
    np.testing.assert_allclose(np.array(ours, float), np.array(theirs, float), atol=1e-6)
    assert mrtrix(f"mrinfo c{name} -property PhaseEncodingDirection") == "j-\n"
    assert mrtrix(f"mrinfo c{name} -strides").split()[:3] == strides.split(",")[:3]
    mrtrix(f"mrconvert c{name} d.nii -export_grad_fsl d.bvec d.bval")
    assert np.array_equal(nib.load("d.nii").get_fdata(), scan.voxels)
    np.testing.assert_allclose(np.loadtxt(f"c{name[0]}.bvec"), np.loadtxt("d.bvec"), atol=1e-5)


@pytest.mark.parametrize("turn", [np.eye(4), np.diag([-1, 1, 1, 1]), np.eye(4)[:, [2, 0, 1, 3]]])
def test_fsl_gradients_reach_the_table_as_mrconvert_puts_them(mrtrix, source, tmp_path, assert_same_image, turn):
    nib.Nifti1Image(SERIES, AFFINE @ turn).to_filename(source)
    np.savetxt("a.bvec", TABLE.T[:3])
    np.savetxt("a.bval", TABLE.T[3:])
    write_scan(read_scan(source), tmp_path / "b.mif", "int16")
    ours, theirs = (mrtrix(f"mrinfo {name} -dwgrad").split() for name in ("b.mif", "a.nii -fslgrad a.bvec a.bval"))
    np.testing.assert_allclose(np.array(ours, float), np.array(theirs, float), atol=1e-3)
    mrtrix("mrconvert b.mif c.nii")
    assert_same_image(read_scan(source), tmp_path / "c.nii")


def test_a_mask_of_bits_and_a_complex_image(mrtrix, source, tmp_path):
    mrtrix("mrcalc a.nii 60 -gt mask.mif -datatype bit")
    assert np.array_equal(read_scan(tmp_path / "mask.mif").voxels, SERIES > 60)
    mrtrix("mrcalc a.nii 0.5 -polar complex.mif")
    write_scan(read_scan(tmp_path / "complex.mif"), tmp_path / "b.mif")
    mrtrix("mrcalc b.mif -imag b.nii")
    np.testing.assert_allclose(nib.load("b.nii").get_fdata(), SERIES * np.sin(0.5), atol=1e-4)


def test_a_map_has_no_gradient_table(mrtrix, source, tmp_path):
    mrtrix("mrconvert a.nii b.mif -grad grad.b -strides 2,3,4,1")
    scan = read_scan(tmp_path / "b.mif")
    write_scan(scan.with_map(scan.voxels[..., 2]), tmp_path / "c.mif")
    assert "dw_scheme" not in mrtrix("mrinfo c.mif") and not (tmp_path / "c.bval").exists()
    assert np.array_equal(read_scan(tmp_path / "c.mif").voxels, scan.voxels[..., 2])
