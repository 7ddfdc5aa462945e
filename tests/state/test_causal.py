"""--stream on windows along time: any cut gives ONNX Runtime's answer for the whole sequence."""

import numpy as np
import pytest
from causal_models import C, Net, check_stream, in_pieces, model_of, random_cuts, tcn
from looping import real_time_verdict

from harness import assert_close, convert, rand, reference, refusal, run_tool, save
from nnplay_ctypes import NnplayError, Player

LENGTH = 48


def gated(net, dilations=(1, 2, 8)):
    x, skips = "x", []
    for dilation in dilations:
        signal, gate = (net.op(f, net.conv(x, 2, dilation)) for f in ("Tanh", "Sigmoid"))
        skips.append(net.conv(net.op("Mul", signal, gate), 1))
        x = net.op("Add", x, skips[-1])
    return net.op("Sum", *skips)


def zeros_joined(net):
    batch = net.op("Shape", "x", end=1)
    zeros = net.op("ConstantOfShape", net.op("Concat", batch, [C, 2], axis=0))
    return net.valid(net.op("Concat", zeros, "x", axis=2))


def padded_channels_last(net):
    """As from Keras, with views between the Pad and its layer."""
    padded = net.op("Pad", net.op("Transpose", "x", perm=[0, 2, 1]), [0, 4, 0, 0, 0, 0])
    image = net.op("Unsqueeze", net.op("Transpose", padded, perm=[0, 2, 1]), [2])
    return net.op("Squeeze", net.op("Conv", image, net.weights(C, C, 1, 3), dilations=[1, 2]), [2])


def cut_to_the_input(net):
    length = net.op("Shape", "x", start=2)
    return net.op("Slice", net.conv("x", pads=[2, 2]), [0], length, [2])


def codec(net):
    x = net.conv(net.op("Elu", net.conv("x", 4, stride=2, pads=[2, 0])), 6, stride=3, pads=[3, 0])
    x = net.op("Add", x, net.recurrent(x, "LSTM"))
    return net.conv(net.upsampled(net.op("Elu", net.upsampled(x, 6, 3)), 4, 2))


def speaker(net):
    """A vector is stretched to the length of a strided tensor."""
    x = net.conv("x", stride=2)
    voice = net.op("Expand", rand(C, 1), net.op("Shape", x))
    return net.op("Conv", net.op("Concat", x, voice, axis=1), net.weights(C, 2 * C, 2), pads=[1, 0])


def rows_for_a_product(net):
    x = net.op("Transpose", net.conv("x", stride=2), perm=[0, 2, 1])
    rows = net.op("MatMul", net.op("Reshape", x, [-1, C]), net.weights(C, C))
    return net.conv(
        net.op("Transpose", net.op("Reshape", rows, net.op("Shape", x)), perm=[0, 2, 1])
    )


NETWORKS = {
    "own pads": lambda n: n.conv(n.conv("x"), 2, 5),
    "pad node": lambda n: n.valid(n.pad("x", 4), dilation=2),
    "pad with a number": lambda n: n.valid(n.pad("x", 2, value=1.5)),
    "two kinds of padding": lambda n: n.conv(n.pad("x", 1, value=-2), pads=[1, 0]),
    "zeros joined": zeros_joined,
    "padded channels last": padded_channels_last,
    "function of the padding": lambda n: n.valid(n.op("Sigmoid", n.pad("x", 2))),
    "layer on the padding": lambda n: n.valid(n.conv(n.pad("x", 2), 1)),
    "tcn": tcn,
    "late chomp": lambda n: n.cut(n.conv(n.op("Relu", n.conv("x", pads=[2, 2]))), 0, -2),
    "cut to the input": cut_to_the_input,
    "gated": gated,
    "depthwise": lambda n: n.conv("x", 5, 2, group=C),
    "grouped": lambda n: n.conv("x", group=2),
    "strided": lambda n: n.conv(n.conv("x", stride=2), 2, 3, stride=3),
    "stride past the window": lambda n: n.conv(n.valid("x", 2, stride=5), 1, stride=2),
    "every other": lambda n: n.conv(n.cut("x", 1, step=2)),
    "unpadded": lambda n: n.valid(n.valid("x", 4, stride=2), dilation=3),
    "unpadded residual": lambda n: n.op("Add", n.valid("x", dilation=2), n.cut("x", 4)),
    "centred residual": lambda n: n.op("Add", n.valid("x"), n.cut("x", 1, -1)),
    "delay": lambda n: n.conv(n.cut(n.pad("x", 3), 0, -3)),
    "end held back": lambda n: n.cut(n.conv("x"), 0, -5),
    "longer than its input": lambda n: n.conv("x", pads=[5, 0]),
    "max": lambda n: n.pool("MaxPool", n.op("Sub", "x", np.float32(9))),
    "max of zeros": lambda n: n.pool("MaxPool", n.pad("x", 2), pads=[0, 0]),
    "long max": lambda n: n.pool("MaxPool", "x", 25),
    "long strided max": lambda n: n.pool("MaxPool", n.op("ReduceSum", "x", [1]), 20, 2),
    "strided max": lambda n: n.pool("MaxPool", n.conv("x"), 2, 2, [0, 0]),
    "average": lambda n: n.pool("AveragePool", "x", 4, 2, count_include_pad=1),
    "unpadded average": lambda n: n.pool("AveragePool", "x", 3, 3, [0, 0]),
    "recurrent": lambda n: n.conv(n.recurrent(n.conv("x", stride=2)), 2, 2),
    "recurrent before a chomp": lambda n: n.cut(n.recurrent(n.conv("x", pads=[2, 2])), 0, -2),
    "upsampled": lambda n: n.upsampled("x", 8, 4),
    "upsampled unevenly": lambda n: n.upsampled("x", 5, 3),
    "upsampled depthwise": lambda n: n.upsampled("x", 4, 2, group=C),
    "codec": codec,
    "skip over a stride": lambda n: n.op("Add", "x", n.upsampled(n.conv("x", stride=2), 4, 2)),
    "skip that waits": lambda n: n.op("Add", "x", n.upsampled(n.valid("x", 4, stride=4), 8, 4)),
    "speaker": speaker,
    "rows for a product": rows_for_a_product,
}


