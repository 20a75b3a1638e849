"""Files as scanners and tools wrote them. They are not part of the project."""

import json
import shutil

import nibabel as nib
import numpy as np
import pydicom
import pytest

from riciannet import denoise
from riciannet.io import find_entries, read_scan, write_scan
from riciannet.io.dicom.writer import write_series

SERIES = [
    "ge_classic_mprage/dicom",
    "ge_one_scan_many_formats/dicom",
    "philips_classic_t1/dicom",
    "philips_enhanced_mixed/dicom",
    "philips_parrec_t1/T1.dcm",
    "siemens_classic_sag/dicom",
    "siemens_enhanced_xa10/dicom",
    "siemens_mosaic_ax/dicom",
    "siemens_two_echo_and_phase/magnitude",
]


@pytest.fixture
def formats(shared):
    return shared / "formats"


@pytest.fixture
def denoised(command, tmp_path):
    def run(path):
        command("denoise", path, "-o", tmp_path / "out.nii", "--method", "fast", "--force")
        return nib.load(tmp_path / "out.nii")

    return run


def magnitudes(path):
    return [part.load() for part in find_entries(path) if part.is_magnitude]


def in_a_folder(path, tmp_path):
    if path.is_dir():
        return path
    (tmp_path / "in").mkdir()
    shutil.copy(path, tmp_path / "in")
    return tmp_path / "in"


@pytest.mark.parametrize("name", SERIES)
def test_dicom_in_and_out_agree_with_dcm2niix(
    command, formats, tmp_path, dcm2niix, assert_same_image, dicom_errors, name
):
    source = in_a_folder(formats / name, tmp_path)
    command("denoise", source, "-o", tmp_path / "out", "--method", "fast", "--separately")
    before, after = magnitudes(source), magnitudes(tmp_path / "out")
    for scans, folder in ((before, source), (after, tmp_path / "out")):
        for scan, path in zip(
            scans,
            [path for path in dcm2niix(folder) if "fieldmap" not in path.name and "real" not in path.name],
            strict=True,
        ):
            assert_same_image(scan, path, atol=0.01)
    assert np.allclose(*(nib.load(dcm2niix(folder)[0]).affine for folder in (source, tmp_path / "out")))
    for old, new in zip(before, after, strict=True):
        step = max(frame.scale[0] for frames in old.header.frames for frame in frames)
        assert np.array_equal(old.affine, new.affine)
        assert "ge_classic_mprage" in name or not np.array_equal(old.voxels, new.voxels)  # a pattern without noise
        np.testing.assert_allclose(new.voxels, denoise(old, method="fast", separately=True).voxels, atol=0.51 * step)
    assert dicom_errors(sorted(tmp_path.glob("out/*.dcm"))[:3]) <= dicom_errors(source.iterdir())


@pytest.mark.parametrize(
    "name, shape",
    [
        ("siemens_mosaic_ax/dicom", (64, 64, 35, 2)),
        ("siemens_enhanced_xa10/dicom", (64, 64, 6, 4)),
        ("parrec_4d/phantom_EPI_asc_CLEAR_2_1.PAR", (64, 64, 9, 3)),
        ("minc1/tiny.mnc", (10, 20, 20)),
        ("minc2/small.mnc", (18, 28, 29)),
        ("pydicom_misc/MR2_J2KI.dcm", (1024, 1024, 1)),
        ("pydicom_misc/MR2_J2KR.dcm", (1024, 1024, 1)),
        ("pydicom_misc/emri_small.dcm", (64, 64, 10)),
        ("pydicom_misc/emri_small_RLE.dcm", (64, 64, 10)),
        ("pydicom_misc/emri_small_jpeg_2k_lossless.dcm", (64, 64, 10)),
    ],
)
def test_it_is_denoised_in_its_shape(formats, denoised, name, shape):
    before, after = read_scan(formats / name).voxels, denoised(formats / name).get_fdata()
    assert after.shape == shape and 0 < np.std(after - before) < 0.3 * before.std()


@pytest.mark.parametrize(
    "name",
    [
        f"nifti1_variants/{name}"
        for name in ("anatomical.nii", "functional.nii", "example4d.nii.gz", "resampled_anat_moved.nii")
    ]
    + ["nifti2/example_nifti2.nii.gz"],
)
def test_nifti_keeps_its_header_units_and_missing_data(formats, denoised, name):
    before, after = nib.load(formats / name), denoised(formats / name)
    assert type(after) is type(before) and after.header.extensions == before.header.extensions
    for key in set(before.header) - {"datatype", "bitpix"}:
        np.testing.assert_array_equal(after.header[key], before.header[key], key)
    old, new = before.get_fdata(), after.get_fdata()
    assert np.array_equal(np.isnan(old), np.isnan(new)) and not new[old == 0].any()
    assert np.nanmean(new) == pytest.approx(np.nanmean(old), rel=0.03)


