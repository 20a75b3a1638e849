"""A seeded sweep over crops, masks, sizes and noise levels: python benchmarks/no_harm.py

It counts outputs whose error exceeds the input's by 5%, and those whose mean is off by 3%.
"""

from dataclasses import dataclass
from typing import NamedTuple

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
LOW_SNR = 3  # below this, the floor lifts the input's own mean by over 5%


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


class Result(NamedTuple):
    error: float  # as a share of the input's
    shift: float  # of the mean, as a share of the true one
    shift_before: float
    chance: float  # how far the noise itself moves the mean of so few voxels, which no method can undo
    snr: float

    @property
    def is_noisier(self):
        return self.error > 1.05

    @property
    def is_off(self):
        return abs(self.shift) > max(0.03, self.chance)

    @property
    def is_further_off(self):
        return self.is_off and abs(self.shift) > 1.05 * abs(self.shift_before)


def judge(case):
    """None if it is refused for want of σ."""
    try:
        output = denoise(case.noisy, mask=case.mask, threads=1)
    except InputError as refusal:
        if "sigma" not in str(refusal):
            raise
        return None
    clean, noisy, output = (image[case.where] for image in (case.clean, case.noisy, output))
    error, snr = np.linalg.norm(output - clean) / np.linalg.norm(noisy - clean), clean.mean() / case.sigma
    shifts = (image.mean() / clean.mean() - 1 for image in (output, noisy))
    return Result(error, *shifts, 3 / snr / np.sqrt(clean.size), snr)


def sweep(images, count):
    def run(seed):
        case = draw(images, seed)
        result = judge(case)
        if result and (result.is_noisier or result.is_off):
            figures = ", ".join(f"{name} {value:.3f}" for name, value in result._asdict().items())
            print(f"{seed}: {case.kind}, {case.clean.shape}: {figures}")
        return case.kind, result

    results, rows = Parallel(-1, prefer="threads")(map(delayed(run), range(count))), []
    for name in dict.fromkeys(MASKS):
        cases = [result for kind, result in results if kind == name]
        done = list(filter(None, cases))
        off = [result for result in done if result.is_off]
        counts = [
            len(cases),
            len(cases) - len(done),
            sum(result.is_noisier for result in done),
            len(off),
            sum(result.snr >= LOW_SNR for result in off),
            sum(result.is_further_off for result in off),
        ]
        errors = [result.error for result in done] or [np.nan]
        rows.append([name, *map(str, counts), np.median(errors), max(errors)])
    header = ["Mask", "Cases", "Refused", "Error up 5%", "Mean off 3%", f"of them at SNR {LOW_SNR} or more"]
    header += ["of them further off than the input", "Error left, median", "Worst"]
    publish_table("benchmarks.md", "no harm", header, rows)


if __name__ == "__main__":
    scans = load_images(find("validation/*")[0].parent)[0]
    sweep([scan for scan in scans if not scan.is_labels], 24 if TINY else 1000)
