"""A user's own scans for fine-tuning: finding them, grouping their repeats, and holding some out."""

import hashlib
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from riciannet.errors import InputError, blame
from riciannet.io import DICOM, find_entries, format_of, split_suffix
from riciannet.io.gradients import gradient_paths
from riciannet.pipeline.arrangement import MIN_SIDE, Arrangement
from riciannet.pipeline.labels import load_magnitude
from riciannet.pipeline.magnitude import require_magnitude
from riciannet.scan import Scan

_REPEAT_NUMBER = re.compile(r"[_-](run|rep|repeat)[_-]?\d+", re.IGNORECASE)
_HELD_OUT_EVERY = 5
_SAME_WEIGHTING = 20  # s/mm²


@dataclass(frozen=True)
class LabScan:
    label: str  # for messages
    volumes: np.ndarray  # (repeats, slices, height, width)
    thickness: float

    @cached_property
    def name(self) -> str:
        """For the model file, which may be shared. A file's name could be a patient's."""
        return f"scan-{hashlib.sha256(np.ascontiguousarray(self.volumes).data).hexdigest()[:12]}"

    @property
    def is_repeated(self) -> bool:
        return len(self.volumes) > 1


def load_lab_scans(source: Path) -> tuple[list[LabScan], list[LabScan]]:
    """Those to train on, and those to measure the gain on."""
    found = _read(_find(source), source / "validation")
    # A scan that is there twice must not end up on both sides.
    held_out = [scan for scan, is_chosen in found if is_chosen]
    others = {scan.name: scan for scan, is_chosen in found if not is_chosen}
    taken = {scan.name for scan in held_out}
    scans = [scan for name, scan in others.items() if name not in taken]
    if not scans:
        raise InputError(f"{source}: it holds no scans to train on")
    examples = {scan.is_repeated: scan.label for scan in scans + held_out}
    if len(examples) > 1:
        raise InputError(
            f"the scans must all be clean or all be repeated, but {examples[True]} has repeats "
            f"and {examples[False]} has none"
        )
    if held_out:
        return scans, held_out
    if len(scans) == 1:
        return _hold_out_slices(scans[0])
    numbers = range(len(scans) - 1, -1, -_HELD_OUT_EVERY)
    return [scan for number, scan in enumerate(scans) if number not in numbers], [scans[number] for number in numbers]


def _find(source: Path) -> list[Path]:
    """TrainingImage files, or else the whole folder as DICOM."""
    if not source.exists():
        raise InputError(f"{source}: no such file or folder")
    files = [path for path in sorted(source.rglob("[!.]*")) if format_of(path) is not DICOM]
    return files or ([source] if source.is_file() or any(source.iterdir()) else [])


def _read(paths: list[Path], chosen: Path) -> list[tuple[LabScan, bool]]:
    """Each scan, and whether it lies in the folder `chosen`."""
    groups: dict[tuple[str, bool], list[tuple[str, Scan]]] = defaultdict(list)
    seen: set[Path] = set()
    for path in paths:
        if path in seen:  # the other half of a pair, such as .hdr and .img
            continue
        for part in find_entries(path):
            seen.update(part.files)
            if part.is_magnitude or not part.name:  # a file that is something else is refused
                label, scan = part.title, load_magnitude(part)
                with blame(label):
                    _require_one_weighting(scan, path)
                groups[_REPEAT_NUMBER.sub("", label), part.files[0].is_relative_to(chosen)].append((label, scan))
    return [(join_repeats(group), is_chosen) for (_, is_chosen), group in groups.items()]


def join_repeats(group: list[tuple[str, Scan]]) -> LabScan:
    first_label, first = group[0]
    volumes: list[np.ndarray] = []
    for label, scan in group:
        arrangement = Arrangement.of(scan.voxels.shape, scan.voxel_size, scan.affine)
        with blame(label):
            for index in np.ndindex(scan.voxels.shape[3:]):
                volumes.append(arrangement.view(scan.voxels, index))
                require_magnitude(volumes[-1], None)
            if volumes[-1].shape != volumes[0].shape or not np.allclose(
                sorted(scan.voxel_size), sorted(first.voxel_size), 0.01
            ):
                raise InputError(f"it is named as a repeat of {first_label}, but has another shape or voxel size")
            if min(volumes[-1].shape[1:]) < 2 * MIN_SIDE:
                raise InputError(f"its slices are smaller than {2 * MIN_SIDE}×{2 * MIN_SIDE} pixels")
    return LabScan(first_label, np.stack(volumes), arrangement.thickness)


def _require_one_weighting(scan: Scan, path: Path) -> None:
    """Diffusion directions can look alike, yet differ in just what is to be measured."""
    files = [file for file in gradient_paths(path.parent / split_suffix(path)[0]) if file.is_file()]
    if scan.gradients is not None:
        values, directions = scan.gradients[:, 0], scan.gradients[:, 1:]
    elif files:
        try:
            values, directions = (np.loadtxt(file, ndmin=2, encoding="utf-8-sig") for file in files)
            values = values.ravel()
            directions = (directions.T if len(directions) == 3 else directions).reshape(len(values), 3)
        except ValueError as error:
            raise InputError("it needs both a .bval and a .bvec file, with numbers for each volume") from error
    else:
        return
    tensors = np.einsum("v,vi,vj->vij", values, directions, directions)
    if max(np.ptp(values), np.ptp(tensors, axis=0).max()) > _SAME_WEIGHTING:
        raise InputError("its volumes differ in diffusion weighting, so they are not repeats")


def _hold_out_slices(scan: LabScan) -> tuple[list[LabScan], list[LabScan]]:
    """The middle quarter, since a stack's ends may hold only air."""
    depth = scan.volumes.shape[1]
    if depth < 3:
        raise InputError(f"{scan.label}: to hold data out, fine-tuning needs a second scan or at least 3 slices")
    start = round(3 * depth / 8)
    stop = max(start + 1, depth - start)
    before, middle, after = (replace(scan, volumes=part) for part in np.split(scan.volumes, [start, stop], axis=1))
    return [before, after], [replace(middle, label=f"{scan.label}, the middle {stop - start} of {depth} slices")]
