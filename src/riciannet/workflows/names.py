"""Names for the outputs of many inputs."""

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
    if shared:
        root = os.path.commonpath([path.parent for path in shared])
        stems |= {path: "_".join([*path.parent.relative_to(root).parts, stems[path]]) for path in shared}
    stems |= {path: f"{stems[path]}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}" for path in _shared(stems)}
    return {source: stems[path] for path, source in paths.items()}


def _shared(stems: dict[Path, str]) -> list[Path]:
    counts = Counter(stem.casefold() for stem in stems.values())  # many file systems ignore case
    return [path for path, stem in stems.items() if counts[stem.casefold()] > 1]
