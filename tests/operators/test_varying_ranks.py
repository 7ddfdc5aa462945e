"""Tensors whose rank depends on the inputs."""

import json

import numpy as np
import pytest

from harness import NnplayError, check, convert, parse, rand, run_tool, save

YES, NO = np.array(True), np.array(False)
BATCHES = (1, 3, 1, 2)


def port_of(converted):
    return converted.summary["outputs"][0]


def test_an_output_has_the_rank_of_its_run_and_its_port_the_largest():
    model = parse("g (float[n,4,t] x) => (float[] y) { y = Squeeze(x) }")
    shapes = [(1, 4, 1), (2, 4, 1), (1, 4, 3), (2, 4, 3), (0, 4, 1), (1, 4, 1)]
    converted = check(model, *({"x": rand(*shape)} for shape in shapes))
    assert port_of(converted)["rank_varies"] and len(port_of(converted)["shape"]) == 3
    assert "or fewer axes" in run_tool("nnplay", "inspect", converted.path).stdout


@pytest.mark.parametrize("flags", [(), ("--optimize", "none")])
def test_a_layer_that_serves_both_ranks_makes_only_the_checks_of_each(flags):
    model = parse(
        """g (float[a,b,3] x) => (float[] y) {
             q = Squeeze(x)  t = MatMul(q, q)  s = Shape(t)  y = Reshape(q, s) }"""
    )
    converted = check(model, {"x": rand(3, 1, 3)}, {"x": rand(2, 3, 3)}, flags=flags)
    with pytest.raises(NnplayError, match="differ"):
        converted.run({"x": rand(2, 1, 3)})


def test_a_reshape_that_suits_one_rank_does_not_serve_the_other():
    model = parse(
        """g (float[a,b] x) => (float[] y) {
             q = Squeeze(x)  r = Transpose(q)  t = Add(q, r)  s = Shape(t)  y = Reshape(q, s) }"""
    )
    check(model, *({"x": rand(*shape)} for shape in ((1, 3), (3, 1), (3, 3), (1, 1))))


def test_an_output_may_be_a_scalar():
    model = parse("g (float[n,1] x) => (float[] y) { e = Exp(x)  y = Squeeze(e) }")
    check(model, *({"x": rand(n, 1)} for n in BATCHES))


def test_a_range_that_leaves_out_one_fixes_the_rank():
    model = parse("g (float[n,4,1] x) => (float[] y) { y = Squeeze(x) }")
    converted = check(model, {"x": rand(2, 4, 1)}, flags=("--dim", "n=2.."))
    assert not port_of(converted)["rank_varies"]


def test_a_classifier_after_a_squeeze_is_compiled_once():
    text = """g (float[n,64,1,1] x) => (float[] y) {{
      s = Squeeze(x{})  m = MatMul(s, w)  a = Add(m, b)  r = Relu(a)  k = Mul(r, b)
      h = MatMul(k, w)  y = Softmax(h) }}"""
    constants = {"w": rand(64, 64), "b": rand(64)}
    converted = check(
        parse(text.format(""), **constants), *({"x": rand(n, 64, 1, 1)} for n in BATCHES)
    )
    plain = convert(parse(text.format(", axes"), axes=[2, 3], **constants))
    assert converted.kinds == plain.kinds
    assert converted.summary["weight_bytes"] == plain.summary["weight_bytes"]


def test_a_gemm_takes_a_squeezed_batch_of_one():
    text = "g (float[n,4,1,1] x) => (float[?,2] y) { s = Squeeze(x)  y = Gemm(s, w, b) }"
    model = parse(text, w=rand(4, 2), b=rand(2))
    assert check(model, *({"x": rand(n, 4, 1, 1)} for n in BATCHES)).kinds == ["matmul"]


