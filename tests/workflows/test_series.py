"""Series that arrive in pieces, and their phase."""

import json
from contextlib import nullcontext

import nibabel as nib
import numpy as np
import pytest

from riciannet import analyse
from riciannet.cli import common, main
from riciannet.io import find_entries

SIGMA = 12


def voxels(path):
    return nib.load(path).get_fdata(dtype=np.float32)


def record(path):
    return json.loads(path.with_name(path.name + ".riciannet.json").read_text())["RicianNet"]


class Echoes:
    """Three complex echoes of a thin slab."""

    def __init__(self, head):
        clean = head.clean[..., 8:12, None] * [1, 0.7, 0.4]
        self.truth = clean * np.exp(1j * np.linspace(-2, 2, len(clean))[:, None, None, None] * [1, 2, 3])
        self.values = (self.truth + np.random.default_rng(0).normal(0, SIGMA, (*clean.shape, 2)) @ [1, 1j]).astype("c8")
        self.magnitude, self.phase, self.tissue = np.abs(self.values), np.angle(self.values), clean > 30
        self.affine = head.affine

    def image(self, values):
        return nib.Nifti1Image(values, self.affine)

    def wanted(self, phase=True, **options):
        result = analyse(self.image(self.magnitude), phase=self.phase if phase else None, method="fast", **options)
        return result.image.get_fdata(), result.phase and result.phase.get_fdata()

    def phase_error(self, phase):
        return np.angle(np.exp(1j * phase) * self.truth.conj())[self.tissue].std()


@pytest.fixture(scope="module")
def echoes(head):
    return Echoes(head)


