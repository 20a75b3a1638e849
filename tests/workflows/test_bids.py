import json
import subprocess

import nibabel as nib
import numpy as np
import pytest

from riciannet.cli import main
from riciannet.physics.simulation import add_noise

FILES = [
    "sub-01/anat/sub-01_T1w.nii.gz",
    "sub-01/dwi/sub-01_run-1_dwi.nii.gz",
    "sub-01/perf/sub-01_asl.nii.gz",
    "sub-02/ses-a/anat/sub-02_ses-a_part-mag_T2w.nii",
    "sub-02/ses-a/anat/sub-02_ses-a_part-phase_T2w.nii",
    "sub-02/ses-b/anat/sub-02_ses-b_run-1_T1w.nii.gz",
]
CONTEXT = "volume_type\ncontrol\nlabel\n"
ASL = {
    "ArterialSpinLabelingType": "PASL",
    "BolusCutOffFlag": False,
    "PostLabelingDelay": 1.8,
    "BackgroundSuppression": False,
    "M0Type": "Absent",
    "TotalAcquiredPairs": 1,
    "RepetitionTimePreparation": 4,
    "MagneticFieldStrength": 3,
    "MRAcquisitionType": "3D",
    "EchoTime": 0.01,
}


@pytest.fixture
def raw(head, tmp_path):
    root = tmp_path / "raw"
    series = add_noise(np.stack([head.clean[..., 6:14]] * 2, -1), head.sigma)
    for name in FILES:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        image = nib.Nifti1Image(head.noisy if "anat" in name else series, head.affine)
        image.header.set_xyzt_units("mm", "sec")
        image.to_filename(root / name)
    (root / "dataset_description.json").write_text('{"Name": "x", "BIDSVersion": "1.9.0"}')
    (root / "T1w.json").write_text('{"FlipAngle": 8, "EchoTime": 0.003}', "utf-8-sig")
    (root / "sub-01/anat/sub-01_T1w.json").write_text('{"FlipAngle": 9}')
    (root / "acq-other_T1w.json").write_text('{"EchoTime": 5}')
    (root / "dwi.bval").write_text("0 1000\n")
    (root / "sub-01/dwi/sub-01_dwi.bvec").write_text("0 1\n0 0\n0 0\n")
    (root / "sub-01/perf/sub-01_aslcontext.tsv").write_text(CONTEXT)
    (root / "sub-01/perf/sub-01_asl.json").write_text(json.dumps(ASL))
    return root


def images(folder):
    return sorted(path.name for path in folder.rglob("*.nii*"))


def test_it_writes_a_valid_derivative(program, command, head, raw):
    out = raw / "derivatives/riciannet"
    command("bids", raw, out, "participant", "--method", "fast")
    assert images(out) == [
        "sub-01_desc-denoised_T1w.nii.gz",
        "sub-02_ses-a_part-mag_desc-denoised_T2w.nii.gz",
        "sub-02_ses-a_part-phase_desc-denoised_T2w.nii.gz",
        "sub-02_ses-b_run-1_desc-denoised_T1w.nii.gz",
    ]
    assert head.error(nib.load(out / "sub-01/anat/sub-01_desc-denoised_T1w.nii.gz").get_fdata()) < 0.5
    sidecar = json.loads((out / "sub-01/anat/sub-01_desc-denoised_T1w.json").read_text())
    assert (sidecar["FlipAngle"], sidecar["EchoTime"], sidecar["Sources"]) == (9, 0.003, [f"bids:raw:{FILES[0]}"])
    again = "bids", raw, out, "participant", "--method", "fast", "--suffix", "T1w", "dwi"
    assert command(*again).err == "2 up to date, 1 denoised\n"
    command(*again, "asl", "--noise-map")
    assert (out / "sub-01/dwi/sub-01_run-1_desc-denoised_dwi.bval").read_text() == "0 1000\n"
    assert (out / "sub-01/perf/sub-01_desc-denoised_aslcontext.tsv").read_text() == CONTEXT
    sigma = nib.load(out / "sub-01/anat/sub-01_desc-sigma_T1w.nii.gz").get_fdata()
    assert np.median(sigma) == pytest.approx(head.sigma, rel=0.05)
    assert "RicianNet" in json.loads((out / "sub-01/anat/sub-01_desc-denoised_T1w.json").read_text())
    check = subprocess.run([program("bids-validator-deno"), out, "--ignoreWarnings"], capture_output=True, text=True)
    assert check.returncode == 0, check.stdout + check.stderr


@pytest.mark.parametrize(
    "options, count",
    [(["--participant-label", "02"], 3), (["--participant_label", "sub-01"], 1), (["--session-label", "b"], 1)],
)
def test_labels_choose_the_images(command, raw, tmp_path, options, count):
    command("bids", raw, tmp_path / "out", "participant", "--method", "fast", *options)
    assert len(images(tmp_path / "out")) == count


def test_a_broken_sidecar_fails_only_its_image(raw, tmp_path, capsys):
    (raw / "sub-01/anat/sub-01_T1w.json").write_text('{"FlipAngle": 9,}')
    assert main(["bids", str(raw), str(tmp_path / "out"), "participant", "--method", "fast"]) == 2
    assert "sub-01_T1w.json: not a readable JSON" in capsys.readouterr().err and len(images(tmp_path / "out")) == 3


def test_links_are_followed_and_those_that_lead_nowhere_fail(raw, tmp_path, capsys):
    (raw / "sub-02/ses-b").rename(tmp_path / "elsewhere")
    for link, target in {"sub-02/ses-b": "elsewhere", "sub-03": "raw/sub-03", "sub-01/ses-up": "raw/sub-01"}.items():
        (raw / link).symlink_to(tmp_path / target)
    (raw / "sub-02/ses-c").symlink_to("unmounted")
    arguments = "bids", raw, tmp_path / "out", "participant", "--method", "fast", "--suffix", "T1w"
    assert main(list(map(str, arguments))) == 2
    lost, loop, tally = capsys.readouterr().err.splitlines()
    assert "ses-c" in lost and "sub-03" in loop and tally == "2 failed, 2 denoised"


def test_mistakes_are_named_and_harm_nothing(refusal, raw, tmp_path):
    assert "sub-07" in refusal("bids", raw, tmp_path / "out", "participant", "--participant-label", "07")
    assert "not a BIDS" in refusal("bids", tmp_path, tmp_path / "out", "participant")
    assert "derivatives" in refusal("bids", raw, raw, "participant", "--force")
    (tmp_path / "dataset_description.json").write_text('{"Name": "another"}')
    assert "another data set" in refusal("bids", raw, tmp_path, "participant", "--force")
