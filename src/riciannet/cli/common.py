"""What the commands share: flags, the progress bar and how errors end."""

import argparse
import logging
import math
import os
import signal
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from riciannet.errors import EXPECTED, describe

if TYPE_CHECKING:
    from riciannet.workflows.jobs import Outcome

Options = argparse.Namespace

METHOD_HELP = "default, fast, paper, unlm, bm3d-nide-vst, or a model file"
DTYPES = ("uint8", "int16", "uint16", "int32", "float32", "float64")

EXIT_BUG = 1
EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(EXIT_BAD_INPUT, f"{self.prog}: {message} (see --help)\n")


def run_command(run: Callable[[Options], int | None], options: Options) -> int:
    # Schedulers end jobs with SIGTERM; as an interrupt, it cleans up too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The formats' libraries remark on headers, quoting values that may be personal.
    for library in ("nibabel", "nibabel.global", "pydicom", "tifffile"):
        logging.getLogger(library).disabled = True
    try:
        with warnings.catch_warnings(action="ignore"):
            return run(options) or 0
    except EXPECTED as error:
        print(f"riciannet: {describe(error)}", file=sys.stderr)
        return EXIT_BAD_INPUT
    except KeyboardInterrupt:
        print("riciannet: interrupted", file=sys.stderr)
        return EXIT_INTERRUPTED


def conclude(outcomes: Sequence["Outcome"], quiet: bool, tally: bool) -> int:
    """Tell what was not denoised, and return the exit code."""
    counts = Counter(outcome.status for outcome in outcomes)
    traces = dict.fromkeys(outcome.trace for outcome in outcomes if outcome.trace)
    print(*traces, sep="", end="", file=sys.stderr)
    # The scans of one series may share a message.
    for status, message in dict.fromkeys((outcome.status, outcome.message) for outcome in outcomes if outcome.message):
        print(f"riciannet: {'skipped ' * (status == 'skipped')}{message}", file=sys.stderr)
    if tally and not quiet:
        print(", ".join(f"{number} {status}" for status, number in counts.items()), file=sys.stderr)
    return EXIT_BUG if traces else EXIT_BAD_INPUT if counts["failed"] else 0


def build(kind: Any, options: Options) -> Any:
    """The dataclass `kind`, with each field taken from the option of its name where there is one."""
    return kind(**{field.name: getattr(options, field.name) for field in fields(kind) if field.name in options})


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, not '{text}'")
    return int(text)


def whole(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number from 0 up, not '{text}'")
    return int(text)


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"expected a number above 0, not '{text}'")
    return float(text)


def noise_levels(text: str) -> float | tuple[float, ...] | Path:
    """A number, several with commas between them, or else a map's path."""
    try:
        levels = tuple(map(float, text.split(",")))
    except ValueError:
        return Path(text)
    return levels if len(levels) > 1 else levels[0]


def share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"expected a number from 0 to 1, not '{text}'")
    return float(text)


def noise_model(text: str) -> str | int:
    if text.lower() in ("auto", "rician", "gaussian"):
        return text.lower()
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected auto, rician, gaussian or a number of coils, not '{text}'")
    return int(text)


def threads_from(variable: str) -> int | None:
    """The number in another tool's environment variable, where 0 means one thread."""
    text = os.environ.get(variable, "").strip()
    return max(int(text), 1) if text.isdecimal() else None


def add_force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace outputs that exist")


def add_quiet(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--quiet", action="store_true", help="print no progress")


def add_threads(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threads", type=count, metavar="N", help="default: the usable cores, at most OMP_NUM_THREADS and NSLOTS"
    )


def add_mask(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--mask", type=Path, metavar="FILE", help="voxels where it is zero are left out, unchanged")


def add_sigma(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--sigma",
        type=noise_levels,
        metavar="N|N,N,...|MAP",
        help="the noise's standard deviation in one real channel: for all volumes, or for each (default: estimated)",
    )


def add_noise_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--noise-model",
        type=noise_model,
        default="auto",
        metavar="MODEL",
        help="auto (default), rician, a number of coils, or gaussian, which has no floor and takes signed images",
    )


def add_estimation(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--separately", action="store_true", help="take each volume alone, not the series as a whole")
    parser.add_argument("--estimator", default="default", metavar="FILE", help="another noise estimator's model file")


def add_strength(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--strength", type=share, default=1.0, metavar="0..1", help="the share of the noise to take out (default: 1)"
    )


def add_dtype(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dtype",
        choices=DTYPES,
        metavar="TYPE",
        help=f"that the image is stored in: {', '.join(DTYPES)} (default: float32; pictures and DICOM keep theirs)",
    )


def add_denoising(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--method", default="default", metavar="M", help=METHOD_HELP)
    add_sigma(parser)
    add_noise_model(parser)
    add_strength(parser)
    add_estimation(parser)
    parser.add_argument("--keep-bias", action="store_true", help="keep the noise floor: give the expected magnitude")
    parser.add_argument("--report", type=Path, metavar="FILE", help="write an HTML page from which to judge the result")
    add_dtype(parser)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu", help="default: cpu")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on the Dask cluster there")
    add_threads(parser)
    add_force(parser)
    add_quiet(parser)


@contextmanager
def progress_bar(quiet: bool) -> Iterator[Callable[[float], object]]:
    """Yield a function that takes each further share of the work. The bar shows on a terminal, after a second."""
    from tqdm import tqdm

    layout = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(total=1 + 1e-9, disable=quiet or None, delay=1, leave=False, bar_format=layout) as bar:
        yield bar.update
