"""The files that a command writes: checked before the work starts, and put in place together after it."""

import errno
import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from riciannet.atomic import DRAFT_PREFIX, flush
from riciannet.errors import InputError, describe


class Outputs:
    """Within the block, claimed paths are written as drafts. They become real only if the whole block succeeds.

    `replaceable` files need no `force`. With `make_folders`, missing folders are made, and removed again on failure.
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
        self._force, self._replaceable, self._make_folders, self._prefix = (
            force,
            replaceable,
            make_folders,
            draft_prefix,
        )
        self._claimed: dict[Path, Path] = {}  # by resolved path
        self._drafts: dict[Path, Path] = {}  # for each folder
        self._made: list[Path] = []
        self._first: Path | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                self._commit()
        finally:
            for folder in self._drafts.values():
                shutil.rmtree(folder, ignore_errors=True)
            for folder in reversed(self._made) if kind else []:
                with suppress(OSError):  # it holds something
                    folder.rmdir()

    def claim(self, *paths: Path | None) -> None:
        """Check that these can be written."""
        for path in filter(None, paths):
            if (resolved := path.parent.resolve() / path.name) in self._claimed:
                raise InputError(f"{path}: two outputs cannot share this name")
            with naming(path):
                self._check(path)
                self._prepare(path.parent)
            self._claimed[resolved] = path

    def draft(self, path: Path) -> Path:
        return self._drafts[path.parent] / path.name

    def write(self, path: Path, writer: Callable[[Path], object], first: bool = False) -> None:
        """`first` puts this file in place before the others."""
        self._first = path if first else self._first
        with naming(path):
            writer(self.draft(path))

    def written(self) -> list[Path]:
        return [path for path in self._claimed.values() if self.draft(path).exists()]

    def _check(self, path: Path) -> None:
        if path.is_dir():
            raise InputError(f"{path}: it is a folder; give a file name")
        if path.exists() and _identity(path) in self._inputs:
            raise InputError(f"{path}: an output cannot be an input")
        if os.path.lexists(path) and not (self._force or path in self._replaceable):
            raise InputError(f"{path}: it exists; --force replaces it")

    def _prepare(self, folder: Path) -> None:
        if folder not in self._drafts:
            if self._make_folders:
                self._made += reversed([parent for parent in (folder, *folder.parents) if not parent.exists()])
                folder.mkdir(parents=True, exist_ok=True)
            self._drafts[folder] = Path(tempfile.mkdtemp(prefix=self._prefix, dir=folder))

    def _commit(self) -> None:
        written = self.written()
        for path in written:  # a full disk may show only now, and nothing has been replaced yet
            with naming(path):
                flush(self.draft(path))
                self._check(path)
        for path in sorted(written, key=lambda path: path != self._first):
            self.draft(path).replace(path)


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Errors name the file that the user asked for, not its draft."""
    try:
        yield
    except OSError as error:
        cause = "its folder does not exist" if error.errno == errno.ENOENT else error.strerror or str(error)
        raise OSError(error.errno, f"cannot be written: {cause}", str(path)) from error
    except InputError:
        raise
    except Exception as error:  # the formats' libraries raise errors of every class
        raise InputError(f"{path}: cannot be written: {describe(error)[:200]}") from error
