"""What each kind of step computes, in NumPy.

A function takes the step's table and its reads, and returns what is written. It may ask by keyword
for the values of the `arguments`, for the `writes`, or for the first of those as `y`.
"""

import itertools
import math

import numpy as np
from declarations import declarations
from nnp_functions import apply, cast, from_bytes, to_bytes, widened
from nnp_layouts import (
    integer_positions,
    matrices,
    panel_positions,
    per_column,
    winograd_filter,
    winograd_positions,
)


def _or(operand, default):
    return default if operand is None else operand


# ---- Tensors ----


def map_(op, *reads):
    slots, numbers = dict(enumerate(reads)), declarations()["MapOp"].members
    for each in op.code:
        count = 1 + (numbers[each.op] >= 64) + (numbers[each.op] >= 128)
        operands = [widened(slots[slot]) for slot in (each.x, each.y, each.z)[:count]]
        result = operands[0] if each.op == "Cast" else np.asarray(apply(each, *operands))
        slots[each.result] = cast(result, each.result_type)
    return slots[op.code[-1].result]


def reduce(op, x):
    axes = tuple(axis for axis in range(x.ndim) if op.axes >> axis & 1)
    if op.op.startswith("Arg"):
        find = np.argmax if "Max" in op.op else np.argmin
        if not op.op.endswith("Last"):
            return find(x, *axes, keepdims=True)
        return x.shape[axes[0]] - 1 - find(np.flip(x, axes), *axes, keepdims=True)
    fold = {"Sum": np.sum, "Mean": np.mean, "Product": np.prod, "Max": np.max, "Min": np.min}
    return fold[op.op](widened(x), axes, keepdims=True)


def prefix(op, x):
    fold = np.add if op.op == "Sum" else np.multiply
    running = fold.accumulate(np.insert(widened(x), 0, fold.identity, axis=-1), axis=-1)
    return running[..., :-1] if op.exclusive else running[..., 1:]


def gather(op, data, indices, *, y, arguments):
    if y.dtype == np.float32 != data.dtype:
        return matrices(data, y.shape[1], arguments[0], op.packing, arguments[1:]).T[indices]
    return data[(*np.indices(y.shape), *np.moveaxis(indices, -1, 0))]


def scatter(op, updates, indices, *, y):
    meet = {"Replace": lambda old, new: new, "Add": np.add, "Mul": np.multiply}
    meet |= {"Max": np.maximum, "Min": np.minimum}
    for i in np.ndindex(updates.shape):
        at = (*i, *indices[i])
        y[at] = meet[op.op](y[at], updates[i])
    return ()


def _log_softmax(x):
    shifted = widened(x) - x.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def softmax(op, x):
    return _log_softmax(x) if op.logarithm else np.exp(_log_softmax(x))


def norm(op, x, scale=None, bias=None):
    x = widened(x) - (0 if op.rms else widened(x).mean(-1, keepdims=True))
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + op.epsilon) * _or(scale, 1) + _or(bias, 0)


def mixed(z):
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def random(op, *, y, seed, stream):
    if not hasattr(op, "state"):
        op.state = op.seed + mixed((mixed(seed if op.mixes_player_seed else 0) + stream) % 2**64)

    def top_bits():
        op.state = (op.state + 0x9E3779B97F4A7C15) % 2**64
        return mixed(op.state) >> 41

    return [(top_bits() + 0.5) / 2**23 for _ in y]


# ---- Layers ----


def pack(op, b, *, y):
    packed = np.zeros_like(y)
    packed[..., panel_positions(*b.shape[-2:])] = b
    return packed