@pytest.mark.parametrize("name", ["minc1/minc1_4d.mnc", "minc2/minc2_4d.mnc"])
def test_minc_volumes_are_not_mixed(formats, denoised, name):
    source, series = nib.load(formats / name), denoised(formats / name).get_fdata()
    together = denoise(nib.Nifti1Image(np.moveaxis(source.get_fdata(), 0, -1), source.affine), method="fast")
    np.testing.assert_allclose(series, together.get_fdata(), atol=1e-5)
    np.testing.assert_allclose(series.mean((0, 1, 2)), source.get_fdata().mean((1, 2, 3)), rtol=0.01)
    np.testing.assert_allclose(np.moveaxis(denoise(source, method="fast").get_fdata(), 0, -1), series, atol=1e-5)


def test_a_tiny_image_and_a_phase_series_are_refused(refusal, formats, tmp_path):
    assert "(3, 4, 5, 2) is too small" in refusal("denoise", formats / "mgz_4d/test.mgz", "-o", tmp_path / "a.mgz")
    assert refusal("denoise", formats / "siemens_two_echo_and_phase/phase", "-o", tmp_path / "a").endswith("is phase")


def test_a_nearly_clean_template_is_nearly_unchanged(formats, denoised):
    path = formats / "analyze_gz/avg152T1.hdr.gz"
    before, after = nib.load(path), denoised(path)
    assert np.allclose(after.affine, before.affine)
    assert np.sqrt(np.mean((after.get_fdata() - before.get_fdata()) ** 2)) < 0.005 * before.get_fdata().max()


@pytest.mark.parametrize(
    "folder, names",
    [
        ("ge_one_scan_many_formats", ["dicom", "mgh.mgz", "mha.mha", "nrrd.nhdr", "afni.BRIK+orig.HEAD"]),
        ("philips_parrec_t1", ["T1.dcm", "T1.PAR", "T1.nii.gz"]),
        ("transfer_syntaxes/dicom", [f"{number}.dcm" for number in range(1, 10)]),
    ],
)
def test_one_scan_gives_one_result_from_every_format(formats, denoised, folder, names):
    results = []
    for name in names:
        image = nib.as_closest_canonical(denoised(formats / folder / name))
        results.append((image.get_fdata(), image.affine))
        np.testing.assert_allclose(results[-1][0], results[0][0], atol=1e-4 * results[0][0].max(), err_msg=name)
        # Philips's own NIfTI export puts the origin half a voxel away.
        np.testing.assert_allclose(results[-1][1], results[0][1], atol=1 if ".nii" in name else 0.1, err_msg=name)


@pytest.mark.parametrize(
    "name", [f"transfer_syntaxes/dicom/{n}.dcm" for n in (2, 3, 5, 9)] + ["pydicom_misc/emri_small_RLE.dcm"]
)
def test_any_encoding_can_be_written_again(command, formats, denoised, dicom_errors, tmp_path, name):
    command("denoise", formats / name, "-o", tmp_path / "a.dcm", "--method", "fast")
    np.testing.assert_allclose(read_scan(tmp_path / "a.dcm").voxels, denoised(formats / name).get_fdata(), atol=0.501)
    assert dicom_errors([tmp_path / "a.dcm"]) <= dicom_errors([formats / name])


def test_only_the_magnitude_frames_of_a_mixed_file_change(command, formats, tmp_path):
    source = formats / "philips_enhanced_mixed/dicom/IM_0027_fMAP.dcm"
    assert "field map" in command("denoise", source, "-o", tmp_path / "a.dcm").err
    before, after = pydicom.dcmread(source), pydicom.dcmread(tmp_path / "a.dcm")
    kinds = [
        frame.MRImageFrameTypeSequence[0].ComplexImageComponent for frame in before.PerFrameFunctionalGroupsSequence
    ]
    assert np.array_equal((before.pixel_array != after.pixel_array).any((1, 2)), np.equal(kinds, "MAGNITUDE"))


