"""The record beside each output: what it was made from, and how. It names no input, since names can identify."""

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from riciannet import __version__
from riciannet.io import source_files
from riciannet.methods import load_method
from riciannet.noise.estimate import estimator_digest
from riciannet.workflows.jobs import Job, Outcome

KEY = "RicianNet"
FORMAT_VERSION = 1


def digest(paths: Iterable[Path]) -> str:
    """SHA-256 of one file, or of the sorted hexadecimal digests of several."""
    digests = []
    for path in paths:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digests[0] if len(digests) == 1 else hashlib.sha256("".join(sorted(digests)).encode()).hexdigest()


def describe_request(job: Job, inputs: Iterable[Path]) -> dict[str, Any]:
    """All that decides the result."""
    settings, method = job.settings, job.settings.method

    def value(setting: float | Path | None) -> Any:
        return {"sha256": digest(source_files(setting))} if isinstance(setting, Path) else setting

    return {
        "input_sha256": digest(inputs),
        "model_sha256": method and load_method(method, settings.device).digest,
        "estimator_sha256": estimator_digest(),
        "settings": {
            "method": "model file" if settings.model_file else method,
            "sigma": value(settings.sigma),
            "mask": value(settings.mask),
            "keep_bias": settings.keep_bias,
        },
    }


@dataclass(frozen=True)
class Record:
    """Paths in it are relative to its own folder."""

    path: Path

    def write(
        self, draft: Path, job: Job, request: dict[str, Any], drafts: dict[Path, Path], outcomes: list[Outcome]
    ) -> None:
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
        own = {
            "format_version": FORMAT_VERSION,
            "version": __version__,
            **request,
            "device": job.settings.device,
            "targets": self._targets(job),
            "outputs_sha256": {self._relative(path): digest([file]) for path, file in drafts.items()},
            "scans": scans,
        }
        draft.write_text(json.dumps({**job.metadata, KEY: own}, indent=1) + "\n")

    def read(self) -> dict[str, Any]:
        """Our fields, or none if the file is missing or is not ours."""
        try:
            own = json.loads(self.path.read_bytes())[KEY]
            return dict(own) if own["format_version"] == FORMAT_VERSION else {}
        except (OSError, ValueError, KeyError, TypeError):
            return {}

    def intact_outputs(self, request: dict[str, Any]) -> set[Path]:
        """The files that this very request made, and that are unchanged since."""
        own = self.read()
        if any(own.get(key) != value for key, value in request.items()):
            return set()
        listed = {self.absolute(name): wanted for name, wanted in own["outputs_sha256"].items()}
        return {path for path, wanted in listed.items() if path.is_file() and digest([path]) == wanted}

    def is_complete(self, job: Job, intact: set[Path]) -> bool:
        own = self.read()
        return (
            bool(intact)
            and len(intact) == len(own["outputs_sha256"])
            and self._targets(job).items() <= own["targets"].items()
            and all(scan["status"] != "failed" for scan in own["scans"])
        )

    def absolute(self, name: str) -> Path:
        return Path(os.path.normpath(self.path.parent / name))

    def _relative(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.path.parent)).as_posix()

    def _targets(self, job: Job) -> dict[str, str]:
        roles = ("image", "noise_map", "residual", "report")
        return {role: self._relative(path) for role in roles if (path := getattr(job, role))}
