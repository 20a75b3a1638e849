"""The state of a run, from which it resumes."""

import pickle
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import torch

from riciannet.atomic import atomic_path
from riciannet.errors import InputError

FORMAT_VERSION = 2


@dataclass
class Checkpoint:
    recipe: dict[str, Any] = field(default_factory=dict)
    images: list[str] = field(default_factory=list)
    weights: dict[str, torch.Tensor] = field(default_factory=dict)
    optimiser: dict[str, Any] = field(default_factory=dict)
    step: int = 0
    skipped_steps: int = 0  # whose gradient was not finite
    seconds: float = 0.0
    phase: int = 0
    phase_start: tuple[int, float] = (0, 0.0)  # its step and seconds
    curves: list[dict[str, float]] = field(default_factory=list)
    earlier_runs: list[dict[str, Any]] = field(default_factory=list)  # those of the model that this run continues

    def save(self, path: Path) -> None:
        with atomic_path(path) as draft:
            content = {entry.name: getattr(self, entry.name) for entry in fields(self)}
            torch.save({"format_version": FORMAT_VERSION, **content}, draft)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        try:
            content = torch.load(path, map_location="cpu", weights_only=True)
            version = content.pop("format_version")
        except (RuntimeError, EOFError, KeyError, pickle.UnpicklingError) as error:
            raise InputError(f"{path}: not a checkpoint, or a damaged one") from error
        if version > FORMAT_VERSION:
            raise InputError(f"{path}: checkpoint format {version} needs a newer riciannet")
        return cls(**content)
