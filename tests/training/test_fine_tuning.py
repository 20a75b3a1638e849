import re
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from riciannet import denoise
from riciannet.errors import InputError
from riciannet.methods import load_method
from riciannet.physics.noise import expected_magnitude
from riciannet.physics.simulation import add_noise
from riciannet.physics.tissue import find_tissue
from riciannet.runtime.model_file import SHIPPED, ModelFile
from riciannet.runtime.workers import Workers
from riciannet.training import loop
from riciannet.training.fine_tuning.alignment import align
from riciannet.training.fine_tuning.lab_scans import LabScan, load_lab_scans
from riciannet.training.fine_tuning.pairs import pair_up


@pytest.fixture(autouse=True)
def quick_validation(monkeypatch):
    monkeypatch.setattr(loop, "_VALIDATION_BATCHES", 1)


@pytest.fixture
def tune(tmp_path):
    return "train", "--init", "default", "--data", tmp_path / "data", "-o", tmp_path / "run", "--threads", 1


def repeats(head, count=3):
    return np.stack([add_noise(head.clean, head.sigma, seed=seed) for seed in range(count)], -1)


def striped(head, seed):
    """A scanner whose noise includes stripes, which the shipped model takes for anatomy."""
    stripes = np.random.default_rng(seed).normal(size=(1, *head.clean.shape[1:]))
    return add_noise(head.clean + 1.5 * head.sigma * stripes * head.tissue, head.sigma, seed=seed)


def test_repeats_teach_a_scanners_own_noise(command, tune, head, tmp_path, monkeypatch):
    monkeypatch.setattr("riciannet.training.fine_tuning.tune._RATE", 1e-3)
    for seed in range(4):
        head.save(tmp_path / f"data/Jane-Doe_run-{seed}.nii.gz", striped(head, seed))
    printed = command(*tune).out
    assert float(re.search(r"held-out scans: (\S+) dB, so use --method", printed)[1]) > 0.3
    unseen, model = striped(head, 9), tmp_path / "run/model.rnet"
    assert head.error(denoise(unseen, method=model)) < 0.95 * head.error(denoise(unseen))
    assert denoise(unseen, method=model)[head.clean == 0].mean() < 0.5 * head.sigma
    assert "Jane" not in str(ModelFile.load(model, "compact").runs)


def test_clean_scans_give_a_model_and_its_gain(command, refusal, tune, head, tmp_path):
    head.save(tmp_path / "data/a.nii", head.clean)
    head.save(tmp_path / "data/b.nii", head.clean[::-1])
    first, last = command(*tune, "--minutes", 0.01).out.splitlines()
    before, after = map(float, re.findall(r"by (\S+) dB", first))
    assert "b.nii" in first and before > 5 and after == pytest.approx(before, abs=0.5)
    assert float(last.split()[4]) == pytest.approx(after - before, abs=0.011)
    head.save(tmp_path / "data/a.nii", head.clean[:, ::-1])
    assert "other scans" in refusal(*tune)


def test_a_run_resumes_after_the_default_model_was_trained_further(command, tune, head, tmp_path, monkeypatch):
    head.save(tmp_path / "data/a.nii", head.clean)
    shipped = ModelFile.load(SHIPPED / "default.rnet", "compact")
    replace(shipped, runs=shipped.runs[:1]).save(tmp_path / "earlier.rnet")
    with monkeypatch.context() as patch:
        for module in ("fine_tuning.tune", "run"):
            patch.setattr(f"riciannet.training.{module}.find_model", lambda _: tmp_path / "earlier.rnet")
        command(*tune, "--minutes", 0.001, "--no-export")
    command(*tune, "--minutes", 0.001)
    assert ModelFile.load(tmp_path / "run/model.rnet", "compact").runs[:-1] == shipped.runs[:1]


