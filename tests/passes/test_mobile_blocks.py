"""The rewrites for mobile networks: fused blocks, gates, channel shuffles and multipliers."""

import pytest

from harness import build, check, convert, node, rand


def depthwise(x, y, channels, taps=3, stride=1, **attributes):
    """A node whose weights and bias are named after its output, and those constants."""
    attributes = {"pads": [taps // 2] * 4, "strides": [stride] * 2, **attributes}
    constants = {f"{y}_w": rand(channels, 1, taps, taps), f"{y}_b": rand(channels)}
    return node("Conv", [x, *constants], y, group=channels, **attributes), constants


def pointwise(x, y, channels, outputs, **attributes):
    constants = {f"{y}_w": rand(outputs, channels, 1, 1) / channels**0.5, f"{y}_b": rand(outputs)}
    return node("Conv", [x, *constants], y, **attributes), constants


def network(layers, inputs, outputs="y"):
    """A model from nodes, and from pairs of a node and its constants."""
    pairs = [layer if isinstance(layer, tuple) else (layer, {}) for layer in layers]
    constants = {name: value for _, named in pairs for name, value in named.items()}
    return build([each for each, _ in pairs], inputs, outputs, **constants)


def rewrites(converted, name):
    return converted.summary["rewrites"].get(name, 0)


# ---- Pointwise, then depthwise ----


def block(channels=40, between="Relu", **window):
    return [
        pointwise("x", "wide", 6, channels),
        node(between, "wide", "active"),
        depthwise("active", "filtered", channels, **window),
        node("Softplus", "filtered", "y"),
    ]


@pytest.mark.parametrize(
    ("channels", "size", "between", "window"),
    [
        (40, (14, 14), "Relu", {}),
        (13, (9, 11), "HardSwish", {}),
        (116, (28, 28), "LeakyRelu", {"stride": 2}),
        (58, (61, 75), "Tanh", {"taps": 5}),
        (100, (90, 64), "Relu", {"taps": 5, "stride": 2, "pads": [1, 1, 2, 2]}),
        (24, (70, 30), "Relu", {"dilations": [3, 2]}),
        (24, (70, 30), "Relu", {"stride": 5}),
        (16, (40, 40), "Relu", {"pads": [6, 4, 5, 7]}),
    ],
)
def test_a_pointwise_and_a_depthwise_layer_are_one_step(channels, size, between, window):
    converted = check(network(block(channels, between, **window), {"x": [1, 6, *size]}))
    assert converted.kinds.count("chain") == 1
    assert "conv" not in converted.kinds


def test_a_block_takes_any_batch_and_size():
    shapes = [(1, 6, 40, 56), (3, 6, 7, 7), (2, 6, 1, 1), (1, 6, 2, 300), (5, 6, 31, 3)]
    model = network(block(), {"x": ["n", 6, "h", "w"]})
    assert "chain" in check(model, *({"x": rand(*shape)} for shape in shapes)).kinds


def test_a_block_adds_a_residual():
    layers = [
        depthwise("x", "first", 24),
        pointwise("first", "wide", 24, 24),
        depthwise("wide", "filtered", 24),
        node("Add", "filtered first", "y"),
    ]
    kinds = check(network(layers, {"x": [2, 24, 30, 30]})).kinds
    assert "chain" in kinds
    assert "map" not in kinds


def test_an_image_that_is_needed_elsewhere_is_made_whole():
    model = network(block(), {"x": [1, 6, 14, 14]}, "y active")
    assert "chain" not in check(model).kinds


@pytest.mark.parametrize(
    "window", [{"strides": [2, 2]}, {"pads": [1, 0, 0, 0]}, {"pads": [0, 0, 0, 1]}]
)
def test_a_layer_that_moves_pixels_begins_no_block(window):
    layers = [pointwise("x", "wide", 6, 40, **window), *block()[1:]]
    assert "chain" not in check(network(layers, {"x": [1, 6, 20, 20]})).kinds


def test_a_layer_with_a_residual_begins_no_block():
    layers = [
        pointwise("x", "wide", 24, 24),
        node("Add", "wide x", "sum"),
        depthwise("sum", "y", 24),
    ]
    assert "chain" not in check(network(layers, {"x": [1, 24, 14, 14]})).kinds


def test_an_unoptimised_program_has_no_block():
    model = network(block(), {"x": [1, 6, 14, 14]})
    assert "chain" not in convert(model, "--optimize", "none").kinds


# ---- Squeeze and excite ----


def gated(outputs="y", size=(12, 12), gate=(3, 20, 1, 1), squash="Sigmoid", **window):
    layers = [
        node(squash, "gate", "share"),
        node("Mul", "share x", "gated"),
        pointwise("gated", "narrow", 20, 6, **window),
        node("Add", "narrow shift", "sum"),
        node("Relu", "sum", "y"),
    ]
    inputs = {"x": [3, 20, *size], "gate": list(gate), "shift": [3, 6, 1, 1]}
    return network(layers, inputs, outputs)


@pytest.mark.parametrize("gate", [(3, 20, 1, 1), (1, 20, 1, 1), (3, 1, 1, 1)])
def test_a_gate_scales_the_weights_for_each_image(gate):
    assert rewrites(check(gated(gate=gate)), "scale_weights") == 1


def test_a_squeeze_and_excite_block_takes_any_batch_and_size():
    layers = [
        node("GlobalAveragePool", "x", "mean"),
        node("Sigmoid", "mean", "gate"),
        node("Mul", "x gate", "gated"),
        pointwise("gated", "y", 20, 6),
    ]
    model = network(layers, {"x": ["n", 20, "h", "w"]})
    feeds = [{"x": rand(*shape)} for shape in [(1, 20, 9, 9), (4, 20, 1, 5), (2, 20, 30, 1)]]
    assert rewrites(check(model, *feeds), "scale_weights") == 1


@pytest.mark.parametrize(
    "change",
    [
        {"size": (3, 3)},
        {"gate": (3, 20, 12, 1)},
        {"outputs": "y gated"},
        {"strides": [1, 2]},
        {"squash": "Exp"},
    ],
)
def test_a_gate_stays_on_the_image(change):
    assert rewrites(check(gated(**change)), "scale_weights") == 0


# ---- Channel shuffles ----


def shuffle(x, y, channels, groups=2, perm=(0, 2, 1, 3, 4)):
    return [
        (node("Reshape", [x, f"{y}_split"], f"{y}_1"), {f"{y}_split": [0, groups, -1, 8, 8]}),
        node("Transpose", f"{y}_1", f"{y}_2", perm=perm),
        (node("Reshape", [f"{y}_2", f"{y}_merge"], y), {f"{y}_merge": [0, channels, 8, 8]}),
    ]


def shuffle_stage(units, half):
    """The units of a ShuffleNetV2, from "x" to "out", which is then halved in size."""
    layers = [pointwise("x", "in0", 4, 2 * half), node("Relu", "in0", "s0")]
    for i in range(units):
        layers += [
            node("Split", f"s{i}", f"left{i} right{i}", axis=1, num_outputs=2),
            pointwise(f"right{i}", f"mixed{i}", half, half),
            node("Tanh", f"mixed{i}", f"new{i}"),
            node("Concat", f"left{i} new{i}", f"both{i}", axis=1),
            *shuffle(f"both{i}", f"s{i + 1}" if i + 1 < units else "out", 2 * half),
        ]
    return [
        *layers,
        depthwise("out", "small", 2 * half, stride=2),
        pointwise("small", "y", 2 * half, 5),
        pointwise("out", "z", 2 * half, 3),
    ]


@pytest.mark.parametrize("half", [11, 16])
def test_shuffles_become_the_order_of_weights(half):
    converted = check(network(shuffle_stage(5, half), {"x": ["n", 4, 8, 8]}, "y z"))
    assert rewrites(converted, "fold_shuffles") == 5


def test_a_shuffle_of_three_groups_moves_no_data():
    layers = [
        pointwise("x", "wide", 1, 12),
        node("Tanh", "wide", "active"),
        *shuffle("active", "shuffled", 12, groups=3),
        pointwise("shuffled", "y", 12, 1),
    ]
    assert check(network(layers, {"x": [1, 1, 8, 8]})).kinds == ["conv", "conv"]


@pytest.mark.parametrize("seen", ["out", "small"])
def test_a_shuffle_whose_order_is_seen_stays(seen):
    model = network(shuffle_stage(2, 6), {"x": [1, 4, 8, 8]}, f"y z {seen}")
    assert rewrites(check(model), "fold_shuffles") == 0


def test_a_transpose_that_moves_pixels_is_no_shuffle():
    layers = [*shuffle("x", "moved", 12, perm=(0, 2, 1, 4, 3)), pointwise("moved", "y", 12, 4)]
    assert rewrites(check(network(layers, {"x": [1, 12, 8, 8]})), "fold_shuffles") == 0


def test_shared_weights_are_not_reordered():
    layers = [
        *shuffle("x", "shuffled", 12),
        pointwise("shuffled", "y", 12, 4),
        node("Conv", "x y_w", "z"),
    ]
    assert rewrites(check(network(layers, {"x": [1, 12, 8, 8]}, "y z")), "fold_shuffles") == 0


def test_padding_does_not_add_up_along_a_chain():
    grown = [depthwise(f"t{i}", f"t{i + 1}", 32, taps=2) for i in range(5)]
    last = depthwise("t5", "y", 32, taps=2, stride=4, pads=[0] * 4)
    check(network([*grown, last], {"t0": [1, 32, "h", "w"]}), {"t0": rand(1, 32, 1, 4000)})


# ---- Channel multipliers ----


@pytest.mark.parametrize(
    ("group_inputs", "multiplier", "count"), [(1, 2, 1), (1, 3, 1), (1, 16, 0), (2, 2, 0)]
)
def test_a_small_channel_multiplier_becomes_depthwise(group_inputs, multiplier, count):
    model = build(
        [node("Conv", "x w b", "y", group=5, pads=[1] * 4)],
        {"x": ["n", 5 * group_inputs, 9, "w"]},
        "y",
        w=rand(5 * multiplier, group_inputs, 3, 3),
        b=rand(5 * multiplier),
    )
    assert rewrites(check(model), "repeat_channels") == count
