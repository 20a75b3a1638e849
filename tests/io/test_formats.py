"""Each format against files that another library wrote or reads."""

import json
import sys

import h5py
import imagecodecs
import nibabel as nib
import nrrd
import numpy as np
import pytest
import scipy.io
import SimpleITK
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from riciannet import InputError
from riciannet.io import read_scan, source_files, write_scan
from riciannet.io.nibabel_images import from_nibabel
from riciannet.scan import Scan

VOXELS = np.random.default_rng(0).integers(0, 250, (12, 10, 9)).astype(np.float32)
AFFINE = np.array([[0, -1.6, 1.8, 5], [1, 0, 0, -7], [0, 1.2, 2.4, 9], [0, 0, 0, 1]])
SLICES = [f"s{z + 1:02}.raw" for z in range(9)]


@given(st.sampled_from(["u1", "<i2", ">i2", "u2", "i4", ">f4", "f8"]), st.floats(0.01, 1e4), st.floats(-50, 50))
def test_stored_type_and_scaling_give_real_units(dtype, slope, intercept):
    header = nib.Nifti1Header(endianness=np.dtype(dtype).str[0].replace("|", "<"))
    image = nib.Nifti1Image(VOXELS.astype(dtype), AFFINE, header, dtype=dtype)
    image.header.set_slope_inter(slope, intercept)
    scan = from_nibabel(nib.Nifti1Image.from_bytes(image.to_bytes()))
    np.testing.assert_allclose(scan.voxels, VOXELS * slope + intercept, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("suffix", [".nrrd", ".nhdr", ".mha", ".mhd", ".hdr"])
def test_itk_agrees_on_the_geometry_both_ways(tmp_path, suffix):
    nib.Nifti1Image(VOXELS, AFFINE).to_filename(tmp_path / "a.nii")
    wanted = SimpleITK.ReadImage(tmp_path / "a.nii")
    write_scan(read_scan(tmp_path / "a.nii"), tmp_path / f"ours{suffix}")
    ours = SimpleITK.ReadImage(tmp_path / f"ours{suffix}")
    for get in ("GetOrigin", "GetSpacing", "GetDirection"):
        np.testing.assert_allclose(getattr(ours, get)(), getattr(wanted, get)(), atol=1e-5)
    SimpleITK.WriteImage(wanted, tmp_path / f"theirs{suffix}", useCompression=True)
    theirs = read_scan(tmp_path / f"theirs{suffix}")
    np.testing.assert_allclose(theirs.affine, AFFINE, atol=1e-5)
    assert np.array_equal(theirs.voxels, VOXELS)


@pytest.mark.parametrize("suffix", [".nrrd", ".mha"])
def test_components_of_a_vector_image_are_volumes(tmp_path, suffix):
    series = np.stack([VOXELS, VOXELS + 1], -1)
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(series.transpose(2, 1, 0, 3), True), tmp_path / f"a{suffix}")
    assert np.array_equal(read_scan(tmp_path / f"a{suffix}").voxels, series)


def test_a_diffusion_nrrd_keeps_its_gradients_but_no_other_field(tmp_path):
    header = {"space": "right-anterior-superior", "space directions": np.vstack([np.full(3, np.nan), np.eye(3)])}
    header |= {"kinds": ["list", *["space"] * 3], "DWMRI_gradient_0001": "1 0 0", "patient": "Doe"}
    nrrd.write(str(tmp_path / "a.nrrd"), np.stack([VOXELS] * 2), header)
    write_scan(read_scan(tmp_path / "a.nrrd"), tmp_path / "b.nrrd")
    written = nrrd.read_header(str(tmp_path / "b.nrrd"))
    assert written["DWMRI_gradient_0001"] == "1 0 0" and "patient" not in written
    assert written["space"].startswith("left-post") and np.array_equal(
        written["measurement frame"], np.diag([-1, -1, 1])
    )


def test_microns_and_milliseconds_are_converted_only_for_other_formats(tmp_path):
    image = nib.Nifti1Image(np.stack([VOXELS] * 2, -1), np.diag([200.0, 200, 500, 1]))
    image.header.set_xyzt_units("micron", "msec")
    image.header["pixdim"][4] = 800
    image.to_filename(tmp_path / "a.nii")
    for name, zooms in (("b.mgz", (0.2, 0.2, 0.5, 800)), ("b.nii", (200, 200, 500, 800))):
        write_scan(read_scan(tmp_path / "a.nii"), tmp_path / name)
        assert nib.load(tmp_path / name).header.get_zooms() == pytest.approx(zooms)


