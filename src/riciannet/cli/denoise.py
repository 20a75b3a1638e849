"""Remove the noise from magnitude MR images.

It finds the noise by itself, and takes a series as a whole. Use it first, before resampling or bias correction. It does
not apply to a phase without its magnitude, to field maps or to other derived maps. With several inputs, OUT,
--phase-out, --noise-map and --residual are folders, and a rerun does only what is missing.
"""

import argparse
from pathlib import Path

from riciannet.cli import common, startup
from riciannet.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", type=Path, nargs="+", metavar="IN", help="an image file, or a folder of DICOM files")
    parser.add_argument(
        "-o", "--output", required=True, metavar="OUT", help="a file, whose suffix sets its format, or a folder"
    )
    parser.add_argument(
        "--together", action="store_true", help="the inputs are one series on one grid; each gets its own output"
    )
    parser.add_argument(
        "--phase",
        dest="phases",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE",
        help="the phase of each input, in radians or in the scanner's units",
    )
    parser.add_argument("--phase-out", type=Path, metavar="FILE", help="write the denoised phase, in the same units")
    common.add_mask(parser)
    parser.add_argument("--noise-map", type=Path, metavar="FILE", help="write the map of sigma")
    parser.add_argument("--residual", type=Path, metavar="FILE", help="write input minus output")
    parser.add_argument(
        "--format", metavar="SUFFIX", help="of the outputs in a folder, such as .nii.gz (default: each input's)"
    )
    common.add_denoising(parser)


def run(options: common.Options) -> int:
    startup.import_library()
    from riciannet.io import DICOM, format_of
    from riciannet.workflows.batch import SUMMARY_NAME, Batch, plan_jobs
    from riciannet.workflows.jobs import Job, Settings, by_role
    from riciannet.workflows.single import run_jobs

    source, output = options.inputs[0], Path(options.output)
    if options.phases and len(options.phases) != len(options.inputs):
        raise InputError(
            f"--phase needs a file for each input, but has {len(options.phases)} for {len(options.inputs)}"
        )
    if options.together and options.separately:
        raise InputError("--together joins volumes that --separately keeps apart: give one of them")
    maps = {"phase": options.phase_out, "noise_map": options.noise_map, "residual": options.residual}
    outputs = by_role(image=output, **maps, report=options.report)
    job = Job(source, outputs, common.build(Settings, options), options.force, next(iter(options.phases), None))
    to_folder = output.is_dir() or options.output.endswith(("/", "\\"))
    many = (
        len(options.inputs) > 1 or options.format or options.scheduler or (to_folder and format_of(source) is not DICOM)
    )
    with common.progress_bar(options.quiet) as progress:
        if many:
            groups = plan_jobs(options.inputs, options.phases, job, options.format and "." + options.format.lstrip("."))
            outcomes = Batch(output / SUMMARY_NAME, options.report, options.scheduler).run(groups, progress)
        else:
            outcomes = run_jobs([job], progress)
    return common.conclude(outcomes, options.quiet, tally=many or len(outcomes) > 1)
