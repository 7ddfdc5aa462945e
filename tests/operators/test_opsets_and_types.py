"""Meanings that changed between opsets, the rarer element types, and special values."""

import ml_dtypes
import numpy as np
import pytest

from harness import build, check, convert, node, parse, rand, refusal

NAN, INF = np.nan, np.inf


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("axis", [{}, {"axis": 1}])
def test_the_softmax_family_flattened_its_input_until_opset_13(op, opset, axis):
    check(build([node(op, "x", "y", **axis)], {"x": ["n", 3, 4]}, "y", opset=opset))


@pytest.mark.parametrize(
    ("opset", "text"),
    [
        (9, "y = Slice<starts=[1], ends=[-1], axes=[2]>(x)"),
        (10, "y = Clip<min=-0.25>(x)"),
        (11, 'y = Clip(x, "", high)'),
        (11, "y = Squeeze<axes=[-2]>(x)"),
        (11, "y = Squeeze(x)"),
        (11, "y = Unsqueeze<axes=[-1, 0]>(x)"),
        (11, "a, y = Split<axis=2, split=[1, 4]>(x)"),
        (18, "a, y = Split<axis=2, num_outputs=2>(x)"),
        (11, "y = ReduceSum<axes=[0, -1], keepdims=0>(x)"),
        (13, "y = ReduceSum(x, none)"),
        (13, "y = ReduceSum<noop_with_empty_axes=1>(x, none)"),
        (17, "y = ReduceMax<axes=[2]>(x)"),
        (18, "y = ReduceMax(x, last)"),
        (7, "y, mask = Dropout<ratio=0.5>(x)"),
        (13, 'y = Dropout(x, "")'),
    ],
)
def test_attributes_that_became_inputs(opset, text):
    constants = {"high": 0.25, "last": [2], "none": np.zeros(0, np.int64)}
    used = {name: value for name, value in constants.items() if name in text}
    model = parse(f"g (float[3,1,5] x) => (float[] y) {{ {text} }}", opset=opset, **used)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    check(model)


def test_opset_6_broadcast_along_an_axis():
    b, x = rand(3), rand(2, 3, 4)
    model = build([node("Sub", "x b", "y", broadcast=1, axis=1)], {"x": x}, "y", opset=6, b=b)
    check(model, {"x": x}, expected={"y": x - b[:, None]})


def test_an_empty_tensor_stands_for_an_absent_input():
    x = rand(4)
    model = build([node("Clip", "x no high", "y")], {"x": x}, "y", no=rand(0), high=0.0)
    check(model, {"x": x}, expected={"y": np.minimum(x, 0)})


def test_training_is_refused_by_name():
    model = build([node("Dropout", "x r t", "y")], {"x": [3]}, "y", r=0.5, t=np.array(True))
    assert "training" in refusal(model)


def test_strings_are_refused_by_name():
    assert "string" in refusal(build([node("Cast", "x", "y", to=8)], {"x": [3]}, "y"))


@pytest.mark.parametrize("op", ["Relu", "Max", "Min", "ReduceMax"])
def test_nan_propagates(op):
    x = np.float32([[NAN, -1, 2] * 5])
    inputs = "zero x" if op in ("Max", "Min") else "x"
    model = build([node(op, inputs, "y")], {"x": x}, "y", zero=0.0)
    results = {"Min": np.minimum(x, 0), "ReduceMax": np.float32([[NAN]])}
    check(model, {"x": x}, expected={"y": results.get(op, np.maximum(x, 0))})


def test_nan_survives_a_relu_that_is_fused_into_a_layer():
    model = parse(
        "g (float[2,1] x) => (float[2,9] y) { t = MatMul(x, w)  y = Relu(t) }",
        w=np.ones((1, 9), np.float32),
    )
    x = np.float32([[NAN], [-1]])
    check(model, {"x": x}, expected={"y": np.maximum(x, np.zeros(9, np.float32))})


