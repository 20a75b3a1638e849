"""Which scans belong to one series: its echoes, flip angles or shells, each with its phase."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from riciannet.errors import InputError
from riciannet.io import find_entries
from riciannet.io.entry import Entry
from riciannet.workflows.jobs import Job


@dataclass(frozen=True, eq=False)
class Piece:
    """One of the scans that a job reads."""

    job: Job
    entry: Entry
    is_own: bool = True  # otherwise it is in the file that was given as the phase

    @property
    def part(self) -> str:
        return self.entry.label.part if self.is_own else "phase"


class Pair(NamedTuple):
    """A magnitude and its phase, or a real part and its imaginary one."""

    lead: Piece
    partner: Piece | None = None


def find_pieces(job: Job) -> list[Piece]:
    pieces = [Piece(job, entry) for entry in find_entries(job.source)]
    if job.phase is None:
        return pieces
    given = find_entries(job.phase)
    phases = [entry for entry in given if entry.label.part == "phase"] or given
    return pieces + [Piece(job, replace(entry, series=job.phase), is_own=False) for entry in phases]


def must_join(job: Job) -> bool:
    """Whether the user said that the scans are one series, so that it is an error if they are not."""
    return job.settings.together or job.phase is not None


def find_series(pieces: Sequence[Piece]) -> list[list[Pair]]:
    """The pieces of several jobs are one series, and those of one job are grouped by their acquisition."""
    job = pieces[0].job
    if must_join(job) or any(piece.job is not job for piece in pieces):
        groups = [list(pieces)]
    elif job.settings.separately:
        groups = [[piece] for piece in pieces]
    else:
        acquisitions = _grouped(pieces, lambda piece: piece.entry.acquisition or piece)
        groups = [group for acquisition in acquisitions for group in _independent(acquisition)]
    return [pairs for group in groups if (pairs := pair_up(group))]


def pair_up(pieces: Sequence[Piece]) -> list[Pair]:
    """The pieces that can be denoised. Partners are used only if each piece has one, of the same echo time."""
    job = pieces[0].job
    magnitudes, phases, reals, imaginaries = (
        [piece for piece in pieces if piece.part == part] for part in ("magnitude", "phase", "real", "imaginary")
    )
    leads, partners = (magnitudes, phases) if magnitudes else (reals, imaginaries)
    if pairs := _matched(leads, partners):
        return pairs
    if leads and partners and must_join(job):
        raise InputError(
            f"{partners[0].entry.title}: each scan needs one {partners[0].part} image of its own echo time, "
            f"but there are {len(partners)} for {len(leads)}"
        )
    return [Pair(lead) for lead in leads if magnitudes or job.settings.is_real_allowed]


def members(pairs: Sequence[Pair]) -> list[Piece]:
    return [piece for pair in pairs for piece in pair if piece]


def _matched(leads: list[Piece], partners: list[Piece]) -> list[Pair]:
    unused, pairs = list(partners), []
    for lead in leads:
        partner = next((piece for piece in unused if _may_be_one_echo(lead, piece)), None)
        if partner is None:
            return []
        unused.remove(partner)
        pairs.append(Pair(lead, partner))
    return [] if unused else pairs


def _may_be_one_echo(*pieces: Piece) -> bool:
    return len({round(time, 5) for piece in pieces if (time := piece.entry.label.echo_time)}) <= 1


def _independent(acquisition: list[Piece]) -> Iterator[list[Piece]]:
    """Two reconstructions of one echo share their noise, which a joint method would keep as signal."""

    def is_distinct(pieces: list[Piece]) -> bool:
        kinds = [(piece.part, piece.entry.label.echo_time) for piece in pieces if piece.part != "derived"]
        return len(set(kinds)) == len(kinds)

    for group in [acquisition] if is_distinct(acquisition) else _grouped(acquisition, lambda piece: piece.entry.series):
        yield from [group] if is_distinct(group) else ([piece] for piece in group)


def _grouped(pieces: Sequence[Piece], key: Callable[[Piece], Hashable]) -> list[list[Piece]]:
    groups = defaultdict(list)
    for piece in pieces:
        groups[key(piece)].append(piece)
    return list(groups.values())
