"""Quantised tensors stay in bytes wherever that gives the same result, and nowhere else.

Scales are powers of two, so ONNX Runtime's unoptimised floats are exact, and so must we be.
"""

import re

import numpy as np
import pytest
from rewriting import cases, fired

from harness import check, parse, rand

IMAGE = "float[n,8,6,6] x"
POOL = "kernel_shape=[2,2], strides=[2,2]"


def converted(body, inputs=IMAGE, feeds=(), signed=False, tolerance=0, **more):
    """`b = Round1(a)` quantises and dequantises under parameters 1. Range 3 starts at zero."""
    body = re.sub(
        r"(\w+) = Round(\d)\((\w+)\)",
        r"\1_q = QuantizeLinear(\3, s\2, z\2)  \1 = DequantizeLinear(\1_q, s\2, z\2)",
        body,
    )
    for name, axis in (("w", 0), ("m", 1)):
        if re.search(rf"\b{name}\b", body):
            body = f"{name} = DequantizeLinear<axis={axis}>({name}_codes, scales) {body}"
    zeros = [np.int8(z - 128) if signed else np.uint8(z) for z in (128, 99, 0)]
    constants = {
        **{f"s{i + 1}": scale for i, scale in enumerate([1 / 128, 1 / 32, 1 / 64])},
        **{f"z{i + 1}": zero for i, zero in enumerate(zeros)},
        "w_codes": rand(8, 8, 1, 1, dtype=np.int8, low=-128, high=128),
        "m_codes": rand(6, 8, dtype=np.int8, low=-128, high=128),
        "scales": [1 / 128, 1 / 256] * 4,
        **more,
    }
    used = {name: value for name, value in constants.items() if re.search(rf"\b{name}\b", body)}
    outputs = ", ".join(name for name in "yz" if re.search(rf"\b{name} =", body))
    model = parse(f"g ({inputs}) => ({outputs}) {{ {body} }}", **used)
    return check(model, *feeds, tolerance=tolerance)


def between_layers(middle, **options):
    """`middle` makes c of b, which has parameters 2."""
    body = f"a = Round1(x)  t = Conv(a, w)  b = Round2(t)  {middle}  y = Conv(c, w)"
    return converted(body, **options)


def work(result):
    """The steps after the input is quantised, but for those that only copy."""
    return [kind for kind in result.kinds[1:] if kind != "copy"]


MOVES = {
    "transpose": ("Transpose<perm=[0,1,3,2]>(b)", []),
    "reshape": ("Reshape(b, flat)", []),
    "slice": ("Slice(b, one, five, two)", []),
    "concat": ("Concat<axis=2>(b, b)", []),
    "pad": ("Pad(b, pads)", []),
    "pad with a number that a byte stands for": ("Pad(b, pads, half)", []),
    "doubling": ('Resize<mode="nearest">(b, , twice)', []),
    "resize": ('Resize<mode="nearest">(b, , wider)', ["gather"]),
    "max pool": (f"MaxPool<{POOL}, pads=[1,1,1,1]>(b)", ["pool"]),
    "relu": ("Relu(b)", []),
    "clip": ("Clip(b, minus, half)", []),
}
ARGUMENTS = {
    "flat": [0, 8, 36, 1], "one": [1], "five": [5], "two": [2], "pads": [0, 0, 1, 2, 0, 0, 0, 1],
    "half": 0.5, "minus": -1.0, "odd": 0.3, "twice": [1.0, 1, 2, 2], "wider": [1.0, 1, 1, 1.5],
}  # fmt: skip


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("paired", [False, True])
@cases("move, steps", **MOVES)
def test_bytes_are_moved_from_layer_to_layer(move, steps, paired, signed):
    middle = f"u = {move}  c = Round2(u)" if paired else f"c = {move}"
    result = between_layers(middle, signed=signed, **ARGUMENTS)
    assert work(result) == ["integer", *steps, "integer"]


@cases("move, steps", **{name: MOVES[name] for name in list(MOVES)[:2] + ["max pool", "relu"]})
def test_a_layer_writes_the_bytes_that_are_made_further_on(move, steps):
    body = f"a = Round1(x)  b = Conv(a, w)  u = {move}  c = Round2(u)  y = Conv(c, w)"
    assert work(converted(body, **ARGUMENTS)) == ["integer", *steps, "integer"]


def test_int8_codes_are_moved_without_changing_sign():
    middle = f"""p = MaxPool<{POOL}>(b_q)  r = Transpose<perm=[0,1,3,2]>(p)
                 j = Concat<axis=2>(r, p)  c = DequantizeLinear(j, s2, z2)"""
    assert work(between_layers(middle, signed=True)) == ["integer", "pool", "integer"]


def test_a_convolution_takes_over_padding_with_the_zero_point():
    result = between_layers("u = Pad(b, pads)  c = Round2(u)", **ARGUMENTS)
    assert fired(result, "merge_padding") == 1


def test_each_part_of_a_concat_is_quantised_where_it_is_made():
    result = between_layers("u = Conv(b, w)  j = Concat<axis=2>(b, u)  c = Round2(j)")
    assert work(result) == ["integer"] * 3


@cases(
    "middle",
    other_parameters="c = Round1(b)",
    relu_into_a_range_that_starts_at_zero="u = Relu(b)  c = Round3(u)",
    sum="u = Add(b, a)  r = Relu(u)  c = Round2(r)",
    gate="g = Abs(b)  h = Round1(g)  u = Mul(b, h)  c = Round2(u)",
    concat_of_two_ranges="u = Concat<axis=2>(a, b)  c = Round2(u)",
)
def test_functions_between_bytes_are_one_step(middle):
    assert work(between_layers(middle)) == ["integer", "map", "integer"]


