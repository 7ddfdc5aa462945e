"""Operators on quantised tensors. Bytes may be a step apart, so they are not compared."""

import functools
from collections.abc import Iterator

import numpy as np

from .case import Data, Op, const, f32, flags, i64, ms, op, typed, u8

IMAGE = (1, 64, 56, 56)
PARAMS = (0.05, np.uint8(120))
OTHER_PARAMS = (0.083, np.uint8(99))
WEIGHT_PARAMS = (0.002, np.int8(0))

_rough = functools.partial(op, tolerance=None)
_rough_ms = functools.partial(ms, tolerance=None)


def _codes(*shape: int) -> Data:
    return const(typed("int8", *shape, low=-63, high=64))


def _layers() -> Iterator[Op]:
    image = u8(1, 64, 28, 28)
    for filters, group in ((_codes(64, 64, 3, 3), 1), (_codes(64, 1, 3, 3), 64)):
        yield op("ConvInteger", image, filters, PARAMS[1], group=group)
        yield _rough("QLinearConv", image, *PARAMS, filters, *WEIGHT_PARAMS, *PARAMS, group=group)
    for rows in (1, 128):
        x, w = u8(rows, 384), _codes(384, 384)
        yield op("MatMulInteger", x, w, PARAMS[1])
        yield _rough("QLinearMatMul", x, *PARAMS, w, *WEIGHT_PARAMS, *PARAMS)
        yield ms("MatMulIntegerToFloat", x, w, 0.05, 0.002, PARAMS[1])
        yield ms("DynamicQuantizeMatMul", f32(rows, 384), w, 0.002)
        yield _rough_ms("QGemm", x, *PARAMS, w, *WEIGHT_PARAMS, None, *PARAMS)
        packed, scales = const(u8(768, 24, 16)), const(f32(768 * 24, low=0.01, high=0.02))
        yield ms("MatMulNBits", f32(rows, 768), packed, scales, K=768, N=768, block_size=32)
    yield op("MatMulInteger", u8(12, 128, 64), u8(12, 64, 128), PARAMS[1], PARAMS[1])
    yield _rough("QLinearMatMul", u8(12, 128, 64), *PARAMS, u8(12, 64, 128), *PARAMS, *PARAMS)
    factors = (np.array([0.002], np.float32), np.zeros(1, np.int8)) * 2
    operands = (f32(50, 1, 128), _codes(1, 128, 512), _codes(1, 128, 512), *[None] * 5)
    yield _rough_ms("DynamicQuantizeLSTM", *operands, *factors, hidden_size=128)
    scales = const(f32(4000, 12, low=0.01, high=0.02))
    yield ms("GatherBlockQuantized", const(u8(4000, 192)), i64(1, 128), scales, block_size=32)


def _elements() -> Iterator[Op]:
    for make in (op, ms):
        yield make("QuantizeLinear", f32(*IMAGE), *PARAMS)
        yield make("DequantizeLinear", u8(*IMAGE), *PARAMS)
    yield op("QuantizeLinear", f32(*IMAGE), 0.05, np.int8(3))
    yield op("QuantizeLinear", f32(*IMAGE), 0.001, np.int16(3))
    yield op("DequantizeLinear", typed("int8", *IMAGE), 0.05, np.int8(3))
    per_channel = (const(f32(64, low=0.01, high=0.1)), const(u8(64)))
    yield op("QuantizeLinear", f32(*IMAGE), *per_channel)
    yield op("DequantizeLinear", u8(*IMAGE), *per_channel)
    yield op("DynamicQuantizeLinear", f32(128, 1536), outputs=3)
    x, y = (u8(*IMAGE), *PARAMS), (u8(*IMAGE), *OTHER_PARAMS)
    for name in ("QLinearAdd", "QLinearMul"):
        yield _rough_ms(name, *x, *y, *OTHER_PARAMS)
    for name in ("QLinearLeakyRelu", "QLinearSigmoid", "QLinearGlobalAveragePool"):
        yield _rough_ms(name, *x, *OTHER_PARAMS)
    yield _rough_ms("QLinearAveragePool", *x, *PARAMS, kernel_shape=[2, 2], strides=[2, 2])
    yield _rough_ms("QLinearConcat", *PARAMS, *x, *y, axis=1)
    yield _rough_ms("QLinearWhere", flags(*IMAGE), *x, *y, *PARAMS)
    softmax = _rough_ms("QLinearSoftmax", u8(512, 512), *PARAMS, 1 / 256, np.uint8(0), axis=-1)
    # The keyword `opset` is the model's.
    softmax.attributes["opset"] = 13
    yield softmax


def cases() -> Iterator[Op]:
    for group in (_layers, _elements):
        yield from group()
