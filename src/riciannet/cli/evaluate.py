"""Score methods on clean images or series under simulated Rician noise.

It prints a table, and writes scores.csv and a side-by-side picture for each image and level.
"""

import argparse
from pathlib import Path

from riciannet.cli import common, startup


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", type=Path, nargs="+", metavar="CLEAN")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--percent", type=common.positive, nargs="+", default=[5], help="sigma, of each image's maximum (default: 5)"
    )
    parser.add_argument("--methods", nargs="+", default=["default", "fast"], metavar="M", help=common.METHOD_HELP)
    parser.add_argument("--slices", type=int, nargs=2, metavar=("FIRST", "LAST"), help="along the third axis, from 0")
    parser.add_argument("--given-sigma", action="store_true", help="tell each method the true level")
    parser.add_argument(
        "--tissue", dest="foreground", action="store_true", help="score only voxels above 10/255 of the maximum"
    )
    parser.add_argument("--seed", type=common.whole, default=0, help="default: 0")
    common.add_noise_model(parser)
    common.add_strength(parser)
    common.add_estimation(parser)
    common.add_threads(parser)
    common.add_force(parser)
    common.add_quiet(parser)


def run(options: common.Options) -> None:
    startup.import_library()
    from riciannet.evaluation.comparison import Comparison
    from riciannet.workflows.evaluate import evaluate_files

    slices = options.slices and range(options.slices[0], options.slices[1] + 1)
    comparison = common.build(Comparison, options)
    with common.progress_bar(options.quiet) as progress:
        rows = evaluate_files(
            options.inputs, options.percent, slices, comparison, options.output, options.force, progress
        )
    image, method = (max(len(key), *(len(row[key]) for row in rows)) for key in ("image", "method"))
    print(f"{'image':{image}}  noise  {'method':{method}}   PSNR    SSIM    HFEN  seconds")
    for row in rows:
        print(
            f"{row['image']:{image}}  {row['percent']:4g}%  {row['method']:{method}}  "
            f"{row['psnr']:5.2f}  {row['ssim']:.4f}  {row['hfen']:.4f}  {row['seconds']:7.2f}"
        )