def test_functions_that_share_bytes_each_read_them():
    result = converted("a = Round1(x)  t = Conv(a, w)  b = Round2(t)  y = Abs(b)  z = Neg(b)")
    assert work(result) == ["integer", "map", "map"]


@cases(
    "middle",
    pad_between_two_numbers="c = Pad(b, pads, odd)",
    clip_between_two_numbers="c = Clip(b, minus, odd)",
    concat_of_two_ranges="c = Concat<axis=2>(a, b)",
    concat_with_floats="c = Concat<axis=2>(x, b)",
)
def test_numbers_that_no_byte_stands_for_stay_floats(middle):
    assert between_layers(middle, tolerance=1e-5, **ARGUMENTS).kinds.count("integer") == 1


def test_a_clip_is_rounded_with_what_it_clips():
    result = between_layers("u = Clip(b, minus, odd)  c = Round2(u)", **ARGUMENTS)
    assert work(result) == ["integer", "integer"]


@cases(
    "body",
    unclamped_bytes="a = Round1(x)  t = Conv(a, w)  z = Round2(t)  r = Relu(z)  y = Conv(r, w)",
    unrounded_floats="a = Round1(x)  z = Conv(a, w)  y = Round2(z)",
    a_view="a = Round1(x)  t = Conv(a, w)  z = Transpose(t)  y = Round2(z)",
    a_relu_that_does_not_saturate="r = Relu(x)  y = Round2(r)",
)
def test_what_else_is_needed_is_kept(body):
    converted(body)


@cases(
    "body",
    max_pool=f"p = MaxPool<{POOL}>(x)  y = Round1(p)",
    clip_above_zero="a = Round1(x)  y = Clip(a, half)",
)
def test_quantising_is_not_moved_across_what_treats_nan_otherwise(body):
    result = converted(body, **ARGUMENTS)
    x = np.full((1, 8, 6, 6), 0.75, np.float32)
    x[:, :, ::2, ::2] = np.nan
    assert result.run({"x": x})["y"][0, 0, 0, 0] == (0.5 if "Clip" in body else 0)


@pytest.mark.parametrize("rounded", [False, True])
@cases(
    "pooling",
    average=f"AveragePool<{POOL}>(b)",
    with_padding=f"AveragePool<{POOL}, pads=[1,1,1,1], count_include_pad=1>(b)",
    without_padding=f"AveragePool<{POOL}, pads=[1,1,1,1]>(b)",
    whole="GlobalAveragePool(b)",
)
def test_averages_read_and_write_bytes(pooling, rounded):
    end = f"u = {pooling}  y = QuantizeLinear(u, s1, z1)" if rounded else f"y = {pooling}"
    result = converted(f"a = Round1(x)  t = Conv(a, w)  b = Round2(t)  {end}", "float[n,8,4,4] x")
    assert work(result) == ["integer", "pool"]


@cases("axes", channels=[1], rows=[2], all_but_the_batch=[1, 2, 3])
def test_other_means_are_not_poolings(axes):
    result = converted("a = Round1(x)  y = ReduceMean(a, axes)", tolerance=1e-5, axes=axes)
    assert "pool" not in result.kinds


def test_a_scale_after_a_layer_joins_the_scales_of_its_weights():
    body = "a = Round1(x)  t = MatMul(a, m)  u = Mul(t, c)  v = Add(u, c)  y = Relu(v)"
    assert work(converted(body, tolerance=1e-5, c=rand(8))) == ["integer"]


@cases(
    "use",
    transposed_convolution="y = ConvTranspose(x, w)",
    left_factor="t = Transpose(m)  y = MatMul(t, x)",
    term="y = Add(x, w)",
)
def test_coded_weights_that_no_layer_keeps_are_constants(use):
    result = converted(use, "float[8,8,6,6] x", tolerance=1e-5)
    assert len([kind for kind in result.kinds if kind not in ("copy", "pack")]) == 1
    assert fired(result, "decode_weights") == 0


SUMS = "a, scale, zero = DynamicQuantizeLinear(x)  t = MatMulInteger(a, k, zero)  f = Cast<to=1>(t)"


def dynamic(tail):
    k = rand(6, 8, dtype=np.int8, low=-64, high=64)
    inputs = "float[2,5,6] x, float[2,5,8] r"
    return converted(f"{SUMS} {tail}", inputs, tolerance=1e-5, k=k, c=rand(8), rows=rand(5, 1))


def test_a_dynamically_quantised_layer_ends_in_one_step():
    result = dynamic("""s = Mul(scale, scales)  u = Mul(f, s)  v = Add(u, c)  h = Add(v, r)
                        y = Tanh(h)""")
    assert result.kinds[-1] == "integer"


@cases(
    "tail",
    bias_before_the_scale="u = Add(f, c)  y = Mul(u, scale)",
    scale_for_each_row="s = Mul(scale, rows)  y = Mul(f, s)",
    whole_tensor="s = Mul(r, scales)  y = Mul(f, s)",
    sums_needed_too="y = Mul(f, scale)  z = Neg(t)",
    scaled_twice="u = Mul(f, scale)  y = Mul(u, scale)",
)
def test_other_factors_stay_outside_the_layer(tail):
    assert dynamic(tail).kinds[-1] == "map"


def test_a_channel_multiplier_becomes_a_depthwise_layer():
    body = "f = DequantizeLinear(codes, s1)  a = Round1(x)  y = Conv<group=8>(a, f)"
    result = converted(body, codes=rand(16, 1, 3, 3, dtype=np.int8, low=-128, high=128))
    assert fired(result, "repeat_channels") == 1 and work(result) == ["integer"]
