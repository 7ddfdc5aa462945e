"""Operators at sizes that reach their vector kernels and leave a tail, against NumPy."""

import numpy as np
import pytest

import nnplay
from harness import build, check, node, rand

INTEGERS = [np.uint8, np.int8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
SHAPE = (5, 67)


def spread(*shape, dtype):
    """Over the type's whole range, with small values and ties among them."""
    if np.dtype(dtype).kind == "f":
        values = rand(*shape, dtype=dtype, low=-9, high=9)
    else:
        values = rand(*shape, dtype=dtype, low=np.iinfo(dtype).min, high=np.iinfo(dtype).max)
    return np.where(rand(*shape, dtype=bool), values, rand(*shape, dtype=np.uint8).astype(dtype))


def check_node(op, operands, expected, tolerance=0, opset=21, **attributes):
    """Lists are constants, and arrays are inputs."""
    named = {f"x{i}": each for i, each in enumerate(operands)}
    feed = {name: each for name, each in named.items() if isinstance(each, np.ndarray)}
    constants = {name: each for name, each in named.items() if name not in feed}
    model = build([node(op, named, "y", **attributes)], feed, "y", opset=opset, **constants)
    return check(model, feed, expected={"y": np.asarray(expected)}, tolerance=tolerance)


BINARY = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Min": np.minimum,
    "Max": np.maximum,
    "Less": np.less,
    "GreaterOrEqual": np.greater_equal,
    "Equal": np.equal,
}


@pytest.mark.parametrize("dtype", [*INTEGERS, np.float64])
def test_arithmetic_wraps_and_compares_in_every_type(dtype):
    feed = {"x": spread(*SHAPE, dtype=dtype), "row": spread(SHAPE[1], dtype=dtype)}
    feed["column"] = spread(SHAPE[0], 1, dtype=dtype)
    if dtype == np.float64:
        feed["x"][1, 3] = feed["row"][64] = np.nan
    pairs = [(op, other) for op in BINARY for other in ("row", "column")]
    expected = {op + other: BINARY[op](feed["x"], feed[other]) for op, other in pairs}
    nodes = [node(op, ["x", other], op + other) for op, other in pairs]
    check(build(nodes, feed, expected), feed, expected=expected, tolerance=0)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integers_of_any_size_divide_exactly(dtype):
    x, y = spread(*SHAPE, dtype=dtype), spread(*SHAPE, dtype=dtype) | 1
    check_node("Mod", [x, y], np.mod(x, y))
    check_node("Mod", [x, y], np.fmod(x, y), fmod=1)
    check_node("Div", [x, y], (x - np.fmod(x, y)) // y)


@pytest.mark.parametrize("source", [*INTEGERS, np.float32, np.float64])
def test_casts_between_all_types(source):
    x = spread(*SHAPE, dtype=source)
    x = np.abs(x) if x.dtype.kind == "f" else x  # What does not fit is undefined.
    targets = {np.dtype(each).name: each for each in [*INTEGERS, np.float32, np.float64, bool]}
    codes = {"uint8": 2, "int8": 3, "uint16": 4, "int16": 5, "int32": 6, "int64": 7, "bool": 9}
    codes |= {"float32": 1, "float64": 11, "uint32": 12, "uint64": 13}
    nodes = [node("Cast", "x", name, to=codes[name]) for name in targets]
    expected = {name: x.astype(dtype) for name, dtype in targets.items()}
    check(build(nodes, {"x": x}, expected), {"x": x}, expected=expected, tolerance=0)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-14)])
def test_rarer_functions_are_accurate(dtype, tolerance):
    x = rand(*SHAPE, dtype=dtype)
    wide = x.astype(np.float64)
    functions = {"Acos": np.arccos, "Asin": np.arcsin, "Atan": np.arctan, "Tan": np.tan}
    functions |= {"Sinh": np.sinh, "Cosh": np.cosh, "Asinh": np.arcsinh, "Atanh": np.arctanh}
    functions |= {"Exp": np.exp, "Tanh": np.tanh, "Sin": np.sin}
    expected = {op: function(wide).astype(dtype) for op, function in functions.items()}
    model = build([node(op, "x", op) for op in functions], {"x": x}, expected)
    check(model, {"x": x}, expected=expected, tolerance=tolerance)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int32, np.int64, np.float32, np.float64])
