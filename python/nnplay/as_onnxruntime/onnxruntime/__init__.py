"""nnplay, in ONNX Runtime's place. The import hook loads this folder as `onnxruntime`."""

from typing import NoReturn

try:
    from nnplay import __version__ as __nnplay_version__  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(
        f"a parent process has replaced onnxruntime with nnplay, but this Python says: {error}; "
        "install nnplay for it, or start it without the parent's PYTHONPATH"
    ) from None

from nnplay.as_onnxruntime._interface import *  # noqa: F403
from nnplay.as_onnxruntime.startup.nnplay_import_hook import VERSION as __version__  # noqa: F401

from . import capi  # noqa: F401


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(f"onnxruntime is nnplay here, which has no {name}")
