"""What Python's numbers, lists and arrays mean as a node's inputs and attributes."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._arrays import Array, element_number, to_ndarray
from .._errors import ConvertError, InvalidInput
from .handles import Node, Subgraph, Value, shared_element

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
# Resize's region and scales are floats, though they are often written as whole numbers.
_ALWAYS_FLOAT = {("Resize", 1), ("Resize", 2)}
# Where a condition is expected.
_CONDITIONS = {"Where": (0,), "Not": (0,), "And": (0, 1), "Or": (0, 1), "Xor": (0, 1)}


def check_operand(op: str, index: int, given: object) -> None:
    """Refuses the mistakes that would pass for a constant, or give a puzzling message."""
    what = f"{op} input {index}"
    if isinstance(given, Node):
        raise TypeError(f"{what} is a Node; give its .output")
    if isinstance(given, bool) and index in _CONDITIONS.get(op, ()):
        raise TypeError(
            f"{what} is Python's {given}; `==` compares handles, and graph.op.Equal elements"
        )
    if isinstance(given, list | tuple) and any(isinstance(x, Value | str) for x in given):
        raise TypeError(
            f"{what} lists sizes that are not numbers; join them with graph.op.Concat, "
            "taking a dynamic one from graph.op.Shape"
        )


def element_for(op: str, inputs: Sequence[object], index: int) -> str:
    """The name of the type that a number must have as this input, or "" if it is free."""
    if (op, index) in _ALWAYS_FLOAT:
        return "float32"
    alike = _LIKE_ITS_NEIGHBOURS.get(op, ())
    values = [x for at, x in enumerate(inputs) if at in alike and isinstance(x, Value)]
    if index not in alike or not values:
        return ""
    return shared_element([*values, inputs[index]], "the type of a number beside it")


def as_array(given: Any, element: str, name: str) -> Array:
    """An array keeps its type. Python's numbers get `element`, or else float32 or int64."""
    try:
        array = to_ndarray(given, element, name)
    except InvalidInput as error:
        raise ConvertError(*error.args) from None
    if not element and array.dtype == np.float64 and isinstance(given, float | list | tuple):
        return array.astype(np.float32 if array.size else np.int64)
    return array


def as_attribute(name: str, given: Any) -> tuple[str, Any]:
    """A kind and a value, for core/graph.cpp."""
    if isinstance(given, Subgraph):
        if not all(isinstance(value, Value) for value in given.captures):
            raise TypeError(f"attribute {name!r}: a subgraph's captures must be Values")
        return "graph", (given.body._core, [value._core for value in given.captures])
    if isinstance(given, np.ndarray):
        return "tensor", as_array(given, "", name)
    if isinstance(given, np.dtype) or isinstance(given, type):
        return "int", element_number(np.dtype(given))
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
