"""Frames that hold a volume's slices side by side: Siemens's mosaics and United Imaging's grids."""

import math
from typing import Any

import numpy as np

from riciannet.errors import InputError
from riciannet.io.dicom.fields import Fields
from riciannet.io.dicom.vendors import csareader

_SIEMENS_SLICES, _UIH_SLICES = 0x0019100A, 0x00651051
_SAME_STEP = 0.05  # mm
_SMALLEST_TILE = 24

Areas = tuple[tuple[slice, slice], ...]
Layout = tuple[Areas, tuple[int, int], np.ndarray, np.ndarray]  # with their shape, the first's position, and the step


def mosaic_layout(fields: Fields, position: np.ndarray, axes: np.ndarray, spacing: tuple[float, ...]) -> Layout:
    """A mosaic is square. Its position is that of one large slice with the same centre as its first tile."""
    header = csareader.get_csa_header(fields.dataset)
    normal = header and csareader.get_slice_normal(header)
    count = int((header and (csareader.get_n_mosaic(header) or fields.number(_SIEMENS_SLICES))) or 0)
    if not count or normal is None:
        raise InputError("the mosaic has lost Siemens's CSA header, which gives the number and order of its slices")
    areas, (rows, columns) = _divide(fields, count, _across(count))
    margins = np.array([fields.dataset.Columns - columns, fields.dataset.Rows - rows]) * spacing[:2] / 2
    step = np.cross(*axes) * (spacing[2] or 1)
    return areas, (rows, columns), position + margins @ axes, step if step @ normal > 0 else -step


def grid_layout(fields: Fields, axes: np.ndarray, spacing: tuple[float, ...]) -> Layout:
    """A grid has no more rows than it needs, and lists the position of each slice."""
    places: Any = [Fields(item).numbers("ImagePositionPatient", 3) for item in fields.sequence(_UIH_SLICES)]
    if not places or any(place is None for place in places):
        raise InputError("the grid of slices has lost United Imaging's private attributes, which give their positions")
    steps = np.diff(places, axis=0) if len(places) > 1 else np.cross(*axes)[None] * (spacing[2] or 1)
    if np.ptp(steps, axis=0).max() > _SAME_STEP or not steps.any():
        raise InputError("the slices of the grid are not evenly spaced")
    areas, shape = _divide(fields, len(places), math.ceil(len(places) / _across(len(places))))
    sign = 1 if steps[0] @ np.cross(*axes) > 0 else -1  # like separate slices, they are put in order along the normal
    return areas[::sign], shape, places[::sign][0], sign * steps.mean(0)


def is_grid(fields: Fields) -> bool:
    return "VFRAME" in fields.words("ImageType") or len(fields.sequence(_UIH_SLICES)) > 1


def refuse_unknown_tiles(picture: np.ndarray, fields: Fields) -> None:
    """Tiles show in a lone picture that repeats along both axes. Two by two may be anatomy, if it was acquired so."""
    periods = [_period(picture), _period(picture.T)]
    acquired = max(fields.values("AcquisitionMatrix"), default=math.inf)
    if all(periods) and (0 < acquired <= max(periods) or picture.size > 4 * math.prod(periods)):
        raise InputError("the picture is a grid of slices in a layout that is not known: convert it with dcm2niix")


def _period(picture: np.ndarray) -> int:
    """The fewest rows, if any, that divide the picture into parts that each look like the next."""

    def likeness(shift: int) -> float:
        first, second = (part - part.mean(0) for part in (picture[shift:], picture[:-shift]))
        return float(np.sum(first * second) / (np.linalg.norm(first) * np.linalg.norm(second) or 1))

    shifts = (shift for shift in range(_SMALLEST_TILE, len(picture) // 2 + 1) if len(picture) % shift == 0)
    return next((shift for shift in shifts if likeness(shift) > max(0.5, likeness(shift // 2) + 0.5)), 0)


def _across(tiles: int) -> int:
    return math.ceil(math.sqrt(tiles))


def _divide(fields: Fields, count: int, down: int) -> tuple[Areas, tuple[int, int]]:
    """The area of each slice, and their shape."""
    across = _across(count)
    (rows, spare_rows), (columns, spare) = divmod(fields.dataset.Rows, down), divmod(fields.dataset.Columns, across)
    if spare_rows or spare:
        raise InputError(f"its picture does not divide into {across}×{down} slices, as its header says")
    places = (divmod(tile, across) for tile in range(count))
    return tuple(np.s_[y * rows : (y + 1) * rows, x * columns : (x + 1) * columns] for y, x in places), (rows, columns)
