"""The native functions with which `onnxruntime.quantization` rounds weights. They run no model."""

import os
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any

from .startup.nnplay_import_hook import real_package


def real_quantizer(name: str) -> Any:
    """None if the real package is not installed, or lacks it."""
    return getattr(_real_extension(), name, None)


@cache
def _real_extension() -> ModuleType | None:
    folder = real_package()
    name = f"{__name__}.onnxruntime_pybind11_state"  # not its own, which is ours now
    spec = PathFinder.find_spec(name, [os.path.join(folder, "capi")]) if folder else None
    if not spec or not spec.loader:
        return None
    # It would report to Microsoft from the moment that it is loaded.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
