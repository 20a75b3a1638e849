"""Remove the noise from magnitude MR images.

It finds the noise by itself. Use it first, before resampling or bias correction. It does not apply to phase images,
field maps or other derived maps. With several inputs, OUT, --noise-map and --residual are folders, and a rerun does
only what is missing.
"""

import argparse
from pathlib import Path

from riciannet.cli import common
from riciannet.errors import InputError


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
    from riciannet.io import DICOM, format_of, split_suffix
    from riciannet.workflows.batch import SUMMARY_NAME, Batch, plan_jobs
    from riciannet.workflows.jobs import Job, Settings
    from riciannet.workflows.single import run_job

    source, output = options.inputs[0], Path(options.output)
    job = Job(
        source,
        output,
        options.noise_map,
        options.residual,
        options.report,
        common.build(Settings, options),
        options.force,
    )
    to_folder = output.is_dir() or options.output.endswith(("/", "\\"))
    many = (
        len(options.inputs) > 1 or options.format or options.scheduler or (to_folder and format_of(source) is not DICOM)
    )
    with common.progress_bar(options.quiet) as progress:
        if many:
            for folder in filter(None, (job.image, job.noise_map, job.residual)):
                if folder.is_file() or (split_suffix(folder)[1] and not folder.is_dir()):
                    raise InputError(f"{folder}: a folder is needed here, since the outputs are named after the inputs")
            jobs = plan_jobs(options.inputs, job, options.format and "." + options.format.lstrip("."))
            outcomes = Batch(output / SUMMARY_NAME, options.report, options.scheduler).run(jobs, progress)
        else:
            outcomes = run_job(job, progress)
    return common.conclude(outcomes, options.quiet, tally=many or len(outcomes) > 1)
