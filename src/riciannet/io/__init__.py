"""Image files, each format to and from one type of scan."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from riciannet.errors import InputError, blame, describe
from riciannet.io import files, gradients, kinds
from riciannet.scan import Part, Scan


@dataclass(frozen=True)
class Format:
    """Its functions are given by name, so that only the library of a format in use is imported."""

    name: str
    suffixes: tuple[str, ...]
    module: str
    finder: str = "find"
    writer: str | None = None
    needs: str | None = None  # a package of the extra 'formats', to write it

    def function(self, name: str) -> Any:
        return getattr(importlib.import_module(f"{__name__}.{self.module}"), name, None)


DICOM = Format("DICOM", (".dcm", ".ima", ".dicom"), "dicom")
FORMATS = (
    Format("NIfTI", (".nii", ".nii.gz"), "nifti", writer="write"),
    Format("Analyze", (".hdr", ".img", ".hdr.gz", ".img.gz"), "nifti", "find_pair", "write_pair"),
    Format("MGH", (".mgh", ".mgz", ".mgh.gz"), "mgh", writer="write"),
    Format("NRRD", (".nrrd", ".nhdr"), "nrrd", writer="write"),
    Format("MetaImage", (".mha", ".mhd"), "metaimage", writer="write", needs="SimpleITK"),
    Format("NumPy", (".npy",), "arrays", "find_npy", "write_npy"),
    Format("PNG", (".png",), "png", writer="write"),
    Format("TIFF", (".tif", ".tiff"), "tiff", writer="write"),
    Format("NumPy", (".npz",), "arrays", "find_npz"),
    Format("MATLAB", (".mat",), "arrays", "find_matlab"),
    Format("MINC", (".mnc", ".mnc.gz"), "minc"),
    Format("PAR/REC", (".par", ".rec"), "parrec"),
    Format("AFNI", (".head", ".brik", ".brik.gz", ".brik.bz2"), "afni"),
    DICOM,
)
_BY_SUFFIX = {suffix: entry for entry in FORMATS for suffix in entry.suffixes}


def split_suffix(path: Path) -> tuple[str, str]:
    """A name's stem, and its format's suffix in the letter case that it has there."""
    length = next((len(suffix) for suffix in _BY_SUFFIX if path.name.lower().endswith(suffix)), 0)
    return path.name[: len(path.name) - length], path.name[len(path.name) - length :]


def format_of(path: Path) -> Format:
    """DICOM is the format of folders, and of files with no known suffix."""
    return DICOM if path.is_dir() else _BY_SUFFIX.get(split_suffix(path)[1].lower(), DICOM)


def find_parts(path: Path) -> list[Part]:
    """The scans in a file or a folder. Loading one refuses what is known not to be a magnitude MR image."""
    entry = format_of(path)

    def load(part: Part) -> Scan:
        scan = part.load()
        if entry is not DICOM:
            with blame(path):
                kinds.require_plain_scan(scan, _stem(path))
        return scan

    return [replace(part, load=partial(load, part)) for part in _find_parts(path)]


def read_scan(path: Path) -> Scan:
    """The only scan in a file or a folder, whatever it shows."""
    parts = _find_parts(path)
    if len(parts) > 1:
        raise InputError(f"{path}: it holds {len(parts)} scans, where one is needed")
    return parts[0].load()


def read_on_grid(path: Path, scan: Scan) -> np.ndarray:
    """A mask or a map, in the scan's axis order."""
    companion = read_scan(path)
    with blame(path):
        return companion.on_grid_of(scan)


def source_files(path: Path) -> list[Path]:
    """Those that hold the scans of a file or a folder."""
    return list(dict.fromkeys(file for part in _find_parts(path) for file in part.files))


def part_label(path: Path, part: Part, parts: int) -> str:
    return f"{path}: {part.name}" if parts > 1 and part.name else str(path)


def paths_written(path: Path) -> list[Path]:
    """The files that `write_scan` may make for `path`, other than a diffusion series' gradients."""
    suffix = split_suffix(path)[1].lower()
    entry = _BY_SUFFIX.get(suffix, DICOM)
    with blame(path):
        if entry.writer is None:
            known = ", ".join(entry.suffixes[0] for entry in FORMATS if entry.writer)
            raise InputError(f"that is no format that can be written here; use .nii.gz, {known}")
        if entry.needs:
            files.require(entry.needs)
    if entry.name == "Analyze":
        return list(entry.function("pair_paths")(path).values())
    return [entry.function("data_path")(path), path] if suffix in (".nhdr", ".mhd") else [path]


def check_fit(scan: Scan, path: Path) -> list[Path]:
    """Refuse a scan that the format of `path` cannot hold. Return the further files that this scan will make."""
    with blame(path):
        if check := format_of(path).function("check"):
            check(scan)
    return [] if scan.gradients is None else gradients.gradient_paths(_stem(path))


def write_scan(scan: Scan, path: Path) -> None:
    paths_written(path)
    entry = format_of(path)
    entry.function(str(entry.writer))(scan, path)
    gradients.write_gradients(scan, _stem(path))


def _stem(path: Path) -> Path:
    return path.parent / split_suffix(path)[0]


def _find_parts(path: Path) -> list[Part]:
    if not path.stat().st_size and path.is_file():
        raise InputError(f"{path}: the file is empty")
    entry = format_of(path)
    parts = _guarded(partial(entry.function(entry.finder), path), str(path), entry)
    labels = [part_label(path, part, len(parts)) for part in parts]
    return [
        replace(part, load=partial(_guarded, part.load, label, entry))
        for part, label in zip(parts, labels, strict=True)
    ]


def _guarded(read: Callable[[], Any], label: str, entry: Format) -> Any:
    """On a damaged file, the formats' libraries raise errors of every class."""
    with blame(label):
        try:
            return read()
        except (InputError, MemoryError):
            raise
        except (FileNotFoundError, PermissionError) as error:
            raise InputError(describe(error).removeprefix(f"{label}: ")) from error
        except Exception as error:
            cause = describe(error)[:200]
            raise InputError(
                f"not readable as {entry.name}: it is damaged, or its suffix is wrong ({cause})"
            ) from error
