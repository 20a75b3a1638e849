"""DICOM series made here, checked against dcm2niix."""

import json
import shutil
import struct
import zlib
from functools import partial

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate
from pydicom.uid import (
    DeflatedExplicitVRLittleEndian,
    EnhancedMRImageStorage,
    ExplicitVRBigEndian,
    ExplicitVRLittleEndian,
    ImplicitVRLittleEndian,
    JPEG2000Lossless,
    JPEGLosslessSV1,
    JPEGLSLossless,
    MRImageStorage,
    RLELossless,
    generate_uid,
)
from scipy.spatial.transform import Rotation

from riciannet import InputError
from riciannet.cli import main
from riciannet.io import find_entries, read_scan, write_scan
from riciannet.io.dicom.writer import write_series

AXIAL, SAGITTAL, CORONAL = [1, 0, 0, 0, 1, 0], [0, 1, 0, 0, 0, -1], [1, 0, 0, 0, 0, -1]
DIRECTIONS = [(0, 0, 0), (0.6, 0.8, 0), (0, -0.6, 0.8), (-0.48, 0.6, 0.64)]
CODECS = {
    JPEGLosslessSV1: partial(imagecodecs.jpeg8_encode, lossless=True, predictor=1, bitspersample=16),
    JPEGLSLossless: imagecodecs.jpegls_encode,
    JPEG2000Lossless: partial(imagecodecs.jpeg2k_encode, codecformat="j2k", reversible=True),
}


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

    save_series(tmp_path, np.stack([voxels, voxels + 9], -1), 1, orientation, step, scale, Manufacturer="Philips")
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


def canon(file, b, direction):
    file.Manufacturer, file.DiffusionBValue = "CANON_MEC", b
    if b:
        file.ImageComments = "b={}({:.3f},{:.3f},{:.3f})".format(b, *direction)


def united_imaging(file, b, direction):
    file.Manufacturer = "UIH"
    block = file.private_block(0x65, "Image Private Header", create=True)
    block.add_new(0x09, "FD", b or 1.25)
    block.add_new(0x37, "FD", list(direction))


def weighting(vendor):
    return lambda file, z, t: vendor(file, 1000 * bool(t), DIRECTIONS[t])


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


@pytest.fixture
def series(voxels):
    return np.stack([voxels[20:36, 20:32, :5] + t for t in range(4)], -1)


@pytest.fixture
def convert(tmp_path):
    """The folder 'in' to NIfTI."""

    def run():
        write_scan(read_scan(tmp_path / "in"), tmp_path / "out.nii")
        return tmp_path / "out.nii"

    return run


@pytest.mark.parametrize("vendor", [siemens, philips, general_electric, canon, united_imaging])
@pytest.mark.parametrize("orientation", [AXIAL, SAGITTAL, CORONAL], ids=["axial", "sagittal", "coronal"])
@pytest.mark.parametrize("step, phase", [(3, "COL"), (-3, "COL"), (3, "ROW")])
def test_gradients_agree_with_dcm2niix(
    tmp_path, series, convert, dcm2niix, assert_same_series, vendor, orientation, step, phase
):
    attributes = {"InPlanePhaseEncodingDirection": phase, "ScanningSequence": "EP"}
    save_series(tmp_path / "in", series[:, :, :3], 1, orientation, step, weighting(vendor), **attributes)
    assert_same_series(convert(), *dcm2niix(tmp_path / "in"))


