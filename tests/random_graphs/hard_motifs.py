"""Motifs that can tell when a result is nearly right, and layers that get a fast algorithm."""

import math

import hard_inputs
import numpy as np
from drafting import fixed, need
from motifs import (
    CHANNELS,
    concat,
    convolved,
    dense,
    finished,
    gather,
    nearly,
    pad,
    pointwise,
    pool,
    reduce,
    with_constant,
)
from onnx import TensorProto

# Winograd's algorithm pays from about so many channels on.
WIDE_CHANNELS = (16, 16, 17, 24)

# ---- Layers ----


def same_size_window(x, taps):
    need(x.rank >= 3 and x.size(1) <= max(CHANNELS))
    axes = x.rank - 2
    return {"kernel_shape": [taps] * axes, "pads": [taps // 2] * 2 * axes}


def filtered(g, x, style, outputs=None):
    """A dense 3 x 3 convolution with filters of that style, and no bias."""
    attributes, outputs = same_size_window(x, 3), outputs or g.pick(*WIDE_CHANNELS)
    sizes = [outputs, x.size(1), *attributes["kernel_shape"]]
    w = g.filters(sizes, math.prod(sizes[1:]), style)
    return g.op("Conv", [x, w], x.resized(1, fixed(outputs)), **attributes)


def wide_conv(g, x):
    taps, stride = g.pick((3, 1), (3, 1), (3, 1), (3, 1), (5, 1), (3, 2))
    attributes = same_size_window(x, taps) | {"strides": [stride] * (x.rank - 2)}
    extents = [tuple((size - 1) // stride + 1 for size in extent) for extent in x.shape[2:]]
    y = convolved(g, x, g.pick(*WIDE_CHANNELS), 1, attributes, extents)
    return finished(g, y) if g.chance(0.5) else y


def transposed_conv(g, x):
    need(x.rank >= 3 and x.size(1) <= max(CHANNELS))
    taps, stride = g.pick((3, 2), (3, 2), (4, 2), (2, 2), (3, 1), (5, 2), (4, 3), (2, 3))
    crop, outputs, axes = g.pick(0, (taps - 1) // 2), g.pick(1, 2, 3, 4, 8, 16), x.rank - 2
    extents = [tuple((size - 1) * stride + taps - 2 * crop for size in e) for e in x.shape[2:]]
    inputs = [x, g.weights([x.size(1), outputs, *[taps] * axes], x.size(1) * taps)]
    inputs += [g.weights([outputs])] if g.chance(0.5) else []
    window = {"kernel_shape": [taps] * axes, "strides": [stride] * axes, "pads": [crop] * 2 * axes}
    return g.op("ConvTranspose", inputs, [x.shape[0], fixed(outputs), *extents], **window)


def any_layer(g, x):
    return g.pick(wide_conv, lambda g, x: pointwise(g, x, 8))(g, x) if x.rank > 2 else dense(g, x)


def layer_pair(g, x):
    """Two linear layers that can be one, perhaps with a scale or a shift between them."""
    y = any_layer(g, x)
    y = with_constant(g, y) if g.chance(0.3) else y
    return pointwise(g, y, g.pick(1, 2, 3)) if y.rank > 2 else dense(g, y)


def scaled_layer(g, x):
    """With a scale that can be folded, before it or after."""
    op, scale = g.pick("Mul", "Div"), g.pick(0.1, 1 / 3, 3.0, 255.0, 1 / 255, 1e-6, 1e6, 0.25)
    if g.chance(0.5):
        return g.map(op, any_layer(g, x), scale)
    return any_layer(g, g.map(op, x, scale))


# ---- Discontinuities ----


def as_floats(g, op, *inputs, **attributes):
    y = g.map(op, *inputs, is_float=False, **attributes)
    return g.map("Cast", y, to=TensorProto.FLOAT)


def whole_number(g, x):
    if g.chance(0.6):
        return g.map(g.pick("Floor", "Floor", "Ceil", "Round", "Sign"), x)
    if g.chance(0.5):
        return as_floats(g, "Cast", x, to=TensorProto.INT32)
    return as_floats(g, "Cast", g.map("Clip", x, 0.0, 255.0), to=TensorProto.UINT8)


def threshold(g, x):
    if g.chance(0.15):
        return as_floats(g, "Cast", x, to=TensorProto.BOOL)
    op, level = g.pick("Less", "LessOrEqual", "Greater", "Equal"), g.pick(0.0, 0.0, 1.0, 3.0)
    if g.chance(0.6):
        return as_floats(g, op, x, level)
    return g.map("Where", g.map(op, x, level, is_float=False), g.pick(0.0, -1.0), x)


def finiteness(g, x):
    if g.chance(0.3):
        x = as_floats(g, "Cast", x, to=TensorProto.FLOAT16)
    op = g.pick("IsNaN", "IsInf")
    if g.chance(0.5):
        return as_floats(g, op, x)
    return g.map("Where", g.map(op, x, is_float=False), 0.0, x)


def in_float16(g, x):
    """Arithmetic whose rounding or overflow is then seen."""
    y = g.map("Cast", x, is_float=False, to=TensorProto.FLOAT16)
    for _ in range(g.pick(1, 2)):
        number = np.float16(g.pick(0.1, 3, 300, 2048, 60000))
        y = g.map(g.pick("Add", "Mul", "Div"), y, number, is_float=False)
    op = g.pick("IsInf", "Floor", "Greater")
    if op == "IsInf":  # takes no float16 in this opset
        return as_floats(g, op, g.map("Cast", y, is_float=False, to=TensorProto.FLOAT))
    return as_floats(g, op, y, *[np.float16(300)] * (op == "Greater"))


def quotient(g, x):
    """On its way to a discontinuity, at times through other nodes."""
    y = g.map("Div", x, g.pick(3.0, 7.0, 9.0, 10.0, 41.0, 49.0, 255.0))
    if g.chance(0.3) and y.rank > 0:
        y = g.transpose(y, g.rng.sample(range(y.rank), y.rank))
    if g.chance(0.3):
        y = g.map("Relu", y) if g.chance(0.5) else g.map("Add", y, g.pick(0.5, 1.0))
    if g.chance(0.2):
        y = g.pick(pool, concat, gather, reduce, pad)(g, y)
    return g.pick(whole_number, whole_number, threshold)(g, y)


def rounding_shift(g, x):
    shift = 1.5 * 2**23
    return g.map("Sub", g.map("Add", x, shift), shift)


# ---- What models do with them ----


def blur(g, x):
    if g.chance(0.3):
        window = same_size_window(x, g.pick(3, 5, 7))
        y = g.op("AveragePool", [x], x.shape, count_include_pad=g.pick(0, 1), **window)
        return whole_number(g, y)
    style = g.pick(hard_inputs.ones, hard_inputs.stencils)
    terms = 3 ** (x.rank - 2) * (x.size(1) if style is hard_inputs.ones else 1)
    return whole_number(g, g.map("Div", filtered(g, x, style), float(terms)))


def partial_conv(g, x):
    """An inpainting layer, which scales by how much of each window is known."""
    known = filtered(g, as_floats(g, "Greater", x, 0.0), hard_inputs.ones, 16)
    y = filtered(g, x, lambda values, w: w, 16)
    ratio = g.map("Div", 9.0, g.map("Add", known, 1e-8))
    return g.map("Mul", y, g.map("Mul", ratio, g.map("Clip", known, 0.0, 1.0)))


def local_energy(g, x):
    energy = filtered(g, g.map("Mul", x, x), hard_inputs.non_negative)
    return g.map(g.pick("Sqrt", "Log"), g.map("Add", energy, g.pick(1e-8, 1e-12)))


def centred_layer(g, x):
    axis = 1 if x.rank > 2 else -1
    sizes = g.pick([], [x.size(axis), *[1] * (x.rank - 2)])
    mean = hard_inputs.OFFSET if g.texture is hard_inputs.offsets else 1.0
    return any_layer(g, g.map("Sub", x, np.full(sizes, mean)))


def logarithm(g, x):
    """Of what may be zero or denormal."""
    kind = g.pick("epsilon", "magnitude", "softmax")
    if kind == "softmax":
        y = g.op("Softmax", [g.map("Mul", x, 50.0)], x.shape, axis=g.axis(x))
    else:
        y = g.map("Add", g.map("Relu", x), 1e-38) if kind == "epsilon" else g.map("Abs", x)
    return g.map("Log", y)


def masked_attention(g, x):
    """The mask may hide a whole row."""
    need(x.rank >= 2)
    count = x.size(-2)
    keys = g.transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])
    scores = g.map("Mul", g.op("MatMul", [x, keys], x.resized(-1, fixed(count))), 0.25)
    hidden = np.triu(np.ones((count, count), bool), g.pick(1, 1, 0))
    fill = g.pick(-np.inf, -1e9, -1e4, float(np.finfo(np.float32).min))
    if g.chance(0.5):
        scores = g.map("Add", scores, np.where(hidden, fill, 0.0))
    else:
        scores = g.map("Where", hidden, fill, scores)
    shares = g.op("Softmax", [scores], scores.shape, axis=-1)
    return g.op("MatMul", [shares, g.input(x.shape)], x.shape)


def layer_norm(g, x):
    sizes, epsilon = [x.size(-1)], g.pick(1e-5, 1e-12)
    inputs = [x, g.weights(sizes), g.weights(sizes)]
    return g.op("LayerNormalization", inputs, x.shape, epsilon=epsilon)


def mean_level(g, x):
    return whole_number(g, g.reduce("ReduceMean", x, sorted({g.axis(x), g.axis(x)})))


def root(g, x):
    return g.map("Pow", x, 0.5) if g.chance(0.7) else g.map("Sqrt", x)


def angle(g, x):
    """PyTorch's spelling of atan2, off the real axis, along which nnplay corrects it."""
    y = g.map("Mul", g.map("Add", g.map("Abs", g.map("Tanh", x)), 0.5), g.pick(1.0, -1.0))
    a = g.map("Atan", g.map("Div", y, x))
    turned = [g.map("Add", a, math.pi), g.map("Sub", a, nearly(g, math.pi, 3.0))]
    left = g.map("Where", g.map("Greater", y, 0.0, is_float=False), *turned)
    return g.map("Where", g.map("Less", x, 0.0, is_float=False), left, a)


LAYERS = [wide_conv] * 6 + [transposed_conv] * 2 + [blur, blur, partial_conv, local_energy]
LAYERS += [centred_layer, dense, layer_pair, scaled_layer, scaled_layer, masked_attention]
CONSUMERS = [whole_number, threshold, quotient] * 2 + [finiteness, finiteness, logarithm, logarithm]
CONSUMERS += [rounding_shift, root, angle, layer_norm, mean_level, in_float16]
