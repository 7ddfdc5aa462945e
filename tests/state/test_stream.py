"""--stream: a sequence in pieces gives what it gives whole, or the model is refused."""

import numpy as np
import pytest
from looping import real_time_verdict
from onnx import numpy_helper

from harness import (
    assert_close,
    build,
    convert,
    node,
    parse,
    rand,
    reference,
    refusal,
    run_tool,
    save,
)
from nnplay_ctypes import Player

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
N = 6


def layer(kind, x, y, first="", **attributes):
    """The nodes from [time, batch, N] to the same, which need `weights`."""
    inputs = [x, "w", "r", "b", "", first] if first else [x, "w", "r", "b"]
    return [
        node(kind, inputs, f"{y}_steps", name=f"{y}_layer", hidden_size=N, **attributes),
        node("Squeeze", f"{y}_steps one", y),
    ]


def model_of(nodes, kind="GRU", inputs=None, outputs="y", directions=1, **constants):
    width = GATES[kind] * N
    weights = {name: rand(directions, width, N) for name in "wr"}
    constants |= {"b": rand(directions, 2 * width), "zero": [0], "one": [1], **weights}
    return build(nodes, inputs or {"x": ["time", "batch", N]}, outputs, **constants)


def check_pieces(model, feeds, *flags, axis=0, cuts=(1, 4, 5, 9)):
    """Every input and the output y have time along `axis`."""
    whole = reference(model, feeds)["y"]
    pieces = zip(*(np.split(value, cuts, axis) for value in feeds.values()), strict=True)
    pieces = [dict(zip(feeds, piece, strict=True)) for piece in pieces]
    for goal in ("none", "speed"):
        converted = convert(model, "--stream", *flags, "--optimize", goal)
        player = Player(converted.model)
        for _ in range(2):
            assert_close(np.concatenate([player.run(piece)["y"] for piece in pieces], axis), whole)
            player.reset_states()
    return converted


@pytest.mark.parametrize("kind", GATES)
def test_stacked_layers_keep_their_states(kind):
    nodes = [*layer(kind, "x", "h"), node("Relu", "h", "a"), *layer(kind, "a", "y")]
    converted = check_pieces(model_of(nodes, kind), {"x": rand(12, 3, N)})
    parts = "hc" if kind == "LSTM" else "h"
    names = [f"{name}_layer.{part}" for name in "hy" for part in parts]
    assert [state.name for state in converted.model.states] == names
    assert real_time_verdict(converted, 10, f"2x3x{N}") == "real-time"


@pytest.mark.parametrize("flags", [(), ("--dim", "batch=3")])
def test_a_learnt_first_state_is_where_a_stream_starts(flags):
    nodes = [
        node("Shape", "x", "batch", start=1, end=2),
        node("Concat", "one batch one", "shape", axis=0),
        node("Expand", "learnt shape", "first"),
        *layer("GRU", "x", "y", "first"),
    ]
    check_pieces(model_of(nodes, learnt=rand(1, 1, N)), {"x": rand(12, 3, N)}, *flags)


def test_what_stays_within_a_moment_is_allowed():
    """Batch first, with a second sequence, a speaker's vector, and rows merged for a product."""
    nodes = [
        node("Transpose", "x", "channels", perm=[0, 2, 1]),
        node("Conv", "channels pointwise", "mixed"),
        node("Transpose", "mixed", "steps", perm=[2, 0, 1]),
        *layer("GRU", "steps", "h"),
        node("Transpose", "h", "first", perm=[1, 0, 2]),
        node("Reshape", "first rows", "flat"),
        node("MatMul", "flat dense", "product"),
        node("Shape", "x", "shape"),
        node("Reshape", "product shape", "back"),
        node("Expand", "speaker shape", "voice"),
        node("Concat", "back voice gain", "joined", axis=2),
        node("Softmax", "joined", "y"),
    ]
    inputs = {"x": [2, "time", N], "gain": [2, "time", 1]}
    constants = {"pointwise": rand(N, N, 1), "dense": rand(N, N), "speaker": rand(N)}
    model = model_of(nodes, inputs=inputs, rows=[-1, N], **constants)
    check_pieces(model, {"x": rand(2, 12, N), "gain": rand(2, 12, 1)}, axis=1)


