"""The fused layers of com.microsoft, against ONNX Runtime, which defines them."""

import numpy as np
import pytest

from harness import build, check, node, rand, refusal


def microsoft(op, inputs, outputs, **attributes):
    return node(op, inputs, outputs, domain="com.microsoft", **attributes)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Relu", None),
        ("Tanh", None),
        ("Sigmoid", None),
        ("LeakyRelu", [0.2]),
        ("Clip", [-0.5, 1.0]),
        ("HardSigmoid", [0.3, 0.4]),
    ],
)
def test_fused_conv_adds_its_residual_before_the_activation(activation, parameters):
    layer = microsoft(
        "FusedConv",
        "x w b z",
        "y",
        pads=[1] * 4,
        activation=activation,
        activation_params=parameters,
    )
    inputs = {"x": ["n", 3, "h", 5], "z": ["n", 4, "h", 5]}
    check(build([layer], inputs, "y", w=rand(4, 3, 3, 3), b=rand(4)))


def test_an_unknown_activation_is_refused_by_name():
    layer = microsoft("FusedConv", "x w", "y", activation="Wobble")
    assert '"Wobble"' in refusal(build([layer], {"x": [1, 3, 4, 4]}, "y", w=rand(4, 3, 1, 1)))


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Relu", {}),
        ("Softplus", {}),
        ("Softsign", {}),
        ("Elu", {"alpha": 0.7}),
        ("ThresholdedRelu", {"alpha": 0.3}),
        ("Selu", {"alpha": 1.5, "gamma": 1.2}),
        ("ScaledTanh", {"alpha": 1.5, "beta": 0.6}),
        ("ParametricSoftplus", {"alpha": 1.5, "beta": 0.6}),
    ],
)
def test_fused_gemm(activation, parameters):
    attributes = {f"activation_{name}": value for name, value in parameters.items()}
    layer = microsoft(
        "FusedGemm", "x w b", "y", transB=1, alpha=0.5, activation=activation, **attributes
    )
    check(build([layer], {"x": ["n", 7]}, "y", w=rand(5, 7), b=rand(5)))


@pytest.mark.parametrize(
    ("a", "b", "flags"),
    [
        ([2, 3, 4], [4, 5], ""),
        ([2, 4, 3], [2, 5, 4], "transA transB"),
        ([3, 2, 6, 4], [4, 2, 6, 5], "transBatchA transBatchB"),
        ([4, 2, 6, 3], [5, 2, 6, 4], "transBatchA transA transBatchB transB"),
        ([4], [5, 4], "transA transB"),
    ],
)
def test_fused_matmul_transposes(a, b, flags):
    layer = microsoft("FusedMatMul", "a b", "y", alpha=0.25, **dict.fromkeys(flags.split(), 1))
    check(build([layer], {"a": a, "b": b}, "y"))


@pytest.mark.parametrize(
    ("op", "inputs"),
    [
        ("Gelu", "x"),
        ("BiasGelu", "x b"),
        ("FastGelu", "x"),
        ("FastGelu", "x b"),
        ("QuickGelu", "x"),
    ],
)
def test_the_gelu_family(op, inputs):
    model = build([microsoft(op, inputs, "y")], {"x": ["n", 33]}, "y", b=rand(33))
    # Tight enough to tell the exact function from its approximations.
    check(model, {"x": 3 * rand(4, 33)}, tolerance=1e-5)


@pytest.mark.parametrize(
    ("op", "inputs", "skip"),
    [
        ("SkipLayerNormalization", "x skip s", ["n", "t", 8]),
        ("SkipLayerNormalization", "x skip s b c", ["t", 8]),
        ("SkipSimplifiedLayerNormalization", "x skip s", ["n", "t", 8]),
        ("SkipSimplifiedLayerNormalization", "x skip s c", [1, "t", 8]),
    ],
)
def test_skip_norms_also_give_their_sum(op, inputs, skip):
    layer = microsoft(op, inputs, ["y", "", "", "sum"], epsilon=0.01)
    constants = {name: rand(8) for name in "sbc"}
    check(build([layer], {"x": ["n", "t", 8], "skip": skip}, "y sum", **constants))


def test_skip_norm_gives_its_statistics():
    feed = {"x": rand(2, 3, 8), "skip": rand(2, 3, 8)}
    layer = microsoft("SkipLayerNormalization", "x skip s", "y mean inverse")
    total = feed["x"] + feed["skip"]
    expected = {"mean": total.mean(2, keepdims=True), "inverse": 1 / total.std(2, keepdims=True)}
    check(build([layer], feed, "mean inverse", s=rand(8)), feed, expected=expected)


@pytest.mark.parametrize(
    "inputs",
    [
        ["ids", "", "words", "places", "", "s", "b"],
        ["ids", "kinds", "words", "places", "segments", "s", "b", "mask"],
        ["ids", "kinds", "words", "places", "segments", "s", "b", "mask", "positions"],
    ],
)
def test_embed_layer_norm(inputs):
    def feed(n, t):
        values = {
            "ids": rand(n, t, dtype=np.int32),
            "kinds": rand(n, t, dtype=np.int32, high=2),
            "mask": (np.arange(t) <= np.arange(n)[:, None]).astype(np.int32),
            "positions": rand(n, t, dtype=np.int32, high=7),
        }
        return {name: value for name, value in values.items() if name in inputs}

    tables = {"words": rand(10, 8), "places": rand(7, 8), "segments": rand(2, 8)}
    layer = microsoft("EmbedLayerNormalization", inputs, "y lengths sum")
    ports = dict.fromkeys(feed(1, 1), (np.int32, ["n", "t"]))
    model = build([layer], ports, "y lengths sum", s=rand(8), b=rand(8), **tables)
    check(model, feed(3, 4), feed(1, 7))
