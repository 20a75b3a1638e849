"""Writing files whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from riciannet.drafts import DRAFT_PREFIX, draft_folder


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a path of the same name to write to. It takes the place of `path` only if the block succeeds."""
    with draft_folder(path.parent, DRAFT_PREFIX) as folder:
        draft = folder / path.name
        yield draft
        flush(draft)
        draft.replace(path)


def flush(path: Path) -> None:
    """Without this, a power cut could leave a renamed file empty."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())
