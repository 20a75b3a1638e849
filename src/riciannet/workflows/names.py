"""Names for the outputs of many inputs, and paths between files."""

import hashlib
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from riciannet.io import split_suffix


def distinct_stems(sources: Sequence[Path]) -> dict[Path, str]:
    """Each input's name without its suffix. Those that share one get their folders' names, and at worst a hash."""
    paths = {Path(os.path.abspath(source)): source for source in sources}  # noqa: PTH100 (links keep their own names)
    stems = {path: split_suffix(path)[0] for path in paths}
    shared = _shared(stems)
    levels = list(zip(*(path.parent.parts[1:] for path in shared), strict=False))  # below the drive, which may differ
    common = 1 + next((depth for depth, names in enumerate(levels) if len(set(names)) > 1), len(levels))
    stems |= {path: "_".join([*path.parent.parts[common:], stems[path]]) for path in shared}
    stems |= {path: f"{stems[path]}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}" for path in _shared(stems)}
    return {source: stems[path] for path, source in paths.items()}


def real_path(path: Path) -> Path:
    """Without links. Unlike `Path.resolve`, it leaves a loop of links for the file's reader to report."""
    return Path(os.path.realpath(path))


def relative_path(path: Path, start: Path) -> str:
    """With forward slashes. No relative path leads to another drive, so that one is absolute."""
    try:
        return os.path.relpath(path, start).replace(os.path.sep, "/")
    except ValueError:
        return os.path.abspath(path).replace(os.path.sep, "/")  # noqa: PTH100 (links keep their own names)


def follow(start: Path, relative: str) -> Path:
    """The inverse of `relative_path`."""
    return Path(os.path.normpath(start / relative))


def _shared(stems: dict[Path, str]) -> list[Path]:
    counts = Counter(stem.casefold() for stem in stems.values())  # many file systems ignore case
    return [path for path, stem in stems.items() if counts[stem.casefold()] > 1]
