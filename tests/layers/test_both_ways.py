"""An unknown operator, supplied as a function or as a kernel, among everything else."""

import numpy as np
import pytest
from maxout_models import functions, library, model, oracle, plugin, with_function

from harness import Player, assert_close, check, convert, rand, refusal, run_tool, save
from nnplay_ctypes import NnplayError


@pytest.fixture(params=[functions, plugin])
def supplied(request):
    return request.param()


def network():
    return model(
        """g (float[n,8] x) => (float[n,5] y) {
            a = MatMul(x, w)  b = Maxout<pieces=3>(a)  y = MatMul(b, v) }""",
        w=rand(8, 48),
        v=rand(16, 5),
    )


def check_supplied(bare, supplied, *feeds):
    converted = check(bare, *feeds, flags=supplied, expected=oracle(bare))
    assert ("external" in converted.kinds) == (supplied[0] == "--plugin")
    return converted


def test_the_refusal_of_an_unknown_operator_names_both_remedies():
    message = refusal(network())
    assert all(word in message for word in ("com.example.Maxout", "--functions", "--plugin"))


def test_every_axis_may_be_dynamic(supplied):
    bare = model("g (float[n,c] x) => (float[n,d] y) { t = Maxout(x)  y = Softmax(t) }")
    feeds = [{"x": rand(*shape)} for shape in [(2, 6), (5, 40), (0, 4), (1, 2)]]
    player = Player(check_supplied(bare, supplied, *feeds).model)
    with pytest.raises(NnplayError, match=r"x\[1\] = 5"):
        player.run({"x": rand(2, 5)})


def test_it_stands_between_channels_last_convolutions(supplied):
    bare = model(
        """g (float[1,3,h,w] x) => (float[1,4,i,j] y) {
            a = Conv<pads=[1,1,1,1]>(x, k)  b = Maxout(a)  c = Conv(b, l)  y = Relu(c) }""",
        k=rand(8, 3, 3, 3),
        l=rand(4, 8, 1, 1),
    )
    check_supplied(bare, supplied, {"x": rand(1, 3, 5, 6)}, {"x": rand(1, 3, 2, 10)})


def test_its_operands_may_be_views_and_parts_of_a_concatenation(supplied):
    bare = model(
        """g (float[4,8] x) => (float[4,16] y, float[8,2] z) {
            r = Relu(x)  m = Maxout(r)  left, right = Split<axis=1, num_outputs=2>(x)
            p = Maxout(right)  e = Expand(one, shape)  s = Mul(e, left)  q = Maxout(s)
            y = Concat<axis=1>(r, m, p, q)  t = Transpose(x)  z = Maxout(t) }""",
        one=[2.0],
        shape=[4, 4],
    )
    check_supplied(bare, supplied)


def test_it_runs_in_branches_and_loops(supplied):
    bare = model("""g (float[2,n] x, bool c, int64 trips) => (float[2,m] y, float[2,k] z) {
        y = If(c) <then_branch = a () => (float[2,m] p) { p = Maxout(x) },
                   else_branch = b () => (float[2,m] q) { q = Maxout<pieces=4>(x) }>
        z = Loop(trips, , x) <body = l (int64 i, bool go, float[2,j] s)
                => (bool on, float[2,h] t) { on = Identity(go)  u = Neg(s)  t = Maxout(u) }> }""")
    feeds = [
        {"x": rand(2, 16), "c": np.array(c), "trips": np.array(trips)}
        for c, trips in [(True, 3), (False, 1), (True, 0)]
    ]
    check_supplied(bare, supplied, *feeds)


def test_a_function_may_call_it(supplied):
    bare = model("""g (float[n,12] x) => (float[n,2] y) { y = com.example.Twice<first=3>(x) }
        <domain: "com.example", opset_import: ["" : 18, "com.example" : 1]>
        Twice <first> (x) => (y) { t = Maxout<pieces: int = @first>(x)  y = Maxout(t) }""")
    check_supplied(bare, supplied)


def test_on_constants_it_runs_at_conversion(supplied):
    bare = model("g (float[n,4] x) => (float[n,3] y) { m = Maxout(w)  y = MatMul(x, m) }",
                 w=rand(4, 6))  # fmt: skip
    assert check(bare, flags=supplied, expected=oracle(bare)).kinds == ["matmul"]