def test_tokens_stream_through_an_embedding():
    nodes = [node("Gather", "table x", "rows"), *layer("LSTM", "rows", "y")]
    model = model_of(nodes, "LSTM", {"x": (np.int64, ["time", "batch"])}, table=rand(10, N))
    check_pieces(model, {"x": rand(12, 2, dtype=np.int64)})


def dual_path(time):
    """One layer along the 5 bands of each frame, and one through time for each band."""
    nodes = [
        node("Transpose", "x", "bands", perm=[1, 0, 2]),
        *layer("GRU", "bands", "within"),
        node("Transpose", "within", "frames", perm=[1, 0, 2]),
        *layer("GRU", "frames", "y"),
    ]
    return model_of(nodes, inputs={"x": [time, 5, N]})


@pytest.mark.parametrize(("flags", "cuts"), [((), [1, 4]), (("--dim", "time=1"), 12)])
def test_a_layer_along_another_axis_keeps_nothing(flags, cuts):
    converted = check_pieces(dual_path("time"), {"x": rand(12, 5, N)}, *flags, cuts=cuts)
    assert [state.name for state in converted.model.states] == ["y_layer.h"]


def test_in_a_model_of_one_frame_only_the_layers_of_one_step_keep_a_state():
    assert [state.name for state in convert(dual_path(1), "--stream").model.states] == ["y_layer.h"]


def test_two_axes_that_could_be_time_are_refused():
    assert "say which is time" in refusal(dual_path(7), "--stream")


def test_a_model_with_no_layer_in_time_is_refused():
    model = model_of(layer("GRU", "x", "y"), inputs={"x": [5, "time", N]})
    assert "no recurrent layer steps along it" in refusal(model, "--stream")
    assert "no RNN, GRU or LSTM" in refusal(model_of([node("Relu", "x", "y")]), "--stream")


def in_time_last(op, inputs="", **attributes):
    return [
        node("Transpose", "u", "last", perm=[1, 2, 0]),
        node(op, f"last {inputs}", "moved", name="culprit", **attributes),
        node("Transpose", "moved", "v", perm=[2, 0, 1]),
    ]


ACROSS_TIME = {
    "convolution": in_time_last("Conv", "taps", pads=[0, 2]),
    "pooling": in_time_last("MaxPool", kernel_shape=[3], pads=[1, 1]),
    "normalisation": in_time_last("InstanceNormalization", "row row"),
    "reduction": [node("ReduceMean", "u zero", "mean", name="culprit"), node("Sub", "u mean", "v")],
    "softmax": [node("Softmax", "u", "v", name="culprit", axis=0)],
    "running sum": [node("CumSum", "u first", "v", name="culprit")],
    "slice": [node("Slice", "u one far zero", "v", name="culprit")],
    "gather": [node("Gather", "u zero", "v", name="culprit")],
    "padding": [node("Pad", "u pads", "v", name="culprit")],
    "attention": [
        node("Transpose", "u", "q", perm=[1, 0, 2]),
        node("Transpose", "u", "k", perm=[1, 2, 0]),
        node("MatMul", "q k", "scores", name="culprit"),
        node("MatMul", "scores q", "mixed"),
        node("Transpose", "mixed", "v", perm=[1, 0, 2]),
    ],
    "length": [
        node("Shape", "u", "length", end=1),
        node("Cast", "length", "count", to=1),
        node("Div", "u count", "v"),
    ],
}


