import hashlib
import html
import re
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pydicom
import pytest

from riciannet.methods import load_method
from riciannet.runtime.model_file import find_model


def text_of(path, kind):
    return html.unescape(re.search(f'class="{kind}">(.*?)<', path.read_text()).group(1))


def test_a_page_names_no_file_and_no_series(command, shared, tmp_path):
    source = shutil.copytree(shared / "formats/siemens_mosaic_ax/dicom", tmp_path / "Jane_Doe")
    model = shutil.copy(find_model("default"), tmp_path / "Jane_Doe.rnet")
    for number, path in enumerate(sorted(source.iterdir())):
        header = pydicom.dcmread(path)
        header.SeriesDescription = header.ProtocolName = header.PatientName = "Jane_Doe"
        header.SeriesInstanceUID += f".{number}"
        header.save_as(path)
    page = tmp_path / "page.html"
    command("denoise", source, "-o", tmp_path / "Jane_Doe.nii", "--method", model, "--report", page)
    assert "Part 2" in page.read_text() and "Jane_Doe" not in page.read_text() and str(tmp_path) not in page.read_text()


def test_the_methods_text_tells_the_run_and_its_command_repeats_it(command, head, tmp_path):
    files = {
        "INPUT": head.save(tmp_path / "in.nii", head.noisy[..., 6:14]),
        "MASK": head.save(tmp_path / "mask.nii", np.float32(np.indices((56, 64, 8))[0] >= 14)),
        "OUTPUT": tmp_path / "again.nii",
    }
    options = ["--mask", files["MASK"], "--sigma", 10.5, "--keep-bias", "--method", "fast"]
    command("denoise", files["INPUT"], "-o", tmp_path / "out.nii", *options, "--report", page := tmp_path / "page.html")
    methods = text_of(page, "methods")
    for fact in ("“fast”", load_method("fast").digest, "mask (75.0% of the image)", "was 10.5,", "floor was kept"):
        assert fact in methods
    assert abs(float(re.search(r"estimate from the images was ([\d.]+)", methods).group(1)) - head.sigma) < 1.5
    assert f"MASK has the SHA-256 {hashlib.sha256(files['MASK'].read_bytes()).hexdigest()}" in page.read_text()
    command(*(files.get(word, word) for word in text_of(page, "command").split()[1:]))
    assert np.array_equal(*(nib.load(tmp_path / name).get_fdata() for name in ("out.nii", "again.nii")))


@pytest.fixture
def pieces(head, tmp_path, monkeypatch):
    """Two echoes with their phases: a file for each, and both in one."""
    monkeypatch.chdir(tmp_path)
    noise = np.random.default_rng(0).normal(0, head.sigma, (2, 56, 64, 4, 2))
    values = head.clean[..., 8:12, None] * [1, 0.6j] + noise[0] + 1j * noise[1]
    for name, part in (("m", np.abs(values)), ("p", np.angle(values))):
        for suffix, volumes in (("", part), ("0", part[..., 0]), ("1", part[..., 1])):
            head.save(tmp_path / f"{name}{suffix}.nii", np.float32(volumes))
    shutil.copy(find_model("estimator"), "own.rnet")


@pytest.mark.parametrize(
    ("flags", "facts"),
    {
        "": ["2 volumes were processed together", "estimated from the images", "automatically as Rician", "shipped"],
        "--separately --strength 0.5": ["2 volumes was denoised separately", "strength was 0.5"],
        "--noise-model 2 --separately": ["specified as non-central chi with 2 effective coils"],
        "--noise-model gaussian --dtype int16": ["specified as Gaussian"],
        "--sigma 11,12.5": ["given for each volume", "11 to 12.5 across volumes"],
        "--phase p.nii": ["2 volumes were processed together", "phase was supplied"],
        "--estimator own.rnet": ["a custom noise estimator"],
    }.items(),
)
def test_each_option_is_told_and_repeated(command, pieces, flags, facts):
    command(*f"denoise m.nii -o out.nii --method fast --report page.html {flags}".split())
    methods = text_of(Path("page.html"), "methods")
    assert [fact for fact in facts if fact not in methods] == [] and ("phase" in methods) == ("phase" in flags)
    files = {"INPUT": "m.nii", "OUTPUT": "again.nii", "PHASE": "p.nii", "ESTIMATOR": "own.rnet"}
    command(*(files.get(word, word) for word in text_of(Path("page.html"), "command").split()[1:]))
    assert Path("again.nii").read_bytes() == Path("out.nii").read_bytes()


@pytest.mark.parametrize("flags", ["", "--phase p0.nii p1.nii"])
def test_the_page_of_one_echo_tells_of_the_others(command, pieces, flags):
    command(*f"denoise m0.nii m1.nii --together -o out --method fast --report qc.html {flags}".split())
    page = Path("qc_scans/m1.nii.html")
    assert "and others on the same grid were processed together" in text_of(page, "methods")
    files = {"INPUT...": "m0.nii m1.nii", "OUTPUT": "again", "PHASE...": "p0.nii p1.nii"}
    command(*" ".join(files.get(word, word) for word in text_of(page, "command").split()[1:]).split())
    assert Path("again/m1.nii").read_bytes() == Path("out/m1.nii").read_bytes()
