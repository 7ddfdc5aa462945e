"""Writes networks over time as exporters do, and plays them in pieces against ONNX Runtime."""

import numpy as np

from harness import assert_close, build, convert, node, rand, reference
from nnplay_ctypes import Player

C = 4
END = np.iinfo(np.int64).max


class Net:
    """Each method adds nodes on a tensor [batch, C, time], and returns the result's name."""

    def __init__(self, channels=C):
        self.channels, self.nodes, self.constants = channels, [], {}

    def op(self, kind, *inputs, name=None, **attributes):
        """An input that is no name is a constant."""
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        name = name or f"{kind}{len(self.nodes)}"
        self.nodes.append(node(kind, names, [name], name=name, **attributes))
        return name

    def _constant(self, value):
        self.constants[name := f"c{len(self.constants)}"] = value
        return name

    def weights(self, *shape):
        return rand(*shape) / np.float32(np.sqrt(np.prod(shape[1:])))

    def conv(self, x, taps=3, dilation=1, stride=1, pads=None, group=1, **more):
        """Causal, unless `pads` says otherwise."""
        pads = pads or [(taps - 1) * dilation, 0]
        weights = self.weights(self.channels, self.channels // group, taps), rand(self.channels)
        window = {"dilations": [dilation], "strides": [stride], "pads": pads}
        return self.op("Conv", x, *weights, group=group, **window, **more)

    def valid(self, x, taps=3, **more):
        return self.conv(x, taps, pads=[0, 0], **more)

    def cut(self, x, start, end=END, step=1, axis=2, **more):
        return self.op("Slice", x, [start], [end], [axis], [step], **more)

    def pad(self, x, before, after=0, value=0, **more):
        return self.op("Pad", x, [0, 0, before, 0, 0, after], np.float32(value), **more)

    def chomped(self, x, taps=3, dilation=1):
        past = (taps - 1) * dilation
        return self.cut(self.conv(x, taps, dilation, pads=[past, past]), 0, -past)

    def pool(self, kind, x, taps=3, stride=1, pads=None, **more):
        pads = pads or [taps - 1, 0]
        return self.op(kind, x, kernel_shape=[taps], strides=[stride], pads=pads, **more)

    def upsampled(self, x, taps, stride, group=1):
        weights = self.weights(self.channels, self.channels // group, taps), rand(self.channels)
        y = self.op("ConvTranspose", x, *weights, strides=[stride], group=group)
        return self.cut(y, 0, stride - taps) if taps > stride else y

    def recurrent(self, x, kind="GRU"):
        size = self.channels
        weights = [rand(1, {"GRU": 3, "LSTM": 4}[kind] * size, size) / 2 for _ in "wr"]
        steps = self.op(kind, self.op("Transpose", x, perm=[2, 0, 1]), *weights, hidden_size=size)
        return self.op("Transpose", self.op("Squeeze", steps, [1]), perm=[1, 2, 0])

    def model(self, y, **inputs):
        nodes = [*self.nodes, node("Identity", [y], "y")]
        inputs = inputs or {"x": ["batch", self.channels, "time"]}
        return build(nodes, inputs, "y", **self.constants)


def model_of(write, channels=C, **inputs):
    net = Net(channels)
    return net.model(write(net), **inputs)


def tcn(net, x="x", dilations=(1, 2, 4)):
    for dilation in dilations:
        branch = x
        for _ in range(2):
            branch = net.op("Relu", net.chomped(branch, 3, dilation))
        x = net.op("Relu", net.op("Add", x, branch))
    return x


def random_cuts(length, seed, most=12):
    """Where pieces end. Some are empty, and many are shorter than a stride."""
    sizes = np.random.default_rng(seed).choice([0, 1, 1, 2, 3, 5, most // 2, most], 2 * length)
    ends = np.cumsum(sizes)
    return ends[ends < length]


def in_pieces(player, feeds, cuts, axis=2):
    pieces = zip(*(np.split(x, cuts, axis) for x in feeds.values()), strict=True)
    outputs = [player.run(dict(zip(feeds, piece, strict=True)))["y"] for piece in pieces]
    return np.concatenate(outputs, axis)


def check_stream(model, feeds, *flags, axis=2, cuts=None, goals=("none", "speed")):
    """Without `cuts`, it tries random ones, single moments, and the whole."""
    whole, length = reference(model, feeds)["y"], next(iter(feeds.values())).shape[axis]
    tried = (
        [cuts] if cuts is not None else [random_cuts(length, 0), random_cuts(length, 1), length, 1]
    )
    for goal in goals:
        converted = convert(model, "--stream", *flags, "--optimize", goal)
        player = Player(converted.model)
        for each in tried:
            assert_close(in_pieces(player, feeds, each, axis), whole, context=f"{goal}, {each}")
            player.reset_states()
    return converted
