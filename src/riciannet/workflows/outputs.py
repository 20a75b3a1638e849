"""The files that a command writes: checked before the work starts, and put in place together after it."""

import errno
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from riciannet.atomic import flush
from riciannet.drafts import DRAFT_PREFIX, draft_folder
from riciannet.errors import ExistsError, InputError
from riciannet.workflows.names import real_path


class Outputs:
    """Within the block, claimed paths are written as drafts. They become real only if the whole block succeeds.

    `replaceable` files need no `force`. With `make_folders`, missing folders are made, and removed if they stay empty.
    """

    def __init__(
        self,
        inputs: Iterable[object],
        force: bool,
        replaceable: Collection[Path] = (),
        make_folders: bool = False,
        draft_prefix: str = DRAFT_PREFIX,
    ) -> None:
        self._inputs = {_identity(path) for path in inputs if isinstance(path, Path) and path.exists()}
        self._force, self._make_folders, self._prefix = force, make_folders, draft_prefix
        self._replaceable = set(map(_place, replaceable))
        self._claimed: dict[Path, Path] = {}  # by its place
        self._drafts: dict[Path, Path] = {}  # for each folder
        self._first: set[Path] = set()
        self._superseded: list[Path] = []
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._cleanup:
            if kind is None:
                self._commit()

    def claim(self, *paths: Path | None) -> None:
        """Check that these can be written."""
        for path in filter(None, paths):
            if (place := _place(path)) in self._claimed:
                raise InputError(f"{path}: two outputs cannot share this name")
            with naming(path):
                self._check(path)
                if path.parent not in self._drafts:
                    self.make_folder(path.parent)
                    self._drafts[path.parent] = self._cleanup.enter_context(draft_folder(path.parent, self._prefix))
            self._claimed[place] = path

    def make_folder(self, folder: Path) -> None:
        if self._make_folders:
            for missing in reversed([parent for parent in (folder, *folder.parents) if not parent.exists()]):
                self._cleanup.callback(_remove_if_empty, missing)
            folder.mkdir(parents=True, exist_ok=True)

    def draft(self, path: Path) -> Path:
        return self._drafts[path.parent] / path.name

    def write(self, path: Path, writer: Callable[[Path], object], first: bool = False) -> None:
        """`first` puts this file in place before the others."""
        self._first |= {path} if first else set()
        with naming(path):
            writer(self.draft(path))

    def written(self, paths: Iterable[Path]) -> list[Path]:
        return [path for path in paths if self.draft(path).exists()]

    def supersede(self, paths: Iterable[Path]) -> None:
        """Delete these as the new files are put in place, unless they are inputs."""
        self._superseded += [path for path in paths if _identity(path) not in self._inputs]

    def _check(self, path: Path) -> None:
        if path.is_dir():
            raise InputError(f"{path}: it is a folder; give a file name")
        if path.exists() and _identity(path) in self._inputs:
            raise InputError(f"{path}: an output cannot be an input")
        if os.path.lexists(path) and not (self._force or _place(path) in self._replaceable):
            raise ExistsError(f"{path}: it exists; --force replaces it")

    def _commit(self) -> None:
        written = self.written(self._claimed.values())
        for path in written:  # a full disk may show only now, and nothing has been replaced yet
            with naming(path):
                flush(self.draft(path))
                self._check(path)
                if path.is_file() and not path.is_symlink():
                    shutil.copymode(path, self.draft(path))  # a private file stays private
        for place in set(map(_place, self._superseded)) - set(map(_place, written)):
            place.unlink(missing_ok=True)
        for path in sorted(written, key=lambda path: path not in self._first):
            self.draft(path).replace(path)


def _place(path: Path) -> Path:
    """A link is replaced, not written through."""
    return real_path(path.parent) / path.name


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Errors name the file that the user asked for, not its draft."""
    try:
        yield
    except OSError as error:
        cause = "its folder does not exist" if error.errno == errno.ENOENT else error.strerror or str(error)
        raise OSError(error.errno, f"cannot be written: {cause}", str(path)) from error
