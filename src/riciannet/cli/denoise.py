"""Remove the noise from magnitude MR images.

It finds the noise by itself. Use it first, before resampling or bias correction. It does not apply to phase images,
field maps or other derived maps. With several inputs, OUT, --noise-map and --residual are folders, and a rerun does
only what is missing.
"""

import argparse
from pathlib import Path

from riciannet.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", type=Path, nargs="+", metavar="IN", help="an image file, or a folder of DICOM files")
    parser.add_argument(
        "-o", "--output", required=True, metavar="OUT", help="a file, whose suffix sets its format, or a folder"
    )
    parser.add_argument(
        "--sigma",
        type=common.number_or_path,
        metavar="N|MAP",
        help="the noise's standard deviation in one real channel (default: estimated)",
    )
    common.add_mask(parser)
    parser.add_argument("--noise-map", type=Path, metavar="FILE", help="write the map of sigma")
    parser.add_argument("--residual", type=Path, metavar="FILE", help="write input minus output")
    parser.add_argument(
        "--format", metavar="SUFFIX", help="of the outputs in a folder, such as .nii.gz (default: each input's)"
    )
    common.add_denoising(parser)


def run(options: common.Options) -> int:
    from riciannet.io import DICOM, format_of
    from riciannet.workflows.batch import SUMMARY_NAME, Batch, plan_jobs
    from riciannet.workflows.jobs import Job, Settings, by_role
    from riciannet.workflows.single import run_jobs

    source, output = options.inputs[0], Path(options.output)
    outputs = by_role(image=output, noise_map=options.noise_map, residual=options.residual, report=options.report)
    job = Job(source, outputs, common.build(Settings, options), options.force)
    to_folder = output.is_dir() or options.output.endswith(("/", "\\"))
    many = (
        len(options.inputs) > 1 or options.format or options.scheduler or (to_folder and format_of(source) is not DICOM)
    )
    with common.progress_bar(options.quiet) as progress:
        if many:
            groups = plan_jobs(options.inputs, [], job, options.format and "." + options.format.lstrip("."))
            outcomes = Batch(output / SUMMARY_NAME, options.report, options.scheduler).run(groups, progress)
        else:
            outcomes = run_jobs([job], progress)
    return common.conclude(outcomes, options.quiet, tally=many or len(outcomes) > 1)
