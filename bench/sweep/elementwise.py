"""Element-wise operators, casts and random numbers."""

from collections.abc import Iterator

import numpy as np

from .case import Op, const, f32, flags, ms, op, type_code, typed

LARGE = (1, 64, 64, 64)
SMALL = (1, 256)

_ANYWHERE = """Abs Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish
    Identity IsInf IsNaN LeakyRelu Mish Neg Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh
    Softplus Softsign Tanh ThresholdedRelu Dropout""".split()
_RANGES = {"Acos": (-1, 1), "Asin": (-1, 1), "Atanh": (-0.99, 0.99), "Acosh": (1, 9)}
_RANGES |= {"Log": (0.01, 9), "Sqrt": (0, 9), "Tan": (-1.5, 1.5)}
_OTHER_TYPES = {
    "float64": "Abs Neg Sqrt Exp Log Tanh Sigmoid Relu Reciprocal Floor Round Sin Cos Sign",
    "float16": "Abs Sqrt Exp Tanh Sigmoid Relu Erf",
    "int32": "Abs Neg Sign Relu BitwiseNot",
    "int64": "Abs Neg Sign",
    "uint8": "BitwiseNot",
    "int8": "Abs Relu",
}
_CASTS = """float32:float16 float16:float32 float32:float64 float64:float32 float32:int64
    int64:float32 float32:int32 int32:float32 uint8:float32 float32:uint8 float32:int16
    int16:float32 float32:int8 int8:float32 float32:bool bool:float32 bool:int64 int64:bool
    int64:int32 int32:int64 int32:int16 int32:uint8 uint8:int32 int64:float64 float64:int64
    float32:uint16 uint16:float32 float16:float64 bool:uint8 float64:float16""".split()


def _unary() -> Iterator[Op]:
    for name in [*_ANYWHERE, *_RANGES]:
        low, high = _RANGES.get(name, (-4, 4))
        yield op(name, f32(*LARGE, low=low, high=high))
    for name in ("Relu", "Sigmoid", "Tanh", "Sqrt", "Erf", "Sin", "Identity"):
        yield op(name, f32(*SMALL, low=0))
    for name in ("Relu", "Sigmoid", "Identity"):
        yield op(name, f32(1, 32, 256, 512))
    for dtype, names in _OTHER_TYPES.items():
        for name in names.split():
            data = typed(dtype, *LARGE, low=1 if name in _RANGES else None)
            yield op(name, data, tolerance=2e-3)
    yield op("Gelu", f32(*LARGE), approximate="tanh")
    yield op("Swish", f32(*LARGE), opset=24)
    yield op("Not", flags(*LARGE))
    yield op("Not", flags(*SMALL))
    for dtype in ("float32", "float64", "float16", "int32", "int64", "uint8", "int8"):
        yield op("Clip", typed(dtype, *LARGE), np.array(0, dtype), np.array(1, dtype))
    yield op("Clip", f32(*LARGE), f32(high=0), f32(low=0))
    for pair in _CASTS:
        source, target = pair.split(":")
        yield op("Cast", typed(source, *LARGE, low=0), to=type_code(target))
    yield op("CastLike", f32(*LARGE), np.float64(0))
    for name in ("Gelu", "FastGelu", "QuickGelu"):
        yield ms(name, f32(128, 1536))
    yield ms("BiasGelu", f32(128, 1536), const(f32(1536)))


