import subprocess

import nibabel as nib
import numpy as np
import pytest

from riciannet import denoise
from riciannet.cli import dwidenoise
from riciannet.physics.simulation import add_noise


@pytest.fixture
def clean(head, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return head.clean[..., 8:12, None] * np.linspace(1, 0.5, 4, dtype="f4")


def test_nipype_runs_it_in_place_of_dwidenoise(program, head, clean, tmp_path):
    from nipype.interfaces.mrtrix3 import DWIDenoise

    source, inside = head.save(tmp_path / "dwi.nii.gz", add_noise(clean, head.sigma)), head.tissue[..., 8:12]
    mask = head.save(tmp_path / "mask.nii", inside.astype("u1"))
    node = DWIDenoise(command=program("riciannet-dwidenoise"), in_file=source, mask=mask, extent=(5, 5, 5), nthreads=1)
    outputs = node.run().outputs
    wanted = denoise(nib.load(source), mask=inside, keep_bias=True).get_fdata()
    assert np.array_equal(nib.load(outputs.out_file).get_fdata(), wanted)
    sigma = nib.load(outputs.noise).get_fdata()
    assert sigma.shape == inside.shape and np.median(sigma[inside]) == pytest.approx(head.sigma, rel=0.3)


def test_complex_input_gives_complex_output(head, clean, tmp_path):
    truth = clean * np.exp(1j * np.linspace(-2, 2, len(clean)))[:, None, None, None]
    noise = np.random.default_rng(0).normal(0, head.sigma, (*clean.shape, 2)) @ [1, 1j]
    head.save(tmp_path / "dwi.nii", (truth + noise).astype("c8"))
    assert dwidenoise.main(["-estimator", "Exp2", "dwi.nii", "-datatype", "float64", "out.nii", "-nthreads", "0"]) == 0
    result = np.asarray(nib.load("out.nii").dataobj)
    assert result.dtype == np.complex64 and (result - truth).std() < 0.5 * noise.std()


def test_mrtrix_reads_the_output_with_its_gradients_and_only_force_replaces_it(program, head, clean, tmp_path, capsys):
    table = np.array([[0, 0, 0, 0], [1, 0, 0, 1000], [0, 0.6, 0.8, 1000], [0, 0, 1, 2000]])
    np.savetxt("grad.b", table)
    head.save(tmp_path / "dwi.nii", add_noise(clean, head.sigma))
    subprocess.run([program("mrconvert"), "dwi.nii", "dwi.mif", "-grad", "grad.b", "-quiet"], check=True)
    assert dwidenoise.main(["dwi.mif", "out.mif", "-quiet"]) == 0
    printed = subprocess.check_output([program("mrinfo"), "out.mif", "-dwgrad"], text=True)
    np.testing.assert_allclose(np.loadtxt(printed.splitlines()), table, atol=1e-5)
    assert dwidenoise.main(["dwi.mif", "out.mif"]) == 2 and "it exists" in capsys.readouterr().err
    assert dwidenoise.main(["dwi.mif", "out.mif", "-force"]) == 0


def test_only_force_lets_the_output_replace_the_input(head, clean, tmp_path):
    source = head.save(tmp_path / "dwi.nii", add_noise(clean, head.sigma))
    (tmp_path / "dwi.bval").write_text("0 1000 1000 1000")
    before, wanted = source.read_bytes(), denoise(nib.load(source), keep_bias=True).get_fdata()
    assert dwidenoise.main(["dwi.nii", "dwi.nii"]) == 2 and source.read_bytes() == before
    assert dwidenoise.main(["dwi.nii", "dwi.nii", "-force"]) == 0
    assert np.array_equal(nib.load(source).get_fdata(), wanted)
    assert np.loadtxt("dwi.bval").tolist() == [0, 1000, 1000, 1000]