@pytest.mark.parametrize(
    "work",
    [
        "y = Softmax<axis=0>(s)",
        "y = ReduceSum(s, zero)",
        "y = ArgMax<axis=0>(s)",
        "y = Concat<axis=0>(s, s)",
        "y = Transpose(s)",
        "y = Shape(s)",
        "y = Gather(s, zero)",
        "y = Flatten(s)",
        "u = Unsqueeze(s, one)  y = Add(u, s)",
        "shape = Shape(s)  n = Size(shape)  axis = Sub(n, one)  y = ReduceMax(s, axis)",
    ],
)
def test_what_means_something_else_at_another_rank(work):
    text = f"g (float[n,3,3] x) => (y) {{ s = Squeeze(x)  {work} }}"
    check(parse(text, zero=[0], one=[1]), *({"x": rand(n, 3, 3)} for n in BATCHES))


@pytest.mark.parametrize("flags", [(), ("--weights", "int8"), ("--weights", "f16")])
def test_the_ranks_share_their_weights(flags):
    text = """g (float[n,128] x) => (float[] y) {
      s = Squeeze(x)  c = Softmax<axis=0>(s)  m = MatMul(c, w)  y = Add(m, b) }"""
    model = parse(text, w=rand(128, 128), b=rand(128))
    converted = check(model, *({"x": rand(n, 128)} for n in BATCHES), flags=flags, tolerance=0.02)
    assert converted.kinds.count("matmul") == 2
    fixed = convert(model, "--dim", "n=1", *flags)
    assert converted.summary["weight_bytes"] < 1.05 * fixed.summary["weight_bytes"]


def test_quantised_weights_stay_narrow_under_each_rank():
    model = parse(
        """g (float[n,128] x) => (float[] y) {
          s = Squeeze(x)  c = Softmax<axis=0>(s)  w = DequantizeLinear(codes, scale)
          y = MatMul(c, w) }""",
        codes=rand(128, 128, dtype=np.int8),
        scale=0.1,
    )
    converted = check(model, *({"x": rand(n, 128)} for n in BATCHES))
    assert converted.summary["weight_bytes"] < 1.2 * 128 * 128


def test_what_does_not_depend_on_the_rank_or_comes_after_it_is_restored_is_compiled_once():
    model = parse(
        """g (float[n,8] x) => (float[?,8] y) {
          s = Squeeze(x)  c = Softmax<axis=0>(s)  beside = MatMul(x, w)  a = Add(c, beside)
          y = MatMul(a, w) }""",
        w=rand(8, 8),
    )
    converted = check(model, *({"x": rand(n, 8)} for n in BATCHES))
    assert converted.kinds.count("matmul") == 2 and not port_of(converted)["rank_varies"]


@pytest.mark.parametrize("ending", ["y = Reshape(found, rows)", "y = Neg(found)"])
def test_a_search_that_finds_exactly_one(ending):
    model = parse(
        f"""g (float[6] scores, float[6,4] boxes) => (float[] y) {{
          r = Relu(scores)  at = NonZero(r)  s = Squeeze(at)
          found = Gather(boxes, s)  {ending} }}""",
        rows=[-1, 4],
    )
    scores = [np.float32(np.arange(6) >= 6 - found) for found in (1, 3, 0, 1, 6)]
    check(model, *({"scores": each, "boxes": rand(6, 4)} for each in scores))


def test_branches_of_different_ranks_that_data_chooses():
    model = parse(
        """g (bool c, bool d, float[n,4] x) => (float[] y, float[] z) {
          a = If(c) <then_branch = t () => (float[] p) {
                       p = If(d) <then_branch = u () => (float[] r) {
                                    r = ReduceSum<keepdims=0>(x) },
                                  else_branch = v () => (float[] s) { s = Relu(x) }> },
                     else_branch = e () => (float[] q) { q = Identity(empty) }>
          y = Exp(a)  z = ReduceSum<keepdims=0>(y) }""",
        empty=rand(0),
    )
    check(model, *({"c": c, "d": d, "x": rand(2, 4)} for c in (YES, NO, YES) for d in (NO, YES)))


def test_the_declared_rank_is_only_a_hint():
    text = """g (float[n,4,t] x) => (float[n,4] y) {
      shape = Shape<start=2>(x)  is_one = Equal(shape, one)
      z = If(is_one) <then_branch = t () => (float[] p) { p = Squeeze(x, last) },
                      else_branch = e () => (float[] q) { q = Identity(x) }>
      y = Neg(z) }"""
    check(parse(text, one=[1], last=[2]), *({"x": rand(2, 4, t)} for t in BATCHES))