def test_analyze_stays_analyze_and_its_patient_fields_go_nowhere_else(tmp_path):
    image = nib.Spm2AnalyzeImage(VOXELS, AFFINE)
    image.header["patient_id"] = image.header["db_name"] = image.header["descrip"] = b"DOE"
    image.to_filename(tmp_path / "a.img")
    for name in ("b.hdr", "c.nii"):
        write_scan(read_scan(tmp_path / "a.img"), tmp_path / name)
        np.testing.assert_allclose(nib.load(tmp_path / name).affine, AFFINE, atol=1e-5)
    assert isinstance(nib.load(tmp_path / "b.hdr"), nib.Spm2AnalyzeImage)
    assert b"DOE" not in (tmp_path / "c.nii").read_bytes()


def test_complex_arrays_give_their_magnitude(tmp_path):
    image = (VOXELS * (0.6 + 0.8j)).astype(np.complex64)
    np.save(tmp_path / "a.npy", image)
    np.savez_compressed(tmp_path / "a.npz", image=image, affine=AFFINE)
    scipy.io.savemat(tmp_path / "a.mat", {"image": image, "te": 3, "note": "text"}, do_compression=True)
    nib.Nifti1Image(image, AFFINE).to_filename(tmp_path / "a.nii")
    with h5py.File(tmp_path / "v73.mat", "w", userblock_size=512) as file:
        file["image"] = np.ascontiguousarray(image.T).view([("real", "f4"), ("imag", "f4")])
        file["image"].attrs["MATLAB_class"] = np.bytes_("single")
    with (tmp_path / "v73.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    for path in tmp_path.iterdir():
        np.testing.assert_allclose(read_scan(path).voxels, VOXELS, atol=1e-3, err_msg=path.name)


def test_ambiguous_and_pickled_arrays_are_refused(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"first": VOXELS, "second": VOXELS})
    with pytest.raises(InputError, match="first, second"):
        read_scan(tmp_path / "a.mat")
    np.save(tmp_path / "a.npy", np.array([print], object))
    with pytest.raises(InputError, match="objects"):
        read_scan(tmp_path / "a.npy")


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA"])
def test_grey_is_grey_however_it_was_saved(tmp_path, suffix, mode):
    Image.fromarray(VOXELS[..., 0].T.astype("u1")).convert(mode).save(tmp_path / f"a{suffix}")
    assert np.array_equal(read_scan(tmp_path / f"a{suffix}").voxels, VOXELS[..., 0])


@pytest.mark.parametrize("channels", [1, 2, 3])
def test_a_16_bit_png_keeps_every_bit(tmp_path, channels):
    levels = (VOXELS[..., 0].T * 200 + 3).astype("u2")
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(np.stack([levels] * channels, -1).copy()))
    assert np.array_equal(read_scan(tmp_path / "a.png").voxels, levels.T)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("dtype, gain", [("u1", 1), ("u2", 200)])
def test_a_picture_keeps_its_depth_and_levels(command, head, tmp_path, suffix, dtype, gain):
    Image.fromarray((gain * head.noisy[..., 9].T).clip(0, 255 * gain).astype(dtype)).save(tmp_path / f"a{suffix}")
    command("denoise", tmp_path / f"a{suffix}", "-o", tmp_path / f"b{suffix}", "--residual", tmp_path / f"r{suffix}")
    levels = np.asarray(Image.open(tmp_path / f"b{suffix}"))
    assert levels.dtype == dtype and np.std(levels.T / gain - head.clean[..., 9]) < 0.6 * head.sigma
    assert read_scan(tmp_path / f"r{suffix}").voxels.min() < -gain * head.sigma


def test_tiff_stacks_from_other_writers(tmp_path):
    planes = [Image.fromarray(plane.astype("u2")) for plane in VOXELS.T]
    planes[0].save(tmp_path / "pillow.tif", save_all=True, append_images=planes[1:], compression="tiff_lzw")
    for plane in VOXELS.T:
        tifffile.imwrite(tmp_path / "appended.tif", plane, append=True)
    metadata = {"axes": "ZYX", "unit": "um", "spacing": 900}
    tifffile.imwrite(tmp_path / "imagej.tif", VOXELS.T, imagej=True, resolution=(1 / 200, 1 / 300), metadata=metadata)
    for path in tmp_path.iterdir():
        assert np.array_equal(read_scan(path).voxels, VOXELS), path.name
    assert read_scan(tmp_path / "imagej.tif").voxel_size == pytest.approx((0.2, 0.3, 0.9))
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
        with pytest.raises(InputError):
            read_scan(path)


