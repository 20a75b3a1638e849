"""The record beside each output: what it was made from, and how. It names no input, since names can identify."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from riciannet import __version__
from riciannet.io import source_files, split_suffix
from riciannet.methods import load_method
from riciannet.noise.estimator import load_estimator
from riciannet.workflows.jobs import Job, Outcome, Settings
from riciannet.workflows.names import follow, relative_path
from riciannet.workflows.pieces import Piece

KEY = "RicianNet"
FORMAT_VERSION = 2

_OWN_NAME = "*"


def digest(paths: Iterable[Path]) -> str:
    """SHA-256 of one file, or of the sorted hexadecimal digests of several."""
    digests = []
    for path in dict.fromkeys(paths):
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digests[0] if len(digests) == 1 else _digest_of(sorted(digests))


def describe_requests(pieces: Sequence[Piece], is_joined: bool) -> dict[Job, dict[str, Any]]:
    """For each job of one run, all that decides its result."""
    jobs = list(dict.fromkeys(piece.job for piece in pieces))
    settings = jobs[0].settings

    @cache
    def hashed(job: Job, is_own: bool) -> str:
        return digest(path for one in pieces if one.job is job and one.is_own == is_own for path in one.entry.files)

    inputs = [hashed(*source) for source in dict.fromkeys((piece.job, piece.is_own) for piece in pieces)]
    shared = {
        "series_sha256": _digest_of(inputs) if is_joined else None,
        "model_sha256": settings.method and load_method(settings.method, settings.device).digest,
        "estimator_sha256": load_estimator(settings.estimator).digest,
    }
    described = _describe(settings)
    return {
        job: {
            "input_sha256": hashed(job, True),
            **shared,
            "settings": described | {"phase": job.phase and {"sha256": hashed(job, False)}},
        }
        for job in jobs
    }


@dataclass(frozen=True)
class Record:
    """Paths in it are relative to its own folder. Where they repeat the input's name, they have '*' in its place."""

    path: Path
    job: Job

    def write(self, draft: Path, request: dict[str, Any], drafts: dict[Path, Path], outcomes: list[Outcome]) -> None:
        scans = [
            {
                "part": outcome.part,
                "status": outcome.status,
                "output": outcome.output and self._relative(Path(outcome.output)),
                "noise": [{**volume, "skipped": bool(volume["skipped"])} for volume in outcome.noise],
                "verdict": outcome.verdict,
            }
            for outcome in outcomes
        ]
        with ThreadPoolExecutor(2) as pool:
            digests = list(pool.map(digest, zip(drafts.values())))
        own = {
            "format_version": FORMAT_VERSION,
            "version": __version__,
            **request,
            "companions_sha256": self._companions_digest(),
            "device": self.job.settings.device,
            "targets": {role: self._relative(path) for role, path in self.job.outputs.items()},
            "outputs_sha256": dict(zip(map(self._relative, drafts), digests, strict=True)),
            "scans": scans,
        }
        draft.write_text(json.dumps({**self.job.metadata, KEY: own}, indent=1) + "\n")

    @cached_property
    def stored(self) -> dict[str, Any]:
        """Our fields in the current format, or none if the file is missing, damaged or not ours."""
        try:
            own = json.loads(self.path.read_bytes())[KEY]
            own = _from_format_1(own) if own["format_version"] == 1 else own
            own["targets"] = {role: self._absolute(name) for role, name in own["targets"].items()}
            own["outputs_sha256"] = {self._absolute(name): value for name, value in own["outputs_sha256"].items()}
            own["scans"] = [self._outcome(**scan) for scan in own["scans"]]
            own["settings"] = _describe(Settings()) | {"phase": None} | own["settings"]
            return dict(own) if own["format_version"] == FORMAT_VERSION else {}
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            return {}

    def answers(self, request: dict[str, Any]) -> bool:
        """Whether it is the record of this very request."""
        if not self.stored:
            return False
        if not request["series_sha256"] and all(len(scan.noise) <= 1 for scan in self.stored["scans"]):
            # A lone volume comes out the same either way.
            request = request | {
                "settings": request["settings"] | {"separately": self.stored["settings"]["separately"]}
            }
        return all(self.stored.get(key) == value for key, value in request.items())

    @cached_property
    def intact(self) -> set[Path]:
        """The files that it lists, and that are unchanged since."""
        listed = self.stored.get("outputs_sha256", {})
        return {path for path, wanted in listed.items() if path.is_file() and digest([path]) == wanted}

    def is_complete(self) -> bool:
        asked = {role: self._absolute(self._relative(path)) for role, path in self.job.outputs.items()}
        return (
            len(self.intact) == len(self.stored["outputs_sha256"]) > 0
            and asked.items() <= self.stored["targets"].items()
            and self.stored.get("companions_sha256") in (None, self._companions_digest())
            and all(scan.status != "failed" for scan in self.stored["scans"])
        )

    def is_of_folder(self) -> bool:
        """Whether it is that of DICOM files beside it."""
        return bool(self.stored.get("targets", {}).get("image") == follow(self.path.parent, "."))

    def image_files(self) -> list[Path]:
        """The intact files of the image, with its gradients and other companions."""
        targets = self.stored.get("targets", {})
        others = tuple(split_suffix(path)[0] for role, path in targets.items() if role != "image")
        beside = follow(self.path.parent, ".")
        return [path for path in self.intact if path.parent == beside and not path.name.startswith(others)]

    def _companions_digest(self) -> str:
        """Of the input's gradients and sidecar. If just those change, the job is done again without --force."""
        contents = [*(path.read_bytes() for path in self.job.beside_source()), *self.job.companions.values()]
        return hashlib.sha256(b"".join(contents) + json.dumps(self.job.metadata).encode()).hexdigest()

    def _outcome(self, part: str, status: str, output: str, noise: list[dict[str, Any]], verdict: Any) -> Outcome:
        source = self.job.source
        return Outcome(
            str(source),
            "up to date" if output else "failed" if status == "failed" else "skipped",
            part,
            output and str(self._absolute(output)),
            "" if output else f"{source}: {part}: not a magnitude MR image",
            noise,
            verdict=verdict,
            report=str(self.job.outputs.get("report", "")) if noise else "",
        )

    @cached_property
    def _own_name(self) -> str:
        """How the names of the outputs begin. A rerun finds it in the name of the record or of its folder."""
        first = self.job.outputs.get("image") or self.job.outputs["noise_map"]
        return split_suffix(first)[0].removesuffix("_denoised")

    def _relative(self, path: Path) -> str:
        folder, slash, name = relative_path(path, self.path.parent).rpartition("/")
        source = re.escape(split_suffix(self.job.source)[0])
        if re.search(rf"(?<![^\W_]){source}(?![^\W_])", self._own_name) and name.startswith(self._own_name):
            name = name.replace(self._own_name, _OWN_NAME, 1)
        return folder + slash + name

    def _absolute(self, text: str) -> Path:
        folder, slash, name = text.rpartition("/")
        name = self._own_name + name[1:] if name.startswith(_OWN_NAME) else name
        return follow(self.path.parent, folder + slash + name)


def _describe(settings: Settings) -> dict[str, Any]:
    described = asdict(settings) | ({"method": "model file"} if settings.model_file else {})
    if settings.estimator_file:
        described["estimator"] = {"sha256": load_estimator(settings.estimator).digest}
    del described["threads"], described["device"]
    for name, value in described.items():
        if isinstance(value, Path):
            described[name] = {"sha256": digest(source_files(value))}
        elif isinstance(value, tuple):
            described[name] = list(value)
    return described


def _from_format_1(own: dict[str, Any]) -> dict[str, Any]:
    """Each volume was denoised alone then, and a report's only figure was the share of tissue that it marked."""
    for scan in own["scans"]:
        marked = scan.pop("structure", None)
        scan["verdict"] = None if marked is None else {"marked": marked}
    return own | {"format_version": 2, "series_sha256": None, "settings": own["settings"] | {"separately": True}}


def _digest_of(digests: Iterable[str]) -> str:
    return hashlib.sha256("".join(digests).encode()).hexdigest()