def _binary() -> Iterator[Op]:
    def pair(name: str, dtype: str, **attributes: int | str) -> Op:
        x, y = typed(dtype, *LARGE), typed(dtype, *LARGE, low=1)
        return op(name, x, y, tolerance=2e-3, **attributes)

    for name in ("Add", "Sub", "Mul", "Div", "Max", "Min", "Equal", "Less", "Greater"):
        for dtype in ("float32", "float64", "int32", "int64"):
            yield pair(name, dtype)
    for name in ("Add", "Mul", "Max", "Less"):
        yield pair(name, "float16")
        yield pair(name, "uint8")
    for name in ("Add", "Mul", "Div", "Greater"):
        yield op(name, f32(*SMALL), f32(*SMALL, low=1))
        yield op(name, f32(*LARGE), 0.3)
        yield op(name, f32(*LARGE), const(f32(64, 1, 1, low=1)))
        yield op(name, f32(*LARGE), f32(64, low=1))
        yield op(name, f32(512, 1), f32(1, 512, low=1))
        yield op(name, f32(80000, 3), f32(3, low=1))
        yield op(name, f32(80000, 3), f32(80000, 1, low=1))
    for name in ("GreaterOrEqual", "LessOrEqual", "Sum", "Mean", "PRelu"):
        yield pair(name, "float32")
    for name in ("And", "Or", "Xor", "Equal"):
        yield op(name, flags(*LARGE), flags(*LARGE))
    yield op("And", flags(1, 1, 512, 512), flags(1, 1, 1, 512))
    for name in ("BitwiseAnd", "BitwiseOr", "BitwiseXor", "Mod"):
        for dtype in ("int32", "int64", "uint8"):
            yield pair(name, dtype)
    for dtype in ("uint8", "uint32", "uint64"):
        yield op("BitShift", typed(dtype, *LARGE), np.array(2, dtype), direction="RIGHT")
    for dtype in ("float32", "float64"):
        yield pair("Mod", dtype, fmod=1)
        yield op("Pow", typed(dtype, *LARGE, low=0.1), typed(dtype, *LARGE))
        for power in (2, 3, 0.5, 1.7):
            yield op("Pow", typed(dtype, *LARGE, low=0.1), np.array(power, dtype))
    for dtype in ("int32", "int64"):
        yield op("Pow", typed(dtype, *LARGE), np.array(2, dtype))
        yield op("Div", typed(dtype, *LARGE), np.array(7, dtype))
        yield op("Mod", typed(dtype, *LARGE), np.array(7, dtype))
    for dtype in ("float32", "float64", "int64"):
        yield op("Pow", typed(dtype, *LARGE), typed(dtype, low=3, high=3))
    yield pair("Sub", "uint32")
    yield op("Mod", f32(200, 1, 4), f32(200, 130, 4, low=1), fmod=1)
    yield op("Pow", 10000.0, f32(*LARGE))
    yield op("PRelu", f32(*LARGE), const(f32(64, 1, 1)))
    for name in ("Sum", "Max", "Mean"):
        yield op(name, *(f32(*LARGE) for _ in range(5)))
    for dtype in ("float32", "float64", "int64", "int32", "uint8"):
        yield op("Where", flags(*LARGE), typed(dtype, *LARGE), typed(dtype, *LARGE))
    yield op("Where", flags(1, 1, 128, 128), f32(1, 12, 128, 128), -1e4)


def _patterns() -> Iterator[Op]:
    x = f32(*LARGE)
    yield op("Mul", x, op("Sigmoid", x))
    yield op("Relu", op("Add", x, f32(*LARGE)))
    yield op("Where", op("Greater", x, 0.5), x, 0.0)
    yield op("Cast", op("Greater", x, 0.5), to=type_code("uint8"))
    picture = op("Transpose", typed("uint8", 1, 360, 640, 3), perm=[0, 3, 1, 2])
    yield op("Div", op("Cast", picture, to=type_code("float32")), 255.0)
    scaled = op("Clip", op("Mul", f32(1, 3, 360, 640), 255.0), 0.0, 255.0)
    yield op("Transpose", op("Cast", scaled, to=type_code("uint8")), perm=[0, 2, 3, 1])


def _random() -> Iterator[Op]:
    for name in ("RandomNormal", "RandomUniform"):
        yield op(name, shape=list(LARGE), tolerance=None)
        yield op(f"{name}Like", f32(*LARGE), tolerance=None)
    yield op("Bernoulli", f32(*LARGE, low=0, high=1), tolerance=None)
    for shape, size in (((1, 32000), 1), ((64, 1000), 1), ((64, 1000), 100), ((4, 8000), 500)):
        yield op("Multinomial", f32(*shape), sample_size=size, tolerance=None)


def cases() -> Iterator[Op]:
    yield op("Div", f32(50000, 3), f32(50000, 1, low=1))
    yield op("Concat", *(op("Neg", f32(20000, 1)) for _ in range(4)), axis=1)
    for group in (_unary, _binary, _patterns, _random):
        yield from group()
