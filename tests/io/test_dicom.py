"""DICOM series made here, checked against dcm2niix."""

import shutil
import zlib

import nibabel as nib
import numpy as np
import pydicom
import pytest
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian, MRImageStorage, generate_uid
from scipy.spatial.transform import Rotation

from riciannet.cli import main
from riciannet.io import find_entries, read_scan

AXIAL, SAGITTAL, CORONAL = [1, 0, 0, 0, 1, 0], [0, 1, 0, 0, 0, -1], [1, 0, 0, 0, 0, -1]
DIRECTIONS = [(0, 0, 0), (0.6, 0.8, 0), (0, -0.6, 0.8), (-0.48, 0.6, 0.64)]


def save_series(folder, voxels, number=1, orientation=AXIAL, step=3.0, edit=None, **attributes):
    """One classic file for each plane, in no telling order of names. Returns their paths by slice and volume."""
    folder.mkdir(parents=True, exist_ok=True)
    axes = Rotation.from_euler("xyz", [8, -5, 11], degrees=True).apply(np.reshape(orientation, (2, 3)))
    volumes, paths = voxels.reshape(*voxels.shape[:3], -1), {}
    for z, t in np.ndindex(volumes.shape[2:]):
        file = Dataset()
        file.file_meta = FileMetaDataset()
        file.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        file.set_pixel_data(np.ascontiguousarray(volumes[:, :, z, t].T, "u2"), "MONOCHROME2", 12)
        standard = {
            "SOPClassUID": MRImageStorage,
            "SOPInstanceUID": generate_uid(),
            "StudyInstanceUID": "1.2.3",
            "SeriesInstanceUID": f"1.2.3.{number}",
            "PatientName": "Zebedee^Quux",
            "SeriesDescription": "Zebedee's head",
            "Modality": "MR",
            "ImageType": ["ORIGINAL", "PRIMARY", "M"],
            "SeriesNumber": number,
            "AcquisitionNumber": t + 1,
            "InstanceNumber": t * volumes.shape[2] + z + 1,
            "PatientPosition": "HFS",
            "MRAcquisitionType": "2D",
            "RepetitionTime": 2000,
            "ImageOrientationPatient": axes.ravel().round(6).tolist(),
            "ImagePositionPatient": ([-30, -20, 10] + z * step * np.cross(*axes)).round(5).tolist(),
            "PixelSpacing": [1.25, 1],
            "SliceThickness": 3,
        }
        file.update(standard | attributes)
        if edit:
            edit(file, z, t)
        paths[z, t] = folder / f"{zlib.crc32(repr((number, z, t, attributes)).encode()):x}"
        file.save_as(paths[z, t], enforce_file_format=True)
    return paths


@pytest.fixture
def voxels(head):
    return head.noisy[..., 7:13].round()


@pytest.mark.parametrize("orientation", [AXIAL, SAGITTAL, CORONAL])
@pytest.mark.parametrize("step", [3, -3])
def test_values_and_geometry_agree_with_dcm2niix(tmp_path, voxels, dcm2niix, assert_same_image, orientation, step):
    def scale(file, z, t):
        file.RescaleSlope, file.RescaleIntercept = 1 + z / 4, 2

    save_series(tmp_path, np.stack([voxels, voxels + 9], -1), 1, orientation, step, scale)
    assert_same_image(read_scan(tmp_path), *dcm2niix(tmp_path))


def siemens(file, b, direction):
    file.Manufacturer, file.ImageType = "SIEMENS", ["ORIGINAL", "PRIMARY", "DIFFUSION", "NONE"]
    block = file.private_block(0x19, "SIEMENS MR HEADER", create=True)
    block.add_new(0x0C, "IS", b)
    block.add_new(0x0E, "FD", list(direction))


def philips(file, b, direction):
    file.Manufacturer = "Philips Medical Systems"
    file.private_block(0x2001, "Philips Imaging DD 001", create=True).add_new(0x03, "FL", b)
    for offset, value in enumerate(direction):
        file.private_block(0x2005, "Philips MR Imaging DD 001", create=True).add_new(0xB0 + offset, "FL", value)
    file.DiffusionBValue, file.DiffusionGradientOrientation = b, list(direction)


