"""The ctypes binding of the C API, which the benchmarks borrow from the tests."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))

import nnplay_ctypes  # noqa: E402
from nnplay_ctypes import Array  # noqa: E402

__all__ = ["Array", "nnplay_ctypes"]
