"""A BIDS data set in, a derivative data set out."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from riciannet import __version__
from riciannet.errors import InputError, describe
from riciannet.io import split_suffix
from riciannet.io.sidecar import impersonal
from riciannet.runtime.workers import Progress
from riciannet.workflows.batch import SUMMARY_NAME, Batch
from riciannet.workflows.jobs import Job, Outcome, Settings, by_role
from riciannet.workflows.names import real_path, relative_path
from riciannet.workflows.outputs import Outputs

ANATOMICAL = ("T1w", "T2w", "PDw", "T2starw", "FLAIR", "PDT2", "inplaneT1", "inplaneT2", "angio")

_BIDS_VERSION = "1.10.0"
_NAME = "RicianNet"
_WITHIN_SERIES = ("echo", "flip", "inv", "part")
_COMPANIONS = {"dwi": ("dwi.bval", "dwi.bvec"), "epi": ("epi.bval", "epi.bvec"), "asl": ("aslcontext.tsv",)}


@dataclass(frozen=True)
class BidsRun:
    source: Path
    target: Path
    participants: Sequence[str] = ()
    sessions: Sequence[str] = ()
    suffixes: Sequence[str] = ANATOMICAL
    noise_map: bool = False
    force: bool = False
    report: Path | None = None
    scheduler: str | None = None


def denoise_dataset(run: BidsRun, settings: Settings, progress: Progress) -> list[Outcome]:
    description = run.source / "dataset_description.json"
    if not description.is_file():
        raise InputError(f"{run.source}: not a BIDS data set: it has no {description.name}")
    source, target = real_path(run.source), real_path(run.target)
    if target.is_relative_to(source) and source / "derivatives" not in target.parents:
        raise InputError(f"{run.target}: inside the data set, outputs belong in derivatives/riciannet")
    groups, unusable = [], list[Outcome]()
    for series in _series(_select(run, unusable), settings):
        jobs = []
        for image in series:
            try:
                jobs.append(_job_for(image, run, settings))
            except (InputError, OSError) as error:
                unusable.append(Outcome(str(image), "failed", message=describe(error)))
        groups += [jobs] if jobs else []
    if not (groups or unusable):
        raise InputError(f"{run.source}: it has no magnitude images with the suffix {', '.join(run.suffixes)}")
    _describe_dataset(run)
    _list_companions(run)
    # Runs for different participants may share the folder at the same time.
    label = "".join(f"{label}_" for label in (*run.participants[:1], *run.sessions[:1]))
    batch = Batch(run.target / "logs" / (label + SUMMARY_NAME), run.report, run.scheduler)
    return batch.run(groups, progress, unusable)


def _parse(path: Path) -> tuple[dict[str, str], str]:
    """A name's entities and its suffix."""
    *pairs, suffix = path.name.partition(".")[0].split("_")
    return {key: value for key, _, value in (pair.partition("-") for pair in pairs)}, suffix


def _walk(folder: Path, depth: int, unreadable: list[Outcome]) -> Iterator[Path]:
    """The images below a participant's or a session's folder. Links are followed; one that leads nowhere fails."""
    try:
        children = sorted(folder.iterdir())
    except NotADirectoryError:
        return
    except OSError as error:
        unreadable.append(Outcome.failure(folder, error))
        return
    for child in children:
        if child.name.startswith("sub-") and split_suffix(child)[1] in (".nii", ".nii.gz"):
            yield from [child] * (depth == 0)
        elif depth and "." not in child.name and not real_path(folder).is_relative_to(real_path(child)):
            yield from _walk(child, depth - 1 if child.name.startswith("ses-") else 0, unreadable)


def _select(run: BidsRun, unreadable: list[Outcome]) -> list[Path]:
    wanted = {
        key: {label.removeprefix(f"{key}-") for label in labels}
        for key, labels in (("sub", run.participants), ("ses", run.sessions))
    }
    folders = [path for path in sorted(run.source.iterdir()) if path.name.startswith("sub-") and not path.suffix]
    chosen = (folder for folder in folders if not wanted["sub"] or folder.name[4:] in wanted["sub"])
    images = [image for folder in chosen for image in _walk(folder, 2, unreadable)]
    for key, labels in wanted.items():
        if not unreadable and (unknown := labels - {_parse(path)[0].get(key) for path in images}):
            names = ", ".join(f"{key}-{label}" for label in sorted(unknown))
            raise InputError(f"{run.source}: it has no images of {names}")
        images = [path for path in images if not labels or _parse(path)[0].get(key) in labels]
    return [path for path in images if _parse(path)[1] in run.suffixes]


