"""What is to be done to one input, and what came of it."""

import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any, Literal

from riciannet.drafts import DRAFT_PREFIX
from riciannet.errors import EXPECTED, ExistsError, NotMagnitudeError, describe
from riciannet.io import gradients, sidecar, source_files, split_suffix
from riciannet.methods import METHODS, load_method
from riciannet.noise.estimator import load_estimator
from riciannet.workflows.names import real_path

Role = Literal["image", "phase", "noise_map", "residual", "report"]


@dataclass(frozen=True)
class Settings:
    sigma: float | tuple[float, ...] | Path | None = None
    mask: Path | None = None
    method: str | None = "default"  # None only estimates
    keep_bias: bool = False
    threads: int | None = None
    device: str = "cpu"
    noise_model: str | int = "auto"
    strength: float = 1.0
    separately: bool = False
    estimator: str = "default"
    together: bool = False  # all the scans must form one series
    dtype: str | None = None  # that the image is stored in
    # What the commands of other tools promise:
    takes_signed: bool = False  # an image with negative values gets the Gaussian model
    keeps_complex: bool = False  # a complex image stays complex, and so has no floor
    pooled_map: bool = False  # one map of σ for a series; of both channels, if that is complex

    @property
    def model_file(self) -> Path | None:
        """The method, if it is a path."""
        return None if self.method is None or self.method in METHODS else Path(self.method)

    @property
    def estimator_file(self) -> Path | None:
        return None if self.estimator == "default" else Path(self.estimator)

    @property
    def is_real_allowed(self) -> bool:
        """Whether a real part may be denoised alone."""
        return self.noise_model == "gaussian" or self.takes_signed

    def files(self) -> list[Path]:
        """Those of the mask, the map of σ and the models."""
        images = [file for path in (self.mask, self.sigma) if isinstance(path, Path) for file in source_files(path)]
        return [*images, *filter(None, (self.model_file, self.estimator_file))]

    def load_models(self, device: str | None = None) -> None:
        """So that a bad one is refused before any scan is read."""
        if self.method:
            load_method(self.method, device or self.device)
        load_estimator(self.estimator)


@dataclass(frozen=True, eq=False)
class Job:
    """Where the source holds several scans, each one's name is added to the names of its outputs."""

    source: Path
    outputs: dict[Role, Path]  # the image is DICOM if it is a folder, or ends in .dcm
    settings: Settings = Settings()
    force: bool = False
    phase: Path | None = None  # the source's
    may_replace_source: bool = False  # the image may, if it is forced
    in_batch: bool = False  # its folders are then made, and a finished job is not done again
    record: Path | None = None  # of the provenance; by default beside the first output
    metadata: dict[str, Any] = field(default_factory=dict)  # further fields for that file
    companions: dict[Path, bytes] = field(default_factory=dict)  # files that go along
    draft_prefix: str = DRAFT_PREFIX

    @property
    def in_place(self) -> bool:
        image = self.outputs["image"] if self.may_replace_source else None
        return bool(image and real_path(image) == real_path(self.source) and not image.is_dir())

    def beside_source(self) -> list[Path]:
        """Its gradient files and its sidecar."""
        names = (split_suffix(self.source)[0] + suffix for suffix in (*gradients.SUFFIXES, sidecar.SUFFIX))
        return [path for name in names if (path := self.source.parent / name).is_file()]


def by_role(**paths: Path | None) -> dict[Role, Path]:
    """The outputs that were asked for."""
    return {role: path for role, path in paths.items() if path}  # type: ignore[misc]


@dataclass(frozen=True)
class Outcome:
    """Of one scan."""

    source: str
    status: Literal["denoised", "up to date", "skipped", "failed"]
    part: str = ""
    output: str = ""
    message: str = ""
    noise: list[dict[str, Any]] = field(default_factory=list)  # a `NoiseSummary` for each volume
    seconds: float = 0.0
    verdict: dict[str, Any] | None = None  # what `Report.add` returned, if a report was made
    report: str = ""
    is_refused: bool = False  # it failed because an output exists
    trace: str = ""  # of an error that is no fault of the input

    @classmethod
    def failure(cls, source: Path, error: Exception, part: str | None = None, others: Sequence[Job] = ()) -> "Outcome":
        """Of a whole input, or of the scan `part` in it. Its message names that input, or one of its series."""
        message, trace, named = describe(error), "", [source, *(job.source for job in others)]
        if not isinstance(error, EXPECTED):
            message = f"internal error, not bad input: {type(error).__name__}: {message}"
            trace = "".join(traceback.format_exception(error))
        return cls(
            str(source),
            "skipped" if part is not None and isinstance(error, NotMagnitudeError) else "failed",
            part or "",
            message=message if any(str(path) in message for path in named) else f"{source}: {message}",
            is_refused=isinstance(error, ExistsError),
            trace=trace,
        )

    def typical(self, quantity: str) -> float | None:
        """The median of 'sigma' or 'snr' over the volumes that had noise."""
        return median([volume[quantity] for volume in self.noise if volume["sigma"]] or [0.0]) if self.noise else None
