"""The nodes and values of a Graph."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Number
from types import EllipsisType
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._arrays import Array, dtype_of
from .._errors import ConvertError
from .._options import Backend

if TYPE_CHECKING:
    from .graph import Graph

Index = SupportsIndex | slice | EllipsisType | None
_INT64 = np.iinfo(np.int64)


@dataclass(frozen=True)
class Subgraph:
    """A branch or a loop's body. `captures`, from the graph around it, are its last inputs."""

    body: Graph
    captures: Sequence[Value] = ()


class Use(NamedTuple):
    """Input number `input` of a node."""

    node: Node
    input: int


class Node:
    """A handle on a node of `graph`. It is false once the node is removed."""

    __slots__ = ("_core", "graph")

    def __init__(self, graph: Graph, core: _core.Node) -> None:
        self.graph = graph
        self._core = core

    @property
    def name(self) -> str:
        return self._core.name()

    @property
    def op(self) -> str:
        """An operator such as "Conv"; or "Constant", "Source" or "Sink"."""
        return self._core.op()

    @property
    def domain(self) -> str:
        return self._core.domain()

    @property
    def opset(self) -> int:
        return self._core.opset()

    @property
    def attributes(self) -> dict[str, Any]:
        """A copy. Graph.set_attribute changes one."""
        attributes = self._core.attributes()
        for name, value in attributes.items():
            if isinstance(value, tuple):
                body, captures = value
                attributes[name] = Subgraph(self.graph._like(body), self._values(captures))
        return attributes

    @property
    def placement(self) -> Backend | None:
        return self._core.placement()

    @property
    def inputs(self) -> list[Value | None]:
        """The operator's own, with None for one left out; then what its subgraphs capture."""
        return [Value(self.graph, core) if core else None for core in self._core.inputs()]

    @property
    def outputs(self) -> list[Value]:
        return self._values(self._core.outputs())

    @property
    def output(self) -> Value:
        """The first."""
        return self.outputs[0]

    @property
    def control_inputs(self) -> list[Node]:
        return [Node(self.graph, core) for core in self._core.control_inputs()]

    @property
    def control_outputs(self) -> list[Node]:
        return [Node(self.graph, core) for core in self._core.control_outputs()]

    def _values(self, cores: Iterable[_core.Value]) -> list[Value]:
        return [Value(self.graph, core) for core in cores]

    def __bool__(self) -> bool:
        return bool(self._core)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self._core == other._core

    def __hash__(self) -> int:
        return hash(self._core)

    def __repr__(self) -> str:
        return f"<nnplay.Node {self.name!r}: {self.op}>" if self else "<nnplay.Node, removed>"

    def __reduce__(self) -> tuple[Any, ...]:
        if self in (self.graph.source, self.graph.sink):
            return getattr, (self.graph, self.op.lower())
        return type(self.graph).node, (self.graph, self.name)


def shared_element(operands: Sequence[object], question: str) -> str:
    """The element type of operands that must have one: a value's, or else a NumPy operand's.

    If none tells, it refuses to guess the answer to `question`.
    """
    values = [each for each in operands if isinstance(each, Value)]
    for value in values:
        if isinstance(value, _Condition):
            return "bool"
        if value.has_type:
            return value._core.type()[0]
    for each in operands:
        if isinstance(each, np.ndarray | np.generic):
            return each.dtype.name
    raise ConvertError(
        f"{values[0]!r} has no type yet, which decides {question}; first add the function or "
        "layer that it comes from, or use graph.op with typed numbers such as np.float32(2)"
    )


def _arithmetic(op: str, *, swapped: bool = False) -> Callable[[Value, Value | ArrayLike], Value]:
    def method(self: Value, other: Value | ArrayLike) -> Value:
        return self.graph.add_node(op, *((other, self) if swapped else (self, other))).output

    return method


