"""ONNX Runtime's native module, from which clients take its exceptions."""

from typing import Any

from nnplay.as_onnxruntime._errors import *  # noqa: F403
from nnplay.as_onnxruntime._interface import *  # noqa: F403
from nnplay.as_onnxruntime._real_quantizers import real_quantizer


def __getattr__(name: str) -> Any:
    if name.startswith("quantize_") and (function := real_quantizer(name)):
        return function
    raise AttributeError(f"onnxruntime is nnplay here, which has no capi.{name}")
