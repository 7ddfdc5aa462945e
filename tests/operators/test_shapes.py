"""Views and shape arithmetic, on dynamic sizes and at the edges."""

import itertools

import numpy as np
import pytest

from harness import NnplayError, build, check, convert, node, parse, rand, refusal

LOWEST, HIGHEST = np.iinfo(np.int64).min, np.iinfo(np.int64).max
BOUNDS = [LOWEST, -(2**31), -7, -2, -1, 0, 1, 3, 7, 2**31 - 1, HIGHEST]


def onnx_slice(x, start, end, step):
    """As NumPy, except that going backwards from before the start takes the first element."""
    return x[max(start, -len(x)) if step < 0 else start : end : step]


@pytest.mark.parametrize("step", [1, 2, -1, -3, HIGHEST, LOWEST])
@pytest.mark.parametrize("length", ["n", 5])
def test_slice_with_every_kind_of_bound(step, length):
    cases = list(itertools.product(BOUNDS, BOUNDS))
    nodes = [node("Slice", f"x c{a} c{b} axis step", f"y{a}_{b}") for a, b in cases]
    constants = {f"c{bound}": [bound] for bound in BOUNDS}
    outputs = {each.output[0]: None for each in nodes}
    model = build(nodes, {"x": [length]}, outputs, axis=[0], step=[step], **constants)
    feeds = [{"x": rand(n)} for n in ([0, 1, 2, 5, 9] if length == "n" else [5])]
    check(
        model,
        *feeds,
        expected=lambda feed: {f"y{a}_{b}": onnx_slice(feed["x"], a, b, step) for a, b in cases},
    )


def test_slice_with_bounds_given_at_run_time():
    model = parse(
        "g (float[n] x, int64[1] a, int64[1] b, int64[1] s) => (float[?] y) "
        "{ y = Slice(x, a, b, axis, s) }",
        axis=[0],
    )
    feeds = [
        {"x": rand(5), "a": np.int64([a]), "b": np.int64([b]), "s": np.int64([s])}
        for a, b, s in itertools.product(BOUNDS, BOUNDS, [1, -2, HIGHEST, LOWEST])
    ]
    check(
        model, *feeds, expected=lambda f: {"y": onnx_slice(f["x"], *(int(f[k][0]) for k in "abs"))}
    )


def test_shape_arithmetic_costs_no_step():
    model = parse(
        """g (float[n,t,12] x) => (float[] y) {
          shape = Shape(x)  narrow = Cast<to=6>(shape)  wide = Cast<to=7>(narrow)
          n = Gather(wide, zero)  t = Gather(wide, one)  c = Gather(wide, two)
          rows = Mul(n, t)  each = Div(c, three)
          target = Concat<axis=0>(rows, rest, each)
          e = Exp(x)  y = Reshape(e, target) }""",
        zero=[0],
        one=[1],
        two=[2],
        three=[3],
        rest=[-1],
    )
    assert check(model, {"x": rand(2, 5, 12)}, {"x": rand(1, 1, 12)}).kinds == ["map"]


def test_a_size_that_goes_through_floats_is_read_at_run_time():
    model = parse(
        """g (float[n] x) => (float[?] y, int32[1] size) {
          shape = Shape(x)  real = Cast<to=1>(shape)  part = Mul(real, share)  up = Ceil(part)
          end = Cast<to=7>(up)  front = Slice(x, zero, end)  y = Exp(front)
          result = Shape(y)  size = Cast<to=6>(result) }""",
        share=0.3,
        zero=[0],
    )
    check(model, *({"x": rand(n)} for n in (10, 0, 1, 1000)))


def test_reshape_to_a_shape_given_at_run_time():
    model = parse(
        "g (float[a,b] x, int64[3] s) => (float[?,?,?] y) { t = Neg(x)  y = Reshape(t, s) }"
    )
    shapes = [[2, 3, 4], [0, -1, 2], [-1, 0, 1], [1, 1, -1]]
    converted = check(model, *({"x": rand(4, 6), "s": np.int64(shape)} for shape in shapes))
    for shape in ([5, -1, 1], [-1, -1, 1], [2, -2, -6], [2**40, 2**40, 3]):
        with pytest.raises(NnplayError):
            converted.run({"x": rand(4, 6), "s": np.int64(shape)})


