"""The normalisation layers and the losses: older opsets, dynamic shapes and edges."""

import numpy as np
import pytest

from harness import build, check, node, rand, refusal

IMAGES = {"x": ["n", 6, "h", "w"]}


def images():
    return {"x": rand(2, 6, 5, 3)}, {"x": rand(1, 6, 2, 9) + 3}


def standardised(x, axes, epsilon=1e-5):
    x = x.astype(np.float64)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def batch_norm(outputs, shape, opset, **attributes):
    layer = node("BatchNormalization", "x s b m v", outputs, **attributes)
    parameters = {name: rand(*shape, low=0.5, high=2) for name in "sbmv"}
    return layer, parameters | {"opset": opset}


@pytest.mark.parametrize("opset", [7, 9, 15])
def test_batch_norm_folds_into_the_convolution_before_it(opset):
    layer, parameters = batch_norm("y", [4], opset)
    model = build(
        [node("Conv", "i w", "x"), layer],
        {"i": ["n", 6, 5, 3]},
        "y",
        w=rand(4, 6, 1, 1),
        **parameters,
    )
    assert [kind for kind in check(model).kinds if kind != "copy"] in (["conv"], ["matmul"])


def test_batch_norm_that_is_not_spatial_has_parameters_for_each_position():
    layer, parameters = batch_norm("y", [6, 5, 3], 7, spatial=0)
    check(build([layer], {"x": ["n", 6, 5, 3]}, "y", **parameters))


def test_batch_norm_takes_a_vector_as_one_channel():
    layer, parameters = batch_norm("y", [1], 15)
    check(build([layer], {"x": ["n"]}, "y", **parameters))


@pytest.mark.parametrize(
    ("opset", "outputs", "attributes"),
    [(9, "y mean var saved_mean saved_var", {}), (15, "y mean var", {"training_mode": 1})],
)
def test_batch_norm_in_training_uses_the_batch(opset, outputs, attributes):
    layer, p = batch_norm(outputs, [6], opset, momentum=0.75, **attributes)

    def expected(feed):
        x, axes = feed["x"], (0, 2, 3)
        y = standardised(x, axes) * p["s"][:, None, None] + p["b"][:, None, None]
        mean, var = 0.75 * p["m"] + 0.25 * x.mean(axes), 0.75 * p["v"] + 0.25 * x.var(axes)
        return {"y": y.astype(np.float32), "mean": mean, "var": var}

    check(build([layer], IMAGES, "y mean var", **p), *images(), expected=expected)


def test_layer_norm_is_one_step():
    layer = node("LayerNormalization", "x s b", "y")
    model = build([layer], {"x": ["n", "t", 19]}, "y", s=rand(19), b=rand(19))
    assert check(model, {"x": rand(2, 3, 19)}, {"x": rand(0, 3, 19)}).kinds == ["norm"]


@pytest.mark.parametrize("shape", [(5, 3), (3,), (5, 1), (), (6, 1, 3), (1, 1, 5, 3)])
def test_layer_norm_broadcasts_its_scale_and_bias(shape):
    s, b = rand(*shape), rand(3)
    model = build(
        [node("LayerNormalization", "x s b", "y", axis=2)], {"x": ["n", 6, 5, 3]}, "y", s=s, b=b
    )
    check(model, expected=lambda feed: {"y": (standardised(feed["x"], (2, 3)) * s + b).astype("f")})


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 2e-3), (np.float64, 1e-6)])
def test_layer_norm_gives_float32_statistics_for_any_type(dtype, tolerance):
    x, s = rand(4, 8, dtype=dtype), rand(8, dtype=dtype)
    model = build(
        [node("LayerNormalization", "x s", "y mean inverse")], {"x": x}, "y mean inverse", s=s
    )
    wide = x.astype(np.float64)
    expected = {
        "y": (standardised(x, 1) * s).astype(dtype),
        "mean": wide.mean(1, keepdims=True).astype("f"),
        "inverse": ((wide.var(1, keepdims=True) + 1e-5) ** -0.5).astype("f"),
    }
    check(model, {"x": x}, expected=expected, tolerance=tolerance)