def _finish(sums, activation, bias, residual, groups=1):
    bias = 0 if bias is None else per_column(bias, groups, sums.shape[-1] // groups)
    return apply(activation, sums + bias + _or(residual, 0))


def matmul(op, a, b, bias=None, residual=None, *_for_pairing, y, arguments):
    if op.layout == "Panels16":
        b = matrices(b, a.shape[-1], y.shape[-1], op.packing, arguments)
    return _finish(widened(a) @ b, op.activation, bias, residual)


def _positions(window, padding, y):
    """For each of d, h and w: the position in x of each output's taps."""
    return [
        np.arange(extent)[:, None] * axis.stride + np.arange(axis.taps) * axis.dilation - before
        for axis, before, extent in zip(window, padding, y.shape[1:4], strict=False)
    ]


def _windows(x, positions, outside):
    """[n, d, h, w, taps, c]"""
    bordered = np.pad(x, [(0, 0), (0, 1), (0, 1), (0, 1), (0, 0)], constant_values=outside)
    d, h, w = (
        np.where((at >= 0) & (at < extent), at, -1).T
        for at, extent in zip(positions, x.shape[1:4], strict=True)
    )
    return np.stack([bordered[:, *np.ix_(*tap)] for tap in itertools.product(d, h, w)], axis=4)


def _convolve(conv, x, y, padding, filters):
    """`filters(groups, k, n)` gives their matrices. Returns the sums, and that number of groups."""
    windows = _windows(x, _positions(conv.window, padding, y), 0)
    taps, channels = windows.shape[4:]
    if conv.algorithm == "Depthwise":
        return (windows * filters(1, taps, channels)[0]).sum(4), 1
    if conv.algorithm == "SmallGroups":
        size = channels // conv.groups
        sources = np.arange(size)[:, None] ^ np.arange(channels)
        weights = filters(1, taps * size, channels).reshape(taps, size, channels)
        return (windows[..., sources] * weights).sum((4, 5)), 1
    groups = conv.groups
    windows = windows.reshape(-1, taps, groups, channels // groups)
    weights = filters(groups, taps * channels // groups, y.shape[-1] // groups)
    weights = weights.reshape(groups, taps, channels // groups, -1)
    return np.einsum("ptgc,gtcn->pgn", windows, weights).reshape(y.shape), groups


def _undo_winograd(op, packed, channels, n):
    d, h, w = op.window
    transform = np.kron(
        winograd_filter(op.tile_height, h.taps, h.stride),
        winograd_filter(op.tile_width, w.taps, w.stride),
    )
    points = packed[winograd_positions(len(transform), d.taps * channels, n)]
    taps = np.tensordot(np.linalg.pinv(transform), points, 1)
    return taps.reshape(-1, d.taps, channels, n).swapaxes(0, 1).reshape(1, -1, n)


def conv(op, x, weights, bias=None, residual=None, *_for_fast_algorithms, y, arguments):
    def filters(groups, k, n):
        if op.algorithm == "Winograd":
            return _undo_winograd(op, weights, x.shape[-1], n)
        return matrices(weights.reshape(groups, -1), k, n, op.packing, arguments[3:])

    sums, groups = _convolve(op, widened(x), y, arguments, filters)
    return _finish(sums, op.activation, bias, residual, groups)


def conv_block(op, x, weights, bias, residual, first_weights, first_bias=None, *, y, arguments):
    sums = x @ matrices(first_weights, x.shape[-1], y.shape[-1], None, arguments[3:])
    between = _finish(sums, op.activation, first_bias, None)
    return conv(op.depthwise, between, weights, bias, residual, y=y, arguments=arguments[:3])


def chain(op, x, *reads, y, arguments):
    for link in op.links:
        own, arguments = arguments[: link.arguments], arguments[link.arguments :]
        like = y if link is op.links[-1] else np.empty((len(x), 1, *arguments[:3]))
        layer, function = (link.conv, conv) if link.conv else (link.pool, pool)
        x = function(layer, x, *reads[: link.reads], y=like, arguments=own)
        reads, arguments = reads[link.reads :], arguments[3:]
    return x


def pool(op, x, *, y, arguments):
    positions = _positions(op.window, arguments, y)
    if op.op == "Max":
        return _windows(x, positions, 0 if x.dtype == np.uint8 else -np.inf).max(4)
    divisor = np.float32(1)
    for axis, at in enumerate(positions if op.op != "Sum" else []):
        counted = (at >= 0) & (at < x.shape[axis + 1])
        if op.op == "AverageWithPadding":
            counted = at < x.shape[axis + 1] + arguments[axis + 3]
        divisor = np.multiply.outer(divisor, np.float32(np.maximum(counted.sum(1), 1)))
    zero, scale = (op.x.zero, op.x.scale) if x.dtype == np.uint8 else (0, 1)
    totals = np.float32(_windows(np.float64(x) - zero, positions, 0).sum(4))
    result = totals * np.float32(scale) / divisor[..., None]
    return to_bytes(result, op.y.scale, op.y.zero) if y.dtype == np.uint8 else result


def integer_layer(op, x, weights, *others, y, arguments):
    bias, residual, _, offsets, zeros, scales, x_zero, x_scale = (*others, *[None] * 8)[:8]
    if x.dtype == np.float32:
        lowest, highest = (fold(x, -1, keepdims=True, initial=0) for fold in (np.min, np.max))
        x_scale = (highest / 2 - lowest / 2) / np.float32(127.5)
        x_scale[x_scale < np.finfo(np.float32).tiny] = 1
        x_zero = np.rint(-lowest / x_scale)
        x = to_bytes(x, x_scale, x_zero)

    def filters(groups, k, n):
        positions = panel_positions if op.conv.algorithm == "Depthwise" else integer_positions
        codes = np.int64(weights.reshape(groups, -1)[:, positions(k, n)])
        return codes if zeros is None else codes - per_column(zeros, groups, n).reshape(-1, 1, n)

    centred = np.int64(x) - np.int64(_or(x_zero, 0))
    sums, groups = _convolve(op.conv, centred, y, arguments, filters)
    sums = np.int32(_finish(sums, None, offsets, None, groups))
    if y.dtype == np.int32:
        return sums
    if residual is not None and residual.dtype == np.uint8:
        residual = from_bytes(residual, op.residual)
    scaled = np.float32(sums) * per_column(scales, groups, y.shape[-1] // groups) * _or(x_scale, 1)
    result = _finish(scaled, op.conv.activation, bias, residual, groups)
    return to_bytes(result, op.y.scale, op.y.zero) if y.dtype == np.uint8 else result


# ---- Sequences ----


def _next_state(op, direction, x, s, h, c, reset_weights, peepholes):
    def clipped(function):
        return lambda v: apply(function, np.clip(v, -op.clip, op.clip) if op.clip > 0 else v)

    f, g = clipped(direction.f), clipped(direction.g)
    if op.cell == "Simple":
        return f(x[0] + s[0]), c
    if op.cell.startswith("Gru"):
        z, r = f(x[:2] + s[:2])
        memory = r * s[2] if op.cell == "Gru" else (r * h) @ reset_weights
        return (1 - z) * g(x[2] + memory) + z * h, c
    i, o, e, n = x + s
    admitted = f(i + peepholes[0] * c)
    kept = f(e + peepholes[2] * c) if op.cell == "Lstm" else 1 - admitted
    c = kept * c + admitted * g(n)
    return f(o + peepholes[1] * c) * apply(direction.k, c), c


def recurrent(op, x, weights, *others, y, arguments):
    reset_weights, bias, peepholes, lengths, first_h, first_c = (*others, *[None] * 6)[:6]
    (directions, batch, n), times = y.shape, x.shape[1]
    columns = x.shape[-1] - (n if op.cell == "GruResetFirst" else 0)
    weights = matrices(weights, n, columns, op.packing, arguments)
    bias = np.zeros(directions) if bias is None else bias[:, :columns]
    resets = (
        [None] * 2
        if reset_weights is None
        else matrices(reset_weights, n, n, op.reset_packing, arguments)
    )
    peepholes = _or(peepholes, np.zeros((directions, 3))).reshape(directions, 3, -1)
    h, c = (np.zeros(y.shape) + _or(first, 0) for first in (first_h, first_c))
    history = np.zeros((directions, times, batch, n))
    for d, b in np.ndindex(directions, batch):
        direction, length = op.directions[d], times if lengths is None else lengths[b]
        for t in range(length)[:: -1 if direction.backwards else 1]:
            gates, s = x[d, t, b].reshape(-1, n), (h[d, b] @ weights[d] + bias[d]).reshape(-1, n)
            h[d, b], c[d, b] = _next_state(
                op, direction, gates, s, h[d, b], c[d, b], resets[d], peepholes[d]
            )
            history[d, t, b] = h[d, b]
        if lengths is not None and length == 0:
            h[d, b] = c[d, b] = 0
    return h, c, history


def attention(op, q, k, v, mask=None, keep=None, *, arguments):
    products = op.scale * widened(q) @ k.swapaxes(-1, -2)
    scores = np.where(_or(keep, True), products, op.fill) + _or(mask, 0)
    if op.causal:
        scores = np.where(np.tri(*scores.shape[-2:], arguments[0]), scores, -np.inf)
    largest = scores.max(-1, keepdims=True)
    guarded = {"None": False, "Masked": largest == -np.inf, "All": ~np.isfinite(largest)}
    return np.where(guarded[op.guard], 0, np.exp(_log_softmax(scores))) @ v


# ---- Selecting ----


def _order(items, descending):
    keys = [[(1, 0) if math.isnan(key) else (0, key) for key in item] for item in items.tolist()]
    return sorted(range(len(keys)), key=keys.__getitem__, reverse=descending)


def sort(op, x, *, y):
    rows = [_order(x[i], op.descending)[: y.shape[-1]] for i in np.ndindex(y.shape[:-1])]
    return np.reshape(rows, y.shape)


def non_zero(op, mask):
    return np.argsort(~mask, kind="stable"), mask.sum()


def nms(op, boxes, scores, most_overlap, floor=None, *, y):
    p, q = widened(boxes[..., :2]), widened(boxes[..., 2:])
    low, high = (p - q / 2, p + q / 2) if op.centred else (np.minimum(p, q), np.maximum(p, q))
    areas, rows = (high - low).prod(-1), []

    def overlap(one, other):
        sides = np.minimum(high[one], high[other]) - np.maximum(low[one], low[other])
        both = sides.clip(0).prod()
        return both and both / (areas[one] + areas[other] - both)

    for image, category in np.ndindex(scores.shape[:2]):
        kept, row = [], scores[image, category]
        for box in _order(row[:, None], descending=True):
            apart = all(overlap((image, box), (image, other)) <= most_overlap for other in kept)
            if apart and (floor is None or row[box] > floor):
                kept.append(box)
        rows += [(image, category, box) for box in kept[: y.shape[2]]]
    return np.resize(rows, y.shape), len(rows)


def trees(op, x, values, *, y):
    bits = x.view(np.uint32)
    keys = np.where(bits >> 31, ~bits, bits | 1 << 31)
    sums = np.full(y.shape, -np.inf if op.maximum else 0, y.dtype)
    for row, (tree, first) in itertools.product(range(len(x)), enumerate(op.first_targets)):
        node = op.nodes[tree]
        while node.column:
            column = op.columns[node.column - 1]
            at = row, column.feature
            key = column.missing_key if np.isnan(x[at]) else int(keys[at])
            node = op.nodes[node.next + (key > node.threshold)]
        part = sums[row, first : first + op.width]
        part[...] = (np.maximum if op.maximum else np.add)(part, values[node.threshold])
    return sums


# ---- Signals ----


def fft(op, x, roots, *, y):
    signal, powers = (each @ [1, 1j][: each.shape[-1]] for each in (x, roots))
    n, terms = len(powers), min(signal.shape[-1], len(powers))
    spectrum = signal[..., :terms] @ powers[np.outer(range(terms), range(y.shape[-2])) % n]
    return np.stack([spectrum.real, spectrum.imag], -1)[..., : y.shape[-1]]


def resample(op, x, column_indices, column_weights, row_indices=None, row_weights=None):
    fold, images = np.max if op.maximum else np.sum, []
    for b, image in enumerate(np.float64(x)):
        if row_indices is not None:
            image = fold(image[:, row_indices[:, b]] * row_weights[:, b, :, None, None], 1)
        images.append(fold(image[:, :, column_indices[:, b]] * column_weights[:, b, :, None], 2))
    return np.stack(images)


STEPS = {
    "Copy": lambda op, x, *, y: x.view(y.dtype),
    "StoreRegisters": lambda op, *, arguments: arguments,
    "Map": map_, "Reduce": reduce, "Prefix": prefix, "Gather": gather, "Scatter": scatter,
    "Softmax": softmax, "Norm": norm, "Random": random, "PackMatrix": pack, "MatMul": matmul,
    "Conv": conv, "ConvBlock": conv_block, "Pool": pool, "IntegerLayer": integer_layer,
    "Recurrent": recurrent, "Attention": attention, "Sort": sort, "NonZero": non_zero, "Nms": nms,
    "Fft": fft, "Resample": resample, "Chain": chain, "Trees": trees,
}  # fmt: skip
