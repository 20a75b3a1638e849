"""Print the level, correlation and floor of a scan's noise.

Sigma and SNR are medians in tissue. Coils is the number whose sum of squares has this noise floor: 1 is Rician.
"""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from riciannet.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="IN")
    parser.add_argument("-o", "--noise-map", type=Path, metavar="FILE", help="write the map of sigma")
    parser.add_argument("--json", action="store_true", help="print a JSON list, with an entry for each volume")
    common.add_mask(parser)
    common.add_threads(parser)
    common.add_force(parser)
    common.add_quiet(parser)


def run(options: common.Options) -> None:
    from riciannet.workflows.single import Settings, Targets, process_file

    settings = Settings(mask=options.mask, method=None, threads=options.threads)
    with common.progress_bar(options.quiet) as progress:
        volumes = process_file(options.input, Targets(noise_map=options.noise_map), settings, options.force, progress)
    if options.json:
        print(json.dumps([asdict(noise) for noise in volumes], indent=1))
        return
    print("volume\tsigma\tsnr\tcoils\tcorrelation")
    for number, noise in enumerate(volumes):
        correlation = " ".join(f"{value:z.2f}" for value in noise.correlation)
        print(f"{number}\t{noise.sigma:.5g}\t{noise.snr:.1f}\t{noise.coils:.1f}\t{correlation}")
