import errno
import os

import nibabel as nib
import numpy as np
import pydicom
import pytest

from riciannet.cli import ants, main
from riciannet.physics.simulation import add_noise
from riciannet.workflows import work


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


def test_an_existing_file_is_replaced_only_by_force(command, refusal, scan, tmp_path):
    target = tmp_path / "out.nii"
    target.write_text("mine")
    assert "--force" in refusal("denoise", scan, "-o", target)
    assert target.read_text() == "mine"
    command("denoise", scan, "-o", target, "--force")
    assert nib.load(target).shape == nib.load(scan).shape


def test_force_leaves_no_companion_of_the_earlier_image(command, head, tmp_path, dicom_series):
    def weighted(file, z, t):
        file.DiffusionBValue, file.DiffusionGradientOrientation = 1000.0 * t, [1.0 * t, 0, 0]

    dicom_series(tmp_path / "dwi", add_noise(np.stack([head.clean[..., 8:11]] * 2, -1), 12), edit=weighted)
    options = "-o", tmp_path / "out/a.nii", "--method", "fast", "--force"
    (tmp_path / "out").mkdir()
    command("denoise", tmp_path / "dwi", *options, "--noise-map", tmp_path / "out/a_sigma.nii")
    assert (tmp_path / "out/a.bval").exists()
    assert ants.main(["-i", str(options[1]), "-o", str(options[1])]) == 0 and (tmp_path / "out/a.bval").exists()
    command("denoise", tmp_path / "dwi", *options)
    command("denoise", head.save(tmp_path / "t1.nii"), *options)
    assert {name for name in contents(tmp_path / "out") if "sigma" not in name} == {"a.nii", "a.nii.riciannet.json"}
    assert (tmp_path / "out/a_sigma.nii").exists()


@pytest.mark.parametrize("number", [1, 2], ids=["same series number", "another"])
def test_force_replaces_what_we_wrote_in_a_dicom_folder_and_nothing_else(command, head, tmp_path, dicom_series, number):
    out = tmp_path / "out"
    original = dicom_series(tmp_path / "a", head.noisy[..., 6:12], PatientName="A")[0, 0]
    dicom_series(tmp_path / "b", head.noisy[..., 6:9], number, PatientName="B")
    command("denoise", tmp_path / "a", "-o", out, "--method", "fast")
    theirs = {"notes.txt": b"mine", "series1_00099.dcm": original.read_bytes(), "x.riciannet.json": b"{}"}
    theirs["copy.dcm"] = (out / "series1_00001.dcm").read_bytes()
    for name, content in theirs.items():
        (out / name).write_bytes(content)
    command("denoise", tmp_path / "b", "-o", out, "--method", "fast", "--force")
    ours = {f"series{number}{ending}" for ending in ("_00001.dcm", "_00002.dcm", "_00003.dcm", ".riciannet.json")}
    assert {name: content for name, content in contents(out).items() if name not in ours} == theirs
    assert {str(pydicom.dcmread(out / name).PatientName) for name in ours if name.endswith(".dcm")} == {"B"}


@pytest.mark.parametrize(
    "outputs, cause",
    [
        (["-o", "scan.nii.gz"], "cannot be an input"),
        (["-o", "link.nii.gz"], "cannot be an input"),
        (["-o", "a.nii", "--residual", "./a.nii"], "two outputs"),
        (["-o", "nowhere/a.nii"], "nowhere/a.nii: cannot be written"),
        (["-o", "a.txt"], "a.txt"),
    ],
)
def test_a_bad_output_is_found_before_the_work(refusal, scan, tmp_path, monkeypatch, outputs, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(work, "analyse", pytest.fail)
    os.link(scan, "link.nii.gz")
    before = contents(tmp_path)
    assert cause in refusal("denoise", scan, *outputs, "--force")
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "error, code", [(OSError(errno.ENOSPC, "No space left on device"), 2), (KeyboardInterrupt, 130)]
)
def test_a_failure_while_writing_leaves_everything_as_it_was(scan, tmp_path, monkeypatch, capsys, error, code):
    write = work.write_scan

    def fail_on_the_second(image, path, dtype):
        write(image, path)
        if "residual" in str(path):
            raise error

    monkeypatch.setattr(work, "write_scan", fail_on_the_second)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out.nii").write_text("mine")
    before = contents(tmp_path)
    assert main(["denoise", str(scan), "-o", "out.nii", "--residual", "residual.nii", "--force"]) == code
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith("interrupted" if code == 130 else "residual.nii: cannot be written: No space left on device")
    assert contents(tmp_path) == before
