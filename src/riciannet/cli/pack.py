"""Pack training images into one NumPy file, to carry to another machine."""

import argparse
from pathlib import Path

from riciannet.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DIR", help="the folder that 'riciannet train --data' would read")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE.npz")
    common.add_force(parser)


def run(options: common.Options) -> None:
    from riciannet.training.images import load_images, pack_images
    from riciannet.workflows.outputs import Outputs

    with Outputs([options.data], options.force) as outputs:
        outputs.claim(options.output)
        images = load_images(options.data)
        outputs.write(options.output, lambda draft: pack_images(*images, draft))
