"""Denoise a BIDS data set into a derivative one.

It takes anatomical magnitude images unless --suffix names others. A rerun does only what is missing.
"""

import argparse
from pathlib import Path
from typing import Any

from riciannet.cli import common, startup


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="BIDS_DIR")
    parser.add_argument("target", type=Path, metavar="OUT_DIR")
    parser.add_argument("level", choices=["participant"])
    many: dict[str, Any] = {"nargs": "+", "action": "extend", "default": argparse.SUPPRESS}
    parser.add_argument(
        "--participant-label", "--participant_label", dest="participants", metavar="LABEL", help="default: all", **many
    )
    parser.add_argument(
        "--session-label", "--session_label", dest="sessions", metavar="LABEL", help="default: all", **many
    )
    parser.add_argument(
        "--suffix", dest="suffixes", metavar="SUFFIX", help="the kinds of image to take, such as T1w bold dwi", **many
    )
    parser.add_argument("--noise-map", action="store_true", help="write each image's map of sigma, as desc-sigma")
    common.add_denoising(parser)


def run(options: common.Options) -> int:
    startup.import_library()
    from riciannet.workflows.bids import BidsRun, denoise_dataset
    from riciannet.workflows.jobs import Settings

    with common.progress_bar(options.quiet) as progress:
        outcomes = denoise_dataset(common.build(BidsRun, options), common.build(Settings, options), progress)
    return common.conclude(outcomes, options.quiet, tally=True)
