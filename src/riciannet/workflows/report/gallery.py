"""Which pictures of a scan go into its page, whose size is limited."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from riciannet.evaluation.assessment import Assessment
from riciannet.evaluation.verdict import FAULTS, Voxel
from riciannet.pipeline.phase import PhaseScale
from riciannet.workflows.report.pictures import Picture, Region

_MOST_VOLUMES = 16
_CLOSE_UPS_SHARE = 0.08  # of the bytes


class Gallery:
    """The worst volume, the `typical` ones, a phase and the `maps` are always in it, thinned if need be.

    Other volumes, and then their phases, fill it up.
    """

    def __init__(self, assessment: Assessment, typical: list[int], maps: list[Picture], size: float) -> None:
        self.assessment, self.typical = assessment, typical
        self.pictures: list[dict[str, Any]] = []
        verdicts, arrangement = assessment.verdicts, assessment.arrangement
        self.voxel_size = [assessment.scan.voxel_size[axis] for axis in arrangement.axes]
        self._whole: dict[int, int] = {}  # the picture of each volume that is here at full resolution
        flagged = sorted(
            (number for number, verdict in verdicts.items() if verdict.faults),
            key=lambda number: (list(FAULTS).index(verdicts[number].faults[0]), -verdicts[number].marked_share),
        )
        needed = list(dict.fromkeys([*flagged[:1], *typical]))
        left = size * (1 - _CLOSE_UPS_SHARE)
        always = [*map(self._of_volume, needed), *self._phases(needed[:1]), *maps]
        for done, picture in enumerate(always):
            region, used = picture.fitting(left / (len(always) - done), self.voxel_size)
            left -= used
            self._add(picture, region)
        numbers = list(verdicts)
        spread = [numbers[at] for at in np.linspace(0, len(numbers) - 1, _MOST_VOLUMES).round().astype(int)]
        others = list(dict.fromkeys([*needed, *flagged, *spread]))[len(needed) : _MOST_VOLUMES]
        for picture in chain(map(self._of_volume, others), self._phases([*needed[1:], *others])):
            region, used = picture.fitting(np.inf, self.voxel_size)
            if (left := left - used) < 0:
                break
            self._add(picture, region)
        self.link(needed[0], tuple(size // 2 for size in self._of_volume(needed[0]).before.shape))

    def link(self, number: int, voxel: Voxel) -> int:
        """The picture that shows a voxel of a volume at full resolution. If there is none, a close-up is added."""
        if number in self._whole:
            return self._whole[number]
        picture = self._of_volume(number)
        self._add(replace(picture, name=f"{picture.name}, close-up", volume=None), picture.around(voxel))
        return len(self.pictures) - 1

    def _add(self, picture: Picture, region: Region) -> None:
        if picture.volume is not None and picture.before[region].shape == picture.before.shape:
            self._whole[picture.volume] = len(self.pictures)
        self.pictures.append(picture.packed(region))

    def _of_volume(self, number: int) -> Picture:
        assessment = self.assessment
        scans = assessment.scan, assessment.result.image, assessment.found.sigma, assessment.result.sigma
        before, after, unit, sigma = (assessment.view(scan.voxels, number) for scan in scans)
        verdict = assessment.verdicts[number]
        notes = [FAULTS[fault] for fault in verdict.faults] + ["typical"] * (number in self.typical)
        name = ", ".join([f"Volume {number}", *notes]) if len(assessment.indices) > 1 else "Image"
        return Picture(name, before, after, unit, number, sigma, assessment.coils(number), verdict.marked)

    def _phases(self, numbers: list[int]) -> Iterator[Picture]:
        """In radians from −π to π, whatever their own units. A scan without a phase gives none."""
        assessment = self.assessment
        if (given := assessment.options.get("phase")) is None and (given := assessment.scan.phase) is None:
            return
        turn = PhaseScale.of(given).turn
        for number in numbers:
            before, after = (
                ((assessment.view(phase, number) / turn + 0.5) % 1 - 0.5) * (2 * np.pi)
                for phase in (given, assessment.result.phase.voxels)
            )
            noise = np.float32(1 / max(assessment.found.noise[number].snr, 1))  # of the phase in typical tissue
            name = f"Phase of volume {number}" if len(assessment.indices) > 1 else "Phase"
            yield Picture(name, before, after, np.broadcast_to(noise, before.shape), circular=True)
