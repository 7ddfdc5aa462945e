"""Sorting and selection: order, ties, NaN, nothing selected, and sizes that depend on data."""

import numpy as np
import pytest

from harness import build, check, convert, node, rand
from nnplay_ctypes import NnplayError


def top_k(x, k, largest):
    """Along the last axis, by the ranks that np.unique gives, in which NaN is the highest."""
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    order = np.argsort(-ranks if largest else ranks, kind="stable")[..., :k]
    return {"y": np.take_along_axis(x, order, -1), "i": order}


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i1", "i8", "u8"])
def test_top_k_is_stable_for_any_k(dtype, largest):
    inputs = {"x": (dtype, ["n", "w"]), "k": (np.int64, [1])}
    model = build([node("TopK", "x k", "y i", largest=largest)], inputs, "y i")
    x = rand(8, 3000, dtype=np.int64, low=-100, high=100).astype(dtype)
    if x.dtype.kind == "f":
        x[1, ::7], x[2, :2990], x[3], x[3, ::2], x[4, 5::500] = np.nan, -np.nan, 0.0, -0.0, -np.inf
    x[5], x[6] = np.sort(x[5]), np.sort(x[6])[::-1]
    cases = [(x, 5), (x, 1), (x, 700), (x, 3000), (x, 0), (x[:0], 2), (x[:, :1].copy(), 1)]
    check(
        model,
        *({"x": rows, "k": np.array([k])} for rows, k in cases),
        expected=lambda feed: top_k(feed["x"], feed["k"][0], largest),
        tolerance=0,
    )


def test_top_k_has_an_attribute_before_opset_10_and_checks_it():
    model = build([node("TopK", "x", "y i", k=3, axis=1)], {"x": [2, "n", 4]}, "y i", opset=9)
    converted = check(model, {"x": rand(2, 50, 4)}, {"x": rand(2, 3, 4)})
    with pytest.raises(NnplayError, match="cannot take 3 of 2"):
        converted.run({"x": rand(2, 2, 4)})


def test_the_count_of_non_zero_elements_sizes_later_layers():
    nodes = [
        node("Relu", "x", "positive"),
        node("NonZero", "positive", "where"),
        node("Transpose", "where", "rows"),
        node("GatherND", "table rows", "picked"),
        node("MatMul", "picked w", "y"),
    ]
    model = build(nodes, {"x": ["n", 3, 4]}, "where y", table=rand(5, 3, 4, 6), w=rand(6, 7))

    def expected(feed):
        table, w = (np.frombuffer(each.raw_data, np.float32) for each in model.graph.initializer)
        where = np.nonzero(feed["x"] > 0)
        return {"where": np.array(where), "y": table.reshape(5, 3, 4, 6)[where] @ w.reshape(6, 7)}

    inputs = [rand(2, 3, 4), -abs(rand(2, 3, 4)), abs(rand(5, 3, 4)), rand(0, 3, 4)]
    check(model, *({"x": x} for x in inputs), expected=expected)


def test_non_zero_of_a_scalar_has_no_coordinates():
    check(
        build([node("NonZero", "x", "y")], {"x": []}, "y"),
        *({"x": np.array(x, np.float32)} for x in (0, 2, np.nan)),
        expected=lambda feed: {"y": np.zeros((0, int(feed["x"] != 0)), np.int64)},
    )


def test_compress_takes_a_condition_shorter_than_the_axis():
    inputs = {"x": [2, "n"], "c": (np.bool_, ["m"])}
    model = build([node("Compress", "x c", "y", axis=1)], inputs, "y")
    conditions = [[1, 0, 1], [0, 0], [1] * 5]
    check(model, *({"x": rand(2, 5), "c": np.array(c, bool)} for c in conditions))


def test_a_constant_condition_is_resolved_at_conversion():
    model = build([node("Compress", "x c", "y", axis=0)], {"x": [3, 2]}, "y", c=[True, False, True])
    assert set(check(model).kinds) == {"copy"}


@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize("axis", [None, 1])
def test_unique_agrees_with_numpy(axis, is_sorted):
    outputs = "y first inverse counts"
    unique = node("Unique", "x", outputs, sorted=is_sorted, axis=axis)

    def expected(feed):
        y, first, inverse, counts = np.unique(feed["x"], True, True, True, axis)
        order = np.arange(len(first)) if is_sorted else np.argsort(first)
        inverse = np.argsort(order)[inverse.ravel()]
        values = y.take(order, axis), first[order], inverse, counts[order]
        return dict(zip(outputs.split(), values, strict=True))

    inputs = [rand(h, w, dtype=int, low=-1, high=2) for h, w in [(3, 60), (1, 1), (2, 0), (1, 9)]]
    inputs = [x.astype(np.float32) for x in inputs]
    if axis is None:
        inputs.append(np.array([[np.nan, 1, 0.0, np.nan, -0.0]], np.float32))
    model = build([unique], {"x": ["h", "w"]}, outputs)
    check(model, *({"x": x} for x in inputs), expected=expected)


def detections(images, classes, count):
    boxes = rand(images, count, 4, low=0, high=1)
    return {"boxes": boxes, "scores": np.round(rand(images, classes, count, low=0, high=1), 2)}


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize(("most", "floor"), [(2**63 - 1, "floor"), (20, "")])
def test_suppression_agrees_on_crowded_scenes(centred, most, floor):
    names = ["boxes", "scores", "most", "overlap", floor]
    nodes = [node("NonMaxSuppression", names, "y", center_point_box=centred)]
    inputs = {"boxes": ["b", "n", 4], "scores": ["b", "c", "n"]}
    model = build(nodes, inputs, "y", most=[most], overlap=[0.3], floor=[0.25])
    check(model, detections(2, 5, 1500), detections(1, 1, 3), detections(1, 2, 0))


def test_selected_boxes_feed_later_layers_even_if_there_are_none():
    nodes = [
        node("Transpose", "planes", "boxes", perm=[0, 2, 1]),
        node("NonMaxSuppression", "boxes scores most overlap floor", "selected"),
        node("Gather", "selected two", "which", axis=1),
        node("Gather", "boxes which", "kept", axis=1),
        node("Sigmoid", "kept", "y"),
    ]
    fixed = {"planes": rand(1, 4, 40), "scores": rand(1, 3, 40)}
    inputs = fixed | {"most": (np.int64, [1]), "floor": [1]}
    feeds = [
        fixed | {"most": np.array([most]), "floor": np.array([floor], np.float32)}
        for most, floor in [(5, 0), (5, 2), (0, 0), (100, -2)]
    ]
    check(build(nodes, inputs, "y", overlap=[0.5], two=2), *feeds)


def test_suppression_without_a_limit_selects_nothing():
    feed = detections(1, 1, 4)
    model = build([node("NonMaxSuppression", "boxes scores", "y")], feed, "y")
    assert convert(model).run(feed)["y"].shape == (0, 3)
