"""Spelled-out functions become one step, and those that only look like them do not."""

import math

import numpy as np
from rewriting import cases, converted, fired

CONSTANTS = {
    "zero": 0.0, "half": 0.5, "one": 1.0, "two": 2.0, "three": 3.0, "five": 5.0, "six": 6.0,
    "root2": math.sqrt(2), "cubic": 0.044715, "slope": math.sqrt(2 / math.pi), "eps": 0.01,
    "quarter": 0.25, "minus_half": -0.5, "last": [-1], "middle": [1], "both": [1, 2],
    "scale": (4,), "bias": (4,), "plane": (4, 4), "plane2": (4, 4), "w": (4, 4), "k": (5, 4, 1),
}  # fmt: skip


def on_cube(body):
    """All extents are equal, so a wrong axis still broadcasts."""
    return converted("float[4,4,4] x", body, **CONSTANTS)


GELU = "a = Div(x, {}) e = Erf(a) p = Add(e, one) q = Mul(x, p) y = Mul(q, {})"
HARD_SWISH = "a = Add(x, three) c = Clip(a, zero, six) p = Mul(x, c) y = Div(p, {})"


@cases(
    "body",
    silu="s = Sigmoid(x) y = Mul(s, x)",
    gelu=GELU.format("root2", "half"),
    gelu_tanh="""c = Pow(x, three) d = Mul(c, cubic) e = Add(x, d) f = Mul(e, slope) t = Tanh(f)
        p = Add(t, one) h = Mul(x, half) y = Mul(h, p)""",
    hard_swish=HARD_SWISH.format("six"),
    hard_sigmoid="a = Add(x, three) c = Clip(a, zero, six) y = Div(c, six)",
    clamp="a = Max(x, minus_half) y = Min(a, half)",
)
def test_a_layer_applies_a_spelled_out_activation(body):
    body = "m = MatMul(x, w) " + body.replace("(x", "(m").replace(" x)", " m)")
    assert on_cube(body).kinds == ["matmul"]


@cases(
    "body",
    gelu_with_another_slope=GELU.format("two", "half"),
    gelu_with_another_gain=GELU.format("root2", "quarter"),
    hard_swish_with_another_gain=HARD_SWISH.format("five"),
    gate_of_another_value="a = Abs(x) s = Sigmoid(a) y = Mul(s, x)",
    gate_with_a_vector="a = Mul(x, scale) s = Sigmoid(a) y = Mul(s, x)",
)
def test_a_near_activation_is_computed_as_written(body):
    assert fired(on_cube(body), "recognise_activations") == 0


def layer_norm(first="last", second="last", keep=1, power="two", top="c"):
    return f"""m = ReduceMean<keepdims={keep}>(x, {first}) c = Sub(x, m) s = Pow(c, {power})
        v = ReduceMean<keepdims={keep}>(s, {second}) e = Add(v, eps) d = Sqrt(e)
        n = Div({top}, d) """


def by_moments(factor):
    return f"""t = ReduceSum<keepdims=0>(x, last) m = Mul(t, {factor}) s = Mul(x, x)
        u = ReduceSum<keepdims=0>(s, last) q = Mul(u, {factor}) mm = Mul(m, m) v = Sub(q, mm)
        p = Max(zero, v) k1 = Unsqueeze(p, last) e = Add(k1, eps) d = Sqrt(e) r = Reciprocal(d)
        g = Mul(r, scale) k2 = Unsqueeze(m, last) c = Sub(x, k2) n = Mul(c, g) y = Add(n, bias)"""


@cases(
    "body",
    layer_norm=layer_norm() + "g = Mul(n, scale) y = Add(g, bias)",
    two_axes=layer_norm("both", "both") + "g = Mul(n, plane) y = Add(g, plane2)",
    moments=by_moments("quarter"),
    rms="""s = Mul(x, x) v = ReduceMean(s, last) e = Add(v, eps) r = Pow(e, minus_half)
        n = Mul(x, r) y = Mul(scale, n)""",
)
def test_a_spelled_out_norm_is_one_step(body):
    assert on_cube(body).kinds == ["norm"]


def test_a_norm_over_a_convolutions_channels_is_one_step():
    body = (
        "f = Conv(x, k) " + layer_norm("middle", "middle").replace("(x", "(f") + "y = Identity(n)"
    )
    assert [kind for kind in on_cube(body).kinds if kind != "copy"] == ["conv", "norm"]


@cases(
    "body",
    statistics_broadcast_along_another_axis=layer_norm(keep=0) + "y = Identity(n)",
    divides_the_uncentred=layer_norm(top="x") + "y = Identity(n)",
    outer_axis=layer_norm("middle", "middle") + "y = Identity(n)",
    sums_that_are_not_means=by_moments("eps"),
)
def test_a_near_norm_is_computed_as_written(body):
    assert fired(on_cube(body), "recognise_norms") == 0


def test_a_mean_over_other_axes_is_still_subtracted():
    assert "reduce" in on_cube(layer_norm(first="middle") + "y = Identity(n)").kinds


@cases(
    "body",
    norm_is_an_output=layer_norm() + "z = Identity(n) y = Mul(n, scale)",
    scale_varies_along_two_axes=layer_norm() + "y = Mul(n, plane)",
)
def test_a_norm_does_not_take_on(body):
    assert fired(on_cube(body), "fold_into_norm") == 0


def softmax(first="last", second="last", keep=1):
    return f"""m = ReduceMax(x, {first}) s = Sub(x, m) e = Exp(s)
        t = ReduceSum<keepdims={keep}>(e, {second}) """


@cases("end", plain="y = Div(e, t)", logarithm="l = Log(t) y = Sub(s, l)")
def test_a_spelled_out_softmax_is_one_step(end):
    assert on_cube(softmax() + end).kinds == ["softmax"]


@cases(
    "body",
    axes_differ=softmax(second="middle") + "y = Div(e, t)",
    sum_broadcasts_along_another_axis=softmax(keep=0) + "y = Div(e, t)",
    another_dividend=softmax() + "y = Div(s, t)",
)
def test_a_near_softmax_is_computed_as_written(body):
    assert fired(on_cube(body), "recognise_softmax") == 0


def one_hot(end, classes=range(5), **constants):
    """The indices run to 9, so some match no class."""
    body = "e = Equal(i, classes) h = Cast<to=1>(e) " + end
    constants = {"w": (5, 3), "b": (3,), "c": (20, 1)} | constants
    return converted("int64[n,20,1] i", body, classes=list(classes), **constants)


def test_a_product_with_a_one_hot_is_a_lookup_of_finished_rows():
    result = one_hot("t = MatMul(h, w) u = Add(t, b) y = Tanh(u)")
    assert result.kinds == ["map", "gather"]


def test_classes_in_another_order_are_multiplied():
    assert fired(one_hot("y = MatMul(h, w)", [0, 2, 1, 3, 4]), "gather_one_hot") == 0


def test_an_infinite_weight_spoils_every_row():
    weights = np.float32([[1, np.inf]] + [[1, 2]] * 4)
    assert fired(one_hot("y = MatMul(h, w)", w=weights), "gather_one_hot") == 0


@cases(
    "end",
    operand_varies_with_the_position="t = MatMul(h, w) y = Add(t, c)",
    rows_are_an_output="z = MatMul(h, w) y = Tanh(z)",
)
def test_a_table_does_not_take_on(end):
    assert fired(one_hot(end), "fold_into_table") == 0