def general_electric(file, b, direction):
    file.Manufacturer = "GE MEDICAL SYSTEMS"
    file.private_block(0x43, "GEMS_PARM_01", create=True).add_new(0x39, "IS", [b, 8, 0, 0])
    for offset, value in enumerate(direction):
        file.private_block(0x19, "GEMS_ACQU_01", create=True).add_new(0xBB + offset, "DS", value)


def world_directions(stem):
    axes = nib.load(stem.with_suffix(".nii")).affine[:3, :3]
    vectors = np.loadtxt(stem.with_suffix(".bvec")) * [[-np.sign(np.linalg.det(axes))], [1], [1]]
    return axes / np.linalg.norm(axes, axis=0) @ vectors


@pytest.mark.parametrize("vendor", [siemens, philips, general_electric])
@pytest.mark.parametrize("orientation", [AXIAL, SAGITTAL, CORONAL], ids=["axial", "sagittal", "coronal"])
@pytest.mark.parametrize("step", [3, -3])
@pytest.mark.parametrize("phase", ["COL", "ROW"])
def test_gradients_agree_with_dcm2niix(command, tmp_path, voxels, dcm2niix, vendor, orientation, step, phase):
    def weigh(file, z, t):
        vendor(file, 1000 * bool(t), DIRECTIONS[t])

    series = np.stack([voxels[:16, :16, :3]] * 4, -1)
    save_series(tmp_path / "in", series, 1, orientation, step, weigh, InPlanePhaseEncodingDirection=phase)
    command("denoise", tmp_path / "in", "-o", tmp_path / "dwi.nii", "--sigma", 0)
    (reference,) = dcm2niix(tmp_path / "in")
    assert (
        np.loadtxt(tmp_path / "dwi.bval").tolist()
        == np.loadtxt(reference.with_suffix(".bval")).tolist()
        == [0, 1e3, 1e3, 1e3]
    )
    ours, theirs = world_directions(tmp_path / "dwi"), world_directions(reference)
    np.testing.assert_allclose(np.abs((ours * theirs).sum(0)), [0, 1, 1, 1], atol=1e-3)


def test_a_shorter_ge_direction_is_a_lower_shell(tmp_path, voxels):
    save_series(
        tmp_path, np.stack([voxels] * 2, -1), edit=lambda file, z, t: general_electric(file, 2000, ((t + 1) / 2, 0, 0))
    )
    assert read_scan(tmp_path).gradients[:, 0].tolist() == [500, 2000]


def test_a_mixed_tree_gives_each_magnitude_series_and_lists_the_rest(command, tmp_path, voxels):
    save_series(tmp_path / "in/a", voxels, 1, EchoTime=5)
    save_series(tmp_path / "in/a", voxels * 2, 1, EchoTime=9)
    save_series(tmp_path / "in/b/c", voxels, 2, SAGITTAL)
    save_series(tmp_path / "in/b/c", voxels, 3, ImageType=["DERIVED", "PRIMARY", "DIFFUSION", "ADC"])
    save_series(tmp_path / "in", voxels, 4, Modality="CT")
    (tmp_path / "in/notes.txt").write_text("stray")
    (tmp_path / "out").mkdir()
    printed = command("denoise", tmp_path / "in", "-o", tmp_path / "out/x.nii", "--method", "fast").err
    assert sorted(path.name for path in tmp_path.glob("out/*.nii")) == [
        f"x_series{n}.nii" for n in ("1_e1", "1_e2", "2")
    ]
    assert "derived map" in printed and "modality CT" in printed and "3 denoised, 2 skipped" in printed
    first, second = (read_scan(tmp_path / f"out/x_series1_e{echo}.nii").voxels for echo in (1, 2))
    np.testing.assert_allclose(second, 2 * first, atol=1e-3)
    assert "Zebedee" not in printed and not any(b"Zebedee" in path.read_bytes() for path in tmp_path.glob("out/*"))


