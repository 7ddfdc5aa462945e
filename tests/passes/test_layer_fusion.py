"""What a convolution or product takes on from the nodes around it, and what it must not."""

import numpy as np
from rewriting import cases, converted, fired

CONSTANTS = {
    "w": (4, 4, 3, 3), "dw": (4, 1, 3, 3), "b": (4,), "c": (4, 1, 1), "d": (4, 1, 1),
    "map": (4, 4, 4), "larger": (2, 1, 4, 1, 1), "three": 3.0,
    "variance": np.float32([0.5, 1, 2, 3]),
    "infinite": np.float32([1, np.inf, 1, 1])[:, None, None], "ring": [0, 0, 1, 2, 0, 0, 2, 0],
    "crop": [0, 0, -1, 1, 0, 0, 1, 0], "channels": [0, 1, 0, 0, 0, 0, 0, 0], "w5": (4, 5, 1, 1),
    "flat": (64, 3), "wide": (9, 4, 3, 3), "back": (4, 9, 1, 1), "b9": (9,), "thin": (1, 4, 1, 1),
    "out": (4, 1, 1, 1), "k0": (1, 1, 3, 3), "k1": (1, 1, 3, 3), "k2": (1, 1, 3, 3),
    "k3": (1, 1, 3, 3), "b1": (1,), "g0": (3, 2, 3, 3), "g1": (3, 2, 3, 3), "g2": (2, 2, 3, 3),
    "shuffled": (1, 1, 1),
}  # fmt: skip


def on_image(body):
    return converted("float[1,4,6,6] x, float[1,4,4,4] r", body, **CONSTANTS)


def layers(result):
    """The steps but for the copies into and out of the channels-last layout."""
    return [kind for kind in result.kinds if kind != "copy"]


@cases(
    "body",
    batch_norm="t = Conv(x, w, b) y = BatchNormalization(t, b, b, b, variance)",
    subtraction_and_division="t = Conv(x, w) u = Sub(t, c) y = Div(u, three)",
    residual_and_activation="t = Conv(x, w) u = Add(r, t) y = Relu(u)",
    feature_map_as_residual="t = Conv(x, w, b) y = Add(t, map)",
    number_after_residual="t = Conv(x, w) u = Add(t, r) y = Mul(u, three)",
    scales_before="t = Mul(x, c) u = Mul(t, d) y = Conv(u, w, b)",
    scale_before_depthwise="t = Div(x, three) y = Conv<group=4>(t, dw)",
    scale_before_padding="t = Mul(x, c) y = Conv<pads=[1,1,1,1]>(t, w)",
    pointwise_after="t = Conv(x, wide, b9) u = Conv(t, back, b) y = Relu(u)",
    depth_to_space="""t = Conv(x, w) u = DepthToSpace<blocksize=2>(t) s = Add(u, shuffled)
        y = Tanh(s)""",
    one_conv_for_each_channel="""p, q, s, t = Split<axis=1, num_outputs=4>(x) e = Conv(p, k0)
        f = Conv(q, k1, b1) g = Conv(s, k2) h = Conv(t, k3) u = Concat<axis=1>(e, f, g, h)
        y = Mul(u, c)""",
    one_conv_for_each_group="""p, q = Split<axis=1, num_outputs=2>(x) e = Conv(p, g0)
        f = Conv(q, g1) g = Relu(e) h = Relu(f) y = Concat<axis=1>(g, h)""",
)
def test_it_all_becomes_one_convolution(body):
    assert layers(on_image(body)) == ["conv"]


HALVES = "p, q = Split<axis=1, num_outputs=2>(x) e = Conv(p, g0) "


@cases(
    "name, body",
    shared_weight=("fold_scale_and_bias", "t = Conv(x, w) y = Mul(t, c) z = Conv(r, w)"),
    shared_weight_after=("fold_into_next_layer", "t = Mul(x, c) y = Conv(t, w) z = Conv(r, w)"),
    result_is_an_output=("fold_scale_and_bias", "z = Conv(x, w) y = Mul(z, c)"),
    feature_map_is_no_bias=("fold_scale_and_bias", "t = Conv(x, w) y = Add(t, map)"),
    vector_along_the_width=("fold_scale_and_bias", "t = Conv(x, w) y = Add(t, b)"),
    bias_broadcasts_larger=("fold_scale_and_bias", "t = Conv(x, w) y = Add(t, larger)"),
    constant_minus_layer=("fold_scale_and_bias", "t = Conv(x, w) y = Sub(c, t)"),
    infinite_scale=("fold_scale_and_bias", "t = Conv(x, w) y = Mul(t, infinite)"),
    scale_across_a_sum=("fold_scale_and_bias", "t = Conv(x, w) u = Add(t, r) y = Mul(u, c)"),
    bias_after_activation=("fold_scale_and_bias", "t = Conv(x, w) u = Relu(t) y = Add(u, c)"),
    shift_before=("fold_into_next_layer", "t = Add(x, c) y = Conv(t, w)"),
    activated_is_an_output=("fuse_activation", "z = Conv(x, w) y = Relu(z)"),
    second_consumer=("fuse_activation", "t = Conv(x, w) y = Relu(t) z = Tanh(t)"),
    residual_broadcasts_larger=("fuse_residual", "t = Conv(x, w) y = Add(t, larger)"),
    residual_after_activation=("fuse_residual", "t = Conv(x, w) u = Relu(t) y = Add(u, r)"),
    layer_added_to_itself=("fuse_residual", "t = Conv(x, w) y = Add(t, t)"),
    pad_before_max_pool=("merge_padding", "t = Pad(x, ring) y = MaxPool<kernel_shape=[2,2]>(t)"),
    pad_with_other_value=("merge_padding", "t = Pad(x, ring, three) y = Conv(t, w)"),
    pad_of_channels=("merge_padding", "t = Pad(x, channels) y = Conv(t, w5)"),
    bottleneck=("collapse_layers", "t = Conv(x, thin) y = Conv(t, out)"),
    activation_between=("collapse_layers", "t = Conv(x, wide) u = Relu(t) y = Conv(u, back)"),
    padded_pointwise=("collapse_layers", "t = Conv(x, wide, b9) y = Conv<pads=[1,1,1,1]>(t, back)"),
    strided_pointwise=("collapse_layers", "t = Conv(x, wide) y = Conv<strides=[2,2]>(t, back)"),
    parts_swapped=("group_convolutions", HALVES + "f = Conv(q, g1) y = Concat<axis=1>(f, e)"),
    parts_stacked=("group_convolutions", HALVES + "f = Conv(q, g1) y = Concat<axis=2>(e, f)"),
    parts_unequal=("group_convolutions", HALVES + "f = Conv(q, g2) y = Concat<axis=1>(e, f)"),
    part_used_again=("group_convolutions", HALVES + "z = Conv(q, g1) y = Concat<axis=1>(e, z)"),
    flattened_input=("flatten_channels_last", "t = Flatten(r) y = MatMul(t, flat)"),
    flattened_is_an_output=(
        "flatten_channels_last",
        "t = Conv(x, w) z = Flatten(t) y = MatMul(z, flat)",
    ),
)
def test_a_pass_leaves_alone(name, body):
    assert fired(on_image(body), name) == 0


