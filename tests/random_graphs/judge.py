"""Evaluates an ONNX graph on intervals, to judge each output element against the promise.

A tensor has two sets of bounds (see bounds.py). Outputs get the lenient ones, which leave room for
rewrites. A discontinuous operator reads the strict ones, and so do all that lead to it: where its
operand is exact when spelt out, its result has no choice. Only where rounding may honestly flip it
is either side allowed.
"""

import math
from dataclasses import dataclass

import bounds as b
import numpy as np
from bounds import Bounds, exactly
from numpy.lib.stride_tricks import sliding_window_view
from onnx import TensorProto, helper, numpy_helper

COMPARISONS = {"Less", "LessOrEqual", "Greater", "Equal", "IsInf", "IsNaN"}
DISCONTINUOUS = COMPARISONS | {"Floor", "Ceil", "Round", "Sign", "Cast"}
LAYERS = {"Conv", "ConvTranspose", "MatMul", "Gemm"}
# An element counts as judged if its bounds are within this share of it, or of one.
JUDGED_WIDTH = 0.01
# Functions that level off err by this much beside their relative error.
PLATEAU_ERROR = 4 * b.UNIT_ROUNDOFF

RULES = {}


@dataclass
class Call:
    """What a rule is given beside the bounds of the node's inputs."""

    attributes: dict
    strict: bool

    def __call__(self, name, default=None):
        return self.attributes.get(name, default)


def rule(function):
    """Registers a rule for the operator whose name it has, in snake case."""
    RULES[function.__name__.title().replace("_", "")] = function
    return function


def integers(x):
    return [int(number) for number in x.low.ravel()]


# ---- Element-wise ----


def arithmetic(function):
    return lambda call, *inputs: function(*inputs, call.strict)


def plain(function):
    return lambda call, *inputs: function(*inputs)


def smooth(function, error=0.0):
    """An increasing function that is approximated."""
    return lambda call, x: b.rounded(b.widened(b.increasing(function, x), error))


def stepped(function):
    return lambda call, x: b.increasing(function, x)


def clip(x, low, high):
    return b.extreme(np.minimum, b.extreme(np.maximum, x, low), high)


def hard_sigmoid(x, slope):
    line = b.add(b.multiply(x, exactly(slope)), exactly(0.5))
    return clip(line, exactly(0), exactly(1))


RULES |= {
    "Add": arithmetic(b.add),
    "Sub": arithmetic(b.subtract),
    "Mul": arithmetic(b.multiply),
    "Div": arithmetic(b.divide),
    "Sqrt": arithmetic(b.square_root),
    "Reciprocal": lambda call, x: b.divide(exactly(1), x, call.strict),
    "Neg": plain(b.negative),
    "Abs": plain(b.absolute),
    "Max": plain(lambda x, y: b.extreme(np.maximum, x, y)),
    "Min": plain(lambda x, y: b.extreme(np.minimum, x, y)),
    "Clip": plain(clip),
    "Relu": stepped(lambda x: np.maximum(x, 0)),
    "LeakyRelu": smooth(lambda x: np.where(x < 0, x * np.float32(0.01), x)),
    "HardSigmoid": plain(lambda x: hard_sigmoid(x, 0.2)),
    "HardSwish": plain(lambda x: b.multiply(x, hard_sigmoid(x, 1 / 6))),
    "Exp": smooth(np.exp),
    "Atan": smooth(np.arctan),
    "Tanh": smooth(np.tanh, PLATEAU_ERROR),
    "Erf": smooth(np.vectorize(math.erf, otypes=[float]), PLATEAU_ERROR),
    "Sigmoid": smooth(lambda x: 1 / (1 + np.exp(-x)), PLATEAU_ERROR),
    "Softplus": smooth(lambda x: np.logaddexp(x, 0), PLATEAU_ERROR),
    "Elu": smooth(lambda x: np.where(x < 0, np.expm1(x), x), PLATEAU_ERROR),
    "Log": plain(lambda x: b.rounded(b.of_non_negative(np.log, x))),
    "Floor": stepped(np.floor),
    "Ceil": stepped(np.ceil),
    "Round": stepped(np.rint),
    "Sign": stepped(np.sign),
    "Less": plain(lambda x, y: b.compare(np.less, x, y)),
    "LessOrEqual": plain(lambda x, y: b.compare(np.less_equal, x, y)),
    "Greater": plain(lambda x, y: b.compare(np.less, y, x)),
    "Equal": plain(b.equal),
    "IsNaN": plain(lambda x: b.truth(np.isnan(x.low), x.nan)),
    "IsInf": plain(lambda x: b.equal(b.absolute(x), exactly(np.inf))),
    "Where": plain(b.select),
}


