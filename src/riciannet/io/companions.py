"""The files that share an image's name: its gradients and its sidecar."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from riciannet.io import gradients, kinds, sidecar
from riciannet.io.entry import Entry
from riciannet.scan import Scan, VolumeLabel


def attach(entry: Entry, stem: Path) -> Entry:
    """Add what the file's name and its companions say. A header's own word comes first."""
    b_values, directions, notes = (
        path if (path := stem.with_name(stem.name + suffix)).is_file() else None
        for suffix in (*gradients.SUFFIXES, sidecar.SUFFIX)
    )
    fields = sidecar.read_fields(notes) if notes else {}
    beside = _merged(kinds.label_of_name(stem.name), sidecar.label_of_fields(fields, stem.name + sidecar.SUFFIX))

    def load() -> Scan:
        scan = entry.load()
        if b_values and scan.gradients is None and not entry.name:
            scan = gradients.with_fsl_gradients(scan, b_values, directions)
        return replace(
            scan,
            labels=tuple(_merged(label, beside) for label in scan.labels),
            sidecar=(lambda _: fields) if fields and not entry.name else None,
            companions=tuple(filter(None, (b_values, directions, notes))),
        )

    return replace(entry, load=load, label=_merged(entry.label, beside))


def writers(scan: Scan, stem: Path) -> dict[Path, Callable[[Path], None]]:
    """For each companion of an output, what writes it. One that the source has under that very name serves both."""
    by_suffix: dict[str, Callable[[Path], None]] = {
        suffix: partial(gradients.write_table, rows) for suffix, rows in gradients.tables(scan).items()
    }
    if describe := scan.sidecar:
        by_suffix[sidecar.SUFFIX] = lambda path: sidecar.write_fields(describe(path.parent), scan.labels[0], path)
    paths = {stem.with_name(stem.name + suffix): write for suffix, write in by_suffix.items()}
    own = {path.resolve() for path in scan.companions}
    return {path: write for path, write in paths.items() if path.resolve() not in own}


def _merged(label: VolumeLabel, other: VolumeLabel) -> VolumeLabel:
    """`other` fills in what `label` leaves open."""
    kind = other if label.part == "magnitude" else label
    return replace(label, part=kind.part, reason=kind.reason, echo_time=label.echo_time or other.echo_time)
