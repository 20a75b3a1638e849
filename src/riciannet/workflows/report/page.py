"""The page of one input."""

from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from nibabel.volumeutils import shape_zoom_affine

from riciannet.api import Result
from riciannet.evaluation.assessment import Assessment
from riciannet.evaluation.residual import BIN_EDGES, SIDE
from riciannet.scan import Scan
from riciannet.workflows.report.findings import list_findings
from riciannet.workflows.report.gallery import Gallery
from riciannet.workflows.report.methods import command_of, methods_text
from riciannet.workflows.report.render import render
from riciannet.workflows.report.series import describe_series

PAGE_BYTES = 14e6  # for pictures
_LEAST_SHARE = 1 / 4  # of those for each scan, where an input holds several


class Report:
    """The page of one input's `count` scans. It is sent on, so it shows no name: only the `request`'s hashes."""

    def __init__(self, request: dict[str, Any], count: int) -> None:
        self.request, self.count, self.code = request, count, request["input_sha256"][:8]
        self.sections: list[dict[str, Any]] = []

    def add(self, scan: Scan, result: Result, options: dict[str, Any]) -> dict[str, Any]:
        """Judge what `analyse` made of `scan` under `options`. Return what the index needs, fit for JSON."""
        assessment = Assessment(scan, result, options)
        verdicts = assessment.verdicts
        summary = {
            "code": self.code,
            "part": len(self.sections) + 1,
            "faults": assessment.faults,
            "confirmed": assessment.confirmed,
            # Of the volume that is worst in each.
            "brightness": max((verdict.brightness for verdict in verdicts.values()), key=lambda kept: abs(kept - 1)),
            "removed": min(verdict.removed for verdict in verdicts.values()),
            "marked": max(verdict.marked_share for verdict in verdicts.values()),
        }
        self.sections.append(summary | self._describe(assessment))
        return summary

    def write(self, path: Path) -> None:
        render("scan.html", path, title=f"Scan {self.code}", sections=self.sections)

    def _describe(self, assessment: Assessment) -> dict[str, Any]:
        """It holds on to none of the scan's voxels."""
        scan, verdicts, noise = assessment.scan, assessment.verdicts, assessment.result.noise
        groups, maps = describe_series(assessment)
        size = PAGE_BYTES * max(1 / self.count, _LEAST_SHARE)
        gallery = Gallery(assessment, [group.typical for group in groups], maps, size)
        findings = list_findings(assessment, gallery)
        arrangement = assessment.arrangement
        return {
            "shape": scan.voxels.shape,
            "voxel_size": scan.voxel_size,
            "sigma_given": assessment.sigma_given,
            "estimated": assessment.estimated,
            "disputed": assessment.disputed,
            "strength": assessment.options.get("strength", 1.0),
            "findings": findings,
            "verdicts": verdicts,
            "flagged": dict.fromkeys(number for number, verdict in verdicts.items() if verdict.faults),
            "noise": noise,
            "found": assessment.found.noise,
            "most_coils": assessment.most_coils,
            "groups": [
                vars(group) | {key: median(getattr(noise[n], key) for n in group.volumes) for key in ("sigma", "snr")}
                for group in groups
            ],
            "shown": {picture["volume"]: at for at, picture in enumerate(gallery.pictures)},
            "density": np.mean([verdict.histogram for verdict in verdicts.values()], 0) / np.diff(BIN_EDGES),
            "edges": BIN_EDGES,
            "normal": np.exp(-(BIN_EDGES**2) / 2) / np.sqrt(2 * np.pi),
            "methods": methods_text(self.request, assessment),
            "command": command_of(self.request, assessment.options["device"]),
            "viewer": {
                "shape": assessment.view(scan.voxels, 0).shape,
                "voxel_size": gallery.voxel_size,
                "axes": arrangement.axes,
                "directions": arrangement.directions,
                "anatomy": arrangement.anatomy if _is_oriented(scan) else None,
                "side": SIDE,
                "pictures": gallery.pictures,
            },
        }


def _is_oriented(scan: Scan) -> bool:
    """Where no orientation is known, converters write the bare voxel size, and nibabel makes up an affine."""
    placeholders = np.diag([*scan.voxel_size, 1]), shape_zoom_affine((*scan.voxels.shape, 1)[:3], scan.voxel_size)
    return not any(np.allclose(scan.grid, placeholder) for placeholder in placeholders)
