import hashlib
import html
import re
import shutil

import nibabel as nib
import numpy as np
import pydicom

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