def test_a_zero_pad_costs_a_convolution_nothing():
    padded = on_image("t = Pad(x, ring) y = Conv<pads=[1,0,0,1], strides=[2,1]>(t, w)")
    assert padded.kinds == on_image("y = Conv(x, w)").kinds


def test_a_pad_that_also_crops_keeps_its_meaning():
    assert layers(on_image("t = Pad(x, crop) y = Conv(t, w)")) == ["conv"]


def test_a_dense_layer_reads_an_image_where_it_lies():
    result = on_image("t = Conv(x, w) u = Flatten(t) y = MatMul(u, flat)")
    assert result.kinds[-2:] == ["conv", "matmul"]


MATRICES = {
    "w": (6, 8), "v": (6, 8), "u": (6, 5), "b": (8,), "back": (8, 4), "b4": (4,), "thin": (6, 1),
    "out": (1, 6), "rows": [-1, 6], "tokens": [-1, 3, 8], "heads": [-1, 3, 2, 4],
    "per_head": (2, 1), "zero": [0], "one": [1], "last": [-1], "seven": [7],
}  # fmt: skip
GEMM = "f = Reshape(x, rows) g = Gemm(f, w) "


def on_tokens(body):
    return converted("float[2,3,6] x, float[2,3,8] r", body, **MATRICES)


@cases(
    "body",
    two_products="t = MatMul(x, w) s = Add(t, b) p = MatMul(s, back) y = Add(p, b4)",
    gemm_between_reshapes=GEMM + "t = Reshape(g, tokens) s = Add(t, b) p = Add(r, s) y = Gelu(p)",
    bias_for_each_head=GEMM + "t = Reshape(g, heads) y = Add(t, per_head)",
    transposed="t = MatMul(x, w) s = Transpose<perm=[1,0,2]>(t) p = Add(s, b) y = Relu(p)",
    trimmed="t = MatMul(x, w) s = Slice(t, zero, seven, last) y = Relu(s)",
)
def test_it_all_becomes_one_product(body):
    assert layers(on_tokens(body)) == ["matmul"]


@cases(
    "name, body",
    bottleneck=("collapse_layers", "t = MatMul(x, thin) y = MatMul(t, out)"),
    view_is_an_output=("hoist_functions", GEMM + "z = Reshape(g, tokens) y = Relu(z)"),
    most_is_dropped=(
        "hoist_functions",
        "t = MatMul(x, w) s = Slice(t, zero, one, last) y = Relu(s)",
    ),
    products_are_outputs=("merge_products", "y = MatMul(x, w) z = MatMul(x, v)"),
    activations_differ=(
        "merge_products",
        "p = MatMul(x, w) q = MatMul(x, v) s = Relu(p) y = Mul(s, q)",
    ),
)
def test_a_pass_leaves_products_alone(name, body):
    assert fired(on_tokens(body), name) == 0


def test_a_gemm_takes_a_residual_whose_batch_may_broadcast():
    body = """r2 = Add(x, r) f = Reshape(r2, rows) g = Gemm(f, square) s = Shape(r2)
        t = Reshape(g, s) y = Add(t, x)"""
    result = converted("float[n,3,6] x, float[n,3,6] r", body, rows=[-1, 6], square=(6, 6))
    assert result.kinds == ["map", "matmul"]


def test_products_of_one_input_are_one_step():
    result = on_tokens(
        """p = MatMul(x, w) q = MatMul(x, v) s = Add(q, b) y = Mul(p, s)
        t = MatMul(x, u) z = Softmax(t)"""
    )
    assert result.kinds.count("matmul") == 1


def test_a_relu_survives_quantisation_that_does_not_clamp_at_zero():
    body = "t = MatMul(x, w) u = Relu(t) q = QuantizeLinear(u, s, p) y = DequantizeLinear(q, s, p)"
    weights = np.float32([[1, -1], [0, 0]])
    result = converted("float[8,2] x", body, w=weights, s=0.125, p=np.uint8(128))
    assert result.run({"x": np.ones((8, 2), np.float32)})["y"].min() == 0
