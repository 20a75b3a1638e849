"""The names of a job's outputs."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from riciannet.errors import InputError
from riciannet.io import DICOM, format_of, paths_written, split_suffix
from riciannet.io.entry import Entry
from riciannet.workflows.jobs import Job

RECORD_SUFFIX = ".riciannet.json"


def is_dicom_folder(job: Job) -> bool:
    """Whether the image goes to a folder, which only a DICOM source allows."""
    return bool(job.image and format_of(job.source) is DICOM and (job.image.is_dir() or not split_suffix(job.image)[1]))


@dataclass(frozen=True)
class Plan:
    job: Job
    parts: list[Entry]  # those that may be denoised

    @property
    def writes_dicom(self) -> bool:
        return bool(self.job.image and format_of(self.job.source) is format_of(self.job.image) is DICOM)

    @property
    def record(self) -> Path | None:
        first = self.job.image or self.job.noise_map
        if self.job.record or first is None:
            return self.job.record
        if is_dicom_folder(self.job):  # which may take other series later
            return first / "".join([*(part.name for part in self.parts[:1]), RECORD_SUFFIX])
        return first.with_name(first.name + RECORD_SUFFIX)

    def path(self, role: str, part: Entry) -> Path | None:
        """Of a part's 'image', 'noise_map' or 'residual'."""
        path: Path | None = getattr(self.job, role)
        if path is None or len(self.parts) == 1 or (role == "image" and self.writes_dicom):
            return path
        stem, suffix = split_suffix(path)
        return path.with_name(f"{stem}_{part.name}{suffix}")

    def files(self, part: Entry) -> dict[str, Path]:
        """A part's outputs other than DICOM, by their role."""
        roles = ("image", "noise_map", "residual")[self.writes_dicom :]
        return {role: path for role in roles if (path := self.path(role, part))}

    @cached_property
    def dicom_files(self) -> dict[Path, Path]:
        """The new file for each source file. Source names are not reused: they may be UIDs, or clash."""
        target, source = self.job.image, self.job.source
        if target is None or not self.writes_dicom:
            return {}
        if source.is_dir() and target.resolve().is_relative_to(source.resolve()):
            raise InputError(f"{target}: an output cannot be inside the input folder")
        names: dict[Path, str] = {}
        for part in self.parts:
            names |= {
                path: f"{part.name}_{number:05}.dcm" for number, path in enumerate(part.files, 1) if path not in names
            }
        if is_dicom_folder(self.job):
            return {path: target / name for path, name in names.items()}
        if len(names) > 1:
            raise InputError(f"{target}: the series has {len(names)} files; give a folder")
        return dict.fromkeys(names, target)

    def all_files(self) -> list[Path]:
        images = [file for part in self.parts for path in self.files(part).values() for file in paths_written(path)]
        return [*self.job.copies, *filter(None, [self.job.report]), *self.dicom_files.values(), *images]
