"""Denoise a generated phantom, and draw it before and after with the residual."""

import argparse
from pathlib import Path

from riciannet.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, default=Path("riciannet-demo.png"), metavar="FILE.png")
    common.add_force(parser)


def run(options: common.Options) -> None:
    from riciannet.workflows.demo import run_demo

    demo = run_demo(options.output, options.force)
    print(f"Noise: sigma {demo.true_sigma:.1f} added, {demo.found_sigma:.1f} found")
    print(f"PSNR: {demo.psnr_before:.1f} dB before, {demo.psnr_after:.1f} dB after")
    print(f"Picture: {options.output}")
