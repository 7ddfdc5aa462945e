"""Makes `import onnxruntime` give nnplay, for packages whose source cannot be changed.

startup/        the import hook, and the sitecustomize that installs it in child processes
onnxruntime/    the package that the hook gives
without_tools/  what stands in for the real package's tools, where that is not installed
"""

import os
import sys
from typing import Unpack

from .._conversion import warn
from .._options import ConvertOptions
from ._defaults import set_defaults
from .startup import nnplay_import_hook

__all__ = ["replace_onnxruntime"]


def replace_onnxruntime(**options: Unpack[ConvertOptions]) -> None:
    """From now on `import onnxruntime` gives nnplay, here and in the Pythons that this one starts.

    The options are those of `convert`, and hold for every session that is opened afterwards.
    """
    set_defaults(options)
    _forget_real_package()
    nnplay_import_hook.install()
    _prepend_to_python_path(os.path.dirname(nnplay_import_hook.__file__))


def _forget_real_package() -> None:
    module = sys.modules.get("onnxruntime")
    if hasattr(module, "__nnplay_version__"):
        return
    if module is not None and module.__name__ == "onnxruntime":
        warn(
            "onnxruntime is imported already, and the modules that did so go on using it; "
            "call replace_onnxruntime before importing them"
        )
    for name in list(sys.modules):
        if name.partition(".")[0] == "onnxruntime":
            del sys.modules[name]


def _prepend_to_python_path(folder: str) -> None:
    given = os.environ.get("PYTHONPATH")
    others = [each for each in given.split(os.pathsep) if each != folder] if given else []
    os.environ["PYTHONPATH"] = os.pathsep.join([folder, *others])