@pytest.mark.parametrize("flags", [(), ("--dim", "time=1")])
@pytest.mark.parametrize("before", [False, True])
@pytest.mark.parametrize("what", ACROSS_TIME)
def test_what_looks_across_time_is_refused_by_name(what, before, flags):
    if before:
        nodes = [node("Relu", "x", "u"), *ACROSS_TIME[what], *layer("GRU", "v", "y")]
    else:
        nodes = [*layer("GRU", "x", "u"), *ACROSS_TIME[what], node("Relu", "v", "y")]
    constants = {"taps": rand(N, N, 3), "row": rand(N), "far": [99], "pads": [0, 0, 0, 1, 0, 0]}
    message = refusal(model_of(nodes, first=0, **constants), "--stream", *flags)
    assert ("the sequence's length" if what == "length" else 'node "culprit"') in message


@pytest.mark.parametrize(
    "culprit",
    [
        node("Add", "h positions", "y", name="culprit"),
        node("Reshape", "h pairs", "y", name="culprit"),
        node("Add", "h last", "y", name="culprit"),
    ],
)
def test_a_fixed_length_is_followed_too(culprit):
    nodes = [
        node("GRU", "x w r", "steps last", hidden_size=N),
        node("Squeeze", "steps one", "h"),
        culprit,
    ]
    model = model_of(nodes, inputs={"x": [8, 1, N]}, positions=rand(8, 1, N), pairs=[4, 2 * N])
    assert 'node "culprit"' in refusal(model, "--stream")


def test_arithmetic_with_a_length_that_a_flag_fixes_is_refused():
    nodes = [*layer("GRU", "x", "u"), *ACROSS_TIME["length"], node("Relu", "v", "y")]
    for flags in [("--dim", "time=4"), ("--shape", f"x=4x1x{N}")]:
        assert "the sequence's length" in refusal(model_of(nodes), "--stream", *flags)


def branch(name, value):
    return parse(f"{name} () => (float[1] {name}) {{ {name} = {value} }}").graph


ONES = [
    node("Shape", "x", "length", end=1),
    node("ConstantOfShape", "length", "ones", value=numpy_helper.from_array(np.float32([1]))),
]
# Each makes a number g of the length.
FROM_LENGTH = {
    "sum": [node("ReduceSum", "ones", "g")],
    "product": [node("MatMul", "ones ones", "g")],
    "softmax": [node("Softmax", "ones", "shares"), node("Gather", "shares zero", "g")],
    "gather": [node("Gather", "table length", "g")],
    "slice": [node("Slice", "table zero length", "part"), node("ReduceMax", "part", "g")],
    "branch": [
        node("Greater", "length one", "long"),
        node(
            "If",
            "long",
            "g",
            then_branch=branch("a", "Identity(half)"),
            else_branch=branch("c", "Neg(half)"),
        ),
    ],
    "inside a branch": [
        node(
            "If",
            "flag",
            "g",
            then_branch=branch("a", "Cast<to=1>(length)"),
            else_branch=branch("c", "Neg(half)"),
        ),
    ],
    "loop": [
        node("Squeeze", "length", "count"),
        node(
            "Loop",
            ["count", "", "half"],
            "g",
            body=parse("""body (int64 i, bool on, float[1] p) => (bool next, float[1] q) {
                next = Identity(on)  q = Add(p, p) }""").graph,
        ),
    ],
}


@pytest.mark.parametrize(
    ("time", "flags"),
    [("time", ()), ("time", ("--dim", "time=1")), ("time", ("--dim", "time=4")), (4, ())],
)
@pytest.mark.parametrize("how", FROM_LENGTH)
def test_any_number_made_of_the_length_is_refused(how, time, flags):
    nodes = [*layer("GRU", "x", "h"), *ONES, *FROM_LENGTH[how], node("Mul", "h g", "y")]
    inputs = {"x": [time, 1, N], "flag": (bool, [])}
    model = model_of(nodes, inputs=inputs, table=rand(20), half=[0.5])
    assert "the sequence's length" in refusal(model, "--stream", *flags)


