"""The operators that ONNX Runtime's quantiser writes, against ONNX Runtime."""

import numpy as np
import pytest

from harness import build, check, convert, node, rand, reference, refusal

SCALES = {"s": 0.1, "t": 0.173, "fine": 1 / 256, "z": np.uint8(100), "zero": np.uint8(0)}


def u8(*shape):
    return rand(*shape, dtype="u1", high=128)


def model_of(op, inputs, x, dtype, attributes, **constants):
    used = {name: value for name, value in (SCALES | constants).items() if name in inputs.split()}
    nodes = [node(op, inputs.split(), "y", domain="com.microsoft", **attributes)]
    return build(nodes, {"x": x}, {"y": (dtype, None)}, **used)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("QLinearAdd", "x s z b t zero t z", {}),
        ("QLinearMul", "x s z b fine z t z", {}),
        ("QLinearSigmoid", "x s z fine zero", {}),
        ("QLinearLeakyRelu", "x s z t z", {"alpha": 0.3}),
        ("QLinearSoftmax", "x s z fine zero", {"axis": 1, "opset": 13}),
        ("QLinearSoftmax", "x s z fine zero", {"axis": 2, "opset": 11}),
        ("QLinearAveragePool", "x s z t z", {"kernel_shape": [2, 2], "pads": [1, 0, 0, 1]}),
        ("QLinearGlobalAveragePool", "x s z t z", {"channels_last": 1}),
        ("QLinearWhere", "mask x s z b t zero t z", {}),
        ("QLinearConcat", "t z x s z b t zero", {"axis": 1}),
    ],
)
def test_qlinear_operators_are_within_one_step(op, inputs, attributes):
    x = u8(2, 3, 4, 5)
    model = model_of(
        op, inputs, x, np.uint8, attributes, b=u8(2, 3, 4, 5), mask=rand(4, 5, dtype=bool)
    )
    actual, expected = convert(model).run({"x": x})["y"], reference(model, {"x": x})["y"]
    assert actual.shape == expected.shape and np.ptp(expected) > 4
    assert np.abs(actual.astype(int) - expected).max() <= 1 and (actual == expected).mean() > 0.9


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("QGemm", "x s z wt scales zeros sums", {"transB": 1, "alpha": 0.5}),
        ("MatMulIntegerToFloat", "x w s scales z zeros bias", {}),
        ("DynamicQuantizeMatMul", "x w scales zeros bias", {}),
    ],
)
def test_products_with_a_float_result(op, inputs, attributes):
    x, w = rand(3, 20) if op.startswith("Dynamic") else u8(3, 20), u8(20, 7)
    constants = {"scales": rand(7), "zeros": u8(7), "bias": rand(7), "sums": rand(7, dtype="i4")}
    model = model_of(op, inputs, x, np.float32, attributes, w=w, wt=w.T, **constants)
    assert check(model, {"x": x}).kinds[-1] == "integer"


@pytest.mark.parametrize(
    ("bits", "zero_points"),
    [(4, ""), (4, " zeros"), (4, " fractions"), (2, ""), (2, " zeros"), (8, ""), (8, " zeros")],
)
def test_weights_of_few_bits_in_blocks(bits, zero_points):
    x, sizes = rand(2, 40), {"K": 40, "N": 5, "bits": bits, "block_size": 16}
    constants = {
        "w": rand(5, 3, 2 * bits, dtype="u1", high=255),
        "scales": rand(5, 3),
        "zeros": u8(5, -(-3 * bits // 8)),
        "fractions": rand(5, 3, low=6, high=9),
    }
    model = model_of("MatMulNBits", "x w scales" + zero_points, x, np.float32, sizes, **constants)
    assert check(model, {"x": x}).kinds == ["matmul"]


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("zero_points", ["", " zeros"])
def test_a_table_packed_in_bytes(zero_points, bits):
    x, sizes = np.int64([[6, 0, 3]]), {"bits": bits, "block_size": 16}
    table = rand(7, 8 * bits, dtype="u1", high=255)
    constants = {"table": table, "scales": rand(7, 4), "zeros": u8(7, bits // 2)}
    inputs = "table x scales" + zero_points
    check(model_of("GatherBlockQuantized", inputs, x, np.float32, sizes, **constants), {"x": x})


def test_four_bit_weights_stay_as_small_as_they_came():
    x, sizes = rand(2, 256), {"K": 256, "N": 64, "bits": 4, "block_size": 32}
    w, scales = rand(64, 8, 16, dtype="u1", high=255), rand(64, 8)
    model = model_of("MatMulNBits", "x w scales", x, np.float32, sizes, w=w, scales=scales)
    assert check(model, {"x": x}).summary["weight_bytes"] <= 1.25 * (w.nbytes + scales.nbytes)


def test_a_table_with_too_few_scales_is_refused():
    x, constants = np.int64([1]), {"table": u8(7, 32), "scales": rand(7, 3)}
    sizes = {"block_size": 16}
    model = model_of("GatherBlockQuantized", "table x scales", x, np.float32, sizes, **constants)
    assert "3 does not broadcast to 4" in refusal(model)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_a_row_that_the_table_lacks_is_zeros(dtype):
    x = np.array([[6, 7, -7], [-8, np.iinfo(dtype).max, np.iinfo(dtype).min]], dtype)
    constants, sizes = {"table": u8(7, 32), "scales": rand(7, 4)}, {"block_size": 16}
    model = model_of("GatherBlockQuantized", "table x scales", x, np.float32, sizes, **constants)
    y = check(model, {"x": x}).run({"x": x})["y"]
    assert y.any(-1).tolist() == [[True, False, True], [False] * 3]


@pytest.mark.parametrize(
    ("shape", "window"),
    [
        ((5,), {"kernel_shape": [2], "ceil_mode": 1}),
        ((6, 8), {"kernel_shape": [3, 3], "pads": [1, 0, 1, 0], "ceil_mode": 1}),
        ((2, 2), {"kernel_shape": [3, 3]}),
    ],
)
def test_an_average_that_counts_padding_divides_by_the_whole_kernel(shape, window):
    x, attributes = u8(1, 3, *shape), {"strides": [2] * len(shape), "count_include_pad": 1}
    model = model_of("QLinearAveragePool", "x s zero t z", x, np.uint8, attributes | window)
    check(model, {"x": x})


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_a_mean_half_way_between_two_codes_goes_where_float32_takes_it(dtype):
    x, window = u8(1, 4, 16, 16).astype(dtype), {"kernel_shape": [2, 2], "strides": [2, 2]}
    check(model_of("QLinearAveragePool", "x s z s z", x, dtype, window, z=dtype(41)), {"x": x})
