"""Image files, each format to and from one type of scan."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from riciannet.errors import InputError, blame, describe
from riciannet.io import files, gradients, kinds, sidecar
from riciannet.io.entry import Entry
from riciannet.scan import Scan, VolumeLabel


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
_BY_SUFFIX = {suffix: form for form in FORMATS for suffix in form.suffixes}


def split_suffix(path: Path) -> tuple[str, str]:
    """A name's stem, and its format's suffix in the letter case that it has there."""
    length = next((len(suffix) for suffix in _BY_SUFFIX if path.name.lower().endswith(suffix)), 0)
    return path.name[: len(path.name) - length], path.name[len(path.name) - length :]


def format_of(path: Path) -> Format:
    """DICOM is the format of folders, and of files with no known suffix."""
    return DICOM if path.is_dir() else _BY_SUFFIX.get(split_suffix(path)[1].lower(), DICOM)


def find_entries(path: Path) -> list[Entry]:
    """The scans in a file or a folder, whatever they show."""
    if not path.stat().st_size and path.is_file():
        raise InputError(f"{path}: the file is empty")
    form = format_of(path)
    entries = _guarded(partial(form.function(form.finder), path), str(path), form)
    if form is not DICOM:
        entries = [_with_companions(entry, _stem(path)) for entry in entries]
    titles = [f"{path}: {entry.name}" if len(entries) > 1 and entry.name else str(path) for entry in entries]
    return [
        replace(entry, title=title, load=partial(_guarded, entry.load, title, form))
        for entry, title in zip(entries, titles, strict=True)
    ]


def read_scan(path: Path) -> Scan:
    """The only scan in a file or a folder, whatever it shows."""
    entries = find_entries(path)
    if len(entries) > 1:
        raise InputError(f"{path}: it holds {len(entries)} scans, where one is needed")
    return entries[0].load()


def read_on_grid(path: Path, scan: Scan) -> np.ndarray:
    """A mask or a map, in the scan's axis order."""
    companion = read_scan(path)
    with blame(path):
        return companion.on_grid_of(scan)


def source_files(path: Path) -> list[Path]:
    """Those that hold the scans of a file or a folder."""
    return list(dict.fromkeys(file for entry in find_entries(path) for file in entry.files))


def paths_written(path: Path) -> list[Path]:
    """The files that `write_scan` may make for `path`, other than a diffusion series' gradients."""
    suffix = split_suffix(path)[1].lower()
    form = _BY_SUFFIX.get(suffix, DICOM)
    with blame(path):
        if form.writer is None:
            known = ", ".join(form.suffixes[0] for form in FORMATS if form.writer)
            raise InputError(f"that is no format that can be written here; use .nii.gz, {known}")
        if form.needs:
            files.require(form.needs)
    if form.name == "Analyze":
        return list(form.function("pair_paths")(path).values())
    return [form.function("data_path")(path), path] if suffix in (".nhdr", ".mhd") else [path]


def check_fit(scan: Scan, path: Path) -> list[Path]:
    """Refuse a scan that the format of `path` cannot hold. Return the further files that this scan will make."""
    with blame(path):
        if check := format_of(path).function("check"):
            check(scan)
    return [] if scan.gradients is None else gradients.gradient_paths(_stem(path))


def write_scan(scan: Scan, path: Path) -> None:
    paths_written(path)
    form = format_of(path)
    form.function(str(form.writer))(scan, path)
    gradients.write_gradients(scan, _stem(path))


def _stem(path: Path) -> Path:
    return path.parent / split_suffix(path)[0]


def _with_companions(entry: Entry, stem: Path) -> Entry:
    """Add what the file's name and its sidecar say."""
    beside = _merged(kinds.label_of_name(stem.name), sidecar.read_label(stem))

    def load() -> Scan:
        scan = entry.load()
        return replace(scan, labels=tuple(_merged(label, beside) for label in scan.labels))

    return replace(entry, load=load, label=_merged(entry.label, beside))


def _merged(label: VolumeLabel, other: VolumeLabel) -> VolumeLabel:
    """`other` fills in what `label` leaves open."""
    kind = other if label.part == "magnitude" else label
    return replace(label, part=kind.part, reason=kind.reason, echo_time=label.echo_time or other.echo_time)


def _guarded(read: Callable[[], Any], title: str, form: Format) -> Any:
    """On a damaged file, the formats' libraries raise errors of every class."""
    with blame(title):
        try:
            return read()
        except (InputError, MemoryError):
            raise
        except (FileNotFoundError, PermissionError) as error:
            raise InputError(describe(error).removeprefix(f"{title}: ")) from error
        except Exception as error:
            cause = describe(error)[:200]
            raise InputError(f"not readable as {form.name}: it is damaged, or its suffix is wrong ({cause})") from error
