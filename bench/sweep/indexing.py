"""Views, copies, gathers and scatters."""

from collections.abc import Iterator

import numpy as np
from onnx import numpy_helper

from .case import Op, const, f32, fed, i64, op, type_code, typed

IMAGE = (1, 64, 64, 64)
MATRIX = (512, 512)


def _views() -> Iterator[Op]:
    for dtype in ("float32", "float16", "uint8", "int64"):
        yield op("Transpose", typed(dtype, *MATRIX))
        yield op("Transpose", typed(dtype, 1, 256, 256, 3), perm=[0, 3, 1, 2])
        yield op("Transpose", typed(dtype, 1, 3, 256, 256), perm=[0, 2, 3, 1])
        yield op("Transpose", typed(dtype, 1, 128, 12, 64), perm=[0, 2, 1, 3])
        yield op("Concat", typed(dtype, *IMAGE), typed(dtype, *IMAGE), axis=1)
        yield op("Concat", *(typed(dtype, 60000, 1) for _ in range(4)), axis=1)
        yield op("Slice", typed(dtype, *IMAGE), [0], [64], [3], [2])
        yield op("Slice", typed(dtype, *IMAGE), [-1], [-99], [3], [-1])
    yield op("Transpose", f32(1, 128, 12, 64), perm=[0, 2, 3, 1])
    yield op("Transpose", f32(4096, 8, 8), perm=[0, 2, 1])
    yield op("Transpose", f32(8, 7, 8, 7, 96), perm=[0, 2, 1, 3, 4])
    yield op("Transpose", f32(16, 16))
    for shape in (IMAGE, (1, 16, 4, 4)):
        yield op("Reshape", f32(*shape), [16, -1])
        yield op("Flatten", f32(*shape))
        yield op("Squeeze", f32(*shape), [0])
        yield op("Unsqueeze", f32(*shape), [0])
    yield op("Shape", f32(*IMAGE))
    yield op("Size", f32(*IMAGE))
    yield op("BitCast", f32(*IMAGE), to=type_code("int32"), opset=26)
    for axis in (1, 2, 3):
        yield op("Slice", f32(*IMAGE), [8], [40], [axis])
        yield op("Split", f32(*IMAGE), axis=axis, num_outputs=4, outputs=4)
    yield op("Split", f32(60000, 4), axis=1, num_outputs=4, outputs=4)
    yield op("Concat", f32(*IMAGE), f32(*IMAGE), axis=3)
    yield op("Concat", *(f32(128, 16) for _ in range(26)), axis=1)
    for source in ((1, 512), (512, 1), (1,)):
        yield op("Expand", f32(*source), list(MATRIX))
    yield op("Expand", f32(80000, 1), [80000, 3])
    for tile, repeats in (((64, 64), [8, 8]), ((80000, 1), [1, 3]), ((1, 3), [80000, 1])):
        yield op("Tile", f32(*tile), repeats)
    for mode in ("constant", "reflect", "edge", "wrap"):
        yield op("Pad", f32(*IMAGE), [0, 0, 2, 2, 0, 0, 2, 2], mode=mode)
        yield op("Pad", f32(1, 160000), [0, 200, 0, 200], mode=mode)
    yield op("Pad", f32(80000, 3), [0, 0, 0, 1])
    yield op("Pad", typed("uint8", 1, 360, 640, 3), [0, 9, 9, 0, 0, 9, 9, 0])
    yield op("CenterCropPad", f32(300, 300, 3), [224, 320], axes=[0, 1])
    for mode in ("DCR", "CRD"):
        yield op("DepthToSpace", f32(*IMAGE), blocksize=2, mode=mode)
    yield op("DepthToSpace", f32(1, 27, 96, 96), blocksize=3, mode="CRD")
    yield op("SpaceToDepth", f32(1, 3, 320, 320), blocksize=2)


def _makers() -> Iterator[Op]:
    yield op("Add", f32(256), op("Constant", value=numpy_helper.from_array(np.ones(256, "f"))))
    yield op("ConstantOfShape", fed(np.array(MATRIX)))
    yield op("EyeLike", f32(*MATRIX))
    for dtype in ("int64", "float32"):
        yield op("Range", np.array(0, dtype), fed(np.array(100000, dtype)), np.array(1, dtype))
    for count, depth in ((256, 1000), (50000, 5)):
        yield op("OneHot", i64(count, high=depth), depth, [0.0, 1.0])
    for upper in (0, 1):
        yield op("Trilu", f32(*MATRIX), upper=upper)
    yield op("ReverseSequence", f32(128, 8, 256), i64(8, low=1))


def _gathers() -> Iterator[Op]:
    yield op("Gather", const(f32(30000, 384)), i64(1, 128, high=30000))
    yield op("Gather", const(f32(100000, 16)), i64(4096, high=100000))
    yield op("Gather", const(f32(256)), i64(250000, high=256))
    yield op("Gather", f32(80000, 3), 1, axis=1)
    yield op("Gather", f32(80000, 3), [2, 0, 1], axis=1)
    yield op("Gather", f32(1, 256, 768), 0, axis=1)
    yield op("Gather", f32(20000, 3), i64(60000, high=20000))
    for dtype in ("float32", "uint8", "int64"):
        for axis in (0, 1):
            yield op("Gather", typed(dtype, *MATRIX), i64(256, high=512), axis=axis)
            yield op("GatherElements", typed(dtype, *MATRIX), i64(*MATRIX, high=512), axis=axis)
    yield op("GatherElements", f32(8400, 80), i64(8400, 1, high=80), axis=1)
    yield op("GatherND", f32(*MATRIX), i64(50000, 2, high=512))
    yield op("GatherND", f32(*MATRIX), i64(400, 1, high=512))
    yield op("GatherND", f32(8, 512, 64), i64(8, 300, 1, high=512), batch_dims=1)


def _scatters() -> Iterator[Op]:
    order = np.random.default_rng(0).permutation(512)
    for axis in (0, 1):
        places = fed(np.ascontiguousarray(np.moveaxis(np.tile(order, (512, 1)), 1, axis)))
        yield op("ScatterElements", f32(*MATRIX), places, f32(*MATRIX), axis=axis)
        for reduction in ("add", "max"):
            operands = (f32(*MATRIX), i64(*MATRIX, high=512), f32(*MATRIX))
            yield op("ScatterElements", *operands, axis=axis, reduction=reduction)
    yield op("Scatter", f32(*MATRIX), i64(512, 1), f32(512, 1), axis=1, opset=10)
    yield op("ScatterND", f32(*MATRIX), fed(order[:100, None]), f32(100, 512))
    yield op("ScatterND", f32(*MATRIX), i64(50000, 2, high=512), f32(50000), reduction="add")
    yield op("ScatterND", f32(2000, 64), i64(8000, 1, high=2000), f32(8000, 64), reduction="add")
    yield op("TensorScatter", f32(1, 8, 512, 64), f32(1, 8, 1, 64), i64(1), opset=24)


def cases() -> Iterator[Op]:
    for group in (_views, _makers, _gathers, _scatters):
        yield from group()
