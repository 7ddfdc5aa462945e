#!/usr/bin/env python3
"""Times causal networks block by block, beside ONNX Runtime with caches written by hand.

nnplay gets the export for whole sequences, and --stream. ONNX Runtime gets the same network with
each convolution's last inputs as an input and an output. Both have the block's length fixed, run on
one thread in a loop in C, and must first give the whole sequence's answer. ONNX Runtime is not
charged for handing its caches back.

    bench/streaming.py --block 64 --channels 16 32
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

import accuracy
import stopwatch
from binding import Array, nnplay_ctypes
from contestants import Contestant, Nnplay, OnnxRuntime

CHECKED_SAMPLES = 4096  # more than either network's receptive field
TOLERANCE = 1e-4


class Network:
    """Writes a model from x to y, both [1, 1, time]. With a `block`, its caches are ports."""

    def __init__(self, block: int | None) -> None:
        self.block = block
        self.caches: dict[str, tuple[int, ...]] = {}
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._random = np.random.default_rng(0)

    def add(self, op: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"{op}{len(self._nodes)}"
        self._nodes.append(helper.make_node(op, inputs, [output], output, **attributes))
        return output

    def constant(self, value: Array) -> str:
        self._constants.append(numpy_helper.from_array(value, f"c{len(self._constants)}"))
        return self._constants[-1].name

    def cut(self, x: str, axis: int, start: int, end: int, output: str = "") -> str:
        bounds = (self.constant(np.array([value])) for value in (start, end, axis))
        return self.add("Slice", x, *bounds, output=output)

    def conv(self, x: str, inputs: int, outputs: int, taps: int = 1, dilation: int = 1) -> str:
        """A causal convolution, which PyTorch's TCN pads at both ends and then crops."""
        past = (taps - 1) * dilation
        scale = (inputs * taps) ** -0.5
        weights = [
            self.constant(self._random.normal(0, scale, shape).astype(np.float32))
            for shape in ((outputs, inputs, taps), (outputs,))
        ]
        if past > 0 and self.block is None:
            padded = self.add("Conv", x, *weights, dilations=[dilation], pads=[past, past])
            return self.cut(padded, 2, 0, -past)
        if past > 0 and self.block is not None:
            cache = f"cache{len(self.caches)}"
            self.caches[cache] = (1, inputs, past)
            x = self.add("Concat", cache, x, axis=2)
            self.cut(x, 2, self.block, self.block + past, output=f"next_{cache}")
        return self.add("Conv", x, *weights, dilations=[dilation])

    def save(self, y: str, path: Path) -> Path:
        def port(name: str, shape: tuple[int | str, ...]) -> onnx.ValueInfoProto:
            return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

        self.add("Identity", y, output="y")
        signal = (1, 1, self.block or "time")
        inputs = [port("x", signal), *(port(*cache) for cache in self.caches.items())]
        outputs = [port("y", signal), *(port(f"next_{n}", s) for n, s in self.caches.items())]
        graph = helper.make_graph(self._nodes, "stream", inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", 17)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
        return path


def tcn(net: Network, channels: int) -> str:
    """8 residual blocks of two convolutions with 3 taps, dilated by 1 to 128."""
    x = net.conv("x", 1, channels)
    for level in range(8):
        branch = x
        for _ in range(2):
            branch = net.add("Relu", net.conv(branch, channels, channels, 3, 2**level))
        x = net.add("Relu", net.add("Add", x, branch))
    return net.conv(x, channels, 1)


def wavenet(net: Network, channels: int) -> str:
    """2 stacks of 10 gated layers with 2 taps, dilated by 1 to 512, and a sum of skips."""
    x, skips, layers = net.conv("x", 1, channels), "", 20
    for layer in range(layers):
        both = net.conv(x, channels, 2 * channels, 2, 2 ** (layer % 10))
        signal = net.add("Tanh", net.cut(both, 1, 0, channels))
        gate = net.add("Sigmoid", net.cut(both, 1, channels, 2 * channels))
        gated = net.add("Mul", signal, gate)
        skip = net.conv(gated, channels, channels)
        skips = net.add("Add", skips, skip) if skips else skip
        if layer + 1 < layers:
            x = net.add("Add", x, net.conv(gated, channels, channels))
    hidden = net.add("Relu", net.conv(net.add("Relu", skips), channels, channels))
    return net.conv(hidden, channels, 1)


def check(player: Contestant, caches: dict[str, Array], x: Array, y: Array, block: int) -> None:
    """Plays x, and leaves the player bound to its last block."""
    piece = np.zeros((1, 1, block), np.float32)
    like = {"y": piece} | {f"next_{name}": cache for name, cache in caches.items()}
    player.bind({"x": piece} | caches, like)
    pieces = []
    for start in range(0, x.shape[2], block):
        piece[...] = x[..., start : start + block]
        player.run()
        outputs = player.outputs()
        pieces.append(outputs["y"].copy())
        for name, cache in caches.items():
            cache[...] = outputs[f"next_{name}"]
    if not (error := accuracy.error(np.concatenate(pieces, 2), y)) <= TOLERANCE:
        sys.exit(f"{player.title} is off the whole sequence's answer by {error:.2g}")


def measure(
    write: Callable[[Network, int], str], channels: int, block: int, seconds: float, folder: Path
) -> dict[str, stopwatch.Latency]:
    whole, cached = Network(None), Network(block)
    source = whole.save(write(whole, channels), folder / "whole.onnx")
    nnplay_ctypes.convert(source, folder / "m.nnp", "--stream", "--dim", f"time={block}")
    ours = Nnplay(folder / "m.nnp", 1)
    theirs = OnnxRuntime(cached.save(write(cached, channels), folder / "cached.onnx"), 1)

    length = -(-CHECKED_SAMPLES // block) * block
    x = np.random.default_rng(1).standard_normal((1, 1, length), np.float32)
    y = accuracy.Reference(source).run({"x": x})["y"]
    check(ours, {}, x, y, block)
    check(theirs, {name: np.zeros(s, np.float32) for name, s in cached.caches.items()}, x, y, block)
    times = stopwatch.race({"ours": ours.loop(), "theirs": theirs.loop()}, seconds, threaded=False)
    ours.close()
    theirs.close()
    return times


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--block", type=int, default=64, help="samples a run (default: 64)")
    parser.add_argument("--channels", type=int, nargs="+", default=[16, 32, 64])
    parser.add_argument("--seconds", type=float, default=2, help="for each row (default: 2)")
    arguments = parser.parse_args()

    print("| network | channels | nnplay, µs | ONNX Runtime, µs | ratio |\n|---|--:|--:|--:|--:|")
    for title, write in {"TCN": tcn, "WaveNet": wavenet}.items():
        for channels in arguments.channels:
            with tempfile.TemporaryDirectory() as folder:
                times = measure(write, channels, arguments.block, arguments.seconds, Path(folder))
            ours, theirs = times["ours"].best * 1e6, times["theirs"].best * 1e6
            print(f"| {title} | {channels} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f} |")


if __name__ == "__main__":
    main()
