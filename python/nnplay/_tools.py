"""What the package holds beside Python: the command-line tools, and the headers for plug-ins."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from . import _core

# An editable install keeps the Python files apart from those that are built.
_PACKAGE = Path(_core.__file__).parent


def get_include() -> str:
    """The folder to give a C compiler, for <nnplay/layer.h>."""
    return str(_PACKAGE / "include")


def _become(tool: str) -> NoReturn:
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(_PACKAGE / "bin" / tool, [tool, *sys.argv[1:]])


def main() -> NoReturn:
    _become("nnplay")


def bench() -> NoReturn:
    _become("nnplay-bench")
