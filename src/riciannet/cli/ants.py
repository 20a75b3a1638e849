"""RicianNet behind the flags of ANTs's DenoiseImage.

As there, existing outputs are replaced, the image may replace the input, and ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS sets
the number of threads.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from riciannet import __version__
from riciannet.cli import common, startup
from riciannet.errors import InputError


def main(arguments: Sequence[str] | None = None) -> int:
    parser = common.Parser(prog="riciannet-DenoiseImage", description=__doc__)
    add = parser.add_argument
    add("-d", "--image-dimensionality", choices=("2", "3", "4"), help="no effect: the image's own is used")
    add("-i", "--input-image", type=Path, required=True, metavar="FILE")
    add(
        "-n",
        "--noise-model",
        type=str.lower,
        choices=("rician", "gaussian"),
        default="gaussian",
        metavar="Rician|Gaussian",
        help="Rician removes the noise floor; Gaussian, the default, keeps it and takes signed images",
    )
    add("-x", "--mask-image", type=Path, metavar="FILE", help="only voxels where it is not zero are denoised")
    for short, long in (("-s", "--shrink-factor"), ("-p", "--patch-radius"), ("-r", "--search-radius")):
        add(short, long, metavar="N", help="no effect")
    add(
        "-o",
        "--output",
        nargs="+",
        required=True,
        metavar="FILE",
        help="image, or [image,noise]: noise is input minus image",
    )
    add("-v", "--verbose", type=int, nargs="?", const=1, default=0, metavar="0|1")
    common.add_sigma(parser)
    common.add_strength(parser)
    common.add_estimation(parser)
    common.add_dtype(parser)
    add("--version", action="version", version=f"riciannet {__version__}")
    return common.run_command(run, parser.parse_args(arguments))


def parse_outputs(words: list[str]) -> list[Path]:
    """A shell splits '[ image, noise ]', as nipype writes it, into several words."""
    text = " ".join(words)
    bracketed = text[:1] + text[-1:] in ("[]", "{}", "()")
    names = [name.strip() for name in text[1:-1].split(",")] if bracketed else words
    if not names[0] or len(names) > 1 + bracketed or (not bracketed and text.startswith("[")):
        raise InputError(f"the output must be 'image' or '[image,noise]', not '{text}'")
    return [Path(name) for name in names if name]


def run(options: common.Options) -> int:
    startup.import_library()
    from riciannet.workflows.jobs import Job, Settings, by_role
    from riciannet.workflows.single import run_jobs

    image, *noise = parse_outputs(options.output)
    is_gaussian = options.noise_model == "gaussian"
    settings = replace(
        common.build(Settings, options),
        mask=options.mask_image,
        noise_model="auto",  # scripts say Rician of any magnitude image, whatever its coils
        keep_bias=is_gaussian,
        takes_signed=is_gaussian,
        threads=common.threads_from("ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"),
    )
    outputs = by_role(image=image, residual=next(iter(noise), None))
    job = Job(options.input_image, outputs, settings, force=True, may_replace_source=True)
    with common.progress_bar(not options.verbose) as progress:
        outcomes = run_jobs([job], progress)
    for outcome in outcomes:
        if options.verbose and outcome.noise:
            print(f"{outcome.output}: sigma {outcome.typical('sigma'):.5g}, {outcome.seconds:.1f} s")
    return common.conclude(outcomes, quiet=False, tally=False)
