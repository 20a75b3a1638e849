import errno
import os

import nibabel as nib
import pytest

from riciannet.cli import main
from riciannet.workflows import single


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


def test_an_existing_file_is_replaced_only_by_force(command, refusal, scan, tmp_path):
    target = tmp_path / "out.nii"
    target.write_text("mine")
    assert "--force" in refusal("denoise", scan, "-o", target)
    assert target.read_text() == "mine"
    command("denoise", scan, "-o", target, "--force")
    assert nib.load(target).shape == nib.load(scan).shape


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
    monkeypatch.setattr(single, "analyse", pytest.fail)
    os.link(scan, "link.nii.gz")
    before = contents(tmp_path)
    assert cause in refusal("denoise", scan, *outputs, "--force")
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "error, code", [(OSError(errno.ENOSPC, "No space left on device"), 2), (KeyboardInterrupt, 130)]
)
def test_a_failure_while_writing_leaves_everything_as_it_was(scan, tmp_path, monkeypatch, capsys, error, code):
    write = single.write_scan

    def fail_on_the_second(image, path):
        write(image, path)
        if "residual" in str(path):
            raise error

    monkeypatch.setattr(single, "write_scan", fail_on_the_second)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out.nii").write_text("mine")
    before = contents(tmp_path)
    assert main(["denoise", str(scan), "-o", "out.nii", "--residual", "residual.nii", "--force"]) == code
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith("interrupted" if code == 130 else "residual.nii: cannot be written: No space left on device")
    assert contents(tmp_path) == before