def test_an_ome_tiff_gives_its_voxel_size_and_time_step(tmp_path):
    metadata = {"axes": "TZYX", "PhysicalSizeX": 200, "PhysicalSizeY": 300, "PhysicalSizeZ": 0.9}
    metadata |= {"PhysicalSizeZUnit": "mm", "TimeIncrement": 800, "TimeIncrementUnit": "ms"}
    tifffile.imwrite(tmp_path / "a.ome.tif", np.stack([VOXELS.T, VOXELS.T + 1]), metadata=metadata)
    write_scan(read_scan(tmp_path / "a.ome.tif"), tmp_path / "b.nii")
    image = nib.load(tmp_path / "b.nii")
    assert image.header.get_zooms() == pytest.approx((0.2, 0.3, 0.9, 0.8))
    assert np.array_equal(image.get_fdata()[..., 1], VOXELS + 1)


def save_slices(folder, field):
    for name, plane in zip(SLICES, VOXELS.T, strict=True):
        plane.astype("<i2").tofile(folder / name)
    lines = ["NDims = 3", "DimSize = 12 10 9", "ElementType = MET_SHORT", "ElementSpacing = 1 2 3"]
    (folder / "a.mhd").write_text("\n".join([*lines, f"ElementDataFile = {field}"]))


@pytest.mark.parametrize(
    "field, cause",
    [
        ("s%02d.raw 1 9", "first, last, step"),
        ("s%02d.raw 1 9 0", "first, last, step"),
        ("s%s.raw 1 9 1", "first, last, step"),
        ("s%02d.raw 1 8 1", "truncated"),
        ("\n".join(["LIST", *SLICES[:8], ""]), "truncated"),
    ],
)
def test_metaimage_slices_that_do_not_make_the_image_are_refused(tmp_path, field, cause):
    save_slices(tmp_path, field)
    with pytest.raises(InputError, match=cause):
        read_scan(tmp_path / "a.mhd")


def test_a_name_that_metaimage_takes_for_a_pattern_is_refused(tmp_path):
    with pytest.raises(InputError, match="pattern"):
        write_scan(Scan(VOXELS), tmp_path / "dose 50%s.mhd")
    write_scan(Scan(VOXELS), tmp_path / "dose 50%s.mha")
    assert np.array_equal(read_scan(tmp_path / "dose 50%s.mha").voxels, VOXELS)


@pytest.mark.parametrize(
    "field",
    [
        "\n".join(["LIST", *SLICES, ""]),
        "\r\n".join(["LIST 2D", *SLICES, ""]),
        "\n".join(["LIST", *SLICES]),
        "s%02d.raw 1 9 1\n",
    ],
    ids=["list", "list from Windows", "list with no last line break", "pattern"],
)
def test_a_metaimage_may_have_a_file_for_each_slice(tmp_path, field):
    save_slices(tmp_path, field)
    scan = read_scan(tmp_path / "a.mhd")
    assert np.array_equal(scan.voxels, VOXELS) and scan.voxel_size == (1, 2, 3)
    assert [path.name for path in source_files(tmp_path / "a.mhd")] == ["a.mhd", *SLICES]
    (tmp_path / "s04.raw").unlink()
    with pytest.raises(InputError, match=r"s04\.raw"):
        read_scan(tmp_path / "a.mhd")


def test_nifti_2_stays_nifti_2_with_its_extensions(tmp_path):
    image = nib.Nifti2Image(VOXELS, AFFINE)
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"a remark"))
    image.to_filename(tmp_path / "a.nii")
    write_scan(read_scan(tmp_path / "a.nii"), tmp_path / "b.nii.gz")
    again = nib.load(tmp_path / "b.nii.gz")
    assert type(again) is nib.Nifti2Image and again.header.extensions == image.header.extensions
    assert np.array_equal(again.get_fdata(), VOXELS)


def test_a_faulty_geometry_passes_only_from_nifti_to_nifti(tmp_path):
    image = nib.Nifti1Image(np.stack([VOXELS] * 2, -1), None)
    image.header.set_sform(AFFINE * [1, 1, 0, 1])
    image.header.set_xyzt_units("mm", "sec")
    image.header["pixdim"][4] = -2
    image.to_filename(tmp_path / "a.nii")
    scan = read_scan(tmp_path / "a.nii")
    write_scan(scan, tmp_path / "b.nii")
    assert scan.time_step is None and np.allclose(nib.load(tmp_path / "b.nii").affine, AFFINE * [1, 1, 0, 1])
    for suffix in (".mgz", ".mif", ".nrrd", ".mha", ".hdr"):
        with pytest.raises(InputError, match=r"singular|faulty"):
            write_scan(scan, tmp_path / f"b{suffix}")