def save_tiled(folder, series, layout, orientation=AXIAL, step=3, syntax=ExplicitVRLittleEndian):
    """A file for each volume of 5 slices."""
    width, height = series.shape[:2]

    def edit(file, _, t):
        picture = np.zeros((height * (3 if layout == "MOSAIC" else 2), width * 3), "u2")
        for z, plane in enumerate(series[..., t].T):
            picture[z // 3 * height :, z % 3 * width :][:height, :width] = plane
        file.set_pixel_data(picture, "MONOCHROME2", 12)
        file.file_meta.TransferSyntaxUID = syntax
        normal = np.cross(*np.reshape(file.ImageOrientationPatient, (2, 3))) * np.sign(step)
        (siemens if layout == "MOSAIC" else united_imaging)(file, 1000 * bool(t), DIRECTIONS[t])
        file.ImageType = ["ORIGINAL", "PRIMARY", "M", layout]
        if layout == "MOSAIC":
            fields = {"NumberOfImagesInMosaic": [5], "SliceNormalVector": normal, "PhaseEncodingDirectionPositive": [1]}
            header = csa_header(fields | {"MosaicRefAcqTimes": [0, 1200, 400, 1600, 800]})
            file.private_block(0x29, "SIEMENS CSA HEADER", create=True).add_new(0x10, "OB", header)
        else:
            places = (file.ImagePositionPatient + 3 * z * normal for z in range(5))
            block = file.private_block(0x65, "Image Private Header")
            block.add_new(0x50, "DS", 5)
            block.add_new(0x51, "SQ", [item(ImagePositionPatient=place.round(5).tolist()) for place in places])
            del file.ImagePositionPatient

    attributes = {"SpacingBetweenSlices": 3, "InPlanePhaseEncodingDirection": "COL", "EchoTime": 80}
    return save_series(folder, series[:, :, :1], 1, orientation, edit=edit, ScanningSequence="EP", **attributes)


def csa_header(fields):
    content = b"SV10\4\3\2\1" + struct.pack("<2i", len(fields), 77)
    for name, values in fields.items():
        kind = b"IS" if len(values) == 1 else b"FD"
        content += struct.pack("<64si4s3i", name.encode(), len(values), kind, 0, len(values), 77)
        for value in values:
            content += struct.pack("<4i16s", 16, 16, 77, 16, f"{value:g}".encode())
    return content


@pytest.mark.parametrize("layout", ["MOSAIC", "VFRAME"])
@pytest.mark.parametrize("orientation", [AXIAL, SAGITTAL], ids=["axial", "sagittal"])
@pytest.mark.parametrize("step", [3, -3])
def test_tiles_agree_with_dcm2niix(tmp_path, series, convert, dcm2niix, assert_same_series, layout, orientation, step):
    save_tiled(tmp_path / "in", series, layout, orientation, step)
    (reference,) = dcm2niix(tmp_path / "in")
    # For a mosaic that runs against its normal, dcm2niix negates every direction, which means the same.
    assert_same_series(convert(), reference, -1 if (layout, step) == ("MOSAIC", -3) else 1)
    ours, theirs = (json.loads(path.with_suffix(".json").read_text()) for path in (tmp_path / "out", reference))
    assert ours.items() <= theirs.items() and ours["EchoTime"] == 0.08
    assert layout == "VFRAME" or (ours["PhaseEncodingDirection"] == "j-" and len(ours["SliceTiming"]) == 5)


def test_a_grid_is_read_with_implicit_types_and_written_back(tmp_path, series):
    paths = save_tiled(tmp_path / "in", series, "VFRAME", syntax=ImplicitVRLittleEndian)
    scan = read_scan(tmp_path / "in")
    assert np.array_equal(scan.voxels, series[:, ::-1]) and scan.gradients[:, 0].tolist() == [1.25, 1e3, 1e3, 1e3]
    write_series([scan.with_voxels(scan.voxels + 1)], {path: path for path in paths.values()}, "test")
    assert np.array_equal(read_scan(tmp_path / "in").voxels, scan.voxels + 1)


@pytest.mark.parametrize("layout, group", [("MOSAIC", 0x29), ("VFRAME", 0x65)])
def test_tiles_without_their_layout_fail_only_their_series(tmp_path, series, layout, group):
    save_series(tmp_path, series, 2)
    for path in save_tiled(tmp_path, series, layout).values():
        file = pydicom.dcmread(path)
        del file[group << 16 : (group + 1) << 16]
        file.save_as(path)
    tiled, plain = find_entries(tmp_path)
    assert plain.load().voxels.shape == series.shape
    with pytest.raises(InputError, match="has lost"):
        tiled.load()


def test_tiles_that_nothing_announces_are_refused(head, tmp_path):
    slices = np.pad(head.noisy[..., 4:15], [(0, 0), (0, 0), (0, 1)]).reshape(56, 64, 3, 4)
    save_series(tmp_path / "grid", slices.transpose(3, 0, 2, 1).reshape(4 * 56, 3 * 64, 1), Manufacturer="Other")
    with pytest.raises(InputError, match="grid of slices"):
        read_scan(tmp_path / "grid")
    save_series(tmp_path / "four", np.tile(head.noisy[..., 9:10], (2, 2, 1)), AcquisitionMatrix=[0, 112, 128, 0])
    assert read_scan(tmp_path / "four").voxels.shape == (112, 128, 1)


@pytest.mark.parametrize("mode", [0, 1, 2, 3])
def test_reversed_polarity_is_turned_over_as_in_dcm2niix(tmp_path, series, dcm2niix, assert_same_image, mode):
    def edit(file, z, t):
        file.Manufacturer, file.TemporalPositionIdentifier = "GE MEDICAL SYSTEMS", t + 1
        block = file.private_block(0x19, "GEMS_ACQU_01", create=True)
        block.add_new(0x9C, "LO", "epi_pepolar")
        block.add_new(0xB3, "DS", mode)

    paths = save_series(tmp_path, series, edit=edit, AcquisitionNumber=1)
    scans = [entry.load() for entry in sorted(find_entries(tmp_path), key=lambda entry: entry.name)]
    for scan, reference in zip(scans, sorted(dcm2niix(tmp_path), key=lambda path: len(path.name)), strict=True):
        assert_same_image(scan, reference)
    write_series(scans, {path: path for path in paths.values()}, "test")
    assert np.array_equal(pydicom.dcmread(paths[2, 1]).pixel_array.T, series[..., 2, 1])


def test_philips_volumes_follow_the_b_values_and_the_trace_stays_apart(tmp_path, series):
    def edit(file, z, t):
        philips(file, [1000, 1000, 1000, 0][t], [DIRECTIONS[1], (0, 0, 0), DIRECTIONS[2], (0, 0, 0)][t])
        block = file.private_block(0x2005, "Philips MR Imaging DD 005", create=True)
        file.add_new(0x20050014, "LO", block.private_creator)
        file.add_new(0x20051412, "IS", [2, 2, 2, 1][t])
        file.add_new(0x20051413, "IS", [2, 3, 1, 3][t])

    save_series(tmp_path, series, edit=edit, AcquisitionNumber=1)
    scans = {entry.name: entry.load() for entry in find_entries(tmp_path)}
    assert np.array_equal(scans["series1"].voxels, series[:, ::-1, :, [3, 2, 0]])
    assert scans["series1_trace"].gradients.tolist() == [[1000, 0, 0, 0]]


@pytest.mark.parametrize("kind, has_file", [("TRACEW", True), ("NONE", False)])
def test_only_a_trace_gets_zero_directions(tmp_path, series, convert, kind, has_file):
    def edit(file, z, t):
        file.DiffusionBValue = 500 * t

    save_series(tmp_path / "in", series, edit=edit, ImageType=["DERIVED", "PRIMARY", "DIFFUSION", kind])
    assert convert().with_suffix(".bval").read_text() == "0 500 1000 1500\n"
    assert (tmp_path / "out.bvec").exists() == has_file


def test_canons_comment_stands_in_for_a_direction_of_zeros(tmp_path, series):
    attributes = {"edit": weighting(canon), "InPlanePhaseEncodingDirection": "COL"}
    save_series(tmp_path / "absent", series, **attributes)
    save_series(tmp_path / "zeros", series, DiffusionGradientOrientation=[0, 0, 0], **attributes)
    absent, zeros = (read_scan(tmp_path / name).gradients for name in ("absent", "zeros"))
    assert np.array_equal(absent, zeros) and zeros[1:, 1:].any(1).all()


def test_the_reference_of_a_ge_tensor_series_states_a_b_value_that_it_lacks(tmp_path, series):
    def edit(file, z, t):
        general_electric(file, 1000, DIRECTIONS[t])
        file.private_block(0x19, "GEMS_ACQU_01").add_new(0xE0, "DS", 3)

    save_series(tmp_path, series, edit=edit, InPlanePhaseEncodingDirection="COL")
    assert read_scan(tmp_path).gradients[:, 0].tolist() == [0, 1000, 1000, 1000]


def save_enhanced(folder, series, manufacturer, acquired=None):
    """One file, whose frames' type is in the shared groups."""
    paths = save_series(folder, series, Manufacturer=manufacturer)
    frames = []
    for (z, t), path in paths.items():
        file = pydicom.dcmread(path)
        path.unlink()
        direction = [item(DiffusionGradientOrientation=list(DIRECTIONS[t]))] * bool(t)
        groups = item(
            MRDiffusionSequence=[item(DiffusionBValue=1000 * bool(t), DiffusionGradientDirectionSequence=direction)],
            MREchoSequence=[item(EffectiveEchoTime=80)],
            FrameContentSequence=[
                item(InStackPositionNumber=z + 1, DimensionIndexValues=[1, z + 1, t % 2 + 1, t // 2 + 1])
            ],
            PlanePositionSequence=[item(ImagePositionPatient=file.ImagePositionPatient)],
            PlaneOrientationSequence=[item(ImageOrientationPatient=file.ImageOrientationPatient)],
        )
        if acquired:
            private = Dataset()
            private.add_new(0x20050015, "LO", "Philips MR Imaging DD 006")
            private.add_new(0x20051596, "IS", acquired[t])
            groups.add_new(0x20050014, "LO", "Philips MR Imaging DD 005")
            groups.add_new(0x2005140F, "SQ", [private])
        frames.append(groups)
    file.set_pixel_data(series.transpose(2, 3, 1, 0).reshape(-1, *series.shape[1::-1]).astype("u2"), "MONOCHROME2", 12)
    file.SOPClassUID = file.file_meta.MediaStorageSOPClassUID = EnhancedMRImageStorage
    file.SharedFunctionalGroupsSequence = [item(MRImageFrameTypeSequence=[item(FrameType=file.ImageType)])]
    file.PerFrameFunctionalGroupsSequence = frames
    del file.ImagePositionPatient, file.ImageOrientationPatient
    file.save_as(folder / "all.dcm")


@pytest.mark.parametrize(
    "manufacturer, acquired, order",
    [("CANON_MEC", None, [0, 2, 1, 3]), ("Philips", None, [0, 1, 2, 3]), ("Philips", [1, 4, 2, 3], [0, 2, 3, 1])],
)
def test_an_enhanced_file_is_read_in_order_and_written_back(tmp_path, series, manufacturer, acquired, order):
    save_enhanced(tmp_path, series, manufacturer, acquired)
    scan = read_scan(tmp_path)
    assert np.array_equal(scan.voxels, series[:, ::-1, :, order])
    np.testing.assert_allclose(scan.gradients[:, 1:], np.take(DIRECTIONS, order, 0) * [-1, -1, 1])
    write_series([scan.with_voxels(scan.voxels + 1)], {tmp_path / "all.dcm": tmp_path / "new.dcm"}, "test")
    assert np.array_equal(read_scan(tmp_path / "new.dcm").voxels, scan.voxels + 1)
    file = pydicom.dcmread(tmp_path / "new.dcm")
    assert file.MRAcquisitionType == "2D" and file.ImageType[0] == "DERIVED"


def test_echoes_and_their_phase_are_one_acquisition_but_a_repeat_is_not(tmp_path, series):
    for number, kind, start in ((1, "M", 10), (2, "P", 10), (3, "P", 20)):
        for echo in (5, 9):
            words, time = ["ORIGINAL", "PRIMARY", kind], f"1200{start + echo}"
            save_series(tmp_path, series[..., 0], number, ImageType=words, EchoTime=echo, AcquisitionTime=time)
    entries = find_entries(tmp_path)
    assert [entry.acquisition == entries[0].acquisition for entry in entries] == [True] * 4 + [False] * 2
    assert [(entry.label.part, entry.label.echo_time) for entry in entries[1:3]] == [
        ("magnitude", 0.009),
        ("phase", 0.005),
    ]


def test_a_phase_is_read_and_written_in_the_scanners_units(tmp_path, series):
    attributes = {"ImageType": ["ORIGINAL", "PRIMARY", "P"], "RescaleSlope": 2, "RescaleIntercept": -4096}
    paths = save_series(tmp_path, series[..., 0], **attributes)
    scan = read_scan(tmp_path)
    assert scan.labels[0].part == "phase" and scan.voxels.max() == 2 * series[..., 0].max() - 4096
    write_series([scan.with_voxels(np.full_like(scan.voxels, 4096))], {path: path for path in paths.values()}, "test")
    assert (read_scan(tmp_path).voxels == 4094).all()


def test_links_are_followed_once_and_never_upwards(tmp_path, series):
    save_series(tmp_path / "study/a", series[..., 0], 1)
    save_series(tmp_path / "elsewhere", series[..., 0], 2)
    save_series(tmp_path / "other patient", series[..., 0], 3)
    links = {"b": "../elsewhere", "again": "a", "a/back": "..", "up": "..", "loop": "loop", "../elsewhere/up": ".."}
    for name, target in links.items():
        (tmp_path / "study" / name).symlink_to(target)
    assert [(e.name, e.load().voxels.shape[2]) for e in find_entries(tmp_path / "study")] == [
        ("series1", 5),
        ("series2", 5),
    ]
    (tmp_path / "study/lost").symlink_to("nowhere")
    with pytest.raises(InputError, match="lost"):
        find_entries(tmp_path / "study")


def test_new_series_numbers_are_not_those_of_the_study(command, tmp_path, voxels):
    numbers = {5, 10_005, 50_055}
    for number in numbers:
        save_series(tmp_path / "in", voxels[..., :1], number)
    command("denoise", tmp_path / "in", "-o", tmp_path / "out", "--method", "fast")
    assert len({pydicom.dcmread(path).SeriesNumber for path in tmp_path.glob("out/*.dcm")} - numbers) == 3


def test_a_full_disk_gets_one_line_and_no_series(tmp_path, voxels, refusal):
    resource = pytest.importorskip("resource")
    save_series(tmp_path / "in", np.tile(voxels[..., :1], (3, 1, 1)))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, limits[1]))
    try:
        line = refusal("denoise", tmp_path / "in", "-o", tmp_path / "out", "--method", "fast")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert line.endswith("cannot be written: File too large") and not (tmp_path / "out").exists()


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
    assert [part.name for part in find_entries(tmp_path / "out")] == ["series50052"]


@pytest.mark.parametrize("keyword", ["SOPClassUID", "SOPInstanceUID", "StudyInstanceUID", "SeriesInstanceUID"])
def test_a_file_stripped_of_a_uid_is_read_but_not_written_back(tmp_path, series, keyword):
    save_enhanced(tmp_path, series, "Other")
    file = pydicom.dcmread(tmp_path / "all.dcm")
    del file[keyword]
    file.save_as(tmp_path / "all.dcm")
    scan = read_scan(tmp_path)
    with pytest.raises(InputError, match=f"no {keyword}.*write NIfTI"):
        write_series([scan], {tmp_path / "all.dcm": tmp_path / "new.dcm"}, "test")


@pytest.mark.parametrize("syntax", [*CODECS, RLELossless, ExplicitVRBigEndian, DeflatedExplicitVRLittleEndian])
def test_any_encoding_is_read_and_written_back(tmp_path, voxels, syntax):
    def encode(file, z, t):
        pixels = file.pixel_array
        file.BitsStored, file.HighBit = 16, 15
        if syntax == RLELossless:
            file.compress(syntax)
        elif syntax in CODECS:
            file.add_new("PixelData", "OB", encapsulate([bytes(CODECS[syntax](pixels))]))
        elif syntax == ExplicitVRBigEndian:
            file.PixelData = pixels.byteswap().tobytes()
        file.file_meta.TransferSyntaxUID = syntax

    paths = save_series(tmp_path, voxels[..., :2], edit=encode)
    scan = read_scan(tmp_path)
    assert np.array_equal(scan.voxels, voxels[:, ::-1, :2])
    write_series([scan.with_voxels(scan.voxels + 1)], {path: path for path in paths.values()}, "test")
    assert np.array_equal(pydicom.dcmread(paths[1, 0]).pixel_array.T, voxels[..., 1] + 1)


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
