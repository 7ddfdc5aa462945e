"""Layers do not compute the rows and pixels that are only sliced away."""

from rewriting import cases, converted, fired

CONSTANTS = {
    "w": (6, 6), "row": (6,), "table": (5, 6), "k": (8, 3, 5, 5), "bias": (8, 1, 1),
    "first": [0], "last": [-1], "i1": [1], "i2": [2], "i3": [3], "i4": [4], "i7": [7],
}  # fmt: skip
TOKENS = "float[2,5,6] x"
IMAGE = "float[1,3,11,14] x"
CONV = "c = Conv<pads=[2,2,2,2]>(x, k) b = Add(c, bias) r = Relu(b) "
BLOCK = "n = LayerNormalization(x, row) p = MatMul(n, w) t = Tanh(p) r = Add(t, x) "


@cases(
    "inputs, body",
    first_token=(TOKENS, BLOCK + "y = Gather<axis=1>(r, first)"),
    last_of_any_number=("float[b,s,6] x", BLOCK + "y = Gather<axis=1>(r, last)"),
    backwards=(TOKENS, BLOCK + "y = Slice(r, i4, i1, i1, last)"),
    constant_rows=(TOKENS, "p = MatMul(x, w) r = Add(p, table) y = Slice(r, i1, i3, i1)"),
    shared_within=(
        TOKENS,
        "p = MatMul(x, w) m = ReduceMean(p, last) r = Sub(p, m) y = Slice(r, i1, i3, i1)",
    ),
    causal_conv=(IMAGE, "c = Conv<pads=[4,0,4,0]>(x, k) y = Slice(c, first, end, i2)"),
    max_pool=(IMAGE, CONV + "y = MaxPool<kernel_shape=[3,3], strides=[3,3]>(r)"),
    average_pool=(
        IMAGE,
        CONV + "y = AveragePool<kernel_shape=[3,3], strides=[3,3]>(r)",
    ),
)
def test_a_layer_computes_only_what_is_used(inputs, body):
    assert fired(converted(inputs, body, end=[11], **CONSTANTS), "simplify_slices") == 1


@cases(
    "inputs, body",
    all_rows_needed=(TOKENS, BLOCK + "y = Gather<axis=1>(r, first) z = Exp(p)"),
    rows_are_mixed=(
        TOKENS,
        "p = MatMul(x, w) m = ReduceMean(p, i1) r = Sub(p, m) y = Slice(r, i1, i3, i1)",
    ),
    normalised_axis=(
        TOKENS,
        "p = MatMul(x, w) n = LayerNormalization(p, row) y = Gather<axis=2>(n, first)",
    ),
    not_from_the_start=(IMAGE, CONV + "y = Slice(r, i1, i7, i2)"),
    last_window_hangs_over=(
        IMAGE,
        CONV + "y = MaxPool<kernel_shape=[3,3], strides=[3,3], ceil_mode=1>(r)",
    ),
)
def test_a_layer_stays_whole(inputs, body):
    assert fired(converted(inputs, body, **CONSTANTS), "simplify_slices") == 0
