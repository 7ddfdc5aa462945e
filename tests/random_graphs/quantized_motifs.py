"""Motifs of quantised models.

A rounding error before a quantisation can become a whole step. So each motif starts from an input
of its own, all scales are powers of two, and every number within it is exact in any runtime.
"""

import math

import numpy as np
from drafting import fixed, need
from motifs import CHANNELS, expand, finished, nearly, pad, reshape, slice_, transpose, window


def quant_params(g):
    zero = g.pick(np.uint8(0), np.uint8(128), np.uint8(77), np.int8(0), np.int8(-128), np.int8(9))
    return [g.pick(1 / 32, 1 / 64, 1 / 128), zero]


def rounded(g, x, params):
    codes = g.op("QuantizeLinear", [x, *params], x.shape, is_float=False)
    return g.op("DequantizeLinear", [codes, *params], x.shape)


def codes_of(g, sizes):
    """Weights and their zero point. They are too small to saturate ONNX Runtime's products."""
    dtype, zero = g.pick((np.int8, 0), (np.int8, 0), (np.int8, 3), (np.uint8, 128), (np.uint8, 60))
    return (g.values.integers(-60, 60, sizes) + zero).astype(dtype), dtype(zero)


def unit(terms):
    return 2.0 ** -math.ceil(math.log2(40 * math.sqrt(terms)))


def weights(g, sizes, axis):
    codes, zero = codes_of(g, sizes)
    scale = unit(math.prod(sizes) // sizes[axis])
    if g.chance(0.5):
        axis = nearly(g, axis, 1 - axis)
        scale = scale * g.values.choice([0.5, 1, 2], sizes[axis])
        zero = np.full(sizes[axis], zero)
    shape = tuple(map(fixed, sizes))
    return g.op("DequantizeLinear", [codes, scale, zero], shape, is_float=False, axis=axis)


def conv(g, x):
    channels = x.size(1)
    need(channels <= max(CHANNELS))
    attributes, extents = window(g, x, dilates=True)
    groups = g.pick(1, 1, channels)
    outputs = g.pick(*CHANNELS) if groups == 1 else groups * nearly(g, 1, 2)
    inputs = [x, weights(g, [outputs, channels // groups, *attributes["kernel_shape"]], 0)]
    inputs += [g.values.integers(-99, 99, outputs) / 256] if g.chance(0.6) else []
    return g.op("Conv", inputs, [x.shape[0], fixed(outputs), *extents], group=groups, **attributes)


def dense(g, x):
    k, n = x.size(-1), g.pick(*CHANNELS)
    need(k <= 256)
    shape = x.resized(-1, fixed(n))
    if x.rank == 2 and g.chance(0.5):
        return g.op("Gemm", [x, weights(g, [n, k], 0)], shape, transB=1, alpha=g.pick(1.0, -0.5))
    return g.op("MatMul", [x, weights(g, [k, n], 1)], shape)


def max_pool(g, x):
    attributes, extents = window(g, x, dilates=False)
    return g.op("MaxPool", [x], [*x.shape[:2], *extents], **attributes)


def clip(g, x):
    return g.map("Relu", x) if g.chance(0.6) else g.map("Clip", x, g.pick(-0.5, 0.25), 0.75)


def join(g, x):
    other = rounded(g, g.input(x.shape), quant_params(g)) if g.chance(0.5) else clip(g, x)
    return g.map("Add", x, other) if g.chance(0.5) else g.concat([x, other], g.axis(x))


def statically_quantized(g, x):
    params = quant_params(g)
    y = rounded(g, g.input(x.shape), params)
    moves = [transpose, reshape, slice_, expand, pad, max_pool, max_pool, clip, clip, join, join]
    if y.rank < 3:
        moves = [move for move in moves if move is not max_pool]
    for _ in range(g.pick(1, 2, 3)):
        if g.chance(0.7):
            y = conv(g, y) if y.rank > 2 and g.chance(0.8) else dense(g, y)
            y = g.pick(*moves)(g, y) if g.chance(0.5) else y
            params = quant_params(g)
            y = rounded(g, y, params)
        for _ in range(g.pick(0, 1, 2)):
            y = g.pick(*moves)(g, y)
            y = rounded(g, y, nearly(g, params, quant_params(g))) if g.chance(0.5) else y
    return y


def integer_product(g, x):
    """What follows DynamicQuantizeLinear, but with a scale that nothing rounds by."""
    k, n = x.size(-1), g.pick(*CHANNELS)
    step, zero = 1 / 128, g.pick(np.uint8(128), np.uint8(100))
    a = g.op("QuantizeLinear", [g.input(x.shape), step, zero], x.shape, is_float=False)
    b, b_zero = codes_of(g, [k, n])
    sums = g.op("MatMulInteger", [a, b, zero, b_zero], x.resized(-1, fixed(n)), is_float=False)
    scale = g.map("Mul", g.input([]), g.uniform(g.pick([], [n])) * step * unit(k), is_float=False)
    return finished(g, g.map("Mul", g.map("Cast", sums, to=1, is_float=False), scale))


def narrow_weights(g, x):
    return finished(g, conv(g, x) if x.rank > 2 else dense(g, x))


QUANTIZED = [statically_quantized] * 4 + [integer_product, narrow_weights]
