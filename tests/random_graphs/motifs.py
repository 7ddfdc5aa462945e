"""What random graphs are made of: each motif adds a few nodes to a draft `g`, starting from `x`.

Those that a pass looks for are sometimes spoiled in one detail, so that they only nearly match.
Every function is continuous and has a modest slope, so rounding errors stay small.
"""

import math

import numpy as np
from drafting import ONE, fixed, is_static, need, product

SPOILED = 0.15
END = 2**63 - 1
CHANNELS = (1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 24, 33)
MOTIFS = []


def motif(weight):
    def register(function):
        MOTIFS.extend([function] * weight)
        return function

    return register


def nearly(g, right, wrong):
    return wrong if g.chance(SPOILED) else right


def divisor(g, number):
    return g.pick(*(d for d in range(1, number + 1) if number % d == 0))


# ---- Element-wise ----


@motif(3)
def activation(g, x):
    if g.chance(0.15):
        return g.map("Clip", x, -0.5, g.pick(0.25, 6.0))
    names = "Relu Relu Tanh Sigmoid LeakyRelu HardSwish HardSigmoid Elu Abs Neg Softplus Erf"
    return g.map(g.pick(*names.split()), x)


@motif(2)
def with_number(g, x):
    if g.chance(0.1):
        return g.map("Pow", g.map("Tanh", x), g.pick(1.0, 2.0, 3.0))
    op = g.pick("Add", "Sub", "Mul", "Div", "Max", "Min")
    number = np.full([1] * g.pick(0, 0, 1, x.rank + 1), g.pick(1.0, 0.5, -0.75, 2.0))
    return g.map(op, number, x) if op == "Sub" and g.chance(0.5) else g.map(op, x, number)


@motif(4)
def with_constant(g, x):
    """A scale or shift along the channels, along the last axis, or along any axes."""
    axes = g.pick({1}, {x.rank - 1}, {axis for axis in range(x.rank) if g.chance(0.5)})
    sizes = [e[0] if axis in axes and is_static(e) else 1 for axis, e in enumerate(x.shape)]
    sizes = [
        nearly(g, size, 2) if e == ONE else size for size, e in zip(sizes, x.shape, strict=True)
    ]
    while sizes[:1] == [1] and g.chance(0.7):
        sizes.pop(0)
    op = g.pick("Add", "Add", "Mul", "Mul", "Sub", "Div")
    return g.map(op, x, g.uniform(sizes, 0.5, 2) if op == "Div" else g.weights(sizes))


@motif(4)
def with_tensor(g, x):
    others = [y for y in g.tensors if y.shape == x.shape and y != x]
    if not others or g.chance(0.2):
        others = [g.input([nearly(g, extent, ONE) for extent in x.shape])]
    return g.map(g.pick("Add", "Add", "Add", "Sub", "Mul", "Max"), x, g.pick(*others))


@motif(1)
def where(g, x):
    negative = g.map("Less", x, 0.0, is_float=False)
    return g.map("Where", negative, g.map("Mul", x, 0.3), x)


@motif(1)
def batch_norm(g, x):
    sizes = [x.size(1)]
    parameters = [g.weights(sizes) for _ in range(3)] + [g.uniform(sizes, 0.5, 2)]
    return g.op("BatchNormalization", [x, *parameters], x.shape)


@motif(2)
def spelled_activation(g, x):
    kind = g.pick("silu", "gelu", "hard swish")
    if kind == "silu":
        return g.map("Mul", x, g.map("Sigmoid", nearly(g, x, g.map("Add", x, 0.5))))
    if kind == "gelu":
        erf = g.map("Erf", g.map("Div", x, nearly(g, math.sqrt(2), 1.5)))
        return g.map("Mul", g.map("Mul", x, g.map("Add", erf, 1.0)), nearly(g, 0.5, 0.6))
    gate = g.map("Clip", g.map("Add", x, 3.0), nearly(g, 0.0, 2.5), 6.0)
    return g.map("Div", g.map("Mul", x, gate) if g.chance(0.7) else gate, nearly(g, 6.0, 5.0))


