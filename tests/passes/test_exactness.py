"""Rewrites that hold only in real numbers are not made where the model can tell.

Each answer is NumPy's, with every operator rounded to float32, and is judged element by element.
"""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from rewriting import cases, fired, graph

from harness import check, convert, kernel_sets, parse, rand

f32 = np.float32
BYTES = np.arange(256, dtype=f32)
# Rows whose sums are all the multiples of 7 and of 49 that bytes reach.
ROWS = np.repeat(BYTES[:, None], 7, axis=1)
CONSTANTS = {
    "zero": 0.0, "minus_zero": -0.0, "half": 0.5, "minus_half": -0.5, "one": 1.0, "three": 3.0,
    "four": 4.0, "six": 6.0, "seven": 7.0, "tenth": 0.1, "rounder": 1.5 * 2**23, "denormal": 1e-38,
    "tiny": 1e-30, "huge": 1e30, "small": 1e-9, "last": [-1], "ones": np.ones((7, 2), f32),
    "signs": f32([[1, 1], [-1, 1]] + [[0, 0]] * 5), "w": (7, 2), "b": (2,), "wide": (7, 16),
    "back": (16, 2), "pair": f32([1e-9, 1e-8]), "box": np.ones((1, 1, 7, 7), f32), "n49": 49.0,
}  # fmt: skip


def agrees(model, feeds, tolerance=0):
    """Converts the model, and checks each element against its own magnitude on every kernel set."""
    with np.errstate(all="ignore"):
        expected = ReferenceEvaluator(model).run(None, feeds)
    result = convert(model)
    for isa in kernel_sets():
        for got, wanted in zip(result.run(feeds, isa=isa).values(), expected, strict=True):
            np.testing.assert_allclose(got, wanted, tolerance, err_msg=isa, strict=True)
    return result


def on(x, body, tolerance=0, **constants):
    x = np.asarray(x, f32)
    shape = ",".join(map(str, x.shape))
    return agrees(graph(f"float[{shape}] x", body, **CONSTANTS | constants), {"x": x}, tolerance)


def rewrites(body, name, **constants):
    return fired(convert(graph("float[3,7] x", body, **CONSTANTS | constants)), name)


# ---- Quotients ----


@cases("end", returned="y = Identity(q)", cast="y = Cast<to=2>(q)", floor="y = Floor(q)")
def test_a_box_blur_keeps_a_flat_image(end):
    flat = np.broadcast_to(BYTES[:, None, None, None], (256, 1, 7, 7))
    on(flat, "s = Conv(x, box) q = Div(s, n49) " + end)


@cases(
    "weights, end, folds",
    hand_written=("ones", "Tanh", False),
    floored=("w", "Floor", False),
    smooth=("w", "Tanh", True),
)
def test_the_next_layer_takes_a_divisor_unless_the_model_can_tell(weights, end, folds):
    body = f"q = Div(x, n49) s = MatMul(q, {weights}) y = {end}(s)"
    assert rewrites(body, "fold_into_next_layer") == folds


def test_a_hand_written_filter_takes_a_power_of_two():
    assert fired(on(ROWS, "s = MatMul(x, ones) y = Div(s, four)"), "fold_scale_and_bias")


def test_integer_sums_are_divided():
    body = "s = MatMulInteger(x, k) f = Cast<to=1>(s) q = Div(f, d) y = Floor(q)"
    model = graph("uint8[256,41] x", body, k=np.ones((41, 2), np.int8), d=41.0)
    agrees(model, {"x": np.repeat(BYTES[:, None], 41, axis=1).astype(np.uint8)})


def test_a_requantised_tie_goes_to_even():
    body = """f = DequantizeLinear(x, one) v = DequantizeLinear(k, one) s = MatMul(f, v)
        y = QuantizeLinear(s, step)"""
    model = graph("uint8[256,41] x", body, k=np.ones((41, 2), np.int8), one=1.0, step=82.0)
    agrees(model, {"x": np.repeat(BYTES[:, None], 41, axis=1).astype(np.uint8)})


QUOTIENT = "s = MatMul(x, w) q = Div(s, seven) "
BRANCH = """m = ReduceSum<keepdims=0>(x) c = Less(m, zero) y = If(c) <
    then_branch = t () => (float[3,2] u) {{ u = Neg(q) }},
    else_branch = e () => (float[3,2] v) {{ v = {}(q) }}>"""
