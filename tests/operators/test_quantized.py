"""The quantised operators: granularities, rounding, and exact sums beyond float32's reach."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

from harness import build, check, node, rand, refusal


def octets(*shape, dtype=np.uint8):
    limits = np.iinfo(dtype)
    return rand(*shape, dtype=dtype, low=limits.min, high=limits.max + 1)


def check_exactly(model, *feeds):
    """Against onnx.reference, since ONNX Runtime's 8-bit products saturate on some CPUs."""
    evaluator = ReferenceEvaluator(model)
    return check(model, *feeds, expected=lambda feed: {"y": evaluator.run(None, feed)[0]})


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
def test_quantising_takes_ties_to_even_and_saturates(dtype):
    x = np.float32([*(np.arange(-40, 40) + 0.5) * 0.3, 1e6, -1e6, np.inf, -np.inf])
    scale, limits = np.float32(0.3), np.iinfo(dtype)
    model = build([node("QuantizeLinear", "x s z", "y")], {"x": ["n"]}, "y", s=scale, z=dtype(7))
    expected = np.clip(np.rint(x / scale) + 7, limits.min, limits.max).astype(dtype)
    check(model, {"x": x}, expected={"y": expected})


@pytest.mark.parametrize(
    ("opset", "shape", "attributes"),
    [
        (10, (), {}),
        (13, (1,), {}),
        (13, (7,), {}),
        (13, (3,), {"axis": -1}),
        (21, (2, 3, 3), {"block_size": 3}),
        (21, (2, 7, 1), {"block_size": 1000, "axis": 2}),
    ],
)
def test_scales_per_tensor_axis_and_block(opset, shape, attributes):
    nodes = [
        node("QuantizeLinear", "x s z", "q", **attributes),
        node("DequantizeLinear", "q s z", "y", **attributes),
    ]
    s, z = rand(*shape, low=0.005, high=0.05), rand(*shape, dtype=np.int8)
    model = build(nodes, {"x": ["n", "c", "w"]}, "q y", opset=opset, s=s, z=z)
    check(model, {"x": rand(2, 7, 3)})


def test_scales_that_do_not_cover_the_blocks_are_refused():
    layer = node("DequantizeLinear", "x s", "y", block_size=2)
    assert "blocks" in refusal(build([layer], {"x": octets(2, 7)}, "y", s=rand(2, 3)))


def test_zero_points_in_blocks_beside_one_scale_are_refused():
    nodes = [node("DequantizeLinear", "w s z", "t", block_size=4), node("MatMul", "x t", "y")]
    model = build(nodes, {"x": [2, 3]}, "y", w=octets(3, 8), s=0.1, z=octets(3, 2))
    assert "DequantizeLinear" in refusal(model)


def test_dynamic_quantisation_of_any_range():
    model = build([node("DynamicQuantizeLinear", "x", "y s z")], {"x": ["n", "c"]}, "y s z")
    check(model, *({"x": x} for x in (rand(3, 9), rand(2, 2) + 2, rand(4, 1) - 2, 0 * rand(2, 2))))


@pytest.mark.parametrize("weights", ["constant", "input", "input of any depth"])
def test_integer_products_are_exact_beyond_24_bits(weights):
    a, b = (rand(*shape, dtype=np.uint8, low=200, high=256) for shape in [(3, 1501), (1501, 5)])
    depth = "k" if weights == "input of any depth" else 1501
    inputs, feed, constants = {"a": (np.uint8, ["m", depth])}, {"a": a}, {"b": b}
    if weights != "constant":
        inputs["b"], feed["b"] = (np.uint8, [depth, 5]), constants.pop("b")
    model = build([node("MatMulInteger", "a b", "y")], inputs, "y", **constants)
    result = check(model, feed, expected={"y": a.astype(np.int32) @ b.astype(np.int32)})
    assert (result.kinds == ["integer"]) == (weights == "constant")


@pytest.mark.parametrize("shape", [(9,), (0, 9), (2, 1, 3, 2, 2, 9)])
@pytest.mark.parametrize("zero_points", ["", " az bz"])
@pytest.mark.parametrize("b_type", [np.uint8, np.int8])
@pytest.mark.parametrize("a_type", [np.uint8, np.int8])
def test_integer_products_of_either_sign_and_any_rank(a_type, b_type, zero_points, shape):
    a, b = octets(*shape, dtype=a_type), octets(9, 5, dtype=b_type)
    zeros = {"az": octets(dtype=a_type), "bz": octets(5, dtype=b_type)} if zero_points else {}
    model = build([node("MatMulInteger", "a b" + zero_points, "y")], {"a": a}, "y", b=b, **zeros)
    y = (a.astype(np.int32) - zeros.get("az", 0)) @ (b.astype(np.int32) - zeros.get("bz", 0))
    result = check(model, {"a": a}, expected={"y": y})
    assert "integer" in result.kinds or a.size == 0


def test_an_integer_product_of_constants_is_folded():
    a, b = octets(3, 9), octets(9, 5)
    nodes = [node("MatMulInteger", "a b", "t"), node("Add", "t x", "y")]
    model = build(nodes, {"x": (np.int32, [5])}, "y", a=a, b=b)
    assert check_exactly(model, {"x": rand(5, dtype=np.int32)}).kinds == ["map"]


def test_zero_points_for_each_row_and_column():
    a, b, rows, columns = (
        octets(4, 4),
        octets(4, 4, dtype=np.int8),
        octets(4),
        octets(4, dtype=np.int8),
    )
    model = build([node("MatMulInteger", "a b r c", "y")], {"a": a}, "y", b=b, r=rows, c=columns)
    expected = (a.astype(np.int32) - rows[:, None]) @ (b.astype(np.int32) - columns)
    check(model, {"a": a}, expected={"y": expected})


