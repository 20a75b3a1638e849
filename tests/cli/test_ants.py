import subprocess
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from riciannet import InputError, denoise
from riciannet.cli import ants
from riciannet.workflows import single


def test_nipype_runs_it_in_place_of_ants(program, head, scan, tmp_path, monkeypatch):
    from nipype.interfaces.ants import DenoiseImage

    monkeypatch.chdir(tmp_path)
    node = DenoiseImage(command=program("riciannet-DenoiseImage"), input_image=scan, dimension=3, noise_model="Rician")
    outputs = node.run(save_noise=True, shrink_factor=2, verbose=True, num_threads=1).outputs
    image, noise = (nib.load(path).get_fdata(dtype="f4") for path in (outputs.output_image, outputs.noise_image))
    assert np.array_equal(image, denoise(nib.load(scan)).get_fdata()) and np.array_equal(noise, head.noisy - image)


@pytest.mark.parametrize("model", [[], ["-n", "Gaussian"]])
def test_gaussian_is_the_default_and_keeps_the_floor(head, scan, tmp_path, model):
    mask, target = head.save(tmp_path / "mask.nii", head.tissue.astype("u1")), tmp_path / "out.nii"
    target.write_text("replaced, as ANTs would")
    flags = [
        "--input-image",
        scan,
        "--mask-image",
        mask,
        "--output",
        target,
        "-p",
        "1x1x1",
        "-r",
        "2",
        "-v",
        "0",
        *model,
    ]
    assert ants.main(list(map(str, flags))) == 0
    assert np.array_equal(
        nib.load(target).get_fdata(), denoise(nib.load(scan), mask=head.tissue, keep_bias=True).get_fdata()
    )


def test_only_gaussian_takes_a_signed_image(head, tmp_path, capsys):
    signed = head.clean - 100 + np.random.default_rng(0).normal(0, head.sigma, head.clean.shape).astype("f4")
    source, target = head.save(tmp_path / "signed.nii", signed), tmp_path / "out.nii"
    flags = ["-i", str(source), "-o", str(target), "--strength", "0.9", "--sigma", "12"]
    assert ants.main([*flags, "-n", "Rician"]) == 2 and "negative values" in capsys.readouterr().err
    assert ants.main([*flags, "-n", "Gaussian"]) == 0
    wanted = denoise(nib.load(source), noise_model="gaussian", strength=0.9, sigma=12).get_fdata()
    assert np.array_equal(nib.load(target).get_fdata(), wanted) and head.error(wanted + 100) < 0.5


def test_the_image_may_replace_the_input(head, scan, capsys):
    assert ants.main(["-i", str(scan), "-o", f"[{scan.with_name('other.nii')},{scan}]"]) == 2
    assert "cannot be an input" in capsys.readouterr().err
    scan.chmod(0o600)
    assert ants.main(["-i", str(scan), "-o", str(scan), "-n", "Rician"]) == 0
    assert head.error(nib.load(scan).get_fdata()) < 0.5 and scan.stat().st_mode & 0o777 == 0o600


def test_itks_variable_sets_the_threads(monkeypatch):
    jobs = []
    monkeypatch.setenv("ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS", "3")
    monkeypatch.setattr(single, "run_jobs", lambda some, progress: jobs.extend(some) or [])
    ants.main(["-i", "a.nii", "-o", "b.nii"])
    assert jobs[0].settings.threads == 3


@pytest.mark.parametrize("words", [["[a b.nii,c.nii]"], ["[", "a", "b.nii,", "c.nii", "]"], ["[ a b.nii , c.nii ]"]])
def test_brackets_are_read_however_a_shell_splits_them(words):
    assert ants.parse_outputs(words) == [Path("a b.nii"), Path("c.nii")]


@pytest.mark.parametrize("words", [["[a.nii,b.nii"], ["a.nii", "b.nii"], ["[]"], ["[a.nii,b.nii,c.nii]"]])
def test_other_outputs_are_refused(words):
    with pytest.raises(InputError):
        ants.parse_outputs(words)


def test_help_and_version(program):
    for flag, wanted in (("--help", "no effect"), ("--version", "riciannet 0.")):
        assert wanted in subprocess.check_output([program("riciannet-DenoiseImage"), flag], text=True)
