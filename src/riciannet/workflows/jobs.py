"""What is to be done to one input, and what came of it."""

from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any, Literal

from riciannet.atomic import DRAFT_PREFIX
from riciannet.errors import describe
from riciannet.io import source_files
from riciannet.methods import METHODS


@dataclass(frozen=True)
class Settings:
    sigma: float | Path | None = None
    mask: Path | None = None
    method: str | None = "default"  # None only estimates
    keep_bias: bool = False
    threads: int | None = None
    device: str = "cpu"

    @property
    def model_file(self) -> Path | None:
        """The method, if it is a path."""
        return None if self.method is None or self.method in METHODS else Path(self.method)

    def files(self) -> list[Path]:
        """Those of the mask, the map of σ and the model."""
        images = [file for path in (self.mask, self.sigma) if isinstance(path, Path) for file in source_files(path)]
        return [*images, self.model_file] if self.model_file else images


@dataclass(frozen=True)
class Job:
    """Where the source holds several scans, each one's name is added to the names of its outputs."""

    source: Path
    image: Path | None = None  # DICOM if it is a folder, or ends in .dcm
    noise_map: Path | None = None
    residual: Path | None = None
    report: Path | None = None
    settings: Settings = Settings()
    force: bool = False
    in_batch: bool = False  # its folders are then made, and a finished job is not done again
    record: Path | None = None  # of the provenance; by default beside the first output
    metadata: dict[str, Any] = field(default_factory=dict)  # further fields for that file
    copies: dict[Path, Path] = field(default_factory=dict)  # files that go along, each by its new path
    draft_prefix: str = DRAFT_PREFIX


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

    @classmethod
    def failure(cls, source: Path, error: Exception) -> "Outcome":
        """Of a whole input. Its message names that input."""
        message = describe(error)
        return cls(str(source), "failed", message=message if str(source) in message else f"{source}: {message}")

    def typical(self, quantity: str) -> float | None:
        """The median of 'sigma' or 'snr' over the volumes that had noise."""
        return median([volume[quantity] for volume in self.noise if volume["sigma"]] or [0.0]) if self.noise else None