LOOP = """y = Loop(nine, , start) <body = turn (int64 i, bool go, float[3,2] old)
    => (bool on, float[3,2] new) {{ on = Identity(go) f = {}(old) s = MatMul(x, w)
    q = Div(s, seven) new = Max(q, f) }}>"""


@cases(
    "body, folds",
    floor=(QUOTIENT + "y = Floor(q)", False),
    round=(QUOTIENT + "y = Round(q)", False),
    comparison=(QUOTIENT + "y = Less(q, one)", False),
    remainder=(QUOTIENT + "y = Mod<fmod=1>(q, one)", False),
    through_functions=(QUOTIENT + "a = Abs(q) r = Add(a, a) y = Cast<to=6>(r)", False),
    through_moves=(QUOTIENT + "t = Transpose(q) c = Concat<axis=0>(t, t) y = Ceil(c)", False),
    through_a_reduction=(QUOTIENT + "m = ReduceMax(q, last) y = Floor(m)", False),
    through_a_selection=(QUOTIENT + "p = MatMul(q, swap) y = Floor(p)", False),
    into_a_branch=(QUOTIENT + BRANCH.format("Floor"), False),
    around_a_loop=(LOOP.format("Floor"), False),
    rounded_by_a_shift=(QUOTIENT + "a = Add(q, rounder) y = Sub(a, rounder)", False),
    smooth=(QUOTIENT + "y = Tanh(q)", True),
    smooth_branch=(QUOTIENT + BRANCH.format("Tanh"), True),
    smooth_loop=(LOOP.format("Tanh"), True),
    behind_trained_weights=(QUOTIENT + "r = Relu(q) p = MatMul(r, next) y = Floor(p)", True),
    ranked=(QUOTIENT + "y = ArgMax(q)", True),
    tested_for_nan=(QUOTIENT + "y = IsNaN(q)", True),
    quantised=(QUOTIENT + "y = QuantizeLinear(q, tenth)", True),
    quantised_dynamically=(QUOTIENT + "y, scale, point = DynamicQuantizeLinear(q)", True),
)
def test_trained_weights_take_a_divisor_unless_the_model_can_tell(body, folds):
    constants = {"swap": f32([[0, 1], [1, 0]]), "next": (2, 8), "nine": 9, "start": (3, 2)}
    assert rewrites(body, "fold_scale_and_bias", **constants) == folds


def test_a_state_carries_the_last_bit_into_the_next_run():
    def folds(function):
        body = QUOTIENT + f"y = Tanh(q) z = {function}(h)"
        model = graph("float[3,7] x, float[3,2] h", body, **CONSTANTS)
        return fired(convert(model, "--state", "h=y"), "fold_scale_and_bias")

    assert (folds("Floor"), folds("Tanh")) == (0, 1)


def test_a_product_is_rounded_before_its_sum():
    assert on(BYTES * 10, "p = Mul(x, tenth) y = Sub(p, seven)").kinds == ["map"]


def test_a_hard_swish_is_divided_on_its_way_to_a_comparison():
    body = "a = Add(x, three) c = Clip(a, zero, six) p = Mul(x, c) q = Div(p, six) y = Equal(q, e)"
    x = np.arange(-32, 32, dtype=f32) / 8
    on(x, body, e=x * np.clip(x + 3, 0, 6) / f32(6))


def test_a_gelu_has_no_tail_on_its_way_to_a_floor():
    body = "a = Div(x, root) e = Erf(a) p = Add(e, one) q = Mul(x, p) g = Mul(q, half) y = Floor(g)"
    on([-12, -9, -7, -1, 0, 2.5, 9], body, root=2**0.5)


def test_a_norm_is_divided_on_its_way_to_a_floor():
    body = "s = Mul(x, x) v = ReduceMean(s, last) d = Sqrt(v) q = Div(x, d) y = Floor(q)"
    on(ROWS[1:, :4], body)


# ---- Shifts ----


@cases(
    "layer", product="MatMul(x, w)", with_a_bias="Gemm(x, w, b)", norm="LayerNormalization(x, g, g)"
)
def test_adding_and_subtracting_a_large_number_rounds(layer):
    body = f"s = {layer} a = Add(s, rounder) y = Sub(a, rounder)"
    on(rand(40, 7) * 9, body, g=(7,))


