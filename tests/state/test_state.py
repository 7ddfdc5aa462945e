"""--state: what the player keeps between runs, and the calls that reset, read and restore it."""

import json

import numpy as np
import pytest
from looping import check_loop, real_time_verdict, state_flags

from harness import assert_close, convert, parse, rand, refusal, run_tool, save
from nnplay_ctypes import NnplayError, Player

CACHES = {"past_key": "present_key", "past_value": "present_value"}


def frames(*shape, count=4):
    return [{"x": rand(*shape)} for _ in range(count)]


def accumulator(shape="[2,3]"):
    return parse(f"""g (float{shape} x, float{shape} s) => (float{shape} y, float{shape} t) {{
        y = Mul(x, s)  t = Add(s, x) }}""")


def decoder():
    """One layer of attention with two heads of 16, over all the tokens so far."""
    return parse(
        """g (float[b,n,32] x, float[b,2,past,16] past_key, float[b,2,past,16] past_value)
              => (float[b,2,n,16] y, float[b,2,all,16] present_key, float[b,2,all,16] present_value)
        {   q0 = MatMul(x, wq)  q1 = Reshape(q0, heads)  q = Transpose<perm=[0,2,1,3]>(q1)
            k0 = MatMul(x, wk)  k1 = Reshape(k0, heads)  k = Transpose<perm=[0,2,1,3]>(k1)
            v0 = MatMul(x, wv)  v1 = Reshape(v0, heads)  v = Transpose<perm=[0,2,1,3]>(v1)
            present_key = Concat<axis=2>(past_key, k)
            present_value = Concat<axis=2>(past_value, v)
            keys = Transpose<perm=[0,1,3,2]>(present_key)
            scores = MatMul(q, keys)  scaled = Mul(scores, quarter)  weights = Softmax(scaled)
            y = MatMul(weights, present_value) }""",
        heads=[0, 0, 2, 16],
        quarter=0.25,
        **{name: rand(32, 32) / 4 for name in ("wq", "wk", "wv")},
    )


# ---- States of one shape ----


def test_a_state_leaves_the_interface_and_is_updated_in_place():
    converted = check_loop(accumulator(), {"s": "t"}, {"s": (2, 3)}, frames(2, 3))
    ports = (converted.model.inputs, converted.model.outputs, converted.model.states)
    assert [[port.name for port in each] for each in ports] == [["x"], ["y"], ["s"]]
    assert converted.kinds == ["map", "map"]


def test_a_state_that_is_read_after_its_new_value_is_made_is_written_last():
    model = parse("""g (float[4] x, float[4] s) => (float[4] y, float[4] t) {
        t = Add(s, x)  u = Softmax(t)  y = Mul(u, s) }""")
    assert check_loop(model, {"s": "t"}, {"s": (4,)}, frames(4)).kinds[-1] == "copy"


@pytest.mark.parametrize(
    "body",
    [
        "p = Identity(b)  q = Add(a, x)  y = Add(a, b)",
        "t = Add(a, x)  q = Identity(t)  p = Identity(b)  y = Identity(a)",
        "p = Add(b, x)  q = Identity(a)  y = Identity(p)",
        "p = Add(a, x)  q = Identity(p)  y = Sub(b, a)",
        "t = Transpose(a)  p = Add(t, x)  q = Transpose(p)  y = Identity(b)",
        "p = Identity(x)  q = Transpose(a)  y = Identity(q)",
        "p = MatMul(x, a)  t = Add(a, x)  q = MatMul(t, t)  y = Add(q, b)",
        "t = Add(a, x)  p = Softmax(t)  q = Identity(b)  y = Add(p, b)",
    ],
)
def test_states_may_swap_and_alias_each_other_and_the_ports(body):
    ports = (
        "(float[3,3] x, float[3,3] a, float[3,3] b) => (float[3,3] y, float[3,3] p, float[3,3] q)"
    )
    model = parse(f"g {ports} {{ {body} }}")
    check_loop(model, {"a": "p", "b": "q"}, {"a": (3, 3), "b": (3, 3)}, frames(3, 3))


def test_two_states_that_only_swap_do_so():
    model = parse("""g (float[2] a, float[2] b) => (float[2] p, float[2] q) {
        p = Identity(b)  q = Identity(a) }""")
    player = Player(convert(model, "--state", "a=p", "--state", "b=q").model)
    a, b = rand(2), rand(2)
    player.restore_states({"a": a, "b": b})
    assert player.run({}) == {}
    assert_close(player.read_states(), {"a": b, "b": a}, 0)


def test_a_delay_line_shifts():
    model = parse(
        """g (float[2,2] x, float[2,6] s) => (float[2,8] y, float[2,6] t) {
            all = Concat<axis=1>(s, x)  t = Slice(all, two, eight, one)  y = Neg(all) }""",
        one=[1],
        two=[2],
        eight=[8],
    )
    check_loop(model, {"s": "t"}, {"s": (2, 6)}, frames(2, 2, count=6))