def _division(*, swapped: bool = False) -> Callable[[Value, Value | ArrayLike], Value]:
    divide = _arithmetic("Div", swapped=swapped)

    def method(self: Value, other: Value | ArrayLike) -> Value:
        if "int" in shared_element([self, other], "whether `/` keeps fractions"):
            raise TypeError(
                f"`/` would drop the fractions of {self!r}; Cast it to a float type first, "
                "or use graph.op.Div to divide integers"
            )
        return divide(self, other)

    return method


def _comparison(op: str) -> Callable[[Value, Value | ArrayLike], Value]:
    def method(self: Value, other: Value | ArrayLike) -> Value:
        return _Condition(self.graph, self.graph.add_node(op, self, other).output._core)

    return method


def _logic(op: str) -> Callable[..., Value]:
    def method(self: Value, *other: Value | ArrayLike) -> Value:
        if shared_element([self, *other], f"whether {op} is bitwise") != "bool":
            return self.graph.add_node(f"Bitwise{op}", self, *other).output
        return _Condition(self.graph, self.graph.add_node(op, self, *other).output._core)

    return method


class Value:
    """A handle on an output of a node. Arithmetic and indexing add nodes to its graph."""

    __slots__ = ("_core", "graph")
    # So that `array + value` comes here. Indexing is no reason to iterate, either.
    __array_ufunc__ = None
    __iter__ = None

    def __init__(self, graph: Graph, core: _core.Value) -> None:
        self.graph = graph
        self._core = core

    @property
    def name(self) -> str:
        return self._core.name()

    @property
    def node(self) -> Node:
        return Node(self.graph, self._core.node())

    @property
    def index(self) -> int:
        """Among its node's outputs."""
        return self._core.index()

    @property
    def uses(self) -> list[Use]:
        """In the order of the nodes."""
        return [Use(Node(self.graph, node), index) for node, index in self._core.uses()]

    @property
    def has_type(self) -> bool:
        """If not, `dtype` and `shape` raise the reason."""
        return self._core.has_type()

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtype_of(self._core.type()[0])

    @property
    def shape(self) -> tuple[int | str, ...]:
        """A dynamic axis is the name of the input's axis that it equals, or an expression."""
        return self._core.type()[1]

    @property
    def constant(self) -> Array | None:
        """A copy of its data, if that does not depend on the inputs."""
        return self._core.constant()

    __add__, __radd__ = _arithmetic("Add"), _arithmetic("Add", swapped=True)
    __sub__, __rsub__ = _arithmetic("Sub"), _arithmetic("Sub", swapped=True)
    __mul__, __rmul__ = _arithmetic("Mul"), _arithmetic("Mul", swapped=True)
    __truediv__, __rtruediv__ = _division(), _division(swapped=True)
    __pow__, __rpow__ = _arithmetic("Pow"), _arithmetic("Pow", swapped=True)
    __matmul__, __rmatmul__ = _arithmetic("MatMul"), _arithmetic("MatMul", swapped=True)
    __lt__, __le__ = _comparison("Less"), _comparison("LessOrEqual")
    __gt__, __ge__ = _comparison("Greater"), _comparison("GreaterOrEqual")
    __and__ = __rand__ = _logic("And")
    __or__ = __ror__ = _logic("Or")
    __xor__ = __rxor__ = _logic("Xor")
    __invert__ = _logic("Not")

    def __abs__(self) -> Value:
        return self.graph.add_node("Abs", self).output

    def __neg__(self) -> Value:
        return self.graph.add_node("Neg", self).output

    def __getitem__(self, key: Index | tuple[Index, ...]) -> Value:
        """As in NumPy: by integers, slices, `...` and None."""
        entries = _one_for_each_axis(key if isinstance(key, tuple) else (key,), len(self.shape))
        of_axes = [entry for entry in entries if entry is not None]
        cuts = [(*_bounds(cut), axis) for axis, cut in enumerate(of_axes) if _is_cut(cut)]
        # Going backwards from before the first element, NumPy takes nothing and ONNX that element.
        # So an axis on which that may happen is turned round, and cut forwards.
        turns = []
        for place, (start, end, step, axis) in enumerate(cuts):
            extent = self.shape[axis]
            if step < 0 and start < -(extent if isinstance(extent, int) else 1):
                turns.append((-1, _INT64.min, -1, axis))
                cuts[place] = (~start, ~end, -step, axis)
        picks = [(axis, at) for axis, at in enumerate(of_axes) if isinstance(at, int)]
        kept = [entry for entry in entries if not isinstance(entry, int)]
        new_axes = [axis for axis, entry in enumerate(kept) if entry is None]
        for axis, at in picks:
            if isinstance(extent := self.shape[axis], int) and not -extent <= at < extent:
                raise IndexError(f"index {at} is out of range for axis {axis}, which has {extent}")

        value, add = self, self.graph.add_node
        opset = max(self.graph.opset, 10)  # from which Slice has steps
        for each in filter(None, (turns, cuts)):
            starts, ends, steps, axes = zip(*each, strict=True)
            value = add("Slice", value, starts, ends, axes, steps, opset=opset).output
        for axis, at in reversed(picks):
            value = add("Gather", value, at, axis=axis).output
        if not new_axes:
            return value
        if self.graph.opset < 13:
            return add("Unsqueeze", value, axes=new_axes).output
        return add("Unsqueeze", value, new_axes).output

    def __bool__(self) -> bool:
        return bool(self._core)

    def __eq__(self, other: object) -> bool:
        """Whether both are handles on one value."""
        if isinstance(other, Number | np.ndarray | np.generic):
            raise TypeError("`==` and `!=` compare handles; graph.op.Equal compares elements")
        return isinstance(other, Value) and self._core == other._core

    def __hash__(self) -> int:
        return hash(self._core)

    def __repr__(self) -> str:
        if not self._core:
            return "<nnplay.Value, removed>"
        if not self.has_type:
            return f"<nnplay.Value {self.name!r}>"
        element, shape = self._core.type()
        return f"<nnplay.Value {self.name!r}: {element}[{', '.join(map(str, shape))}]>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self.graph).value, (self.graph, self.name)


