"""The hidden folders in which outputs are written, and clearing those that a killed run left."""

import hashlib
import platform
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

DRAFT_PREFIX = ".riciannet-"

_NAME = re.compile(rf"{re.escape(DRAFT_PREFIX)}([0-9a-f]{{8}}-)?[a-z0-9_]{{8}}")
_LOCK = ".lock"
# On a cluster's file system, a lock may show only on the machine that holds it. Others go by the age as well.
_LOCKED_HERE = ".locked-" + hashlib.sha256(platform.node().encode()).hexdigest()[:8]
_ABANDONED_AFTER = 24 * 3600  # seconds


@contextmanager
def draft_folder(parent: Path, prefix: str = DRAFT_PREFIX) -> Iterator[Path]:
    """A new folder, locked while it is in use. The system releases the lock of a process that is killed."""
    _clear_abandoned(parent)
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    lock = FileLock(folder / _LOCK)
    try:
        with suppress(OSError, NotImplementedError):  # some file systems have no locks
            lock.acquire()
            (folder / _LOCKED_HERE).touch()
        yield folder
    finally:
        lock.release()
        shutil.rmtree(folder, ignore_errors=True)


def _clear_abandoned(parent: Path) -> None:
    for folder in parent.glob(f"{DRAFT_PREFIX}*"):
        if not _NAME.fullmatch(folder.name) or folder.is_symlink() or not folder.is_dir():
            continue
        with suppress(OSError, NotImplementedError):  # it is locked, gone, or another user's
            if (folder / _LOCKED_HERE).exists() or time.time() - folder.stat().st_mtime > _ABANDONED_AFTER:
                FileLock(folder / _LOCK).acquire(blocking=False).lock.release()
                shutil.rmtree(folder)
