"""Calls the tools as a user would, and checks their exit codes."""

import functools
import json
import tempfile
from pathlib import Path

import numpy as np

from harness import build, convert, node, rand, run_tool

ROOT = Path(__file__).resolve().parents[2]
DEMO = ROOT / "examples" / "demo"


def invoke(status, words, **options):
    """`bench` stands for nnplay-bench; other words are the arguments of nnplay."""
    command = ("nnplay-bench", *words[1:]) if words[:1] == ("bench",) else ("nnplay", *words)
    done = run_tool(*command, **options)
    assert done.returncode == status, done.stderr
    return done


def succeed(*words, **options):
    return invoke(0, words, **options)


def report(*words):
    return json.loads(succeed(*words, "--json").stdout)


def failure(*words, status=1, **options):
    """The message of a command that must fail and print no result."""
    done = invoke(status, words, **options)
    assert done.stdout == ""
    return done.stderr


def play(model, *inputs):
    """The first output of `nnplay run`, and its notices."""
    with tempfile.TemporaryDirectory() as folder:
        done = succeed("run", model, "--input", *inputs, "--output-dir", folder)
        return np.load(Path(folder, "output_0.npy")), done.stderr


def save_npy(path, array):
    np.save(path, array)
    return path


@functools.cache
def identity(shape, dtype="float32", flags=(), name="x"):
    """A .nnp file that gives back its input."""
    model = build([node("Identity", [name], "y")], {name: (dtype, list(shape))}, "y")
    return convert(model, *flags).path


def small_cnn(shape=("n", 3, "h", "w")):
    nodes = [
        node("Conv", "x k", "c", name="stem", pads=[1, 1, 1, 1]),
        node("Relu", "c", "r", name="activation"),
        node("GlobalAveragePool", "r", "p", name="pool"),
        node("Flatten", "p", "y", name="flatten"),
    ]
    return build(nodes, {"x": list(shape)}, "y", k=rand(8, 3, 3, 3))


def sum_of_two(shape=("n", 3)):
    return build([node("Add", "a b", "y")], {"a": list(shape), "b": list(shape)}, "y")