@pytest.mark.parametrize("volumes", [1, 2])
@pytest.mark.parametrize("fault", ["missing", "repeated", "truncated", "cut in the header", "empty"])
def test_a_missing_repeated_or_damaged_slice_is_named(refusal, tmp_path, voxels, volumes, fault):
    paths = save_series(tmp_path / "in", np.stack([voxels] * volumes, -1))
    victim = paths[2, 0].rename(tmp_path / "in/victim.dcm")
    if fault == "missing":
        victim.unlink()
    elif fault == "repeated":
        shutil.copy(victim, tmp_path / "in/copy.dcm")
    else:
        victim.write_bytes(victim.read_bytes()[: {"truncated": -99, "cut in the header": 400, "empty": 0}[fault]])
    line = refusal("denoise", tmp_path / "in", "-o", tmp_path / "out")
    assert fault.replace("cut in the header", "truncated") in line.partition("/in: ")[2]
    assert (paths[(1, 0) if volumes == 1 else (2, 1)] if fault == "missing" else victim).name in line
    assert not (tmp_path / "out").exists()


def test_the_loss_of_every_other_slice_is_named(refusal, tmp_path, voxels):
    save_series(tmp_path, voxels, step=6, SpacingBetweenSlices=3)
    assert "a slice is missing" in refusal("estimate", tmp_path)


def test_one_faulty_series_fails_the_command_but_not_the_others(tmp_path, voxels, capsys):
    save_series(tmp_path / "in", voxels, 1)[2, 0].unlink()
    save_series(tmp_path / "in", voxels, 2)
    assert main(["denoise", str(tmp_path / "in"), "-o", str(tmp_path / "out")]) == 2
    assert "series1: a slice is missing" in capsys.readouterr().err
    assert [part.name for part in find_entries(tmp_path / "out")] == ["series10002"]


def test_files_without_a_preamble_are_read(tmp_path, voxels):
    wanted = save_series(tmp_path, voxels) and read_scan(tmp_path).voxels
    for path in tmp_path.iterdir():
        file = pydicom.dcmread(path)
        file.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
        pydicom.dcmwrite(path, Dataset(file), implicit_vr=True, little_endian=True)
        assert b"DICM" not in path.read_bytes()
    assert np.array_equal(read_scan(tmp_path).voxels, wanted)


def test_output_is_a_new_derived_series_on_the_same_grid(
    command, tmp_path, voxels, dcm2niix, assert_same_image, dicom_errors
):
    paths = save_series(tmp_path / "in", voxels, RescaleSlope=2.5, RescaleIntercept=0)
    command("denoise", tmp_path / "in", "-o", tmp_path / "out")
    command("denoise", tmp_path / "in", "-o", tmp_path / "out.nii")
    assert_same_image(read_scan(tmp_path / "out.nii"), *dcm2niix(tmp_path / "out"), atol=1.251)
    sources = {pydicom.dcmread(path).SOPInstanceUID for path in paths.values()}
    files = [pydicom.dcmread(path) for path in tmp_path.glob("out/*.dcm")]
    assert {file.SourceImageSequence[0].ReferencedSOPInstanceUID for file in files} == sources
    assert len({file.SOPInstanceUID for file in files} - sources) == len(sources)
    ((series, kind, description),) = {
        (file.SeriesInstanceUID, file.ImageType[0], file.SeriesDescription) for file in files
    }
    assert series != "1.2.3.1" and kind == "DERIVED" and description == "Zebedee's head denoised"
    assert dicom_errors(tmp_path.glob("out/*.dcm")) <= dicom_errors(paths.values())


def test_dicom_output_never_lands_among_its_inputs(refusal, tmp_path, voxels):
    save_series(tmp_path, voxels)
    assert "inside the input" in refusal("denoise", tmp_path, "-o", tmp_path / "clean", "--force")