def test_a_state_passes_through_branches_and_loops():
    model = parse(
        """g (float[3] x, float[3] s) => (float[3] y, float[3] t) {
            sum = ReduceSum<keepdims=0>(x)  up = Greater(sum, zero)
            u = If(up) <then_branch = a () => (float[3] p) { p = Add(s, x) },
                        else_branch = b () => (float[3] q) { q = Sub(x, s) }>
            t = Loop(three, , u) <body = c (int64 i, bool go, float[3] v) => (bool on, float[3] w) {
                on = Identity(go)  m = Add(v, s)  w = Tanh(m) }>
            y = Mul(t, s) }""",
        zero=0.0,
        three=3,
    )
    check_loop(model, {"s": "t"}, {"s": (3,)}, frames(3, count=8))


def test_outputs_keeps_a_states_output_visible_if_it_names_it():
    converted = convert(accumulator(), "--state", "s=t", "--outputs", "t")
    player, x = Player(converted.model), rand(2, 3)
    player.run({"x": x})
    assert_close(player.run({"x": x}), {"t": 2 * x})


# ---- Dynamic axes ----


def test_a_batch_follows_the_inputs_until_a_reset():
    converted = check_loop(accumulator("[n,3]"), {"s": "t"}, {"s": (5, 3)}, frames(5, 3))
    player, x = Player(converted.model), rand(2, 3)
    player.run({"x": x})
    with pytest.raises(NnplayError, match='state "s" has 2 on axis 0, but these inputs need 4'):
        player.run({"x": rand(4, 3)})
    assert_close(player.read_states(), {"s": x}, 0)
    player.reset_states()
    assert not player.run({"x": rand(4, 3)})["y"].any()
    assert real_time_verdict(converted, 10, "5x3") == "real-time"


def test_an_axis_that_nothing_decides_is_refused_naming_the_flag():
    model = parse("""g (float[1] x, float[n] s) => (float[1] y, float[n] t) {
        t = Add(s, x)  y = ReduceSum(t) }""")
    assert "--shape" in refusal(model, "--state", "s=t")
    check_loop(model, {"s": "t"}, {"s": (7,)}, frames(1), "--shape", "s=7")
    check_loop(model, {"s": "t"}, {"s": (7,)}, frames(1), "--dim", "n=7..9")


def test_a_window_fills_and_then_slides():
    model = parse(
        """g (float[n,2] x, float[past,2] s) => (float[1,2] y, float[kept,2] t) {
            all = Concat<axis=0>(s, x)  t = Slice(all, start, end)  y = ReduceSum(all, axes) }""",
        start=[-5],
        end=[2**62],
        axes=[0],
    )
    check_loop(model, {"s": "t"}, {"s": (0, 2)}, [{"x": rand(n, 2)} for n in (2, 1, 4, 7, 1)])


# ---- A growing state ----


@pytest.mark.parametrize("batch", [1, 3])
def test_a_decoder_follows_the_explicit_loop(batch):
    tokens = [{"x": rand(batch, n, 32)} for n in (5, 1, 1, 7, 1, 1)]
    check_loop(decoder(), CACHES, dict.fromkeys(CACHES, (batch, 2, 0, 16)), tokens)


def test_a_decoder_never_copies_its_cache():
    converted = convert(decoder(), *state_flags(CACHES))
    sizes = ("--dim", "b=1", "--dim", "n=1", "--dim", "past=777")
    done = run_tool("nnplay-bench", converted.path, *sizes, "--seconds", 0, "--profile", "--json")
    steps = json.loads(done.stdout)["steps"]
    (attention,) = [step for step in steps if step["calls"] and "x77" in step["description"]]
    assert attention["kind"] == "attention"
    assert attention["description"].startswith("in place") and "x778x" in attention["description"]


def test_an_output_as_long_as_the_old_state_keeps_that_length():
    model = parse("""g (float[1] x, float[n] s) => (float[n] y, float[m] t) {
        y = Neg (s)
        t = Concat <axis = 0> (s, x)
    }""")
    check_loop(model, {"s": "t"}, {"s": (0,)}, frames(1))


def test_a_cache_moves_only_a_few_times_as_it_grows():
    player, token = Player(convert(decoder(), *state_flags(CACHES)).model), {"x": rand(1, 1, 32)}
    sizes = set()
    for _ in range(1000):
        player.run(token)
        sizes.add(player.memory_bytes)
    assert len(sizes) < 40


def test_a_bounded_cache_is_reserved_once_and_refuses_to_overflow():
    converted = convert(decoder(), *state_flags(CACHES), "--dim", "past=0..200")
    assert real_time_verdict(converted, 200, "1x1x32") == "real-time"
    assert real_time_verdict(convert(decoder(), *state_flags(CACHES)), 200, "1x1x32") == "allocates"

    player = Player(converted.model)
    player.run({"x": rand(1, 199, 32)})
    before = player.read_states()
    with pytest.raises(NnplayError, match=r"would have 201 on axis 2, where .* for 0\.\.200"):
        player.run({"x": rand(1, 2, 32)})
    assert_close(player.read_states(), before, 0)


