"""What the readers share: finding a file's companions, and holding a header to its word."""

import importlib
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import ModuleType
from typing import Any

from isal import igzip
from nibabel.openers import ImageOpener

from riciannet.errors import InputError
from riciannet.scan import check_size

BEST_DEFLATE = 1032  # to 1
INSTALL_FORMATS = "in a clone of riciannet, run pip install '.[formats]'"

_GZIPPED = (".gz", ".mgz")
_COMPRESSED = (*_GZIPPED, ".bz2")
_PLAUSIBLE_COMPRESSION = 20


def require(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(f"this format needs the package {module}: {INSTALL_FORMATS}") from error


def companion(path: Path, own_suffix: str, *suffixes: str) -> Path | None:
    """The file beside `path` that has one of `suffixes`, in any letter case, in place of `own_suffix`."""
    stem = path.name[: path.name.lower().rindex(own_suffix)]
    siblings = [other for other in path.parent.iterdir() if other.name.startswith(stem)]
    found = (other for suffix in suffixes for other in siblings if other.name[len(stem) :].lower() == suffix)
    return next(found, None)


def required_companion(path: Path, own_suffix: str, *suffixes: str) -> Path:
    if (found := companion(path, own_suffix, *suffixes)) is None:
        raise InputError(f"its {suffixes[0]} file is missing")
    return found


def check_claim(shape: tuple[int, ...], voxel_bytes: int, available: int) -> None:
    """Refuse a header that is past the size limit, or that claims more than the bytes there are."""
    check_size(shape)
    if (claimed := math.prod(map(int, shape)) * voxel_bytes) > available:
        raise InputError(f"the file is truncated or its header is wrong: it claims {claimed:,} bytes of voxels")


def check_file_holds(path: Path, shape: tuple[int, ...], voxel_bytes: int, offset: int = 0) -> None:
    check_size(shape)
    size = path.stat().st_size
    if path.name.lower().endswith(_COMPRESSED):
        size *= _PLAUSIBLE_COMPRESSION
        if math.prod(map(int, shape)) * voxel_bytes > size - offset:
            with _open(path) as file:
                size = _read_to_end(file)
    check_claim(shape, voxel_bytes, size - offset)


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """A file that may be compressed. It is read to its end at last, which is where gzip checks for damage."""
    with _open(path) as file:
        yield file
        _read_to_end(file)


@contextmanager
def created(path: Path) -> Iterator[Any]:
    """A file that is compressed if its suffix says so. With no name or date in it, equal images give equal bytes."""
    with (
        path.open("wb") as file,
        igzip.IGzipFile("", "wb", 1, file, mtime=0) if _is_gzipped(path) else nullcontext(file) as stream,
    ):
        yield stream


def walk(folder: Path) -> Iterator[Path]:
    """The files below a folder that are not hidden, each once. Links are followed, unless they lead back up."""

    def fail(error: OSError) -> None:
        raise error

    def is_new(path: Path) -> bool:
        target = Path(os.path.realpath(path))
        loops = target.is_symlink() or (
            path.is_symlink() and any(inner.resolve().is_relative_to(target) for inner in (folder, path.parent))
        )
        if path.name.startswith(".") or loops or target in seen:
            return False
        seen.add(target)
        return True

    seen: set[Path] = set()
    for root, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        folders[:] = [name for name in sorted(folders) if is_new(Path(root, name))]
        paths = filter(is_new, (Path(root, name) for name in sorted(names)))
        yield from (path for path in paths if path.is_file() or not path.exists())


def _is_gzipped(path: Path) -> bool:
    return path.name.lower().endswith(_GZIPPED)


def _open(path: Path) -> Any:
    return igzip.IGzipFile(path, "rb") if _is_gzipped(path) else ImageOpener(str(path)).fobj


def _read_to_end(file: Any) -> int:
    return sum(map(len, iter(lambda: file.read(2**20), b"")))