@pytest.mark.parametrize(
    "nodes",
    [
        [node("Slice", "table zero length", "z")],
        [node("Slice", "y zero length two", "z")],
        [node("Concat", "ones half", "z", axis=0)],
        [node("Add", "length one", "more"), node("Expand", "half more", "z")],
    ],
    ids=["positions", "features", "joined", "longer"],
)
def test_an_output_that_the_length_sizes_in_another_way_is_refused(nodes):
    constants = {"table": rand(20), "half": [0.5], "two": [2]}
    model = model_of([*layer("GRU", "x", "y"), *ONES, *nodes], outputs="y z", **constants)
    assert "the sequence's length" in refusal(model, "--stream")


def test_the_length_may_size_what_is_the_same_at_each_moment():
    nodes = [
        *layer("GRU", "x", "h"),
        *ONES,
        node("Unsqueeze", "ones axes", "column"),
        node("Mul", "column row", "rows"),
        node("Add", "h rows", "y"),
    ]
    model = model_of(nodes, outputs="y ones", axes=[1, 2], row=rand(N))
    check_pieces(model, {"x": rand(12, 2, N)})


def test_a_branch_on_the_last_state_may_not_reach_the_moments():
    nodes = [
        node("GRU", "x w r", "h last", hidden_size=N),
        node("ReduceMax", "last", "top", keepdims=0),
        node("Less", "top half", "low"),
        node(
            "If",
            "low",
            "g",
            then_branch=branch("a", "Abs(half)"),
            else_branch=branch("c", "Neg(half)"),
        ),
        node("Mul", "h g", "y", name="culprit"),
    ]
    assert 'node "culprit"' in refusal(model_of(nodes, half=[0.5]), "--stream")


def test_a_length_that_a_flag_fixes_may_be_a_constant_of_the_model():
    nodes = [*layer("GRU", "x", "h"), node("Reshape", "h rows", "y")]
    model = model_of(nodes, inputs={"x": ["time", 1, N]}, rows=[4, N])
    assert len(convert(model, "--stream", "--dim", "time=4").model.states) == 1


@pytest.mark.parametrize("flags", [(), ("--dim", "time=1"), ("--dim", "time=4")])
def test_an_input_with_the_same_axis_name_is_followed_too(flags):
    def model(last):
        inputs = {"x": ["time", 1, N], "gain": ["time", 2]}
        return model_of([*layer("GRU", "x", "y"), last], inputs=inputs, outputs="y z")

    across = node("Softmax", "gain", "z", name="culprit", axis=0)
    assert 'node "culprit"' in refusal(model(across), "--stream", *flags)
    within = node("Softmax", "gain", "z", axis=1)
    assert len(convert(model(within), "--stream", *flags).model.states) == 1


CAUSAL = {
    "pads": [node("Conv", "last taps", "moved", name="culprit", pads=[2, 0])],
    "pad node": [
        node("Pad", "last pads", "padded"),
        node("Conv", "padded taps", "moved", name="culprit"),
    ],
    "chomp": [
        node("Conv", "last taps", "long", name="culprit", pads=[4, 4], dilations=[2]),
        node("Slice", "long zero one two", "moved"),
    ],
}


@pytest.mark.parametrize("form", CAUSAL)
def test_a_causal_convolution_is_refused_in_a_model_of_one_frame(form):
    nodes = [
        node("Transpose", "x", "last", perm=[1, 2, 0]),
        *CAUSAL[form],
        node("Transpose", "moved", "v", perm=[2, 0, 1]),
        *layer("GRU", "v", "y"),
    ]
    constants = {"taps": rand(N, N, 3), "pads": [0, 0, 2, 0, 0, 0], "two": [2]}
    model = model_of(nodes, inputs={"x": [1, 1, N]}, **constants)
    assert 'node "culprit"' in refusal(model, "--stream")


