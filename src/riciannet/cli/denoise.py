"""Remove the noise from a magnitude MR image.

It finds the noise by itself. Use it first, before resampling or bias correction. It does not apply to phase images,
field maps or other derived maps.
"""

import argparse
from pathlib import Path

from riciannet.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="IN")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT")
    parser.add_argument(
        "--sigma",
        type=common.number_or_path,
        metavar="N|MAP",
        help="the noise's standard deviation in one real channel (default: estimated)",
    )
    common.add_mask(parser)
    parser.add_argument("--method", default="default", metavar="M", help="default, fast, or a model file")
    parser.add_argument("--noise-map", type=Path, metavar="FILE", help="write the map of sigma")
    parser.add_argument("--residual", type=Path, metavar="FILE", help="write input minus output")
    parser.add_argument("--keep-bias", action="store_true", help="keep the noise floor: give the expected magnitude")
    common.add_threads(parser)
    common.add_force(parser)
    common.add_quiet(parser)


def run(options: common.Options) -> None:
    from riciannet.workflows.single import Settings, Targets, process_file

    targets = Targets(options.output, options.noise_map, options.residual)
    with common.progress_bar(options.quiet) as progress:
        process_file(options.input, targets, common.build(Settings, options), options.force, progress)
