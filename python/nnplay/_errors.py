"""What nnplay raises."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ._wording import with_keywords


class Error(RuntimeError):
    """The base of all of them. The message gives the cause and the remedy."""


class ConvertError(Error):
    """The model cannot be converted with these options, or a Graph refuses an edit."""


class InvalidInput(Error, ValueError):
    """A name, type, shape or value does not suit the model."""


class FileError(Error, OSError):
    """A file cannot be read or written. It has a `filename`, and an `errno` if the system gave one.

    For a missing file it is also a FileNotFoundError, and for a forbidden one a PermissionError.
    """

    def __str__(self) -> str:
        return BaseException.__str__(self)

    def __reduce__(self) -> tuple[Any, ...]:
        fields = {"errno": self.errno, "strerror": self.strerror, "filename": self.filename}
        return type(self), self.args, {**vars(self), **fields}


class _FileNotFound(FileError, FileNotFoundError):
    pass


class _FileForbidden(FileError, PermissionError):
    pass


class InvalidModel(Error):
    """Not a .nnp file, or a damaged one."""


class Unsupported(Error):
    """It takes a newer nnplay, or another CPU."""


class OutOfMemory(Error, MemoryError):
    """The system or the player's `memory_limit` said no."""


class LimitExceeded(Error):
    """The file or the run is past one of the `max_` options."""


class Cancelled(Error):
    """The run was stopped through its Cancellation."""


class DeadlineExceeded(Error, TimeoutError):
    """The run was stopped at its `timeout`."""


class LayerError(Error):
    """A user's layer is missing, or has failed."""


class ConvertWarning(UserWarning):
    """What the user should know, though the conversion succeeded."""


# The library tells the path and the system's reason only in its messages.
_ABOUT_A_FILE = re.compile(
    r'cannot (?:read|write|load the plug-in) "(.*?)": (.*)|^"(.*)" is a .*; name a file$', re.DOTALL
)


def from_core(kind: str, message: str) -> Exception:
    """The exception for a failure in the extension: one of these classes by its name.

    The converter's OptionError is a plain ValueError.
    """
    if kind == "OptionError":
        return ValueError(with_keywords(message, sign=""))
    found = _ABOUT_A_FILE.search(message) if kind in ("FileError", "ConvertError") else None
    if not found:
        error: Error = globals()[kind](with_keywords(message))
        return error
    reason = (found[2] or "").split(";")[0]
    number = next((each for each in errno.errorcode if reason.endswith(os.strerror(each))), None)
    return file_error(message, found[3] or found[1] or "", number)


def file_error(message: str, path: str | os.PathLike[str], number: int | None = None) -> FileError:
    kinds = {errno.ENOENT: _FileNotFound, errno.EACCES: _FileForbidden, errno.EPERM: _FileForbidden}
    error = kinds.get(number or 0, FileError)(message)
    error.filename = os.fspath(path)
    if number:
        error.errno, error.strerror = number, os.strerror(number)
    return error


@contextmanager
def file_errors(verb: str, path: str | os.PathLike[str]) -> Iterator[None]:
    """Makes a FileError of Python's own OSError."""
    try:
        yield
    except OSError as error:
        message = f'cannot {verb} "{os.fspath(path)}": {error.strerror or error}'
        raise file_error(message, path, error.errno) from error
