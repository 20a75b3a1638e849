"""What each method does to things that people measure: python benchmarks/anatomy.py"""

from itertools import product

import numpy as np
from data import load
from measure import SIGMA, TINY
from peers import CACHED_PEERS
from publish import bold_best, publish_table
from scipy import ndimage
from scipy.cluster.vq import kmeans2

from riciannet import denoise
from riciannet.physics.simulation import add_noise

METHODS = {
    "RicianNet": lambda image, _: denoise(image),
    "`fast`": lambda image, _: denoise(image, method="fast"),
    **CACHED_PEERS,
}
REGION = np.s_[20:160, 20:200, 84:124]  # the slices with most white matter
STEPS = (1, 2) if TINY else (1, 2, 3, 4, 5)  # lesions' widths in voxels, and their contrasts in σ
SPACING = 8
DRAWS = 1 if TINY else 6  # for the bias: in one, the noise itself moves the mean at SNR 1 by 0.014σ
WHITE = 144, 156  # grey levels of pure white matter


def publish(name, title, rows):
    publish_table("benchmarks.md", name, [title, *METHODS], rows)


def run_all(clean, seed=0):
    noisy = add_noise(clean, SIGMA, seed=seed)
    return [method(noisy, SIGMA) for method in METHODS.values()]


def place_lesions(white):
    """Balls of each width, contrast and sign in turn, at random places in deep white matter."""
    rng, free = np.random.default_rng(0), ndimage.binary_erosion(white, iterations=3)
    kinds, lesions = list(product(STEPS, STEPS, (1, -1))), []
    for centre in rng.permutation(np.argwhere(free)):
        if free[tuple(centre)]:
            free[tuple(slice(max(at - SPACING + 1, 0), at + SPACING) for at in centre)] = False
            width, contrast, sign = kinds[len(lesions) % len(kinds)]
            offsets = np.argwhere(np.ones((width,) * 3))
            ball = offsets[np.linalg.norm(offsets - (width - 1) / 2, axis=1) <= width / 2]
            lesions.append((width, contrast, sign, tuple((centre + ball - width // 2).T)))
    return lesions[: len(lesions) // len(kinds) * len(kinds)]


def lesion_contrast(clean, white, healthy):
    lesions, diseased = place_lesions(white), clean.copy()
    for _, contrast, sign, voxels in lesions:
        diseased[voxels] += sign * contrast * SIGMA
    changes = [image - without for image, without in zip(run_all(diseased), healthy, strict=True)]
    kinds = np.array([lesion[:3] for lesion in lesions])
    kept = np.array([[change[voxels].mean() for change in changes] for *_, voxels in lesions])
    kept *= 100 / (kinds[:, 1:2] * kinds[:, 2:] * SIGMA)
    rows = []
    for (column, label), step in product(enumerate(["width {}", "contrast {}σ"]), STEPS):
        bright, dark = (kept[(kinds[:, column] == step) & (kinds[:, 2] == sign)].mean(0) for sign in (1, -1))
        cells = zip(bold_best(bright, "{:.0f}"), bold_best(dark, "{:.0f}"), strict=True)
        rows.append([label.format(step), *map(" / ".join, cells)])
    publish("lesions", f"Contrast kept by {len(lesions)} lesions, bright / dark (%)", rows)


def smallest(values, style):
    return bold_best(values, style, lambda value: -abs(value))


def false_spots(clean, white, images):
    deep, rows = ndimage.binary_erosion(white, iterations=2), []
    for level in (0.5, 1):
        counts = [ndimage.label(deep & (np.abs(image - clean) > level * SIGMA))[1] for image in images]
        rows.append([f"over {level}σ", *smallest(np.array(counts) * 1e5 / deep.sum(), "{:.0f}")])
    publish("spots", "False spots in 100 ml", rows)


def bias():
    side, rim = 32, 5
    levels = np.arange(6.0).reshape(2, 3, 1)
    blocks = SIGMA * np.kron(levels, np.ones((side,) * 3)).astype("f4")
    images = np.mean([run_all(blocks, seed) for seed in range(DRAWS)], 0)
    inner = slice(rim, -rim)
    means = np.array([image.reshape(2, side, 3, side, side)[:, inner, :, inner].mean((1, 3, 4)) for image in images])
    errors = (means / SIGMA - levels[..., 0]).reshape(len(images), -1)
    publish("bias", "Bias of the mean (σ)", [[f"SNR {snr}", *smallest(errors[:, snr], "{:+.3f}")] for snr in range(6)])


def volumes(clean, white, images):
    brain = ndimage.binary_dilation(white, iterations=5)
    centres = np.sort(kmeans2(clean[brain], np.float32([50, 110, 150]), 30, minit="matrix")[0])
    truth, *classes = (np.digitize(image[brain], (centres[1:] + centres[:-1]) / 2) for image in (clean, *images))
    rows = [
        [name, *smallest([100 * (np.sum(found == label) / np.sum(truth == label) - 1) for found in classes], "{:+.2f}")]
        for label, name in ((1, "grey matter volume"), (2, "white matter volume"))
    ]
    wrong = [100 * np.mean(found != truth) for found in classes]
    publish("volumes", "Error (%)", [*rows, ["voxels in the wrong class", *smallest(wrong, "{:.2f}")]])


def main():
    clean = np.full((60, 60, 30), np.mean(WHITE), "f4") if TINY else load("benchmark/brainweb_t1")[0][REGION]
    if TINY:
        clean[:4], clean[:2] = 110, 50
    # Opening drops the scalp's voxels of the same brightness.
    white = ndimage.binary_opening((WHITE[0] < clean) & (clean < WHITE[1]))
    healthy = run_all(clean)
    lesion_contrast(clean, white, healthy)
    false_spots(clean, white, healthy)
    bias()
    volumes(clean, white, healthy)


if __name__ == "__main__":
    main()
