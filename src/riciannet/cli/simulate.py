"""Add seeded Rician or non-central chi noise to a clean image or series."""

import argparse
from pathlib import Path

from riciannet.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="IN")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT")
    level = parser.add_mutually_exclusive_group(required=True)
    level.add_argument("--percent", type=common.positive, help="sigma as a percentage of the image's maximum")
    level.add_argument(
        "--sigma",
        type=common.noise_levels,
        metavar="N|N,N,...|MAP",
        help="in the image's units: for all volumes, or for each",
    )
    parser.add_argument("--coils", type=common.count, default=1, metavar="N", help="above 1: non-central chi noise")
    parser.add_argument(
        "--band",
        type=common.positive,
        nargs=3,
        default=(1, 1, 1),
        metavar=("X", "Y", "Z"),
        help="the acquired part of k-space along each axis; below 1 correlates the noise, as zero-filling does",
    )
    parser.add_argument(
        "--varying",
        type=common.positive,
        default=1,
        metavar="RATIO",
        help="this much noisier mid-slice than at the rim",
    )
    parser.add_argument("--seed", type=common.whole, default=0, help="default: 0")
    parser.add_argument("--noise-map", type=Path, metavar="FILE", help="write the true map of sigma")
    common.add_force(parser)


def run(options: common.Options) -> None:
    from riciannet.workflows.simulate import Simulation, simulate_file

    simulate_file(options.input, options.output, options.noise_map, common.build(Simulation, options), options.force)
