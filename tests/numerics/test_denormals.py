"""Denormals are numbers like any other, except inside a product."""

import numpy as np
import pytest

from harness import build, convert, node, rand
from layers.maxout_models import plugin
from numerics.engines import assert_each, oldest_player, results

SPACING = 2.0**-149
TINY = np.array([[3e-39, -1e-40, 0, 7e-42, 1e-38, -2e-45, 5e-41, 1e-39]], np.float32)
LOW = np.array([[-80, -87.5, -89, -95, -100, -103, -120, 0]], np.float32)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


TAILS = {
    "Exp": ([node("Exp", "t", "y")], np.exp),
    "Sigmoid": ([node("Sigmoid", "t", "y")], sigmoid),
    "Softplus": ([node("Softplus", "t", "y")], lambda x: np.log1p(np.exp(x))),
    "Silu": ([node("Sigmoid", "t", "s"), node("Mul", "t s", "y")], lambda x: x * sigmoid(x)),
}

READERS = {
    "Log": ([node("Abs", "x", "a"), node("Log", "a", "y")], lambda x: np.log(abs(x))),
    "Add": ([node("Add", "x x", "y")], lambda x: 2 * x),
    "Relu": ([node("Relu", "x", "y")], lambda x: np.maximum(x, 0)),
    "Sign": ([node("Sign", "x", "y")], np.sign),
    "Tanh": ([node("Tanh", "x", "y")], np.tanh),
    "Pow": ([node("Abs", "x", "a"), node("Pow", "a q", "y")], lambda x: abs(x) ** 0.25),
    "to double": ([node("Cast", "x", "y", to=11)], lambda x: x),
    "to bool": ([node("Cast", "x", "y", to=9)], lambda x: x != 0),
    "ReduceSum": ([node("ReduceSum", "x", "y")], np.sum),
    "ArgMax": ([node("ArgMax", "x", "y", axis=1)], np.argmax),
    "CumSum": ([node("CumSum", "x one", "y")], np.cumsum),
    "TopK": ([node("TopK", "x k", "v y")], lambda x: np.argsort(-x)),
    "MaxPool": (
        [node("Unsqueeze", "x first", "u"), node("MaxPool", "u", "y", kernel_shape=[8])],
        np.max,
    ),
}


@pytest.mark.parametrize("name", READERS)
def test_steps_read_denormals(name):
    nodes, formula = READERS[name]
    model = build(nodes, {"x": TINY}, "y", q=0.25, one=1, k=[8], first=[0])
    with np.errstate(divide="ignore"):
        assert_each(model, {"x": TINY}, formula(TINY.astype("d")), rtol=1e-6)


@pytest.mark.parametrize("name", TAILS)
@pytest.mark.parametrize("first", ["Identity", "MatMul"])
def test_functions_give_denormals_alone_and_on_a_layer_on_every_thread(name, first, tmp_path):
    nodes, formula = TAILS[name]
    x = np.tile(LOW, (4096, 4))
    before = node("MatMul", "x w", "t") if first == "MatMul" else node("Identity", "x", "t")
    model = build([before, *nodes], {"x": x}, "y", w=np.eye(32, dtype=np.float32))
    # SiLU multiplies the rounding of its sigmoid by x.
    spacings = 100 if name == "Silu" else 1
    assert_each(
        model, {"x": x}, formula(x.astype("d")), tmp_path, rtol=1e-5, atol=spacings * SPACING
    )


def test_softmax_gives_denormals(tmp_path):
    model = build([node("Softmax", "x", "y")], {"x": LOW}, "y")
    assert_each(model, {"x": LOW}, np.exp(LOW.astype("d")), tmp_path, rtol=1e-6, atol=SPACING)


def test_a_norm_keeps_a_denormal_epsilon():
    x = np.zeros((2, 8), np.float32)
    norm = node("LayerNormalization", "x s", "y", epsilon=1e-40)
    assert_each(build([norm], {"x": x}, "y", s=rand(8)), {"x": x}, 0)


@pytest.mark.parametrize(
    "guard",
    [
        node("Add", "t scalar", "g"),
        node("Add", "t row", "g"),
        node("Add", "t computed", "g"),
        node("Clip", "t scalar", "g"),
    ],
    ids=lambda guard: f"{guard.op_type} {guard.input[1]}",
)
def test_an_epsilon_after_a_product_guards_a_logarithm(guard):
    feeds = {"x": np.zeros((3, 20), np.float32), "computed": np.full((3, 24), 1e-38, np.float32)}
    nodes = [node("MatMul", "x w", "t"), guard, node("Log", "g", "y")]
    model = build(nodes, feeds, "y", w=rand(20, 24), scalar=1e-38, row=[1e-38] * 24)
    assert_each(model, feeds, np.log(1e-38), rtol=1e-6)


@pytest.mark.parametrize("last", ["Identity", "Neg", "ReduceMax"])
def test_a_residual_reaches_the_caller_past_a_product_of_zeros(last):
    feeds = {"x": np.zeros((1, 20), np.float32), "r": TINY}
    nodes = [node("MatMul", "x w", "t"), node("Add", "t r", "s"), node(last, "s", "y")]
    expected = {"Identity": TINY, "Neg": -TINY, "ReduceMax": TINY.max()}[last]
    assert_each(build(nodes, feeds, "y", w=rand(20, 8)), feeds, expected)


def test_constants_fold_with_denormals():
    nodes = [node("Exp", "c", "e"), node("Log", "e", "l"), node("Add", "x l", "y")]
    model = build(nodes, {"x": [1]}, "y", c=[-90.0])
    assert_each(model, {"x": np.zeros(1, np.float32)}, -90, rtol=1e-6)


def test_a_product_flushes_between_steps_that_do_not():
    x = np.full((4096, 32), 1e-39, np.float32)
    nodes = [node("Abs", "x", "a"), node("MatMul", "a w", "t"), node("Max", "t a", "y")]
    model = build(nodes, {"x": x}, "y", w=rand(32, 32, low=1, high=2))
    for label, y in results(model, {"x": x}):
        assert (y == x).all(), label


def test_a_file_of_products_and_copies_needs_no_new_field():
    nodes = [
        node("MatMul", "x w", "t"),
        node("Sigmoid", "t", "s"),
        node("MatMul", "s w", "u"),
        node("Transpose", "u", "y"),
    ]
    headers = [
        oldest_player(convert(build(each, {"x": [4, 8]}, "y", w=rand(8, 8))))
        for each in (nodes, [node("Exp", "x", "y")])
    ]
    assert headers == [(1, 0, 0), (1, 1, 0)]


def test_a_users_layer_keeps_denormals():
    model = build([node("Differences", "x", "y", domain="trial")], {"x": TINY}, "y")
    model.opset_import[1].version = 2
    assert_each(model, {"x": TINY}, np.diff(TINY), flags=plugin("test-layers"))
