"""scripts/demo on a user's model, with the tools that are already built."""

import shutil
import subprocess

import pytest
from invoking import DEMO, ROOT

from nnplay_ctypes import build_folder


@pytest.mark.parametrize(
    ("flags", "runs"), [("", 0), ("--image image", 1), ("--image image --fit crop", 1)]
)
def test_a_model_that_takes_pictures_is_shown_the_samples(flags, runs, tmp_path):
    for folder in ("scripts", "build", "examples/demo"):
        (tmp_path / folder).mkdir(parents=True)
    for script in ("setup", "build"):
        (tmp_path / "scripts" / script).symlink_to(shutil.which("true"))
    (tmp_path / "build/bin").symlink_to(build_folder() / "bin")
    shutil.copy(DEMO / "bag.png", tmp_path / "examples/demo")
    demo = shutil.copy(ROOT / "scripts/demo", tmp_path / "scripts")

    printed = subprocess.check_output([demo, DEMO / "fashion.onnx", *flags.split()], text=True)
    assert printed.count("$ nnplay run") == runs and "latency" in printed