def test_rows_masked_with_minus_infinity():
    model = parse("g (float[2,2] x) => (float[2,2] y) { y = Softmax(x) }")
    x = np.float32([[-INF, -INF], [-INF, 3]])
    check(model, {"x": x}, expected={"y": np.float32([[NAN, NAN], [0, 1]])})


def test_double_keeps_its_precision():
    model = parse(
        """g (double[n,6] x) => (double[n,4] y) {
          a = Gemm(x, w, b)  c = Tanh(a)  d = Softmax(c)  m = ReduceMean(d)  y = Sub(d, m) }""",
        w=rand(6, 4, dtype="f8"),
        b=rand(4, dtype="f8"),
    )
    check(model, tolerance=1e-13)


def test_int64_keeps_its_precision():
    x = np.int64([[2**60 + 1, 3], [-(2**55) - 1, 7]])
    model = parse(
        """g (int64[2,2] x) => (int64[2,1] y) {
          a = MatMul(x, w)  b = Div(a, two)  y = ReduceSum(b, one) }""",
        w=[[2, 0], [0, 4]],
        two=2,
        one=[1],
    )
    assert convert(model).run({"x": x})["y"].tolist() == [[2**60 + 7], [-(2**55) + 13]]


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_integers_wrap_at_their_own_width(dtype):
    x = np.array([np.iinfo(dtype).max, np.iinfo(dtype).min, 5], dtype)
    nodes = [node("Add", "x x", "a"), node("Mul", "a x", "b"), node("Max", "a b", "y")]
    y = check(build(nodes, {"x": x}, "y"), {"x": x}, expected={"y": np.maximum(x + x, (x + x) * x)})
    assert y.run({"x": x})["y"].tolist() == np.maximum(x + x, (x + x) * x).tolist()


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_half_precision_model_computes_in_float32_and_rounds_once(dtype):
    x, w = rand(3, 300).astype(dtype), rand(300, 4).astype(dtype)
    nodes = [node("MatMul", "x w", "a"), node("Relu", "a", "y")]
    expected = np.maximum(x.astype("f8") @ w.astype("f8"), 0).astype(dtype)
    check(build(nodes, {"x": x}, "y", w=w), {"x": x}, expected={"y": expected}, tolerance=1e-3)


def test_a_cast_to_half_precision_rounds():
    model = parse("g (float[2] x) => (float[2] y) { h = Cast<to=10>(x)  y = Cast<to=1>(h) }")
    check(
        model, {"x": np.float32([2049, 1e6])}, expected={"y": np.float32([2048, INF])}, tolerance=0
    )


def test_celu_leaves_a_positive_number_as_it_is():
    x = np.append(rand(99, low=0, high=9), np.float32([3e38, INF]))
    model = build([node("Celu", "x", "y", alpha=0.3)], {"x": x}, "y")
    assert np.array_equal(check(model, {"x": x}).run({"x": x})["y"], x)


def test_bit_cast_keeps_every_pattern_of_16_bits():
    x = np.arange(1 << 16).astype(np.uint16)
    nodes = [node("BitCast", "x", "half", to=10), node("BitCast", "half", "y", to=4)]
    check(build(nodes, {"x": x}, "y", 26), {"x": x}, expected={"y": x})
    feed = {"half": x.view(np.float16)}
    check(build(nodes[1:], feed, "y", 26), feed, expected={"y": x})


@pytest.mark.parametrize("mode", ["IDF", "TFIDF"])
def test_the_weights_of_n_grams_are_in_the_order_of_the_pool(mode):
    lengths = {"min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0}
    pool = {"pool_int64s": [1, 2, 3], "ngram_counts": [0], "ngram_indexes": [2, 0, 1]}
    counter = node(
        "TfIdfVectorizer", "x", "y", mode=mode, weights=[0.1, 0.2, 0.4], **lengths | pool
    )
    feed = {"x": np.int64([1, 2, 2, 3])}
    check(build([counter], feed, "y"), feed)
