"""Runs a Python program with nnplay in ONNX Runtime's place."""

import argparse
import os
import runpy
import shutil
import sys
from importlib.util import find_spec
from typing import Any

from .._errors import Error
from .._wording import flag_of
from . import replace_onnxruntime

# The options that do not name a part of one model.
_OPTIONS = (
    "precision",
    "weights",
    "quantize",
    "optimize",
    "backend",
    "max_nodes",
    "max_constant_bytes",
    "max_arena_bytes",
)
_REPEATED_OPTIONS = ("plugins", "functions")


def _parser() -> argparse.ArgumentParser:
    command = "python -m nnplay.as_onnxruntime"
    parser = argparse.ArgumentParser(
        prog=command,
        usage=f"{command} [OPTION...] (SCRIPT | COMMAND | -m MODULE) [ARGUMENT...]",
        description=__doc__,
        allow_abbrev=False,
    )
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module")
    parser.add_argument("program", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    group = parser.add_argument_group("options of `nnplay convert`, for every model")
    for name in _OPTIONS:
        group.add_argument(flag_of(name), dest=name, metavar="VALUE")
    for name in _REPEATED_OPTIONS:
        group.add_argument(flag_of(name), dest=name, metavar="FILE", action="append")
    return parser


def main() -> dict[str, Any]:
    """Returns the program's globals."""
    parser = _parser()
    options = vars(parser.parse_args())
    is_module, program = options.pop("is_module"), options.pop("program")
    if not program:
        parser.error("name a script, or a module after -m")
    try:
        replace_onnxruntime(**options)
    except (ValueError, Error) as error:
        parser.error(str(error))

    sys.argv[:] = program
    name = program[0]
    if is_module:
        if name.startswith(".") or not find_spec(name.partition(".")[0]):
            parser.error(f"there is no module {name}")
        return runpy.run_module(name, run_name="__main__", alter_sys=True)
    if not os.path.exists(name):
        if command := shutil.which(name):
            os.execv(command, program)  # as a child, it finds the replacement in the environment
        parser.error(f"there is no file {name}")
    if not sys.flags.safe_path:
        # Python has put the working folder there, where a script expects its own.
        sys.path[0] = os.path.dirname(os.path.realpath(name))
    return runpy.run_path(os.path.abspath(name), run_name="__main__")


if __name__ == "__main__":
    # Threads that outlive the program's body may still look in __main__, as pickle does.
    globals().update(main())
