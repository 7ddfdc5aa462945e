#!/usr/bin/env python3
"""Times single layers on nnplay's own kernels and on oneDNN, and says which `--backend auto` takes.

The rule in converter/import/expansion/placement_rule.cpp rests on these times. It needs onnx.

    bench/backends.py '3-D*' --threads 2
"""

import argparse
import fnmatch
import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

import stopwatch
from binding import nnplay_ctypes


@dataclass(frozen=True)
class Layer:
    op: str
    channels: int
    outputs: int
    extents: Sequence[int]
    taps: int = 1
    stride: int = 1
    groups: int = 1
    dilation: int = 1

    def model(self) -> ModelProto:
        """The input and the output are channels-last, as they are inside a network."""
        axes = len(self.extents)
        window = [self.taps] * axes
        pad = max(0, (self.dilation * (self.taps - 1) + 2 - self.stride) // 2)
        attributes: dict[str, Any] = {"kernel_shape": window, "strides": [self.stride] * axes}
        attributes["pads"] = [pad] * 2 * axes
        constants = []
        if self.op.startswith("Conv"):
            attributes |= {"group": self.groups, "dilations": [self.dilation] * axes}
            whole, split = self.outputs, self.channels
            if self.op == "ConvTranspose":
                whole, split = split, whole
            shape = [whole, split // self.groups, *window]
            weights = np.random.default_rng(0).normal(0, math.prod(shape[1:]) ** -0.5, shape)
            constants.append(numpy_helper.from_array(weights.astype(np.float32), "w"))
        nodes = [
            helper.make_node("Transpose", ["x"], ["a"], perm=[0, axes + 1, *range(1, axes + 1)]),
            helper.make_node(self.op, ["a", *(w.name for w in constants)], ["b"], **attributes),
            helper.make_node("Transpose", ["b"], ["y"], perm=[0, *range(2, axes + 2), 1]),
        ]
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, *self.extents, self.channels])
        y = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
        graph = helper.make_graph(nodes, "layer", [x], [y], constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])


