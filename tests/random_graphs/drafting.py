"""A random graph under construction, which knows the shape of each of its tensors.

A graph is run at RUNS sizes, so an extent is a tuple of that many numbers. It is static if they
are all the same.
"""

import math
import random
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper, numpy_helper

RUNS = 3
OPSET, IR_VERSION = 18, 8
MOST_ELEMENTS = 6000
MOST_AXES = 5


def fixed(number):
    return (number,) * RUNS


ONE = fixed(1)


def is_static(extent):
    return len(set(extent)) == 1


def each(function, *extents):
    """The extent that is `function` of others in every run."""
    return tuple(map(function, *extents))


def product(extents):
    return each(lambda *sizes: math.prod(sizes), ONE, *extents)


class Unsuitable(Exception):
    """A motif cannot be built on this tensor."""


def need(condition):
    if not condition:
        raise Unsuitable


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple

    @property
    def rank(self):
        return len(self.shape)

    def size(self, axis):
        """The extent of an axis that must be static."""
        need(-self.rank <= axis < self.rank and is_static(self.shape[axis]))
        return self.shape[axis][0]

    def resized(self, axis, extent):
        shape = list(self.shape)
        shape[axis] = extent
        return tuple(shape)


class Draft:
    def __init__(self, rng: random.Random):
        self.rng = rng
        self.values = np.random.default_rng(rng.getrandbits(32))
        self.nodes, self.inputs, self.constants = [], [], []
        self.feeds = [{} for _ in range(RUNS)]
        self.tensors = []  # of float32, which later motifs may read
        self.ends = []  # the results of motifs
        self._weights = {}

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, *choices):
        return self.rng.choice(choices)

    def axis(self, x):
        need(x.rank > 0)
        return self.rng.randrange(x.rank)

    def input(self, shape, integers=None):
        """A new input: of floats, or of int64 in the range `integers`."""
        x = Tensor(f"x{len(self.inputs)}", tuple(shape))
        for run, feed in enumerate(self.feeds):
            sizes = [extent[run] for extent in shape]
            feed[x.name] = np.asarray(
                self.values.integers(*integers, sizes) if integers else self.sample(sizes)
            )
        dims = [extent[0] if is_static(extent) else None for extent in shape]
        element = TensorProto.INT64 if integers else TensorProto.FLOAT
        self.inputs.append(helper.make_tensor_value_info(x.name, element, dims))
        if not integers:
            self.tensors.append(x)
        return x

    def uniform(self, sizes, low=-1, high=1):
        return self.values.uniform(low, high, sizes).astype(np.float32)

    def sample(self, sizes):
        """The values of an input in one run."""
        return self.uniform(sizes)

    def trained(self, sizes, terms):
        """Weights that keep a sum of so many terms near one."""
        return self.uniform(sizes) * 1.5 / math.sqrt(terms)

    def constant(self, value):
        """Python's floats become float32, and its integers int64."""
        array = np.asarray(value)
        if array.dtype.itemsize > 2:
            array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return Tensor(self.constants[-1].name, tuple(map(fixed, array.shape)))

    def weights(self, sizes, terms=1):
        """A constant of `trained` weights. It may be an earlier one."""
        key = (tuple(sizes), terms)
        if key not in self._weights or self.chance(0.6):
            self._weights[key] = self.constant(self.trained(sizes, terms))
        return self._weights[key]

    def node(self, op, inputs, shapes, is_float=True, **attributes):
        """Adds a node with an output of each shape. Inputs that are no Tensors become constants."""
        for shape in shapes:
            need(len(shape) <= MOST_AXES and max(product(shape)) <= MOST_ELEMENTS)
            need(min(product(shape)) > 0)
        names = [(x if isinstance(x, Tensor) else self.constant(x)).name for x in inputs]
        outputs = [Tensor(f"t{len(self.nodes)}_{i}", tuple(s)) for i, s in enumerate(shapes)]
        self.nodes.append(helper.make_node(op, names, [y.name for y in outputs], **attributes))
        if is_float:
            self.tensors += outputs
        return outputs

    def op(self, op, inputs, shape, **attributes):
        return self.node(op, inputs, [shape], **attributes)[0]

    def map(self, op, *inputs, **attributes):
        """An element-wise operator, whose inputs broadcast."""
        inputs = [x if isinstance(x, Tensor) else self.constant(x) for x in inputs]
        shape = []
        for back in range(max(x.rank for x in inputs), 0, -1):
            extents = {x.shape[-back] for x in inputs if back <= x.rank} - {ONE}
            need(len(extents) <= 1)
            shape.append(extents.pop() if extents else ONE)
        if op in ("Add", "Mul", "Max", "Min", "Equal"):
            self.rng.shuffle(inputs)
        return self.op(op, inputs, shape, **attributes)

    def reshape(self, x, shape):
        """A dynamic extent is spelled 0, -1 or as read from x's shape, as exporters do."""
        parts, inferred = [], False
        for axis, extent in enumerate(shape):
            if is_static(extent):
                parts.append([extent[0]])
            elif x.shape[axis : axis + 1] == (extent,) and self.chance(0.5):
                parts.append([0])
            elif extent in x.shape:
                at = x.shape.index(extent)
                parts.append(self.op("Shape", [x], [ONE], is_float=False, start=at, end=at + 1))
            else:
                need(not inferred)
                parts.append([-1])
                inferred = True
        if any(isinstance(part, Tensor) for part in parts):
            target = self.op("Concat", parts, [fixed(len(parts))], is_float=False, axis=0)
        else:
            target = np.array([part[0] for part in parts], np.int64)
        return self.op("Reshape", [x, target], shape)

    def transpose(self, x, order):
        return self.op("Transpose", [x], [x.shape[axis] for axis in order], perm=order)

    def slice(self, x, axis, start, stop, step=1):
        extent = each(lambda size: len(range(size)[start:stop:step]), x.shape[axis])
        # Python and ONNX part ways on a backward slice that starts before the axis.
        need(step > 0 or start >= -min(x.shape[axis]))
        return self.op("Slice", [x, [start], [stop], [axis], [step]], x.resized(axis, extent))

    def split(self, x, axis, sizes):
        shapes = [x.resized(axis, fixed(size)) for size in sizes]
        return self.node("Split", [x, sizes], shapes, axis=axis)

    def concat(self, parts, axis):
        extent = each(lambda *sizes: sum(sizes), *(part.shape[axis] for part in parts))
        return self.op("Concat", parts, parts[0].resized(axis, extent), axis=axis)

    def reduce(self, op, x, axes, keep=True):
        shape = [ONE if axis in axes else extent for axis, extent in enumerate(x.shape)]
        if not keep:
            shape = [extent for axis, extent in enumerate(shape) if axis not in axes]
        return self.op(op, [x, axes], shape, keepdims=int(keep))

    def model(self, outputs):
        results = [helper.make_tensor_value_info(y.name, TensorProto.FLOAT, None) for y in outputs]
        graph = helper.make_graph(self.nodes, "random", self.inputs, results, self.constants)
        others = sorted({node.domain for node in self.nodes} - {""})
        opsets = [helper.make_opsetid("", OPSET), *(helper.make_opsetid(x, 1) for x in others)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
