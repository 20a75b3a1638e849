import csv
import hashlib
import json
import ntpath
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
from distributed import Client, LocalCluster

from riciannet import __version__, denoise
from riciannet.cli import main
from riciannet.runtime import graph
from riciannet.runtime.workers import usable_cores
from riciannet.workflows import names, provenance, work
from riciannet.workflows.jobs import Job
from riciannet.workflows.report import write_index

STORED = Path(__file__).with_name("format_1")  # a batch of the first release; never regenerate it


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
        patch.setattr(work, "analyse", pytest.fail)
        assert batch(*sources) == (0, ["up to date"] * 4) and all(row["sigma"] for row in summary(tmp_path / "out"))
        for change in (["--keep-bias"], ["--method", "default"], ["--sigma", 3]):
            assert batch(*sources, *change)[0] == 2
    head.save(sources[0], head.noisy + 1)
    (tmp_path / "out/b.nii").unlink()
    (tmp_path / "out/c.nii").write_text("edited by hand")
    assert batch(*sources) == (2, ["failed", "denoised", "failed", "up to date"])
    assert (tmp_path / "out/c.nii").read_text() == "edited by hand"
    assert batch(*sources, "--force") == (0, ["denoised"] * 4)
    assert batch(*sources, "--noise-map", tmp_path / "out") == (0, ["denoised"] * 4)


def test_a_rerun_follows_a_changed_sidecar(batch, head, tmp_path):
    sources = [head.save(tmp_path / f"{name}.nii", head.noisy[..., 8:11]) for name in "ab"]
    for angle, statuses in ((8, ["denoised", "denoised"]), (9, ["denoised", "up to date"])):
        (tmp_path / "a.json").write_text(json.dumps({"FlipAngle": angle}))
        assert batch(*sources) == (0, statuses)
        assert json.loads((tmp_path / "out/a.json").read_text()) == {"FlipAngle": angle}


def test_a_refused_run_leaves_results_summary_and_index_as_they_were(batch, head, tmp_path):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    *sources, new = (head.save(tmp_path / f"{name}.nii", head.noisy[..., 8:11]) for name in "abc")
    report = "--report", tmp_path / "qc.html"
    batch(*sources, *report)
    before, (first, _) = contents(), summary(tmp_path / "out")
    for mistake in (["--keep-bias", "--residual", tmp_path / "new"], ["--force", "--mask", tmp_path / "qc.html"]):
        assert batch(*sources, *report, *mistake)[0] == 2 and contents() == before
    assert batch(*sources, new, *report, "--keep-bias") == (2, ["failed", "failed", "denoised"])
    assert summary(tmp_path / "out")[0]["sigma"] == first["sigma"]
    assert "qc_scans/a.nii.html" in (tmp_path / "qc.html").read_text()


def test_a_bug_is_not_passed_off_as_bad_input(batch, head, tmp_path, monkeypatch, capsys):
    sources = [head.save(tmp_path / f"{name}.nii") for name in "ab"]
    for step in ("analyse", "write_scan"):
        with monkeypatch.context() as patch:
            patch.setattr(work, step, lambda *_, **__: int("our own fault"))
            with pytest.raises(ValueError, match="our own fault") as raised:
                main(["denoise", str(sources[0]), "-o", str(tmp_path / "one.nii"), "--method", "fast"])
            assert raised.type is ValueError and batch(*sources) == (1, ["failed"] * 2)
            assert "internal error" in summary(tmp_path / "out")[0]["message"]
            assert "Traceback" in capsys.readouterr().err


def test_a_loop_of_links_fails_only_itself(batch, scan, tmp_path):
    (tmp_path / "loop.nii").symlink_to("loop.nii")
    (tmp_path / "link.nii.gz").symlink_to(scan)
    assert batch(tmp_path / "loop.nii", tmp_path / "link.nii.gz") == (2, ["failed", "denoised"])


def test_a_record_of_format_1_is_understood(batch, tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    stored = json.loads((tmp_path / "out/volume.npy.riciannet.json").read_text())["RicianNet"]
    monkeypatch.setattr(provenance, "load_estimator", lambda *_: SimpleNamespace(digest=stored["estimator_sha256"]))
    monkeypatch.setattr(provenance, "load_method", lambda *_: SimpleNamespace(digest=stored["model_sha256"]))
    monkeypatch.setattr(work, "analyse", pytest.fail)
    arguments = tmp_path / "volume.npy", tmp_path / "series.npy", "--sigma", 12
    assert batch(*arguments)[0] == 2  # the series was denoised volume by volume
    assert batch(*arguments, "--separately") == (0, ["up to date"] * 2)
    assert float(summary(tmp_path / "out")[0]["snr"]) == pytest.approx(stored["scans"][0]["noise"][0]["snr"], 1e-5)


def test_a_record_of_format_1_keeps_its_share_of_marked_tissue(tmp_path):
    path = tmp_path / "volume.npy.riciannet.json"
    path.write_text((STORED / "out" / path.name).read_text().replace('"structure": null', '"structure": 0.25'))
    job = Job(STORED / "volume.npy", {"image": tmp_path / "volume.npy"})
    (scan,) = provenance.Record(path, job).stored["scans"]
    assert scan.verdict == {"marked": 0.25}
    write_index([scan], tmp_path, tmp_path / "index.html")
    assert "not checked" in (tmp_path / "index.html").read_text()


def test_a_later_run_clears_the_drafts_of_a_killed_one_but_not_of_a_live_one(command, scan, tmp_path):
    holder = "import pathlib, sys; from riciannet.drafts import draft_folder\n"
    holder += "with draft_folder(pathlib.Path(sys.argv[1])) as folder: print(folder, flush=True); input()"
    arguments = "denoise", scan, "-o", tmp_path / "a.nii", "--method", "fast", "--force"
    recent, old, mine = (tmp_path / f".riciannet-{name}" for name in ("12345678", "abcdefgh", "notes"))
    for folder in (recent, old, mine):  # as another machine leaves them, whose locks may not show here
        folder.mkdir()
        os.utime(folder, None if folder is recent else (0, 0))
    with subprocess.Popen([sys.executable, "-c", holder, tmp_path], stdin=-1, stdout=-1, text=True) as process:
        drafts = Path(process.stdout.readline().strip())
        os.utime(drafts, (0, 0))
        command(*arguments)
        assert drafts.exists()
        os.utime(drafts)
        process.kill()
    command(*arguments)
    assert set(tmp_path.glob(".*")) == {recent, mine}


def test_a_path_on_another_drive_stays_absolute(monkeypatch):
    monkeypatch.setattr(names, "os", SimpleNamespace(path=ntpath))
    assert names.relative_path(PureWindowsPath("D:/maps/a.nii"), PureWindowsPath("C:/out")) == "D:/maps/a.nii"
    assert names.relative_path(PureWindowsPath("C:/maps/a.nii"), PureWindowsPath("C:/out")) == "../maps/a.nii"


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
