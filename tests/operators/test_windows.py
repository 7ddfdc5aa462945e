"""Convolution, pooling and their transposes, under every convention for padding and rounding."""

import numpy as np
import pytest
from specification import by_specification

from harness import NnplayError, build, check, node, rand, refusal


def images(channels, *sizes):
    return [{"x": rand(1 + i % 2, channels, *size)} for i, size in enumerate(sizes)]


def layer(op, channels, axes, outputs="y", /, dtype=np.float32, constants=None, **attributes):
    """One operator on an image of any batch and size."""
    constants = constants or {}
    shape = ["n", channels, *(f"d{i}" for i in range(axes))]
    nodes = [node(op, ["x", *constants], outputs, **attributes)]
    return build(nodes, {"x": (dtype, shape)}, outputs, **constants)


def test_conv_with_asymmetric_pads():
    model = layer(
        "Conv", 3, 2, constants={"w": rand(5, 3, 3, 2)}, pads=[0, 3, 2, 1], strides=[2, 1]
    )
    check(model, *images(3, (6, 5), (1, 2)))


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER"])
def test_same_conv_with_dilation_and_stride_at_any_size(auto_pad):
    window = {"auto_pad": auto_pad, "strides": [2, 3], "dilations": [3, 1]}
    model = layer("Conv", 2, 2, constants={"w": rand(3, 2, 2, 4)}, **window)

    def explicit(feed):
        size = np.array(feed["x"].shape[2:])
        total = np.maximum((-(-size // [2, 3]) - 1) * [2, 3] + 4 - size, 0)
        small, large = (total // 2).tolist(), (total - total // 2).tolist()
        pads = small + large if auto_pad == "SAME_UPPER" else large + small
        twin = layer(
            "Conv",
            2,
            2,
            constants={"w": rand(3, 2, 2, 4)},
            **{**window, "auto_pad": "NOTSET"},
            pads=pads,
        )
        twin.graph.initializer[0].CopyFrom(model.graph.initializer[0])
        return by_specification(twin)(feed)

    check(model, *images(2, (7, 9), (8, 10), (1, 2)), expected=explicit)


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER"])
def test_same_pooling_at_any_size(op, auto_pad):
    model = layer(op, 3, 2, kernel_shape=[3, 2], strides=[2, 1], auto_pad=auto_pad)
    check(model, *images(3, (6, 5), (7, 4)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("include", "size", "expected"),
    [
        (0, 4, [1.5, 3, 4]),
        (1, 4, [1, 3, 2]),  # the last window has a tap on padding, and one beyond it
        (1, 5, [1, 3, 3]),
    ],
)
def test_ceil_mode_divides_by_taps_within_the_padding(dtype, include, size, expected):
    window = {"kernel_shape": [3], "strides": [2], "pads": [1, 1], "ceil_mode": 1}
    model = layer("AveragePool", 1, 1, dtype=dtype, count_include_pad=include, **window)
    x = np.arange(1, size + 1, dtype=dtype).reshape(1, 1, -1)
    check(model, {"x": x}, expected={"y": np.array([[expected]], dtype)})


def test_ceil_mode_drops_a_window_that_starts_in_the_padding():
    model = layer("MaxPool", 2, 1, kernel_shape=[2], strides=[2], pads=[1, 1], ceil_mode=1)
    converted = check(model, *images(2, (5,), (6,)))
    assert converted.run({"x": rand(1, 2, 5)})["y"].shape == (1, 2, 3)


@pytest.mark.parametrize(("dtype", "axes"), [(np.float64, 2), (np.float32, 4)])
def test_double_and_four_dimensional_windows(dtype, axes):
    x = rand(2, 2, *[4] * axes, dtype=dtype)
    w = rand(2, 2, *[2] * axes, dtype=dtype)
    taps = list(np.ndindex(*w.shape[2:]))
    views = [x[(..., *(slice(t, t + 3) for t in tap))] for tap in taps]
    y = sum(
        np.einsum("nc...,mc->nm...", v, w[(..., *tap)]) for v, tap in zip(views, taps, strict=True)
    )
    tolerance = 1e-12 if dtype == np.float64 else 1e-5
    for op, extra, answer in [
        ("Conv", {"constants": {"w": w}}, y),
        ("MaxPool", {}, np.max(views, 0)),
        ("AveragePool", {}, np.mean(views, 0)),
    ]:
        model = layer(op, 2, axes, dtype=dtype, kernel_shape=[2] * axes, **extra)
        check(model, {"x": x}, expected={"y": answer}, tolerance=tolerance)


@pytest.mark.parametrize(
    ("weights", "attributes"),
    [
        ((4, 3, 2, 2), {"strides": [2, 2]}),
        ((4, 3, 3, 3), {"dilations": [2, 1], "pads": [4, 1, 0, 2]}),
        ((4, 16, 3, 4), {"strides": [2, 2], "pads": [1, 1, 1, 1], "output_padding": [1, 0]}),
        ((4, 3, 1, 5), {"strides": [1, 2], "pads": [0, 2, 0, 2], "group": 2}),
        ((4, 1, 4, 3), {"strides": [2, 3], "group": 4, "pads": [3, 0, 1, 2]}),
        ((4, 16, 1, 2), {"strides": [2, 3], "output_padding": [1, 2]}),
        ((4, 2, 3, 3), {"strides": [4, 3], "dilations": [2, 2], "pads": [1, 4, 2, 0], "group": 2}),
        ((4, 5, 16), {"strides": [8], "pads": [4, 4]}),
        ((4, 17, 11), {"strides": [5], "pads": [3, 3]}),
        ((4, 2, 2, 3, 2), {"strides": [2, 1, 3]}),
        ((4, 2, 3, 4), {"strides": [2, 3], "auto_pad": "SAME_UPPER"}),
        ((4, 2, 3, 4), {"strides": [2, 3], "auto_pad": "SAME_LOWER", "dilations": [2, 1]}),
        ((4, 2, 7, 7), {"strides": [2, 2], "output_shape": [8, 9]}),
        ((4, 2, 7, 7), {"strides": [2, 2], "output_shape": [8, 9], "auto_pad": "SAME_UPPER"}),
    ],
    ids=str,
)
def test_conv_transpose(weights, attributes):
    axes = len(weights) - 2
    constants = {"w": rand(*weights), "b": rand(weights[1] * attributes.get("group", 1))}
    model = layer("ConvTranspose", 4, axes, constants=constants, **attributes)
    check(model, *images(4, (4, 5, 2)[:axes], (3, 4, 3)[:axes]))


def test_conv_transpose_of_stride_one_is_one_convolution_with_its_activation():
    nodes = [node("ConvTranspose", "x w", "t", pads=[1] * 4), node("Relu", "t", "y")]
    kinds = check(build(nodes, {"x": [1, 4, 5, 5]}, "y", w=rand(4, 8, 3, 3))).kinds
    assert [kind for kind in kinds if kind != "copy"] == ["conv"]


def test_conv_transpose_refuses_a_stride_of_zero():
    model = layer("ConvTranspose", 1, 1, constants={"w": rand(1, 1, 2)}, strides=[1])
    model.graph.node[0].attribute[0].ints[0] = 0
    assert "must be positive" in refusal(model)


@pytest.mark.parametrize("storage_order", [0, 1])
@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int8])
def test_max_pool_indices_name_the_first_maximum_and_never_padding(storage_order, dtype):
    window = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 1, 1, 0]}
    model = layer("MaxPool", 3, 2, "y i", dtype=dtype, storage_order=storage_order, **window)
    check(model, {"x": rand(2, 3, 5, 4, dtype=np.uint8, low=1, high=4).astype(dtype)})
    if dtype == np.uint8:
        places = check(model, {"x": rand(1, 3, 1, 1, dtype=dtype, low=1)}).run(
            {"x": np.zeros((1, 3, 1, 1), dtype)}
        )
        assert places["i"].ravel().tolist() == [0, 1, 2]


def test_max_unpool_undoes_max_pool_and_checks_its_indices():
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    unpool = node("MaxUnpool", "p i", "y", **window)
    model = build([node("MaxPool", "x", "p i", **window), unpool], {"x": ["n", 3, "h", "w"]}, "y")
    check(model, *images(3, (4, 6), (2, 2)))
    feed = {"p": rand(1, 1, 1, 1), "i": np.full((1, 1, 1, 1), 3)}
    converted = check(build([unpool], feed, "y"), feed)
    with pytest.raises(NnplayError):
        converted.run({**feed, "i": feed["i"] + 1})


@pytest.mark.parametrize("pads", [0, 1])
def test_max_unpool_numbers_the_places_of_its_output_shape(pads):
    window = {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [pads] * 4}
    nodes = [
        node("MaxPool", "x", "p i", **window),
        node("Shape", "x", "shape"),
        node("MaxUnpool", "p i shape", "y", **window),
    ]
    check(build(nodes, {"x": ["n", 3, "h", "w"]}, "y"), *images(3, (5, 5), (4, 7)))


def test_col2im_adds_overlapping_blocks():
    nodes = [
        node("Col2Im", "x image block", "y", strides=[2, 1], dilations=[1, 2], pads=[1, 0, 0, 1])
    ]
    check(build(nodes, {"x": ["n", 12, 8]}, "y", image=[5, 5], block=[3, 2]))


def test_deform_conv_with_groups_strides_and_a_mask():
    attributes = {"group": 2, "offset_group": 2, "strides": [2, 1], "pads": [1, 0, 1, 0]}
    feed = {"x": rand(2, 4, 5, 4), "offset": 2 * rand(2, 24, 3, 3), "mask": rand(2, 12, 3, 3)}
    nodes = [node("DeformConv", "x w offset b mask", "y", **attributes)]
    check(build(nodes, feed, "y", w=rand(6, 2, 3, 2), b=rand(6)), feed)
