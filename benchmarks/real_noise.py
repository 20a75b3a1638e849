"""The noise of repeated scans, and how much of it each method removes: python benchmarks/real_noise.py"""

from dataclasses import replace
from itertools import product

import numpy as np
from data import find
from peers import CACHED_PEERS as PEERS
from peers import DIPY_SETTINGS
from publish import bold_best, publish_table
from scipy import ndimage

from riciannet.io import read_scan, split_suffix
from riciannet.methods import load_method
from riciannet.physics.spectrum import neighbour_correlation
from riciannet.runtime.workers import Workers, usable_cores
from riciannet.training.fine_tuning.lab_scans import join_repeats
from riciannet.training.fine_tuning.pairs import pair_up

WORKERS = Workers(usable_cores())


def first_pair(path):
    return next(pair_up(join_repeats([(str(path), read_scan(path))]), WORKERS))


def spread(values):
    return 1.4826 * np.median(np.abs(values))


def describe(pair):
    """The estimator's findings beside those of the repeats. Medians keep what motion is left out of the latter."""
    sigma = pair.noise.sigma(tuple(slice(0, size) for size in pair.noisy.shape))
    difference, where = (
        (pair.noisy - pair.target) / sigma / np.sqrt(1 + 1 / pair.references),
        pair.trusted & pair.tissue,
    )
    measured = []
    for axis in (1, 2):
        sums, gaps = (spread((difference + sign * np.roll(difference, 1, axis))[where]) ** 2 for sign in (1, -1))
        measured.append((sums - gaps) / (sums + gaps))
    return [
        1 / spread(difference[where]),
        "{:.2f}, {:.2f}".format(*neighbour_correlation(pair.noise.spectrum)[1:]),
        "{:.2f}, {:.2f}".format(*measured),
        f"{pair.noise.coils:.1f}",
        f"{np.median((pair.noisy / sigma)[where]):.0f}",
        f"{1 - where.sum() / pair.tissue.sum():.0%}",
    ]


def gains(pair):
    def best(images):
        return max(10 * np.log10(pair.error(pair.noisy) / pair.error(image)) for image in images)

    sigma = spread((pair.noisy - pair.target)[pair.trusted & pair.tissue]) / np.sqrt(1 + 1 / pair.references)
    default, slices_last = load_method("default"), pair.noisy.T.copy()
    settings = {"BM4D": product((1, 1.4), [{}]), "DIPY": product((1, 1.4), DIPY_SETTINGS), "ANTs": [(1, {})]}
    peers = (
        best(peer(slices_last, factor * sigma, False, **options).T for factor, options in settings[name])
        for name, peer in PEERS.items()
    )
    scaled = (replace(pair, noise=replace(pair.noise, levels=pair.noise.levels * factor)) for factor in (0.85, 1, 1.15))
    return [
        *bold_best(
            [
                best([pair.denoised(default, True, WORKERS)]),
                *peers,
                best(ndimage.gaussian_filter(pair.noisy, width, axes=(1, 2)) for width in (0.4, 0.5, 0.65, 0.8, 1)),
            ]
        ),
        best(other.denoised(default, True, WORKERS) for other in scaled),
    ]


if __name__ == "__main__":
    pairs = {split_suffix(path)[0]: first_pair(path) for path in find("repeats/*")}
    header = [
        "Scan",
        "σ, found / measured",
        "Correlation found",
        "Measured",
        "Coils found",
        "SNR",
        "Tissue left out",
    ]
    publish_table("benchmarks.md", "real noise", header, [[name, *describe(pair)] for name, pair in pairs.items()])
    header = ["Scan, motion undone", "RicianNet", *PEERS, "Gaussian blur", "RicianNet at the best σ within 15%"]
    publish_table("benchmarks.md", "real gains", header, [[name, *gains(pair)] for name, pair in pairs.items()])