def _series(images: list[Path], settings: Settings) -> Iterator[list[Path]]:
    """A phase is taken if each magnitude has its own. Real and imaginary parts are taken where no magnitude is."""
    found: dict[Any, dict[str, list[tuple[Any, Path]]]] = defaultdict(lambda: defaultdict(list))
    for image in images:
        entities, suffix = _parse(image)
        within = {key: entities.pop(key, "") for key in _WITHIN_SERIES}
        part = within.pop("part") or "mag"
        place = tuple((len(label), label) for label in within.values())  # echo 10 comes after echo 9
        found[image.parent, suffix, *entities.items()][part].append((place, image))
    for parts in found.values():
        names = ("mag", "phase") if "mag" in parts else ("real", "imag")
        leads, partners = ([image for _, image in sorted(parts[name])] for name in names)
        places = [sorted(place for place, _ in parts[name]) for name in names]
        is_repeated = len(set(places[0])) < len(leads)  # copies of one image share their noise
        if leads and places[0] == places[1] and not (settings.separately or is_repeated):
            yield leads + partners
        elif leads and (names[0] == "mag" or settings.is_real_allowed):
            yield from ([lead] for lead in leads) if settings.separately or is_repeated else [leads]


def _job_for(image: Path, run: BidsRun, settings: Settings) -> Job:
    entities, suffix = _parse(image)
    relative, earlier = image.relative_to(run.source), entities.pop("desc", "")

    def output(description: str, ending: str) -> Path:
        named = entities | {"desc": earlier + description.title() if earlier else description}
        return run.target / relative.parent / "_".join([*(f"{key}-{value}" for key, value in named.items()), ending])

    metadata: dict[str, Any] = {"SkullStripped": False}
    for sidecar in _inherited(image, run.source, f"{suffix}.json"):
        metadata |= impersonal(_read_json(sidecar))
    metadata.pop("IntendedFor", None)  # its paths lead into the raw data set
    metadata |= {"Description": f"Denoised by {_NAME}", "Sources": [f"bids:raw:{relative.as_posix()}"]}
    has_map = run.noise_map and entities.get("part") not in ("phase", "imag")
    companions = {
        output(description, ending): found[-1].read_bytes()
        for ending in _COMPANIONS.get(suffix, ())
        if (found := _inherited(image, run.source, ending))
        for description in ("denoised", "sigma")[: 1 + has_map]
    }
    if has_map:
        about = {"Description": f"The standard deviation of the noise in one real channel, as {_NAME} found it"}
        companions[output("sigma", f"{suffix}.json")] = _as_json(metadata | about)
    noise_map = output("sigma", f"{suffix}.nii.gz") if has_map else None
    outputs = by_role(image=output("denoised", f"{suffix}.nii.gz"), noise_map=noise_map)
    record = output("denoised", f"{suffix}.json")
    return Job(image, outputs, settings, run.force, record=record, metadata=metadata, companions=companions)


def _inherited(image: Path, root: Path, ending: str) -> list[Path]:
    """The files of this suffix and extension that apply to an image by inheritance, the most specific last."""
    entities, applicable = _parse(image)[0], []
    for folder in reversed(image.relative_to(root).parents):
        candidates = (path for path in (root / folder).glob(f"*{ending}") if path.name.rpartition("_")[2] == ending)
        names = {path: _parse(path)[0] for path in candidates}
        fitting = [path for path, name in names.items() if name.items() <= entities.items()]
        applicable += sorted(fitting, key=lambda path: len(names[path]))
    return applicable


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return {**json.loads(path.read_bytes())}
    except (ValueError, TypeError, OSError) as error:
        raise InputError(f"{path}: not a readable JSON object: {describe(error)}") from error


def _as_json(fields: dict[str, Any]) -> bytes:
    return json.dumps(fields, indent=1).encode() + b"\n"


def _describe_dataset(run: BidsRun) -> None:
    path = run.target / "dataset_description.json"
    description = {
        "Name": f"{_NAME} denoised images",
        "BIDSVersion": _BIDS_VERSION,
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": _NAME, "Version": __version__}],
        "DatasetLinks": {"raw": relative_path(real_path(run.source), real_path(run.target))},
    }
    if path.exists():  # its owner may have added to it
        makers = _read_json(path).get("GeneratedBy")
        if not (isinstance(makers, list) and any(isinstance(one, dict) and one.get("Name") == _NAME for one in makers)):
            raise InputError(f"{run.target}: it holds another data set; choose an empty folder")
        return
    _write(path, _as_json(description))


def _list_companions(run: BidsRun) -> None:
    """Tools look for them under their image's name, but the validator has no rule yet for a 'desc' in theirs."""
    path = run.target / ".bidsignore"
    lines = path.read_bytes().splitlines() if path.exists() else []
    # One wildcard each: with two, the validator misses names that have a further entity.
    patterns = [f"*_{ending}".encode() for endings in _COMPANIONS.values() for ending in endings]
    if _COMPANIONS.keys() & run.suffixes and (missing := [pattern for pattern in patterns if pattern not in lines]):
        _write(path, b"".join(line + b"\n" for line in lines + missing))


def _write(path: Path, content: bytes) -> None:
    with Outputs([], force=True, make_folders=True) as outputs:
        outputs.claim(path)
        outputs.write(path, lambda draft: draft.write_bytes(content))
