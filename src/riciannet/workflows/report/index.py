"""A batch's index: a row for each scan, with a link to its page."""

import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import numpy as np

from riciannet.evaluation.verdict import FAULTS
from riciannet.workflows.jobs import Outcome
from riciannet.workflows.report.render import render

_MARK = b'<meta name="generator" content="riciannet index">'
_OUTLIER_SCORE = 3.5  # robust standard deviations of log SNR
_LEAST_SPREAD = 0.1


def write_index(outcomes: Sequence[Outcome], folder: Path, path: Path) -> None:
    """Scans that need a look come first. Links start from `folder`."""
    rows = []
    for outcome, score in zip(outcomes, _snr_scores(outcomes), strict=True):
        verdict = outcome.verdict or {}
        is_kept = outcome.is_refused and bool(outcome.noise)  # the row is that of an earlier result, which stays
        raised = {  # the gravest first
            "failed": outcome.status == "failed" and not is_kept,
            **{words: fault in verdict.get("faults", ()) for fault, words in FAULTS.items()},
            "σ not confirmed": not verdict.get("confirmed", True),
            "not checked": bool(outcome.noise) and "faults" not in verdict,  # an older version made it
            "unusual SNR": score > _OUTLIER_SCORE,
        }
        link = outcome.report and quote(os.fsencode(Path(os.path.relpath(outcome.report, folder)).as_posix()))
        flags = [flag for flag in raised if raised[flag]]
        rank = [*raised.values(), True].index(True)
        row = {"scan": outcome, "verdict": verdict, "link": link, "flags": flags, "rank": rank}
        rows.append(row | {"status": "kept from before" if is_kept else outcome.status})
    render("index.html", path, title=f"{len(rows)} scans", rows=sorted(rows, key=lambda row: row["rank"]))


def is_index(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _MARK in file.read(1024)


def _snr_scores(outcomes: Sequence[Outcome]) -> np.ndarray:
    snr = np.log([outcome.typical("snr") or np.nan for outcome in outcomes])
    known = snr[np.isfinite(snr)] if np.isfinite(snr).any() else np.zeros(1)
    middle = np.median(known)
    return np.nan_to_num(np.abs(snr - middle) / max(1.4826 * np.median(np.abs(known - middle)), _LEAST_SPREAD))
