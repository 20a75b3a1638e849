"""Train a model from a recipe.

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
    parser.add_argument("recipe", type=Path, metavar="RECIPE.toml")
    parser.add_argument("--data", type=Path, required=True, metavar="DIR", help="NIfTI images, or a packed file")
    parser.add_argument(
        "-o", "--output", dest="folder", type=Path, metavar="DIR", help="the run's folder (default: runs/RECIPE)"
    )
    parser.add_argument("--init", metavar="MODEL", help="start from 'default', 'estimator' or a model file")
    parser.add_argument("--minutes", type=common.positive, default=math.inf, help="stop after this long")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument(
        "--no-export", dest="export", action="store_false", help="write only the checkpoint: needs just torch"
    )
    common.add_threads(parser)
    common.add_quiet(parser)


def run(options: common.Options) -> None:
    if not find_spec("torch") or (options.export and not find_spec("onnx")):
        raise InputError("training needs torch and onnx: in a clone of riciannet, run pip install '.[train]'")
    from riciannet.training.run import Run, train

    logging.basicConfig(format="%(message)s")
    logging.getLogger("riciannet").setLevel(logging.WARNING if options.quiet else logging.INFO)
    options.folder = options.folder or Path("runs") / options.recipe.stem
    train(common.build(Run, options))
