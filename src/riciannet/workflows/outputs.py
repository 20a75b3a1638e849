"""The files that a command writes: checked before the work starts, and put in place together after it."""

import errno
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import TracebackType
from typing import Self

from riciannet.atomic import atomic_path
from riciannet.errors import InputError


class Outputs:
    """Within the block, `write` makes drafts. They replace the real files only if the whole block succeeds."""

    def __init__(self, paths: Iterable[Path | None], inputs: Iterable[object], force: bool) -> None:
        self._paths = [path for path in paths if path is not None]
        self._inputs = [path for path in inputs if isinstance(path, Path) and path.exists()]
        self._force = force
        self._drafts: dict[Path, Path] = {}

    def __enter__(self) -> Self:
        for number, path in enumerate(self._paths):
            self._check(path, self._paths[:number])
        with ExitStack() as stack:
            for path in self._paths:
                with _naming(path):
                    self._drafts[path] = stack.enter_context(atomic_path(path))
            self._stack = stack.pop_all()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._stack.__exit__(kind, error, trace)

    def write(self, path: Path, writer: Callable[[Path], object]) -> None:
        with _naming(path):
            writer(self._drafts[path])

    def _check(self, path: Path, earlier: list[Path]) -> None:
        if any(path.resolve() == other.resolve() for other in earlier):
            raise InputError(f"{path}: two outputs cannot share this name")
        if path.is_dir():
            raise InputError(f"{path}: it is a folder; give a file name")
        if path.exists() and any(path.samefile(source) for source in self._inputs):
            raise InputError(f"{path}: an output cannot be an input")
        if os.path.lexists(path) and not self._force:
            raise InputError(f"{path}: it exists; --force replaces it")


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Errors name the file that the user asked for, not its draft."""
    try:
        yield
    except OSError as error:
        cause = "its folder does not exist" if error.errno == errno.ENOENT else error.strerror or str(error)
        raise OSError(error.errno, f"cannot be written: {cause}", str(path)) from error
