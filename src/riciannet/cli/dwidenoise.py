"""RicianNet behind the flags of MRtrix3's dwidenoise.

As there, the noise floor is kept, a complex image stays complex, the noise map is one volume, and with -force the
output may replace the input. Voxels outside the mask are left as they are.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from riciannet import __version__
from riciannet.cli import common, startup


def main(arguments: Sequence[str] | None = None) -> int:
    parser = common.Parser(prog="riciannet-dwidenoise", description=__doc__, add_help=False)

    def add(name: str, **settings: Any) -> None:
        parser.add_argument(f"-{name}", f"--{name}", **settings)

    parser.add_argument("input", type=Path, metavar="dwi")
    parser.add_argument("output", type=Path, metavar="out")
    add("mask", type=Path, metavar="FILE", help="only voxels where it is not zero are denoised")
    add("noise", type=Path, metavar="FILE", help="write the map of sigma; for complex input, times the root of 2")
    for name in ("extent", "datatype", "estimator"):
        add(name, dest="unused", metavar="VALUE", help="no effect")
    add("config", nargs=2, metavar=("KEY", "VALUE"), help="no effect")
    for name in ("info", "debug"):
        add(name, action="store_true", help="no effect")
    add(
        "nthreads",
        type=common.whole,
        metavar="N",
        help="0 means one thread (default: MRTRIX_NTHREADS, or the usable cores)",
    )
    add("force", action="store_true", help="replace outputs that exist")
    add("quiet", action="store_true", default=bool(os.environ.get("MRTRIX_QUIET")), help="print no progress")
    add("help", action="help", help="show this and exit")
    add("version", action="version", version=f"riciannet {__version__}")
    return common.run_command(run, parser.parse_intermixed_args(arguments))


def run(options: common.Options) -> int:
    startup.import_library()
    from riciannet.workflows.jobs import Job, Settings, by_role
    from riciannet.workflows.single import run_jobs

    settings = replace(
        common.build(Settings, options),
        threads=common.threads_from("MRTRIX_NTHREADS") if options.nthreads is None else max(options.nthreads, 1),
        keep_bias=True,
        takes_signed=True,
        keeps_complex=True,
        pooled_map=True,
    )
    outputs = by_role(image=options.output, noise_map=options.noise)
    job = Job(options.input, outputs, settings, options.force, may_replace_source=True)
    with common.progress_bar(options.quiet) as progress:
        outcomes = run_jobs([job], progress)
    return common.conclude(outcomes, options.quiet, tally=False)
