"""If, Loop, Scan, sequences and model-local functions."""

import numpy as np
import pytest

from harness import NnplayError, check, convert, parse, rand, refusal

YES, NO = np.array(True), np.array(False)


def count(n):
    return np.array(n, np.int64)


def test_a_branch_is_chosen_at_each_run():
    model = parse(
        """g (bool c, float[n,4] x) => (float[n,3] y) {
          shifted = Add(x, b)
          z = If(c) <then_branch = t () => (float[n,3] p) { p = MatMul(shifted, w) },
                     else_branch = e () => (float[n,3] q) { m = MatMul(x, w)  q = Relu(m) }>
          y = Neg(z) }""",
        w=rand(4, 3),
        b=rand(4),
    )
    feeds = [
        {"c": c, "x": rand(n, 4)} for c, n in [(YES, 2), (NO, 2), (NO, 50), (YES, 0), (YES, 9)]
    ]
    check(model, *feeds)


def test_a_weight_that_both_branches_use_is_stored_once():
    model = parse(
        """g (bool c, float[1,64] x) => (float[1,64] y) {
          y = If(c) <then_branch = t () => (float[1,64] p) { p = MatMul(x, w) },
                     else_branch = e () => (float[1,64] q) { m = Neg(x)  q = MatMul(m, w) }> }""",
        w=rand(64, 64),
    )
    assert convert(model).summary["weight_bytes"] < 1.1 * 64 * 64 * 4


def test_branches_may_give_different_sizes():
    model = parse(
        """g (bool c, float[n,2] x) => (float[?,?] y) {
          z = If(c) <then_branch = t () => (float[?,?] p) { p = Concat<axis=0>(x, x) },
                     else_branch = e () => (float[?,?] q) { q = Transpose(x) }>
          e = Exp(z)  y = Concat<axis=1>(e, z) }"""
    )
    check(model, *({"c": c, "x": rand(n, 2)} for c in (NO, YES, NO) for n in (3, 400)))


def test_a_constant_condition_folds_away():
    model = parse(
        """g (float[3] x) => (float[3] y) {
          y = If(c) <then_branch = t () => (float[3] p) { p = Exp(x) },
                     else_branch = e () => (float[3] q) { q = Neg(x) }> }""",
        c=YES,
    )
    assert check(model).kinds == ["map"]


def test_an_invalid_branch_fails_only_the_run_that_takes_it():
    model = parse(
        """g (bool c, float[2,3] x) => (float[?,?] y) {
          y = If(c) <then_branch = t () => (float[?,?] p) { p = MatMul(x, x) },
                     else_branch = e () => (float[?,?] q) { q = Neg(x) }> }"""
    )
    converted, x = convert(model), rand(2, 3)
    assert np.array_equal(converted.run({"c": NO, "x": x})["y"], -x)
    with pytest.raises(NnplayError, match="then_branch.*inner extents"):
        converted.run({"c": YES, "x": x})


SQUEEZE_IF_ONE = """
  shape = Shape<start=2>(x)  is_one = Equal(shape, one)
  z = If(is_one) <then_branch = t () => (float[] p) { p = Squeeze(x, last) },
                  else_branch = e () => (float[] q) { q = Identity(x) }>"""


def test_of_branches_that_differ_in_rank_the_one_valid_downstream_is_kept():
    model = parse(
        f"g (float[n,4,t] x) => (float[n,5] y) {{ {SQUEEZE_IF_ONE}  y = Gemm(z, w) }}",
        one=[1],
        last=[2],
        w=rand(4, 5),
    )
    converted = check(model, {"x": rand(3, 4, 1)}, {"x": rand(1, 4, 1)})
    with pytest.raises(NnplayError, match=r"else_branch.*x\[2\] = 2"):
        converted.run({"x": rand(3, 4, 2)})


@pytest.mark.parametrize("frozen", [False, True])
def test_carried_values_that_swap(frozen):
    inputs = "float[5] a, float[5] b" + ("" if frozen else ", int64 n")
    model = parse(
        f"""g ({inputs}) => (float[5] p, float[5] q, float[?,5] all) {{
          p, q, all = Loop(n, "", a, b) <body = l (int64 i, bool c, float[5] u, float[5] v)
              => (bool c2, float[5] v2, float[5] u2, float[5] s) {{
            c2 = Identity(c)  v2 = Identity(v)  u2 = Identity(u)  s = Sub(u, v) }}> }}""",
        **({"n": count(3)} if frozen else {}),
    )
    feed = {"a": rand(5), "b": rand(5)}
    check(model, *([feed] if frozen else [feed | {"n": count(n)} for n in (1, 2, 7)]))


def test_a_value_from_outside_a_loop_survives_all_its_iterations():
    model = parse(
        """g (int64 n, float[40] x) => (float[40] y) {
          outer = Exp(x)
          y = Loop(n, "", x) <body = l (int64 i, bool c, float[40] u) => (bool c2, float[40] v) {
            c2 = Identity(c)  a = Add(outer, u)  b = Softmax(a)  d = Softmax(b)
            v = Mul(b, d) }> }"""
    )
    check(model, *({"n": count(n), "x": rand(40)} for n in (0, 1, 5)))


def test_a_loop_grows_a_value_until_its_data_says_stop():
    model = parse(
        """g (float[k,2] x, float limit) => (float[?,2] y, int64[?] steps) {
          y, steps = Loop("", yes, x) <body = l (int64 i, bool c, float[?,2] u)
              => (bool more, float[?,2] v, int64 j) {
            top = ReduceMax(u, first)  next = Add(top, one)  v = Concat<axis=0>(u, next)
            highest = ReduceMax<keepdims=0>(v)  more = Less(highest, limit)
            j = Identity(i) }> }""",
        yes=YES,
        first=[0],
        one=1.0,
    )
    check(
        model,
        *(
            {"x": rand(k, 2), "limit": np.array(n, np.float32)}
            for k, n in [(1, 4), (3, 300), (2, 0)]
        ),
    )


