"""Lists of sizes whose length the model does not declare, and integers that wrap."""

import numpy as np
import pytest

from harness import NnplayError, build, check, convert, node, parse, rand, refusal


def with_open_lists(each, x, lists, outputs="y", **constants):
    inputs = {"x": x} | {name: (np.int64, [f"{name}_length"]) for name in lists}
    feed = {"x": x} | {name: np.array(values, np.int64) for name, values in lists.items()}
    return build([each], inputs, outputs, **constants), feed


@pytest.mark.parametrize(
    ("each", "shape", "lists", "constants"),
    [
        (node("Pad", "x a", "y"), [2, 3], {"a": [1, 0, 2, -1]}, {}),
        (node("Pad", ["x", "a", "", "k"], "y", mode="edge"), [2, 3], {"a": [1, 2]}, {"k": [1]}),
        (node("Tile", "x a", "y"), [2, 3], {"a": [2, 3]}, {}),
        (node("Split", "x a", "y z", axis=1), [2, 3], {"a": [1, 2]}, {}),
        (node("Slice", "x a b k c", "y"), [2, 7], {"a": [6], "b": [0], "c": [-2]}, {"k": [1]}),
        (node("Slice", "x a k", "y"), [4, 7], {"a": [1]}, {"k": [3]}),
        (node("CenterCropPad", "x a", "y"), [4, 3], {"a": [2, 6]}, {}),
        (node("AffineGrid", "x a", "y"), [1, 2, 3], {"a": [1, 1, 4, 5]}, {}),
        (node("Col2Im", "x a k", "y"), [1, 4, 6], {"a": [3, 4]}, {"k": [2, 2]}),
        (
            node("MaxUnpool", "x k a", "y", kernel_shape=[2]),
            [1, 1, 2],
            {"a": [1, 1, 3]},
            {"k": [[[0, 2]]]},
        ),
    ],
    ids=lambda value: getattr(value, "op_type", ""),
)
def test_the_operator_implies_the_length(each, shape, lists, constants):
    model, feed = with_open_lists(each, rand(*shape), lists, list(each.output), **constants)
    converted = check(model, feed)
    with pytest.raises(NnplayError, match=r"a\[0\] = 9"):
        converted.run(feed | {"a": np.ones(9, np.int64)})


def test_resize_implies_the_length_of_its_sizes():
    """ONNX Runtime takes an open length for 0."""
    model, feed = with_open_lists(
        node("Resize", ["x", "", "", "a"], "y"), rand(2, 3), {"a": [4, 3]}
    )
    check(model, feed, expected={"y": feed["x"].repeat(2, 0)})


def test_a_slice_without_axes_takes_lists_of_any_length():
    lists = {"a": [1, 6, 0], "b": [3, -9, 2], "c": [1, -2, 1]}
    model, feed = with_open_lists(
        node("Slice", ["x", "a", "b", "", "c"], "y"), rand(4, 7, 3), lists
    )
    shorter = [feed | {name: feed[name][:length] for name in lists} for length in (1, 2)]
    converted = check(model, feed, *shorter)
    with pytest.raises(NnplayError, match="lengths of its lists differ"):
        converted.run(feed | {"b": feed["b"][:2]})
    with pytest.raises(NnplayError, match="slices 4 axes of a tensor of rank 3"):
        converted.run(feed | dict.fromkeys(lists, np.ones(4, np.int64)))


def test_a_length_that_decides_a_rank_is_asked_for():
    model, _ = with_open_lists(node("Reshape", "x a", "y"), rand(6), {"a": [2, 3]})
    assert "--shape" in refusal(model)


@pytest.mark.parametrize(
    ("dtype", "factor"), [("int32", 1103515245), ("int32", 65599), ("int64", 6364136223846793005)]
)
def test_a_hash_of_a_size_wraps(dtype, factor):
    model = parse(
        """g (float[n] x) => (float[m] y) {
            s = Shape(x)  size = CastLike(s, k)
            a = Mul(size, k)  b = Add(a, size)  c = Mul(b, k)  hash = Mod(c, seven)
            end = Cast<to = 7>(hash)  y = Slice(x, zero, end)
        }""",
        k=np.array([factor], dtype),
        seven=np.array([7], dtype),
        zero=[0],
    )
    check(model, *({"x": rand(n)} for n in (7, 8, 9, 100, 1001)))


def test_ordinary_sizes_in_int32_cost_no_step():
    model = parse(
        """g (float[n, 6] x) => (float[m] y) {
            s = Shape(x)  t = Cast<to = 6>(s)  rows = Gather(t, zero)  count = Mul(rows, six)
            shape = Cast<to = 7>(count)  flat = Reshape(x, shape)  y = Relu(flat)
        }""",
        zero=[0],
        six=np.int32([6]),
    )
    assert convert(model).kinds == ["map"]
