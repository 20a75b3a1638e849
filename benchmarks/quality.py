"""Every case beside the peers, and quality against time: python benchmarks/quality.py [--peers CASE...]

The peers take an hour, so peer_scores.json keeps their scores. `--peers` measures those cases again instead.
"""

import argparse
import json
from functools import partial
from pathlib import Path

from cases import CASES
from matplotlib.figure import Figure
from measure import best_time
from peers import DIPY_SETTINGS, PEERS, run_ants, run_bm4d, run_dipy
from publish import PUBLISH, bold_best, publish_figure, publish_table

from riciannet import denoise

COLUMNS = "BM4D", "PRI-NL-PCA", "DIPY", "ANTs"
SCORES = Path(__file__).with_name("peer_scores.json")
TIMED_CASE = "t2-5%"


def score_peers(case):
    noisy, sigma = case.noisy, case.sigma
    images = {
        "BM4D": [run_bm4d(noisy, sigma, coils=case.coils, gain=case.gain if case.band < 1 else None)],
        "DIPY": [run_dipy(noisy, sigma, **settings) for settings in DIPY_SETTINGS],
        "ANTs": [run_ants(noisy, sigma)],
    }
    return {name: round(max(map(case.score, results)), 2) for name, results in images.items()}


def score_cases(recorded):
    rows = []
    for name, case in CASES.items():
        ours, peers = case.score(denoise(case.noisy, voxel_size=case.voxel_size)), recorded[name]
        rows.append([name, *bold_best([ours, *map(peers.get, COLUMNS)]), f"{ours - max(peers.values()):+.2f}"])
    publish_table("benchmarks.md", "cases", ["Case", "RicianNet", *COLUMNS, "Lead"], rows)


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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="+", choices=CASES, metavar="CASE")
    recorded = json.loads(SCORES.read_text())
    if names := parser.parse_args().peers:
        for name in names:
            print(name, scores := score_peers(CASES[name]), "; stored:", recorded[name], flush=True)
            recorded[name] |= scores
        if PUBLISH:
            SCORES.write_text(json.dumps(recorded, indent=1) + "\n")
    else:
        score_cases(recorded)
        plot_against_time(CASES[TIMED_CASE])
