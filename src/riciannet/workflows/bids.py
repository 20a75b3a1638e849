"""A BIDS data set in, a derivative data set out."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from riciannet import __version__
from riciannet.errors import InputError, describe
from riciannet.io import split_suffix
from riciannet.io.gradients import gradient_paths
from riciannet.runtime.workers import Progress
from riciannet.workflows.batch import SUMMARY_NAME, Batch
from riciannet.workflows.jobs import Job, Outcome, Settings
from riciannet.workflows.outputs import Outputs

ANATOMICAL = ("T1w", "T2w", "PDw", "T2starw", "FLAIR", "PDT2", "inplaneT1", "inplaneT2", "angio")

_BIDS_VERSION = "1.10.0"
_NAME = "RicianNet"


@dataclass(frozen=True)
class BidsRun:
    source: Path
    target: Path
    participants: Sequence[str] = ()
    sessions: Sequence[str] = ()
    suffixes: Sequence[str] = ANATOMICAL
    force: bool = False
    report: Path | None = None
    scheduler: str | None = None


def denoise_dataset(run: BidsRun, settings: Settings, progress: Progress) -> list[Outcome]:
    description = run.source / "dataset_description.json"
    if not description.is_file():
        raise InputError(f"{run.source}: not a BIDS data set: it has no {description.name}")
    inside = run.target.resolve().is_relative_to(run.source.resolve())
    if inside and run.source.resolve() / "derivatives" not in run.target.resolve().parents:
        raise InputError(f"{run.target}: inside the data set, outputs belong in derivatives/riciannet")
    jobs, unusable = [], []
    for image in _select(run):
        try:
            jobs.append(replace(_job_for(image, run), settings=settings, force=run.force))
        except InputError as error:
            unusable.append(Outcome(str(image), "failed", message=describe(error)))
    _describe_dataset(run)
    # Runs for different participants may share the folder at the same time.
    label = "".join(f"{label}_" for label in (*run.participants[:1], *run.sessions[:1]))
    return Batch(run.target / "logs" / (label + SUMMARY_NAME), run.report, run.scheduler).run(jobs, progress, unusable)


def _parse(path: Path) -> tuple[dict[str, str], str]:
    """A name's entities and its suffix."""
    *pairs, suffix = path.name.partition(".")[0].split("_")
    return {key: value for key, _, value in (pair.partition("-") for pair in pairs)}, suffix


def _select(run: BidsRun) -> list[Path]:
    found = [path for folders in ("sub-*/*", "sub-*/ses-*/*") for path in run.source.glob(f"{folders}/sub-*.nii*")]
    images = {path: _parse(path) for path in sorted(found) if split_suffix(path)[1] in (".nii", ".nii.gz")}
    for key, labels in (("sub", run.participants), ("ses", run.sessions)):
        wanted = {label.removeprefix(f"{key}-") for label in labels}
        if unknown := wanted - {entities.get(key) for entities, _ in images.values()}:
            raise InputError(
                f"{run.source}: it has no images of {', '.join(f'{key}-{label}' for label in sorted(unknown))}"
            )
        images = {path: name for path, name in images.items() if not wanted or name[0].get(key) in wanted}
    chosen = [
        path
        for path, (entities, suffix) in images.items()
        if suffix in run.suffixes and entities.get("part", "mag") == "mag"
    ]
    if not chosen:
        raise InputError(f"{run.source}: it has no magnitude images with the suffix {', '.join(run.suffixes)}")
    return chosen


def _job_for(image: Path, run: BidsRun) -> Job:
    entities, suffix = _parse(image)
    entities["desc"] = f"{entities.pop('desc')}Denoised" if "desc" in entities else "denoised"
    relative = image.relative_to(run.source)
    stem = run.target / relative.parent / "_".join([*(f"{key}-{value}" for key, value in entities.items()), suffix])
    metadata: dict[str, Any] = {"SkullStripped": False}
    for sidecar in _inherited(image, run.source, ".json"):
        metadata |= _read_json(sidecar)
    metadata.pop("IntendedFor", None)  # its paths lead into the raw data set
    metadata |= {"Description": f"Denoised by {_NAME}", "Sources": [f"bids:raw:{relative.as_posix()}"]}
    # BIDS allows these no 'desc'. Under the raw image's name, they apply to the new one by inheritance.
    gradients = gradient_paths(stem.with_name(split_suffix(image)[0]))
    copies = {path: found[-1] for path in gradients if (found := _inherited(image, run.source, path.suffix))}
    return Job(image, Path(f"{stem}.nii.gz"), record=Path(f"{stem}.json"), metadata=metadata, copies=copies)


def _inherited(image: Path, root: Path, extension: str) -> list[Path]:
    """The files that apply to an image by the inheritance principle, the most specific last."""
    entities, suffix = _parse(image)
    applicable = []
    for folder in reversed(image.relative_to(root).parents):
        names = {path: _parse(path) for path in (root / folder).glob(f"*{suffix}{extension}")}
        fitting = [path for path, name in names.items() if name[1] == suffix and name[0].items() <= entities.items()]
        applicable += sorted(fitting, key=lambda path: len(names[path][0]))
    return applicable


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return {**json.loads(path.read_bytes())}
    except (ValueError, TypeError, OSError) as error:
        raise InputError(f"{path}: not a readable JSON object: {describe(error)}") from error


def _describe_dataset(run: BidsRun) -> None:
    path = run.target / "dataset_description.json"
    description = {
        "Name": f"{_NAME} denoised images",
        "BIDSVersion": _BIDS_VERSION,
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": _NAME, "Version": __version__}],
        "DatasetLinks": {"raw": Path(os.path.relpath(run.source.resolve(), run.target.resolve())).as_posix()},
    }
    if path.exists():  # its owner may have added to it
        if not any(entry.get("Name") == _NAME for entry in _read_json(path).get("GeneratedBy", [])):
            raise InputError(f"{run.target}: it holds another data set; choose an empty folder")
        return
    with Outputs([], force=True, make_folders=True) as outputs:
        outputs.claim(path)
        outputs.write(path, lambda draft: draft.write_text(json.dumps(description, indent=1) + "\n"))
