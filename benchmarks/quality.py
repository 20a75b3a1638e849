"""Every scored case beside the peers, and quality against time: python benchmarks/quality.py ACCEPTANCE

ACCEPTANCE is a folder with `cases.py`, which builds and scores the cases, and `peers.json`, the peers' scores on them.
"""

import json
import runpy
import sys
from functools import partial
from pathlib import Path

from matplotlib.figure import Figure
from measure import best_time
from peers import PEERS, run_dipy
from publish import bold_best, publish_figure, publish_table

from riciannet import denoise

COLUMNS = {"BM4D or BM3D": "bm", "PRI-NL-PCA": "pri", "DIPY": "dipy", "ANTs": "ants", "Gaussian blur": "gaussian"}
TIMED_CASE = "t2-5%"


def score_cases(cases, recorded):
    rows = []
    for name, build in cases.items():
        case = build()
        run = partial(denoise, case.noisy, voxel_size=case.voxel_size, keep_bias=case.keep_bias)
        blind, told = case.score(run()), case.score(run(sigma=case.sigma))
        peers = [
            max((score for peer, score in recorded[name].items() if peer.startswith(prefix)), default=None)
            for prefix in COLUMNS.values()
        ]
        lead = blind - max(score for score in peers if score is not None)
        rows.append([name, *bold_best([blind, *peers]), f"{lead:+.2f}", f"{told - blind:+.2f}"])
    publish_table("benchmarks.md", "cases", ["Case", "RicianNet", *COLUMNS, "Lead", "Gain if told σ"], rows)


def plot_against_time(case):
    ours = {f"RicianNet {method}": partial(denoise, case.noisy, method=method) for method in ("default", "fast")}
    peers = PEERS | {"DIPY, default mode": partial(run_dipy, mode="blockwise")}
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="Time (s)", ylabel="PSNR (dB)")
    for name, work in (ours | {name: partial(peer, case.noisy, case.sigma) for name, peer in peers.items()}).items():
        seconds, image = best_time(work, 1 if name in PEERS else 3)
        point = seconds, case.score(image)
        axes.plot(*point, "o", color="tab:red" if name in ours else "tab:gray")
        axes.annotate(f"{name}\n{seconds:.2g} s", point, (6, -10), textcoords="offset points")
        print(f"{name:20} {point[1]:.2f} dB {seconds:6.2f} s")
    axes.margins(0.15)
    publish_figure("quality-against-time.png", figure)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    cases = runpy.run_path(str(folder / "cases.py"))["CASES"]
    score_cases(cases, json.loads((folder / "peers.json").read_text()))
    plot_against_time(cases[TIMED_CASE]())
