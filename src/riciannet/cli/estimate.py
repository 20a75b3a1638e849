"""Print the level, correlation and floor of a scan's noise.

Sigma and SNR are medians in tissue. Coils is the number whose sum of squares has this noise floor: 1 is Rician.
"""

import argparse
import json
from pathlib import Path

from riciannet.cli import common, startup


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="IN")
    parser.add_argument("-o", "--noise-map", type=Path, metavar="FILE", help="write the map of sigma")
    parser.add_argument("--json", action="store_true", help="print a JSON list, with an entry for each volume")
    common.add_mask(parser)
    common.add_noise_model(parser)
    common.add_estimation(parser)
    common.add_threads(parser)
    common.add_force(parser)
    common.add_quiet(parser)
    parser.set_defaults(method=None)


def run(options: common.Options) -> int:
    startup.import_library()
    from riciannet.workflows.jobs import Job, Settings, by_role
    from riciannet.workflows.single import run_jobs

    job = Job(options.input, by_role(noise_map=options.noise_map), common.build(Settings, options), options.force)
    with common.progress_bar(options.quiet) as progress:
        outcomes = run_jobs([job], progress)
    rows = [
        {"part": scan.part, "volume": number, **noise} for scan in outcomes for number, noise in enumerate(scan.noise)
    ]
    if options.json:
        print(json.dumps(rows, indent=1))
    else:
        print("volume\tsigma\tsnr\tcoils\tcorrelation")
        for row in rows:
            name = f"{row['part']}/" * (len(outcomes) > 1) + str(row["volume"])
            correlation = " ".join(f"{value:z.2f}" for value in row["correlation"])
            print(f"{name}\t{row['sigma']:.5g}\t{row['snr']:.1f}\t{row['coils']:.1f}\t{correlation}")
    return common.conclude(outcomes, options.quiet, tally=False)