@pytest.fixture
def run(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: command(*line.split(), "--method", "fast")


@pytest.fixture
def files(head, echoes, tmp_path):
    """m.nii and p.nii, and their echoes as m0.nii to p2.nii."""
    for name, values in (("m", echoes.magnitude), ("p", echoes.phase)):
        head.save(tmp_path / f"{name}.nii", values)
        for echo in range(3):
            head.save(tmp_path / f"{name}{echo}.nii", values[..., echo])


def gathered(folder, pattern):
    return np.stack([voxels(folder / pattern.format(echo)) for echo in range(3)], -1)


@pytest.mark.parametrize(
    "flags, options",
    [
        ("", {}),
        ("--separately --strength 0.6", {"separately": True, "strength": 0.6}),
        ("--sigma 9,12,15 --noise-model 4", {"sigma": [9, 12, 15], "noise_model": 4}),
        ("--noise-model Gaussian", {"noise_model": "gaussian"}),
    ],
)
def test_flags_reach_the_library_and_the_record(run, files, echoes, tmp_path, flags, options):
    run(f"denoise m.nii -o out.nii {flags}")
    assert np.array_equal(voxels(tmp_path / "out.nii"), echoes.wanted(False, **options)[0])
    assert options.items() <= record(tmp_path / "out.nii")["settings"].items()


def test_a_phase_is_used_and_comes_back_in_its_own_units(run, files, head, echoes, tmp_path):
    run("denoise m.nii --phase p.nii -o out.nii --phase-out phase.nii --report page.html")
    for name, wanted in zip(("out.nii", "phase.nii"), echoes.wanted(), strict=True):
        assert np.array_equal(voxels(tmp_path / name), wanted)
    assert len(record(tmp_path / "out.nii")["settings"]["phase"]["sha256"]) == 64
    head.save(tmp_path / "levels.nii", (echoes.phase / np.pi * 4096).astype("i2"))
    run("denoise m.nii --phase levels.nii -o out.nii --phase-out phase.nii --force")
    assert echoes.phase_error(voxels(tmp_path / "phase.nii") * np.pi / 4096) < 0.7 * echoes.phase_error(echoes.phase)


def test_a_complex_image_brings_its_own_phase(run, head, echoes, tmp_path):
    head.save(tmp_path / "c.nii", echoes.values)
    run("denoise c.nii -o out.nii --phase-out phase.nii")
    assert nib.load(tmp_path / "out.nii").get_data_dtype() == np.float32
    for name, wanted in zip(("out.nii", "phase.nii"), echoes.wanted(), strict=True):
        assert np.array_equal(voxels(tmp_path / name), wanted)


def test_together_gives_each_input_its_share_in_its_own_axis_order(run, files, echoes, tmp_path):
    turn = [[1, -1], [0, 1], [2, 1]]
    turned = echoes.image(echoes.magnitude[..., 1]).as_reoriented(turn)
    turned.to_filename(tmp_path / "m1.nii")
    line = "denoise m0.nii m1.nii m2.nii --together -o out --residual out --sigma 11,12,13 --report qc.html"
    run(line)
    wanted = echoes.wanted(False, sigma=[11, 12, 13])[0]
    for echo, image in enumerate(echoes.image(wanted[..., echo]) for echo in range(3)):
        own = (image.as_reoriented(turn) if echo == 1 else image).get_fdata()
        np.testing.assert_allclose(voxels(tmp_path / f"out/m{echo}.nii"), own, atol=0.01)
        residual = voxels(tmp_path / f"out/m{echo}_residual.nii")
        np.testing.assert_allclose(residual, voxels(tmp_path / f"m{echo}.nii") - own, atol=0.01)
    assert run(line).err == "3 up to date\n"
    (tmp_path / "out/m2.nii").unlink()
    assert run(line).err == "3 denoised\n"


@pytest.mark.parametrize("line", ["m.nii -o a.nii --phase p.nii", "m0.nii m1.nii --together -o b", "m.nii m0.nii -o c"])
def test_the_progress_bar_moves_in_steps_and_ends_full(run, files, monkeypatch, line):
    steps = []
    monkeypatch.setattr(common, "progress_bar", lambda _: nullcontext(steps.append))
    run(f"denoise {line}")
    assert sum(steps) == pytest.approx(1) and np.count_nonzero(steps) > 1 and min(steps) >= 0


def test_together_takes_a_phase_for_each_input(run, files, echoes, tmp_path):
    run("denoise m0.nii m1.nii m2.nii --phase p0.nii p1.nii p2.nii --together -o out --phase-out out")
    for pattern, wanted in zip(("m{}.nii", "m{}_phase.nii"), echoes.wanted(), strict=True):
        np.testing.assert_allclose(gathered(tmp_path / "out", pattern)[echoes.tissue], wanted[echoes.tissue], atol=0.01)


@pytest.mark.parametrize(
    "line, cause",
    [
        ("m0.nii m1.nii --phase p0.nii -o out", "a file for each input"),
        ("m.nii --phase p0.nii -o out.nii", "p0.nii: it has 1 volumes, and the image 3"),
        ("m0.nii --phase small.nii -o out.nii", "small.nii: its shape"),
        ("m0.nii --phase line.nii -o out.nii", "line.nii: its shape"),
        ("m0.nii small.nii --together -o out", "small.nii: its shape"),
        ("m.nii --phase m.nii -o out.nii", "m.nii: it is given as the phase"),
        ("m0.nii --phase p_part-imag_T1w.nii -o out.nii", "T1w.nii: it is given as the phase"),
        ("m0.nii m1.nii --together --separately -o out", "give one of them"),
        ("m.nii --phase-out phase.nii -o out.nii", "no phase to write"),
        ("m.nii --phase p.nii --phase-out p.nii -o out.nii --force", "cannot be an input"),
        ("m.nii --sigma 1,2 -o out.nii", "2 numbers for 3 volumes"),
        ("m.nii --noise-model 999 -o out.nii", "coils"),
        ("m.nii --estimator p.nii -o out.nii", "p.nii"),
    ],
)
def test_pieces_that_do_not_fit_are_named_and_no_image_is_written(
    files, head, tmp_path, monkeypatch, capsys, line, cause
):
    monkeypatch.chdir(tmp_path)
    head.save(tmp_path / "small.nii", head.noisy[1:])
    head.save(tmp_path / "line.nii", head.noisy[:, 30, 10])
    (tmp_path / "p1.nii").rename(tmp_path / "p_part-imag_T1w.nii")
    before = {path: path.read_bytes() for path in tmp_path.glob("*.nii")}
    assert main(["denoise", *line.split(), "--quiet"]) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert cause in message and {path: path.read_bytes() for path in tmp_path.rglob("*.nii")} == before


def test_dicom_echoes_and_their_phase_are_joined_by_themselves(run, echoes, dicom_series, tmp_path):
    for echo in range(3):
        timing = {"EchoTime": 5 * (echo + 1), "EchoNumbers": echo + 1, "AcquisitionTime": "101010"}
        dicom_series(tmp_path / "in", echoes.magnitude[..., echo].round(), 1, **timing)
        levels = np.floor((echoes.phase[..., echo] / np.pi + 1) * 2048) % 4096
        scaling = {"ImageType": ["ORIGINAL", "PRIMARY", "P"], "RescaleSlope": 2, "RescaleIntercept": -4096}
        dicom_series(tmp_path / "in", levels, 2, **timing, **scaling)

    def stacked(folder, part):
        entries = [entry for entry in find_entries(tmp_path / folder) if entry.label.part == part]
        entries.sort(key=lambda entry: entry.label.echo_time)
        return np.stack([entry.load().voxels for entry in entries], -1)

    assert run("denoise in -o out").err == "6 denoised\n"
    magnitude, phase = stacked("in", "magnitude"), stacked("in", "phase")
    wanted = analyse(
        nib.Nifti1Image(magnitude, find_entries(tmp_path / "in")[0].load().affine), phase=phase, method="fast"
    )
    np.testing.assert_allclose(stacked("out", "magnitude"), wanted.image.get_fdata(), atol=0.51)
    np.testing.assert_allclose(stacked("out", "phase"), wanted.phase.get_fdata(), atol=2)
    assert run("denoise in -o apart --separately").err.endswith("3 denoised, 3 skipped\n")


@pytest.mark.parametrize("entity, parts", [("echo", ("mag", "phase")), ("inv", ("real", "imag")), ("flip", ("mag",))])
def test_bids_files_of_one_series_are_joined_by_themselves(run, head, echoes, tmp_path, entity, parts):
    values = {"mag": echoes.magnitude, "phase": echoes.phase, "real": echoes.values.real, "imag": echoes.values.imag}
    for part in parts:
        for echo in range(3):
            name = f"raw/sub-1/anat/sub-1_{entity}-{echo}_part-{part}_T2starw.nii"
            head.save(tmp_path / name, values[part][..., echo])
    head.save(tmp_path / "raw/sub-1/anat/sub-1_run-2_T2starw.nii", echoes.magnitude[..., 0])
    (tmp_path / "raw/dataset_description.json").write_text("{}")
    assert run("bids raw out participant").err == f"{3 * len(parts) + 1} denoised\n"
    magnitude, phase = echoes.wanted(len(parts) == 2)
    wanted = {"mag": magnitude, "phase": phase}
    if "real" in parts:
        wanted = {"real": magnitude * np.cos(phase), "imag": magnitude * np.sin(phase)}
    for part in parts:
        found = gathered(tmp_path / "out/sub-1/anat", f"sub-1_{entity}-{{}}_part-{part}_desc-denoised_T2starw.nii.gz")
        np.testing.assert_allclose(
            found[echoes.tissue], wanted[part][echoes.tissue], atol=1 if "real" in parts else 0.02
        )
    assert run("bids raw out participant").err == f"{3 * len(parts) + 1} up to date\n"