def test_a_shift_does_not_cancel_a_bias():
    on(rand(4, 7) * 1e-9, "s = MatMul(x, w) a = Add(s, three) y = Sub(a, three)")


def test_an_activation_does_not_swallow_a_rounding():
    body = "a = Add(x, big) r = Sub(a, big) s = Sigmoid(r) y = Mul(x, s)"
    on(rand(50), body, 1e-5, big=6e4)


def test_a_ramp_far_from_zero_is_not_cancelled():
    body = "a = Sub(x, far) c = Clip(a, zero, three) y = Div(c, three)"
    on(5e4 + rand(50, low=0, high=3), body, 1e-6, far=5e4)


@cases(
    "centring",
    subtraction="c = Sub(x, mean)",
    batch_norm="c = BatchNormalization(x, units, zeros, mean, units)",
)
def test_a_mean_is_taken_off_before_the_products(centring):
    mean = rand(7, low=5, high=15)
    constants = {"mean": mean, "units": np.ones(7, f32), "zeros": np.zeros(7, f32)}
    x = mean + rand(5, 7, low=0) * f32(1e-4)
    on(x, centring + " y = MatMul(c, w)", 1e-4, w=rand(7, 2, low=0), **constants)


def test_a_large_mean_still_joins_the_layer_that_makes_it():
    body = "s = MatMul(x, large) y = BatchNormalization(s, b, b, mean, variance)"
    constants = {"large": rand(7, 2) * 999, "mean": f32([900, -700]), "variance": f32([4e5, 9e5])}
    assert check(graph("float[3,7] x", body, b=(2,), **constants)).kinds == ["matmul"]


def test_an_epsilon_outlives_terms_that_cancel():
    on(ROWS, "s = MatMul(x, signs) e = Add(s, pair) y = Log(e)", 1e-5)


def test_differences_are_taken_before_the_next_layer():
    differences = np.zeros((7, 16), f32)
    differences[0], differences[1] = 1, -1
    on(ROWS * 1e4, "d = MatMul(x, differences) y = MatMul(d, back)", differences=differences)


def test_layers_collapse_unless_the_model_can_tell():
    body = "h = MatMul(x, wide) s = MatMul(h, back) y = {}(s)"
    assert [rewrites(body.format(f), "collapse_layers") for f in ("Tanh", "Floor")] == [1, 0]


# ---- The ends of the range ----


@cases(
    "size, weight, body",
    weights_would_underflow=(1e30, 1e-20, "s = MatMul(x, w) y = Mul(s, tiny)"),
    weights_would_overflow=(1e-30, 1e20, "s = MatMul(x, w) y = Mul(s, huge)"),
    underflow_in_the_next_layer=(1e30, 1e-20, "s = Mul(x, tiny) y = MatMul(s, w)"),
    denormals_are_lifted_first=(1e-40, 1, "s = Mul(x, million) y = MatMul(s, w)"),
    collapsed_weights_would_underflow=(1e30, 1e-25, "h = MatMul(x, v) y = MatMul(h, u)"),
)
def test_a_factor_stays_where_it_is_in_range(size, weight, body):
    shapes = {"w": (7, 2), "v": (7, 16), "u": (16, 2)}
    weights = {name: rand(*shape, low=0.1) * f32(weight) for name, shape in shapes.items()}
    on(rand(3, 7, low=0.1) * f32(size), body, 1e-5, million=1e6, **weights)


def test_attention_keeps_the_scale_that_keeps_its_scores_finite():
    body = """q = Mul(x, faint) t = Transpose(x) k = Mul(t, faint) s = MatMul(q, k) p = Softmax(s)
        y = MatMul(p, x)"""
    on(rand(5, 8, low=0.1) * f32(2e19), body, 1e-4, faint=2e-19)


@cases(
    "body",
    sigmoid="e = Sigmoid(s) y = Log(e)",
    exponential_returned="y = Exp(s)",
    shrunk="p = Mul(s, faint) a = Abs(p) y = Log(a)",
    normalised="e = Exp(s) t = ReduceSum(e, last) y = Div(e, t)",
    residual="e = Exp(s) r = MatMul(x, nothing) a = Add(r, e) y = Log(a)",
    epsilon="r = Relu(s) a = Add(r, denormal) y = Log(a)",
    bias="r = MatMul(x, nothing) y = Add(r, denormal)",
)
def test_a_denormal_beside_a_layer_is_kept(body):
    weights = {"w": f32([[-90, -91]]), "nothing": f32([[0, 0]]), "faint": 1e-41}
    on([[1], [1.01]], "s = MatMul(x, w) " + body, 1e-3, **weights)


