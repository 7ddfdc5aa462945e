"""Python's operators on values mean what they do in NumPy, or are refused."""

import itertools

import numpy as np
import pytest
from graphs import check, nnplay, run, saved

from harness import assert_close, rand

X = np.float32([[-1, 2, 0, 1], [4, -5, 6, 3]])


def start(dtype="float32", shape=("n", 4)):
    graph = nnplay.Graph()
    return graph, graph.add_input("x", dtype, shape)


@pytest.mark.parametrize("opset", [11, 21])
@pytest.mark.parametrize(
    "key", [0, (..., -1), np.s_[:, ::-1], np.s_[1:, None, :2, 3], np.s_[None, ..., 1::2, None]]
)
def test_indexing_is_numpys_and_keeps_the_opset(key, opset):
    x = rand(2, 3, 4)
    graph, value = start(shape=x.shape)
    graph.opset = opset
    graph.add_output(1 - value[key] / 2, "y")
    check(graph, {"x": x}, {"y": 1 - x[key] / 2})
    assert saved(graph).opset_import[0].version == opset


@pytest.mark.parametrize("extent", [4, "n"])
def test_slices_that_pass_the_ends_are_numpys(extent):
    graph, value = start(shape=[extent])
    ends, expected = [None, -9, -3, 2, 9], {}
    for cut in itertools.starmap(slice, itertools.product(ends, ends, [-2, 2])):
        graph.add_output(value[cut], str(cut))
        expected[str(cut)] = X[1][cut]
    assert_close(run(graph, {"x": X[1]}), expected)


@pytest.mark.parametrize(
    ("dtype", "formula"),
    [
        ("float32", lambda x: (x > 0) & ~(abs(x) >= 4) | (x < -1) ^ (x <= 0)),
        ("int32", lambda x: (~x & 6 | 8) ^ x),
    ],
)
def test_logic_is_numpys(dtype, formula):
    graph, x = start(dtype)
    graph.add_output(formula(x), "y")
    check(graph, {"x": X.astype(dtype)}, {"y": formula(X.astype(dtype))})


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda g, x: 0 < x < 2, "no answer until the model runs"),
        (lambda g, x: max(x, -x), "no answer until the model runs"),
        (lambda g, x: x * (x != 0), "graph.op.Equal"),
        (lambda g, x: g.op.Where(x == -x, x, 1), "graph.op.Equal"),
        (lambda g, x: g.op.Cast(x, to=np.uint8) / 255.0, "drop the fractions"),
        (lambda g, x: g.op.Reshape(x, [x.shape[0], 2, 2]), "graph.op.Shape"),
        (lambda g, x: g.add_input("z", "float32", "batch"), "expected a list"),
        (lambda g, x: g.op.Relu(x, outputs=["y"]), "how many"),
    ],
)
def test_what_would_mean_something_else_is_refused(mistake, message):
    with pytest.raises(TypeError, match=message):
        mistake(*start())


def test_a_number_that_the_type_cannot_hold_is_a_refused_edit():
    with pytest.raises(nnplay.ConvertError, match="cannot hold 0.5"):
        start("int32")[1] * 0.5


def test_an_operator_gives_all_the_outputs_that_are_asked_for():
    graph, x = start()
    left, right = graph.op.Split(x, axis=1, num_outputs=2, outputs=2)
    graph.add_output(graph.op.Cast(left - right, to=int), "y")
    check(graph, {"x": X}, {"y": (X[:, :2] - X[:, 2:]).astype(int)})
    graph.remove_output(graph.outputs[0])
    assert graph.outputs == []


def test_scales_may_be_written_as_whole_numbers():
    graph, x = start()
    graph.add_output(graph.op.Resize(x, None, [1, 2]), "y")
    check(graph, {"x": X}, {"y": X.repeat(2, axis=1)})
