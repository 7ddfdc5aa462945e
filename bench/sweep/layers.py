"""Products, convolutions, pooling and resampling."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .case import Op, const, f32, fed, i64, ms, op, typed, u8, weights


def _products() -> Iterator[Op]:
    for m, k, n in ((1, 768, 768), (4, 512, 512), (16, 256, 256), (128, 384, 384), (1, 32, 32)):
        yield op("MatMul", f32(m, k), weights(k, n))
        yield op("MatMul", f32(m, k), f32(k, n))
        yield op("Gemm", f32(m, k), f32(n, k), transB=1)
    for a, b in (
        ((12, 128, 64), (12, 64, 128)),
        ((12, 1, 64), (12, 64, 512)),
        ((12, 1, 512), (12, 512, 64)),
        ((4096, 3, 3), (4096, 3, 3)),
        ((4096, 4, 4), (4096, 4, 1)),
        ((1024, 8, 8), (1024, 8, 8)),
        ((128, 27, 16), (128, 16, 27)),
        ((2048, 1, 64), (2048, 64, 1)),
        ((768, 768), (768,)),
        ((768,), (768, 768)),
        ((50000, 3), (3, 3)),
        ((100000,), (100000,)),
        ((512, 1), (1, 512)),
    ):
        yield op("MatMul", f32(*a), f32(*b))
    yield op("MatMul", weights(768, 768), f32(768, 1))
    yield op("MatMul", weights(80, 257), f32(1, 257, 300))
    for dtype in ("float64", "float16", "int32", "int64"):
        for m in (1, 128):
            x, y = typed(dtype, m, 256), typed(dtype, 256, 256)
            yield op("MatMul", x, y if m == 1 else const(y), tolerance=1e-2)
    yield op("MatMul", typed("float64", 512, 4, 4), typed("float64", 512, 4, 4))
    yield op("Gemm", typed("float64", 128, 256), typed("float64", 256, 256), transB=1)
    yield op("Gemm", f32(32, 512), weights(1000, 512), weights(1000), transB=1)
    yield op("Gemm", f32(256, 128), f32(256, 128), f32(128, 128), transA=1, alpha=0.5, beta=2.0)
    yield ms("FusedGemm", f32(32, 512), weights(512, 512), weights(512), activation="Relu")
    yield ms("FusedMatMul", f32(12, 128, 64), f32(12, 128, 64), transB=1, alpha=0.125)
    for equation, *shapes in (
        ("bhqd,bhkd->bhqk", (1, 12, 128, 64), (1, 12, 128, 64)),
        ("bqc,bchw->bqhw", (1, 100, 64), (1, 64, 32, 32)),
        ("ij,ij->i", (512, 512), (512, 512)),
        ("i,j->ij", (512,), (512,)),
        ("bii->b", (64, 64, 64)),
    ):
        yield op("Einsum", *(f32(*shape) for shape in shapes), equation=equation)
    for shape in ((4096, 3, 3), (4096, 2, 2), (256, 8, 8), (64, 64), (16, 24, 24)):
        yield op("Det", f32(*shape, low=-0.5, high=0.5), tolerance=1e-2)


def _convolutions() -> Iterator[Op]:
    def conv(x: tuple[int, ...], w: tuple[int, ...], **attributes: Any) -> Op:
        pads = [taps // 2 for taps in w[2:]] * 2
        return op("Conv", f32(*x), weights(*w), weights(w[0]), pads=pads, **attributes)

    yield conv((1, 64, 28, 28), (64, 64, 3, 3))
    yield conv((1, 64, 28, 28), (128, 64, 1, 1))
    yield conv((1, 3, 128, 128), (32, 3, 3, 3), strides=[2, 2])
    yield conv((1, 64, 56, 56), (64, 1, 3, 3), group=64)
    yield conv((1, 96, 28, 28), (96, 1, 7, 7), group=96)
    yield conv((1, 128, 28, 28), (128, 4, 3, 3), group=32)
    yield conv((1, 1, 256, 256), (1, 1, 5, 5))
    yield conv((1, 3, 256, 256), (3, 1, 5, 5), group=3)
    yield conv((1, 32, 96, 96), (1, 32, 3, 3))
    yield conv((1, 1, 16000), (1, 1, 101))
    yield conv((1, 1, 16000), (64, 1, 10), strides=[5])
    yield conv((1, 64, 1000), (64, 64, 3), dilations=[2])
    yield conv((1, 256, 200), (256, 1, 31), group=256)
    yield conv((1, 8, 16, 16, 16), (16, 8, 3, 3, 3))
    yield op("Conv", f32(1, 64, 28, 28), f32(64, 64, 3, 3))
    yield op("Conv", f32(1, 256, 26, 26), f32(256, 1, 4, 4), group=256)
    yield ms("FusedConv", f32(1, 32, 28, 28), weights(32, 32, 3, 3), activation="Relu")
    yield op("CausalConvWithState", f32(1, 256, 128), weights(256, 1, 4), outputs=2, opset=27)
    for x, w, stride, pad in (
        ((1, 64, 32, 32), (64, 32, 2, 2), 2, 0),
        ((1, 24, 96, 96), (24, 24, 2, 2), 2, 0),
        ((1, 16, 96, 96), (16, 1, 2, 2), 2, 0),
        ((1, 512, 8, 8), (512, 256, 2, 2), 2, 0),
        ((1, 64, 32, 32), (64, 32, 4, 4), 2, 1),
        ((1, 32, 32, 32), (32, 3, 3, 3), 2, 1),
        ((1, 128, 100), (128, 64, 16), 8, 4),
        ((1, 258, 100), (258, 1, 256), 64, 0),
    ):
        axes = len(x) - 2
        yield op(
            "ConvTranspose", f32(*x), weights(*w), strides=[stride] * axes, pads=[pad] * 2 * axes
        )
    yield op("ConvTranspose", f32(1, 32, 48, 48), weights(32, 1, 4, 4), strides=[2, 2], group=32)
    offsets = f32(1, 18, 28, 28)
    yield op("DeformConv", f32(1, 32, 28, 28), weights(32, 32, 3, 3), offsets, pads=[1] * 4)
    yield op("Col2Im", f32(1, 32 * 9, 32 * 32), [32, 32], [3, 3], pads=[1] * 4)
    yield op("Col2Im", f32(1, 3 * 256, 196), [224, 224], [16, 16], strides=[16, 16])
    yield op("Col2Im", f32(1, 1024, 100), [1, 26368], [1, 1024], strides=[1, 256])


def _pools() -> Iterator[Op]:
    def pool(name: str, x: Any, taps: list[int], stride: int, **attributes: Any) -> Op:
        pads = [(each - 1) // 2 for each in taps] * 2
        strides = [stride] * len(taps)
        return op(name, x, kernel_shape=taps, strides=strides, pads=pads, **attributes)

    for name in ("MaxPool", "AveragePool"):
        yield pool(name, f32(1, 64, 56, 56), [2, 2], 2)
        yield pool(name, f32(1, 64, 56, 56), [3, 3], 2)
        yield pool(name, f32(1, 128, 20, 20), [5, 5], 1)
        yield pool(name, f32(1, 128, 20, 20), [13, 13], 1)
        yield pool(name, f32(1, 3, 256, 256), [2, 2], 2)
        yield pool(name, f32(1, 1, 256, 256), [3, 3], 1)
        yield pool(name, f32(1, 1, 256, 256), [9, 9], 1)
        yield pool(name, f32(1, 1, 16000), [9], 1)
        yield pool(name, f32(1, 1, 16000), [401], 1)
        yield pool(name, f32(1, 1, 160000), [401], 160)
        yield pool(name, f32(1, 64, 4000), [4], 4)
        yield pool(name, f32(1, 16, 16, 32, 32), [2, 2, 2], 2)
    yield pool("MaxPool", u8(1, 1, 256, 256), [5, 5], 1)
    yield pool("MaxPool", u8(1, 64, 56, 56), [3, 3], 2)
    yield pool("MaxPool", typed("float64", 1, 16, 56, 56), [3, 3], 2)
    yield pool("MaxPool", f32(1, 64, 56, 56), [2, 2], 2, outputs=2)
    yield pool("MaxPool", f32(1, 64, 56, 56), [3, 3], 2, outputs=2)
    yield pool("MaxPool", f32(1, 16, 42, 20), [31, 9], 1, outputs=2)
    yield pool("MaxPool", typed("float64", 1, 16, 81, 21), [31, 17], 2, outputs=2)
    yield op("MaxPool", f32(1, 256, 14, 14), kernel_shape=[14, 14], outputs=2)
    yield pool("MaxPool", f32(2, 16, 469), [401], 1, ceil_mode=1)
    yield pool("MaxPool", f32(1, 16, 64, 64), [31, 31], 2, ceil_mode=1)
    yield pool("LpPool", f32(1, 64, 56, 56), [2, 2], 2)
    places = fed(np.arange(32 * 28 * 28).reshape(1, 32, 28, 28) * 4)
    yield op("MaxUnpool", f32(1, 32, 28, 28), places, kernel_shape=[2, 2], strides=[2, 2])


def _resampling() -> Iterator[Op]:
    for mode in ("nearest", "linear", "cubic"):
        for shape, scale in (
            ((1, 32, 40, 40), 2.0),
            ((1, 32, 40, 40), 1.5),
            ((1, 3, 360, 640), 0.4),
        ):
            yield op("Resize", f32(*shape), None, [1, 1, scale, scale], mode=mode)
    for mode in ("nearest", "linear"):
        yield op("Resize", f32(1, 21, 32, 32), None, [1, 1, 8.0, 8.0], mode=mode)
        yield op("Resize", f32(1, 1, 256, 256), None, [1, 1, 1.5, 1.5], mode=mode)
        yield op("Resize", f32(1, 64, 500), None, [1, 1, 4.0], mode=mode, axes=[0, 1, 2])
        yield op("Resize", u8(1, 360, 640, 3), None, [1, 0.6, 0.6, 1], mode=mode, tolerance=None)
        yield op("GridSample", f32(1, 32, 48, 48), f32(1, 48, 48, 2, low=-1, high=1), mode=mode)
    yield op("Resize", f32(1, 3, 360, 640), None, [1, 1, 0.4, 0.4], mode="linear", antialias=1)
    yield op("Resize", f32(1, 8, 16, 16, 16), None, [1, 1, 2.0, 2, 2], mode="linear")
    yield op("Upsample", f32(1, 32, 40, 40), [1, 1, 2.0, 2.0], opset=9)
    yield op("GridSample", f32(1, 3, 256, 256), f32(1, 256, 256, 2, low=-1, high=1))
    yield op("GridSample", f32(1, 3, 96, 96), f32(1, 96, 96, 2, low=-1, high=1), mode="cubic")
    yield op("AffineGrid", f32(1, 2, 3), [1, 3, 256, 256])
    corners = np.random.default_rng(0).random((100, 2), np.float32) * 25
    boxes = np.hstack([corners, corners + corners[::-1] + 2])
    for channels, ratio in ((256, 2), (256, 0), (3, 2)):
        operands = (f32(1, channels, 56, 56), fed(boxes), i64(100, high=1))
        yield op("RoiAlign", *operands, output_height=7, output_width=7, sampling_ratio=ratio)
    regions = fed(np.pad(boxes, [(0, 0), (1, 0)]))
    yield op("MaxRoiPool", f32(1, 64, 56, 56), regions, pooled_shape=[7, 7])


def cases() -> Iterator[Op]:
    for group in (_products, _convolutions, _pools, _resampling):
        yield from group()
