"""A seeded sweep over crops, masks, sizes and noise levels: python benchmarks/no_harm.py

An output is harmed if its mean is off by 3%, or its error exceeds the input's by 5%.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from data import find
from joblib import Parallel, delayed
from measure import TINY
from publish import publish_table
from scipy import ndimage

from riciannet import InputError, denoise
from riciannet.physics.simulation import add_noise
from riciannet.training.images import load_images

MASKS = "no mask", "no mask", "body", "one tissue", "region"
SIDES, SLICES = (16, 24, 32, 48, 64, 96), (1, 1, 2, 3, 8, 16)
LEVELS = 0.01, 0.15  # of the peak


@dataclass
class Case:
    kind: str
    clean: np.ndarray
    noisy: np.ndarray
    sigma: float
    mask: np.ndarray | None
    where: np.ndarray


def draw(images, seed):
    rng = np.random.default_rng(seed)
    image, shrink = images[seed % len(images)], rng.choice([1, 1, 1, 2, 4])
    side, slices, kind = rng.choice(SIDES), rng.choice(SLICES), rng.choice(MASKS)
    centre = 4 * rng.choice(np.argwhere(image.voxels[::4, ::4, ::4] > 0.2 * image.peak))
    sizes = np.minimum(
        [slices, side * shrink, side * shrink],
        np.array(image.voxels.shape) // [1, shrink, shrink] * [1, shrink, shrink],
    )
    starts = np.clip(centre - sizes // 2, 0, image.voxels.shape - sizes)
    crop = image.voxels[tuple(map(slice, starts, starts + sizes))].T / image.peak
    clean = crop.reshape(-1, shrink, crop.shape[1] // shrink, shrink, crop.shape[2]).mean((1, 3), np.float32)
    # A scan's own noise is in the reference, so the added noise must outweigh it.
    sigma = max(np.exp(rng.uniform(*np.log(LEVELS))), 2 * image.own_noise / shrink)
    noisy, where = add_noise(clean, sigma, seed=seed), clean > 0.04
    if kind == "one tissue":
        smooth = ndimage.gaussian_filter(clean, (1, 1, 0))
        where &= np.abs(smooth / rng.choice(smooth[clean > 0.15]) - 1) < rng.uniform(0.1, 0.3)
    elif kind == "region":
        field = ndimage.gaussian_filter(rng.standard_normal(clean.shape), side / 10)
        where &= field > np.quantile(field[where], 0.5)
    if kind != "no mask" and rng.random() < 0.5:
        return Case(kind, clean, noisy * where, sigma, None, where)
    return Case(kind, clean, noisy, sigma, None if kind == "no mask" else where, where)


def judge(case, method="default"):
    """The verdict, the error of the mean, and the output's error as a share of the input's."""
    try:
        output = denoise(case.noisy, mask=case.mask, method=method, threads=1)
    except InputError as refusal:
        return "refused" if "sigma" in str(refusal) else f"wrongly refused: {refusal}", 0.0, 0.0
    clean, noisy, output = (image[case.where] for image in (case.clean, case.noisy, output))
    shift, error = output.mean() / clean.mean() - 1, np.linalg.norm(output - clean) / np.linalg.norm(noisy - clean)
    # The noise itself moves the mean of a few voxels, and no method can undo that.
    chance = 3 * case.sigma / np.sqrt(clean.size) / clean.mean()
    return "harmed" if abs(shift) > max(0.03, chance) or error > 1.05 else "fine", shift, error


def sweep(images, count):
    def run(seed):
        case = draw(images, seed)
        verdict, shift, error = judge(case)
        if verdict not in ("fine", "refused"):
            print(f"{seed}: {case.kind}, {case.clean.shape}, σ {case.sigma:.3f}: {verdict} {shift:+.3f} {error:.2f}")
        return case.kind, verdict, error

    results, rows = Parallel(-1, prefer="threads")(map(delayed(run), range(count))), []
    for name in dict.fromkeys(MASKS):
        verdicts, errors = zip(*(result[1:] for result in results if result[0] == name), strict=True)
        counts, errors = Counter(verdicts), [error for error in errors if error]
        harmed = len(verdicts) - counts["fine"] - counts["refused"]
        rows.append([name, *map(str, (len(verdicts), counts["refused"], harmed)), np.median(errors), max(errors)])
    header = ["Mask", "Cases", "Refused", "Harmed", "Error left, median", "Worst"]
    publish_table("benchmarks.md", "no harm", header, rows)


if __name__ == "__main__":
    scans = load_images(find("validation/*")[0].parent)[0]
    sweep([scan for scan in scans if not scan.is_labels], 24 if TINY else 1000)