def test_the_error_found_from_repeats_is_the_true_one(head):
    scan = LabScan("", repeats(head).T, 1.0)
    pair = next(pair_up(scan, Workers()))
    image, where = pair.denoised(load_method("default"), True, Workers()), pair.trusted & pair.tissue
    true_error = np.square(image - expected_magnitude(head.clean, head.sigma, 1).T / pair.volume.peak)[where].sum()
    assert pair.error(image) == pytest.approx(true_error, rel=0.15)


@pytest.mark.parametrize("shift", [0.4, 2.5])
def test_alignment_undoes_motion_and_gain_without_blur(head, shift):
    volume = np.pad(ndimage.gaussian_filter(head.clean.T, 0.7) / 255, ((0, 0), (8, 8), (8, 8)), "linear_ramp")
    moved = 0.1 + 1.3 * ndimage.shift(volume, (0, shift, -shift / 2), order=5)
    tissue = find_tissue(volume)
    assert np.abs(align(moved, volume, tissue) - volume)[:, 8:-8, 8:-8].max() < 0.02


def test_repeats_of_a_scan_stay_on_one_side_of_the_split(head, tmp_path):
    for subject in range(6):
        for run in (1, 2):
            head.save(tmp_path / f"sub-{subject}/sub-{subject}_run-{run}_T1w.nii", head.noisy + subject)
    scans, held_out = load_lab_scans(tmp_path)
    assert [[round(scan.volumes.min()) for scan in group] for group in (scans, held_out)] == [[1, 2, 3, 4], [5, 0]]
    assert {len(scan.volumes) for scan in scans + held_out} == {2}


def test_chosen_scans_are_held_out_even_if_they_are_there_twice(head, tmp_path):
    for name, offset in {"a.nii": 0, "a.nii.gz": 0, "b.nii": 1, "validation/b.nii": 1}.items():
        head.save(tmp_path / name, head.clean + offset)
    assert [[scan.volumes.min() for scan in group] for group in load_lab_scans(tmp_path)] == [[0], [1]]


def test_a_lone_scan_gives_up_its_middle_slices(head, tmp_path):
    scans, (middle,) = load_lab_scans(head.save(tmp_path / "scan.nii", repeats(head) * 0 + np.arange(1, 21)[:, None]))
    assert set(middle.volumes.flat) == {9, 10, 11, 12}
    assert {value for scan in scans for value in scan.volumes.flat} == {*range(1, 9), *range(13, 21)}


BAD_FOLDERS = {
    "not repeats": lambda head: {"echoes": np.stack([head.noisy, (260 - head.noisy).clip(1) * head.tissue], -1)},
    "copies": lambda head: {"twice": np.stack([head.noisy] * 2, -1)},
    "all be clean or all be repeated": lambda head: {"a": repeats(head), "b": head.clean},
    "too much for a clean scan": lambda head: {"noisy": add_noise(head.clean, 25)},
    "another shape": lambda head: {"a_run-1": head.noisy, "a_run-2": head.noisy[1:]},
    "at least 3 slices": lambda head: {"thin": repeats(head)[:, :, :2]},
    "not a magnitude": lambda head: {"signed": head.noisy - 100},
    "empty": lambda head: {"a": 0 * head.clean},
}


@pytest.mark.parametrize("cause", BAD_FOLDERS)
def test_unfit_scans_are_refused(refusal, tune, head, tmp_path, cause):
    for name, voxels in BAD_FOLDERS[cause](head).items():
        head.save(tmp_path / f"data/{name}.nii", voxels)
    assert cause in refusal(*tune, "--quiet")
    assert not (tmp_path / "run").exists()


def test_diffusion_directions_are_not_repeats(head, tmp_path):
    head.save(tmp_path / "dwi.nii", repeats(head))
    np.savetxt(tmp_path / "dwi.bval", [[1000] * 3])
    np.savetxt(tmp_path / "dwi.bvec", np.eye(3))
    with pytest.raises(InputError, match="diffusion weighting"):
        load_lab_scans(tmp_path)