@cases(
    "end, fuses",
    logarithm=("y = Log(e)", False),
    divisor=("y = Div(b, e)", False),
    positive=("y = Less(zero, e)", False),
    behind_an_epsilon=("a = Add(e, small) y = Log(a)", True),
    threshold=("y = Less(half, e)", True),
    gate=("y = Mul(e, b)", True),
)
def test_a_layer_takes_a_factor_unless_its_denormals_count(end, fuses):
    result = convert(
        graph(
            "float[3,7] x", "s = MatMul(x, w) e = Mul(s, quarter) " + end, quarter=0.25, **CONSTANTS
        )
    )
    assert any(fired(result, name) for name in ("fold_scale_and_bias", "fuse_activation")) == fuses


# ---- Zeros and infinities ----

EDGES = [-np.inf, -4, -0.0, 0, 4, np.inf, np.nan]


@pytest.mark.parametrize(
    ("power", "expected"),
    [
        ("half", [np.inf, np.nan, 0, 0, 2, np.inf, np.nan]),
        ("minus_half", [0, np.nan, np.inf, np.inf, 0.5, 0, np.nan]),
    ],
)
def test_a_half_power_is_no_root_at_the_edges(power, expected):
    result = convert(graph("float[7] x", f"y = Pow(x, {power})", **CONSTANTS))
    for isa in kernel_sets():
        y = result.run({"x": f32(EDGES)}, isa=isa)["y"]
        np.testing.assert_array_equal(y, expected)
        assert not np.signbit(y[2])


@cases("shift", plus="Add(x, zero)", minus="Sub(x, minus_zero)", plus_minus="Add(x, minus_zero)")
def test_adding_zero_settles_the_sign_of_zero(shift):
    on(EDGES, f"a = {shift} n = Neg(a) y = Reciprocal(n)")


@cases(
    "body, goes",
    unseen=("a = Add(x, zero) y = MatMul(a, w)", True),
    returned=("y = Add(x, zero)", False),
    subtracted=("a = Sub(x, zero) y = Reciprocal(a)", True),
)
def test_a_zero_is_dropped_where_that_changes_nothing(body, goes):
    assert rewrites(body, "simplify_arithmetic") == goes


def test_a_zero_in_a_row_that_is_not_looked_up_divides_nothing():
    text = "g (int64[4] i) => (int64[4,2] y) { r = Gather(table, i) y = Div(top, r) }"
    agrees(parse(text, table=[[0, 0], [2, 3]], top=12), {"i": np.ones(4, np.int64)})


def test_a_small_bias_survives_a_hand_written_filter_whose_sum_cancels():
    edge, flat = f32([1, -1]).reshape(1, 1, 1, 2), np.full((1, 1, 4, 4), 100)
    result = on(
        flat, "t = Conv(x, edge, epsilon)  y = Log(t)", 1e-6, edge=edge, epsilon=f32([1e-6])
    )
    assert result.summary["rewrites"]["add_bias_last"] == 1


def test_an_epsilon_after_a_hand_written_filter_stays_out_of_its_bias():
    edge, flat = f32([1, -1]).reshape(1, 1, 1, 2), np.full((1, 1, 4, 4), 100)
    body = "t = Conv(x, edge)  s = Add(t, epsilon)  q = Mul(s, s)  y = Log(q)"
    on(flat, body, 1e-6, edge=edge, epsilon=1e-6)


def test_a_box_blur_stays_exact_beside_a_filter_that_is_not():
    bank = np.concatenate([np.ones((1, 1, 3, 3), f32), rand(1, 1, 3, 3, low=0.1)])
    sums = bank.sum((1, 2, 3)).reshape(2, 1, 1)
    model = graph("float[1,1,8,8] x", "t = Conv(x, bank)  y = Div(t, sums)", bank=bank, sums=sums)
    for isa in kernel_sets():
        y = convert(model).run({"x": np.full((1, 1, 8, 8), 255, f32)}, isa=isa)["y"]
        assert (y[0, 0] == 255).all()