@pytest.mark.parametrize("before", [False, True])
@pytest.mark.parametrize("what", ["symmetric", "pooling", "reduction", "softmax"])
def test_what_looks_across_a_length_of_one_is_refused(what, before):
    across = ACROSS_TIME.get(what) or in_time_last("Conv", "taps", pads=[1, 1])
    if before:
        nodes = [node("Relu", "x", "u"), *across, *layer("GRU", "v", "y")]
    else:
        nodes = [*layer("GRU", "x", "u"), *across, node("Relu", "v", "y")]
    model = model_of(nodes, inputs={"x": [1, 1, N]}, taps=rand(N, N, 3))
    assert 'node "culprit"' in refusal(model, "--stream")


@pytest.mark.parametrize("length, flags", [(8, ()), ("time", ("--dim", "time=8"))])
def test_a_fixed_length_that_is_averaged_away_is_refused(length, flags):
    nodes = [node("ReduceMean", "x zero", "v", name="culprit"), *layer("GRU", "v", "y")]
    model = model_of(nodes, inputs={"x": [length, 1, N]})
    assert 'node "culprit"' in refusal(model, "--stream", *flags)


def test_the_samples_of_one_frame_may_be_mixed():
    nodes = [
        node("Conv", "x taps", "c", pads=[1, 1]),
        node("ReduceMean", "c two", "v", keepdims=0),
        node("Unsqueeze", "v one", "u"),
        *layer("GRU", "u", "y"),
    ]
    model = model_of(nodes, inputs={"x": [1, 1, 16]}, taps=rand(N, 1, 3), two=[2])
    assert len(convert(model, "--stream").model.states) == 1


def test_a_layer_that_keeps_no_state_is_named(tmp_path):
    done = run_tool("nnplay", "convert", save(dual_path(1)), "-o", tmp_path / "m.nnp", "--stream")
    assert 'node "within_layer" keeps no state' in done.stdout + done.stderr


@pytest.mark.parametrize(("direction", "count"), [("reverse", 1), ("bidirectional", 2)])
def test_a_layer_that_runs_backwards_is_refused(direction, count):
    nodes = [node("GRU", "x w r", "y", name="back", hidden_size=N, direction=direction)]
    message = refusal(model_of(nodes, directions=count), "--stream")
    assert 'node "back"' in message and "backwards" in message


@pytest.mark.parametrize("kind", GATES)
def test_an_empty_piece_leaves_the_state(kind):
    check_pieces(model_of(layer(kind, "x", "y"), kind), {"x": rand(9, 2, N)}, cuts=(3, 5, 5))


@pytest.mark.parametrize(
    "ending",
    [
        [node("Tile", "h twice", "v", name="culprit")],
        [
            node("Transpose", "h", "t", perm=[2, 1, 0]),
            node("Reshape", "t flat", "v", name="culprit"),
        ],
    ],
)
def test_an_output_in_which_time_starts_afresh_is_refused(ending):
    nodes = [*layer("GRU", "x", "h"), *ending, node("Relu", "v", "y")]
    model = model_of(nodes, inputs={"x": ["time", 1, N]}, twice=[2, 1, 1], flat=[-1])
    assert 'node "culprit"' in refusal(model, "--stream")


def test_an_output_may_be_flattened_with_time_outermost():
    nodes = [*layer("GRU", "x", "h"), node("Reshape", "h flat", "y")]
    check_pieces(model_of(nodes, inputs={"x": ["time", 2, N]}, flat=[-1]), {"x": rand(12, 2, N)})


def test_a_first_state_for_one_batch_size_asks_for_that_size():
    model = model_of(layer("GRU", "x", "y", "start"), start=rand(1, 2, N))
    assert "--dim fixes the batch" in refusal(model, "--stream")
    check_pieces(model, {"x": rand(12, 2, N)}, "--dim", "batch=2")


def test_a_first_state_from_an_input_needs_a_pair():
    nodes = [node("GRU", ["x", "w", "r", "", "", "s"], "y t", name="given", hidden_size=N)]
    model = model_of(nodes, inputs={"x": ["time", 1, N], "s": [1, 1, N]}, outputs="y t")
    assert 'node "given"' in refusal(model, "--stream")
    assert len(convert(model, "--stream", "--state", "s=t").model.states) == 1
