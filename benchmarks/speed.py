"""Time and quality beside DIPY's nlmeans: python benchmarks/speed.py

The head is BrainWeb's T1 if DATA is set, and otherwise a phantom of the same size.
"""

import tempfile
from functools import partial
from pathlib import Path

import data
import numpy as np
from dipy.denoise.nlmeans import nlmeans
from measure import COMMAND, HEAD_SHAPE, SIGMA, TINY, best_time, noisy_phantom, run_command, run_program, save
from publish import publish_table

from riciannet import denoise
from riciannet.evaluation.metrics import psnr
from riciannet.physics.phantom import head_phantom
from riciannet.physics.simulation import add_noise

METHODS = "default", "fast"


def beside_dipy(head, folder):
    middle, rows, peers = head.shape[2] // 2, [], []
    for clean in (head, head[:, :, middle - 12 : middle + 12], head[:, :, middle : middle + 1]):
        noisy, repeats = add_noise(clean, SIGMA), 2 if clean is head else 5
        runs = [partial(nlmeans, noisy, SIGMA), *(partial(denoise, noisy, method=method) for method in METHODS)]
        results = [best_time(work, repeats) for work in runs]
        peers.append(results[0][0])
        cells = (
            f"{seconds:.3g} s ({seconds / peers[-1]:.2f}), {psnr(image, clean, 255, clean > 10):.2f} dB"
            for seconds, image in results
        )
        rows.append(["×".join(map(str, clean.shape)), *cells])
    scan = save(add_noise(head, SIGMA), folder / "head.nii.gz")
    costs = [run_command("denoise", scan, "-o", folder / f"{method}.nii.gz", "--method", method) for method in METHODS]
    cells = (f"{seconds:.3g} s ({seconds / peers[0]:.2f}), {megabytes:.0f} MB" for seconds, megabytes in costs)
    rows.append(["the command, `.nii.gz` to `.nii.gz`", "", *cells])
    publish_table("benchmarks.md", "speed", ["Input", "DIPY, told σ", *(f"`{name}`" for name in METHODS)], rows)


def other_commands(folder):
    image = noisy_phantom(HEAD_SHAPE if TINY else (176, 200, 72))
    (folder / "bids/sub-1/anat").mkdir(parents=True)
    (folder / "bids/dataset_description.json").write_text('{"Name": "phantom", "BIDSVersion": "1.9.0"}')
    scan = save(image, folder / "bids/sub-1/anat/sub-1_T1w.nii.gz")
    ball = np.linalg.norm(np.indices(image.shape).T / image.shape - 0.5, axis=-1).T < 0.288  # a tenth
    plain = COMMAND, "denoise", scan, "-o", folder / "out.nii.gz", "--force"
    commands = {
        "`denoise`": plain,
        "with `--report`": (*plain, "--report", folder / "out.html"),
        "with a mask over a tenth": (*plain, "--mask", save(ball.astype("u1"), folder / "mask.nii.gz")),
        "with `--method unlm`": (*plain, "--method", "unlm"),
        "`estimate`": (COMMAND, "estimate", scan),
        "`bids`": (COMMAND, "bids", folder / "bids", folder / "derived", "participant"),
        "`riciannet-DenoiseImage`": (f"{COMMAND}-DenoiseImage", "-i", scan, "-o", folder / "ants.nii.gz"),
        "`--help`": (COMMAND, "--help"),
    }
    rows = [[name, *"{:.2f} {:.0f}".format(*run_program(*command)).split()] for name, command in commands.items()]
    publish_table("benchmarks.md", "commands", ["On " + "×".join(map(str, image.shape)), "Seconds", "MB"], rows)


with tempfile.TemporaryDirectory() as temporary:
    beside_dipy(data.load("benchmark/brainweb_t1")[0] if data.FOLDER else head_phantom(HEAD_SHAPE), Path(temporary))
    other_commands(Path(temporary))
