"""What a page shows of a series: its groups of like volumes, and their temporal SNR."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from riciannet.evaluation.assessment import Assessment
from riciannet.physics.tissue import find_tissue
from riciannet.scan import VolumeLabel
from riciannet.workflows.report.pictures import Picture

_MOST_GROUPS = 6
_LEAST_REPEATS = 3
_SHELL_GAP = 80  # s/mm²: scanners scatter a shell's b-values by less


@dataclass(frozen=True)
class Group:
    name: str
    volumes: list[int]
    typical: int  # the volume of median SNR, among those that passed if any did
    temporal_snr: tuple[float, ...] | None  # the median in tissue, before and after


def describe_series(assessment: Assessment) -> tuple[list[Group], list[Picture]]:
    """The groups, and a map of the temporal SNR of the first that has one."""
    members, noise = _group(assessment), assessment.result.noise
    groups, maps = [], list[Picture]()
    for name, (volumes, alike) in members.items():
        passed = [number for number in volumes if not assessment.verdicts[number].faults] or volumes
        typical = sorted(passed, key=lambda number: noise[number].snr)[len(passed) // 2]
        medians = None
        if alike and len(volumes) >= _LEAST_REPEATS:
            before, after = (
                temporal_snr([assessment.view(scan.voxels, number) for number in volumes])
                for scan in (assessment.scan, assessment.result.image)
            )
            tissue = find_tissue(assessment.view(assessment.scan.voxels, typical), assessment.valid(typical))
            if (tissue := tissue & (before > 0)).any():
                medians = tuple(float(np.median(ratio[tissue])) for ratio in (before, after))
                unit = np.broadcast_to(np.float32(medians[0] / 2), before.shape)
                maps = maps or [Picture(f"Temporal SNR, {name}", before, after, unit)]
        groups.append(Group(name, volumes, typical, medians))
    return groups, maps


def temporal_snr(volumes: list[np.ndarray]) -> np.ndarray:
    """Each voxel's mean over its standard deviation, or zero where it does not vary or is missing."""
    mean, squares = np.zeros(volumes[0].shape), np.zeros(volumes[0].shape)
    with np.errstate(all="ignore"):
        for count, volume in enumerate(volumes, 1):  # Welford's method needs no copy of the series
            offset = volume - mean
            mean += offset / count
            squares += offset * (volume - mean)
        ratio = np.abs(mean) / np.sqrt(squares / (len(volumes) - 1))
    return np.where(np.isfinite(ratio), ratio, 0).astype(np.float32)


def _group(assessment: Assessment) -> dict[str, tuple[list[int], bool]]:
    """By shell and echo time. Each name gives its volumes, and whether they are alike."""
    labels = {number: assessment.scan.labels[number] for number in assessment.verdicts}
    b_values = np.sort([label.b_value or 0 for label in labels.values()])
    shells = np.split(b_values, np.flatnonzero(np.diff(b_values) > _SHELL_GAP) + 1)
    shell_of = {b: round(float(np.median(shell)), -1) for shell in shells for b in shell}
    several_echoes = len({label.echo_time for label in labels.values()}) > 1

    def name_of(label: VolumeLabel) -> str:
        shell = [f"b = {shell_of[label.b_value or 0]:g}"] if b_values.any() else []
        echo = [f"TE = {1000 * label.echo_time:g} ms"] if several_echoes and label.echo_time else []
        return ", ".join(shell + echo) or "all volumes"

    members = defaultdict(list)
    for number in sorted(labels, key=lambda number: shell_of[labels[number].b_value or 0]):
        members[name_of(labels[number])].append(number)
    if len(members) <= _MOST_GROUPS:
        return {name: (volumes, True) for name, volumes in members.items()}
    largest = sorted(members, key=lambda name: -len(members[name]))[: _MOST_GROUPS - 1]
    kept = {name: (volumes, True) for name, volumes in members.items() if name in largest and len(volumes) > 1}
    others = sorted(number for name, volumes in members.items() if name not in kept for number in volumes)
    return kept | {"other volumes" if kept else "all volumes": (others, False)}
