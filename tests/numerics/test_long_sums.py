"""Sums of many terms do not drift, and means that are exact on paper are exact."""

import numpy as np
import pytest

from harness import build, node, rand
from numerics.engines import assert_each


def single(op, x, extra="", opset=21, constants=None, **attributes):
    return build(
        [node(op, f"x {extra}", "y", **attributes)], {"x": x}, "y", opset, **constants or {}
    )


@pytest.mark.parametrize("shape", [(1, 1, 720, 1280), (1, 3, 300000), (1, 70, 5, 60, 61)])
def test_the_average_of_a_large_window_of_integers_is_the_true_quotient(shape, tmp_path):
    x = rand(*shape, dtype=np.uint8, low=200, high=255).astype(np.float32)
    window = [*shape[2:-1], shape[-1] - 1]
    axes = tuple(range(2, x.ndim))
    means = [part.mean(axes, "d", keepdims=True) for part in (x[..., :-1], x[..., 1:])]
    model = single("AveragePool", x, kernel_shape=window)
    assert_each(model, {"x": x}, np.concatenate(means, -1), tmp_path)


def test_a_small_average_or_mean_of_integers_is_the_true_quotient(tmp_path):
    x = np.arange(256, dtype=np.float32).reshape(1, 256, 1, 1).repeat(7, 2).repeat(7, 3)
    x[:, :, 0, 0] += 49
    expected = np.arange(1, 257).reshape(1, 256, 1, 1)
    assert_each(single("AveragePool", x, kernel_shape=[7, 7]), {"x": x}, expected, tmp_path)
    assert_each(single("GlobalAveragePool", x), {"x": x}, expected, tmp_path)


def test_lp_pooling_does_not_drift():
    x = np.full((1, 2, 1000, 1001), 0.1, np.float32)
    assert_each(single("LpPool", x, kernel_shape=[1000, 1000]), {"x": x}, 100, rtol=3e-6)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((5, 768), [1]),
        ((777, 33), [0]),
        ((2, 1500001), [1]),
        ((700001, 3), [0]),
        ((9, 4, 99), [0, 2]),
    ],
)
def test_the_mean_of_equal_values_is_that_value(shape, axes, tmp_path):
    values = rand(*(1 if axis in axes else n for axis, n in enumerate(shape)), high=2000)
    x = np.broadcast_to(values, shape).copy()
    model = single("ReduceMean", x, "axes", constants={"axes": axes})
    assert_each(model, {"x": x}, values, tmp_path)


def test_a_mean_that_is_merely_near_its_first_value_is_kept(tmp_path):
    x = np.array([[65536] * 31 + [65568]], np.float32)
    assert_each(single("ReduceMean", x), {"x": x}, 65537, tmp_path)


@pytest.mark.parametrize(
    ("op", "attributes", "parameters"),
    [
        ("LayerNormalization", {}, 301),
        ("InstanceNormalization", {}, 4),
        ("GroupNormalization", {"num_groups": 2}, 4),
    ],
)
def test_a_constant_image_normalises_to_its_bias(op, attributes, parameters, tmp_path):
    x = np.full((1, 4, 700, 301), 1234.56, np.float32)
    constants = {"s": rand(parameters), "b": np.full(parameters, 0.5, np.float32)}
    model = single(op, x, "s b", constants=constants, epsilon=1e-12, **attributes)
    assert_each(model, {"x": x}, 0.5, tmp_path)


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
def test_softmax_of_millions(op, tmp_path):
    x = np.full((1, 4000001), -1, np.float32)
    x[0, 0] = 0
    powers = np.exp(x.astype("d"))
    expected = powers / powers.sum()
    expected = expected if op == "Softmax" else np.log(expected)
    assert_each(single(op, x), {"x": x}, expected, tmp_path, rtol=3e-6)


def test_a_running_sum_of_millions(tmp_path):
    x = np.full(2000000, 0.1, np.float32)
    model = single("CumSum", x, "axis", constants={"axis": 0})
    assert_each(model, {"x": x}, np.cumsum(x, dtype="d"), tmp_path, rtol=2e-7)


@pytest.mark.parametrize("queries", [1, 5])
def test_attention_over_a_million_equal_values_gives_that_value(queries, tmp_path):
    keys = 1000003
    feeds = {
        "q": np.zeros((1, 1, queries, 1), np.float32),
        "k": np.zeros((1, 1, keys, 1), np.float32),
        "v": np.full((1, 1, keys, 3), 0.1, np.float32),
    }
    model = build([node("Attention", "q k v", "y")], feeds, "y", opset=23)
    assert_each(model, feeds, 0.1, tmp_path, rtol=1e-4)