@pytest.mark.parametrize(
    "name, shape",
    [
        ("uih_grid", (64, 64, 20, 7)),
        ("canon_classic", (80, 80, 4, 13)),
        ("canon_enhanced", (80, 80, 40, 13)),
        ("philips_classic", (80, 80, 3, 16)),
    ],
)
def test_a_diffusion_series_agrees_with_dcm2niix_in_and_out(
    formats, tmp_path, dcm2niix, assert_same_series, dicom_errors, name, shape
):
    folder = formats / f"{name}_diffusion"
    (entry,) = (entry for entry in find_entries(folder / "dicom") if not entry.name.endswith("_trace"))
    scan = entry.load()
    assert scan.voxels.shape == shape
    write_scan(scan, tmp_path / "a.nii")
    (tmp_path / "out").mkdir()
    write_series([scan], {path: tmp_path / "out" / path.name for path in entry.files}, "test")
    converted = [*dcm2niix(folder / "dicom"), *dcm2niix(tmp_path / "out")]
    for reference in converted:
        assert_same_series(tmp_path / "a.nii", reference)
    for stored in folder.glob("ref/*.bvec"):
        np.testing.assert_allclose(np.loadtxt(tmp_path / "a.bvec"), np.loadtxt(stored), atol=1e-3)
    before, after = (json.loads(path.with_suffix(".json").read_text()) for path in converted)
    changed = {key for key in before if before[key] != after.get(key)}
    assert changed <= {"ImageType", "SeriesNumber", "SeriesDescription", "BidsGuess"}
    assert dicom_errors([tmp_path / "out" / entry.files[0].name]) <= dicom_errors(entry.files[:1])


def test_a_series_goes_from_dicom_through_the_command_to_a_tensor(command, formats, tmp_path, mrtrix, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(formats / "canon_classic_diffusion/ref", "ref")
    command("denoise", formats / "canon_classic_diffusion/dicom", "-o", "dwi.mif", "--method", "fast")
    mrtrix("dwi2tensor dwi.mif ours.mif")
    mrtrix("dwi2tensor ref/ref.nii.gz -fslgrad ref/ref.bvec ref/ref.bval theirs.mif")
    for name in ("ours", "theirs"):
        mrtrix(f"tensor2metric {name}.mif -vector {name}.nii -modulate none -fa {name}_fa.nii")
    ours, theirs, fa = (nib.load(f"{name}.nii").get_fdata() for name in ("ours", "theirs", "theirs_fa"))
    reference = nib.load("ref/ref.nii.gz").get_fdata()[..., 0]
    fibres = (fa > 0.4) & (reference > 0.1 * reference.max())
    assert fibres.sum() > 100 and np.median(np.abs((ours * theirs).sum(-1))[fibres]) > np.cos(np.radians(10))


@pytest.mark.parametrize("name", ["siemens_mosaic_ax", "siemens_enhanced_xa10"])
def test_the_sidecar_has_what_later_steps_need_and_no_typed_text(formats, denoised, dcm2niix, tmp_path, name):
    image, (reference,) = denoised(formats / name / "dicom"), dcm2niix(formats / name / "dicom")
    ours, theirs = (json.loads(path.with_suffix(".json").read_text()) for path in (tmp_path / "out", reference))
    assert np.allclose(image.affine, nib.load(reference).affine, atol=0.01) and ours.items() <= theirs.items()
    assert {"EchoTime", "RepetitionTime", "PhaseEncodingDirection", "TotalReadoutTime", "SliceTiming"} <= ours.keys()
    assert not {"SeriesDescription", "ProtocolName", "StationName", "DeviceSerialNumber"} & ours.keys()


def test_a_lost_mosaic_or_multi_frame_volume_is_named(refusal, formats, tmp_path):
    shutil.copytree(formats / "siemens_enhanced_xa10/dicom", tmp_path / "in", ignore=lambda *_: ["6_3.dcm"])
    assert "missing between 6_2.dcm and 6_4.dcm" in refusal("denoise", tmp_path / "in", "-o", tmp_path / "a.nii")


@pytest.mark.parametrize(
    "name",
    [
        "philips_parrec_t1/T1.PAR",
        "minc2/small.mnc",
        "ge_one_scan_many_formats/afni.BRIK+orig.HEAD",
        "ge_one_scan_many_formats/mgh.mgz",
    ],
)
def test_any_nibabel_image_comes_back_in_its_class(formats, denoised, name):
    image = nib.load(formats / name)
    result = denoise(image, method="fast")
    assert type(result) is type(image) and result.shape == image.shape and np.array_equal(result.affine, image.affine)
    np.testing.assert_allclose(result.get_fdata().squeeze(), denoised(formats / name).get_fdata(), rtol=1e-5, atol=1e-3)
