"""Sorting frames into scans: series, echoes and kinds apart, slices by position, volumes by time."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from riciannet.errors import InputError, blame
from riciannet.io.dicom.description import describe_scan
from riciannet.io.dicom.fields import Fields
from riciannet.io.dicom.frames import Frame, read_frames
from riciannet.io.dicom.pixels import decode
from riciannet.io.dicom.tiles import refuse_unknown_tiles
from riciannet.io.dicom.vendors import vendor_of
from riciannet.io.entry import Entry
from riciannet.scan import LOW_B, LPS_TO_RAS, Scan, VolumeLabel, check_size, checked_sizes

_SAME_ORIENTATION = 1e-3
_SAME_POSITION = 0.02  # mm
_EVEN_SPACING = 0.05  # of the spacing


@dataclass(frozen=True)
class Stack:
    """Where each plane of a scan came from."""

    frames: list[list[Frame]]  # by position, then by volume
    series_numbers: frozenset[int]  # all in its source

    def planes(self, volumes: np.ndarray) -> dict[Path, list[tuple[Frame, Any, np.ndarray]]]:
        """For each file: a frame, an area of it, and the view of 4-D `volumes` that matches that area."""
        pictures = volumes.T[:, :, ::-1]  # as in dcm2niix, the second axis runs up the picture
        planes: dict[Path, list[tuple[Frame, Any, np.ndarray]]] = defaultdict(list)
        for z, frames in enumerate(self.frames):
            for volume, frame in zip(pictures, frames, strict=True):
                planes[frame.path] += zip(itertools.repeat(frame), frame.areas, volume[z:], strict=False)
        return planes


def find(source: Path) -> list[Entry]:
    series: dict[Any, list[Frame]] = defaultdict(list)
    for frame in read_frames(source):
        series[frame.series].append(frame)
    numbers = frozenset(number for number, _ in series)
    entries = [entry for key in sorted(series) for entry in _entries_of(series[key], numbers)]
    taken = Counter[str]()
    for index, entry in enumerate(entries):
        taken[entry.name] += 1
        entries[index] = replace(entry, name=entry.name + f"_{taken[entry.name]}" * (taken[entry.name] > 1))
    return entries


def _entries_of(series: list[Frame], numbers: frozenset[int]) -> Iterator[Entry]:
    """Weighted images with no direction leave a series that has directions: the scanner made them from the others."""
    has_directions = any(frame.gradient and np.nan_to_num(frame.gradient[1:]).any() for frame in series)
    groups: dict[Any, list[Frame]] = defaultdict(list)
    orientations: list[np.ndarray] = []
    for frame in series:
        plane = _index_of(frame.orientation, orientations)
        grid = frame.shape, len(frame.areas), *(round(size, 3) for size in frame.spacing[:2]), plane
        variant = "_trace" * (has_directions and _lacks_direction(frame))
        groups[variant, frame.is_upside_down, frame.kind, frame.echo, frame.group, grid].append(frame)
    echoes = sorted({frame.echo for frame in series if frame.kind.part == "magnitude"})
    measurement = _measurement(series)
    for key, frames in sorted(groups.items(), key=lambda item: (item[1][0].echo, min(f.order for f in item[1]))):
        first, name = frames[0], f"series{frames[0].series[0]}"
        if first.kind.reason:
            name += "_" + re.sub(r"^it is (an? |of the modality )?|\W", "", first.kind.reason)
        elif len(echoes) > 1:
            name += f"_e{echoes.index(first.echo) + 1}"
        name += key[0] + "_reversed" * (first.is_upside_down and not all(frame.is_upside_down for frame in series))
        paths = tuple(dict.fromkeys(frame.path for frame in frames))
        label = replace(first.kind, echo_time=first.echo[1] / 1000 or None)
        acquisition = measurement, _places(frames), key[:2], first.group[1:]
        yield Entry(name, paths, partial(_load, frames, label, numbers), label, first.series, acquisition)


def _lacks_direction(frame: Frame) -> bool:
    """Philips gives even its faintest weighting a direction."""
    if not frame.gradient or np.nan_to_num(frame.gradient[1:]).any():
        return False
    return frame.gradient[0] > (1 if vendor_of(Fields(frame.dataset)) == "PH" else LOW_B)


def _measurement(series: list[Frame]) -> Hashable:
    """A phase series has its magnitude's study, protocol and starting time. A repeat of the scan starts later."""
    files = [Fields(dataset) for dataset in {frame.path: frame.dataset for frame in series}.values()]
    start = min(str(fields.get("AcquisitionTime") or fields.get("AcquisitionDateTime") or "") for fields in files)
    if not start.strip("0."):
        return series[0].series
    return files[0].get("StudyInstanceUID"), files[0].get("ProtocolName"), start.partition(".")[0]


