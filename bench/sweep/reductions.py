"""Reductions, scans, softmax, norms, sorting and losses."""

from collections.abc import Iterator

from .case import Op, const, f32, flags, i64, ms, op, typed, weights

MATRIX = (512, 512)
# Shapes, with the axes that are reduced.
_LAYOUTS = [
    (MATRIX, [1]),
    (MATRIX, [0]),
    (MATRIX, [0, 1]),
    ((80000, 3), [1]),
    ((80000, 3), [0]),
    ((3, 80000), [0]),
    ((16384, 16), [1]),
    ((64, 64, 64), [1]),
    ((64, 64, 64), [0, 2]),
    ((1, 1280, 7, 7), [2, 3]),
    ((1, 256), [1]),
]


def _reductions() -> Iterator[Op]:
    for name in ("ReduceSum", "ReduceMean", "ReduceMax"):
        for shape, axes in _LAYOUTS:
            yield op(name, f32(*shape, low=-1), axes)
    for name in "Min L1 L2 LogSum LogSumExp Prod SumSquare".split():
        for shape, axes in (_LAYOUTS[0], _LAYOUTS[1], _LAYOUTS[3]):
            yield op(f"Reduce{name}", f32(*shape, low=0.9, high=1.1), axes)
    for dtype in ("float64", "float16", "int32", "int64", "uint8"):
        for name in ("Max", "Min") if dtype == "uint8" else ("Sum", "Max", "Mean"):
            for shape, axes in _LAYOUTS[:4]:
                yield op(f"Reduce{name}", typed(dtype, *shape, high=2), axes, tolerance=1e-2)
    yield op("ReduceMax", flags(*MATRIX), [1])
    for name in ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"):
        for shape in ((1, 64, 56, 56), (1, 2048, 7, 7)):
            yield op(name, f32(*shape))


def _positions() -> Iterator[Op]:
    along = [(shape, axes[0]) for shape, axes in _LAYOUTS if len(axes) == 1]
    for shape, axis in [*along, ((1, 21, 128, 128), 1), ((1, 50000), 1), ((8400, 80), 1)]:
        yield op("ArgMax", f32(*shape), axis=axis)
        yield op("Softmax", f32(*shape), axis=axis)
    for axis in (0, 1):
        yield op("ArgMin", f32(*MATRIX), axis=axis)
        yield op("ArgMax", f32(*MATRIX), axis=axis, select_last_index=1)
        yield op("LogSoftmax", f32(*MATRIX), axis=axis)
        yield op("Hardmax", f32(*MATRIX), axis=axis)
        for dtype in ("float64", "int32", "uint8"):
            yield op("ArgMax", typed(dtype, *MATRIX), axis=axis)
        for dtype in ("float32", "float64", "int32", "int64"):
            yield op("CumSum", typed(dtype, *MATRIX), axis)
        yield op("CumProd", f32(*MATRIX, low=0.99, high=1.01), axis, opset=26)
    yield op("CumSum", f32(5, 50000), 0, exclusive=1)
    yield op("CumSum", typed("int32", *MATRIX), 0, exclusive=1)
    yield op("CumSum", f32(1, 100000), 1)
    yield op("CumSum", f32(80000, 3), 0)
    yield op("CumSum", f32(*MATRIX), 1, reverse=1, exclusive=1)
    for dtype in ("float64", "float16"):
        yield op("Softmax", typed(dtype, *MATRIX), tolerance=2e-3)


def _norms() -> Iterator[Op]:
    def per_channel(count: int, operands: int) -> list[object]:
        return [const(f32(count, low=0.5)) for _ in range(operands)]

    shape: tuple[int, ...]
    for shape in ((1, 64, 56, 56), (1, 512, 7, 7), (8, 32, 1000)):
        yield op("BatchNormalization", f32(*shape), *per_channel(shape[1], 4))
        yield op("InstanceNormalization", f32(*shape), *per_channel(shape[1], 2))
        yield op("GroupNormalization", f32(*shape), *per_channel(shape[1], 2), num_groups=8)
    for shape in ((128, 768), (1, 768), (16384, 16)):
        yield op("LayerNormalization", f32(*shape), *per_channel(shape[1], 2))
        yield op("RMSNormalization", f32(*shape), *per_channel(shape[1], 1), opset=23)
    yield op("LayerNormalization", typed("float64", 128, 768), const(typed("float64", 768)))
    yield op("SimplifiedLayerNormalization", f32(128, 768), *per_channel(768, 1))
    for name, operands in (("SkipLayerNormalization", 2), ("SkipSimplifiedLayerNormalization", 1)):
        yield ms(name, f32(1, 128, 768), f32(1, 128, 768), *per_channel(768, operands))
    tokens, tables = typed("int32", 1, 128, low=0), (weights(1000, 384), weights(512, 384), None)
    yield ms("EmbedLayerNormalization", tokens, None, *tables, *per_channel(384, 2), outputs=2)
    for axis in (0, 1):
        yield op("LpNormalization", f32(*MATRIX), axis=axis)
    yield op("LRN", f32(1, 96, 27, 27), size=5)
    yield op("MeanVarianceNormalization", f32(2, 64, 32, 32))
    yield op("NegativeLogLikelihoodLoss", f32(256, 1000), i64(256))
    yield op("SoftmaxCrossEntropyLoss", f32(256, 1000), i64(256))


def _selections() -> Iterator[Op]:
    for shape, k, axis in (
        ((1, 50000), 50, 1),
        ((1, 8400), 300, 1),
        ((1, 10000), 10000, 1),
        (MATRIX, 1, 1),
        (MATRIX, 5, 1),
        (MATRIX, 5, 0),
        ((8192, 8), 2, 1),
        ((8192, 3), 1, 1),
    ):
        yield op("TopK", f32(*shape), [k], axis=axis, outputs=2)
    yield op("TopK", i64(64, 1000, high=1e6), [10], outputs=2)
    for data in (i64(50000), i64(50000, high=30000), f32(20000)):
        yield op("Unique", data)
        yield op("Unique", data, outputs=4)
    yield op("Unique", i64(50000), sorted=0, outputs=3)
    yield op("Unique", i64(5000, 3, high=10), axis=0)
    for data in (flags(*MATRIX), flags(250000, high=1.01), f32(64, 64, 16)):
        yield op("NonZero", data)
    yield op("Compress", f32(8400, 84), flags(8400), axis=0)
    yield op("Compress", f32(250000), flags(250000))
    limits = ([100], [0.5], [0.3])
    for boxes, classes in ((8400, 1), (1000, 80)):
        scores = f32(1, classes, boxes, low=-2, high=1)
        yield op("NonMaxSuppression", f32(1, boxes, 4, low=0), scores, *limits)


def cases() -> Iterator[Op]:
    for group in (_reductions, _positions, _norms, _selections):
        yield from group()
