"""Filling in the templates. Jinja escapes every value, so names stay text."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from riciannet import __version__
from riciannet.api import Result
from riciannet.evaluation.residual import FLAG_SHARE
from riciannet.scan import Scan
from riciannet.workflows.jobs import Outcome
from riciannet.workflows.report.sections import assess

_INDEX_MARK = b'<meta name="generator" content="riciannet index">'
_OUTLIER_SCORE = 3.5  # robust standard deviations of log SNR
_LEAST_SPREAD = 0.1


class Report:
    """The page of one input's `count` scans. It is sent on, so it shows no name: only the `request`'s hashes."""

    def __init__(self, request: dict[str, Any], count: int) -> None:
        self.request, self.count = request, count
        self.title = f"Scan {request['input_sha256'][:8]}"
        self.sections: list[dict[str, Any]] = []

    def add(self, scan: Scan, result: Result, options: dict[str, Any]) -> dict[str, Any]:
        """Judge what `analyse` made of `scan` under `options`. Return what the index needs, fit for JSON."""
        self.sections.append(assess(scan, result, options))
        return {"structure": self.sections[-1]["structure"]}

    def write(self, path: Path) -> None:
        _render("scan.html", path, title=self.title, settings=self.request["settings"], sections=self.sections)


def write_index(outcomes: Sequence[Outcome], folder: Path, path: Path) -> None:
    """Failures come first, then structure in the residual, then unusual SNR. Links start from `folder`."""
    snr = np.log([outcome.typical("snr") or np.nan for outcome in outcomes])
    known = snr[np.isfinite(snr)] if np.isfinite(snr).any() else np.zeros(1)
    middle = np.median(known)
    scores = np.nan_to_num(np.abs(snr - middle) / max(1.4826 * np.median(np.abs(known - middle)), _LEAST_SPREAD))
    rows = []
    for outcome, score in zip(outcomes, scores, strict=True):
        flags = {
            "failed": outcome.status == "failed",
            "structure in the residual": (outcome.verdict or {}).get("structure", 0) > FLAG_SHARE,
            "unusual SNR": score > _OUTLIER_SCORE,
        }
        link = outcome.report and quote(os.fsencode(Path(os.path.relpath(outcome.report, folder)).as_posix()))
        row = {"outcome": outcome, "link": link, "flags": [flag for flag, raised in flags.items() if raised]}
        rows.append(((*flags.values(), score), row))
    ranked = [row for _, row in sorted(rows, key=lambda pair: pair[0], reverse=True)]
    _render("index.html", path, title=f"{len(rows)} scans", rows=ranked)


def is_index(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _INDEX_MARK in file.read(1024)


def _render(template: str, path: Path, **values: Any) -> None:
    import jinja2  # most runs make no report

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = environment.get_template(template).render(version=__version__, flag_share=FLAG_SHARE, **values)
    path.write_text(page, "utf-8", "backslashreplace")