def test_float16_is_computed_in_float32(supplied):
    bare = model("g (float16[3,4] x) => (float16[3,2] y) { y = Maxout(x) }")
    x = rand(3, 4, dtype=np.float16)
    check(bare, {"x": x}, flags=supplied, expected={"y": x.reshape(3, 2, 2).max(-1)})


def test_it_may_compute_a_state(supplied):
    bare = model("""g (float[4] x, float[4] s) => (float[4] y, float[4] t) {
        both = Concat<axis=0>(s, x)  t = Maxout(both)  y = Neg(t) }""")
    player, state = Player(convert(bare, *supplied, "--state", "s=t").model), np.zeros(4, "f")
    for x in rand(5, 4):
        state = np.concatenate([state, x]).reshape(4, 2).max(-1)
        assert_close(player.run({"x": x}), {"y": -state}, 0)


def test_a_model_with_it_is_calibrated(supplied, tmp_path):
    bare = network()
    for i in range(4):
        np.save(tmp_path / f"{i}.npy", rand(16, 8))
    converted = convert(bare, *supplied, "--quantize", "int8", "--calibration", tmp_path)
    assert "integer" in converted.kinds
    feeds = {"x": np.load(tmp_path / "0.npy")}
    assert_close(converted.run(feeds), oracle(bare)(feeds), 0.05)


def test_verify_and_inspect_take_it(supplied):
    for command in ("verify", "inspect"):
        done = run_tool("nnplay", command, save(network()), *supplied)
        assert done.returncode == 0, done.stderr


def test_a_function_is_optimised_with_the_rest():
    shifted = library("y = ReduceMax<keepdims = 0>(grouped, last)", "y = Relu(x)")
    bare = model("g (float[n,8] x) => (float[n,6] y) { t = MatMul(x, w)  y = Maxout(t) }",
                 w=rand(8, 6))  # fmt: skip
    assert convert(bare, *functions(shifted)).kinds == ["matmul"]


def test_an_identical_function_is_ignored_wherever_it_is():
    bare = network()
    alone = save(bare).with_suffix(".function")
    alone.write_bytes(library().functions[0].SerializeToString())
    once = convert(bare, *functions()).path.read_bytes()
    assert convert(bare, "--functions", alone).path.read_bytes() == once
    again = convert(with_function(bare), *functions(library(), library(), alone))
    assert again.path.read_bytes() == once


def test_a_different_function_of_the_same_name_is_refused():
    other = save(library("ReduceMax", "ReduceMin"))
    for message in (
        refusal(network(), *functions(library(), other)),
        refusal(with_function(network()), *functions(other)),
    ):
        assert other.name in message and "com.example.Maxout has two different" in message


def test_the_same_text_under_another_opset_is_a_different_function():
    libraries = [library(), library()]
    for each, opset in zip(libraries, (18, 19), strict=True):
        del each.functions[0].opset_import[:]
        each.opset_import[0].version = opset
    assert "two different" in refusal(network(), *functions(*libraries))


def test_a_file_without_functions_is_no_library(tmp_path):
    assert "defines no functions" in refusal(network(), *functions(network()))
    cut = tmp_path / "cut.onnx"
    cut.write_bytes(library().SerializeToString()[:-20])
    assert "cut off" in refusal(network(), "--functions", cut)


def test_a_kernel_goes_before_a_function():
    assert "external" in check(with_function(network()), flags=plugin()).kinds


def test_time_passes_through_a_function_but_not_through_a_kernel():
    bare = model(
        """g (float[t,1,8] x) => (float[t,1,1,3] y) {
            m = Maxout(x)  y = GRU<hidden_size=3>(m, w, r) }""",
        w=rand(1, 9, 4),
        r=rand(1, 9, 3),
    )
    x = rand(4, 1, 8)
    player = Player(convert(bare, *functions(), "--stream").model)
    frames = [player.run({"x": frame[None]})["y"] for frame in x]
    assert_close({"y": np.concatenate(frames)}, oracle(bare)({"x": x}))
    assert "keep the moments apart" in refusal(bare, *plugin(), "--stream")


def test_a_function_that_calls_itself_is_refused():
    endless = library("ReduceMax<keepdims = 0>(grouped, last)", "com.example.Maxout(x)")
    assert "no recursion" in refusal(network(), *functions(endless))
