"""Train a model from a recipe, or without one fine-tune --init default on your own clean or repeated scans.

The run's folder gets checkpoint.pt, model.rnet and curves.png. If it holds a checkpoint, the run resumes from there.
"""

import argparse
import logging
import math
from importlib.util import find_spec
from pathlib import Path

from riciannet.cli import common
from riciannet.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipe", type=Path, nargs="?", metavar="RECIPE.toml")
    parser.add_argument("--data", type=Path, required=True, metavar="DIR", help="a folder of images, or a packed file")
    parser.add_argument(
        "-o",
        "--output",
        dest="folder",
        type=Path,
        metavar="DIR",
        help="the run's folder (default: runs/RECIPE or runs/tuned)",
    )
    parser.add_argument("--init", metavar="MODEL", help="start from 'default', 'paper', 'estimator' or a model file")
    parser.add_argument(
        "--minutes", type=common.positive, default=math.inf, help="stop after this long (fine-tuning: 5)"
    )
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument(
        "--no-export", dest="export", action="store_false", help="write only the checkpoint: needs just torch"
    )
    common.add_threads(parser)
    common.add_quiet(parser)


def run(options: common.Options) -> None:
    if not (options.recipe or options.init):
        raise InputError("give a recipe, or --init default to fine-tune")
    if not find_spec("torch") or (options.export and not find_spec("onnx")):
        raise InputError("training needs torch and onnx: in a clone of riciannet, run pip install '.[train]'")
    from riciannet.training.run import Run, train

    logging.basicConfig(format="%(message)s")
    logging.getLogger("riciannet").setLevel(logging.WARNING if options.quiet else logging.INFO)
    options.folder = options.folder or Path("runs") / (options.recipe.stem if options.recipe else "tuned")
    if options.recipe:
        train(common.build(Run, options), options.recipe)
        return
    from riciannet.training.fine_tuning.tune import fine_tune  # a recipe's run must not need SciPy or ONNX Runtime

    if gains := fine_tune(common.build(Run, options), options.init):
        for gain in gains:
            summary = "{}: the error falls by {:.2f} dB before, by {:.2f} dB after; spots keep {:.0%}, then {:.0%}"
            print(summary.format(gain.scan, *gain.decibels, *gain.spots_kept))
        mean = sum(gain.decibels[1] - gain.decibels[0] for gain in gains) / len(gains)
        advice = f"use --method {options.folder / 'model.rnet'}" if mean > 0 else f"keep using {options.init}"
        print(f"Gain on held-out scans: {mean:+.2f} dB, so {advice}")
