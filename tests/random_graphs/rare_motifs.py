"""Motifs of com.microsoft's general operators, and of lists whose length is not declared."""

import numpy as np
from drafting import fixed, need
from onnx import TensorProto, helper

MICROSOFT = "com.microsoft"


def open_list(g, values):
    """An input of undeclared length, which has these values in every run."""
    x = g.input([fixed(len(values))], integers=(0, 1))
    g.inputs[-1] = helper.make_tensor_value_info(x.name, TensorProto.INT64, [None])
    for feed in g.feeds:
        feed[x.name] = np.array(values, np.int64)
    return x


def open_pad(g, x):
    need(x.rank > 0)
    pads = [g.pick(0, 0, 1, 2) for _ in range(2 * x.rank)]
    shape = [
        tuple(size + pads[axis] + pads[x.rank + axis] for size in extent)
        for axis, extent in enumerate(x.shape)
    ]
    y = g.op("Pad", [x, open_list(g, pads)], shape, domain=g.pick("", MICROSOFT))
    # To the converter its extents come from data, and later motifs may need them fixed.
    return g.reshape(y, shape)


def open_slice(g, x):
    need(x.rank > 0)
    starts = [g.pick(0, 1) for _ in range(g.rng.randint(1, x.rank))]
    shape = list(x.shape)
    for axis, start in enumerate(starts):
        shape[axis] = tuple(size - start for size in shape[axis])
    y = g.op("Slice", [x, open_list(g, starts), open_list(g, [9999] * len(starts))], shape)
    return g.reshape(y, shape)


def unfold(g, x):
    axis, size, step = g.axis(x), g.pick(1, 2, 3), g.pick(1, 2)
    count = tuple((extent - size) // step + 1 for extent in x.shape[axis])
    shape = [*x.resized(axis, count), fixed(size)]
    return g.op("UnfoldTensor", [x], shape, domain=MICROSOFT, dim=axis, size=size, step=step)


def grid_sample(g, x):
    need(x.rank == 4)
    points = [fixed(g.pick(1, 3)), fixed(g.pick(2, 5))]
    grid = g.input([x.shape[0], *points, fixed(2)])
    return g.op("GridSample", [x, grid], [*x.shape[:2], *points], domain=MICROSOFT)


def distances(g, x):
    need(x.rank == 2)
    count = g.pick(1, 4, 9)
    centres = g.weights([count, x.size(1)])
    y = g.op("CDist", [x, centres], [x.shape[0], fixed(count)], domain=MICROSOFT)
    return g.map("Div", y, float(x.size(1)))


def inverse(g, x):
    """Of the matrices x x' + 1, with x made small, which are far from singular."""
    need(x.rank >= 2)
    size, small = x.size(-2), g.map("Mul", g.map("Tanh", x), 0.3)
    shape = x.resized(-1, fixed(size))
    square = g.op("TransposeMatMul", [small, small], shape, domain=MICROSOFT, transB=1)
    return g.op("Inverse", [g.map("Add", square, np.eye(size))], shape, domain=MICROSOFT)


RARE = [open_pad, open_slice, unfold, grid_sample, distances, inverse]
