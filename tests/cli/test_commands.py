import io
import json
import shutil
import subprocess
import sys

import matplotlib.image
import nibabel as nib
import numpy as np
import pytest

from riciannet import denoise
from riciannet.cli import common, main
from riciannet.runtime.model_file import ModelFile, find_model


def voxels(path):
    return nib.load(path).get_fdata(dtype=np.float32)


def test_denoise_gives_the_librarys_result_with_its_map_and_residual(command, head, scan, tmp_path):
    clean, sigma, residual = (tmp_path / f"{name}.nii" for name in ("clean", "sigma", "residual"))
    command("denoise", scan, "-o", clean, "--noise-map", sigma, "--residual", residual)
    assert np.array_equal(voxels(clean), denoise(nib.load(scan)).get_fdata())
    assert np.array_equal(voxels(residual), head.noisy - voxels(clean))
    assert np.median(voxels(sigma)) == pytest.approx(head.sigma, rel=0.05)


def test_denoise_passes_on_its_options(command, head, scan, tmp_path):
    mask = head.save(tmp_path / "mask.nii", head.tissue.astype("u1"))
    sigma = head.save(tmp_path / "sigma.nii", np.full_like(head.noisy, 9))
    wanted = denoise(nib.load(scan), mask=head.tissue, sigma=9, method="fast", keep_bias=True).get_fdata()
    for level in (9, sigma):
        options = "--mask", mask, "--sigma", level, "--method", "fast", "--keep-bias", "--threads", 1, "--force"
        command("denoise", scan, "-o", tmp_path / "out.nii", *options)
        np.testing.assert_allclose(voxels(tmp_path / "out.nii")[head.tissue], wanted[head.tissue], atol=1e-3)


@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image])
def test_nifti_keeps_its_header_and_real_units(command, head, tmp_path, kind):
    image = kind(np.stack([head.noisy] * 2, -1), None, dtype=np.int16)
    image.set_qform(head.affine, 1)
    image.set_sform(head.affine * 1.0 + np.eye(4, k=3), 4)
    image.header["descrip"], image.header["pixdim"][4] = b"kept", 2.5
    image.header.set_xyzt_units("mm", "sec")
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"also kept"))
    image.to_filename(tmp_path / "in.nii")
    command("denoise", tmp_path / "in.nii", "-o", tmp_path / "out.nii.gz", "--method", "fast")
    before, after = nib.load(tmp_path / "in.nii"), nib.load(tmp_path / "out.nii.gz")
    assert type(after) is kind and after.header.extensions[0].get_content() == b"also kept"
    for key in set(before.header) - {"datatype", "bitpix"}:
        np.testing.assert_array_equal(after.header[key], before.header[key], key)
    assert head.error(after.get_fdata()[..., 1]) < 0.5


def test_dtype_sets_the_type_of_the_image_alone(command, refusal, scan, tmp_path):
    whole, small, residual = (tmp_path / f"{name}.nii" for name in ("whole", "small", "residual"))
    command("denoise", scan, "-o", whole, "--method", "fast")
    command("denoise", scan, "-o", small, "--method", "fast", "--dtype", "int16", "--residual", residual)
    assert (nib.load(small).get_data_dtype(), nib.load(residual).get_data_dtype()) == (np.int16, np.float32)
    np.testing.assert_allclose(voxels(small), voxels(whole), atol=0.01)
    assert "cannot hold uint16" in refusal("denoise", scan, "-o", tmp_path / "a.mgz", "--dtype", "uint16")


def test_simulate_and_estimate_agree(command, head, tmp_path):
    clean, noisy = head.save(tmp_path / "clean.nii", head.clean), tmp_path / "noisy.nii"
    command("simulate", clean, "-o", noisy, "--percent", 4, "--coils", 4, "--band", 0.5, 1, 1)
    (found,) = json.loads(command("estimate", noisy, "--json").out)
    assert found["sigma"] == pytest.approx(0.04 * head.clean.max(), rel=0.06)
    assert found["coils"] == pytest.approx(4, rel=0.15) and found["correlation"][0] > 0.5
    assert command("estimate", noisy).out.splitlines()[1].startswith(f"0\t{found['sigma']:.5g}\t")