class _Condition(Value):
    """What a comparison gives. Were it true like other handles, `0 < x < 1` would mean `x < 1`."""

    __slots__ = ()

    def __bool__(self) -> bool:
        raise TypeError(
            "a comparison has no answer until the model runs; combine with `&`, `|` and `~`, "
            "and choose with graph.op.Where"
        )


def _one_for_each_axis(key: tuple[Any, ...], rank: int) -> list[int | slice | None]:
    """The key with its `...` spelt out. None, a new axis, stays."""
    given = sum(entry is not None and entry is not ... for entry in key)
    if given > rank or sum(entry is ... for entry in key) > 1:
        raise IndexError(f"the index {key} does not suit a value with {rank} axes")
    entries: list[int | slice | None] = []
    for entry in key:
        if entry is ...:
            entries += [slice(None)] * (rank - given)
        elif entry is None or isinstance(entry, slice):
            entries.append(entry)
        elif isinstance(entry, int | np.integer) and not isinstance(entry, bool):
            entries.append(int(entry))
        else:
            raise TypeError(f"cannot index by {type(entry).__name__}; use graph.op.Gather")
    return entries


def _is_cut(entry: int | slice) -> bool:
    return isinstance(entry, slice) and entry != slice(None)


def _bounds(cut: Any) -> tuple[int, int, int]:
    """The start, the end and the step of a slice, for ONNX."""
    step = 1 if cut.step is None else operator.index(cut.step)
    if step == 0:
        raise ValueError("a slice's step cannot be 0")
    first, last = (0, _INT64.max) if step > 0 else (-1, _INT64.min)
    start = first if cut.start is None else operator.index(cut.start)
    return start, last if cut.stop is None else operator.index(cut.stop), step
