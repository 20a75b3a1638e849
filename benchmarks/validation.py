"""Real anatomy under added noise, and the texture that is kept: python benchmarks/validation.py"""

import numpy as np
from cases import Case
from data import find, load
from peers import CACHED_PEERS
from publish import bold_best, publish_table
from scipy.ndimage import gaussian_filter

from riciannet import denoise

PERCENTS = 3, 8, 15
COMPARED = 8
SLICES = 8


def texture_kept(case, image):
    """The slope of the result's fine detail against the clean scan's, in tissue away from its strong edges."""
    found, true = (one - gaussian_filter(one, 1, axes=(0, 1)) for one in (image, case.clean))
    busy = gaussian_filter(true**2, 2, axes=(0, 1))
    even = case.tissue & (busy < np.median(busy[case.tissue]))
    return 100 * np.sum((found * true)[even]) / np.sum(true[even] ** 2)


rows = []
for name in (path.name.removesuffix(".nii.gz") for path in find("validation/*") if "_labels" not in path.name):
    first = (load(f"validation/{name}")[0].shape[2] - SLICES) // 2
    cases = {percent: Case(f"validation/{name}", percent, (first, first + SLICES)) for percent in PERCENTS}
    ours = {percent: denoise(case.noisy, voxel_size=case.voxel_size) for percent, case in cases.items()}
    case = cases[COMPARED]
    peer = CACHED_PEERS["BM4D"](case.noisy, case.sigma)
    scores = [cases[percent].score(image) for percent, image in ours.items()]
    kept = bold_best([texture_kept(case, image) for image in (ours[COMPARED], peer)], "{:.0f}")
    rows.append([name, *scores, f"{case.score(ours[COMPARED]) - case.score(peer):+.2f}", *kept])
header = ["Scan", *(f"{percent}%" for percent in PERCENTS), "Lead over BM4D", "Texture kept (%)", "By BM4D"]
publish_table("benchmarks.md", "validation", header, rows)
