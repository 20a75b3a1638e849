"""The pieces of a series as one scan, and each one's share of what comes of it."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from riciannet.errors import InputError, blame
from riciannet.scan import MAGNITUDE, Scan
from riciannet.workflows.pieces import Pair, Piece, pair_up


class Joined:
    """`scan` lies on the first piece's grid. `phase` is that of its partners, in their units.

    So that a series is held once, the pieces in `scans` become views of it.
    """

    def __init__(self, pairs: Sequence[Pair], scans: dict[Piece, Scan]) -> None:
        leads, partners = [lead for lead, _ in pairs], [partner for _, partner in pairs if partner]
        self._starts = [0, *itertools.accumulate(len(scans[lead].labels) for lead in leads)]
        self.scan, self.phase = scans[leads[0]], None
        for lead, partner in pairs:
            own = scans[lead]
            if (own.phase is None) != (self.scan.phase is None):
                raise InputError(f"{lead.entry.title}: complex images cannot be joined with others")
            if partner and (own.phase is not None or scans[partner].phase is not None):
                raise InputError(f"{partner.entry.title}: a complex image brings its own phase")
            if partner and (count := len(scans[partner].labels)) != len(own.labels):
                raise InputError(f"{partner.entry.title}: it has {count} volumes, and the image {len(own.labels)}")
            if partner and not partner.is_own and _is_no_phase(partner, scans[partner], own):
                raise InputError(f"{partner.entry.title}: it is given as the phase, but is another part of the image")

        def stack(pieces: Sequence[Piece], field: str = "voxels") -> np.ndarray:
            def block(piece: Piece) -> np.ndarray:
                with blame(piece.entry.title):
                    return _reorient(getattr(scans[piece], field), scans[piece], self.scan)

            if len(pieces) == 1:
                return block(pieces[0]).reshape(self.scan.voxels.shape, order="F")
            whole = np.empty((*(*self.scan.voxels.shape, 1)[:3], self._starts[-1]), np.float32, "F")
            for number, piece in enumerate(pieces):
                place = whole[..., self._starts[number] : self._starts[number + 1]]
                place[...] = block(piece)
                view: dict[str, Any] = {field: self.like(scans[piece], place)}
                scans[piece] = replace(scans[piece], **view)
            return whole

        if len(pairs) > 1:
            labels = tuple(label for lead in leads for label in scans[lead].labels)
            phase = None if self.scan.phase is None else stack(leads, "phase")
            self.scan = replace(self.scan, voxels=stack(leads), labels=labels, phase=phase)
        if partners and partners[0].part == "imaginary":
            real, imaginary = self.scan.voxels, stack(partners)
            labels = tuple(replace(label, part="magnitude", reason="") for label in self.scan.labels)
            phase = np.arctan2(imaginary, real)
            self.scan = replace(self.scan, voxels=np.hypot(real, imaginary), labels=labels, phase=phase)
        elif partners:
            self.phase = stack(partners)

    def share(self, number: int, whole: Any) -> Any:
        """What concerns one pair, of a scan, an array or a sequence for the whole series. Other values are for all."""
        volumes = slice(*self._starts[number : number + 2])
        if len(self._starts) == 2:
            return whole
        if isinstance(whole, Scan):
            voxels, phase = (self.share(number, values) for values in (whole.voxels, whole.phase))
            return replace(whole, voxels=voxels, phase=phase, labels=whole.labels[volumes])
        if isinstance(whole, np.ndarray) and whole.ndim > 3:
            return whole[..., volumes] if volumes.stop - volumes.start > 1 else whole[..., volumes.start]
        return whole[volumes] if isinstance(whole, list | tuple) else whole

    def like(self, original: Scan, values: np.ndarray) -> np.ndarray:
        """A pair's share of an array, in the shape and axis order of one of its pieces."""
        return _reorient(values, self.scan, original).reshape(original.voxels.shape, order="F")


def _is_no_phase(piece: Piece, given: Scan, magnitude: Scan) -> bool:
    """A file that says nothing of itself counts as a magnitude, so that label alone is no sign."""
    is_copy = all(map(np.array_equal, given.voxels.T, magnitude.voxels.T))
    return is_copy or piece.entry.label.part in ("real", "imaginary")


def _reorient(values: np.ndarray, own: Scan, other: Scan) -> np.ndarray:
    """Volumes on the grid of `own`, along four axes in the order of `other`. Another grid is an error."""
    volumes = values.reshape(*(*values.shape, 1, 1)[:3], -1, order="F")
    if own.affine is other.affine and volumes.shape[:3] == (*other.voxels.shape, 1)[:3]:
        return volumes
    shape = (*(*other.voxels.shape, 1)[:3], volumes.shape[3])
    grid = replace(other, voxels=np.broadcast_to(np.float32(0), shape), labels=(MAGNITUDE,))
    return own.with_map(volumes).on_grid_of(grid).reshape(shape)


def joinable(planned: list[Pair], scans: dict[Piece, Scan]) -> list[list[Pair]]:
    """What is left of a series, given the pieces that could be read: one for each grid, with partners if all fit."""

    def fits(lead: Scan, partner: Scan | None) -> bool:
        return partner is not None and len(partner.labels) == len(lead.labels) and _lies_on(partner, lead)

    grids: list[list[Pair]] = []
    for pair in (pair for pair in planned if pair.lead in scans):
        grid = next((grid for grid in grids if _lies_on(scans[pair.lead], scans[grid[0].lead])), None)
        if grid is None:
            grids.append(grid := [])
        grid.append(pair)
    series = []
    for pairs in grids:
        is_whole = all(fits(scans[lead], scans.get(partner) if partner else None) for lead, partner in pairs)
        series.append(pairs if is_whole else pair_up([lead for lead, _ in pairs]))
    return [pairs for pairs in series if pairs]


def _lies_on(scan: Scan, other: Scan) -> bool:
    try:
        _reorient(scan.voxels, scan, other)
    except InputError:
        return False
    return True
