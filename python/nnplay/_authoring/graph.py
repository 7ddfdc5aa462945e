"""Builds and edits a model before it is compiled."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import MappingProxyType
from typing import Any, Protocol, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _core
from .._arrays import Array, dtype_of
from .._conversion import OnnxSource, compile_model, path_or_bytes
from .._errors import ConvertError
from .._model import FilePath, Model, absolute_paths, attributes_but
from .._options import Backend, ConvertOptions
from .handles import Node, Subgraph, Value
from .operands import as_array, as_attribute, check_operand, element_for

Axes = Iterable[int | str | None]
Operand = Value | ArrayLike | None
"""A node's input. Numbers and arrays become constants, and None leaves an optional one out."""


class Operator(Protocol):
    @overload
    def __call__(self, *inputs: Operand, outputs: int, **keywords: Any) -> list[Value]: ...
    @overload
    def __call__(self, *inputs: Operand, outputs: None = None, **keywords: Any) -> Value: ...


class Operators:
    """`graph.op.Relu(x)` is `graph.add_node("Relu", x).output`."""

    def __init__(self, add_node: Callable[..., Node]) -> None:
        self._add_node = add_node

    def __getattr__(self, op: str) -> Operator:
        if op.startswith("_"):
            raise AttributeError(op)

        def add(*inputs: Operand, outputs: int | None = None, **keywords: Any) -> Any:
            if outputs is None:
                return self._add_node(op, *inputs, **keywords).output
            return self._add_node(op, *inputs, outputs=outputs, **keywords).outputs

        return add