@pytest.mark.parametrize(
    ("op", "opset", "outputs"),
    [("RMSNormalization", 23, "y"), ("SimplifiedLayerNormalization", 14, "y inverse")],
)
def test_root_mean_square_norms(op, opset, outputs):
    layer = node(op, "x s", outputs, epsilon=0.1, axis=-1)
    check(build([layer], {"x": ["n", "t", 9]}, outputs, opset=opset, s=rand(9)))


@pytest.mark.parametrize("opset", [7, 22])
def test_instance_norm_at_any_size(opset):
    layer = node("InstanceNormalization", "x s b", "y")
    check(build([layer], IMAGES, "y", opset=opset, s=rand(6), b=rand(6)), *images())


@pytest.mark.parametrize(("opset", "length"), [(18, 3), (18, 6), (21, 6)])
def test_group_norm_scales_groups_at_opset_18_and_channels_at_21(opset, length):
    s, b = rand(length), rand(length)

    def expected(feed):
        x = feed["x"]
        y = standardised(x.reshape(len(x), 3, -1), 2).reshape(x.shape)
        scale, bias = (np.repeat(each, 6 // length)[:, None, None] for each in (s, b))
        return {"y": (y * scale + bias).astype("f")}

    layer = node("GroupNormalization", "x s b", "y", num_groups=3)
    check(build([layer], IMAGES, "y", opset=opset, s=s, b=b), *images(), expected=expected)


def test_group_norm_refuses_groups_that_do_not_divide_the_channels():
    layer = node("GroupNormalization", "x s s", "y", num_groups=4)
    assert "6 channels do not divide into 4" in refusal(build([layer], IMAGES, "y", s=rand(6)))


@pytest.mark.parametrize("p", [1, 2])
def test_lp_norm_takes_magnitudes_and_leaves_zeros(p):
    x = rand(3, 4, 2)
    x[1] = 0
    check(
        build([node("LpNormalization", "x", "y", p=p, axis=1)], {"x": ["n", "c", 2]}, "y"), {"x": x}
    )


def test_mean_variance_norm_over_given_axes():
    model = build([node("MeanVarianceNormalization", "x", "y", axes=[1, -1])], IMAGES, "y")
    check(
        model,
        *images(),
        expected=lambda feed: {"y": standardised(feed["x"], (1, 3), 0).astype("f")},
    )


@pytest.mark.parametrize("size", [1, 4, 15])
def test_lrn_reaches_further_up_than_down(size):
    def expected(feed):
        x = feed["x"]
        reaches = [slice(max(0, c - (size - 1) // 2), c + size // 2 + 1) for c in range(6)]
        sums = np.stack([(x[:, reach] ** 2).sum(1) for reach in reaches], 1)
        return {"y": x / (2 + 0.5 / size * sums) ** 0.75}

    model = build([node("LRN", "x", "y", size=size, alpha=0.5, bias=2.0)], IMAGES, "y")
    check(model, *images(), expected=expected)


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_cross_entropy_at_any_size_with_ignored_labels(reduction):
    layer = node("SoftmaxCrossEntropyLoss", "x t w", "y", reduction=reduction, ignore_index=-100)
    model = build([layer], {"x": ["n", 5, "d"], "t": (np.int64, ["n", "d"])}, "y", w=rand(5) + 2)
    feeds = [
        {"x": rand(n, 5, d), "t": rand(n, d, dtype=np.int64, high=5)} for n, d in [(3, 4), (1, 7)]
    ]
    for feed in feeds:
        feed["t"][0, 1] = -100
    check(model, *feeds)


def test_an_ignored_label_hides_an_infinite_score():
    feed = {"x": np.float32([[-np.inf, -1], [-2, -3]]), "t": np.int32([7, 1])}
    model = build([node("NegativeLogLikelihoodLoss", "x t", "y", ignore_index=7)], feed, "y")
    check(model, feed, expected={"y": np.float32(3)})
