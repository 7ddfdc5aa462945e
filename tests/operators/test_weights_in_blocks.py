"""MatMulNBits with accuracy_level 4, which lets a product round its rows to bytes, and the tables
that GatherBlockQuantized looks up. The answers are the formula's, in double."""

import copy

import nnp_reader
import numpy as np
import onnx
import pytest

from decoder_parts import MICROSOFT, Layer, tied_model
from harness import Player, build, check, convert, kernel_sets, node, rand, reference, run_tool


def formats_of(converted):
    """Those of its packed weights, as the file has them."""
    steps = [
        step
        for segment in nnp_reader.read(converted.path.read_bytes()).program.segments
        for step in segment.steps
    ]
    return [it.format for step in steps if (it := getattr(step.operation, "packing", None))]


def check_layer(layer, **how):
    feeds = [layer.roundable(*rows) for rows in [(1, 1), (2, 3), (1, 0), (1, 230)]]
    return check(layer.model(), *feeds, expected=layer.formula, **how)


@pytest.mark.parametrize(("bits", "format"), [(2, "Q4"), (4, "Q4"), (8, "Q8")])
@pytest.mark.parametrize("zeros", [None, "packed", "floats"])
def test_every_width_of_code_and_kind_of_zero_point(bits, format, zeros):
    assert formats_of(check_layer(Layer(96, 37, bits, zeros=zeros))) == [format]


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize(
    ("k", "n", "block"), [(20, 16, 32), (33, 17, 32), (200, 49, 64), (100, 9, 256), (2100, 70, 128)]
)
def test_odd_sizes_and_larger_blocks(bits, k, n, block):
    assert formats_of(check_layer(Layer(k, n, bits, block, "packed"))) == [f"Q{bits}"]


@pytest.mark.parametrize(("k", "n", "block"), [(64, 20, 16), (64, 5, 32), (1, 20, 32)])
def test_small_blocks_and_thin_layers_multiply_floats(k, n, block):
    assert "Q4" not in formats_of(check_layer(Layer(k, n, block=block)))


def test_float16():
    layer = Layer(96, 37, zeros="packed", dtype=np.float16)
    assert formats_of(check_layer(layer, tolerance=1e-3)) == ["Q4"]


@pytest.mark.parametrize("bits", [4, 8])
def test_any_input_is_about_as_close_as_onnx_runtimes(bits):
    layer, feed = Layer(256, 64, bits), {"x": rand(1, 40, 256) ** 3}
    layer.scales *= rand(*layer.scales.shape, low=0.9)  # no longer float16's
    exact = layer.formula(feed)["y"]
    theirs = np.std(reference(layer.model(), feed)["y"] - exact)
    converted = convert(layer.model())
    for isa in kernel_sets():
        # A step that is a power of two can be twice the least.
        assert np.std(converted.run(feed, isa=isa)["y"] - exact) < max(2.2 * theirs, 1e-3)


@pytest.mark.parametrize("level", [0, 1, 2, 3])
def test_other_levels_round_nothing(level):
    layer, feed = Layer(64, 20), {"x": rand(1, 5, 64)}
    check(layer.model(level=level), feed, expected=layer.formula)


@pytest.mark.parametrize("size", [1e-30, 1e-9, 1e9, 1e30])
def test_scales_outside_the_range_of_float16(size):
    layer = Layer(64, 20)
    layer.scales *= np.float32(2.0 ** round(np.log2(size)))
    assert formats_of(check_layer(layer)) == ["Q4"]


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("odd", ["scale", "zero point", "infinity", "NaN", "all zero"])
def test_parameters_that_float16_cannot_hold_stay_as_they_are(odd):
    layer = Layer(64, 20, zeros="floats")
    if odd == "zero point":
        layer.zeros[3, 1] = 7.001
    elif odd == "all zero":
        layer.scales[:] = 0
    else:
        layer.scales[3] = {"scale": 1e-14, "infinity": np.inf, "NaN": np.nan}[odd]
    feed = layer.roundable(1, 5)
    y, expected = convert(layer.model()).run(feed)["y"], layer.formula(feed)["y"]
    finite = np.isfinite(expected)
    assert (np.isfinite(y) == finite).all()
    assert np.allclose(y[..., 3][finite[..., 3]], expected[..., 3][finite[..., 3]], 1e-4, 0)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("activation", ["Identity", "Relu", "Sigmoid"])
def test_nan_never_becomes_a_number_and_stays_in_its_row(bits, activation):
    layer = Layer(70, 20, bits, zeros="packed")
    converted = convert(layer.model(node(activation, "t", "y")))
    feed = layer.roundable(1, 9)
    feed["x"][0, [0, 4, 8], [0, 40, 69]] = np.nan
    for isa in kernel_sets():
        y = converted.run(feed, isa=isa)["y"][0]
        assert np.isnan(y[::4]).all() and np.isfinite(np.delete(y, np.s_[::4], 0)).all()


