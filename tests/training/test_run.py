import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch

from riciannet import denoise, estimate_noise
from riciannet.networks.quantisation import set_mode
from riciannet.noise.estimator import load_estimator
from riciannet.runtime.graph import Graph
from riciannet.runtime.model_file import SHIPPED, ModelFile, current_name
from riciannet.runtime.workers import Workers
from riciannet.training import loop, narrowing
from riciannet.training.checkpoint import Checkpoint
from riciannet.training.export import export_model
from riciannet.training.recipe import parse_recipe
from riciannet.training.tasks import build_task
from riciannet.training.weights import load_weights
from riciannet.volume import Volume

STORED = Path(__file__).with_name("format_1")  # a short run on the phantom; never regenerate it
STORED_NON_LOCAL = STORED.with_name("format_1_non_local")  # likewise
SMALL = """network = "compact"
stages = [{ channels = 8, blocks = 1 }, { channels = 8, blocks = 1 }]
credits = ["A phantom"]
samples = { size = 16, reuse = 2 }
"""
PROGRESSIVE = SMALL + "phases = [{ stages = 1, steps = 6, batch = 1 }, { steps = 14, batch = 1 }]"


@pytest.fixture
def arguments(head, tmp_path):
    head.save(tmp_path / "data/train/head.nii.gz", head.clean)
    head.save(tmp_path / "data/train/head_labels.nii.gz", (head.clean // 50).astype("u1"))
    head.save(tmp_path / "data/validation/other.nii.gz", head.clean[::-1])
    head.save(tmp_path / "data/benchmark/unseen.nii.gz", head.clean)

    def build(recipe, folder="run", data="data"):
        (tmp_path / "recipe.toml").write_text(recipe)
        return ["train", tmp_path / "recipe.toml", "--data", tmp_path / data, "-o", tmp_path / folder, "--threads", "1"]

    return build


def state(folder):
    return Checkpoint.load(folder / "checkpoint.pt")


def test_a_run_learns_and_gives_a_model_and_curves(command, arguments, head, tmp_path):
    command(*arguments(SMALL + "phases = [{ stages = 1, steps = 1 }, { steps = 150, batch = 2 }]"))
    first, *_, last = state(tmp_path / "run").curves
    assert last["score"] > first["score"] + 0.3
    assert (tmp_path / "run/curves.png").read_bytes().startswith(b"\x89PNG")
    model = ModelFile.load(tmp_path / "run/model.rnet", "compact")
    assert model.credits == ["A phantom"] and model.runs[0]["images"] == ["head", "head_labels"]
    assert head.error(denoise(head.noisy, method=tmp_path / "run/model.rnet")) < 0.7


def test_the_first_phase_trains_only_the_first_stage(command, arguments, tmp_path):
    command(*arguments(SMALL + "phases = [{ stages = 1, steps = 3 }]"), "--no-export")
    weights = state(tmp_path / "run").weights
    assert weights["stages.0.gain.weight"].any() and not weights["stages.1.gain.weight"].any()


def test_a_killed_run_resumes_to_the_same_weights(command, arguments, tmp_path, monkeypatch):
    command(*arguments(PROGRESSIVE, "unbroken"), "--no-export")
    step = loop.Trainer._step

    def die(trainer, *others):
        if trainer.state.step == 17:
            raise SystemExit
        step(trainer, *others)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(loop.Trainer, "_step", die)
        patch.setattr(loop, "_SECONDS_PER_CHECKPOINT", 0)
        patch.setattr(loop, "_VALIDATION_BATCHES", 1)
        command(*arguments(PROGRESSIVE), "--no-export")
    assert state(tmp_path / "run").step == 17
    command(*arguments(PROGRESSIVE), "--no-export")
    torch.testing.assert_close(state(tmp_path / "run").weights, state(tmp_path / "unbroken").weights, rtol=0, atol=0)


def test_a_run_stops_at_the_given_time(command, arguments, tmp_path, monkeypatch):
    clock = iter(range(10**6))
    monkeypatch.setattr(time, "monotonic", lambda: next(clock))
    command(*arguments(SMALL + "phases = [{ steps = 100000, batch = 1 }]"), "--minutes", 0.25, "--no-export")
    assert 0 < state(tmp_path / "run").step <= 15


@pytest.mark.parametrize("name, network", [("default", "compact"), ("estimator", "estimator")])
def test_a_shipped_model_survives_the_round_trip(command, arguments, head, tmp_path, name, network):
    shipped = ModelFile.load(SHIPPED / f"{name}.rnet", network)
    stages = ", ".join(
        f"{{ channels = {stage.channels}, blocks = {stage.blocks}, coarse_blocks = {stage.coarse_blocks}, "
        f"non_local = {str(stage.non_local).lower()} }}"
        for stage in parse_recipe(shipped.runs[-1]["recipe"]).stages
    )
    recipe = f'network = "{network}"\nstages = [{stages}]\nphases = [{{ steps = 1, learning_rate = 0, frozen = 1 }}]'
    command(*arguments(recipe + "\nsamples = { size = 24 }"), "--init", name)
    again = ModelFile.load(tmp_path / "run/model.rnet", network)
    for key, weight in shipped.weights.items():
        np.testing.assert_equal(again.weights[current_name(key)], weight)
    assert again.runs[:-1] == shipped.runs and again.credits == shipped.credits
    if name == "default":
        np.testing.assert_allclose(
            denoise(head.noisy, method=tmp_path / "run/model.rnet"), denoise(head.noisy), atol=1e-3
        )


@pytest.mark.parametrize("shape", [(2, 30, 18), (12, 10, 24)])
def test_the_shipped_graph_computes_what_torch_does(shape):
    model = ModelFile.load(SHIPPED / "default.rnet", "compact")
    network = build_task(parse_recipe({**model.runs[-1]["recipe"], "bfloat16": False})).network
    load_weights(network, {name: torch.tensor(array) for name, array in model.weights.items()})
    image = np.random.default_rng(0).random((1, 1, *shape), np.float32)
    inputs = {"image": image, "missing": image < 0.1, "sigma": 0 * image + 0.2, "spectrum": np.ones((1, 3, 4), "f4")}
    inputs |= {"coils": np.float32([2]), "thickness": np.float32([3]), "keep_bias": np.float32([0])}
    with torch.no_grad():
        exact = network.eval()(*map(torch.tensor, inputs.values()))
        set_mode(network, "round")
        rounded = network(*map(torch.tensor, inputs.values()))
    for name, stage in (("fast", 0), ("default", -1)):
        # One value that is rounded the other way redraws all later rounding errors, but not those of the weights.
        found = torch.tensor(Graph(model, name)(**inputs, signed=np.float32([0]))["result"])
        assert (found - rounded[stage]).abs().mean() < 0.75 * (exact[stage] - rounded[stage]).abs().mean() < 0.01


def test_continuing_a_model_skips_the_phase_of_the_first_stage(command, arguments, tmp_path):
    command(*arguments(PROGRESSIVE), "--init", STORED / "model.rnet", "--no-export")
    assert state(tmp_path / "run").step == 14


def test_a_non_local_stage_can_be_added_to_a_model_and_left_out_again(command, arguments, head, tmp_path):
    still = "phases = [{ steps = 1, learning_rate = 0 }]"
    grown = SMALL.replace("}]", "}, { channels = 4, blocks = 2, non_local = true }]")
    command(*arguments(grown + still, "grown"), "--init", STORED / "model.rnet")
    command(*arguments(SMALL + still, "cut"), "--init", tmp_path / "grown/model.rnet", "--no-export")
    before, after = (denoise(head.noisy, method=folder / "model.rnet") for folder in (STORED, tmp_path / "grown"))
    np.testing.assert_allclose(after, before, atol=0.02 * head.sigma)
    assert "stages.2.trust.weight" in state(tmp_path / "grown").weights
    cut, stored = state(tmp_path / "cut").weights, state(STORED).weights
    torch.testing.assert_close({name: cut[name] for name in stored}, stored)
    assert not any(name.startswith("stages.2") for name in cut)


def test_a_model_grows_without_changing_its_result(command, arguments, head, tmp_path):
    wider = SMALL.replace("{ channels = 8, blocks = 1 }]", "{ channels = 12, blocks = 3, coarse_blocks = 1 }]")
    command(*arguments(wider + "phases = [{ steps = 1, learning_rate = 0 }]"), "--init", STORED / "model.rnet")
    before, after = (denoise(head.noisy, method=folder / "model.rnet") for folder in (STORED, tmp_path / "run"))
    np.testing.assert_allclose(after, before, atol=0.05 * head.sigma)
    assert state(tmp_path / "run").weights["stages.1.coarse.down.weight"].shape[:2] == (12, 12)


def test_a_lower_rank_keeps_what_matters(command, arguments, head, tmp_path, monkeypatch):
    """Three of the eight channels matter here. They are mixed into all, beside others that carry much to no end."""
    monkeypatch.setattr(narrowing, "_BATCHES", 6)
    stored, draw = state(STORED), torch.Generator().manual_seed(0)
    mixing = torch.linalg.qr(torch.randn(8, 8, generator=draw)).Q
    across, within, mix = (f"stages.1.blocks.0.{name}.weight" for name in ("across", "within", "mix"))
    loud = stored.weights[across] * torch.tensor([1] * 3 + [9] * 5).view(-1, 1, 1, 1, 1)
    stored.weights[across] = torch.einsum("rm,mi...->ri...", mixing, loud)
    stored.weights[within] = torch.einsum("om...,rm->or...", 10 * stored.weights[within][:, :3], mixing[:, :3])
    stored.weights[mix] = torch.randn(stored.weights[mix].shape, generator=draw)
    export_model(stored, tmp_path / "wide.rnet")
    changes = []
    for rank in (3, 2):
        recipe = SMALL.replace(" }]", f", rank = {rank} }}]") + "phases = [{ steps = 1, learning_rate = 0 }]"
        command(*arguments(recipe, f"{rank}"), "--init", tmp_path / "wide.rnet", "--no-export")
        narrowed = state(tmp_path / f"{rank}")
        assert len(narrowed.weights[across]) == rank
        filters = [
            torch.einsum("om...,mid->oid...", one[within], one[across][..., 0, 0])
            for one in (stored.weights, narrowed.weights)
        ]
        changes.append(float((filters[1] - filters[0]).norm() / filters[0].norm()))
    assert changes[0] < 0.001 and changes[1] > 0.1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_replayed_steps_learn_what_launched_ones_do(command, arguments, tmp_path, monkeypatch):
    command(*arguments(PROGRESSIVE, "replayed"), "--device", "cuda", "--no-export")
    monkeypatch.setattr(loop, "Replay", lambda work: work)
    command(*arguments(PROGRESSIVE, "launched"), "--device", "cuda", "--no-export")
    replayed, launched = (state(tmp_path / name).curves[-1] for name in ("replayed", "launched"))
    assert replayed == pytest.approx(launched, abs=0.002)


def test_a_teacher_changes_what_is_learned(command, arguments, tmp_path):
    phases = "phases = [{ steps = 3, batch = 1 }]"
    command(*arguments(SMALL + phases, "alone"), "--no-export")
    command(*arguments(f'{SMALL}teacher = "default"\n{phases}', "taught"), "--no-export")
    alone, taught = (state(tmp_path / name).weights for name in ("alone", "taught"))
    assert alone.keys() == taught.keys()
    assert not torch.equal(alone["stages.1.gain.weight"], taught["stages.1.gain.weight"])


@pytest.mark.parametrize("failing, message", [(range(2, 5), None), (range(2, 99), "diverged at step 39")])
def test_steps_that_are_not_finite_are_counted_and_end_a_run_if_they_persist(
    command, refusal, arguments, tmp_path, monkeypatch, failing, message
):
    step = loop.Trainer._step

    def spoil(trainer, find_gradients, batch, rng):
        spoilt = batch._replace(noisy=batch.noisy * np.nan) if trainer.state.step in failing else batch
        step(trainer, find_gradients, spoilt, rng)

    monkeypatch.setattr(loop.Trainer, "_step", spoil)
    train = *arguments(SMALL + "phases = [{ steps = 41, batch = 2 }]"), "--no-export", "--quiet"
    if message:
        assert message in refusal(*train)
    else:
        command(*train)
        assert state(tmp_path / "run").skipped_steps == 3
        assert all(weight.isfinite().all() for weight in state(tmp_path / "run").weights.values())


@pytest.mark.parametrize("folder, error", [(STORED, 0.520), (STORED_NON_LOCAL, 0.516)])
def test_files_of_format_1_still_open_whole(command, arguments, head, tmp_path, folder, error):
    result = denoise(head.noisy, sigma=head.sigma, method=folder / "model.rnet")
    assert head.error(result) == pytest.approx(error, abs=0.005)
    shutil.copytree(folder, tmp_path / "run")
    longer = (folder / "recipe.toml").read_text().replace("batch = 1 }]", "batch = 1 }, { steps = 2, batch = 1 }]")
    command(*arguments(longer), "--no-export")
    assert state(folder).step < state(tmp_path / "run").step == 22


def test_an_estimator_of_format_1_runs_and_trains_on(command, arguments, head, tmp_path):
    stored = STORED_NON_LOCAL / "estimator.rnet"
    recipe = 'network = "estimator"\nstages = [{ channels = 8, blocks = 1 }]\nsamples = { size = 24 }\n'
    command(*arguments(recipe + "phases = [{ steps = 1, learning_rate = 0 }]"), "--init", stored)
    old, new = (
        load_estimator(path).survey(Volume.prepare(head.noisy.T, None, 1), Workers()).cells
        for path in (stored, tmp_path / "run/model.rnet")
    )
    np.testing.assert_allclose(new, old, atol=1e-4)
    assert 0.5 < np.median(estimate_noise(head.noisy, estimator=stored)) / head.sigma < 2  # it had 30 steps


def test_another_network_is_not_resumed_or_continued(command, refusal, arguments):
    assert "must be this model's" in refusal(*arguments(PROGRESSIVE), "--init", "default")
    command(*arguments(SMALL + "phases = [{ steps = 1 }]"), "--no-export", "--quiet")
    assert "another network" in refusal(*arguments(PROGRESSIVE.replace("channels = 8", "channels = 4")))


def test_two_processes_train_from_a_packed_file_with_only_torch_and_numpy(command, arguments, tmp_path):
    command("pack", tmp_path / "data", "-o", tmp_path / "data.npz")
    (tmp_path / "bare.py").write_text(
        "import sys\n"
        "sys.modules.update(dict.fromkeys(['nibabel', 'onnx', 'onnxruntime', 'scipy', 'matplotlib', 'tqdm']))\n"
        "from riciannet.cli import main\n"
        "sys.exit(main())"
    )
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    train = [*arguments(PROGRESSIVE, data="data.npz"), "--no-export"]
    subprocess.run([*torchrun, "--nproc-per-node=2", tmp_path / "bare.py", *train], check=True, timeout=120)
    command(*arguments(PROGRESSIVE, "alone"), "--no-export")
    together, alone = state(tmp_path / "run"), state(tmp_path / "alone")
    assert together.step == alone.step == 20
    assert not torch.equal(together.weights["stages.1.gain.weight"], alone.weights["stages.1.gain.weight"])
