"""Recipes for the golden files that are put together step by step."""

import numpy as np
from golden_converted import codes, grid, pixels
from golden_files import SEED
from nnp_assembler import Assembler
from nnp_layouts import (
    integer_positions,
    panel_positions,
    round_up,
    winograd_filter,
    winograd_positions,
)
from nnp_steps import mixed

from harness import build, node, rand, reference

# Outputs, taps and stride.
FORMS = [(1, 1, 1), (6, 3, 1), (2, 3, 1), (4, 5, 1), (3, 3, 1)]
FORMS += [(2, 5, 1), (2, 3, 2), (2, 7, 1), (4, 3, 1), (4, 3, 2)]


def _window(taps, strides):
    return [{"taps": t, "stride": s, "dilation": 1} for t, s in zip(taps, strides, strict=True)]


def _packed(values, positions, size):
    packed = np.zeros(size, values.dtype)
    packed[positions] = values
    return packed


def _columns(values):
    return np.pad(values, (0, -len(values) % 8))


def _add_winograd(program, x, operand, h, w, planes=1, n=3):
    taps, strides, pads = [planes, h[1], w[1]], [1, h[2], w[2]], [0, h[1] // 2, w[1] // 2]
    weights, planar = rand(n, x.shape[-1], *taps), np.moveaxis(x, -1, 1).copy()
    layer = node("Conv", "x w", "y", strides=strides, pads=pads * 2)
    y = reference(build([layer], {"x": planar}, "y", w=weights), {"x": planar})["y"]

    points = np.einsum("ph,qw,ncdhw->pqdcn", winograd_filter(*h), winograd_filter(*w), weights)
    points = np.float32(points.reshape(-1, planes * x.shape[-1], n))
    packed = _packed(points, winograd_positions(*points.shape), points.size // n * round_up(n, 8))
    conv = {"window": _window(taps, strides), "algorithm": "Winograd"}
    conv |= {"tile_height": h[0], "tile_width": w[0]}
    output = program.output(f"y{len(program.answers)}", np.moveaxis(y, 1, -1).copy())
    program.step("Conv", conv, [operand, program.constant(packed)], output, pads)


def winograd_forms():
    """Each form along each axis, then a volume with a second slab. Against ONNX Runtime."""
    program, image, volume = Assembler(), rand(1, 1, 9, 9, 1), rand(1, 3, 2, 3, 2)
    operand = program.input("image", image)
    for h, w in zip(FORMS, FORMS[1:] + FORMS[:1], strict=True):
        _add_winograd(program, image, operand, h, w, n=2)
    _add_winograd(program, volume, program.input("volume", volume), FORMS[0], FORMS[2], 2, 51)
    return program.file(), [(program.feeds, program.answers)]


def _pieces(form, taps, stride):
    """The matrix that takes an axis's taps to the points of each piece: [pieces, points, taps]."""
    outputs, length = form
    count = stride if stride > 1 else -(-taps // length)
    at = np.arange(count * length)
    at = at.reshape(length, count).T if stride > 1 else at.reshape(count, length)
    return winograd_filter(outputs, length, 1) @ (at[..., None] == np.arange(taps))


def winograd_pieces():
    """Filters for windows in pieces and in phases, beside the plain weights."""
    program, (c, n) = Assembler(), (2, 8)
    for h, w, taps, strides in [
        ((4, 2), (5, 4), (2, 11), (1, 1)),
        ((5, 4), (4, 2), (7, 4), (2, 2)),
    ]:
        x, weights = grid(1, c, 4 * strides[0] + taps[0], 18), rand(n, c, *taps) / 8
        layer = node("Conv", "x w", "y", strides=strides)
        y = reference(build([layer], {"x": x}, "y", w=weights), {"x": x})["y"]
        down, across = map(_pieces, (h, w), taps, strides)
        points = np.einsum("iph,jqw,nchw->pqijcn", down, across, weights)
        points = np.float32(points.reshape(down.shape[1] * across.shape[1], -1, n))
        plain = weights.transpose(2, 3, 1, 0).reshape(-1, n)
        conv = {"window": _window((1, *taps), (1, *strides)), "allows_winograd": True}
        conv |= {"tile_height": h[0], "piece_height": h[1], "tile_width": w[0], "piece_width": w[1]}
        reads = [
            program.input(f"x{h[0]}", np.moveaxis(x, 1, -1)[None].copy()),
            program.constant(_packed(plain, panel_positions(*plain.shape), plain.size)),
            *[None] * 6,
            program.constant(_packed(points, winograd_positions(*points.shape), points.size)),
        ]
        output = program.output(f"y{h[0]}", np.moveaxis(y, 1, -1)[None].copy())
        program.step("Conv", conv, reads, output, [0, 0, 0])
    return program.file((1, 1, 0)), [(program.feeds, program.answers)]


def integer_scaling():
    """Rows that are coded as they run, and a scale that is an input. Against plain arithmetic."""
    program, (m, k, n) = Assembler(), (3, 11, 19)
    weights, scales, bias, skip = codes(k, n), rand(n, low=0.01), rand(n), grid(1, 1, 1, m, n)
    packed = _packed(weights, integer_positions(k, n), round_up(k, 8) * round_up(n, 8))
    reads = [
        program.constant(packed),
        program.constant(_columns(bias)),
        program.input("skip", skip),
    ]
    reads += [program.constant(_columns(weights.sum(0, np.int32))), None, None]
    reads += [program.constant(_columns(scales))]
    layer = {"conv": {"window": _window([1] * 3, [1] * 3)}}

    def add(name, x, meant, *params):
        y = np.float32(meant @ weights * scales + bias + skip)
        operands = [program.input(name, x), *reads, *params]
        program.step("IntegerLayer", layer, operands, program.output(f"of_{name}", y), [0, 0, 0])

    x = pixels(1, 1, 1, m, k)
    x[..., :2] = 0, 255
    steps = x - np.array([[100.0], [0.0], [201.0]])
    noise = rand(*x.shape) * 0.4 * (x % 255 != 0)
    row_scales = np.array([[2**-6], [2**-4], [2**-5]])
    add("floats", np.float32((steps + noise) * row_scales), steps * row_scales)
    zero, scale = np.array(77, np.uint8), np.array(0.03, np.float32)
    add("bytes", x, (x - 77.0) * scale, program.input("zero", zero), program.input("scale", scale))
    return program.file(), [(program.feeds, program.answers)]


def random_and_prefix():
    """The numbers are those that SplitMix64 is known to give for this seed."""
    known = [6457827717110365317, 3203168211198807973, 9817491932198370423, 4593380528125082431]
    uniform = np.float32([((each >> 41) + 0.5) / 2**23 for each in known])
    program, x = Assembler(), rand(2, 5, low=0.5, high=2)
    program.step("Random", {"seed": 1234567}, [], program.output("uniform", uniform[:2]))
    products = program.output("products", np.cumprod(x, axis=1))
    program.step("Prefix", {"op": "Product"}, [program.input("x", x)], products)
    later = program.answers | {"uniform": uniform[2:]}
    return program.file(), [(program.feeds, program.answers), (program.feeds, later)]


def random_by_player():
    """A step's seed that cancels the player's leaves SplitMix64's known numbers."""
    known = [6457827717110365317, 3203168211198807973]
    uniform = np.float32([((each >> 41) + 0.5) / 2**23 for each in known])
    program = Assembler()
    fields = {"seed": (1234567 - mixed(mixed(SEED))) % 2**64, "mixes_player_seed": True}
    program.step("Random", fields, [], program.output("uniform", uniform))
    return program.file((1, 1, 0)), [(program.feeds, program.answers)]


def chain_with_pooling():
    """A convolution and a maximum, against ONNX Runtime."""
    program, planar, w = Assembler(), rand(1, 3, 7, 6), rand(9, 3, 3, 3)
    pooling = node("MaxPool", "t", "y", kernel_shape=[3, 2], strides=[2, 2])
    nodes = [node("Conv", "x w", "t", pads=[1] * 4), pooling]
    y = reference(build(nodes, {"x": planar}, "y", w=w), {"x": planar})["y"]
    x, y = (np.moveaxis(each, 1, -1)[:, None].copy() for each in (planar, y))
    packed = _packed(w.transpose(2, 3, 1, 0).reshape(27, 9), panel_positions(27, 9), 27 * 16)
    conv = {"window": _window([1, 3, 3], [1] * 3), "packing": {"format": "Float32"}}
    links = [{"conv": conv, "reads": 1, "arguments": 3}]
    links += [{"pool": {"op": "Max", "window": _window([1, 3, 2], [1, 2, 2])}, "arguments": 6}]
    reads, arguments = (
        [program.input("x", x), program.constant(packed)],
        [0, 1, 1, 7, 6, 9] + [0] * 6,
    )
    program.step("Chain", {"links": links}, reads, program.output("y", y), arguments)
    return program.file((1, 1, 0)), [(program.feeds, program.answers)]


RECIPES = [winograd_forms, integer_scaling, random_and_prefix, random_by_player, chain_with_pooling]
RECIPES += [winograd_pieces]
