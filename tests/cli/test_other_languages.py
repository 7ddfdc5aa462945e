"""The examples that call the C API from Rust and from Python's ctypes."""

import subprocess
import sys

import numpy as np
import pytest
from invoking import ROOT, identity, small_cnn, sum_of_two

from harness import assert_close, build, convert, node, preferring_libraries_in, reference
from nnplay_ctypes import build_folder

LIBRARIES = build_folder() / "lib"


@pytest.fixture(scope="module", params=["rust", "ctypes"])
def example(request, tmp_path_factory):
    """Runs the example on some arguments."""
    command = [sys.executable, "-I", "-S", ROOT / "examples" / "play_ctypes.py"]
    if request.param == "rust":
        command = [tmp_path_factory.mktemp("rust") / "play"]
        flags = ["--edition=2021", "-Dwarnings", "-L", LIBRARIES, "-o", command[0]]
        subprocess.run(["rustc", *flags, ROOT / "examples" / "play.rs"], check=True)
    environment = preferring_libraries_in(LIBRARIES)
    return lambda *arguments: subprocess.run(
        [*command, *arguments], capture_output=True, text=True, env=environment
    )


def printed(done):
    assert done.returncode == 0, done.stderr
    return np.float32(done.stdout.split())


def test_it_gives_the_answer(example):
    model, ramp = small_cnn((1, 3, 4, 5)), np.arange(60, dtype=np.float32) / 60
    expected = reference(model, {"x": ramp.reshape(1, 3, 4, 5)})["y"]
    assert_close(printed(example(convert(model).path)), expected.ravel())


def test_it_takes_scalars_and_empty_tensors(example):
    assert printed(example(identity(()))).tolist() == [0]
    assert printed(example(identity((2, 0)))).tolist() == []


def test_it_reports_errors(example, tmp_path):
    indices = build([node("ArgMax", "x", "y")], {"x": [3]}, "y")
    for path, message in [
        (tmp_path / "absent é.nnp", "absent é.nnp"),
        (identity((2,), "int32"), "int32"),
        (convert(sum_of_two()).path, "2 inputs"),
        (convert(indices).path, "not float32"),
    ]:
        done = example(path)
        assert done.returncode == 1 and message in done.stderr, done.stderr
    assert example().returncode == 2
