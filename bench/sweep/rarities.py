"""Operators of the newest opsets, withdrawn experiments, and the general ones of com.microsoft."""

from collections.abc import Iterator

import numpy as np

from .case import Op, const, f32, fed, i64, ms, op, typed, u8, weights

IMAGE = (1, 64, 64, 64)
MATRIX = (512, 512)


def _newest() -> Iterator[Op]:
    for name in ("Expm1", "Log1p"):
        yield op(name, f32(*IMAGE, low=-0.9), opset=29)
    for name in ("GeGLU", "SwiGLU"):
        yield op(name, f32(128, 1536), f32(128, 1536), opset=29)
    yield op("LogCumSumExp", f32(*MATRIX), axis=1, opset=29)
    for tokens in (1, 128):
        chosen = i64(tokens, 2, high=16)
        yield op("GroupedMatMul", f32(tokens, 384), weights(16, 384, 384), chosen, opset=29)
    yield op("Pack", u8(*MATRIX, high=8), bits=3, opset=29)
    yield op("Unpack", u8(*MATRIX), 1024, bits=4, opset=29)
    blocks = u8(512 * 16 * 18, high=60)
    yield op("DequantizePacked", blocks, format="gguf:q4_0", shape=list(MATRIX), opset=29)


def _experiments() -> Iterator[Op]:
    for name in ("Affine", "ParametricSoftplus", "ScaledTanh"):
        yield op(name, f32(*IMAGE), alpha=0.5, beta=1.5, opset=8)
    yield op("Scale", f32(*IMAGE), scale=0.5, opset=8)
    yield op("ImageScaler", f32(1, 3, 416, 416), scale=0.5, bias=[1.0, 2.0, 3.0], opset=8)
    yield op("Crop", f32(*IMAGE), border=[4, 4, 4, 4], opset=8)
    yield op("DynamicSlice", f32(*MATRIX), [8], [400], [1], opset=8)
    yield op("MeanVarianceNormalization", f32(*IMAGE), across_channels=1, opset=8)


def _microsoft() -> Iterator[Op]:
    for dtype in ("float32", "float64"):
        yield ms("CDist", typed(dtype, 256, 32), const(typed(dtype, 1000, 32)))
    boxes = (f32(100, 4, low=0, high=1), typed("int32", 100, low=0, high=1))
    yield ms("CropAndResize", f32(1, 256, 56, 56), *boxes, np.array([7, 7], np.int32))
    yield ms("CausalConvWithState", f32(1, 256, 128), weights(256, 1, 4), outputs=2)
    yield ms("ExpandDims", f32(*MATRIX), np.int32(1))
    yield ms("GatherND", f32(*MATRIX), i64(50000, 2, high=512))
    yield ms("GridSample", f32(1, 32, 48, 48), f32(1, 48, 48, 2, low=-1, high=1))
    for shape in ((1, 3, 3), (4096, 3, 3), (256, 8, 8), (64, 64)):
        noise = np.random.default_rng(0).random(shape, np.float32)
        yield ms("Inverse", fed(noise + shape[-1] * np.eye(shape[-1], dtype=np.float32)))
    yield ms("MatMulInteger16", typed("int16", 64, 256), const(typed("int16", 256, 256)))
    yield ms("Pad", f32(*IMAGE), [0, 0, 1, 1, 0, 0, 1, 1])
    yield ms("Range", 0, fed(np.array(100000)))
    yield ms("TransposeMatMul", f32(128, 384), f32(128, 384), transB=1)
    yield ms("Trilu", f32(*MATRIX))
    yield ms("UnfoldTensor", f32(16, 16000), size=400, step=160)
    yield ms("Unique", f32(20000), outputs=3)

    nibbles = (const(u8(768 * 384)), weights(768 * 12))
    yield ms("MatMulBnb4", f32(1, 768), *nibbles, K=768, N=768, block_size=64, quant_type=1)
    tables = (const(u8(1000, 384)), const(u8(512, 384)), None, const(u8(384)), const(u8(384)))
    scales, zeros = ([x, x, None, x, x] for x in (0.02, np.uint8(128)))
    tokens = typed("int32", 1, 128, low=0)
    yield ms("QEmbedLayerNormalization", tokens, None, *tables, None, *scales, *zeros, outputs=2)


def cases() -> Iterator[Op]:
    for group in (_newest, _experiments, _microsoft):
        yield from group()