@rule
def pow_(call, x, exponent):
    power = exponent.low.item()
    if power == 0.5:  # unlike a square root, it takes -inf to inf
        root = b.rounded(b.of_non_negative(np.sqrt, x))
        root = b.unknown_where(x.low == -np.inf, root)
        return b.choose((x.high == -np.inf) & ~x.nan, exactly(np.inf), root)
    return b.rounded(b.increasing(lambda end: end**power, b.absolute(x) if power == 2 else x))


@rule
def cast(call, x):
    dtype = helper.tensor_dtype_to_np_dtype(call("to"))
    if call("to") == TensorProto.BOOL:
        is_zero = b.equal(x, exactly(0))
        return b.truth(is_zero.high == 0, is_zero.low == 0)
    if dtype.kind == "f":
        return b.increasing(lambda end: end.astype(dtype).astype(np.float64), x)
    y, limits = b.increasing(np.trunc, x), np.iinfo(dtype)
    is_defined = ~x.nan & (y.low >= limits.min) & (y.high <= limits.max)
    return b.choose(is_defined, y, Bounds(limits.min - 1.0, limits.max + 1.0, np.False_))


@rule
def quantize_linear(call, x, scale, zero):
    """The scales are powers of two. ONNX does not say which code a NaN gets."""
    limits = np.iinfo(call("zero_type"))
    codes = b.increasing(lambda end: np.rint(end / scale.low) + zero.low, b.unknown_where(x.nan, x))
    return clip(codes._replace(nan=np.zeros_like(x.nan)), exactly(limits.min), exactly(limits.max))


@rule
def dequantize_linear(call, x, scale, zero):
    if scale.shape:
        rank = len(x.shape) - call("axis") + 1
        scale, zero = along_channels(scale, rank), along_channels(zero, rank)
    return b.increasing(lambda end: (end - zero.low) * scale.low, x)


# ---- Moving elements ----


@rule
def shape(call, x):
    return exactly(x.shape[call("start") : call("end")])


@rule
def reshape(call, x, target):
    sizes = [size or x.shape[axis] for axis, size in enumerate(integers(target))]
    return x.moved(lambda array: array.reshape(sizes))


@rule
def unsqueeze(call, x, axes):
    return x.moved(lambda array: np.expand_dims(array, tuple(integers(axes))))


@rule
def transpose(call, x):
    return x.moved(lambda array: array.transpose(call("perm")))


@rule
def expand(call, x, sizes):
    return x.moved(lambda a: np.broadcast_to(a, np.broadcast_shapes(a.shape, integers(sizes))))


@rule
def gather(call, x, indices):
    return x.moved(lambda array: array.take(integers(indices), call("axis")))


@rule
def slice_(call, x, *limits):
    start, stop, axis, step = (integers(limit)[0] for limit in limits)
    return x.moved(lambda array: array.take(range(x.shape[axis])[start:stop:step], axis))


@rule
def split(call, x, sizes):
    parts = x.moved(lambda array: np.split(array, np.cumsum(integers(sizes))[:-1], call("axis")))
    return [Bounds(*part) for part in zip(*parts, strict=True)]


@rule
def concat(call, *parts):
    return Bounds(*(np.concatenate(each, call("axis")) for each in zip(*parts, strict=True)))


def padded(array, pads, fill=0):
    """`pads` are ONNX's, for the last axes."""
    count = len(pads) // 2
    lead = array.ndim - count
    sizes = [size + pads[i] + pads[count + i] for i, size in enumerate(array.shape[lead:])]
    result = np.full([*array.shape[:lead], *sizes], fill, array.dtype)
    inside = [slice(pads[i], sizes[i] - pads[count + i]) for i in range(count)]
    result[(..., *inside)] = array
    return result


@rule
def pad(call, x, pads, fill):
    return Bounds(*(padded(a, integers(pads), value) for a, value in zip(x, fill, strict=True)))


@rule
def depth_to_space(call, x):
    n, _, h, w = x.shape
    sizes, order = (2, 2, -1), (0, 3, 4, 1, 5, 2)
    if call("mode") == b"CRD":
        sizes, order = (-1, 2, 2), (0, 1, 4, 2, 5, 3)
    return x.moved(
        lambda array: array.reshape(n, *sizes, h, w).transpose(order).reshape(n, -1, 2 * h, 2 * w)
    )


# ---- Statistics ----


