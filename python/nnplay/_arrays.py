"""Element types, and arrays of the values that the extension cannot borrow as they are."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidInput, Unsupported

Array = NDArray[Any]

# As ONNX numbers them.
_ELEMENT_TYPES = {
    **dict(enumerate(("float32", "uint8", "int8", "uint16", "int16", "int32", "int64"), 1)),
    **dict(enumerate(("bool", "float16", "float64", "uint32", "uint64"), 9)),
    16: "bfloat16",
}


def dtype_of(name: str) -> np.dtype[Any]:
    if name != "bfloat16":
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise Unsupported("NumPy has no bfloat16 of its own; pip install ml_dtypes") from None
    return np.dtype(ml_dtypes.bfloat16)


def dtype_numbered(number: int) -> np.dtype[Any]:
    if number not in _ELEMENT_TYPES:
        raise TypeError(f"nnplay has no tensors of ONNX's type {number}")
    return dtype_of(_ELEMENT_TYPES[number])


def element_number(dtype: np.dtype[Any]) -> int:
    for number, name in _ELEMENT_TYPES.items():
        if name == dtype.name:
            return number
    raise TypeError(f"nnplay has no tensors of {dtype}")


def onnx_type_name(name: str) -> str:
    """As in "tensor(float)"."""
    element = {"float32": "float", "float64": "double", "object": "string"}.get(name, name)
    return f"tensor({element})"


def type_named(onnx_name: str) -> str:
    """The inverse of `onnx_type_name`."""
    if onnx_name not in _BY_ONNX_NAME:
        raise ValueError(f"nnplay has no {onnx_name}")
    return _BY_ONNX_NAME[onnx_name]


_BY_ONNX_NAME = {onnx_type_name(name): name for name in _ELEMENT_TYPES.values()}


def to_ndarray(value: Any, type_name: str, name: str) -> Array:
    """An array in the machine's byte order. Lists and scalars get the type, if one is named."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InvalidInput(f'"{name}": cannot make an array of it: {error}') from error
    if array.dtype.kind in "OSU":
        raise InvalidInput(
            f'"{name}": expected an array or numbers, got {type(value).__name__} of {array.dtype}'
        )
    if type_name and isinstance(value, list | tuple | range | int | float | np.generic):
        return cast(array, dtype_of(type_name), name)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def cast(array: Array, dtype: np.dtype[Any], name: str) -> Array:
    """Numbers are rounded to a float type, and must fit any other exactly."""
    if array.dtype.kind == "c":
        raise InvalidInput(f'"{name}": expected {dtype}, got complex numbers')
    with np.errstate(invalid="ignore"):
        result = array.astype(dtype)
    if dtype.kind in "iub" and (wrong := array[result != array]).size:
        raise InvalidInput(f'"{name}": expected {dtype}, which cannot hold {wrong[0]}')
    return result
