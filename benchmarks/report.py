"""The report's false alarms, the damage that it catches, and its cost: python benchmarks/report.py"""

import contextlib
import math
import re
import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from data import find
from measure import HEAD_SHAPE, TINY, noisy_phantom
from publish import publish_table

from riciannet import InputError, analyse
from riciannet.evaluation.assessment import Assessment
from riciannet.evaluation.damage import DAMAGES
from riciannet.evaluation.verdict import FAULTS
from riciannet.io import read_scan, split_suffix
from riciannet.scan import Scan
from riciannet.workflows.report import Report

FOLDERS = ["validation"] if TINY else ["validation", "repeats", "series", "complex", "train/scans"]
SLAB_VOXELS, SERIES_VOXELS, PIECE_VOXELS = 5e5, 1.5e6, 1.2e5
WRONG_SIGMAS = 0.25, 0.5, 2, 4
REQUEST = {
    **dict.fromkeys(["input_sha256", "model_sha256", "estimator_sha256"], 64 * "0"),
    "series_sha256": None,
    "settings": {"method": "default", "sigma": None},
}


def slab(scan, voxels):
    """The middle slices, as the last axis of space."""
    axis = 2 - int(np.argmax(np.round(scan.voxel_size, 1)[::-1]))
    order = [*(other for other in range(3) if other != axis), axis]
    volumes = np.moveaxis(scan.values.reshape(scan.volumes.shape, order="F"), axis, 2)
    depth = math.ceil(voxels * volumes.shape[2] / volumes.size)
    start = max(volumes.shape[2] - depth, 0) // 2
    voxel_size = tuple(scan.voxel_size[one] for one in order)
    return Scan.of(volumes[:, :, start : start + depth], voxel_size, labels=scan.labels)


def run(scan, **options):
    return scan, analyse(scan, sigma_map=True, **options), options


def false_alarms(scans):
    flagged, refused = defaultdict(list), []
    for name, scan in scans.items():
        try:
            assessment = Assessment(*run(slab(scan, SERIES_VOXELS if len(scan.labels) > 1 else SLAB_VOXELS)))
        except InputError:
            refused.append(name)
            continue
        verdicts = assessment.verdicts.values()
        for fault, count in Counter(fault for verdict in verdicts for fault in verdict.faults).items():
            flagged[fault].append(name + f" ({count} of {len(verdicts)} volumes)" * (len(verdicts) > 1))
    rows = [(words, flagged[fault]) for fault, words in FAULTS.items()] + [("refused, so not judged", refused)]
    header = ["Verdict", f"Of {len(scans)} scans", "Which"]
    publish_table("report.md", "alarms", header, [[words, str(len(names)), ", ".join(names)] for words, names in rows])


def damage_caught(scans):
    outcomes = defaultdict(list)
    for scan in scans.values():
        with contextlib.suppress(InputError):
            first = scan.volumes.reshape(*scan.volumes.shape[:3], -1)[..., 0]
            piece, result, _ = run(slab(Scan(first, scan.voxel_size), PIECE_VOXELS))
            if Assessment(piece, result, {}).faults:  # a flag would prove nothing
                continue
            for name, damage in DAMAGES.items():
                outcomes[name].append(Assessment(*damage(piece, result), {}).faults)
            for factor in WRONG_SIGMAS:
                assessment = Assessment(*run(piece, sigma=factor * result.sigma.voxels))
                outcomes[f"σ given as {factor} times the estimate"].append(assessment.faults)
    rows = []
    for name, faults in outcomes.items():
        named = Counter(FAULTS[some[0]] for some in faults if some)
        rows.append([name, f"{named.total()} of {len(faults)}", "".join(words for words, _ in named.most_common(1))])
    publish_table("report.md", "damage", ["Damage", "Flagged", "Mostly as"], rows)


def cost(name, scan, result):
    with tempfile.TemporaryDirectory() as folder:
        start, report = time.process_time(), Report(REQUEST, 1)
        report.add(scan, result, {"mask": None, "keep_bias": False, "device": "cpu"})
        report.write(page := Path(folder) / "page.html")
        seconds, size = time.process_time() - start, page.stat().st_size / 1e6
    strides = report.sections[0]["viewer"]["pictures"][0]["stride"]
    return [
        name,
        " × ".join(map(str, scan.voxels.shape)),
        f"{size:.1f}",
        f"1 in {math.prod(strides)}",
        f"{seconds:.1f}",
    ]


def resized(scan, result, resize):
    """Only the report is timed, so a larger result is made from copies of the head's."""
    voxels, image, sigma = (np.asfortranarray(resize(one.voxels)) for one in (scan, result.image, result.sigma))
    noise = result.noise * math.prod(voxels.shape[3:])
    return Scan(voxels), replace(result, image=Scan(image), sigma=Scan(sigma), noise=noise)


def costs():
    scan, result, _ = run(Scan(np.asfortranarray(noisy_phantom())), method="fast")

    def mirrored(shape):
        return lambda voxels: np.pad(voxels, [(0, extra) for extra in np.subtract(shape, HEAD_SHAPE)], "symmetric")

    cases = {
        "A head": lambda voxels: voxels,
        "A large head": mirrored((256, 256, 192)),
        "Four heads": mirrored((287, 344, 287)),
        "A long series": lambda voxels: np.broadcast_to(voxels[::3, ::3, 40:140:5, None], (61, 73, 20, 300)),
    }
    rows = [cost(name, *resized(scan, result, resize)) for name, resize in list(cases.items())[: 1 if TINY else None]]
    publish_table("report.md", "cost", ["Input", "Shape", "Page, MB", "Voxels shown", "Added CPU time, s"], rows)


if __name__ == "__main__":
    paths = [path for folder in FOLDERS for path in find(f"{folder}/*")]
    real = {split_suffix(path)[0]: read_scan(path) for path in paths if not re.search("_labels|_phase", path.name)}
    costs()
    false_alarms(real)
    damage_caught(real)