def reduction(function):
    def reduce(call, x, axes):
        axes = tuple(integers(axes))
        y = function(x, axes, call.strict)
        return y if call("keepdims") else y.moved(lambda array: array.squeeze(axes))

    return reduce


RULES |= {
    "ReduceSum": reduction(b.total),
    "ReduceMean": reduction(b.mean),
    "ReduceMax": reduction(lambda x, axes, _: b.largest(x, axes)),
    "ReduceMin": reduction(lambda x, axes, _: b.negative(b.largest(b.negative(x), axes))),
    "LogSoftmax": lambda call, x: b.log_softmax(x, call("axis")),
    "Softmax": lambda call, x: b.rounded(b.increasing(np.exp, b.log_softmax(x, call("axis")))),
}


def along_channels(vector, rank):
    return vector.moved(lambda array: array.reshape(-1, *[1] * (rank - 2)))


def normalised(call, centred, variance, scale, bias):
    deviation = b.square_root(b.add(variance, exactly(call("epsilon", 1e-5))))
    return b.add(b.multiply(b.divide(centred, deviation), scale), bias)


@rule
def batch_normalization(call, x, *vectors):
    scale, bias, mean, variance = (along_channels(vector, len(x.shape)) for vector in vectors)
    return normalised(call, b.subtract(x, mean), variance, scale, bias)


@rule
def layer_normalization(call, x, scale, bias):
    centred = b.subtract(x, b.mean(x, (-1,)))
    return normalised(call, centred, b.mean(b.square(centred), (-1,)), scale, bias)


@rule
def group_normalization(call, x, scale, bias):
    groups = x.moved(lambda array: array.reshape(x.shape[0], scale.low.size, -1))
    y = layer_normalization(call, groups, along_channels(scale, 3), along_channels(bias, 3))
    return y.moved(lambda array: array.reshape(x.shape))


RULES["InstanceNormalization"] = group_normalization

# ---- Windows and layers ----


def windows(call, array, fill=0):
    """[n, c, spatial...] as [n, c, windows..., taps...]."""
    taps = call("kernel_shape")
    ones = [1] * len(taps)
    strides, dilations = call("strides", ones), call("dilations", ones)
    spans = [(k - 1) * d + 1 for k, d in zip(taps, dilations, strict=True)]
    array = padded(array, call("pads", [0, 0] * len(taps)), fill)
    view = sliding_window_view(array, spans, tuple(range(2, array.ndim)))
    return view[(..., *(slice(None, None, step) for step in (*strides, *dilations)))]


def pooled(call, x, fill, function):
    unfolded = Bounds(*(windows(call, a, value) for a, value in zip(x, exactly(fill), strict=True)))
    taps = tuple(range(len(x.shape), len(unfolded.shape)))
    return function(unfolded, taps).moved(lambda array: array.squeeze(taps))


@rule
def max_pool(call, x):
    return pooled(call, x, -np.inf, b.largest)


@rule
def average_pool(call, x):
    counted = windows(call, np.ones((1, 1, *x.shape[2:])), call("count_include_pad"))

    def average(unfolded, taps):
        return b.total(unfolded, taps, call.strict, counted.sum(taps, keepdims=True))

    return pooled(call, x, 0, average)


