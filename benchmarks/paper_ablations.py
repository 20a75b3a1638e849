"""The paper's design choices, one at a time: python benchmarks/paper_ablations.py

It needs torch, and resumes after an interruption.
"""

import math
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from data import find
from measure import TINY
from publish import publish_table

from riciannet.evaluation.metrics import psnr
from riciannet.physics.simulation import add_noise
from riciannet.training.checkpoint import Checkpoint
from riciannet.training.images import load_images
from riciannet.training.loop import Trainer
from riciannet.training.recipe import Phase, Stage, load_recipe
from riciannet.training.tasks import build_task

RUNS = Path("runs/ablations")
SEEDS = (0, 1) if TINY else (0, 1, 2)
NOISE = 0.09
BUDGET = (3 if TINY else 200) * 330_000  # steps × weights in training, to which the multiplications are proportional
FIRST_SHARE = 0.2  # of the budget, for the first subnetwork alone
RATES = 0.003, 0.002  # for the first subnetwork alone, and for the whole

PAPER = load_recipe(Path(__file__).parents[1] / "recipes/paper.toml")


def subnetworks(channels=32, layers=5, kernel=7, batch_norm=(True, False), features=16):
    first = Stage(channels, layers, kernel=kernel, batch_norm=batch_norm[0])
    return [first, replace(first, batch_norm=batch_norm[1], features=features)]


VARIANTS = {
    "the paper's design": {},
    "batch normalisation in the second": {"stages": subnetworks(batch_norm=(False, True))},
    "batch normalisation in both": {"stages": subnetworks(batch_norm=(True, True))},
    "batch normalisation in neither": {"stages": subnetworks(batch_norm=(False, False))},
    "joint training": {"progressive": False},
    "3×3 kernels, 74 filters": {"stages": subnetworks(channels=74, kernel=3)},
    "deep: 14 layers of 16 filters": {"stages": subnetworks(channels=16, layers=14)},
    "one subnetwork, 47 filters": {"stages": subnetworks(channels=47)[:1], "progressive": False},
    "second subnetwork on pixels": {"stages": subnetworks(features=0)},
    "Adam on the kernels' taps": {"optimiser": "adam"},
}


def count_weights(module):
    return sum(parameter.numel() for parameter in module.parameters())


def make_recipe(seed, stages=None, progressive=True, optimiser=PAPER.optimiser):
    recipe = replace(PAPER, stages=stages or subnetworks(), optimiser=optimiser, seed=seed, bfloat16=False)
    network, share = build_task(recipe).network, FIRST_SHARE * progressive
    first_steps = round(share * BUDGET / count_weights(network.stages[0]))
    first = Phase(steps=first_steps, stages=1, batch=8, learning_rate=RATES[0], decay=0.5, frozen=0.5)
    whole = Phase(
        steps=round((1 - share) * BUDGET / count_weights(network)), batch=8, learning_rate=RATES[1], frozen=0.7
    )
    return replace(recipe, phases=[first, whole] if progressive else [whole])


def train(recipe, images, checkpoint):
    state = Checkpoint.load(checkpoint) if checkpoint.exists() else Checkpoint()
    trainer = Trainer(recipe, state, images, images, "cpu")
    trainer.run(checkpoint, math.inf)
    return trainer.task.network.eval()


@torch.no_grad()
def score(network, images, slices=slice(1) if TINY else slice(80, 101, 5)):
    """Mean PSNR over the whole frame."""
    scores = []
    for image in images:
        clean = (image.voxels[slices] / image.voxels.max()).astype(np.float32)
        result = network(torch.from_numpy(add_noise(clean, NOISE) / NOISE)[:, None])[:, 0].clamp(0)
        scores.append(psnr(NOISE * result.numpy(), clean, 1))
    return np.mean(scores)


def compare(own, paper):
    """A difference counts only if every seed of one beats every seed of the other."""
    verdict = "better" if min(own) > max(paper) else "worse" if max(own) < min(paper) else "undecided"
    return ("", "") if own is paper else (f"{np.mean(own) - np.mean(paper):+.2f}", verdict)


def main(brainweb):
    torch.set_flush_denormal(True)
    images, scores, weights = load_images(brainweb)[0], [], []
    variants = dict(list(VARIANTS.items())[:: 7 if TINY else 1])
    RUNS.mkdir(parents=True, exist_ok=True)
    for number, (name, changes) in enumerate(variants.items()):
        networks = [train(make_recipe(seed, **changes), images, RUNS / f"{number}-{seed}.pt") for seed in SEEDS]
        scores.append([score(network, images) for network in networks])
        weights.append(f"{count_weights(networks[0]) / 1000:.0f} k")
        print(name, np.round(scores[-1], 2), file=sys.stderr, flush=True)
    rows = [
        [name, size, np.mean(own), f"{min(own):.2f} to {max(own):.2f}", *compare(own, scores[0])]
        for name, size, own in zip(variants, weights, scores, strict=True)
    ]
    publish_table("paper.md", "ablations", ["Variant", "Weights", "Mean dB", "Seeds", "Difference", "Verdict"], rows)


if __name__ == "__main__":
    main(find("benchmark/*")[0].parent)