# ---- Views ----


@motif(3)
def transpose(g, x):
    need(x.rank > 1)
    return g.transpose(x, g.rng.sample(range(x.rank), x.rank))


@motif(4)
def reshape(g, x):
    shape = list(x.shape)
    for _ in range(g.pick(1, 1, 2)):
        at, kind = g.rng.randrange(len(shape) + 1), g.pick("merge", "merge", "split", "unit")
        if kind == "merge":
            end = at + g.pick(2, 2, 3)
            shape[at:end] = [product(shape[at:end])]
        elif kind == "split" and at < len(shape):
            factor = divisor(g, math.gcd(*shape[at]))
            pair = [fixed(factor), tuple(size // factor for size in shape[at])]
            shape[at : at + 1] = g.rng.sample(pair, 2)
        elif ONE in shape:
            shape.remove(ONE)
        else:
            shape.insert(at, ONE)
    return g.reshape(x, shape)


@motif(2)
def slice_(g, x):
    ranges = [(1, END, 1), (0, -1, 1), (0, END, 2), (1, 3, 1), (-2, END, 1), (-1, -END, -1)]
    return g.slice(x, g.axis(x), *g.pick(*ranges, (-2, 0, -2)))


@motif(1)
def expand(g, x):
    shape = [fixed(g.pick(2, 3)) if extent == ONE else extent for extent in x.shape]
    sizes = [new[0] if old == ONE else 1 for old, new in zip(x.shape, shape, strict=True)]
    return g.op("Expand", [x, np.array(sizes, np.int64)], shape)


@motif(4)
def concat(g, x):
    axis = g.axis(x)
    across = x.resized(axis, ONE)
    fitting = [y for y in g.tensors if y.rank == x.rank and y.resized(axis, ONE) == across]
    need(fitting)
    parts = [x] + [
        g.pick(*fitting) if g.chance(0.5) else activation(g, g.pick(*fitting))
        for _ in range(g.pick(1, 1, 2))
    ]
    return g.concat(g.rng.sample(parts, len(parts)), axis)


@motif(3)
def split(g, x):
    axis = g.axis(x)
    size = x.size(axis)
    need(size > 1)
    cuts = [0, *sorted(g.rng.sample(range(1, size), min(size - 1, g.pick(1, 2)))), size]
    parts = g.split(x, axis, np.diff(cuts).tolist())
    if g.chance(0.4):
        return g.pick(*parts)
    parts = [activation(g, part) if g.chance(0.3) else part for part in parts]
    return g.concat(nearly(g, parts, parts[::-1]), axis)


def padded(g, x, axes):
    need(x.rank > 0)
    before, after = ([g.pick(0, 1, 2) * (axis in axes) for axis in range(x.rank)] for _ in "ab")
    shape = [
        tuple(size + b + a for size in e) for e, b, a in zip(x.shape, before, after, strict=True)
    ]
    return g.op("Pad", [x, before + after, nearly(g, 0.0, 0.5)], shape)


@motif(1)
def pad(g, x):
    return padded(g, x, {g.axis(x), g.axis(x)})


@motif(1)
def gather(g, x):
    axis = g.axis(x)
    size = min(x.shape[axis])
    indices = [g.rng.randrange(-size, size) for _ in range(g.pick(1, 2, 3))]
    return g.op("Gather", [x, indices], x.resized(axis, fixed(len(indices))), axis=axis)


# ---- Layers ----


def window(g, x, dilates):
    """The attributes of a random window over x, and the extents that it gives."""
    need(x.rank >= 3)
    axes = range(x.rank - 2)
    taps = g.pick([1 for _ in axes], [3 for _ in axes], [g.pick(1, 2, 3) for _ in axes])
    strides = [g.pick(1, 1, 1, 2) for _ in axes]
    dilations = [g.pick(1, 1, 1, 2) if dilates else 1 for _ in axes]
    pads = g.pick([0 for _ in taps], [k // 2 for k in taps]) * 2
    pads = nearly(g, pads, [g.rng.randrange(k) for k in taps * 2])
    extents = []
    for i in axes:
        room = pads[i] + pads[i + len(axes)] - (taps[i] - 1) * dilations[i] - 1
        need(min(x.shape[2 + i]) + room >= 0)
        extents.append(tuple((size + room) // strides[i] + 1 for size in x.shape[2 + i]))
    attributes = {"kernel_shape": taps, "strides": strides, "pads": pads}
    return attributes | ({"dilations": dilations} if dilates else {}), extents


def convolved(g, x, outputs, groups, attributes, extents):
    filters = [x.size(1) // groups, *attributes["kernel_shape"]]
    inputs = [x, g.weights([outputs, *filters], math.prod(filters))]
    inputs += [g.weights([outputs])] if g.chance(0.6) else []
    return g.op("Conv", inputs, [x.shape[0], fixed(outputs), *extents], group=groups, **attributes)


def finished(g, y):
    """What usually follows a layer, at times behind a view."""
    for step in (transpose, reshape):
        y = step(g, y) if g.chance(0.12) else y
    for step in (with_constant, with_tensor, activation):
        y = step(g, y) if g.chance(0.3) else y
    return y


@motif(8)
def conv(g, x):
    channels = x.size(1)
    need(channels <= max(CHANNELS))
    if g.chance(0.2):
        x = padded(g, x, range(2, x.rank))
    groups = g.pick(1, 1, 1, channels, divisor(g, channels))
    outputs = g.pick(*CHANNELS) if groups == 1 else groups * g.pick(1, 1, 2, 3)
    return finished(g, convolved(g, x, outputs, groups, *window(g, x, dilates=True)))


@motif(1)
def conv_and_group_norm(g, x):
    need(x.size(1) <= max(CHANNELS))
    channels = g.pick(*CHANNELS)
    y = convolved(g, x, channels, 1, *window(g, x, dilates=True))
    groups = g.pick(channels, divisor(g, channels))
    inputs = [y, g.weights([groups]), g.weights([groups])]
    if groups == channels:
        return g.op("InstanceNormalization", inputs, y.shape, epsilon=0.1)
    return g.op("GroupNormalization", inputs, y.shape, epsilon=0.1, num_groups=groups)


@motif(2)
def conv_for_each_part(g, x):
    count = divisor(g, x.size(1))
    need(1 < count <= 5)
    shared, outputs = window(g, x, dilates=True), g.pick(1, 1, 2)
    parts = g.split(x, 1, [x.size(1) // count] * count)
    parts = [convolved(g, part, outputs, 1, *shared) for part in nearly(g, parts, parts[::-1])]
    if g.chance(0.3):
        parts = [g.map(nearly(g, "Relu", "Tanh"), part) for part in parts]
    return finished(g, g.concat(parts, 1))


@motif(2)
def pool(g, x):
    if g.chance(0.3):
        x = padded(g, x, range(2, x.rank))
    attributes, extents = window(g, x, dilates=False)
    op = g.pick("MaxPool", "AveragePool")
    if op == "AveragePool":
        attributes["count_include_pad"] = g.pick(0, 1)
    return g.op(op, [x], [*x.shape[:2], *extents], **attributes)


@motif(1)
def wide_max_pool(g, x):
    need(x.rank >= 3)
    taps = [g.pick(5, 7, 9) if x.rank > 3 else g.pick(21, 25) for _ in x.shape[2:]]
    pads = [k // 2 for k in taps] * 2
    return g.op("MaxPool", [x], x.shape, kernel_shape=taps, pads=pads)


@motif(5)
def dense(g, x):
    k, n = x.size(-1), g.pick(*CHANNELS)
    shape = x.resized(-1, fixed(n))
    if x.rank == 2 and g.chance(0.5):
        return finished(g, g.op("Gemm", [x, g.weights([n, k], k), g.weights([n])], shape, transB=1))
    return finished(g, g.op("MatMul", [x, g.weights([k, n], k)], shape))


@motif(1)
def classifier(g, x):
    y = conv(g, x)
    return dense(g, g.reshape(y, [*y.shape[:1], product(y.shape[1:])]))


@motif(2)
def attention(g, x):
    need(x.rank >= 2)
    k, n = x.size(-1), g.pick(3, 8, 16)
    query, key, value = (
        g.op("MatMul", [x, g.weights([k, n], k)], x.resized(-1, fixed(n))) for _ in range(3)
    )
    key = g.transpose(key, [*range(x.rank - 2), x.rank - 1, x.rank - 2])
    scores = g.map("Div", g.op("MatMul", [query, key], x.resized(-1, x.shape[-2])), float(n))
    shares = g.op("Softmax", [scores], scores.shape, axis=nearly(g, -1, -2))
    return g.op("MatMul", [shares, value], value.shape)


@motif(1)
def grouped_attention(g, x):
    """Each head of x gives keys and values to several heads of queries."""
    need(x.rank == 4)
    batch, groups, keys, size = x.shape[0], x.size(1), x.shape[2], fixed(x.size(3))
    times, axis = g.pick(2, 3), nearly(g, 2, 1)
    heads = fixed(groups * times)

    def repeated(y):
        y = g.op("Unsqueeze", [y, [axis]], (*y.shape[:axis], ONE, *y.shape[axis:]))
        factors = [times if at == axis else 1 for at in range(5)]
        y = g.op("Expand", [y, factors], y.resized(axis, fixed(times)))
        return g.reshape(y, [batch, heads, keys, size])

    query = g.input([batch, heads, g.pick(ONE, keys), size])
    key = g.transpose(repeated(g.map("Tanh", x)), [0, 1, 3, 2])
    scores = g.op("MatMul", [query, key], query.resized(3, keys))
    if g.chance(0.5):
        scores = g.map("Add", scores, g.input([g.pick(ONE, heads), ONE, keys]))
    shares = g.op("Softmax", [scores], scores.shape, axis=-1)
    return g.op("MatMul", [shares, repeated(x)], query.shape)


@motif(1)
def one_hot_product(g, x):
    k, n = g.pick(2, 3, 5), g.pick(*CHANNELS)
    indices = g.input([*x.shape[:2], ONE], integers=(-1, k + 1))
    equal = g.map("Equal", indices, np.arange(k) + nearly(g, 0, 1), is_float=False)
    one_hot = g.map("Cast", equal, to=1)
    y = g.op("MatMul", [one_hot, g.weights([k, n])], one_hot.resized(-1, fixed(n)))
    return activation(g, y)


@motif(1)
def channel_shuffle(g, x):
    channels = x.size(1)
    groups = divisor(g, channels)
    y = g.reshape(x, [x.shape[0], fixed(groups), fixed(channels // groups), *x.shape[2:]])
    return g.reshape(g.transpose(y, [0, 2, 1, *range(3, y.rank)]), x.shape)


def pointwise(g, x, outputs):
    need(x.rank >= 3 and x.size(1) <= max(CHANNELS))
    return convolved(g, x, outputs, 1, {"kernel_shape": [1] * (x.rank - 2)}, x.shape[2:])


def depthwise(g, x):
    return convolved(g, x, x.size(1), x.size(1), *window(g, x, dilates=True))


@motif(1)
def inverted_residual(g, x):
    y = finished(g, depthwise(g, activation(g, pointwise(g, x, g.pick(*CHANNELS)))))
    need(y.rank >= 3)
    gate = g.map(
        "Sigmoid", g.reduce("ReduceMean", y, list(range(nearly(g, 2, y.rank - 1), y.rank)))
    )
    return finished(g, pointwise(g, g.map("Mul", y, gate), g.pick(1, 2, 3)))


@motif(1)
def shuffle_units(g, x):
    need(x.rank >= 3 and x.size(1) > 1)
    for _ in range(g.pick(1, 2, 3)):
        kept = g.rng.randrange(1, x.size(1))
        left, right = g.split(x, 1, [kept, x.size(1) - kept])
        right = activation(g, pointwise(g, right, right.size(1)))
        x = channel_shuffle(g, g.concat([left, right], 1))
    return conv(g, depthwise(g, x) if g.chance(0.5) else x)


@motif(1)
def depth_to_space(g, x):
    need(x.rank == 4)
    channels = g.pick(1, 2, 3)
    y = convolved(g, x, 4 * channels, 1, *window(g, x, dilates=True))
    shape = [y.shape[0], fixed(channels), *(product([extent, fixed(2)]) for extent in y.shape[2:])]
    return finished(g, g.op("DepthToSpace", [y], shape, blocksize=2, mode=g.pick("DCR", "CRD")))


@motif(2)
def branches(g, x):
    """Layers that can write straight into their Concat, and whose results are also read alone."""
    channels = x.size(1)
    need(x.rank >= 3 and channels <= max(CHANNELS))
    pointwise = {"kernel_shape": [1] * (x.rank - 2)}
    parts = [convolved(g, x, channels, 1, pointwise, x.shape[2:])]
    for _ in range(g.pick(1, 2)):
        source = g.pick(*parts)
        parts.append(convolved(g, source, channels, g.pick(1, channels), pointwise, x.shape[2:]))
    reader = g.pick(reshape, slice_, transpose, pool, reduce)
    g.ends.append(activation(g, reader(g, g.pick(*parts))))
    return g.concat(parts, g.pick(1, g.axis(x)))


# ---- Statistics ----


def statistic(g, op, x, axes):
    """A reduction that broadcasts against x, in one of two spellings."""
    if g.chance(0.7):
        return g.reduce(op, x, axes)
    shape = [ONE if axis in axes else extent for axis, extent in enumerate(x.shape)]
    return g.op("Unsqueeze", [g.reduce(op, x, axes, keep=False), axes], shape)


@motif(2)
def reduce(g, x):
    axes = sorted({g.axis(x), g.axis(x)})
    return g.reduce(g.pick("ReduceMean", "ReduceMax", "ReduceMin"), x, axes, g.chance(0.6))


@motif(2)
def softmax(g, x):
    axis = g.axis(x)
    if g.chance(0.4):
        return g.op(g.pick("Softmax", "LogSoftmax"), [x], x.shape, axis=axis)
    powers = g.map("Exp", g.map("Sub", x, statistic(g, "ReduceMax", x, [axis])))
    return g.map("Div", powers, statistic(g, "ReduceSum", powers, [nearly(g, axis, g.axis(x))]))


@motif(3)
def norm(g, x):
    last = list(range(x.rank))
    axes = g.pick(last[-1:], last[-1:], last[-2:], [g.axis(x)])
    kind = g.pick("rms", "centred", "moments")
    mean = None if kind == "rms" else statistic(g, "ReduceMean", x, axes)
    centred = g.map("Sub", x, mean) if mean else x
    square = g.map("Pow", x if kind == "moments" else centred, 2.0)
    variance = statistic(g, "ReduceMean", square, nearly(g, axes, [g.axis(x)]))
    if kind == "moments":
        variance = g.map("Max", g.map("Sub", variance, g.map("Mul", mean, mean)), 0.0)
    deviation = g.map("Sqrt", g.map("Add", variance, 0.25))
    top = nearly(g, centred, x)
    y = (
        g.map("Div", top, deviation)
        if g.chance(0.5)
        else g.map("Mul", top, g.map("Reciprocal", deviation))
    )
    for op in ("Mul", "Add"):
        if is_static(x.shape[-1]) and g.chance(0.6):
            y = g.map(op, y, g.weights([x.size(-1)]))
    return y


# For graphs that test the choice of layouts and the elision of copies above all.
MOVEMENTS = [transpose, reshape, slice_, expand, concat, concat, split, pad, channel_shuffle]
MOVEMENTS += [branches, activation, activation, with_tensor, conv, dense, softmax]