_VOLUME = (16, 32, 32)
LAYERS = {
    "3-D 3³, 1 to 16 on 32x64x64": Layer("Conv", 1, 16, (32, 64, 64), 3),
    "3-D 3³, 1 to 64": Layer("Conv", 1, 64, _VOLUME, 3),
    "3-D 5³, 1 to 16": Layer("Conv", 1, 16, _VOLUME, 5),
    "3-D 7³/2, 1 to 64": Layer("Conv", 1, 64, _VOLUME, 7, 2),
    "3-D 3³, 4 to 32": Layer("Conv", 4, 32, _VOLUME, 3),
    "3-D 7³/2, 3 to 64": Layer("Conv", 3, 64, _VOLUME, 7, 2),
    "3-D 3³, 8 to 8": Layer("Conv", 8, 8, _VOLUME, 3),
    "3-D 3³, 32 to 32": Layer("Conv", 32, 32, _VOLUME, 3),
    "3-D 3³/2, 32 to 64": Layer("Conv", 32, 64, _VOLUME, 3, 2),
    "3-D 3³, 256 to 256 on 4x7x7": Layer("Conv", 256, 256, (4, 7, 7), 3),
    "3-D 3³ dilated by 2, 32 to 32": Layer("Conv", 32, 32, _VOLUME, 3, dilation=2),
    "3-D 3³ dilated by 4, 16 to 16": Layer("Conv", 16, 16, _VOLUME, 3, dilation=4),
    "3-D 3³ depthwise, 64": Layer("Conv", 64, 64, _VOLUME, 3, groups=64),
    "3-D 7³ depthwise, 32": Layer("Conv", 32, 32, (16, 16, 16), 7, groups=32),
    "3-D transposed 2³/2, 64 to 32": Layer("ConvTranspose", 64, 32, (8, 16, 16), 2, 2),
    "3-D transposed 3³/2, 64 to 32": Layer("ConvTranspose", 64, 32, (8, 16, 16), 3, 2),
    "3-D max pooling 2³/2, 32": Layer("MaxPool", 32, 32, _VOLUME, 2, 2),
    "3-D max pooling 3³, 32": Layer("MaxPool", 32, 32, _VOLUME, 3),
    "3-D average pooling 3³/2, 32": Layer("AveragePool", 32, 32, _VOLUME, 3, 2),
    "3-D 3³ in groups of 4, 64": Layer("Conv", 64, 64, (8, 28, 28), 3, groups=16),
    "3-D 3³ in groups of 8, 64": Layer("Conv", 64, 64, (8, 28, 28), 3, groups=8),
    **{
        f"3² in groups of {width}, 128": Layer("Conv", 128, 128, (56, 56), 3, groups=128 // width)
        for width in (1, 2, 4, 8, 16, 32)
    },
    "1² in groups of 20, 60 to 240": Layer("Conv", 60, 240, (28, 28), groups=3),
    "1², 256 to 256": Layer("Conv", 256, 256, (28, 28)),
    "3², 64 to 64": Layer("Conv", 64, 64, (56, 56), 3),
    "3² dilated by 2, 128 to 128": Layer("Conv", 128, 128, (33, 33), 3, dilation=2),
    "3² dilated by 12, 256 to 128": Layer("Conv", 256, 128, (33, 33), 3, dilation=12),
    "3² dilated by 24, 256 to 128": Layer("Conv", 256, 128, (33, 33), 3, dilation=24),
    "31² depthwise, 128": Layer("Conv", 128, 128, (14, 14), 31, groups=128),
    "transposed 4²/2, 128 to 64": Layer("ConvTranspose", 128, 64, (32, 32), 4, 2),
    "1-D 10/5, 1 to 512": Layer("Conv", 1, 512, (16000,), 10, 5),
    "1-D 11 dilated by 5, 64 to 64": Layer("Conv", 64, 64, (2048,), 11, dilation=5),
    "1-D 31 depthwise, 256": Layer("Conv", 256, 256, (512,), 31, groups=256),
    "1-D 127 in groups of 48, 192": Layer("Conv", 192, 192, (100,), 127, groups=4),
}


def _uses_onednn(model: nnplay_ctypes.Model) -> bool:
    return any(step.backend == "onednn" for step in model.steps)


def measure(layer: Layer, threads: int, seconds: float, scratch: Path) -> list[str]:
    source = scratch / "layer.onnx"
    source.write_bytes(layer.model().SerializeToString())
    models = {}
    for backend in ("auto", "native", "onednn"):
        nnplay_ctypes.convert(source, scratch / f"{backend}.nnp", "--backend", backend)
        models[backend] = nnplay_ctypes.Model(scratch / f"{backend}.nnp")
    chosen = "oneDNN" if _uses_onednn(models.pop("auto")) else "native"
    if not _uses_onednn(models["onednn"]):
        raise SystemExit("this build has no oneDNN plug-in")

    x = np.random.default_rng(1).random(models["native"].inputs[0].shape, np.float32)
    players = {backend: nnplay_ctypes.Player(model, threads) for backend, model in models.items()}
    calls = {backend: player.bind({"x": x}) for backend, player in players.items()}
    for call in calls.values():
        call()
    loops = {name: stopwatch.native_loop(c.function, c.arguments) for name, c in calls.items()}
    native, onednn = (t.best for t in stopwatch.race(loops, seconds, threads > 1).values())
    return [f"{1e3 * native:.2f}", f"{1e3 * onednn:.2f}", f"{onednn / native:.2f}", chosen]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=["*"], help="with * and ? (default: all)")
    parser.add_argument("--threads", type=int, default=1, help="default: 1")
    parser.add_argument("--seconds", type=float, default=0.5, help="a row (default: 0.5)")
    arguments = parser.parse_args()

    print("| layer | native, ms | oneDNN, ms | ratio | `auto` |\n|---|--:|--:|--:|---|")
    for name, layer in LAYERS.items():
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in arguments.names):
            with tempfile.TemporaryDirectory() as scratch:
                cells = measure(layer, arguments.threads, arguments.seconds, Path(scratch))
            print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