def _places(frames: list[Frame]) -> Hashable:
    first = frames[0]
    positions = frozenset(None if frame.position is None else tuple(frame.position.round(1)) for frame in frames)
    axes = None if first.orientation is None else tuple(first.orientation.round(2).ravel())
    return first.shape, len(first.areas), positions, axes, len(frames)


def _index_of(orientation: np.ndarray | None, known: list[np.ndarray]) -> int | None:
    if orientation is None:
        return None
    for index, other in enumerate(known):
        if np.abs(orientation - other).max() < _SAME_ORIENTATION:
            return index
    known.append(orientation)
    return len(known) - 1


def _load(frames: list[Frame], label: VolumeLabel, numbers: frozenset[int]) -> Scan:
    first = frames[0]
    if fault := max(frame.fault for frame in frames):
        raise InputError(fault)
    _refuse_copies(frames)
    if any(frame.position is None or frame.orientation is None for frame in frames):
        in_order = sorted(frames, key=lambda frame: (frame.order, frame.index))
        stack, affine = Stack([[frame] for frame in in_order], numbers), None
    else:
        stack = Stack(_by_position(frames), numbers)
        affine = _affine([frames[0] for frames in stack.frames])
        _refuse_gaps_in_time(stack.frames)

    shape = (*first.shape[::-1], len(stack.frames) * len(first.areas), len(stack.frames[0]))
    check_size(shape)
    voxels = np.empty(shape, np.float32, "F")
    for path, planes in stack.planes(voxels).items():
        with blame(path.name):
            stored = decode(planes[0][0].dataset)
        for frame, area, plane in planes:
            levels = stored[frame.index][area]
            plane[...] = levels if frame.scale == (1, 0) else levels * frame.scale[0] + frame.scale[1]
    if shape[2] == 1 or affine is None:
        refuse_unknown_tiles(voxels[..., 0, 0], Fields(first.dataset, first.index))
    voxels = voxels if shape[3] > 1 else voxels[..., 0]
    if affine is None:
        return Scan(voxels, checked_sizes(first.spacing), labels=(label,), header=stack)
    sidecar = partial(describe_scan, list(dict.fromkeys(frame.path for frame in frames)), label, affine, shape)
    scan = Scan.placed(voxels, affine, time_step=first.time_step, labels=(label,), sidecar=sidecar, header=stack)
    return scan if (table := _gradients(stack)) is None else scan.with_gradients(table)


def _refuse_copies(frames: list[Frame]) -> None:
    seen: dict[Any, Frame] = {}
    for frame in frames:
        position = None if frame.position is None else frame.position.round(2).tobytes()
        if (other := seen.setdefault((position, frame.order, frame.index, frame.gradient), frame)) is not frame:
            raise InputError(f"a slice is repeated: {other.path} and {frame.path}")


