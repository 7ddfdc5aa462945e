"""How the cases of operators.py are written.

    op("Add", f32(64, 56, 56), const(f32(64, 1, 1)))
    op("ReduceSum", typed("int32", 512, 1024), [1], keepdims=0)
    op("Relu", op("Neg", f32(100)))

An operand is an input of the model, a constant, the result of another `op`, or None if it is left
out. Lists, numbers and arrays are constants.
"""

import functools
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from binding import Array

OPSET = 21
MICROSOFT = "com.microsoft"
CLASSICAL = "ai.onnx.ml"


@dataclass(frozen=True, eq=False)
class Data:
    """Seeded values from `low` up to `high`, which are made only when a case runs."""

    dtype: str
    shape: tuple[int, ...]
    low: float | None = None
    high: float | None = None
    is_constant: bool = False
    given: Array | None = None

    def values(self, seed: int) -> Array:
        if self.given is not None:
            return self.given
        dtype = np.dtype(self.dtype)
        low = self.low if self.low is not None else 0 if dtype.kind in "ub" else -2
        high = self.high if self.high is not None else 100 if dtype.kind in "iu" else 2
        unit = np.random.default_rng(seed).random(self.shape, np.float32)
        real = low + unit * (high - low)
        return np.asarray(real if dtype.kind == "f" else np.floor(real), dtype)

    def __str__(self) -> str:
        if self.given is not None and self.is_constant and self.given.size <= 8:
            return str(self.given.tolist()).replace(" ", "")
        return f"{'const ' * self.is_constant}{self.dtype}[{','.join(map(str, self.shape))}]"


def typed(dtype: str, *shape: int, low: float | None = None, high: float | None = None) -> Data:
    return Data(dtype, shape, low, high)


f32 = functools.partial(typed, "float32")
i64 = functools.partial(typed, "int64", low=0)
u8 = functools.partial(typed, "uint8", high=256)
flags = functools.partial(typed, "bool")


def const(data: Data) -> Data:
    return replace(data, is_constant=True)


def weights(*shape: int) -> Data:
    return const(f32(*shape, low=-0.1, high=0.1))


def fed(values: Array) -> Data:
    """An input with just these values."""
    return Data(values.dtype.name, values.shape, given=values)


@dataclass(frozen=True, eq=False)
class Op:
    name: str
    operands: tuple["Data | Op | None", ...]
    attributes: dict[str, Any] = field(default_factory=dict)
    domain: str = ""
    outputs: int = 1
    opset: int = OPSET
    """That of ai.onnx.ml, for an operator of that domain."""
    tolerance: float | None = 1e-3
    """None where the runtimes may differ, as in random numbers."""

    def nodes(self) -> Iterator["Op"]:
        for operand in self.operands:
            if isinstance(operand, Op):
                yield from operand.nodes()
        yield self

    def __str__(self) -> str:
        shown = [str(operand or "_") for operand in self.operands]
        for key, value in self.attributes.items():
            if isinstance(value, int | float | str | list) and len(str(value)) < 30:
                shown.append(f"{key}={value}".replace(" ", ""))
        name = f"ms.{self.name}" if self.domain == MICROSOFT else self.name
        return f"{name}({', '.join(shown)})"


def _operand(value: Any) -> Data | Op | None:
    if value is None or isinstance(value, Data | Op):
        return value
    array = np.asarray(value)
    is_plain = not isinstance(value, np.ndarray | np.generic) and array.dtype.kind == "f"
    return const(fed(array.astype(np.float32) if is_plain else array))


def op(name: str, *operands: Any, **attributes: Any) -> Op:
    """The keywords are the node's attributes, but for those that are fields of Op."""
    own = {
        key: attributes.pop(key)
        for key in ("domain", "outputs", "opset", "tolerance")
        if key in attributes
    }
    return Op(name, tuple(map(_operand, operands)), attributes, **own)


ms = functools.partial(op, domain=MICROSOFT)
ml = functools.partial(op, domain=CLASSICAL, opset=3)


def type_code(dtype: str) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def build(case: Op, dynamic: bool = False) -> tuple[onnx.ModelProto, dict[str, Array]]:
    """The model, and its inputs. If `dynamic`, their first axes are not fixed."""
    graph = onnx.GraphProto(name="case")
    names: dict[Data | Op | None, str] = {None: ""}
    feeds = {}
    for node in case.nodes():
        for data in node.operands:
            if not isinstance(data, Data) or data in names:
                continue
            name = names[data] = f"v{len(names)}"
            values = data.values(zlib.crc32(name.encode()))
            if data.is_constant:
                graph.initializer.append(numpy_helper.from_array(values, name))
                continue
            feeds[name] = values
            shape: list[int | str] = list(data.shape)
            if dynamic and len(shape) > 1:
                shape[0] = f"n{shape[0]}"
            graph.input.append(helper.make_tensor_value_info(name, type_code(data.dtype), shape))
        if node not in names:
            names[node] = f"v{len(names)}"
            results = [names[node] + "_" * i for i in range(node.outputs)]
            inputs = [names[operand] for operand in node.operands]
            graph.node.append(
                helper.make_node(node.name, inputs, results, domain=node.domain, **node.attributes)
            )
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in graph.node[-1].output)
    opsets = {"": OPSET} | {node.domain: 1 for node in case.nodes() if node.domain}
    opsets[CLASSICAL if case.domain == CLASSICAL else ""] = case.opset
    imports = [helper.make_opsetid(*each) for each in opsets.items()]
    return helper.make_model(graph, opset_imports=imports, ir_version=10), feeds
