"""A NaN or an infinity reaches the outputs that depend on it, and no others."""

import numpy as np
import pytest

from harness import build, convert, node, rand, reference
from numerics.engines import assert_each, results

ONEDNN = ("--backend", "onednn")


def spoilt(*shape):
    x = rand(*shape)
    x.flat[[x.size // 7, x.size // 2, -1]] = np.nan, np.inf, -np.inf
    return x


@pytest.mark.parametrize("flags", [(), ONEDNN], ids=["auto", "onednn"])
@pytest.mark.parametrize(
    ("channels", "outputs", "groups", "taps"),
    [
        (1, 1, 1, 3),
        (3, 2, 1, 3),
        (3, 19, 1, 5),
        (37, 3, 1, 1),
        (3, 3, 3, 3),
        (21, 21, 21, 5),
        (6, 9, 3, 3),
    ],
)
def test_lanes_that_pad_a_convolution_leak_nothing(channels, outputs, groups, taps, flags):
    feeds = {"x": spoilt(1, channels, 13, 19)}
    conv = node("Conv", "x w", "y", group=groups, pads=[taps // 2] * 4)
    model = build([conv], feeds, "y", w=rand(outputs, channels // groups, taps, taps))
    assert_each(model, feeds, reference(model, feeds)["y"], atol=1e-4, flags=flags)


@pytest.mark.parametrize("columns", [1, 3, 9, 40])
def test_a_row_of_a_product_spoils_no_other(columns):
    x, w = spoilt(23, 37), rand(37, columns)
    model = build([node("MatMul", "x w", "y")], {"x": x}, "y", w=w)
    assert_each(model, {"x": x}, x.astype("d") @ w, atol=1e-5)


@pytest.mark.parametrize("channels", [1, 9])
def test_a_resized_pixel_that_falls_on_an_input_is_that_input(channels, tmp_path):
    x = spoilt(1, channels, 6, 17)
    resize = node(
        "Resize",
        ["x", "", "", "sizes"],
        "y",
        mode="linear",
        coordinate_transformation_mode="align_corners",
    )
    model = build([resize], {"x": x}, "y", sizes=[1, channels, 11, 33])
    for label, y in results(model, {"x": x}, tmp_path):
        np.testing.assert_array_equal(y[..., ::2, ::2], x, label)


@pytest.mark.parametrize("length", [3, 70])
def test_a_causal_query_sees_nothing_of_later_keys(length, tmp_path):
    feeds = {name: rand(1, 2, length, 20) for name in "qkv"}
    model = build([node("Attention", "q k v", "y", is_causal=1)], feeds, "y", opset=23)
    expected = reference(model, feeds)["y"]
    feeds["k"][0, 0, -1, 0] = feeds["v"][0, 1, -2, 17] = np.nan
    expected[0, 0, -1] = expected[0, 1, -2:, 17] = np.nan
    assert_each(model, feeds, expected, tmp_path, atol=1e-5)


ACTIVATIONS = {
    "Relu": [node("Relu", "t", "y")],
    "Clip": [node("Clip", "t low high", "y")],
    "LeakyRelu": [node("LeakyRelu", "t", "y")],
    "HardSwish": [node("HardSwish", "t", "y")],
    "Gelu": [node("Gelu", "t", "y")],
    "GeluTanh": [node("Gelu", "t", "y", approximate="tanh")],
    "Silu": [node("Sigmoid", "t", "s"), node("Mul", "t s", "y")],
    "Exp": [node("Exp", "t", "y")],
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_a_layer_that_auto_places_on_onednn_gives_the_native_answer(name):
    x = spoilt(1, 1, 34, 34, 66)
    x[0, 0, :4] = 0
    x[0, 0, 2, 5:20:4, 5] = 1e-6, 95, -95, 1e9
    w = np.sign(rand(16, 1, 3, 3, 3))
    nodes = [node("Conv", "x w", "t"), *ACTIVATIONS[name]]
    model = build(nodes, {"x": x}, "y", w=w, low=0.0, high=6.0)
    placed = convert(model)
    assert "onednn" in [step.backend for step in placed.model.steps]
    y, native = (
        each.run({"x": x})["y"] for each in (placed, convert(model, "--backend", "native"))
    )
    np.testing.assert_allclose(y, native, rtol=1e-5, atol=1e-5)
    # Each of these has at most one term.
    np.testing.assert_allclose(y[:, :, :2], native[:, :, :2], rtol=1e-6)


def test_a_maximum_on_onednn_keeps_nan_and_minus_infinity():
    x = spoilt(1, 16, 8, 8)
    x[0, 3] = -np.inf
    model = build([node("MaxPool", "x", "y", kernel_shape=[2, 2], strides=[2, 2])], {"x": x}, "y")
    assert_each(model, {"x": x}, x.reshape(1, 16, 4, 2, 4, 2).max((3, 5)), flags=ONEDNN)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_huge_odd_exponent_keeps_the_sign_of_its_base(dtype):
    x = np.array([-1, -1, -2, -0.5, -0.0, -0.0, -np.inf, 1, -3], dtype)
    n = np.array([2**60 + 1, 2**60, 2**60 + 1, 2**60 + 1, -(2**60) - 1, 3, -1, 2**60 + 1, 3])
    expected = np.array([-1, 1, -np.inf, -0.0, -np.inf, -0.0, -0.0, 1, -27], dtype)
    feed = {"x": x, "n": n}
    for label, y in results(build([node("Pow", "x n", "y")], feed, "y"), feed):
        assert y.tobytes() == expected.tobytes(), label