def _by_position(frames: list[Frame]) -> list[list[Frame]]:
    normal = np.cross(*np.asarray(frames[0].orientation))
    heights = np.array([frame.position for frame in frames]) @ normal
    order = np.argsort(heights)
    runs = np.split(order, np.flatnonzero(np.diff(heights[order]) > _SAME_POSITION) + 1)
    slices = [sorted((frames[index] for index in run), key=lambda frame: (frame.order, frame.index)) for run in runs]
    if len(slices) > 1 and len(frames[0].areas) > 1:
        raise InputError(f"the mosaics {slices[0][0].path.name} and {slices[1][0].path.name} lie at different places")
    counts = Counter(map(len, slices))
    usual = max(counts, key=lambda count: (counts[count], count))
    for run, here in zip(runs, slices, strict=True):
        if len(here) != usual:
            names = ", ".join(frame.path.name for frame in here[:3])
            raise InputError(
                f"a slice is {'missing' if len(here) < usual else 'repeated'} at {heights[run[0]]:.2f} mm: "
                f"there are {len(here)} there ({names}) and {usual} elsewhere"
            )
        if (
            np.ptp([frame.position for frame in here], axis=0).max()
            > _EVEN_SPACING * here[0].spacing[0] + _SAME_POSITION
        ):
            raise InputError(f"the slice of {here[0].path.name} moves within its plane from volume to volume")
    return slices


def _affine(slices: list[Frame]) -> np.ndarray:
    first = slices[0]
    along_row, along_column = np.asarray(first.orientation) * np.array(first.spacing[:2])[:, None]
    positions = np.array([frame.position for frame in slices])
    step = np.cross(*np.asarray(first.orientation)) * (first.spacing[2] or 1) if first.step is None else first.step
    if len(slices) > 1:
        steps = np.diff(positions, axis=0)
        lengths = np.linalg.norm(steps, axis=1)
        usual = steps[np.argsort(lengths)[(len(lengths) - 1) // 2]]
        errors = np.linalg.norm(steps - usual, axis=1)
        if errors.max() > _EVEN_SPACING * np.linalg.norm(usual) + _SAME_POSITION:
            z = int(errors.argmax())
            raise InputError(
                f"a slice is missing, or the spacing is uneven, between {_name(slices[z])} and {_name(slices[z + 1])}: "
                f"they are {lengths[z]:.2f} mm apart, and others {np.linalg.norm(usual):.2f} mm"
            )
        step = steps.mean(0)
        fields = Fields(first.dataset, first.index)
        if stated := abs(fields.number("SpacingBetweenSlices")):
            ratio = np.linalg.norm(step) / max(stated, fields.number("SliceThickness"))
            if ratio > 1.5 and abs(ratio - round(ratio)) < _EVEN_SPACING:
                raise InputError(f"a slice is missing between {_name(first)} and {_name(slices[1])}, and so on")
    origin = positions[0] + (first.shape[0] - 1) * along_column
    return LPS_TO_RAS @ np.vstack([np.transpose([along_row, -along_column, step, origin]), [0, 0, 0, 1]])


def _name(frame: Frame) -> str:
    several = int(frame.dataset.get("NumberOfFrames") or 1) > 1
    return f"frame {frame.index + 1} of {frame.path.name}" if several else frame.path.name


def _refuse_gaps_in_time(slices: list[list[Frame]]) -> None:
    """Where each file is a volume, a lost file leaves the slices whole and shows only in the numbering."""
    if len(slices[0][0].areas) > 1 or (len(slices) > 1 and slices[0][0].path == slices[1][0].path):
        numbers = [Fields(frame.dataset).number("InstanceNumber") for frame in slices[0]]
        steps = np.diff(numbers)
        for (before, after), step in zip(itertools.pairwise(slices[0]), steps, strict=True):
            if step > steps.min() > 0:
                raise InputError(f"a volume is missing between {before.path.name} and {after.path.name}")


def _gradients(stack: Stack) -> np.ndarray | None:
    table = np.array([[frame.gradient or (0, 0, 0, 0) for frame in frames] for frames in stack.frames], float)
    if not table[..., 0].any():
        return None
    if not np.allclose(table, table[0], rtol=0.05, atol=0.05, equal_nan=True):
        raise InputError("a slice is missing or out of order: the slices of one volume differ in their gradients")
    return table[0] * [1, *np.diag(LPS_TO_RAS)[:3]]