@rule
def conv(call, x, w, bias=None):
    n, groups, rank = x.shape[0], call("group", 1), len(x.shape)
    extents = windows(call, x.nan[:1, :1]).shape[2:rank]

    def rows(array):
        """[n, group, window, channel x taps]"""
        view = windows(call, array)
        view = view.reshape(n, groups, -1, *view.shape[2:])
        return np.moveaxis(view, 2, rank).reshape(n, groups, math.prod(extents), -1)

    matrices = w.moved(lambda a: a.reshape(groups, len(a) // groups, -1).swapaxes(1, 2))
    bias = bias and bias.moved(lambda array: array.reshape(groups, 1, -1))
    y = b.layer(x, matrices, bias, call.strict, rows)
    return y.moved(lambda array: array.swapaxes(2, 3).reshape(n, -1, *extents))


@rule
def conv_transpose(call, x, w, bias=None):
    """As a convolution, with flipped filters, of x with zeros between its pixels."""
    strides, taps = call("strides"), call("kernel_shape")

    def dilated(array):
        sizes = [(size - 1) * step + 1 for size, step in zip(x.shape[2:], strides, strict=True)]
        result = np.zeros([*x.shape[:2], *sizes], array.dtype)
        result[(..., *(slice(None, None, step) for step in strides))] = array
        return result

    pads = [k - 1 - cropped for k, cropped in zip(taps * 2, call("pads"), strict=True)]
    flipped = w.moved(lambda array: np.flip(array.swapaxes(0, 1), tuple(range(2, array.ndim))))
    direct = Call({"kernel_shape": taps, "pads": pads}, call.strict)
    return conv(direct, x.moved(dilated), flipped, bias)


@rule
def mat_mul(call, x, w):
    if len(x.shape) > 1:
        return b.layer(x, w, None, call.strict)
    return mat_mul(call, x.moved(lambda array: array[None]), w).moved(lambda array: array[0])


@rule
def mat_mul_integer(call, x, w, x_zero, w_zero):
    x, w = b.subtract(x, x_zero, strict=True), b.subtract(w, w_zero, strict=True)
    return mat_mul(Call({}, strict=True), x, w)


@rule
def gemm(call, x, w, bias=None):
    w = b.multiply(w, exactly(call("alpha", 1)), strict=True)
    return b.layer(x, w.moved(np.transpose) if call("transB") else w, bias, call.strict)


# ---- Graphs ----


class Judge:
    def __init__(self, graph):
        self.outputs = [output.name for output in graph.output]
        self.makers = {name: node for node in graph.node for name in node.output}
        self.constants = {tensor.name: tensor for tensor in graph.initializer}
        self.after_layers = set()  # the tensors that depend on a layer
        for node in graph.node:
            if node.op_type in LAYERS or self.after_layers.intersection(node.input):
                self.after_layers.update(node.output)
        self.halves = set()  # the tensors of float16
        for node in graph.node:
            if node.op_type == "Cast":
                is_half = node.attribute[0].i == TensorProto.FLOAT16
            else:
                is_half = node.op_type not in COMPARISONS and self.halves.intersection(node.input)
            self.halves.update(node.output if is_half else [])

    def promised(self, feed):
        """The bounds of each output."""
        known = {}

        def bounds_of(name, strict):
            if name in feed or name in self.constants:
                strict = False
            if (name, strict) in known:
                pass
            elif name in feed:
                known[name, strict] = exactly(feed[name])
            elif name in self.constants:
                known[name, strict] = exactly(numpy_helper.to_array(self.constants[name]))
            else:
                node = self.makers[name]
                reads_strictly = strict or node.op_type in DISCONTINUOUS
                inputs = [bounds_of(each, reads_strictly) for each in node.input]
                results = self._apply(node, inputs, strict)
                known.update(zip(((y, strict) for y in node.output), results, strict=True))
            return known[name, strict]

        with np.errstate(all="ignore"):
            return {name: bounds_of(name, False) for name in self.outputs}

    def _apply(self, node, inputs, strict):
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        if node.op_type == "QuantizeLinear":
            attributes["zero_type"] = numpy_helper.to_array(self.constants[node.input[2]]).dtype
        y = RULES[node.op_type](Call(attributes, strict), *inputs)
        if node.output[0] in self.halves:  # which the hard graphs have only before a discontinuity
            y = cast(Call({"to": TensorProto.FLOAT16}, strict), y)
        is_scale = node.op_type in ("Mul", "Div") and self.constants.keys() & set(node.input)
        if is_scale and node.output[0] in self.after_layers:
            y = b.with_flushed_terms(y)
        results = y if isinstance(y, list) else [y]
        return [each.moved(np.asarray) for each in results]


def count_judged(bounds):
    """How many elements are held to one value, or to a narrow range."""
    with np.errstate(invalid="ignore"):
        width = bounds.high - bounds.low
        is_narrow = np.isfinite(width) & (width <= JUDGED_WIDTH * np.maximum(bounds.magnitude, 1))
    return np.count_nonzero(np.isnan(bounds.low) | ((is_narrow | bounds.is_point) & ~bounds.nan))


def assert_within(outputs, promised, context=""):
    __tracebackhide__ = True
    for name, bounds in promised.items():
        actual = outputs[name]
        assert actual.shape == bounds.shape, f"{context} output {name!r}: shape {actual.shape}"
        wrong = np.argwhere(~np.atleast_1d(bounds.allows(actual)))
        if len(wrong):
            at = tuple(wrong[0].tolist())[: actual.ndim]
            raise AssertionError(
                f"{context} output {name!r}: {len(wrong)} of {actual.size} elements break the "
                f"promise; at {list(at)}, {actual[at]:.9g} is not in "
                f"[{bounds.low[at]:.9g}, {bounds.high[at]:.9g}]"
            )