def test_a_volume_is_refused_for_png_before_the_work(refusal, scan, tmp_path, monkeypatch):
    monkeypatch.setattr("riciannet.workflows.work.analyse", pytest.fail)
    assert "a PNG holds one slice" in refusal("denoise", scan, "-o", tmp_path / "a.png")


def test_a_missing_extra_gives_the_install_command(refusal, scan, tmp_path, monkeypatch):
    write_scan(Scan(VOXELS), tmp_path / "a.mha")
    monkeypatch.setitem(sys.modules, "SimpleITK", None)
    assert "pip install '.[formats]'" in refusal("denoise", scan, "-o", tmp_path / "b.mha")
    assert "pip install '.[formats]'" in refusal("denoise", tmp_path / "a.mha", "-o", tmp_path / "b.nii")


def test_what_is_no_magnitude_image_is_refused_by_its_cause(command, refusal, head, tmp_path):
    Image.fromarray(VOXELS[..., :3].astype("u1")).save(tmp_path / "photo.png")
    head.save(tmp_path / "atlas.nii", np.digitize(head.clean, [10, 80, 130]).astype("u1"))
    statistic = nib.Nifti1Image(head.noisy, head.affine)
    statistic.header.set_intent("f test", (1, 2))
    statistic.to_filename(tmp_path / "result.nii")
    for name in ("dwi_ADC", "sub-1_part-phase_T1w", "sub-1_T1map", "a", "b", "fieldmap_magnitude", "sofa"):
        head.save(tmp_path / f"{name}.nii")
    (tmp_path / "a.json").write_text(json.dumps({"ImageType": ["DERIVED", "PRIMARY", "DIFFUSION", "ADC"]}), "utf-8-sig")
    (tmp_path / "b.json").write_text(json.dumps({"Modality": "PT"}))
    causes = {"photo.png": "colour", "atlas.nii": "label", "result.nii": "f test", "dwi_ADC.nii": "'ADC'"}
    causes |= {"sub-1_part-phase_T1w.nii": "phase", "sub-1_T1map.nii": "T1map", "a.nii": "derived map", "b.nii": "PT"}
    for name, cause in causes.items():
        assert cause in refusal("denoise", tmp_path / name, "-o", tmp_path / "out.nii").partition("not a magnitude")[2]
    for name in ("fieldmap_magnitude.nii", "sofa.nii"):
        command("estimate", tmp_path / name)


def test_labels_are_told_from_scans_that_merely_have_flat_parts(command, refusal, head, tmp_path):
    parcels = np.random.default_rng(0).integers(1, 999, (8, 8, 4)).repeat(7, 0).repeat(8, 1).repeat(5, 2)
    sheared = np.stack([np.roll(plane, z, 0) for z, plane in enumerate(parcels.transpose(2, 0, 1))], -1)
    for name, labels in (("mask", head.tissue), ("parcels", sheared)):
        assert "label image" in refusal("estimate", head.save(tmp_path / f"{name}.nii", labels.astype("i2")))
    scans = {
        "smooth": np.linspace(1, 22, 56)[:, None, None] + np.linspace(0, 9, 64)[:, None] + np.zeros(20),
        "enlarged": head.noisy.repeat(4, 0),
        "padded": np.pad(head.noisy, [(60, 60), (0, 0), (0, 0)], constant_values=3),
    }
    for name, voxels in scans.items():
        command("estimate", head.save(tmp_path / f"{name}.nii", voxels.astype("i2")))


def test_a_file_that_declares_labels_serves_as_a_mask_but_not_as_a_scan(command, refusal, head, scan, tmp_path):
    labels = nib.Nifti1Image(head.tissue.astype("u1"), head.affine)
    labels.header.set_intent("label")
    labels.to_filename(tmp_path / "a.nii")
    nrrd.write(str(tmp_path / "a.seg.nrrd"), head.tissue.astype("u1"), {"Segment0_Name": "head"})
    for name, cause in (("a.nii", "its intent is 'label'"), ("a.seg.nrrd", "it is a segmentation")):
        command("denoise", scan, "-o", tmp_path / "out.nii", "--mask", tmp_path / name, "--method", "fast", "--force")
        assert np.array_equal(read_scan(tmp_path / "out.nii").voxels[~head.tissue], head.noisy[~head.tissue])
        assert cause in refusal("estimate", tmp_path / name)
