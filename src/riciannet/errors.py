"""The error that bad input raises."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """An image, file or setting that cannot be used. The message names the cause."""


class NotMagnitudeError(InputError):
    """An image that is sound, but not a magnitude MR image."""


class ExistsError(InputError):
    """An output that would replace a file."""


EXPECTED = (InputError, OSError, MemoryError)  # any other error is a bug, and is never passed off as bad input


@contextmanager
def blame(source: object) -> Iterator[None]:
    """Put the name of a file, or of a part of one, before the message of an `InputError`."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{source}: {error}") from error


def describe(error: BaseException) -> str:
    """One line that names the file, where the error knows it, and the cause."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).split()) or type(error).__name__