def test_nested_loops_and_branches():
    model = parse(
        """g (int64 n, float[3] x) => (float[3] y) {
          y = Loop(n, "", x) <body = a (int64 i, bool c, float[3] u) => (bool c2, float[3] v) {
            c2 = Identity(c)  base = Cos(u)
            v = Loop(i, "", u) <body = b (int64 j, bool d, float[3] s) => (bool d2, float[3] t) {
              d2 = Identity(d)  rest = Mod(j, two)  odd = Cast<to=9>(rest)
              t = If(odd) <then_branch = p () => (float[3] r) { r = Add(s, base) },
                           else_branch = q () => (float[3] h) { h = Tanh(s) }> }> }> }""",
        two=2,
    )
    check(model, *({"n": count(n), "x": rand(3)} for n in (6, 0, 3)))


def test_scan_along_other_axes_and_backwards():
    model = parse(
        """g (float[4] h, float[4,t] x) => (float[4] last, float[4,t] y) {
          last, y = Scan(h, x) <num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1],
                                scan_output_axes=[-1], scan_output_directions=[1],
            body = l (float[4] s, float[4] e) => (float[4] s2, float[4] o) {
              m = MatMul(s, w)  a = Add(m, e)  s2 = Tanh(a)  o = Neg(s2) }> }""",
        w=rand(4, 4),
    )
    check(model, *({"h": rand(4), "x": rand(4, t)} for t in (9, 1, 30)))


SEQUENCE_LOOP = """g (float[6,m] x {}) => (float[?,m] y) {{
  rows = SplitToSequence<keepdims=0>(x)  empty = SequenceEmpty()  {}
  all = Loop(n, "", empty) <body = l (int64 i, bool c, seq(float[m]) s)
      => (bool c2, seq(float[m]) t) {{
    c2 = Identity(c)  row = SequenceAt(rows, {})  e = Exp(row)  t = SequenceInsert(s, e, zero) }}>
  fewer = SequenceErase(all)
  y = ConcatFromSequence<axis=0, new_axis=1>(fewer) }}"""


def test_a_loop_over_a_sequence_of_known_length():
    check(parse(SEQUENCE_LOOP.format("", "n = SequenceLength(rows)", "i"), zero=0))


def test_a_loop_of_unknown_length_over_such_a_sequence():
    model = parse(SEQUENCE_LOOP.format(", int64 n", "", "i"), zero=0)
    check(model, *({"x": rand(6, 3), "n": count(n)} for n in (6, 2)))


def test_functions_take_attributes_and_their_defaults():
    model = parse(
        """<ir_version: 10, opset_import: ["": 21, "local": 1]>
        g (float[n] x) => (float[n] y) { a = local.twice<slope=0.5>(x)  y = local.leaky(a) }
        <domain: "local", opset_import: ["": 21]>
        leaky <slope: float = 0.25> (x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }
        <domain: "local", opset_import: ["": 21, "local": 1]>
        twice <slope> (x) => (y) {
          a = local.leaky<slope: float = @slope>(x)  y = local.leaky<slope: float = @slope>(a) }"""
    )
    x = rand(9)
    check(model, {"x": x}, expected={"y": np.where(x < 0, x / 16, x)})


def test_a_recursive_function_is_refused():
    model = parse(
        """<ir_version: 10, opset_import: ["": 21, "local": 1]>
        g (float[2] x) => (float[2] y) { y = local.f(x) }
        <domain: "local", opset_import: ["": 21, "local": 1]> f (x) => (y) { y = local.f(x) }"""
    )
    assert "recursion" in refusal(model)


def test_a_sequence_is_indexed_at_run_time():
    model = parse(
        """g (float[5,2] x, int64 k) => (float[2] y) {
          rows = SplitToSequence<keepdims=0>(x)  y = SequenceAt(rows, k) }"""
    )
    check(model, *({"x": rand(5, 2), "k": count(k)} for k in (3, 0, -1)))


@pytest.mark.parametrize(("declared", "length"), [("n,4", 1), ("n,4,t", 3)])
def test_where_a_rank_cannot_vary_the_declared_one_decides(declared, length):
    text = f"""g (float[n,4,t] x, float[{declared}] old)
      => (float[{declared}] y, float[{declared}] new) {{
      {SQUEEZE_IF_ONE}  y = Neg(z)  new = Abs(z) }}"""
    flags = ("--state", "old=new")
    converted, x = convert(parse(text, one=[1], last=[2]), *flags), rand(2, 4, length)
    assert np.array_equal(converted.run({"x": x})["y"], -x.squeeze())
    with pytest.raises(NnplayError, match="another rank.*--shape"):
        converted.run({"x": rand(2, 4, 4 - length)})


def test_many_conditional_squeezes_are_not_tried_in_every_combination():
    blocks = "".join(
        f"""s{i} = Shape<start=-1>(x{i})  q{i} = Equal(s{i}, one)
        t{i} = If(q{i}) <then_branch = a () => (float[] u{i}) {{ u{i} = Squeeze(x{i}, last) }},
                         else_branch = b () => (float[] v{i}) {{ v{i} = Identity(x{i}) }}>
        x{i + 1} = Add(t{i}, x0) """
        for i in range(30)
    )
    text = f"g (float[n,c] x0) => (float[?,?] y) {{ {blocks} y = Neg(x30) }}"
    x = rand(2, 3)
    check(parse(text, one=[1], last=[-1]), {"x0": x}, expected={"y": -31 * x})
