"""The check that keeps kernel sets apart where the linker's tools cannot."""

import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "cmake/CheckNames.cmake"
SOURCE = """
template <class T> T shared_by_all(T x) { return x + 1; }
namespace nnplay::avx512 { int kernel(int x) { return shared_by_all(x); } }
"""


@pytest.mark.parametrize(("level", "passes"), [("-O2", True), ("-O0", False)])
def test_a_function_that_was_not_inlined_fails_the_build(level, passes, tmp_path):
    compiled = tmp_path / "kernel.o"
    compile_it = ["c++", level, "-xc++", "-c", "-", "-o", compiled]
    subprocess.run(compile_it, input=SOURCE, text=True, check=True)
    check = ["cmake", "-DSET=avx512", f"-DOBJECTS={compiled}", "-P", SCRIPT]
    done = subprocess.run(check, capture_output=True, text=True)
    assert (done.returncode == 0) == passes
    assert ("shared_by_all" in done.stderr) != passes
