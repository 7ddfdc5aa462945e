"""The light steps, control flow and sizes that depend on data, against ONNX Runtime."""

import numpy as np
import pytest
from generated import SANITIZED, RunFailed, build, check, generate, self_test

import forests
import harness
from harness import assert_close, parse, rand
from nnplay_ctypes import Refused

MIXED_TYPES = """g (float[6,7] x, int64[6,7] n, uint8[6,7] b, float16[6,7] h)
    => (float[7] y, int32[7,6] m, float16[6,7] g, bool[6,7] less, double[6] d, uint8[6,7] c) {
    sum = CumSum(x, zero)  whole = Cast<to=7>(sum)  product = Mul(whole, n)
    run = CumSum(product, one)  rest = Mod(run, seven)  narrow = Cast<to=6>(rest)
    m = Transpose(narrow)
    real = Cast<to=1>(run)  y = ReduceMean<keepdims=0>(real, axis0)
    g = Abs(h)  less = Less(x, real)  c = Add(b, b)
    wide = Cast<to=11>(x)  root = Exp(wide)  d = ReduceMax<keepdims=0>(root, axis1) }"""


def mixed_types():
    return parse(MIXED_TYPES, zero=0, one=1, seven=-7, axis0=[0], axis1=[1])


@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_an_arena_of_several_types_survives_the_optimiser(tmp_path, compiler):
    feeds = harness.random_feeds(mixed_types()) | {"x": 9 * rand(6, 7)}
    feeds["b"] = rand(6, 7, dtype=np.uint8, high=256)
    network = check(
        mixed_types(), tmp_path, feeds, compiler=compiler, options=("-O2", "-fstrict-aliasing")
    )
    assert "int64_t arena_int64[" in network.header and "float arena_float32[" in network.header


def test_an_arena_of_several_types_is_aligned_and_large_enough(tmp_path):
    generate(mixed_types(), tmp_path, "--main")
    assert "passed" in self_test(tmp_path, "-O1", *SANITIZED)


def test_a_chain_of_functions_is_one_loop(tmp_path):
    model = parse("""g (float[4,5] x, float[4,5] z) => (float[4,5] y) {
        a = Sigmoid(x)  b = Mul(a, z)  c = Elu(b)  d = Sub(c, x)  y = Softplus(d) }""")
    source = check(model, tmp_path).source
    assert source.count("for (") == 1 and "< 20;" in source


def test_reductions_along_and_across_rows(tmp_path):
    model = parse(
        """g (float[3,1500,4] x) => (float[3,1,4] a, float[1,1500,1] b, int64[3,1500,1] c,
                                     int64[3,1,4] d, float[3,1500,1] e, float[3,1500,4] f) {
        a = ReduceSum(x, middle)  b = ReduceMin(x, outer)  r = Round(x)
        c = ArgMax<axis=2>(r)  d = ArgMin<axis=1, select_last_index=1>(r)  e = ReduceProd(x, last)
        f = CumSum<exclusive=1, reverse=1>(x, one) }""",
        middle=[1], outer=[0, 2], last=[2], one=1,
    )  # fmt: skip
    check(model, tmp_path)


def test_an_index_out_of_range_fails_the_run(tmp_path):
    model = parse(
        """g (float[5,3] x, int64[2] i, float[2,3] u) => (float[2,3] y, float[5,3] z) {
        y = Gather(x, i)  column = Unsqueeze(i, one)
        z = ScatterND<reduction="add">(x, column, u) }""",
        one=[1],
    )
    feeds = {"x": rand(5, 3), "i": np.array([-5, 4]), "u": rand(2, 3)}
    network = check(model, tmp_path, feeds)
    for index in (5, -6, 2**32, -(2**63)):
        with pytest.raises(RunFailed, match="2"):
            network.run(feeds | {"i": np.array([0, index])})


def test_sizes_that_depend_on_data_are_reported(tmp_path):
    model = parse("""g (float[4,6] x, int64[1] k)
        => (int64[2,n] at, float[4,m] top, int64[4,m] where) {
        r = Round(x)  at = NonZero(r)  top, where = TopK(r, k) }""")
    feeds = [{"x": rand(4, 6) * scale, "k": np.array([k])} for scale, k in [(1, 2), (0, 6), (9, 1)]]
    network = check(model, tmp_path, *feeds, flags=["--main"])
    assert "#define NET_OUT_AT_SIZE 48" in network.header
    assert "passed" in self_test(tmp_path, *SANITIZED)
    for k in (7, -1, 2**62):
        with pytest.raises(RunFailed, match="1"):
            network.run(feeds[0] | {"k": np.array([k])})


