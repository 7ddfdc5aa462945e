"""The element types and the element-wise functions of the format, in NumPy."""

import math

import ml_dtypes
import numpy as np

DTYPES = {
    "F32": np.float32, "F64": np.float64, "F16": np.float16, "BF16": ml_dtypes.bfloat16,
    "I8": np.int8, "I16": np.int16, "I32": np.int32, "I64": np.int64, "Bool": np.bool_,
    "U8": np.uint8, "U16": np.uint16, "U32": np.uint32, "U64": np.uint64,
}  # fmt: skip

_erf = np.vectorize(math.erf, otypes=[float])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def to_bytes(x, scale, zero):
    return np.clip(np.nan_to_num(np.rint(np.float32(x) / np.float32(scale))) + zero, 0, 255)


def from_bytes(x, params):
    return (np.float32(x) - np.float32(params.zero)) * np.float32(params.scale)


def _divide(x, y):
    return x / y if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y


_PLAIN = {
    "Identity": np.copy, "Abs": np.abs, "Neg": np.negative, "Sign": np.sign, "Floor": np.floor,
    "Ceil": np.ceil, "Round": np.rint, "Sqrt": np.sqrt, "Reciprocal": np.reciprocal, "Exp": np.exp,
    "Log": np.log, "Erf": _erf, "Sin": np.sin, "Cos": np.cos, "Tan": np.tan, "Asin": np.arcsin,
    "Acos": np.arccos, "Atan": np.arctan, "Sinh": np.sinh, "Cosh": np.cosh, "Tanh": np.tanh,
    "Asinh": np.arcsinh, "Acosh": np.arccosh, "Atanh": np.arctanh, "Sigmoid": sigmoid,
    "Gelu": lambda x: x * (1 + _erf(x / math.sqrt(2))) / 2,
    "GeluTanh": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    "Softplus": lambda x: np.logaddexp(0, x), "Softsign": lambda x: x / (1 + abs(x)),
    "Relu": lambda x: np.maximum(x, 0), "PRelu": lambda x, y: np.where(x < 0, x * y, x),
    "Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": _divide, "Rem": np.fmod,
    "Mod": np.mod, "Pow": np.power, "Min": np.minimum, "Max": np.maximum, "And": np.bitwise_and,
    "Or": np.bitwise_or, "Xor": np.bitwise_xor, "ShiftLeft": np.left_shift,
    "ShiftRight": np.right_shift, "Equal": np.equal, "NotEqual": np.not_equal, "Less": np.less,
    "LessEqual": np.less_equal, "Select": np.where,
}  # fmt: skip

_WITH_PARAMETERS = {
    "Affine": lambda x, alpha, beta: alpha * x + beta,
    "Clamp": lambda x, alpha, beta: np.minimum(np.maximum(x, alpha), beta),
    "LeakyRelu": lambda x, alpha, beta: np.where(x < 0, alpha * x, x),
    "Elu": lambda x, alpha, beta: np.where(x < 0, alpha * np.expm1(x), x),
    "HardSigmoid": lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
    "HardSwish": lambda x, alpha, beta: x * np.clip(alpha * x + beta, 0, 1),
    "Silu": lambda x, alpha, beta: x * sigmoid(alpha * x),
    "Quantize": to_bytes,
    "Dequantize": lambda x, alpha, beta: (x - beta) * alpha,
    "ThresholdedRelu": lambda x, alpha, beta: np.where(x < alpha, 0, x),
    "ScaledTanh": lambda x, alpha, beta: alpha * np.tanh(beta * x),
}


def apply(function, *operands):
    """A MapInstruction, an Activation or a GateFunction. An absent one is the identity."""
    if function is None:
        return operands[0]
    if function.op in _WITH_PARAMETERS:
        return _WITH_PARAMETERS[function.op](*operands, function.alpha, function.beta)
    return _PLAIN[function.op](*operands)


def widened(x):
    return x if x.dtype.kind in "biu" else x.astype(np.float64)


def cast(x, type_name):
    dtype = np.dtype(DTYPES[type_name])
    if x.dtype.kind == "f" and dtype.kind in "iu":
        lane = np.iinfo(
            {"U32": np.int64}.get(type_name, dtype if dtype.itemsize >= 4 else np.int32)
        )
        exact = [
            int(min(max(each, lane.min), lane.max)) for each in np.nan_to_num(x).ravel().tolist()
        ]
        x = np.array(exact, lane.dtype).reshape(x.shape)
    return x.astype(dtype)
