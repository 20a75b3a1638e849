"""Gradient files and sidecars beside an image."""

import json

import nibabel as nib
import nrrd
import numpy as np
import pytest

from riciannet import InputError
from riciannet.io import find_entries, read_scan, write_scan

BVEC = "0 0.6 0 -0.48\n0 0.8 -0.6 0.6\n0 0 0.8 0.64\n"
BVAL = "0 1000 1000 2000\n"
RAS = [[0, 0, 0, 0], [1000, -0.6, 0.8, 0], [1000, 0, -0.6, 0.8], [2000, 0.48, 0.6, 0.64]]


@pytest.fixture
def dwi(head, tmp_path):
    (tmp_path / "dwi.bval").write_text(BVAL)
    (tmp_path / "dwi.bvec").write_text(BVEC)
    return head.save(tmp_path / "dwi.nii", np.stack([head.noisy[20:44, 20:44, 8:11]] * 4, -1))


@pytest.mark.parametrize(
    "suffix, text",
    [
        (".bval", "\ufeff0\r\n1e3\r\n1000.0\r\n2000\r\n\r\n"),
        (".bval", "0, 1000, 1000, 2000,"),
        (".bvec", "# x y z\n0\t0\t0\n0.6\t0.8\t0\n0\t-0.6\t0.8\n-0.48\t0.6\t0.64"),
        (".bvec", BVEC.replace("\n0 ", "\nnan ").replace("0 ", "nan ", 1)),
    ],
)
def test_gradient_files_are_read_however_they_were_saved(dwi, suffix, text):
    dwi.with_suffix(suffix).write_bytes(text.encode())
    np.testing.assert_allclose(read_scan(dwi).gradients, RAS)


@pytest.mark.parametrize(
    "suffix, text", [(".bval", "0 1000 1000"), (".bval", "0 -1 9 9"), (".bvec", BVEC.replace(".", ",")), (".json", "{")]
)
def test_a_companion_that_does_not_fit_is_named(dwi, suffix, text):
    dwi.with_suffix(suffix).write_text(text)
    with pytest.raises(InputError, match=f"dwi{suffix}: "):
        read_scan(dwi)


def test_an_output_gets_the_companions_and_a_map_none(command, dwi, tmp_path):
    fields = {"EchoTime": 0.08, "PhaseEncodingDirection": "j-", "PatientPosition": "HFS", "TaskName": "é"}
    personal = {"PatientName": "Doe", "PatientBirthDate": "1970-01-01", "SeriesInstanceUID": "1.2"}
    dwi.with_suffix(".json").write_text(json.dumps(fields | personal))
    assert find_entries(dwi)[0].label.echo_time == read_scan(dwi).labels[3].echo_time == 0.08
    command("denoise", dwi, "-o", tmp_path / "a.nii.gz", "--noise-map", tmp_path / "map.nii", "--method", "fast")
    assert [(tmp_path / name).read_text() for name in ("a.bval", "a.bvec")] == [BVAL, BVEC]
    assert json.loads((tmp_path / "a.json").read_text()) == fields
    assert [path.name for path in tmp_path.glob("map.*")] == ["map.nii"]


def test_an_output_of_the_same_name_shares_the_companions(command, dwi, tmp_path):
    dwi.with_suffix(".json").write_text('{"PatientName": "Doe", "EchoTime": 0.08}')
    command("denoise", dwi, "-o", tmp_path / "dwi.mif", "--method", "fast")
    assert "Doe" in dwi.with_suffix(".json").read_text()


def test_unknown_directions_are_not_written_as_zeros(dwi, tmp_path):
    dwi.with_suffix(".bvec").unlink()
    write_scan(read_scan(dwi), tmp_path / "a.mif")
    assert (tmp_path / "a.bval").read_text() == BVAL and not (tmp_path / "a.bvec").exists()
    assert b"dw_scheme" not in (tmp_path / "a.mif").read_bytes()


def test_nrrd_gradients_pass_to_other_formats_and_back(tmp_path):
    header = {"space": "left-posterior-superior", "space directions": np.vstack([np.full(3, np.nan), np.eye(3)])}
    header |= {"kinds": ["list", *["space"] * 3], "measurement frame": np.eye(3)[[1, 2, 0]], "DWMRI_b-value": "2000"}
    header |= {"DWMRI_gradient_0000": "0 0 0", "DWMRI_NEX_0000": "2", "DWMRI_gradient_0002": "0.6 0.8 0"}
    nrrd.write(str(tmp_path / "a.nrrd"), np.ones((4, 5, 6, 7), "f4"), header | {"DWMRI_gradient_0003": "0 0 0.5"})
    write_scan(read_scan(tmp_path / "a.nrrd"), tmp_path / "b.nii")
    assert nib.aff2axcodes(nib.load(tmp_path / "b.nii").affine) == tuple("LPS")
    assert (tmp_path / "b.bval").read_text() == "0 0 2000 500\n"
    assert (tmp_path / "b.bvec").read_text() == "0 0 0 -1\n0 0 0.6 0\n0 0 0.8 0\n"
    write_scan(read_scan(tmp_path / "b.nii"), tmp_path / "c.nrrd")
    written = nrrd.read_header(str(tmp_path / "c.nrrd"))
    assert [written[f"DWMRI_gradient_000{n}"] for n in (2, 3)] == ["0 0.6 0.8", "0.5 0 0"]


@pytest.mark.parametrize(
    "image_type, part",
    [
        ("ORIGINAL\\PRIMARY\\M\\ND", "magnitude"),
        ("ORIGINAL", "magnitude"),
        ("PRIMARY", "magnitude"),
        (["DERIVED", "PRIMARY", "DIXON", "IN PHASE"], "magnitude"),
        (None, "magnitude"),
        (["ORIGINAL", 7, None], "magnitude"),
        ("ORIGINAL\\PRIMARY\\P\\ND", "phase"),
        (["ORIGINAL\\PRIMARY\\P\\ND"], "phase"),
        ("ORIGINAL, PRIMARY, PHASE", "phase"),
        ("real", "real"),
    ],
)
def test_an_image_type_is_understood_in_any_spelling(dwi, image_type, part):
    dwi.with_suffix(".json").write_text(json.dumps({"ImageType": image_type}))
    assert {label.part for label in read_scan(dwi).labels} == {part}


@pytest.mark.parametrize(
    "text, seconds", [('"0.08"', 0.08), ("1", 1), ('"n/a"', None), ("NaN", None), ("[1, 2]", None)]
)
def test_an_echo_time_is_one_positive_number_or_unknown(dwi, text, seconds):
    dwi.with_suffix(".json").write_text(f'{{"EchoTime": {text}}}')
    assert read_scan(dwi).labels[0].echo_time == seconds