@pytest.mark.parametrize(
    ("channels", "filters", "attributes"),
    [
        (32, (16, 32, 3, 3), {"pads": [1, 1, 1, 1]}),
        (200, (3, 200, 3, 3), {"pads": [0, 1, 2, 0], "strides": [2, 1]}),
        (6, (6, 1, 3, 3), {"group": 6, "pads": [1, 1, 1, 1]}),
        (6, (4, 3, 2, 3), {"group": 2, "dilations": [2, 1]}),
        (6, (12, 1, 3, 3), {"group": 6, "pads": [1, 1, 1, 1]}),
        (5, (7, 5, 1, 1), {}),
        (3, (4, 3, 3), {"auto_pad": "SAME_UPPER", "strides": [2]}),
    ],
)
def test_integer_convolutions_are_exact_and_pad_with_the_zero_point(channels, filters, attributes):
    axes = len(filters) - 2
    inputs = {"x": (np.uint8, ["n", channels, *"hw"[:axes]])}
    constants = {"f": octets(*filters), "xz": np.uint8(3), "wz": np.uint8(9)}
    model = build([node("ConvInteger", "x f xz wz", "y", **attributes)], inputs, "y", **constants)
    sizes = [(2, channels, 5, 6), (1, channels, 8, 3)]
    result = check(model, *({"x": octets(*size[: 2 + axes])} for size in sizes))
    assert [kind for kind in result.kinds if kind != "copy"] == ["integer"]


def test_quantised_convolution_with_bias_and_scales_for_each_channel():
    constants = {
        "xs": 0.02, "xz": np.uint8(120),
        "w": octets(5, 4, 3, 3, dtype=np.int8), "ws": rand(5, low=0.01, high=0.02),
        "wz": np.zeros(5, np.int8), "ys": 0.1, "yz": np.uint8(100),
        "b": rand(5, dtype=np.int32, low=-9000, high=9000),
    }  # fmt: skip
    layer = node("QLinearConv", ["x", *constants], "y", pads=[1, 1, 1, 1])
    model = build([layer], {"x": (np.uint8, ["n", 4, "h", "w"])}, "y", **constants)
    result = check_exactly(model, {"x": octets(1, 4, 6, 5)}, {"x": octets(2, 4, 2, 3)})
    assert [kind for kind in result.kinds if kind != "copy"] == ["integer"]


def test_quantised_product_with_scales_for_each_column():
    constants = {
        "as": 0.02, "az": np.int8(-3),
        "b": octets(20, 6, dtype=np.int8), "bs": rand(6, low=0.01, high=0.02),
        "bz": rand(6, dtype=np.int8), "ys": 0.1, "yz": np.int8(5),
    }  # fmt: skip
    layer = node("QLinearMatMul", ["a", *constants], "y")
    model = build([layer], {"a": (np.int8, ["n", "m", 20])}, "y", **constants)
    check_exactly(model, {"a": octets(2, 3, 20, dtype=np.int8)})


@pytest.mark.parametrize("zero", [np.int8(0), np.int8(-7), np.uint8(128), np.uint8(31)])
def test_weights_that_are_quantised_in_the_model_run_in_integers(zero):
    nodes = [
        node("QuantizeLinear", "w ws wz", "codes", axis=0),
        node("DequantizeLinear", "codes ws wz", "rounded", axis=0),
        node("DequantizeLinear", "x xs", "real"),
        node("DequantizeLinear", "b bs", "bias", axis=0),
        node("Gemm", "real rounded bias", "y", transB=1, alpha=0.7),
    ]
    ws, b = rand(5, low=0.01, high=0.02), rand(5, dtype=np.int32, low=-9000, high=9000)
    constants = {"w": rand(5, 20), "ws": ws, "wz": np.full(5, zero), "b": b, "bs": ws / 64}
    model = build(nodes, {"x": (np.uint8, ["n", 20])}, "y", xs=1 / 64, **constants)
    assert check(model, {"x": octets(3, 20)}).kinds == ["integer"]


def with_four_bits(nodes, inputs, signed, shapes, **constants):
    """A model whose initializers of these `shapes` are int4 or uint4."""
    model = build(nodes, inputs, {"y": (np.float32, None)}, **constants)
    for name, shape in shapes.items():
        values = rand(*shape, dtype=np.int8, high=16) - 8 * signed
        element = TensorProto.INT4 if signed else TensorProto.UINT4
        model.graph.initializer.append(helper.make_tensor(name, element, shape, values.ravel()))
    return model


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("zeros", [{}, {"z": (3, 5)}])
def test_four_bit_weights_in_blocks(zeros, signed):
    nodes = [
        node("DequantizeLinear", ["codes", "s", *zeros], "w", axis=0, block_size=16),
        node("MatMul", "x w", "y"),
    ]
    model = with_four_bits(
        nodes, {"x": ["n", 41]}, signed, {"codes": (41, 5)} | zeros, s=rand(3, 5)
    )
    assert check(model).kinds == ["matmul"]


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("zeros", [{}, {"z": (7, 3)}])
def test_a_four_bit_table(zeros, signed):
    inputs = ["table", "x", "s", *zeros]
    nodes = [node("GatherBlockQuantized", inputs, "y", block_size=16, domain="com.microsoft")]
    x = np.int64([[6, 0, -2]])
    model = with_four_bits(nodes, {"x": x}, signed, {"table": (7, 48)} | zeros, s=rand(7, 3))
    check(model, {"x": x})


def test_quantising_to_four_bits_is_refused():
    nodes = [node("QuantizeLinear", "x s z", "q"), node("DequantizeLinear", "q s z", "y")]
    assert "int4" in refusal(with_four_bits(nodes, {"x": [3]}, True, {"z": ()}, s=0.1))
