"""Padding, gathers, scatters and ranges: what ONNX's backend suite leaves out."""

import numpy as np
import pytest

from harness import build, check, convert, node, rand, refusal
from nnplay_ctypes import NnplayError

MODES = ["constant", "reflect", "edge", "wrap"]


def ints(values):
    return np.array(values, np.int64)


def padded(x, before, after, mode):
    """Pads the last axis as NumPy does, after cropping by the negative amounts."""
    kept = x[..., max(-before, 0) : x.shape[-1] - max(-after, 0)]
    return np.pad(kept, [(0, 0)] * (x.ndim - 1) + [(max(before, 0), max(after, 0))], mode)


@pytest.mark.parametrize("mode", MODES)
def test_pad_takes_any_amounts_at_run_time(mode):
    inputs = {"x": (np.int16, ["n", "w"]), "pads": ints([0, 0])}
    model = build([node("Pad", ["x", "pads", "", "a"], "y", mode=mode)], inputs, "y", a=[-1])
    cases = [(2, 5, 2, 1), (2, 3, 7, 9), (1, 1, 2, 2), (2, 6, -2, 3), (2, 6, 1, -3), (0, 3, 1, 1)]
    cases.append((2, 0, 0, 0))
    check(
        model,
        *({"x": rand(n, w, dtype=np.int16), "pads": ints(pads)} for n, w, *pads in cases),
        expected=lambda feed: {"y": padded(feed["x"], *feed["pads"], mode)},
    )


@pytest.mark.parametrize("mode", MODES)
def test_fixed_pads_need_only_copies(mode):
    model = build([node("Pad", "x p", "y", mode=mode)], {"x": [2, 5, 6]}, "y", p=[0, 1, 3, 0, 2, 1])
    assert set(check(model).kinds) == {"copy"}


def test_pad_has_attributes_before_opset_11():
    pad = node("Pad", "x", "y", pads=[1, -1, 0, 2], value=1.5)
    check(build([pad], {"x": ["n", 4]}, "y", opset=7))


def test_an_empty_axis_cannot_be_reflected():
    model = build([node("Pad", "x p", "y", mode="reflect")], {"x": ["n"]}, "y", p=[1, 1])
    with pytest.raises(NnplayError, match="no elements to pad with"):
        convert(model).run({"x": rand(0)})


def test_center_crop_pad_crops_or_pads_by_the_size_given():
    model = build([node("CenterCropPad", "x s", "y")], {"x": ["h", "w"]}, "y", s=[4, 5])
    check(model, {"x": rand(7, 2)}, {"x": rand(1, 8)}, {"x": rand(4, 5)})


def grid(*axes):
    return np.stack(np.meshgrid(*axes, indexing="ij"), -1).astype(np.int64)


@pytest.mark.parametrize(
    ("indices", "is_box"),
    [
        (grid([1, 2], [2], range(5)), True),
        (grid([0, 1, 2], [-2, -1]), True),
        (ints([1]), True),
        (grid([0, 2], [1, 2]), False),
        (grid([2, 1], [1, 2]), False),
        (ints([[0, 0], [1, 0], [0, 1], [1, 1]]), False),
        (ints([[0, 0], [1, 1]]), False),
    ],
)
def test_only_indices_that_list_a_box_become_slices(indices, is_box):
    updates = [*indices.shape[:-1], *[3, 4, 5, "n"][indices.shape[-1] :]]
    nodes = [node("ScatterND", "x i u", "y"), node("GatherND", "x i", "z")]
    kinds = check(build(nodes, {"x": [3, 4, 5, "n"], "u": updates}, "y z", i=indices)).kinds
    assert ("scatter" not in kinds, "gather" not in kinds) == (is_box, is_box)


def test_writes_to_boxes_may_follow_and_overlap_each_other():
    nodes = [node("ScatterND", "x i u", "t"), node("ScatterND", "t j v", "y")]
    inputs = {"x": [6, 4], "u": [3, 4], "v": [2, 2]}
    check(build(nodes, inputs, "y t", i=[[1], [2], [3]], j=grid([3, 4], [1, 2])))


def test_a_box_beyond_a_dynamic_axis_fails_the_run():
    model = build([node("ScatterND", "x i u", "y")], {"x": ["n", 2], "u": [1, 2]}, "y", i=[[2]])
    converted = check(model, *({"x": rand(n, 2), "u": rand(1, 2)} for n in (3, 5)))
    with pytest.raises(NnplayError, match="outside"):
        converted.run({"x": rand(2, 2), "u": rand(1, 2)})


@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min"])
def test_scatter_nd_combines_repeated_indices(reduction):
    inputs = {"x": (np.int8, [4, 3]), "i": (np.int64, ["n", 1]), "u": (np.int8, ["n", 3])}
    model = build([node("ScatterND", "x i u", "y", reduction=reduction)], inputs, "y")
    combine = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}[reduction]

    def expected(feed):
        y = feed["x"].copy()
        combine.at(y, feed["i"][:, 0], feed["u"])
        return {"y": y}

    x, u = rand(4, 3, dtype=np.int8), rand(9, 3, dtype=np.int8)
    i = rand(9, 1, dtype=np.int64, low=-4, high=4)
    check(model, *({"x": x, "i": i[:n], "u": u[:n]} for n in (9, 0)), expected=expected)


