"""What nnplay raises. The extension finds these by name."""


class Error(RuntimeError):
    """The base of all of them. The message gives the cause and the remedy."""


class ConvertError(Error):
    """The model cannot be converted with these options."""


class InvalidInput(Error, ValueError):
    """A name, type, shape or value does not suit the model."""


class FileError(Error, OSError):
    """A file cannot be opened or read."""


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