def test_simulate_writes_its_true_map(command, head, tmp_path):
    clean = head.save(tmp_path / "clean.nii", np.full((33, 33, 4, 2), 500, np.float32))
    command(
        "simulate", clean, "-o", tmp_path / "n.nii", "--sigma", 2, "--varying", 3, "--noise-map", tmp_path / "s.nii"
    )
    sigma = voxels(tmp_path / "s.nii")
    assert sigma[16, 16, 0] == pytest.approx(6)
    assert ((voxels(tmp_path / "n.nii") - 500) / sigma[..., None]).std() == pytest.approx(1, rel=0.03)


def test_simulate_gives_each_volume_of_a_series_its_own_level(command, refusal, head, tmp_path):
    clean = head.save(tmp_path / "clean.nii", np.full((33, 33, 4, 3), 500, np.float32))
    command("simulate", clean, "-o", tmp_path / "n.nii", "--sigma", "2,4,8")
    noise = (voxels(tmp_path / "n.nii") - 500).reshape(-1, 3)
    assert noise.std(0) == pytest.approx([2, 4, 8], rel=0.04) and abs(np.corrcoef(noise.T)[0, 1]) < 0.05
    assert "2 numbers for 3 volumes" in refusal("simulate", clean, "-o", tmp_path / "m.nii", "--sigma", "2,4")


def test_another_estimator_is_used_and_recorded_without_its_name(command, refusal, scan, tmp_path):
    model = ModelFile.load(find_model("estimator"))
    other = shutil.copy(find_model("estimator"), tmp_path / "Doe.rnet")
    command("denoise", scan, "-o", tmp_path / "a.nii", "--method", "fast", "--estimator", other)
    text = (tmp_path / "a.nii.riciannet.json").read_text()
    assert json.loads(text)["RicianNet"]["settings"]["estimator"] == {"sha256": model.digest} and "Doe" not in text
    assert "default.rnet" in refusal("estimate", scan, "--estimator", find_model("default"))


@pytest.mark.parametrize("flag, value", [("--strength", "2"), ("--strength", "nan"), ("--noise-model", "poisson")])
def test_a_bad_value_is_named(capsys, flag, value):
    with pytest.raises(SystemExit, match="2"):
        main(["denoise", "a.nii", "-o", "b.nii", flag, value])
    assert f"{flag}: expected" in capsys.readouterr().err


def test_demo_draws_its_picture(command, tmp_path):
    assert "dB after" in command("demo", "-o", tmp_path / "demo.png").out
    assert matplotlib.image.imread(tmp_path / "demo.png").std() > 0.1


def test_help_imports_nothing_heavy():
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "riciannet", "--help"], capture_output=True, text=True
    )
    assert "denoise" in run.stdout and "argparse" in run.stderr and "numpy" not in run.stderr


@pytest.mark.parametrize("quiet", [False, True])
def test_long_work_shows_a_bar_on_a_terminal(monkeypatch, quiet):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    clock = iter(range(0, 1000, 5))
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr("tqdm.std.time", lambda: next(clock))
    with common.progress_bar(quiet) as progress:
        progress(0.5)
    assert ("50%" in terminal.getvalue()) != quiet


@pytest.mark.parametrize("option", ["--mask", "--sigma"])
def test_a_mask_or_map_may_have_another_axis_order_but_not_another_grid(command, refusal, head, scan, tmp_path, option):
    image = nib.Nifti1Image(head.sigma * head.tissue.astype("f4"), head.affine)
    image.as_reoriented([[2, -1], [0, -1], [1, 1]]).to_filename(tmp_path / "turned.nii")
    command("denoise", scan, "-o", tmp_path / "a.nii", option, tmp_path / "turned.nii")
    assert np.array_equal(voxels(tmp_path / "a.nii")[~head.tissue], head.noisy[~head.tissue])
    assert head.error(voxels(tmp_path / "a.nii")) < 0.5
    nib.Nifti1Image(image.dataobj, head.affine + 0.5 * np.eye(4, k=3)).to_filename(tmp_path / "shifted.nii")
    image.slicer[1:].to_filename(tmp_path / "cropped.nii")
    for name, cause in (
        ("shifted.nii", "it lies on another grid"),
        ("cropped.nii", "its shape"),
        ("no.nii", "No such"),
    ):
        assert f"{name}: {cause}" in refusal("denoise", scan, "-o", tmp_path / "b.nii", option, tmp_path / name)