@pytest.mark.parametrize("shape", [(37, 203), (203, 3), (3, 11)])
@pytest.mark.parametrize("axis", [0, 1])
def test_reductions_along_and_across(dtype, shape, axis):
    x = spread(*shape, dtype=dtype)
    if x.dtype.kind == "f":
        x[2, 1] = np.nan
    expected = {"most": x.max(axis), "least": x.min(axis), "first": x.argmax(axis)}
    expected["last"] = shape[axis] - 1 - np.flip(x, axis).argmin(axis)
    nodes = [
        node("ReduceMax", "x axes", "most", keepdims=0),
        node("ReduceMin", "x axes", "least", keepdims=0),
        node("ArgMax", "x", "first", axis=axis, keepdims=0),
        node("ArgMin", "x", "last", axis=axis, keepdims=0, select_last_index=1),
    ]
    if x.itemsize > 1:
        nodes += [
            node("ReduceSum", "x axes", "sum", keepdims=0),
            node("CumSum", "x axis", "running"),
        ]
        expected |= {"sum": x.sum(axis, dtype), "running": x.cumsum(axis, dtype)}
    model = build(nodes, {"x": x}, expected, opset=21, axes=[axis], axis=axis)
    check(model, {"x": x}, expected=expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
@pytest.mark.parametrize(
    ("m", "k", "n"),
    [(1, 37, 203), (7, 19, 27), (70, 5, 270), (45, 83, 1), (33, 1, 41), (2, 1100, 17)],
)
def test_products_of_computed_matrices(dtype, m, k, n):
    a, b = rand(3, m, k, dtype=dtype), rand(3, k, n, dtype=dtype)
    check_node("MatMul", [a, b], a @ b, tolerance=1e-5)
    turned = np.ascontiguousarray(b[0].T)
    check_node("Einsum", [a[0], turned], a[0] @ b[0], tolerance=1e-5, equation="mk,nk->mn")


@pytest.mark.parametrize("taps", [5, 6, 7, 9, 10, 13, 22, 41])
@pytest.mark.parametrize(("channels", "stride"), [(1, 1), (1, 3), (19, 1)])
def test_large_windows_take_the_maximum_of_just_their_taps(taps, channels, stride):
    x = rand(1, channels, 43, 47)
    x[0, 0, 20, 5] = np.nan
    pads = (taps // 2, taps // 3)
    padded = np.pad(x, [(0, 0), (0, 0), pads, pads], constant_values=-np.inf)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (taps, taps), (2, 3))
    expected = windows[:, :, ::stride, ::stride].max((4, 5))
    window = {"kernel_shape": [taps] * 2, "strides": [stride] * 2}
    check_node("MaxPool", [x], expected, pads=[pads[0]] * 2 + [pads[1]] * 2, **window)


def pooled_with_places(x, taps, strides, dilations, pads, counts):
    """The first maximum of each window of a 4-d x, tap by tap. A NaN beats every number."""
    y = np.empty((*x.shape[:2], *counts), x.dtype)
    places = np.empty(y.shape, np.int64)
    numbers = np.arange(x.size).reshape(x.shape)
    for at in np.ndindex(*counts):
        lines = [at[i] * strides[i] - pads[i] + dilations[i] * np.arange(taps[i]) for i in (0, 1)]
        inside = np.ix_(
            *(each[(each >= 0) & (each < x.shape[2 + i])] for i, each in enumerate(lines))
        )
        values, where = (each[(..., *inside)].reshape(*x.shape[:2], -1) for each in (x, numbers))
        first = values.argmax(-1)[..., None]
        y[(..., *at)] = np.take_along_axis(values, first, -1)[..., 0]
        places[(..., *at)] = np.take_along_axis(where, first, -1)[..., 0]
    return {"y": y, "places": places}


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8])
@pytest.mark.parametrize("ceil_mode", [0, 1])
@pytest.mark.parametrize(
    ("taps", "strides", "dilations", "pads"),
    [
        ([31, 9], [1, 1], [1, 1], [30, 4, 8, 8]),
        ([22, 12], [3, 4], [1, 1], [0, 7, 21, 0]),
        ([4, 8], [4, 6], [1, 3], [0, 0, 0, 2]),
        ([43, 30], [1, 1], [1, 1], [0, 0, 0, 0]),
        ([41, 1], [1, 2], [1, 1], [20, 0, 20, 0]),
    ],
)
def test_long_windows_find_their_first_maximum(dtype, ceil_mode, taps, strides, dilations, pads):
    x = rand(1, 3, 43, 30, dtype=np.int8).astype(dtype)
    x[0, 1] = -128 if dtype == np.int8 else -np.inf
    if dtype != np.int8:
        x[0, 2, 20, 6] = x[0, 2, 21, 3] = np.nan
    counts = []
    for i, extent in enumerate(x.shape[2:]):
        room = extent + pads[i] + pads[2 + i] - (taps[i] - 1) * dilations[i] - 1
        count = (room + ceil_mode * (strides[i] - 1)) // strides[i] + 1
        counts.append(count - ((count - 1) * strides[i] >= extent + pads[i]))
    expected = pooled_with_places(x, taps, strides, dilations, pads, counts)
    window = {"kernel_shape": taps, "strides": strides, "dilations": dilations, "pads": pads}
    for shape in (x.shape, [1, 3, "height", "width"]):
        for outputs in (["y"], ["y", "places"]):
            pool = node("MaxPool", "x", outputs, ceil_mode=ceil_mode, **window)
            model = build([pool], {"x": (dtype, shape)}, outputs)
            check(model, {"x": x}, expected={name: expected[name] for name in outputs}, tolerance=0)


