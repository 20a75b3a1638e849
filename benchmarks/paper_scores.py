"""The paper's comparison, from the shipped weights: python benchmarks/paper_scores.py"""

import numpy as np
from data import find
from measure import TINY
from publish import bold_best, publish_table

from riciannet.evaluation.comparison import Comparison
from riciannet.io import read_scan

METHODS = "unlm", "bm3d-nide-vst", "paper"
CASES = [("90", slice(90, 91), 9), *(("80–100", slice(80, 101), percent) for percent in (1, 3, 5, 9, 15))]

heads, rows = [read_scan(path) for path in find("benchmark/*")], []
for name, slices, percent in [("4", slice(4, 5), 9)] if TINY else CASES:
    comparison, scores = Comparison(METHODS, given_sigma=True), []
    for head in heads:
        results = comparison.run(head.with_voxels(head.voxels[:, :, slices]), float(head.voxels.max()), percent)
        scores.append([(score.psnr, score.ssim, score.hfen) for score, _ in results][1:])
    psnr, ssim, hfen = np.mean(scores, 0).T
    cells = zip(
        bold_best(psnr), bold_best(ssim, "{:.3f}"), bold_best(hfen, "{:.3f}", lambda error: -error), strict=True
    )
    rows.append([name, f"{percent}%", *map(" / ".join, cells), *(psnr[2] - psnr[:2])])
header = ["Slices", "Noise", *(f"`{method}`" for method in METHODS), "Lead over UNLM", "Lead over BM3D"]
publish_table("paper.md", "scores", header, rows)
