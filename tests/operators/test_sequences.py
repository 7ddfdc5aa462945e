"""Sequences whose length is known only in a run."""

import time

import numpy as np
import pytest

from harness import NnplayError, Player, check, convert, parse, rand, refusal


def count(n):
    return np.array(n, np.int64)


def appending(work, start="SequenceEmpty()"):
    """A loop of `n` iterations, whose `work` makes the list `t` of `s`. The last is `all`."""
    return f"""first = {start}
      all = Loop(n, "", first) <body = l (int64 i, bool c, seq(float[]) s)
          => (bool d, seq(float[]) t) {{ d = Identity(c)  {work} }}>"""


APPEND = "row = Gather(x, i)  t = SequenceInsert(s, row)"
APPEND_IF_POSITIVE = """row = Gather(x, i)
  sum = ReduceSum<keepdims=0>(row)  p = Greater(sum, nought)
  t = If(p) <then_branch = a () => (seq(float[]) u) { u = SequenceInsert(s, row) },
             else_branch = b () => (seq(float[]) v) { v = Identity(s) }>"""
APPEND_TWICE_IN_A_LOOP = """row = Gather(x, i)  twice = Min(n, two)
  t = Loop(twice, "", s) <body = m (int64 j, bool e, seq(float[]) u) => (bool f, seq(float[]) v) {
    f = Identity(e)  v = SequenceInsert(u, row) }>"""
CONSTANTS = {"nought": 0.0, "zero": 0, "one": 1, "two": 2, "zeros": [0], "ones": [1]}


def model_of(body, inputs="float[m,2,3] x, int64 n", outputs="float[] y"):
    return parse(f"g ({inputs}) => ({outputs}) {{ {body} }}", **CONSTANTS)


def feeds(*counts):
    return [{"x": rand(n, 2, 3, low=-0.7), "n": count(n)} for n in counts]


@pytest.mark.parametrize("work", [APPEND, APPEND_IF_POSITIVE, APPEND_TWICE_IN_A_LOOP])
@pytest.mark.parametrize("how", ["axis=0", "axis=1", "axis=0, new_axis=1", "axis=-1, new_axis=1"])
def test_a_list_is_appended_to_in_a_loop(work, how):
    check(model_of(f"{appending(work)}  y = ConcatFromSequence<{how}>(all)"), *feeds(5, 40, 3))


@pytest.mark.parametrize("work", [APPEND, APPEND_IF_POSITIVE, APPEND_TWICE_IN_A_LOOP])
def test_appending_takes_linear_time(work):
    body = f"{appending(work)}  y = ConcatFromSequence<axis=0>(all)"
    player = Player(convert(model_of(body, "float[m,256] x, int64 n")).model)

    def seconds(n):
        feed, start = {"x": np.ones((n, 256), np.float32), "n": count(n)}, time.process_time()
        player.run(feed)
        return time.process_time() - start

    seconds(8000)
    assert min(map(seconds, [8000] * 3)) < 64 * min(map(seconds, [500] * 3))


def test_a_shorter_list_keeps_its_items_while_a_longer_one_grows():
    work = """row = Gather(x, i)  minus = Neg(row)  other = SequenceInsert(s, minus)
      longer = SequenceInsert(s, row)  all_other = ConcatFromSequence<axis=0>(other)
      mean = ReduceMean(all_other)  next = Add(row, mean)  t = SequenceInsert(longer, next)"""
    check(model_of(f"{appending(work)}  y = ConcatFromSequence<axis=0>(all)"), *feeds(4, 1, 9))


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_items_of_different_sizes(axis):
    work = """end = Add(i, ones)  part = Slice(x, zeros, end)
      item = Transpose<perm=[{}]>(part)  t = SequenceInsert(s, item)"""
    order = ["0,1,2", "1,0,2", "1,2,0"][axis]
    body = f"""{appending(work.format(order))}  y = ConcatFromSequence<axis={axis}>(all)
      middle = Div(n, two)  z = SequenceAt(all, middle)  length = SequenceLength(all)"""
    check(model_of(body, outputs="float[] y, float[] z, int64 length"), *feeds(4, 1, 7))


def test_an_item_is_read_back_in_the_loop():
    work = """back = Neg(one)  last = SequenceAt(s, back)  next = Sin(last)
      t = SequenceInsert(s, next)"""
    body = f"{appending(work, 'SequenceConstruct(x)')}  y = ConcatFromSequence<axis=1>(all)"
    check(model_of(body), *feeds(3, 1, 6), {"x": rand(2, 2, 3), "n": count(0)})


def test_a_queue():
    work = """row = Gather(x, i)  more = SequenceInsert(s, row)  length = SequenceLength(more)
      full = Greater(length, two)
      t = If(full) <then_branch = a () => (seq(float[]) u) { u = SequenceErase(more, zero) },
                    else_branch = b () => (seq(float[]) v) { v = Identity(more) }>"""
    check(model_of(f"{appending(work)}  y = ConcatFromSequence<axis=0>(all)"), *feeds(6, 1, 2))


def test_a_constant_loop_appends_conditionally():
    body = f"n = Constant<value_int=300>()  {appending(APPEND_IF_POSITIVE)}"
    model = model_of(f"{body}  y = ConcatFromSequence<axis=0>(all)", "float[300,2] x")
    assert len(check(model).kinds) < 30


