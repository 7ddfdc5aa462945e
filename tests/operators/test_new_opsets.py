"""What opsets 28 and 29 added, beyond ONNX's backend suite: dynamic sizes, weights and edges."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

from harness import (
    NnplayError,
    Player,
    assert_close,
    build,
    check,
    convert,
    kernel_sets,
    node,
    rand,
    refusal,
)


def newest(nodes, inputs, outputs="y", **constants):
    return build(nodes, inputs, outputs, 29, **constants)


def by_onnx(model):
    """ONNX's own evaluator, since ONNX Runtime lacks most of these operators."""
    evaluator = ReferenceEvaluator(model)
    return lambda feed: dict(zip(evaluator.output_names, evaluator.run(None, feed), strict=True))


def check_by_onnx(model, *feeds, **options):
    return check(model, *feeds, expected=by_onnx(model), **options)


def assert_each_element(model, x, expected, rtol):
    for flags in ([], ["--optimize", "none"]):
        converted = convert(model, *flags)
        for isa in kernel_sets():
            actual = converted.run({"x": x}, isa=isa)["y"]
            np.testing.assert_allclose(actual, expected, rtol, np.finfo(x.dtype).tiny)
            assert np.array_equal(np.signbit(actual[x == 0]), np.signbit(expected[x == 0]))


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 2e-6), (np.float64, 1e-14)])
@pytest.mark.parametrize(("op", "formula"), [("Log1p", np.log1p), ("Expm1", np.expm1)])
def test_log1p_and_expm1_are_precise_at_every_magnitude(op, formula, dtype, rtol):
    sizes = np.geomspace(1e-37, 80, 2000)
    x = np.concatenate([sizes, -sizes, [0.0, -0.0, -1, np.inf, -np.inf, np.nan]]).astype(dtype)
    with np.errstate(all="ignore"):
        expected = formula(x.astype(np.float64))
    assert_each_element(newest([node(op, "x", "y")], {"x": x}), x, expected, rtol)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("length", [3, 16, 37, 1500])
