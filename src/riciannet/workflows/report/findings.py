"""A scan's faults as its page tells them: each with its volumes, its worst case and links to its spots."""

from dataclasses import dataclass
from itertools import groupby
from typing import Any

from riciannet.evaluation.assessment import Assessment
from riciannet.evaluation.verdict import Verdict, Voxel
from riciannet.workflows.report.gallery import Gallery

_MOST_RUNS = 8
_MOST_SPOTS = 3


@dataclass(frozen=True)
class Finding:
    fault: str
    volumes: str  # such as '3–5, 9'
    worst: int  # a volume's number
    verdict: Verdict  # of that volume
    slices: list[int]  # its first and last that are affected, as the file counts them
    spots: list[dict[str, Any]]


def list_findings(assessment: Assessment, gallery: Gallery) -> list[Finding]:
    """If nothing failed, the few squares that were marked all the same make a finding of 'structure'."""
    verdicts, findings = assessment.verdicts, []
    for fault in assessment.faults or ["structure"]:
        shares = {
            number: verdict.places[fault].share if fault in verdict.places else 0
            for number, verdict in verdicts.items()
            if fault in (verdict.faults if assessment.faults else verdict.places)
        }
        ranked = sorted(shares, key=lambda number: -shares[number])
        if not ranked:
            continue
        places = [(number, place) for number in ranked if (place := verdicts[number].places.get(fault))]
        # Every volume's worst spot comes before any volume's second.
        spots = sorted(
            ((order, number, voxel) for number, place in places for order, voxel in enumerate(place.spots)),
            key=lambda spot: spot[0],
        )
        links = [
            {
                "volume": number,
                "voxel": voxel,
                "index": _in_file(assessment, voxel),
                "picture": gallery.link(number, voxel),
            }
            for _, number, voxel in spots[:_MOST_SPOTS]
        ]
        ends = [_in_file(assessment, (end, 0, 0)) for _, place in places[:1] for end in place.slices]
        slices = sorted(end[assessment.arrangement.axes[0]] for end in ends)
        findings.append(Finding(fault, _as_runs(list(shares)), ranked[0], verdicts[ranked[0]], slices, links))
    return findings


def _in_file(assessment: Assessment, voxel: Voxel) -> list[int]:
    """The file's own indices of a voxel of a volume that is slices first."""
    arrangement, shape = assessment.arrangement, (*assessment.scan.voxels.shape, 1)
    return [
        range(shape[axis])[:: arrangement.directions[axis]][voxel[arrangement.axes.index(axis)]] for axis in range(3)
    ]


def _as_runs(numbers: list[int]) -> str:
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    texts = [f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    more = sum(map(len, runs[_MOST_RUNS:]))
    return ", ".join(texts[:_MOST_RUNS]) + (f" and {more} more" if more else "")
