"""What Python's numbers, lists and arrays mean as a node's inputs and attributes."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from ._arrays import Array, to_ndarray
from ._graph_handles import Subgraph, Value

# The operators in which a number takes the type of the tensors beside it, and at which inputs.
_ALL = range(1 << 20)
_LIKE_ITS_NEIGHBOURS: dict[str, Sequence[int]] = {
    **dict.fromkeys(("Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Sum", "Mean"), _ALL),
    **dict.fromkeys(("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"), _ALL),
    **dict.fromkeys(("BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitShift", "Pow"), _ALL),
    **dict.fromkeys(("Clip", "Concat", "Conv", "Gemm", "MatMul", "PRelu", "Range"), _ALL),
    "Where": (1, 2),
    "Pad": (0, 2),
}


def element_for(op: str, inputs: Sequence[object], index: int) -> str:
    """The name of the type that a number must have as this input, or "" if it is free."""
    alike = _LIKE_ITS_NEIGHBOURS.get(op, ())
    for at, other in enumerate(inputs):
        if index in alike and at in alike and isinstance(other, Value) and other.has_type:
            return other._core.type()[0]
    return ""


def as_array(given: Any, element: str, name: str) -> Array:
    """An array keeps its type. Python's numbers get `element`, or else float32 or int64."""
    array = to_ndarray(given, element, name)
    if not element and array.dtype == np.float64 and isinstance(given, float | list | tuple):
        return array.astype(np.float32 if array.size else np.int64)
    return array


def as_attribute(name: str, given: Any) -> tuple[str, Any]:
    """A kind and a value, for core/graph.cpp."""
    if isinstance(given, Subgraph):
        return "graph", (given.body._core, [value._core for value in given.captures])
    if isinstance(given, np.ndarray):
        return "tensor", given
    if isinstance(given, np.dtype) or (isinstance(given, type) and issubclass(given, np.generic)):
        return "int", _element_number(np.dtype(given))
    is_list = isinstance(given, list | tuple | range)
    items = list(given) if is_list else [given]
    items = [x.decode(errors="surrogateescape") if isinstance(x, bytes) else x for x in items]
    kinds: list[tuple[Any, Any]] = [(int, Integral | np.bool_), (float, Real), (str, str)]
    for kind, accepted in kinds:
        if all(isinstance(item, accepted) for item in items):
            values = [kind(item) for item in items]
            return (f"{kind.__name__}s", values) if is_list else (kind.__name__, values[0])
    raise TypeError(
        f"attribute {name!r}: expected a number, a string, a list of either, an array or a "
        f"Subgraph, got {type(given).__name__}"
    )


def _element_number(dtype: np.dtype[Any]) -> int:
    """As ONNX numbers it, for `Cast(x, to=np.int64)`."""
    names = "- float32 uint8 int8 uint16 int16 int32 int64 - bool float16 float64 uint32 uint64"
    numbers = {name: number for number, name in enumerate(names.split())} | {"bfloat16": 16}
    if dtype.name not in numbers:
        raise TypeError(f"nnplay has no tensors of {dtype}")
    return numbers[dtype.name]