def test_a_log_probability_near_zero_keeps_its_digits(length, dtype):
    x = rand(40, length, dtype=dtype) - np.linspace(2, 45, 40, dtype=dtype)[:, None]
    x[:, length // 2] = 1
    x[::7, -1] = 1  # a tie
    shifted = x.astype(np.float64) - 1
    rest = np.delete(np.exp(shifted), length // 2, axis=1).sum(1, keepdims=True)
    model = newest([node("LogSoftmax", "x", "y")], {"x": x})
    assert_each_element(model, x, shifted - np.log1p(rest), 1e-5)


@pytest.mark.parametrize("shape", [[3, "n", 2], [3, 700, 2]])
def test_log_cum_sum_exp_spans_any_range(shape):
    model = newest([node("LogCumSumExp", "x", "y", axis=-2)], {"x": shape})
    converted = convert(model)
    for length in (0, 1, 2, 65, 700) if "n" in shape else (700,):
        x = rand(3, length, 2) + np.linspace(-3000, 3000, length, dtype=np.float32)[:, None]
        x[1, :5], x[2, 3:4, 0], x[2, 9:10] = -np.inf, np.nan, np.inf
        with np.errstate(invalid="ignore"):
            expected = np.logaddexp.accumulate(x.astype(np.float64), axis=1)
        np.testing.assert_allclose(converted.run({"x": x})["y"], expected, 1e-6, 1e-5)


def experts(groups, transposed=0):
    layer = node("GroupedMatMul", "x w chosen b", "y", transB=transposed)
    weights = rand(groups, *((20, 24) if transposed else (24, 20)))
    inputs = {"x": ["n", 24], "chosen": (np.int64, ["n", 2])}
    return newest([layer], inputs, w=weights, b=rand(groups, 20))


@pytest.mark.parametrize(("groups", "transposed"), [(1, 0), (5, 1), (128, 0)])
def test_each_expert_multiplies_just_its_own_tokens(groups, transposed):
    feeds = [
        {"x": rand(n, 24), "chosen": rand(n, 2, dtype=np.int64, high=groups)} for n in (1, 50, 0)
    ]
    assert check_by_onnx(experts(groups, transposed), *feeds).kinds.count("matmul") == groups


@pytest.mark.parametrize("index", [-1, 3])
def test_an_expert_that_does_not_exist_fails_the_run(index):
    with pytest.raises(NnplayError, match="index"):
        convert(experts(3)).run({"x": rand(1, 24), "chosen": np.array([[0, index]])})


@pytest.mark.parametrize("words", [TensorProto.UINT8, TensorProto.UINT32])
@pytest.mark.parametrize(
    "how",
    [{"bits": bits} for bits in (1, 3, 4, 7, 8)]
    + [{"radix": radix, "group_size": size} for radix, size in ((3, 5), (6, 3), (255, 7), (2, 62))],
)
def test_codes_are_packed_and_unpacked_at_any_length(how, words):
    nodes = [
        node("Pack", "x", "words", axis=0, output_type=words, **how),
        node("Unpack", "words count", "y", axis=0, **how),
    ]
    model = newest(nodes, {"x": (np.uint8, ["n", 2]), "count": np.array(0)}, "words y")
    high = how.get("radix") or 2 ** how["bits"]
    feeds = [
        {"x": rand(n, 2, dtype=np.uint8, high=high), "count": np.array(n)} for n in (1, 0, 131)
    ]
    check_by_onnx(model, *feeds, tolerance=0)


def test_a_count_that_does_not_fit_the_words_fails_the_run():
    model = newest([node("Unpack", "x n", "y", bits=4)], {"x": np.uint8([1, 2]), "n": np.array(0)})
    for count in (2, 5, 10**12):
        with pytest.raises(NnplayError, match=f"{count} codes do not take just 2 words"):
            convert(model).run({"x": np.uint8([1, 2]), "n": np.array(count)})


LATTICES = [name for name in GGUF_FORMATS if name[5:8] in ("iq1", "iq2", "iq3")]


def gguf(name, rows, columns):
    """A node, and seeded blocks whose numbers are all finite."""
    numbers, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    decode = node("DequantizePacked", "x", "w", format=name, shape=[rows, columns])
    blocks = rand(rows * columns // numbers, size, dtype=np.uint8, high=256)
    model = newest([decode], {"x": blocks.ravel()}, "w")
    with np.errstate(all="ignore"):
        decoded = by_onnx(model)({"x": blocks.ravel()})["w"].reshape(len(blocks), -1)
    blocks[~(np.abs(decoded).max(1) < 1e30)] &= 0x3F
    return decode, blocks.ravel()


@pytest.mark.parametrize("name", sorted(GGUF_FORMATS.keys() - LATTICES))
def test_each_gguf_format_decodes_as_an_input_and_as_weights(name):
    decode, x = gguf(name, 6, 512)
    model = newest([decode], {"x": x}, "w")
    expected = by_onnx(model)({"x": x})["w"]
    np.testing.assert_array_equal(convert(model).run({"x": x})["w"], expected)
    layer = convert(newest([decode, node("Gemm", "a w", "y", transB=1)], {"a": [1, 512]}, x=x))
    assert layer.kinds == ["matmul"]
    a = rand(1, 512)
    scale = np.abs(expected).sum(1)
    assert np.all(np.abs(layer.run({"a": a})["y"] - a @ expected.T) <= 1e-5 * scale)


def test_large_gguf_weights_fold_and_stay_narrow():
    x = np.tile(gguf("gguf:q4_0", 2, 2048)[1], 512)
    decode = node("DequantizePacked", "x", "w", format="gguf:q4_0", shape=[1024, 2048])
    layer = convert(newest([decode, node("Gemm", "a w", "y", transB=1)], {"a": [1, 2048]}, x=x))
    assert layer.kinds == ["matmul"] and layer.path.stat().st_size < 1.2 * x.size


def test_a_gguf_lattice_is_refused_by_name():
    decode = node("DequantizePacked", "x", "y", format=LATTICES[0], shape=[256])
    message = refusal(newest([decode], {"x": (np.uint8, [66])}))
    assert LATTICES[0] in message and "gguf:q4_k" in message


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint64, np.float32, np.float64])
def test_a_scattered_mean_cannot_overflow(dtype):
    limits = np.iinfo(dtype) if np.dtype(dtype).kind in "iu" else np.finfo(dtype)
    low, high = limits.min, limits.max
    data = np.array([high, low, 1, 7], dtype)
    updates = np.array([high / 2 if limits.dtype.kind == "f" else high - 1, low, low, 2], dtype)
    groups = [[data[0], updates[0]], [low, low], [1, low, 2], [7]]
    totals = [(sum(map(int, group)), len(group)) for group in groups]
    expected = np.array([a / b if limits.dtype.kind == "f" else a // b for a, b in totals], dtype)
    scatter = node("ScatterElements", "x at u", "y", reduction="mean")
    model = newest([scatter], {"x": data, "u": updates}, at=[0, -3, 2, 2])
    actual = convert(model).run({"x": data, "u": updates})["y"]
    if limits.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, 1e-7)
    else:
        np.testing.assert_array_equal(actual, expected)


def test_a_dilated_causal_convolution_takes_pieces_of_any_length():
    layer = node("CausalConvWithState", "x w b past", "y state", dilation=3, activation="silu")
    inputs = {"x": [2, 5, "n"], "past": [2, 5, 6]}
    model = newest([layer], inputs, "y state", w=rand(5, 1, 3), b=rand(5))
    check_by_onnx(model, *({"x": rand(2, 5, n), "past": rand(2, 5, 6)} for n in (9, 0, 1)))


def test_gated_units_do_not_broadcast():
    model = newest([node("SwiGLU", "a b", "y")], {"a": ["n", 4], "b": ["m", 4]})
    with pytest.raises(NnplayError, match="extents differ: 3 and 1"):
        convert(model).run({"a": rand(3, 4), "b": rand(1, 4)})


@pytest.mark.parametrize(("opset", "alpha"), [(28, 25 / 46), (29, 0.54)])
def test_hamming_s_coefficients_follow_the_opset(opset, alpha):
    model = build([node("HammingWindow", "n", "y")], {"n": np.array(8)}, "y", opset)
    y = alpha - (1 - alpha) * np.cos(np.arange(8) * np.pi / 4)
    check(model, {"n": np.array(8)}, expected={"y": np.float32(y)}, tolerance=1e-6)


def test_a_causal_convolution_without_a_state_streams():
    layer = node("CausalConvWithState", "x w", "y state", dilation=2)
    model, x = newest([layer], {"x": [1, 5, "n"]}, w=rand(5, 1, 3)), rand(1, 5, 9)
    player = Player(convert(model, "--stream").model)
    pieces = [player.run({"x": piece.copy()})["y"] for piece in np.split(x, [1, 6], axis=2)]
    assert_close(np.concatenate(pieces, 2), by_onnx(model)({"x": x})["y"])
