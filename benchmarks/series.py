"""Series beside dwidenoise and DIPY, file to file: python benchmarks/series.py. It needs MRtrix3."""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import nibabel as nib
import numpy as np
from measure import COMMAND, TINY, run_program, save
from publish import bold_best, publish_table
from series_cases import CASES, TISSUE

from riciannet.physics.noise import remove_floor

OURS = {"RicianNet": [], "`fast`": ["--method", "fast"], "`--separately`": ["--separately"]}
DIPY = "mppca", "localpca", "patch2self"
METHODS = *OURS, "dwidenoise", *DIPY


def run(method, case, source, target):
    """The result, the seconds and the megabytes. None where the method does not apply."""
    if method == "patch2self" and case.gradients is None:
        return None
    if method in OURS:
        command = COMMAND, "denoise", source, "-o", target, "--force", "--quiet", *OURS[method]
    elif method in DIPY:
        bvals = [] if case.gradients is None else case.gradients[:, 3]
        script = Path(__file__).with_name("series_peers.py")
        command = sys.executable, script, method, source, target, case.sigma, *bvals
    else:
        command = "dwidenoise", source, target, "-force", "-quiet"
    cost, image = run_program(*command), nib.load(target, mmap=False).get_fdata(dtype=np.float32)
    return image if method in OURS else case.sigma * remove_floor(image / case.sigma, 1), *cost


def describe(name, case, results):
    """Each table's name, with a row for it."""

    def cells(measure, *style):
        return bold_best([result and measure(*result) for result in results], *style)

    def error(image):
        return np.mean((image - case.clean)[TISSUE] ** 2)

    yield "error", [name, *cells(lambda image, *_: 10 * np.log10(error(case.noisy) / error(image)))]
    for label, measure in case.measures.items():
        bias = [result and 100 * (measure(result[0]) / measure(case.clean) - 1) for result in results]
        yield "bias", [f"{label}: {name}", *bold_best(bias, "{:+.1f}", lambda value: -abs(value))]
    yield "cost", [name, *("{1:.1f} / {2:.0f}".format(*result) if result else "" for result in results)]


tables = defaultdict(list)
with tempfile.TemporaryDirectory() as folder:
    for name, case in list(CASES.items())[: 1 if TINY else None]:
        source, target = save(case.noisy, Path(folder, "in.nii")), Path(folder, "out.nii")
        for table, row in describe(name, case, [run(method, case, source, target) for method in METHODS]):
            tables[table].append(row)
for table, title in {"error": "Fall of the error (dB)", "bias": "Bias (%)", "cost": "Seconds / MB"}.items():
    publish_table("series.md", table, [title, *METHODS], tables[table])