@pytest.mark.parametrize("name", NETWORKS)
def test_any_cut_gives_the_whole_answer(name):
    check_stream(model_of(NETWORKS[name]), {"x": rand(2, C, LENGTH)})


@pytest.mark.parametrize("block", [1, 4, 12])
@pytest.mark.parametrize("name", NETWORKS)
def test_a_fixed_block_gives_the_whole_answer(name, block):
    flags = "--shape", f"x=1x{C}x{block}"
    feeds = {"x": rand(1, C, LENGTH)}
    check_stream(model_of(NETWORKS[name]), feeds, *flags, cuts=LENGTH // block, goals=["speed"])


@pytest.mark.parametrize("seed", range(24))
def test_a_random_stack_gives_the_whole_answer(seed):
    random, net, x = np.random.default_rng(seed), Net(16), "x"
    for _ in range(4):
        taps, dilation, stride = (int(random.integers(1, most + 1)) for most in (4, 3, 2))
        pads = [int(random.integers(0, (taps - 1) * dilation + 2)), 0]
        kind = random.integers(6)
        if kind == 0:
            x = net.pool("MaxPool", x, taps + 1, stride)
        elif kind == 1:
            x = net.upsampled(x, taps + 1, 2)
        elif kind == 2:
            x = net.op("Add", x, net.chomped(x, taps + 1, dilation))
        else:
            x = net.op("Relu", net.conv(x, taps, dilation, stride, pads, 16 if kind == 3 else 1))
    check_stream(net.model(net.conv(x)), {"x": rand(1, 16, 160)}, goals=["speed"])


@pytest.mark.parametrize("seed", range(12))
def test_a_random_tcn_or_wavenet_gives_the_whole_answer_for_random_cuts(seed):
    random = np.random.default_rng(seed)
    net = Net(int(random.choice([3, 16, 48])))
    dilations = random.choice([1, 2, 3, 16, 64, 200], 4).tolist()
    y = tcn(net, "x", dilations) if seed % 2 else gated(net, dilations)
    flags = ("--dim", "time=0..64") if seed % 4 < 2 else ()
    cuts = [*random_cuts(899, seed, 64), 899]
    check_stream(net.model(y), {"x": rand(1, net.channels, 900)}, *flags, cuts=cuts)


@pytest.mark.parametrize("axis", [2, 3])
def test_an_image_streams_along_its_dynamic_axis(axis):
    def write(net):
        def window(along, across):
            return [along, across] if axis == 2 else [across, along]

        pads = window(2, 1) + window(0, 1)
        x = net.op("Conv", "x", net.weights(C, C, 3, 3), pads=pads, strides=window(1, 2))
        x = net.op("Conv", net.op("Relu", x), net.weights(C, 1, 3, 3), pads=pads, group=C)
        return net.op("MaxPool", x, kernel_shape=[3, 3], pads=pads, strides=window(2, 1))

    shape = ["batch", C, 9, 9]
    shape[axis] = "time"
    x = rand(
        *(LENGTH if extent == "time" else 2 if extent == "batch" else extent for extent in shape)
    )
    check_stream(model_of(write, x=shape), {"x": x}, axis=axis)


def test_quantised_layers_pad_with_their_zero_point():
    def write(net):
        grid = np.float32(0.05), np.uint8(100)
        codes = rand(C, C, 3, dtype=np.int8), np.float32(0.002), np.int8(0)
        x = net.op("QuantizeLinear", "x", *grid)
        x = net.op("QLinearConv", x, *grid, *codes, *grid, pads=[2, 0])
        return net.op("DequantizeLinear", net.pool("MaxPool", x), *grid)

    check_stream(model_of(write), {"x": rand(2, C, LENGTH)})


def test_two_inputs_take_blocks_of_one_length():
    shape = [1, C, "time"]
    model = model_of(lambda n: n.conv(n.op("Mul", n.conv("x"), "gain")), x=shape, gain=shape)
    converted = check_stream(model, {"x": rand(1, C, LENGTH), "gain": rand(1, C, LENGTH)})
    with pytest.raises(NnplayError, match="lengths of the inputs' blocks"):
        converted.run({"x": rand(1, C, 3), "gain": rand(1, C, 1)})


def test_a_model_of_a_fixed_length_takes_blocks_of_it(tmp_path):
    net = Net()
    y, x = tcn(net), rand(1, C, LENGTH)
    fixed = net.model(y, x=[1, C, 8])
    streamed = in_pieces(Player(convert(fixed, "--stream").model), {"x": x}, LENGTH // 8)
    assert_close(streamed, reference(net.model(y), {"x": x})["y"])
    done = run_tool("nnplay", "convert", save(fixed), "-o", tmp_path / "m.nnp", "--stream")
    assert 'time is taken to be axis 2 of "x"' in done.stdout + done.stderr


def far_back(net):
    signal, gate = (net.op(f, net.conv("x", 3, 200)) for f in ("Tanh", "Sigmoid"))
    x = net.valid(net.pad(net.op("Mul", signal, gate), 300, value=1), 2, dilation=300, group=16)
    return net.op("Add", x, net.pool("MaxPool", net.chomped(x, 2, 256), 2))


@pytest.mark.parametrize(("block", "cuts"), [("0..12", random_cuts(1400, 3)), (7, 200), (1, 1400)])
def test_a_long_history_is_a_ring_where_the_block_has_a_bound(block, cuts):
    feeds = {"x": rand(2, 16, 1400)}
    converted = check_stream(model_of(far_back, 16), feeds, "--dim", f"time={block}", cuts=cuts)
    assert converted.kinds.count("gather") == 3
    assert real_time_verdict(converted, 10, f"2x16x{7 if block == 7 else 1}") == "real-time"


# ---- States ----


def states_of(write, *flags):
    player = Player(convert(model_of(write), "--stream", "--dim", "batch=1", *flags).model)
    return {name: state.shape for name, state in player.read_states().items()}


def test_a_history_is_named_after_its_layer_and_has_its_channels_last():
    assert states_of(lambda n: n.conv("x", 3, 5, name="a")) == {"a.history": (1, 10, C)}


def test_layers_that_need_the_same_past_share_it():
    assert len(states_of(gated)) == 3


@pytest.mark.parametrize(
    ("name", "flags", "ticks"),
    [
        ("tcn", (), False),
        ("padded channels last", (), False),
        ("function of the padding", (), False),
        ("upsampled", (), False),
        ("codec", (), True),
        ("codec", ("--dim", "time=12"), False),
        ("codec", ("--dim", "time=4"), True),
        ("unpadded", ("--dim", "time=12"), True),
    ],
)
def test_a_clock_is_kept_only_where_blocks_differ(name, flags, ticks):
    assert ("stream.clock" in states_of(NETWORKS[name], *flags)) == ticks


@pytest.mark.parametrize("name", ["tcn", "codec", "unpadded"])
def test_another_player_carries_on_from_the_states(name):
    model, x = model_of(NETWORKS[name]), rand(2, C, LENGTH)
    first, second = (Player(convert(model, "--stream").model) for _ in range(2))
    start = first.run({"x": x[..., :7]})["y"]
    second.restore_states(first.read_states())
    rest = in_pieces(second, {"x": x[..., 7:]}, random_cuts(LENGTH - 7, 2))
    assert_close(np.concatenate([start, rest], 2), reference(model, {"x": x})["y"])


@pytest.mark.parametrize("flags", [(), ("--dim", "time=48", "--dim", "batch=1")])
@pytest.mark.parametrize("name", ["tcn", "gated", "codec", "unpadded"])
def test_a_block_needs_no_allocation_and_no_system_call(name, flags):
    converted = convert(model_of(NETWORKS[name]), "--stream", *flags)
    assert real_time_verdict(converted, 10, f"1x{C}x48") == "real-time"


@pytest.mark.parametrize("block", [1, 5])
@pytest.mark.parametrize("name", NETWORKS)
def test_prepare_makes_room_for_every_turn_of_the_clock(name, block):
    converted = convert(model_of(NETWORKS[name]), "--stream")
    assert real_time_verdict(converted, 50, f"1x{C}x{block}") == "real-time"


# ---- Refusals ----


def culprit(write):
    return lambda net: net.conv(write(net, name="culprit"))


REFUSED = {
    "centred": (lambda n, **k: n.conv("x", pads=[1, 1], **k), "looks ahead"),
    "same": (lambda n, **k: n.op("Conv", "x", rand(C, C, 3), auto_pad="SAME_UPPER", **k), "ahead"),
    "chomped too little": (lambda n, **k: n.cut(n.conv("x", pads=[2, 2], **k), 0, -1), "ahead"),
    "wrong end chomped": (lambda n, **k: n.cut(n.conv("x", pads=[2, 2], **k), 2), "looks ahead"),
    "padded after": (lambda n, **k: n.pad("x", 0, 1, **k), "looks ahead"),
    "rounded up": (lambda n, **k: n.pool("MaxPool", "x", 2, 2, [0, 0], ceil_mode=1, **k), "ahead"),
    "overlap left on": (
        lambda n, **k: n.op("ConvTranspose", "x", rand(C, C, 4), strides=[2], **k),
        "looks ahead",
    ),
    "same and strided": (
        lambda n, **k: n.op("Conv", "x", rand(C, C, 3), auto_pad="SAME_LOWER", strides=[2], **k),
        "depends on the sequence's length",
    ),
    "reflected": (lambda n, **k: n.pad("x", 2, mode="reflect", **k), "pad with a constant"),
    "replicated": (lambda n, **k: n.pad("x", 2, mode="edge", **k), "reflects or replicates"),
    "average": (lambda n, **k: n.pool("AveragePool", "x", **k), "count_include_pad=1"),
    "last moment": (lambda n, **k: n.cut(n.conv("x"), -1, **k), "by their position"),
    "first moments": (lambda n, **k: n.cut(n.conv("x"), 0, 500, **k), "by their position"),
    "reversed": (lambda n, **k: n.cut("x", -1, -(2**62), -1, **k), "backwards"),
    "mean": (lambda n, **k: n.op("GlobalAveragePool", n.conv("x"), **k), "along time"),
    "twice": (lambda n, **k: n.op("Concat", "x", "x", axis=2, **k), "joins or pads"),
}


@pytest.mark.parametrize("flags", [(), ("--dim", "time=1"), ("--dim", "time=8")])
@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_stream_is_refused_by_name(name, flags):
    write, cause = REFUSED[name]
    message = refusal(model_of(culprit(write)), "--stream", *flags)
    assert 'node "culprit"' in message and cause in message


@pytest.mark.parametrize("how", ["number", "table"])
def test_a_use_of_the_length_is_refused(how):
    def write(net):
        length = net.op("Shape", "x", start=2)
        if how == "table":
            number = net.op("ReduceMax", net.op("Slice", rand(20), [0], length))
        else:
            number = net.op("Cast", length, to=1)
        return net.op("Mul", net.conv("x"), number)

    assert "the sequence's length" in refusal(model_of(write), "--stream")


def test_a_model_that_is_tied_to_one_length_is_refused():
    model = model_of(lambda n: n.op("Add", n.conv("x"), rand(C, 8)), x=[1, C, 8])
    assert "export it with a dynamic length" in refusal(model, "--stream")


def test_two_axes_that_windows_slide_along_are_refused():
    model = model_of(lambda n: n.op("Conv", "x", rand(C, C, 2, 2)), x=[1, C, "h", "w"])
    assert "say which is time" in refusal(model, "--stream")
    check_stream(model, {"x": rand(1, C, LENGTH, 5)}, "--dim", "w=5")


def test_a_fixed_axis_is_not_time_beside_a_dynamic_one():
    model = model_of(lambda n: n.op("Conv", "x", rand(C, C, 1, 2)), x=[1, C, "time", 5])
    assert "no convolution or pooling slides along it" in refusal(model, "--stream")
