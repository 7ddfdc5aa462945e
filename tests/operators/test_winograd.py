"""Convolutions that get Winograd's algorithm, and those that it must not."""

import re

import numpy as np
import pytest

from harness import build, check, convert, node, rand, run_tool


def layer(x, outputs, taps, **attributes):
    """Conv, a residual and Relu, on weights that keep the results near 1."""
    weights = rand(outputs, x[1], *taps) / np.float32(np.sqrt(x[1] * np.prod(taps)))
    nodes = [
        node("Conv", "x w b", "t", **attributes),
        node("Conv", "x v", "r", **attributes),
        node("Add", "t r", "s"),
        node("Relu", "s", "y"),
    ]
    return build(nodes, {"x": x}, "y", w=weights, v=weights[::-1].copy(), b=rand(outputs))


def profile(converted, *flags):
    arguments = [converted.path, "--seconds", 0.01, "--profile", *flags]
    return run_tool("nnplay-bench", *arguments, check=True).stdout


def uses_winograd(converted, *flags):
    return "winograd" in profile(converted, *flags)


@pytest.mark.parametrize(
    ("x", "outputs", "taps", "attributes"),
    [
        ([1, 64, 30, 29], 70, [3, 3], {"pads": [1, 1, 1, 1]}),
        ([2, 67, 7, 7], 96, [3, 3], {"pads": [0, 2, 1, 0]}),
        ([1, 32, 24, 24], 40, [5, 5], {"pads": [2, 2, 2, 2]}),
        ([1, 48, 24, 24], 48, [3, 5], {}),
        ([1, 128, 200], 128, [5], {"pads": [4, 0]}),
        ([1, 64, 40, 41], 64, [3, 3], {"dilations": [2, 3], "pads": [2, 3, 2, 3]}),
        ([1, 128, 500], 128, [11], {"dilations": [5], "pads": [25, 25]}),
        ([1, 96, 300, 1], 96, [7, 1], {}),
        ([1, 3, 150, 151], 64, [7, 7], {"strides": [2, 2], "pads": [3, 3, 3, 3]}),
        ([1, 64, 2000], 128, [8], {"strides": [2]}),
        ([1, 256, 7, 7], 256, [3, 3], {"pads": [1, 1, 1, 1]}),
        ([1, 32, 9, 13, 14], 32, [3, 3, 3], {"pads": [1, 1, 1, 1, 1, 1]}),
        ([2, 35, 2, 12, 12], 40, [3, 3, 3], {"pads": [2, 1, 0, 1, 1, 2]}),
        ([1, 72, 53, 6, 6], 33, [5, 3, 3], {"pads": [0, 1, 1, 3, 1, 1], "strides": [2, 1, 1]}),
        ([1, 48, 7, 12, 12], 48, [1, 3, 3], {"pads": [0, 1, 1, 0, 1, 1], "strides": [3, 1, 1]}),
    ],
)
def test_wide_layers_use_winograd_and_keep_their_digits(x, outputs, taps, attributes):
    assert uses_winograd(check(layer(x, outputs, taps, **attributes), tolerance=3e-5))


def test_a_dynamic_image_may_be_smaller_than_a_tile():
    model = layer(["n", 64, "h", "w"], 64, [3, 3], pads=[1, 1, 1, 1])
    sizes = [(1, 1, 1), (3, 2, 9), (1, 33, 18)]
    check(model, *({"x": rand(n, 64, h, w)} for n, h, w in sizes))


def test_a_dynamic_volume_may_have_any_number_of_planes():
    model = layer(["n", 24, "d", "h", "w"], 32, [3, 3, 3], pads=[1] * 6)
    sizes = [(1, 1, 1, 1), (3, 1, 20, 20), (2, 2, 13, 7), (1, 50, 3, 9)]
    check(model, *({"x": rand(n, 24, *rest)} for n, *rest in sizes))


def test_narrow_layers_and_tiny_images_stay_direct():
    assert not uses_winograd(check(layer([1, 1, 20, 20], 4, [3, 3])))
    assert not uses_winograd(check(layer([1, 256, 1, 1], 256, [3, 3], pads=[1] * 4)))


def test_a_dynamic_layer_gets_the_algorithm_that_suits_each_size():
    converted = convert(layer([1, 128, "h", "w"], 128, [3, 3], pads=[1] * 4))
    assert uses_winograd(converted, "--shape", "x=1x128x80x80")
    assert not uses_winograd(converted, "--shape", "x=1x128x1x2")


def stack_of(layers, shared):
    """A row of 3 x 3 layers, after a MatMul that has most of the weights."""
    weights = {f"w{i}": rand(64, 64, 3, 3) / 14 for i in range(1 if shared else layers)}
    nodes = [node("MatMul", "x m", "flat"), node("Reshape", "flat shape", "t0")]
    for i in range(layers):
        nodes.append(node("Conv", f"t{i} w{0 if shared else i}", f"c{i}", pads=[1] * 4))
        nodes.append(node("Tanh", f"c{i}", f"t{i + 1}"))
    constants = weights | {"m": rand(4, 64 * 30 * 30), "shape": [1, 64, 30, 30]}
    return build(nodes, {"x": [1, 4]}, f"t{layers}", **constants)


@pytest.mark.parametrize("shared", [False, True])
def test_transformed_filters_are_stored_once_and_within_a_budget(shared):
    model = stack_of(6, shared)
    converted = check(model)
    assert 1.5 < converted.path.stat().st_size / model.ByteSize() < 2.9
    # No word after the tile means that its filters are the file's.
    stored = len(re.findall(r"winograd \dx\d \(", profile(converted)))
    assert stored == 6 if shared else 0 < stored < 6


def test_folded_constants_count_against_that_budget():
    def stores_filters(rows):
        nodes = [
            node("Conv", "x w", "y", pads=[1] * 4),
            node("MatMul", "x2 m", "y2"),
            node("Add", "x3 other", "y3"),
        ]
        inputs = {"x": [1, 64, 20, 20], "x2": [1, 400], "x3": [rows, 1000]}
        constants = {"w": rand(64, 64, 3, 3) / 14, "m": rand(400, 400), "other": rand(rows, 1000)}
        converted = convert(build(nodes, inputs, "y y2 y3", **constants))
        return re.search(r"winograd \dx\d \(", profile(converted)) is not None

    assert stores_filters(1) and not stores_filters(400)


def test_optimising_for_size_does_not_grow_the_weights():
    model = layer([1, 64, 28, 28], 64, [3, 3])
    small = convert(model, "--optimize", "size")
    assert small.path.stat().st_size < 1.05 * model.ByteSize()
    assert not uses_winograd(small)