@pytest.mark.parametrize("bits", [4, 8])
def test_infinity_never_becomes_a_number(bits):
    layer = Layer(70, 20, bits)
    feed = layer.roundable(1, 2)
    feed["x"][0, [0, 1], [5, 69]] = np.inf, -np.inf
    for isa in kernel_sets():
        assert not np.isfinite(Player(convert(layer.model()).model, 1, isa).run(feed)["y"]).any()


def test_a_bias_a_residual_and_an_activation_are_one_step_with_it():
    layer, bias = Layer(2100, 2100 // 50), rand(42)
    after = [node("Add", "t bias", "u"), node("Add", "u skip", "v"), node("Relu", "v", "y")]
    feed = layer.roundable(1, 7) | {"skip": rand(1, 7, 42)}
    model = build([layer.node("t"), *after], feed, {"y": None}, bias=bias, **layer.constants())
    expected = {"y": np.maximum(layer.formula(feed)["y"] + bias + feed["skip"], 0)}
    assert check(model, feed, expected=expected).kinds == ["matmul"]


@pytest.mark.parametrize(
    "flags",
    [
        "--optimize size",
        "--precision fast",
        "--weights f16",
        "--weights int4",
        "--quantize dynamic",
    ],
)
def test_the_compact_options_leave_them_as_they_came(flags):
    flags = ["--optimize", "speed", *flags.split()] if "quantize" in flags else flags.split()
    assert formats_of(check_layer(Layer(96, 37, zeros="packed"), flags=flags)) == ["Q4"]


@pytest.mark.parametrize("operator", ["Mul", "Add", "Div"])
def test_arithmetic_on_each_column_afterwards(operator):
    layer, other = Layer(64, 20), rand(20, low=0.5)
    function = {"Mul": np.multiply, "Add": np.add, "Div": np.divide}[operator]
    model, feed = layer.model(node(operator, "t other", "y"), other=other), layer.roundable(1, 6)
    # A factor goes into the scales, which are float16.
    check(model, feed, expected={"y": function(layer.formula(feed)["y"], other)}, tolerance=1e-3)


def test_it_has_no_formula():
    done = run_tool(
        "nnplay", "inspect", "--formula", convert(Layer(32, 16).model(), "--shape", "x=1x1x32").path
    )
    assert done.returncode == 1 and "accuracy_level 4" in done.stderr


# ---- Tables ----


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize(("gather_axis", "quantize_axis"), [(0, 1), (1, 0), (0, 0), (1, -1)])
def test_a_table_of_four_bit_elements(dtype, signed, gather_axis, quantize_axis):
    element = onnx.TensorProto.INT4 if signed else onnx.TensorProto.UINT4
    nibbles = onnx.helper.tensor_dtype_to_np_dtype(element)
    shape = [41, 41]
    shape[quantize_axis] = 3

    def codes(*shape):
        return (rand(*shape, dtype=np.int8, high=16) - 8 * signed).astype(nibbles)

    constants = {
        "table": codes(41, 41),
        "scales": rand(*shape, dtype=dtype),
        "zeros": codes(*shape),
    }
    axes = {"gather_axis": gather_axis, "quantize_axis": quantize_axis, "block_size": 16}
    lookup = node("GatherBlockQuantized", "table at scales zeros", "y", **MICROSOFT, **axes)
    feed = {"at": np.int64([[40, 0, -3]])}
    model = build([lookup], feed, {"y": (dtype, None)}, **constants)
    check(model, feed, tolerance=1e-3 if dtype == np.float16 else 1e-6)


def tied(layer, table=None):
    model, feed, expected = tied_model(layer, table)
    converted = check(model, feed, expected=expected, tolerance=1e-3)
    assert np.array_equal(converted.run(feed)["rows"], expected["rows"])
    return converted


@pytest.mark.parametrize(("bits", "block"), [(4, 32), (4, 128), (8, 32)])
@pytest.mark.parametrize("zeros", [None, "packed"])
def test_a_table_that_is_also_multiplied_is_stored_once(bits, block, zeros):
    layer = Layer(128, 100, bits, block, zeros)
    converted = tied(layer)
    assert converted.summary["rewrites"]["share_coded_tables"] == 1
    assert converted.summary["weight_bytes"] < 1.1 * convert(layer.model()).summary["weight_bytes"]


def test_a_table_is_not_shared_if_that_would_round_its_scales():
    layer = Layer(64, 40)
    layer.scales[17, 1] *= np.float32(1.0001)
    assert not tied(layer).summary["rewrites"].get("share_coded_tables")


def test_a_table_with_one_other_code_is_not_shared():
    layer = Layer(64, 40)
    table = copy.deepcopy(layer)
    table.codes[17, 5] ^= 1
    assert not tied(layer, table).summary["rewrites"].get("share_coded_tables")