@pytest.mark.parametrize("position", [0, 2, -1, -3])
def test_positions_that_are_known_only_in_a_run(position):
    body = """head = Slice(x, zeros, ones)  three = SequenceConstruct(x, head, x)  minus = Neg(x)
      four = SequenceInsert(three, minus, n)  at = Add(n, zero)  z = SequenceAt(three, at)
      rest = SequenceErase(four, one)  y = ConcatFromSequence<axis=0>(rest)"""
    check(
        model_of(body, outputs="float[] y, float[] z"), {"x": rand(2, 2, 3), "n": count(position)}
    )


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("split", ["(x)", "(x, two)", "(x, n)", "(x, sizes)"])
def test_a_split_into_a_number_of_parts_that_varies(axis, split):
    body = f"""parts = SplitToSequence<axis={axis}>{split}
      mapped = SequenceMap(parts, x) <body = f (float[] u, float[] whole) => (float[] v) {{
        top = ReduceMax(whole)  p = Softmax<axis={axis}>(u)  v = Add(p, top) }}>
      y = ConcatFromSequence<axis={axis}>(mapped)  back = Neg(one)  z = SequenceAt(parts, back)"""
    model = model_of(body, "float[a,b,c] x, int64 n, int64[k] sizes", "float[] y, float[] z")
    cases = [(5, 3, [2, 1, 2]), (1, 1, [1]), (4, 9, [3, 1])]
    check(
        model,
        *({"x": rand(e, e, e), "n": count(n), "sizes": count(sizes)} for e, n, sizes in cases),
    )


@pytest.mark.parametrize("length", ["m", "4"])
def test_unbind_as_pytorch_exports_it(length):
    body = "rows = SplitToSequence<keepdims=0>(x, one)  y = SequenceAt(rows, one)"
    check(model_of(body, f"float[{length},3] x"))


def test_the_mean_of_an_empty_bag_is_zero():
    body = "end = Add(n, zeros)  bag = Slice(x, zeros, end, zeros)  y = ReduceMean(bag, zeros)"
    check(model_of(body), *({"x": rand(3, 2, 3), "n": count(n)} for n in (2, 0)))


def test_bags_as_the_dynamo_exporter_writes_them():
    body = """bags = Size(starts)  total = Shape<end=1>(x)  offsets = Concat<axis=0>(starts, total)
      none = SequenceEmpty()  enters = Less(zero, bags)
      all, last = Loop("", enters, none, zero) <body = l (int64 i, bool c, seq(float[]) s, int64 k)
          => (bool d, seq(float[]) t, int64 next) {
        at = Reshape(k, ones)  second = Add(at, one)  third = Add(at, two)
        start = Slice(offsets, at, second)  end = Slice(offsets, second, third)
        rows = Slice(x, start, end)  sum = ReduceSum(rows, zeros)  t = SequenceInsert(s, sum)
        next = Add(k, one)  d = Less(next, bags) }>
      y = ConcatFromSequence<axis=0>(all)"""
    model = model_of(body, "float[m,4] x, int64[b] starts")
    check(model, *({"x": rand(7, 4), "starts": count(each)} for each in ([0, 2, 2, 5], [0])))


def test_sequences_that_were_split_along_different_axes_meet():
    body = """c = Greater(n, zero)
      s = If(c) <then_branch = a () => (seq(float[]) u) { u = SplitToSequence<axis=1>(x) },
                 else_branch = b () => (seq(float[]) v) { v = SplitToSequence<axis=2>(x) }>
      y = ConcatFromSequence<axis=1, new_axis=1>(s)"""
    model = model_of(body, "float[2,b,c] x, int64 n")
    check(model, *({"x": rand(2, 3, 4), "n": count(n)} for n in (1, 0)))


@pytest.mark.parametrize("element", ["float16", "int64", "bool"])
def test_scalars_of_other_types(element):
    body = """parts = SplitToSequence<keepdims=0>(x)  item = SequenceAt(parts, zero)
      more = SequenceInsert(parts, item)  y = ConcatFromSequence<axis=0, new_axis=1>(more)"""
    check(model_of(body, f"{element}[n] x", f"{element}[] y"))


@pytest.mark.parametrize(
    ("body", "n", "sizes", "message"),
    [
        ("y = SequenceAt(parts, n)", 2, [1, 2], "position 2 is outside a sequence of 2"),
        ("y = SequenceAt(parts, n)", -3, [1, 2], "position -3 is outside"),
        ("y = SequenceAt(parts, n)", 0, [4, -1], "must not be negative"),
        ("y = SequenceAt(parts, n)", 0, [1, 1], "must sum to 3"),
        ("y = ConcatFromSequence<axis=1>(parts)", 0, [1, 2], "extents on axis 0 differ"),
        ("s = SequenceErase(parts)  y = ConcatFromSequence<axis=0>(s)", 0, [3], "is empty"),
    ],
)
def test_a_run_that_misuses_a_sequence_fails(body, n, sizes, message):
    model = model_of(
        f"parts = SplitToSequence(x, sizes)  {body}", "float[3,2] x, int64 n, int64[k] sizes"
    )
    with pytest.raises(NnplayError, match=message):
        convert(model).run({"x": rand(3, 2), "n": count(n), "sizes": count(sizes)})


def test_items_of_several_ranks_need_a_known_length():
    body = f"{appending(APPEND, 'SequenceConstruct(x)')}  y = SequenceAt(all, zero)"
    assert "--const" in refusal(model_of(body))


def test_a_carried_tensor_grows_in_place_only_where_that_is_all_that_happens_to_it():
    model = model_of(
        """y, z = Loop(n, "", x, x) <body = l (int64 i, bool c, float[] u, float[] v)
              => (bool d, float[] p, float[] q) {
            d = Identity(c)  top = ReduceMax(v, zeros)  p = Concat<axis=0>(u, top)
            low = ReduceMin(p, zeros)  less = Neg(low)  q = Concat<axis=0>(u, less, low) }>""",
        outputs="float[] y, float[] z",
    )
    check(model, *feeds(3, 1, 8))
