"""float16 and bfloat16 results are rounded where the model can tell, and nowhere else."""

import ml_dtypes
import numpy as np
import pytest
from rewriting import cases, graph

from harness import check, convert, rand

f16 = np.float16
X = f16([[1, 300], [200, 0.1], [-256, 45.3]])
CONSTANTS = {
    "small": f16(0.001), "most": f16(65504), "hundred": f16(100), "last": [-1], "zero": f16(0),
    "w": f16([[300, 0], [0, 1]]), "back": f16([[0.001, 0.001], [0.5, 0.25]]), "nine": 9,
}  # fmt: skip
BRANCH = """m = ReduceMax<keepdims=0>(x) c = Less(zero, m) r = If(c) <
    then_branch = t () => (float16[3,2] u) { p = Mul(x, x) u = Mul(p, small) },
    else_branch = e () => (float16[3,2] v) { v = Neg(x) }> y = IsInf(r)"""
LOOP = """r = Loop(nine, , x) <body = turn (int64 i, bool go, float16[3,2] old)
    => (bool on, float16[3,2] new) { on = Identity(go) new = Add(old, old) }> y = IsInf(r)"""


@cases(
    "body, answer",
    is_inf=("p = Mul(x, x) y = IsInf(p)", lambda x: np.isinf(x * x)),
    scaled_down_again=("p = Mul(x, x) q = Mul(p, small) y = IsInf(q)", lambda x: np.isinf(x * x)),
    is_nan=("p = Mul(x, x) d = Sub(p, p) y = IsNaN(d)", lambda x: np.isinf(x * x)),
    behind_a_view=("p = Mul(x, x) t = Transpose(p) y = IsInf(t)", lambda x: np.isinf(x * x).T),
    against_the_largest_number=(
        "p = Mul(x, x) s = MatMul(p, back) y = Less(most, s)",
        lambda x: np.isinf((x * x) @ CONSTANTS["back"]),
    ),
    in_an_earlier_layer=(
        "h = MatMul(x, w) s = MatMul(h, back) y = IsInf(s)",
        lambda x: np.isinf(x @ CONSTANTS["w"] @ CONSTANTS["back"]),
    ),
    before_a_softmax=(
        "p = Mul(x, x) s = Softmax(p) y = IsNaN(s)",
        lambda x: np.isinf(x * x).any(1, keepdims=True).repeat(2, 1),
    ),
    in_a_branch=(BRANCH, lambda x: np.isinf(x * x)),
    in_a_loop=(LOOP, lambda x: np.isinf(x * f16(512))),
    comparison=(
        "p = Mul(x, x) q = Mul(p, small) y = Less(hundred, q)",
        lambda x: x * x * f16(0.001) > 100,
    ),
    absorbed_term=("s = Add(x, small) y = Equal(s, x)", lambda x: x + f16(0.001) == x),
    cast_to_float=("p = Mul(x, x) y = Cast<to=1>(p)", lambda x: (x * x).astype(np.float32)),
    cast_to_double=("p = Mul(x, x) y = Cast<to=11>(p)", lambda x: (x * x).astype(np.float64)),
    cast_to_integer=(
        "p = Mul(x, hundred) y = Cast<to=6>(p)",
        lambda x: (x * f16(100)).astype(np.int32),
    ),
    cast_to_bool=(
        "a = Mul(x, small) b = Mul(a, small) c = Mul(b, small) y = Cast<to=9>(c)",
        lambda x: x * f16(0.001) * f16(0.001) * f16(0.001) != 0,
    ),
    floor=("p = Mul(x, hundred) y = Floor(p)", lambda x: np.floor(x * f16(100))),
)
def test_the_model_sees_float16(body, answer):
    with np.errstate(all="ignore"):
        expected = {"y": answer(X)}
    check(graph("float16[3,2] x", body, **CONSTANTS), {"x": X}, expected=expected, tolerance=0)


def test_the_model_sees_bfloat16():
    x = np.array([1, 200, 300], ml_dtypes.bfloat16)
    model = graph("bfloat16[3] x", "s = Add(x, one) y = Equal(s, x)", one=x[0])
    check(model, {"x": x}, expected={"y": x + x[0] == x})


@pytest.mark.parametrize("end", ["y = Identity(o)", "y = ArgMax(o)"])
def test_an_ordinary_model_has_the_steps_of_its_float32_twin(end):
    body = """h = MatMul(x, w) a = Add(h, b) g = Sigmoid(a) q = Mul(a, g) k = Transpose(q)
        s = MatMul(q, k) p = Softmax(s) bad = IsNaN(p) safe = Where(bad, zero, p)
        v = MatMul(safe, q) r = Add(v, q) o = LayerNormalization(r, b, b) """

    def kinds(name, dtype):
        constants = {"w": rand(8, 8, dtype=dtype), "b": rand(8, dtype=dtype), "zero": dtype(0)}
        found = convert(graph(f"{name}[5,8] x", body + end, **constants)).kinds
        return found if dtype is np.float32 else found[1 : len(found) - ("Identity" in end)]

    assert kinds("float16", f16) == kinds("float", np.float32)
