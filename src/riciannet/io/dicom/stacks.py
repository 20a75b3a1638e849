"""Sorting frames into scans: series, echoes and kinds apart, slices by position, volumes by time."""

import itertools
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from riciannet.errors import InputError, NotMagnitudeError, blame
from riciannet.io.dicom.frames import Frame, read_frames
from riciannet.io.dicom.pixels import decode
from riciannet.io.scan import LPS_TO_RAS, Part, Scan, check_size, checked_sizes

_SAME_ORIENTATION = 1e-3
_SAME_POSITION = 0.02  # mm
_EVEN_SPACING = 0.05  # of the spacing


@dataclass(frozen=True)
class Stack:
    """Where each plane of a scan came from."""

    frames: list[list[Frame]]  # by slice, then by volume

    def by_file(self) -> dict[Path, list[tuple[Frame, int, int]]]:
        places = defaultdict(list)
        for z, frames in enumerate(self.frames):
            for t, frame in enumerate(frames):
                places[frame.path].append((frame, z, t))
        return places


def as_stored(plane: np.ndarray) -> np.ndarray:
    """A view of a scan's plane as DICOM's rows and columns. As in dcm2niix, the second axis runs up the picture."""
    return plane.T[::-1]


def find(source: Path) -> list[Part]:
    groups: dict[Any, list[Frame]] = defaultdict(list)
    orientations: dict[str, list[np.ndarray]] = defaultdict(list)
    for frame in read_frames(source):
        series = f"{_series_number(frame)} {frame.dataset.get('SeriesInstanceUID')}"
        plane = _index_of(frame.orientation, orientations[series])
        groups[
            series, frame.kind, frame.echo, frame.group, frame.shape, np.round(frame.spacing[:2], 3).tobytes(), plane
        ].append(frame)
    stacks = sorted(
        groups.items(),
        key=lambda item: (
            _series_number(item[1][0]),
            item[0][0],
            item[1][0].echo,
            min(frame.order for frame in item[1]),
        ),
    )
    echoes = {series: sorted({key[2] for key in groups if key[0] == series and not key[1]}) for series in orientations}
    parts, taken = [], Counter[str]()
    for (series, kind, echo, *_), frames in stacks:
        name = f"series{_series_number(frames[0])}"
        if kind:
            name += "_" + kind.removeprefix("a ").removeprefix("an ").removeprefix("of the modality ").replace(" ", "")
        elif len(echoes[series]) > 1:
            name += f"_e{echoes[series].index(echo) + 1}"
        name = "".join(letter for letter in name if letter.isalnum() or letter == "_")
        taken[name] += 1
        name += f"_{taken[name]}" * (taken[name] > 1)
        parts.append(
            Part(name, tuple(dict.fromkeys(frame.path for frame in frames)), partial(_load, frames), not kind, series)
        )
    return parts


def _series_number(frame: Frame) -> int:
    return int(frame.dataset.get("SeriesNumber") or 0)


def _index_of(orientation: np.ndarray | None, known: list[np.ndarray]) -> int | None:
    if orientation is None:
        return None
    for index, other in enumerate(known):
        if np.abs(orientation - other).max() < _SAME_ORIENTATION:
            return index
    known.append(orientation)
    return len(known) - 1


def _load(frames: list[Frame]) -> Scan:
    first = frames[0]
    if first.kind:
        raise NotMagnitudeError(f"not a magnitude MR image: it is {first.kind}")
    _refuse_copies(frames)
    if any(frame.position is None or frame.orientation is None for frame in frames):
        stack, affine = Stack([[frame] for frame in sorted(frames, key=lambda frame: (frame.order, frame.index))]), None
    else:
        stack = Stack(_by_position(frames))
        affine = _affine([frames[0] for frames in stack.frames])
        _refuse_gaps_in_time(stack.frames)

    shape = (*first.shape[::-1], len(stack.frames), len(stack.frames[0]))
    check_size(shape)
    voxels = np.empty(shape, np.float32, "F")
    for path, places in stack.by_file().items():
        with blame(path.name):
            stored = decode(places[0][0].dataset)
        for frame, z, t in places:
            plane = stored[frame.index][frame.area]
            as_stored(voxels[:, :, z, t])[...] = (
                plane if frame.scale == (1, 0) else plane * frame.scale[0] + frame.scale[1]
            )
    voxels = voxels if shape[3] > 1 else voxels[..., 0]
    if affine is None:
        return Scan(voxels, checked_sizes(first.spacing), header=stack)
    return Scan.placed(voxels, affine, time_step=first.time_step, gradients=_gradients(stack), header=stack)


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
    step = np.cross(*np.asarray(first.orientation)) * (first.spacing[2] or 1)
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
    origin = positions[0] + (first.shape[0] - 1) * along_column
    return LPS_TO_RAS @ np.vstack([np.transpose([along_row, -along_column, step, origin]), [0, 0, 0, 1]])


def _name(frame: Frame) -> str:
    several = int(frame.dataset.get("NumberOfFrames") or 1) > 1
    return f"frame {frame.index + 1} of {frame.path.name}" if several else frame.path.name


def _refuse_gaps_in_time(slices: list[list[Frame]]) -> None:
    """Where each file is a volume, a lost file leaves the slices whole and shows only in the numbering."""
    if len(slices) > 1 and slices[0][0].path == slices[1][0].path:
        numbers = [int(frame.dataset.get("InstanceNumber") or 0) for frame in slices[0]]
        steps = np.diff(numbers)
        for (before, after), step in zip(itertools.pairwise(slices[0]), steps, strict=True):
            if step > steps.min() > 0:
                raise InputError(f"a volume is missing between {before.path.name} and {after.path.name}")


def _gradients(stack: Stack) -> np.ndarray | None:
    table = np.array([[frame.gradient or (0, 0, 0, 0) for frame in frames] for frames in stack.frames], float)
    if not table[..., 0].any():
        return None
    if not np.allclose(table, table[0], rtol=0.05, atol=0.05):
        raise InputError("a slice is missing or out of order: the slices of one volume differ in their gradients")
    return table[0] * [1, *np.diag(LPS_TO_RAS)[:3]]