def test_gather_nd_has_dynamic_batch_axes():
    inputs = {"x": ["b", 4, 5, 3], "i": (np.int64, ["b", "n", 2])}
    model = build([node("GatherND", "x i", "y", batch_dims=1)], inputs, "y")
    feeds = [
        {"x": rand(b, 4, 5, 3), "i": rand(b, n, 2, dtype=np.int64, low=-4, high=4)}
        for b, n in [(2, 3), (1, 7), (3, 0)]
    ]
    check(model, *feeds)


def test_updates_of_the_wrong_shape_are_refused():
    model = build([node("ScatterND", "x i u", "y")], {"x": [3, 2], "u": [2, 1]}, "y", i=[[0]])
    assert "updates" in refusal(model)


@pytest.mark.parametrize("dtype", [np.int64, np.int32, np.float32])
def test_a_range_of_sizes_reads_no_size_from_data(dtype):
    to = {np.int64: 7, np.int32: 6, np.float32: 1}[dtype]
    nodes = [node("Size", "x", "n"), node("Cast", "n", "m", to=to), node("Range", "m a b", "y")]
    model = build(nodes, {"x": ["n"]}, "y", a=dtype(1), b=dtype(-2))
    kinds = check(model, *({"x": rand(n)} for n in (6, 7, 1, 0))).kinds
    assert not any("load" in kind for kind in kinds)


@pytest.mark.parametrize(("dtype", "unit"), [(np.int16, 1), (np.float64, 0.3)])
def test_range_takes_its_bounds_at_run_time(dtype, unit):
    model = build([node("Range", "a b c", "y")], dict.fromkeys("abc", (dtype, [])), "y")

    def feed(*values):
        return {name: np.array(v * unit, dtype) for name, v in zip("abc", values, strict=True)}

    converted = check(model, feed(1, 8, 2), feed(5, -5, -3), feed(3, 1, 1), feed(2, 2, 1))
    with pytest.raises(NnplayError, match="delta is 0"):
        converted.run(feed(0, 1, 0))


@pytest.mark.parametrize(("opset", "last"), [(9, [0, 0, 0]), (11, [0, 0, 1])])
def test_one_hot_counts_from_the_end_from_opset_11(opset, last):
    model = build([node("OneHot", "i d v", "y")], {"i": ints([0] * 3)}, "y", opset, d=3, v=[0, 1])
    check(model, {"i": ints([1, 3, -1])}, expected={"y": ints([[0, 1, 0], [0, 0, 0], last])})


def test_triangles_and_diagonals_have_dynamic_sizes():
    nodes = [
        node("Trilu", "x k", "upper"),
        node("Trilu", "x k", "lower", upper=0),
        node("EyeLike", "x", "eye", k=-1, dtype=7),
    ]

    def expected(feed):
        x, k = feed["x"], np.clip(feed["k"], -9, 9)
        eye = np.eye(*x.shape, -1, dtype=np.int64)
        return {"upper": np.triu(x, k), "lower": np.tril(x, k), "eye": eye}

    model = build(nodes, {"x": ["h", "w"], "k": ints(0)}, "upper lower eye")
    cases = [(3, 5, 1), (5, 2, -2), (0, 3, 0), (3, 3, 2**63 - 1), (3, 3, -(2**63))]
    check(model, *({"x": rand(h, w), "k": ints(k)} for h, w, k in cases), expected=expected)


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_blocks_of_pixels_move_at_any_image_size(mode):
    nodes = [
        node("SpaceToDepth", "x", "deep", blocksize=2),
        node("DepthToSpace", "x", "wide", blocksize=2, mode=mode),
    ]
    model = build(nodes, {"x": ["n", 8, "h", "w"]}, "deep wide")
    converted = check(model, {"x": rand(2, 8, 4, 6)}, {"x": rand(1, 8, 2, 2)})
    with pytest.raises(NnplayError, match="not a multiple of 2"):
        converted.run({"x": rand(1, 8, 3, 2)})


def test_reverse_sequence_leaves_what_follows_each_length():
    reverse = node("ReverseSequence", "x n", "y", batch_axis=0, time_axis=1)
    model = build([reverse], {"x": ["b", "t", 2], "n": (np.int64, ["b"])}, "y")
    check(model, {"x": rand(3, 5, 2), "n": ints([5, 1, 3])}, {"x": rand(1, 2, 2), "n": ints([2])})


@pytest.mark.parametrize(("source", "target"), [("f2", "i2"), ("u2", "f2"), ("f8", "u8")])
def test_bit_cast_keeps_the_bits_of_a_strided_tensor(source, target):
    to = {"i2": 5, "f2": 10, "u8": 13}[target]
    nodes = [node("Transpose", "x", "t"), node("BitCast", "t", "y", to=to)]
    x = rand(3, 4, dtype=source, low=1, high=30000)
    check(build(nodes, {"x": x}, "y", 26), {"x": x}, expected={"y": x.T.view(target)}, tolerance=0)