# ---- The calls ----


def test_a_saved_state_resumes_in_another_player_and_outlives_trimming():
    model = convert(decoder(), *state_flags(CACHES)).model
    first, second, token = Player(model), Player(model), {"x": rand(2, 1, 32)}
    first.run({"x": rand(2, 6, 32)})
    second.restore_states(first.read_states())
    first.trim()
    first.bind(token).prepare()
    assert_close(second.run(token), first.run(token), 0)


def test_restoring_checks_the_shape_and_type():
    player = Player(convert(accumulator(), "--state", "s=t").model)
    with pytest.raises(NnplayError, match=r"expected shape \[2, 3\], got \[3, 2\]"):
        player.restore_states({"s": rand(3, 2)})
    with pytest.raises(NnplayError, match="expected type float32"):
        player.restore_states({"s": rand(2, 3, dtype=np.int32)})
    assert not player.read_states()["s"].any()


@pytest.mark.parametrize("written_first", [False, True])
def test_a_failed_run_loses_only_a_state_that_it_had_begun_to_write(written_first):
    lookup = "u = Gather(t, i)  y = Neg(u)"
    body = f"t = Add(s, x)  {lookup}" if written_first else "y = Gather(x, i)  t = Add(s, y)"
    model = parse(
        f"g (float[3] x, int64[1] i, float[3] s) => (float[1] y, float[3] t) {{ {body} }}"
    )
    player, x = Player(convert(model, "--state", "s=t").model), rand(3)
    good = {"x": x, "i": np.int64([1])}
    player.run(good)
    before = player.read_states()
    with pytest.raises(NnplayError):
        player.run({"x": x, "i": np.int64([9])})
    if written_first:
        for call in (player.read_states, lambda: player.run(good)):
            with pytest.raises(NnplayError, match="reset or restore it"):
                call()
        player.restore_states(before)
    assert_close(player.read_states(), before, 0)
    player.run(good)


# ---- The tools ----


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--state", "z=t"], '--state names "z"'),
        (["--state", "s=z"], '--state names "z"'),
        (["--state", "s=t", "--const", "s=0"], "is a state"),
        (["--state", "s=t", "--shape", "s=1x3"], 'cannot be kept as "s"'),
    ],
)
def test_a_pair_that_cannot_be_is_refused(flags, words):
    assert words in refusal(accumulator(), *flags)


def test_a_state_that_is_given_twice_is_a_wrong_command_line(tmp_path):
    flags = ["-o", tmp_path / "model.nnp", "--state", "s=t", "--state", "s=y"]
    done = run_tool("nnplay", "convert", save(accumulator()), *flags)
    assert done.returncode == 2 and "twice" in done.stderr


def test_convert_suggests_pairs_until_they_are_given():
    (notice,) = convert(decoder()).summary["notices"]
    assert notice.endswith(" ".join(state_flags(CACHES)))
    assert convert(decoder(), *state_flags(CACHES)).summary["notices"] == []


def test_the_tools_take_a_stateful_model(tmp_path):
    source, flags = save(decoder()), state_flags(CACHES)
    path = convert(source, *flags).path
    states = json.loads(run_tool("nnplay", "inspect", path, "--json").stdout)["states"]
    assert [(state["name"], state["shape"]) for state in states] == [
        (name, [-1, 2, -1, 16]) for name in CACHES
    ]
    assert "past_value" in run_tool("nnplay", "inspect", path).stdout
    assert run_tool("nnplay", "verify", source, path, *flags).returncode == 0
    np.save(tmp_path / "x.npy", rand(1, 3, 32))
    assert run_tool("nnplay", "run", path, "--input", "x.npy", cwd=tmp_path).returncode == 0
    assert np.load(tmp_path / "output_0.npy").shape == (1, 2, 3, 16)


def test_calibration_samples_are_consecutive_frames(tmp_path):
    """The layer reads only the state, which is zero in a first run."""
    model = parse(
        """g (float[8,64] x, float[8,64] s) => (float[8,64] y, float[8,64] t) {
            y = MatMul(s, w)  t = Add(s, x) }""",
        w=rand(64, 64),
    )
    samples = [{"x": rand(8, 64, low=0)} for _ in range(12)]
    for index, sample in enumerate(samples):
        np.save(tmp_path / f"{index:02}.npy", sample["x"])
    flags = ("--state", "s=t", "--quantize", "int8", "--calibration", tmp_path, "--max-error", 0.05)
    converted = convert(model, *flags)
    assert [layer["type"] for layer in converted.summary["compact"]["layers"]] == ["int8"]
    exact, player = Player(convert(model, "--state", "s=t").model), Player(converted.model)
    got, wanted = (np.stack([each.run(x)["y"] for x in samples]) for each in (player, exact))
    assert_close(got, wanted, 0.05)