def test_a_rank_leaves_a_function_that_is_called_twice():
    model = parse(
        """<ir_version: 10, opset_import: ["": 21, "local": 1]>
        g (float[n,2] a, float[m,2] b) => (float[] p, float[] q) { p = local.f(a)  q = local.f(b) }
        <domain: "local", opset_import: ["": 21]>
        f (x) => (y) { s = Squeeze(x)  y = Softmax<axis=0>(s) }"""
    )
    check(model, *({"a": rand(n, 2), "b": rand(m, 2)} for n in (1, 3) for m in (1, 2)))


def test_a_rank_varies_from_one_iteration_to_the_next():
    model = parse(
        """g (float[n,3] x, int64 count) => (float[?] y) {
          y = Loop(count, "") <body = l (int64 i, bool c) => (bool d, float total) {
            d = Identity(c)  end = Add(i, one)  rows = Slice(x, zero, end)  s = Squeeze(rows)
            p = Softmax<axis=0>(s)  m = Mul(p, s)  total = ReduceSum<keepdims=0>(m) }> }""",
        zero=[0],
        one=[1],
    )
    check(model, {"x": rand(4, 3), "count": np.array(4)})


@pytest.mark.parametrize("trips", ["n", '""'])
def test_a_carried_scalar_grows_into_a_vector(trips):
    model = parse(
        f"""g (float[3] x, int64 n) => (float[] y, int64[?] steps) {{
          enters = Less(none, n)
          y, steps = Loop({trips}, enters, zero) <body = l (int64 i, bool c, float[] u)
              => (bool d, float[] v, int64 j) {{
            v = Add(u, x)  j = Add(i, one)  d = Less(j, n) }}> }}""",
        zero=0.0,
        none=0,
        one=1,
    )
    check(model, *({"x": rand(3), "n": np.array(n)} for n in (3, 0, 1, 2)))


def test_independent_ranks_do_not_multiply():
    count = 12
    inputs = ", ".join(f"float[n{i},3] x{i}" for i in range(count))
    outputs = ", ".join(f"float[] y{i}" for i in range(count))
    body = "".join(f"s{i} = Squeeze(x{i}) " for i in range(count))
    body += "".join(f"y{i} = Softmax<axis=0>(s{i}) " for i in range(count))
    feeds = [{f"x{i}": rand(1 + (i + run) % 3, 3) for i in range(count)} for run in range(3)]
    converted = check(parse(f"g ({inputs}) => ({outputs}) {{ {body} }}"), *feeds)
    assert converted.kinds.count("softmax") == 2 * count


def test_past_the_limit_a_run_fails_and_names_the_remedy():
    model = parse("g (float[a,b,c,d,e] x) => (float[] y) { y = Squeeze(x) }")
    converted = check(model, {"x": rand(1, 2, 1, 1, 2)}, {"x": rand(2, 1, 2, 2, 3)})
    assert "past the limits" in converted.summary["notices"][0]
    with pytest.raises(NnplayError, match="extent 1 on axis 4.*--dim"):
        converted.run({"x": rand(2, 2, 2, 2, 1)})


def test_an_option_that_needs_one_rank_says_that_it_got_one():
    model = parse("g (float[n,2,3,4] x) => (float[] y) { y = Squeeze(x) }")
    converted = convert(model, "--layout", "y=nhwc")
    assert "--layout needs it to have one rank" in json.dumps(converted.summary)
    x = rand(1, 2, 3, 4)
    assert np.array_equal(converted.run({"x": x})["y"], x[0].transpose(0, 2, 1))


@pytest.mark.parametrize("batch", [1, 3])
def test_verify_follows_the_rank(batch, tmp_path):
    model = parse("g (float[n,4] x) => (float[] y) { s = Squeeze(x)  y = Softmax<axis=0>(s) }")
    np.save(tmp_path / "x.npy", rand(batch, 4))
    done = run_tool("nnplay", "verify", save(model), "--input", f"x={tmp_path / 'x.npy'}")
    assert done.returncode == 0, done.stdout + done.stderr
