"""The names of a job's outputs."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from riciannet.errors import InputError
from riciannet.io import DICOM, format_of, paths_written, split_suffix
from riciannet.workflows.jobs import Job, Role
from riciannet.workflows.names import real_path
from riciannet.workflows.pieces import Piece

RECORD_SUFFIX = ".riciannet.json"
DERIVATION = "Denoised by RicianNet"

_DICOM_NAME = re.compile(r"series.*_\d{5,}\.dcm")


@dataclass(frozen=True)
class Plan:
    job: Job
    leads: list[Piece]  # those of its scans that may be denoised
    partners: list[Piece]  # and those that go with one, of this job or another

    @cached_property
    def writes_dicom(self) -> bool:
        image = self.job.outputs.get("image")
        return bool(image and format_of(self.job.source) is format_of(image) is DICOM)

    @cached_property
    def dicom_folder(self) -> Path | None:
        image = self.job.outputs.get("image")
        return image if image and self.writes_dicom and (image.is_dir() or not split_suffix(image)[1]) else None

    @property
    def record(self) -> Path | None:
        first = self.job.outputs.get("image") or self.job.outputs.get("noise_map")
        if self.job.record or first is None:
            return self.job.record
        if self.dicom_folder:  # which may take other series later
            return first / "".join([*(piece.entry.name for piece in self.own[:1]), RECORD_SUFFIX])
        return first.with_name(first.name + RECORD_SUFFIX)

    @property
    def own(self) -> list[Piece]:
        return [piece for piece in (*self.leads, *self.partners) if piece.is_own]

    def files(self, piece: Piece) -> dict[Role, Path]:
        """A piece's images other than DICOM, by their role."""
        paths = {role: path for role, path in self.job.outputs.items() if role != "report"}
        if self.writes_dicom:
            del paths["image"]
        if piece in self.leads:
            is_plain = len(self.leads) == 1
        else:  # the phase output, if there is one, is written for its lead
            has_image = piece.is_own and "image" in paths and not ("phase" in paths and self.leads)
            paths, is_plain = {"image": paths["image"]} if has_image else {}, len(self.own) == 1
        return {role: path if is_plain else _with_name(path, piece.entry.name) for role, path in paths.items()}

    @cached_property
    def dicom_files(self) -> dict[Path, Path]:
        """The new file for each source file. Source names are not reused: they may be UIDs, or clash."""
        if not self.writes_dicom:
            return {}
        target, source = self.job.outputs["image"], self.job.source
        if self.job.settings.dtype:
            raise InputError(f"{target}: DICOM keeps its source's type, so --dtype does not apply")
        if source.is_dir() and real_path(target).is_relative_to(real_path(source)):
            raise InputError(f"{target}: an output cannot be inside the input folder")
        names: dict[Path, str] = {}
        for piece in self.own:
            for number, path in enumerate(piece.entry.files, 1):
                names.setdefault(path, f"{piece.entry.name}_{number:05}.dcm")
        if self.dicom_folder:
            return {path: target / name for path, name in names.items()}
        if len(names) > 1:
            raise InputError(f"{target}: the series has {len(names)} files; give a folder")
        return dict.fromkeys(names, target)

    def all_files(self) -> list[Path]:
        images = [file for piece in self.own for path in self.files(piece).values() for file in paths_written(path)]
        others = filter(None, [self.job.outputs.get("report"), self.record])
        return [*self.job.companions, *self.dicom_files.values(), *images, *others]


def earlier_dicom_files(folder: Path) -> list[Path]:
    """Those that we wrote there. They are told by name and content, since a record may be lost or incomplete."""
    named = (path for path in folder.glob("*.dcm") if _DICOM_NAME.fullmatch(path.name) and path.is_file())
    return [path for path in named if DERIVATION.encode() in path.read_bytes()]


def _with_name(path: Path, name: str) -> Path:
    stem, suffix = split_suffix(path)
    return path.with_name(f"{stem}_{name}{suffix}")
