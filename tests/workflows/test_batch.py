import csv
import hashlib
import json
import os
import signal
import subprocess
import time

import nibabel as nib
import numpy as np
import pytest
from distributed import Client, LocalCluster

from riciannet import __version__, denoise
from riciannet.cli import main
from riciannet.runtime import graph
from riciannet.runtime.workers import usable_cores
from riciannet.workflows import single


def summary(folder):
    with (folder / "riciannet-summary.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def batch(tmp_path):
    """Run a batch into out/, and return the exit code and each input's status."""

    def run(*arguments):
        code = main(["denoise", "-o", str(tmp_path / "out"), "--method", "fast", *map(str, arguments)])
        return code, [row["status"] for row in summary(tmp_path / "out")]

    return run


def test_provenance_describes_the_output_and_names_no_input(command, head, tmp_path):
    source, mask = head.save(tmp_path / "Doe/Doe.nii"), head.save(tmp_path / "Doe/mask.nii", head.tissue.astype("u1"))
    command("denoise", source, "-o", tmp_path / "a.nii", "--mask", mask, "--keep-bias")
    text = (tmp_path / "a.nii.riciannet.json").read_text()
    record = json.loads(text)["RicianNet"]
    digests = [hashlib.sha256(path.read_bytes()).hexdigest() for path in (source, mask, tmp_path / "a.nii")]
    assert [record["input_sha256"], record["settings"]["mask"]["sha256"], record["outputs_sha256"]["a.nii"]] == digests
    assert record["version"] == __version__ and len(record["model_sha256"]) == 64 and record["settings"]["keep_bias"]
    assert record["scans"][0]["noise"][0]["sigma"] == pytest.approx(head.sigma, rel=0.05) and "Doe" not in text


def test_the_other_volumes_of_a_mixed_series_are_kept_and_listed(command, head, tmp_path):
    source = head.save(tmp_path / "a.nii", np.stack([head.noisy, head.noisy - 150], -1))
    assert "unchanged volume 1: not a magnitude" in command("denoise", source, "-o", tmp_path / "b.nii").err
    series = nib.load(tmp_path / "b.nii").get_fdata()
    assert head.error(series[..., 0]) < 0.5 and np.array_equal(series[..., 1], head.noisy - 150)


def test_a_bad_file_stops_no_other_and_equal_names_stay_apart(program, head, tmp_path):
    sources = [head.save(tmp_path / name, head.noisy * gain) for name, gain in (("a/t1.nii", 1), ("b/T1.nii", 2))]
    (tmp_path / "=bad.nii").write_text("nonsense")
    arguments = [program("riciannet"), "denoise", sources[0], "=bad.nii", sources[1], "-o", "out", "--residual", "res"]
    run = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 2 and run.stderr.splitlines()[-1] == "2 denoised, 1 failed"
    first, bad, second = summary(tmp_path / "out")
    assert (bad["input"], bad["status"]) == ("'=bad.nii", "failed") and "header" in bad["message"]
    assert float(second["sigma"]) == pytest.approx(2 * head.sigma, rel=0.05) and float(first["snr"]) > 5
    for source, name in zip(sources, ("a_t1", "b_T1"), strict=True):
        assert np.array_equal(nib.load(tmp_path / f"out/{name}.nii").get_fdata(), denoise(nib.load(source)).get_fdata())
        assert (tmp_path / f"res/{name}_residual.nii").exists()


def test_a_rerun_skips_only_what_matches(batch, head, tmp_path, monkeypatch):
    sources = [head.save(tmp_path / f"{name}.nii") for name in "abcd"]
    assert batch(*sources) == (0, ["denoised"] * 4)
    with monkeypatch.context() as patch:
        patch.setattr(single, "analyse", pytest.fail)
        assert batch(*sources) == (0, ["up to date"] * 4) and all(row["sigma"] for row in summary(tmp_path / "out"))
        for change in (["--keep-bias"], ["--method", "default"], ["--sigma", 3]):
            assert batch(*sources, *change) == (2, ["failed"] * 4)
    head.save(sources[0], head.noisy + 1)
    (tmp_path / "out/b.nii").unlink()
    (tmp_path / "out/c.nii").write_text("edited by hand")
    assert batch(*sources) == (2, ["failed", "denoised", "failed", "up to date"])
    assert (tmp_path / "out/c.nii").read_text() == "edited by hand"
    assert batch(*sources, "--force") == (0, ["denoised"] * 4)
    assert batch(*sources, "--noise-map", tmp_path / "out") == (0, ["denoised"] * 4)


def test_format_sets_the_suffix_and_no_output_is_an_input(command, refusal, head, tmp_path):
    sources = [head.save(tmp_path / "a.nii"), head.save(tmp_path / "out/b.nii")]
    assert "cannot be an input" in refusal("denoise", *sources, "-o", tmp_path / "out", "--force")
    assert "a folder is needed" in refusal("denoise", *sources, "-o", tmp_path / "c.nii")
    command("denoise", *sources, "-o", tmp_path / "out", "--format", "mgz", "--method", "fast")
    assert sorted(path.name for path in tmp_path.glob("out/*.mgz")) == ["a.mgz", "b.mgz"]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.mark.parametrize("interrupt", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_only_whole_outputs(program, head, tmp_path, interrupt):
    sources = [head.save(tmp_path / f"{number}.nii") for number in range(60)]
    with subprocess.Popen(
        [program("riciannet"), "denoise", *sources, "-o", tmp_path / "out"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        wait_for(lambda: any(tmp_path.glob("out/*.nii")))
        process.send_signal(interrupt)
        assert process.stderr.read() == b"riciannet: interrupted\n" and process.wait() == 130
    images = list(tmp_path.glob("out/*.nii"))
    assert len(list((tmp_path / "out").iterdir())) == 2 * len(images) < 120
    assert all(nib.load(path).get_fdata().any() for path in images)


def test_a_cluster_finishes_although_a_worker_is_killed(program, head, tmp_path):
    names = [head.save(tmp_path / f"{number}.nii").name for number in range(24)]
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        workers = list(client.run(os.getpid).values())
        arguments = [program("riciannet"), "denoise", *names, "-o", "out", "--scheduler", cluster.scheduler_address]
        with subprocess.Popen(arguments, cwd=tmp_path) as process:
            wait_for(lambda: len(list(tmp_path.glob("out/*.nii"))) >= 4)
            os.kill(workers[0], signal.SIGKILL)
            assert len(list(tmp_path.glob("out/*.nii"))) < len(names)
            assert process.wait(180) == 0
    wanted = denoise(nib.load(tmp_path / names[0])).get_fdata()
    assert all(np.array_equal(nib.load(tmp_path / "out" / name).get_fdata(), wanted) for name in names)
    assert len(summary(tmp_path / "out")) == len(names) and not list(tmp_path.glob("out/.*"))


@pytest.mark.parametrize("providers", [["CPUExecutionProvider"], ["CUDAExecutionProvider", "CPUExecutionProvider"]])
def test_cuda_never_falls_back_to_the_cpu_in_silence(refusal, scan, tmp_path, monkeypatch, providers):
    if "CUDAExecutionProvider" in graph.onnxruntime.get_available_providers():
        pytest.skip("this ONNX Runtime has CUDA")
    monkeypatch.setattr(graph.onnxruntime, "get_available_providers", lambda: providers)
    monkeypatch.setattr(graph.onnxruntime, "preload_dlls", lambda: None)
    assert "onnxruntime-gpu" in refusal("denoise", scan, "-o", tmp_path / "a.nii", "--device", "cuda")


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_threads_follow_the_cores_that_the_process_may_use():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert usable_cores() == 1
    finally:
        os.sched_setaffinity(0, allowed)
