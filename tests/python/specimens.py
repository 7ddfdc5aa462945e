"""Small models that the package's tests share, and a way to run a script."""

import subprocess
import sys
import sysconfig
import textwrap
import venv
from pathlib import Path

import numpy as np

import nnplay
from harness import build, node, parse, rand

CPUS = nnplay._core.available_cpus()
MINUTES_OF_TRIPS = 9_000_000


def mlp(batch="n"):
    text = f"""g (float[{batch},16] x) => (float[{batch},4] y, float[{batch},32] hidden) {{
        a = Gemm(x, w, b)  hidden = Tanh(a)  y = MatMul(hidden, v) }}"""
    return parse(text, w=rand(16, 32), b=rand(32), v=rand(32, 4))


def identity(dtype, rank):
    return build([node("Identity", "x", "y")], {"x": (dtype, [None] * rank)}, "y")


def accumulator():
    """With states={"total": "next"}, gives the sum of all its inputs so far."""
    return parse("""g (float[2] x, float[2] total) => (float[2] y, float[2] next) {
        next = Add(x, total)  y = Identity(next) }""")


def busy_loop():
    """Takes some tens of microseconds a trip."""
    text = """g (int64 trips, float[96,96] x) => (float[96,96] y) {
        y = Loop<body = b (int64 i, bool go, float[96,96] a) => (bool on, float[96,96] t) {
            on = Identity(go)  p = MatMul(a, w)  t = Tanh(p) }>(trips, "", x) }"""
    return parse(text, w=rand(96, 96))


def trips(count):
    return {"trips": np.array(count), "x": np.ones((96, 96), np.float32)}


def run_script(script, *arguments):
    """What a new Python prints. It must succeed, and soon."""
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def python_without_onnxruntime(folder):
    """The path of a Python that has all of this one's packages but that."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not entry.name.startswith("onnxruntime"):
            (packages / entry.name).symlink_to(entry)
    return str(folder / "bin/python")
