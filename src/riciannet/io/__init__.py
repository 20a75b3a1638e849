"""Image files, each format to and from one type of scan."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from nibabel import Nifti1Header
from numpy.typing import DTypeLike

from riciannet.errors import InputError, blame, describe
from riciannet.io import companions, files
from riciannet.io.entry import Entry
from riciannet.scan import Scan

DTYPES = ("float32", "float64", "uint8", "int8", "uint16", "int16", "uint32", "int32")
_COMMON_DTYPES = ("float32", "uint8", "int16")
_NEED_AXES = ("nifti", "mgh", "mif", "nrrd", "metaimage")  # they store a direction for each


@dataclass(frozen=True)
class Format:
    """Its functions are given by name, so that only the library of a format in use is imported."""

    name: str
    suffixes: tuple[str, ...]
    module: str
    finder: str = "find"
    writer: str | None = None
    needs: str | None = None  # a package of the extra 'formats', to write it
    dtypes: tuple[str, ...] = DTYPES  # those that it can store

    def function(self, name: str) -> Any:
        return getattr(importlib.import_module(f"{__name__}.{self.module}"), name, None)


DICOM = Format("DICOM", (".dcm", ".ima", ".dicom"), "dicom")
FORMATS = (
    Format("NIfTI", (".nii", ".nii.gz"), "nifti", writer="write"),
    Format(
        "Analyze",
        (".hdr", ".img", ".hdr.gz", ".img.gz"),
        "nifti",
        "find_pair",
        "write_pair",
        dtypes=(*_COMMON_DTYPES, "int32", "float64"),
    ),
    Format("MGH", (".mgh", ".mgz", ".mgh.gz"), "mgh", writer="write", dtypes=(*_COMMON_DTYPES, "int32")),
    Format("MRtrix", (".mif", ".mif.gz"), "mif", writer="write"),
    Format("NRRD", (".nrrd", ".nhdr"), "nrrd", writer="write"),
    Format("MetaImage", (".mha", ".mhd"), "metaimage", writer="write", needs="SimpleITK"),
    Format("NumPy", (".npy",), "arrays", "find_npy", "write_npy"),
    Format("PNG", (".png",), "png", writer="write", dtypes=("uint8", "uint16")),
    Format("TIFF", (".tif", ".tiff"), "tiff", writer="write", dtypes=(*_COMMON_DTYPES, "uint16")),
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
        entries = [_guarded(partial(companions.attach, entry, _stem(path)), str(path), form) for entry in entries]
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
    """The files that `write_scan` may make for `path`, other than its companions."""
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


def check_fit(scan: Scan, path: Path, dtype: DTypeLike | None = None) -> list[Path]:
    """Refuse a scan or a type that the format of `path` cannot hold. Return the companions that the scan will make."""
    form = format_of(path)
    with blame(path):
        if dtype is not None and np.dtype(dtype).name not in form.dtypes:
            raise InputError(f"{form.name} cannot hold {np.dtype(dtype)}: use {', '.join(form.dtypes)}")
        if form.module in _NEED_AXES and not _has_axes(scan, form):
            raise InputError(f"the scan's affine is singular, so {form.name} cannot place it: repair its header")
        if check := form.function("check"):
            check(scan)
    return list(companions.writers(scan, _stem(path)))


def write_scan(scan: Scan, path: Path, dtype: DTypeLike | None = None) -> None:
    """Integers are scaled where the format allows. Elsewhere they are rounded, if that keeps the image."""
    paths_written(path)
    check_fit(scan, path, dtype)
    form = format_of(path)
    with blame(path.name):
        if scan.voxels.ndim < 2:
            raise InputError(f"an array of shape {scan.voxels.shape} is no image")
        form.function(str(form.writer))(scan, path, None if dtype is None else np.dtype(dtype).name)
        for companion, write in companions.writers(scan, _stem(path)).items():
            write(companion)


def _has_axes(scan: Scan, form: Format) -> bool:
    """A NIfTI header passes to a NIfTI output as it is."""
    keeps_header = form.module == "nifti" and isinstance(scan.header, Nifti1Header)
    return keeps_header or np.linalg.matrix_rank(scan.grid[:3, :3]) == 3


def _stem(path: Path) -> Path:
    return path.parent / split_suffix(path)[0]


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