def test_suppression(tmp_path):
    model = parse(
        """g (float[2,40,4] boxes, float[2,3,40] scores) => (int64[n,3] y) {
        y = NonMaxSuppression(boxes, scores, most, overlap, floor) }""",
        most=[9], overlap=[0.1], floor=[0.2],
    )  # fmt: skip
    check(model, tmp_path)


def test_tree_ensembles(tmp_path):
    nodes = [
        forests.regressor("x", "sums", trees=9, targets=3, one_target_each=True),
        forests.regressor("x", "least", trees=3, targets=2, aggregate_function="MIN"),
        forests.regressor("x", "constant", trees=2, depth=0),
        forests.regressor("wide", "of_doubles", trees=3),
    ]
    feed = {"x": forests.features(20), "wide": forests.features(20, np.float64)}
    check(
        harness.build(nodes, feed, "sums least constant of_doubles"),
        tmp_path,
        feed,
        flags=["--main"],
    )
    assert "passed" in self_test(tmp_path, *SANITIZED)


def test_a_size_with_no_bound_is_refused_by_name(tmp_path):
    model = parse("g (int64[1] size) => (float[n] y) { y = ConstantOfShape(size) }")
    with pytest.raises(Refused, match=r'output "y".*no bound.*--const'):
        generate(model, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_branches_of_different_sizes(tmp_path):
    model = parse("""g (bool c, float[3] x) => (float[n] y) {
        z = If(c) <then_branch = a () => (float[6] t) { t = Concat<axis=0>(x, x) },
                   else_branch = b () => (float[3] e) { e = Neg(x) }>
        y = Relu(z) }""")
    check(model, tmp_path, *({"c": np.array(c), "x": rand(3)} for c in (True, False, True)))


def test_a_loop_that_stops_early_has_room_for_all_its_iterations(tmp_path):
    model = parse(
        """g (float[2] x) => (float[2] last, float[n,2] all) {
        last, all = Loop(most, go, x) <body = b (int64 i, bool c, float[2] v)
                                                => (bool on, float[2] w, float[2] seen) {
            w = Add(v, one)  seen = Mul(v, v)
            top = ReduceMax<keepdims=0>(w)  on = Less(top, limit) }> }""",
        most=300, go=True, one=1.0, limit=10.0,
    )  # fmt: skip
    starts = [np.array([start, -2000], np.float32) for start in (0, 20, -1000)]
    check(model, tmp_path, *({"x": x} for x in starts), flags=["--main"])
    assert "passed" in self_test(tmp_path, *SANITIZED)


def test_a_value_that_grows_in_a_loop_has_room_for_every_iteration(tmp_path):
    model = parse(
        """g (float[2] x) => (float[n] y) {
        y = Loop(most, go, x) <body = b (int64 i, bool c, float[m] v) => (bool on, float[k] w) {
            up = Add(x, one)  w = Concat<axis=0>(v, up)
            sum = ReduceSum<keepdims=0>(w)  on = Less(sum, limit) }> }""",
        most=200, go=True, one=1.0, limit=50.0,
    )  # fmt: skip
    starts = [np.full(2, start, np.float32) for start in (1, -1, 90)]
    network = check(model, tmp_path, *({"x": x} for x in starts))
    assert network.report["ram_bytes"] < 8000


def test_random_numbers_are_the_players_and_restart_with_init(tmp_path):
    model = parse("g (float[50] x) => (float[50] y) { y = RandomUniformLike<seed=3.0>(x) }")
    network, feeds = build(model, tmp_path), {"x": rand(50)}
    player = harness.Player(harness.convert(model).model)
    first = network.run(feeds)
    assert_close(first, player.run(feeds), 0)
    assert_close(network.run(feeds), player.run(feeds), 0)
    network.reset()
    assert_close(network.run(feeds), first, 0)


def test_a_seed_gives_the_random_numbers_of_a_player_with_that_seed(tmp_path):
    model = parse("g () => (float[50] y) { y = RandomUniform<shape=[50]>() }")
    network, path = build(model, tmp_path), harness.convert(model).path

    def played(seed):
        harness.run_tool("nnplay", "run", path, "--seed", seed, cwd=tmp_path, check=True)
        return np.load(tmp_path / "output_0.npy")

    assert_close(network.run({})["y"], played(0), 0)
    network.seed(2**63 + 5)
    assert_close(network.run({})["y"], played(2**63 + 5), 0)


def test_a_state_is_kept_and_reset(tmp_path):
    model = parse("""g (float[3] x, float[3] total) => (float[3] y, float[3] next) {
        y = Mul(total, x)  next = Add(total, x) }""")
    network, x = build(model, tmp_path, "--state", "total=next", "--main"), rand(3)
    for _ in range(2):
        for frame in range(3):
            assert_close(network.run({"x": x})["y"], frame * x * x)
        network.reset()
    assert "frame 3" in self_test(tmp_path)


def test_a_state_grows_up_to_its_bound(tmp_path):
    model = parse(
        """g (float[2,1] x, float[2,n] past) => (float[2] y, float[2,m] present) {
        present = Concat<axis=1>(past, x)  y = ReduceSum<keepdims=0>(present, one) }""",
        one=[1],
    )
    with pytest.raises(Refused, match=r'state "past".*--dim'):
        generate(model, tmp_path, "--state", "past=present")
    network = build(model, tmp_path, "--state", "past=present", "--dim", "n=0..5", "--main")
    frames = rand(5, 2, 1)
    for _ in range(2):
        for x, total in zip(frames, frames.cumsum(0), strict=True):
            assert_close(network.run({"x": x})["y"], total[:, 0])
        with pytest.raises(RunFailed, match="1"):
            network.run({"x": frames[0]})
        network.reset()
    assert "passed" in self_test(tmp_path, *SANITIZED)


def test_a_formula_brings_the_function_that_it_calls(tmp_path):
    model = parse("""g (float[1,1,3,4] x, float[1,2,5,2] grid) => (float[1,1,2,5] y) {
        y = GridSample<padding_mode="reflection">(x, grid) }""")
    feeds = {"x": rand(1, 1, 3, 4), "grid": 3 * rand(1, 2, 5, 2)}
    assert "net_float_mod(" in check(model, tmp_path, feeds).source


def test_an_output_whose_rank_depends_on_data(tmp_path):
    model = parse("""g (float[4] x) => (float[] y) {
        r = Relu(x)  n = NonZero(r)  s = Squeeze(n)  y = Gather(x, s) }""")
    check(model, tmp_path, *({"x": np.float32([3, 2, 1, 0]) - k} for k in (0, 2, 3)))
    generate(model, tmp_path, "--main")
    self_test(tmp_path)


def test_a_list_that_grows_in_a_loop_with_a_bound(tmp_path):
    text = """g (float[6,2] x, float limit) => (float[] y) {
        none = SequenceEmpty()
        all = Loop(six, yes, none) <body = l (int64 i, bool c, seq(float[]) s)
            => (bool d, seq(float[]) t) {
          row = Gather(x, i)  t = SequenceInsert(s, row)  f = Cast<to=1>(i)  d = Less(f, limit) }>
        y = ConcatFromSequence<axis=0, new_axis=1>(all) }"""
    feeds = [{"x": rand(6, 2), "limit": np.array(k, np.float32)} for k in (2, 9, 0)]
    check(parse(text, six=6, yes=np.array(True)), tmp_path, *feeds)


def test_a_size_that_depends_on_data_can_be_an_int32(tmp_path):
    text = """g (float[9] x) => (int32[2] y) {
        r = Relu(x)  n = NonZero(r)  s = Shape(n)  y = Cast<to=6>(s) }"""
    check(parse(text), tmp_path)


@pytest.mark.parametrize("rows", [1, 9])
def test_fast_precision_widens_its_weights(tmp_path, rows):
    x, w = rand(rows, 801), rand(801, 40)
    model = parse(f"g (float[{rows},801] x) => (float[{rows},40] y) {{ y = MatMul(x, w) }}", w=w)
    network = build(model, tmp_path, "--precision", "fast")
    assert_close(network.run({"x": x}), {"y": x @ w}, 1e-3)
    assert "Int16" in (tmp_path / "net.c").read_text()