def operations_of(model, feed):
    player = nnplay.Player(nnplay.convert(model), threads=1)
    player.run(feed, profile=True)
    return sum(step.flops for step in player.profile())


@pytest.mark.parametrize(("outputs", "ceil_mode"), [("y", 1), ("y places", 0)])
def test_the_work_of_a_maximum_hardly_grows_with_its_window(outputs, ceil_mode):
    feed = {"x": rand(1, 16, 4000)}
    pools = [
        node("MaxPool", "x", outputs, kernel_shape=[n], ceil_mode=ceil_mode) for n in (40, 400)
    ]
    short, long = (operations_of(build([pool], feed, outputs), feed) for pool in pools)
    assert long < 2 * short


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_powers_of_integers_wrap_and_negative_ones_truncate(dtype):
    x = spread(*SHAPE, dtype=dtype)
    x[0, :9] = [1, -1, -1, 0, 2, 1, -1, 0, 3]
    y = spread(*SHAPE, dtype=dtype)
    y[0, :9] = [-3, -3, -2, -1, -1, 0, 3, 0, np.iinfo(dtype).min]
    modulus = 2 ** np.iinfo(dtype).bits
    powers = [
        pow(base, abs(exponent), modulus) if exponent >= 0 or abs(base) == 1 else 0
        for base, exponent in zip(x.ravel().tolist(), y.ravel().tolist(), strict=True)
    ]
    check_node("Pow", [x, y], np.array(powers, np.uint64).astype(dtype).reshape(SHAPE))


def test_doubles_are_squared_and_cubed_beside_other_powers():
    x = spread(*SHAPE, dtype=np.float64)
    x[0, :4] = [-0.0, np.inf, np.nan, -1e200]
    with np.errstate(all="ignore"):
        for y in (np.array(2.0), np.array(3.0), np.resize([2, 3, 0.5, -1, 0], SHAPE)):
            check_node("Pow", [x, y], x**y, tolerance=1e-15)


def test_a_chain_of_uint32_arithmetic_wraps():
    feed = {name: spread(*SHAPE, dtype=np.uint32) for name in "ab"}
    nodes = [node("Sub", "a b", "c"), node("Mul", "c a", "d"), node("BitwiseXor", "d b", "y")]
    y = ((feed["a"] - feed["b"]) * feed["a"]) ^ feed["b"]
    check(build(nodes, feed, "y"), feed, expected={"y": y})