class Graph:
    """A DAG of ONNX operators between one source and one sink.

    >>> graph = nnplay.Graph("model.onnx")
    >>> graph.add_output(graph.op.Softmax(graph.outputs[0], axis=-1), "scores")
    >>> model = graph.compile("model.nnp")

    An edit that would make a cycle or a type mismatch raises ConvertError, and changes nothing.
    """

    def __init__(
        self,
        model: OnnxSource | None = None,
        *,
        plugins: FilePath | Iterable[FilePath] | None = None,
    ) -> None:
        """Starts empty, or from ONNX as a path, bytes or an onnx.ModelProto."""
        self._core = _core.Graph() if model is None else _core.load_graph(path_or_bytes(model))
        self._plugins: list[str] = []
        for path in absolute_paths(plugins):
            self.add_plugin(path)

    # ---- Walking ----

    @property
    def source(self) -> Node:
        """The node whose outputs are the graph's inputs."""
        return Node(self, self._core.source())

    @property
    def sink(self) -> Node:
        """The node whose inputs are the graph's outputs."""
        return Node(self, self._core.sink())

    @property
    def nodes(self) -> list[Node]:
        """Those between the source and the sink, each after all that it depends on."""
        return [Node(self, core) for core in self._core.nodes()]

    @property
    def inputs(self) -> list[Value]:
        return self.source.outputs

    @property
    def outputs(self) -> list[Value]:
        return [Value(self, core) for core in self._core.sink().inputs()]

    @property
    def output_names(self) -> list[str]:
        return self._core.output_names()

    def node(self, name: str) -> Node:
        return Node(self, self._core.node(name))

    def value(self, name: str) -> Value:
        return Value(self, self._core.value(name))

    # ---- Inputs, outputs and constants ----

    def add_input(self, name: str, dtype: DTypeLike, shape: Axes) -> Value:
        """An axis is a number, a name, or None for any size."""
        return Value(self, self._core.add_input(name, *_tensor_type(dtype, shape)))

    def remove_input(self, value: Value | str) -> None:
        """Nothing may use it."""
        self._core.remove_input(self._value(value))

    def add_output(
        self,
        value: Value | str,
        name: str = "",
        *,
        dtype: DTypeLike | None = None,
        shape: Axes | None = None,
    ) -> None:
        """The value takes the name, unless it is an input or an output already.

        `dtype` and `shape` are for a value that has no type, whose output `save` would refuse.
        """
        if dtype is None and shape is None:
            self._core.add_output(self._value(value), name)
        elif dtype is None or shape is None:
            raise TypeError("give both dtype and shape, or neither")
        else:
            self._core.add_typed_output(self._value(value), name, *_tensor_type(dtype, shape))

    def remove_output(self, output: Value | str) -> None:
        """By its name, or by its value if that is only one output. The value stays in the graph."""
        self._core.remove_output(output if isinstance(output, str) else self._output_name(output))

    def add_constant(self, data: ArrayLike, name: str = "") -> Value:
        """Copies the data. Python's numbers become float32 or int64."""
        return Value(self, self._core.add_constant(as_array(data, "", name or "constant"), name))

    def rename(self, value: Value | str, name: str) -> None:
        """Renames a value, with the input or the output that has its name.

        An output's name stands for that output alone, even if its value has another name.
        """
        if isinstance(value, str) and value in self.output_names:
            self._core.rename_output(value, name)
        else:
            self._core.rename(self._value(value), name)

    # ---- Nodes ----

    @property
    def op(self) -> Operators:
        """Any operator as a method: `graph.op.Relu(x)`. With `outputs=N` it gives a list."""
        return Operators(self.add_node)

    def add_node(
        self,
        op: str,
        /,
        *inputs: Operand | Sequence[Operand],
        name: str | None = None,
        outputs: int = 1,
        domain: str = "",
        opset: int | None = None,
        attributes: Mapping[str, Any] | None = None,
        **keywords: Any,
    ) -> Node:
        """Adds an operator of ONNX, a function or a user's layer.

        The inputs are given one by one, or as one list with a Value in it. Other keywords are
        attributes; `attributes` is for those whose names are taken here.
        """
        if not isinstance(outputs, int):
            raise TypeError(f"outputs: expected how many there are, got {outputs!r}")
        given = {**(attributes or {}), **keywords}
        pairs = {key: _attribute(key, value) for key, value in given.items() if value is not None}
        with self._operands(op, inputs) as cores:
            core = self._core.add_node(op, cores, pairs, name or "", outputs, domain, opset or 0)
        self._note_plugins(given.values())
        return Node(self, core)

    def copy_node(self, node: Node | str, inputs: Sequence[Operand] | None = None) -> Node:
        """A node like it, on the same inputs or on others. Then it may be another graph's."""
        node = self.node(node) if isinstance(node, str) else node
        with self._operands(node.op, node.inputs if inputs is None else inputs) as cores:
            core = self._core.copy_node(node._core, cores)
        self._note_plugins([node.graph])
        return Node(self, core)

    def remove_node(self, node: Node | str) -> None:
        """Nothing may use its outputs. Its control edges go with it."""
        self._core.remove_node(self._node(node))

    def prune(self) -> int:
        """Removes every node that no output needs, and returns how many."""
        return self._core.prune()

    def set_attribute(self, node: Node | str, name: str, value: Any) -> None:
        self._core.set_attribute(self._node(node), name, _attribute(name, value))
        self._note_plugins([value])

    def remove_attribute(self, node: Node | str, name: str) -> None:
        self._core.remove_attribute(self._node(node), name)

    def place(self, node: Node | str, backend: Backend | None) -> None:
        """Chooses who runs the node. None undoes that, and `compile(place=...)` overrides it."""
        self._core.place(self._node(node), backend)

    # ---- Edges ----

    def add_edge(self, value: Value | str, to: Node | str, index: int) -> None:
        """Gives a node an input that it lacks."""
        self._core.add_edge(self._value(value), self._node(to), index)

    def update_edge(self, value: Value | str, to: Node | str, index: int) -> None:
        """Points an input at another value. Its type may differ, if all behind it stays valid."""
        self._core.update_edge(self._value(value), self._node(to), index)

    def remove_edge(self, to: Node | str, index: int) -> None:
        """Takes away an input that the operator can do without."""
        self._core.remove_edge(self._node(to), index)

    def replace_uses(self, value: Value | str, replacement: Value | str) -> None:
        """Updates every edge that carries `value`, but those that `replacement` comes from."""
        self._core.replace_uses(self._value(value), self._value(replacement))

    def add_control_edge(self, before: Node | str, after: Node | str) -> None:
        """Keeps two nodes in this order."""
        self._core.add_control_edge(self._node(before), self._node(after))

    def remove_control_edge(self, before: Node | str, after: Node | str) -> None:
        self._core.remove_control_edge(self._node(before), self._node(after))

    # ---- The model around the graph ----

    def add_function_library(self, library: OnnxSource) -> None:
        """Adds a model's functions. An identical duplicate is ignored, a different one refused."""
        self._core.add_function_library(path_or_bytes(library))

    def add_plugin(self, path: FilePath) -> None:
        """Makes the layers of a shared library known, for types and for compiling."""
        paths = [each for each in absolute_paths(path) if each not in self._plugins]
        self._core.add_plugins(paths)
        self._plugins += paths

    @property
    def opset(self) -> int:
        """The version of ONNX's operators in which new nodes are written. Old nodes keep theirs."""
        return self._core.opset()

    @opset.setter
    def opset(self, opset: int) -> None:
        self._core.set_opset(opset)

    @property
    def metadata(self) -> Mapping[str, str]:
        """Changed as a whole: `graph.metadata = {**graph.metadata, "labels": text}`."""
        return MappingProxyType(self._core.metadata())

    @metadata.setter
    def metadata(self, metadata: Mapping[str, str]) -> None:
        self._core.set_metadata(dict(metadata))

    # ---- Results ----

    def compile(self, output: FilePath | None = None, **options: Unpack[ConvertOptions]) -> Model:
        """As nnplay.convert."""
        plugins = [*self._plugins, *absolute_paths(options.get("plugins"))]
        options["plugins"] = list(dict.fromkeys(plugins))
        return compile_model(self._core.compile, output, options)

    def save(self, path: FilePath, *, external_data: bool = False) -> None:
        """Writes ONNX, whole or not at all, in the latest opset of any node.

        Past 2 GB, or with `external_data`, large constants go to `path` with ".data" added.
        """
        self._core.save(os.fspath(path), external_data)

    def to_onnx(self) -> bytes:
        """The same in memory, up to 2 GB."""
        return self._core.to_onnx()

    def copy(self) -> Graph:
        """A graph with nodes of its own, which shares the data of constants."""
        return self._like(self._core.copy())

    __copy__ = copy

    def __deepcopy__(self, memo: dict[int, Any]) -> Graph:
        return self.copy()

    def __getstate__(self) -> tuple[bytes, int, dict[str, Any]]:
        return self._core.draft_onnx(), self.opset, attributes_but(self, "_core")

    def __setstate__(self, state: tuple[bytes, int, dict[str, Any]]) -> None:
        onnx, opset, attributes = state
        vars(self).update(attributes)
        Graph.__init__(self, onnx, plugins=self._plugins)
        self.opset = opset

    def __repr__(self) -> str:
        inputs = [value.name for value in self.inputs]
        return f"<nnplay.Graph: {inputs} -> {len(self.nodes)} nodes -> {self.output_names}>"

    def _like(self, core: _core.Graph) -> Graph:
        graph = Graph()
        graph._core, graph._plugins = core, list(self._plugins)
        return graph

    def _note_plugins(self, sources: Iterable[object]) -> None:
        """Keeps the paths of the plug-ins whose layers have come from other graphs."""
        for source in sources:
            graph = source.body if isinstance(source, Subgraph) else source
            for path in graph._plugins if isinstance(graph, Graph) else ():
                if path not in self._plugins and self._core.has_plugins([path]):
                    self._plugins.append(path)

    def _node(self, node: Node | str) -> _core.Node:
        if not isinstance(node, Node | str):
            raise TypeError(f"expected a Node or its name, got {type(node).__name__}")
        return self._core.node(node) if isinstance(node, str) else node._core

    def _value(self, value: Value | str) -> _core.Value:
        if not isinstance(value, Value | str):
            raise TypeError(f"expected a Value or its name, got {type(value).__name__}")
        return self._core.value(value) if isinstance(value, str) else value._core

    def _output_name(self, value: Value) -> str:
        core = self._value(value)
        outputs = zip(self.output_names, self._core.sink().inputs(), strict=True)
        names = [name for name, each in outputs if each == core]
        if not names:
            raise ConvertError(f"{value!r} is not an output of this graph")
        if len(names) > 1:
            raise ConvertError(f"{value!r} is the outputs {names}; give the name of one")
        return names[0]

    @contextmanager
    def _operands(self, op: str, inputs: Sequence[Any]) -> Iterator[list[_core.Value | None]]:
        """Makes constants of numbers and arrays, and removes them again if the edit fails."""
        is_one_list = len(inputs) == 1 and isinstance(inputs[0], list | tuple)
        if is_one_list and any(isinstance(each, Value) for each in inputs[0]):
            inputs = inputs[0]
        inputs = [self.value(each) if isinstance(each, str) else each for each in inputs]
        cores: list[_core.Value | None] = []
        made = []
        try:
            for index, given in enumerate(inputs):
                check_operand(op, index, given)
                if given is None or isinstance(given, Value):
                    cores.append(None if given is None else given._core)
                    continue
                array = as_array(given, element_for(op, inputs, index), f"{op} input {index}")
                made.append(self._core.add_constant(array, ""))
                cores.append(made[-1])
            yield cores
        except BaseException:
            for constant in made:
                if not constant.uses():
                    self._core.remove_node(constant.node())
            raise


def _tensor_type(dtype: DTypeLike, shape: Axes) -> tuple[Array, list[int | str]]:
    """As the extension takes it: an empty array for the element type, and -1 for any size."""
    if isinstance(shape, str) or not isinstance(shape, Iterable):
        raise TypeError(f'shape: expected a list such as ["batch", 4], got {shape!r}')
    like = np.empty(0, dtype_of(dtype) if isinstance(dtype, str) else dtype)
    return like, [
        x if isinstance(x, str) else -1 if x is None else operator.index(x) for x in shape
    ]


def _attribute(name: str, value: Any) -> tuple[str, Any]:
    return as_attribute(name, Subgraph(value) if isinstance(value, Graph) else value)
