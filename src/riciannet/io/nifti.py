"""NIfTI-1 and -2, as one file or a pair, and Analyze."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel as nib
from nibabel.fileholders import FileHolder
from nibabel.openers import ImageOpener

from riciannet.errors import InputError
from riciannet.io import files
from riciannet.io.entry import Entry
from riciannet.io.nibabel_images import from_nibabel, save_nibabel
from riciannet.scan import Scan, VolumeLabel

_LONGEST_AXIS = 2**15 - 1  # of NIfTI-1
_PLAIN_INTENTS = (0, 2001)  # none, and time series


def find(path: Path) -> list[Entry]:
    return [Entry("", (path,), lambda: _read({"image": path}, nib.Nifti1Image, nib.Nifti2Image))]


def find_pair(path: Path) -> list[Entry]:
    own = ".hdr" if path.name.lower().endswith((".hdr", ".hdr.gz")) else ".img"
    paths = {
        "header": path if own == ".hdr" else files.required_companion(path, own, ".hdr", ".hdr.gz"),
        "image": path if own == ".img" else files.required_companion(path, own, ".img", ".img.gz"),
    }
    if matrix := files.companion(path, own, ".mat", ".mat.gz"):
        paths["mat"] = matrix
    return [
        Entry("", tuple(paths.values()), lambda: _read(paths, nib.Nifti1Pair, nib.Nifti2Pair, nib.Spm2AnalyzeImage))
    ]


def write(scan: Scan, path: Path, dtype: str | None) -> None:
    save_nibabel(scan, nib.Nifti2Image if _needs_version_2(scan) else nib.Nifti1Image, {"image": path}, dtype)


def write_pair(scan: Scan, path: Path, dtype: str | None) -> None:
    """Analyze stays Analyze. Others get a NIfTI pair: Analyze readers open it, and it holds the orientation."""
    kind: Any = nib.Nifti2Pair if _needs_version_2(scan) else nib.Nifti1Pair
    kind = nib.Spm2AnalyzeImage if isinstance(scan.header, nib.Spm2AnalyzeHeader) else kind
    save_nibabel(scan, kind, pair_paths(path), dtype)


def pair_paths(path: Path) -> dict[str, Path]:
    start = len(path.name) - (7 if path.name.lower().endswith(".gz") else 4)
    stem, own, zipped = path.name[:start], path.name[start : start + 4], path.name[start + 4 :]
    suffixes = {"header": ".hdr", "image": ".img", "mat": ".mat"}
    return {
        role: path.with_name(
            stem + (own if suffix == own.lower() else suffix.upper() if own.isupper() else suffix) + zipped
        )
        for role, suffix in suffixes.items()
    }


def _needs_version_2(scan: Scan) -> bool:
    return isinstance(scan.header, nib.Nifti2Header) or max(scan.voxels.shape) > _LONGEST_AXIS


def _read(paths: dict[str, Path], *kinds: Any) -> Scan:
    with ImageOpener(str(paths.get("header", paths["image"]))) as file:
        start = file.read(540)
    kind = next((kind for kind in kinds if kind.header_class.may_contain_header(start)), None)
    if kind is None:
        raise InputError("it has no NIfTI or Analyze header: it is truncated, or its suffix is wrong")
    with files.opened(paths["image"]) as file:
        holders = {"mat": FileHolder("")} | {role: FileHolder(str(path)) for role, path in paths.items()}
        image = kind.from_file_map(holders | {"image": FileHolder(fileobj=file)}, mmap=False)
        files.check_file_holds(paths["image"], image.shape, image.get_data_dtype().itemsize, image.dataobj.offset)
        scan = from_nibabel(image)
    if isinstance(image, nib.Nifti1Pair) and image.header["intent_code"] not in _PLAIN_INTENTS:
        return replace(scan, labels=(VolumeLabel("derived", reason=f"its intent is '{image.header.get_intent()[0]}'"),))
    return scan