def test_doubles_are_rounded_to_float16_only_once():
    halves = np.arange(0x7C01, dtype=np.uint16).view(np.float16).astype(np.float64)
    ties = np.append((halves[:-2] + halves[1:-1]) / 2, [65520, 1e300, 1e-300, np.inf, np.nan])
    x = np.stack([ties, -np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    with np.errstate(over="ignore"):
        check_node("Cast", [x], x.astype(np.float16), to=10)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
@pytest.mark.parametrize("shape", [(1, 9), (2, 9), (7, 531)])
@pytest.mark.parametrize("reverse", [0, 1])
def test_exclusive_sums_down_columns(dtype, shape, reverse):
    x = rand(*shape, dtype=np.int8).astype(dtype)
    order = slice(None, None, -1 if reverse else 1)
    sums = np.cumsum(x[order], 0, dtype)[order] - x
    check_node("CumSum", [x, 0], sums, exclusive=1, reverse=reverse)


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("axis", [0, 1])
def test_the_one_top_item_is_the_first_of_its_ties_and_nan_is_the_largest(largest, axis):
    choices = np.array([-np.inf, -1, 2, np.inf, np.nan], np.float32)
    ranks = np.moveaxis(np.array(list(np.ndindex(5, 5, 5))), 1, axis)
    places = (np.argmax if largest else np.argmin)(ranks, axis, keepdims=True)
    for x in (choices[ranks], ranks.astype(np.int32)):
        top = node("TopK", "x k", "y places", axis=axis, largest=largest)
        expected = {"y": np.take_along_axis(x, places, axis), "places": places}
        check(build([top], {"x": x}, expected, k=[1]), {"x": x}, expected=expected, tolerance=0)


def test_a_chain_of_writes_to_a_tensor_of_dynamic_size_stops_copying_it():
    nodes = [node("ScatterND", f"x{i} at{i} row", f"x{i + 1}") for i in range(200)]
    constants = {f"at{i}": [[i * 7 % 90]] for i in range(200)}
    model = build(nodes, {"x0": ["n", 3], "row": [1, 3]}, "x200", **constants)
    assert check(model, {"x0": rand(95, 3), "row": rand(1, 3)}).kinds.count("copy") < 20


@pytest.mark.parametrize("planes", [2, 3, 4])
def test_a_few_planes_are_interleaved(planes):
    columns = [rand(2503, 1) for _ in range(planes)]
    points = np.hstack(columns)
    check_node("Concat", columns, points, axis=1)
    check_node("Mul", [points, columns[0]], points * columns[0])
    check_node("Add", [columns[0], points[0]], columns[0] + points[0])


def test_convolutions_that_follow_each_other_share_their_input_s_copy():
    nodes = [node("Conv", "x w", "y"), node("Conv", "x v", "z", pads=[1] * 4)]
    model = build(nodes, {"x": [1, 24, 9, 9]}, "y z", w=rand(1, 24, 1, 1), v=rand(1, 24, 3, 3))
    assert check(model).kinds.count("copy") == 1


def test_quantising_by_channel_rounds_ties_to_even_and_saturates():
    x = np.round(rand(3, 131, low=-90, high=90) * 4) / 4
    scales, zeros = np.float32([0.5, 1, 0.25]), np.uint8([128, 3, 200])
    expected = np.clip(np.rint(x / scales[:, None]) + zeros[:, None], 0, 255).astype(np.uint8)
    check_node("QuantizeLinear", [x, scales, zeros], expected, axis=0)


@pytest.mark.parametrize("k", [1, 5, 8, 9, 700])
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_the_top_items_keep_the_order_of_their_ties(k, dtype):
    x = spread(3, 700, dtype=dtype)
    x[1] = np.sort(x[1])
    model = build([node("TopK", "x k", "values places")], {"x": x}, "places", k=[k])
    places = 699 - np.argsort(x[:, ::-1], kind="stable")[:, ::-1]
    check(model, {"x": x}, expected={"places": places[:, :k]})


def test_rows_are_assigned_rightly_past_the_point_where_they_are_scattered():
    rows = np.random.default_rng(0).integers(0, 90, 150)
    nodes, constants = [], {}
    for i, row in enumerate(rows):
        constants |= {f"at{i}": [[row]], f"c{i}": float(i)}
        nodes += [
            node("Add", f"row c{i}", f"u{i}"),
            node("ScatterND", f"x{i} at{i} u{i}", f"x{i + 1}"),
        ]
    model = build(nodes, {"x0": [90, 3], "row": [1, 3]}, "x100 x150", **constants)
    assert "scatter" in check(model).kinds


def test_a_long_chain_of_concatenations_copies_only_its_inputs():
    nodes = [node("Sin", "u0", "x0")]
    for i in range(300):
        nodes += [
            node("Cos", f"u{i}", f"u{i + 1}"),
            node("Concat", f"x{i} u{i + 1}", f"x{i + 1}", axis=0),
        ]
    assert check(build(nodes, {"u0": [1, 3]}, "x300")).kinds.count("copy") == 0


def test_many_inputs_with_sizes_of_their_own_are_joined_and_broadcast():
    inputs = {f"x{i}": [f"n{i}", 2] for i in range(100)}
    feed = {name: rand(1 + 2 * (i % 7 == 5), 2) for i, name in enumerate(inputs)}
    nodes = [node("Sin", name, f"s{name}") for name in inputs]
    sines = [f"s{name}" for name in inputs]
    nodes += [node("Concat", sines, "y", axis=0), node("Sum", sines, "z")]
    check(build(nodes, inputs, "y z"), feed, {name: x[:1] for name, x in feed.items()})


def test_long_sequences_with_lengths_may_come_in_an_empty_batch():
    step = node("RNN", ["x", "w", "r", "", "lengths"], "y", hidden_size=3)
    inputs = {"x": [20, "b", 4], "lengths": (np.int32, ["b"])}
    model = build([step], inputs, "y", w=rand(1, 3, 4), r=rand(1, 3, 3))
    feed = {"x": rand(20, 0, 4), "lengths": np.int32([])}
    check(model, feed, expected={"y": rand(20, 1, 0, 3)})


def test_determinants_with_a_pivot_of_zero_or_infinity():
    x = np.float32([[[np.inf, 0], [0, 1]], [[0, 0], [1, 2]], [[2, 2], [1, 3]], [[2, -2], [1, 3]]])
    check_node("Det", [x], np.float32([np.inf, 0, 4, 8]))
