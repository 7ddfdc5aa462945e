"""Files with steps on oneDNN give ONNX Runtime's answers, with the plug-in and without it."""

import json
import shutil
import subprocess

import numpy as np
import pytest

from accuracy import Reference
from cases import Case
from harness import (
    assert_close,
    build,
    check,
    convert,
    node,
    preferring_libraries_in,
    rand,
    reference,
    shared_data,
)
from nnplay_ctypes import Player, build_folder

ONEDNN = ("--backend", "onednn")
PLUGIN = "libnnplay_onednn.so"


def placed(converted):
    return [step.kind for step in converted.model.steps if step.backend == "onednn"]


@pytest.mark.parametrize(
    ("op", "x", "weights", "attributes"),
    [
        ("Conv", [2, 3, 17, 19], [20, 3, 3, 3], {"strides": [2, 1], "pads": [0, 2, 1, 0]}),
        ("Conv", ["n", 6, "w"], [9, 2, 5], {"group": 3, "dilations": [3], "pads": [6, 6]}),
        ("Conv", [1, 19, 5, 6, 7], [19, 1, 3, 3, 3], {"group": 19, "auto_pad": "SAME_LOWER"}),
        ("Conv", [1, 5, 3, 3], [7, 5, 1, 1], {"pads": [2, 2, 2, 2]}),
        ("ConvTranspose", [1, 8, 3, 4, 5], [8, 6, 2, 2, 2], {"strides": [2, 2, 2]}),
        ("ConvTranspose", [2, 8, 6, 5], [8, 17, 3, 3], {"strides": [2, 3], "group": 2}),
        ("ConvTranspose", [1, 4, 9], [4, 3, 3], {"strides": [2], "pads": [3, 2]}),
        ("MatMul", ["n", 3, 21], [21, 35], {}),
        ("MatMul", [2, 1, 5, 7], [3, 7, 9], {}),
        ("MaxPool", [1, 9, 7, 8, 9], None, {"kernel_shape": [2, 3, 2], "strides": [2, 2, 2]}),
        (
            "MaxPool",
            [1, 9, 8, 8],
            None,
            {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1},
        ),
        ("AveragePool", [2, 5, 9], None, {"kernel_shape": [4], "pads": [1, 2]}),
        (
            "AveragePool",
            [2, 5, 9],
            None,
            {"kernel_shape": [3], "pads": [2, 1], "count_include_pad": 1},
        ),
    ],
)
def test_an_operator_is_placed_and_right(op, x, weights, attributes):
    constants = {"w": rand(*weights)} if weights else {}
    model = build([node(op, ["x", *constants], "y", **attributes)], {"x": x}, "y", **constants)
    assert placed(check(model, flags=ONEDNN))


@pytest.mark.parametrize("name", ["mnist", "ppocr_rec", "silero_vad", "squeezenet_fp16", "yunet"])
def test_a_trained_model_matches_at_every_shape(name):
    case = Case.load(shared_data("models", name))
    converted, oracle = convert(case.model, *ONEDNN), Reference(case.model)
    assert placed(converted)
    player = Player(converted.model, threads=2)
    for label in case.labels:
        feeds = case.feeds(label)
        assert_close(player.run(feeds), oracle.run(feeds), case.tolerance, case.absolute, label)


def u_net():
    same, halving = {"pads": [1] * 6}, {"kernel_shape": [2] * 3, "strides": [2] * 3}
    nodes = [
        node("Conv", "x first", "a", **same),
        node("InstanceNormalization", "a scale bias", "b"),
        node("LeakyRelu", "b", "skip"),
        node("MaxPool", "skip", "c", **halving),
        node("Conv", "c middle", "d", **same),
        node("ConvTranspose", "d up", "e", **halving),
        node("Concat", "skip e", "f", axis=1),
        node("Conv", "f last", "y", **same),
    ]
    weights = {
        "first": rand(16, 1, 3, 3, 3),
        "middle": rand(32, 16, 3, 3, 3),
        "up": rand(32, 16, 2, 2, 2),
        "last": rand(8, 32, 3, 3, 3),
    }
    return build(nodes, {"x": [1, 1, 32, 36, 36]}, "y", scale=rand(16), bias=rand(16), **weights)


@pytest.mark.parametrize("with_plugin", [True, False])
@pytest.mark.parametrize("backend", ["auto", "onednn"])
def test_a_u_net_plays_with_the_plugin_and_without(backend, with_plugin, tmp_path):
    if with_plugin and not (build_folder() / "lib" / PLUGIN).exists():
        pytest.skip("this build has no oneDNN")
    shutil.copytree(build_folder() / "lib", tmp_path / "lib", ignore=shutil.ignore_patterns("*.a"))
    (tmp_path / "bin").mkdir()
    tool = shutil.copy(build_folder() / "bin" / "nnplay", tmp_path / "bin")
    if not with_plugin:
        (tmp_path / "lib" / PLUGIN).unlink(missing_ok=True)

    def output_of(*words):
        environment = preferring_libraries_in(tmp_path / "lib")
        return subprocess.check_output([tool, *words], cwd=tmp_path, env=environment)

    model, x = u_net(), rand(1, 1, 32, 36, 36)
    converted = convert(model, "--backend", backend)
    np.save(tmp_path / "x.npy", x)
    output_of("run", converted.path, "--input", "x.npy")
    assert_close(np.load(tmp_path / "output_0.npy"), reference(model, {"x": x})["y"])

    steps = json.loads(output_of("inspect", converted.path, "--json"))["steps"]
    ran_there = [step["kind"] for step in steps if step["runs_on"] == "onednn"]
    assert ran_there == (placed(converted) if with_plugin else [])
    assert len(placed(converted)) == (1 if backend == "auto" else 5)