def test_an_unknown_extent_may_be_one_and_broadcast():
    model = parse("g (float[a,b] x, float[c,d] z) => (float[?,?] y) { y = Add(x, z) }")
    shapes = [((3, 4), (3, 4)), ((1, 4), (3, 1)), ((3, 4), (1, 1)), ((1, 1), (0, 2))]
    converted = check(model, *({"x": rand(*x), "z": rand(*z)} for x, z in shapes))
    with pytest.raises(NnplayError, match=r'node "y".*3 and 2 do not broadcast.*x\[0\] = 3'):
        converted.run({"x": rand(3, 4), "z": rand(2, 4)})


def test_an_input_too_small_for_its_windows_is_an_error():
    model = parse("g (float[1,1,h,w] x) => (float[] y) { y = Conv(x, k) }", k=rand(2, 1, 5, 5))
    with pytest.raises(NnplayError, match=r"too small.*x\[2\] = 3"):
        convert(model).run({"x": rand(1, 1, 3, 9)})


def test_an_axis_given_at_run_time_names_const():
    model = parse("g (float[2,3] x, int64[1] axes) => (float[] y) { y = Unsqueeze(x, axes) }")
    assert '"axes"; freeze that with --const' in refusal(model)


def test_zero_size_tensors_go_through_every_kind_of_step():
    model = parse(
        """g (float[n,3,4,4] x) => (float[] y, float[] sum, float[] joined) {
          a = Conv(x, k)  b = MaxPool<kernel_shape=[2,2]>(a)  c = Flatten(b)  d = MatMul(c, w)
          y = Softmax(d)  sum = ReduceSum(y, zero)  joined = Concat<axis=0>(y, w) }""",
        k=rand(5, 3, 3, 3),
        w=rand(5, 2),
        zero=[0],
    )
    check(model, {"x": rand(0, 3, 4, 4)}, {"x": rand(2, 3, 4, 4)}, {"x": rand(0, 3, 4, 4)})


def test_a_product_over_nothing_is_zero():
    model = parse("g (float[2,k] a, float[k,3] b) => (float[2,3] y) { y = MatMul(a, b) }")
    check(model, {"a": rand(2, 0), "b": rand(0, 3)}, expected={"y": np.zeros((2, 3), np.float32)})


def test_scalars():
    model = parse(
        """g (float x, float[3] v) => (float y, float[1] z) {
          dot = MatMul(v, v)  sum = ReduceSum(x)  t = Transpose(sum)  y = Mul(t, dot)
          z = Unsqueeze(y, zero) }""",
        zero=[0],
    )
    check(model)


def test_outputs_that_are_inputs_constants_or_each_other():
    model = parse(
        """g (float[n] x) => (float[n] same, float[2] fixed, float[n] a, float[n] b) {
          same = Identity(x)  fixed = Neg(c)  a = Exp(x)  b = Exp(x) }""",
        c=rand(2),
    )
    check(model)


def test_a_large_broadcast_constant_is_not_stored():
    model = parse(
        """g (float[1000,1000] x) => (float[] y) {
          ones = ConstantOfShape<value=float[1] {1}>(size)  y = Concat<axis=0>(x, ones) }""",
        size=[1000, 1000],
    )
    assert check(model).summary["weight_bytes"] < 1000


def test_an_axis_that_may_broadcast_does_not_disturb_the_layout():
    model = parse(
        """g (float[batch,3,t,t] x, float[batch,1,1,t] mask) => (float[] y) {
          a = Add(x, mask)  y = Softmax(a) }"""
    )
    assert check(model).kinds == ["map", "softmax"]


def test_squeeze_without_axes_keeps_a_batch_that_the_model_needs():
    text = "g (float[n,4,1,1] x) => (float[?,?] y) { s = Squeeze(x)  y = Gemm(s, w) }"
    check(parse(text, w=rand(4, 2)), {"x": rand(3, 4, 1, 1)})


def test_an_empty_part_of_any_shape_is_left_out_of_a_concat():
    model = parse("g (float[n,4] x) => (float[?,?] y) { y = Concat<axis=0>(e, x) }", e=rand(0, 0))
    check(model, expected=lambda feed: {"y": feed["x"]})


def test_a_pooling_window_may_overhang_a_fixed_extent():
    pool = node("AveragePool", "x", "y", kernel_shape=[3, 2], strides=[3, 2])
    check(build([pool], {"x": [1, 2, 2, "w"]}, {"y": None}), {"x": rand(1, 2, 2, 8)})


def test_axes_of_one_name_have_one_typical_size():
    model = parse(
        "g (float[n,3] x, float[n] z) => (float[n,3] a, float[n] b) { a = Neg(x)  b = Neg(z) }"
    )
    assert [port["typical_shape"] for port in convert(model).summary["inputs"]] == [[1, 3], [1]]
