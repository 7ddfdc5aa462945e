"""Narrow weights: --weights, and models that arrive with them. ONNX Runtime gets them rounded."""

import ml_dtypes
import numpy as np
import pytest

from accuracy import Reference
from harness import build, check, convert, node, parse, rand, save
from nnplay_ctypes import NnplayError

BITS = {"f16": 16, "bf16": 16, "int8": 8, "int4": 4}
every_type = pytest.mark.parametrize("kind", BITS)


def weights_pair(kind, outputs, terms):
    """Weights [outputs, terms], and what they should be rounded to."""
    w = rand(outputs, terms) * rand(outputs, 1, low=0.02, high=0.3)
    if kind == "int8":
        scales = np.abs(w).max(axis=1, keepdims=True) / np.float32(127)
        return w, np.rint(w / scales) * scales
    if kind == "int4":
        # Already on a grid, with another float16 step in each block, which the search must find.
        codes = rand(outputs, terms, dtype="i8", low=-8, high=8)
        codes[:, ::32] = -8
        steps = rand(outputs, -(-terms // 32), dtype=np.float16, low=0.005, high=0.03).repeat(32, 1)
        w = (codes * steps[:, :terms]).astype(np.float32)
        return w, w
    return w, w.astype(np.float16 if kind == "f16" else ml_dtypes.bfloat16).astype(np.float32)


def check_rounded(kind, make, outputs, terms, *feeds, flags=()):
    """`make` builds the model from weights [outputs, terms]. The file must be narrow too."""
    w, rounded = weights_pair(kind, outputs, terms)
    converted = check(
        make(w),
        *feeds,
        flags=("--weights", kind, *flags),
        expected=Reference(save(make(rounded))).run,
        tolerance=1e-5,
    )
    assert w.size * BITS[kind] / 8 <= converted.summary["weight_bytes"] < w.size * BITS[kind] / 4
    return converted


def product(w):
    k, n = w.shape[::-1]
    return parse(f"g (float[m,{k}] x) => (float[m,{n}] y) {{ y = MatMul(x, w) }}", w=w.T.copy())


def stored(w, kind):
    """The weights [outputs, terms] as a product has them, and the conversion's notices."""
    converted = convert(product(w), "--weights", kind)
    y = converted.run({"x": np.eye(w.shape[1], dtype=np.float32)})["y"]
    return y.T, converted.summary["notices"]


@every_type
def test_a_product_of_any_number_of_rows(kind):
    bias = rand(203)

    def make(w):
        return parse(
            """g (float[m,800] x) => (float[m,203] y) {
              t = Gemm<transB=1>(x, w, b)  y = Tanh(t) }""",
            w=w / 8,
            b=bias,
        )

    feeds = [{"x": rand(m, 800)} for m in (1, 2, 4, 5, 101)]
    assert check_rounded(kind, make, 203, 800, *feeds).kinds == ["matmul"]


@every_type
def test_a_batch_of_matrices(kind):
    def make(w):
        w = w.reshape(3, 32, 64).transpose(0, 2, 1).copy()
        return parse("g (float[3,m,64] x) => (float[3,m,32] y) { y = MatMul(x, w) }", w=w)

    check_rounded(kind, make, 96, 64, {"x": rand(3, 1, 64)}, {"x": rand(3, 9, 64)})


@every_type
@pytest.mark.parametrize(("channels", "groups"), [(3, 1), (70, 1), (24, 2)])
def test_a_convolution(kind, channels, groups):
    def make(w):
        w = w.reshape(60, 5, 3, -1).transpose(0, 3, 1, 2).copy()
        conv = node("Conv", "x w", "y", group=groups, pads=[2, 1, 2, 1], strides=[1, 2])
        return build([conv], {"x": [1, channels, "h", "w"]}, "y", w=w)

    feeds = [{"x": rand(1, channels, *size)} for size in [(1, 3), (13, 21)]]
    check_rounded(kind, make, 60, 15 * channels // groups, *feeds, flags=("--optimize", "size"))


@every_type
def test_a_block_is_still_fused(kind):
    depthwise = rand(88, 1, 3, 3)

    def make(w):
        nodes = [
            node("Conv", "x w", "t"),
            node("Relu", "t", "u"),
            node("Conv", "u d", "y", group=88, pads=[1] * 4),
        ]
        return build(nodes, {"x": [1, 160, 14, 14]}, "y", w=w[..., None, None], d=depthwise)

    assert "chain" in check_rounded(kind, make, 88, 160).kinds


@pytest.mark.parametrize("size", [14, 28])
def test_only_large_images_keep_winograd_and_lose_no_digits(size):
    def make(w):
        conv = node("Conv", "x w", "y", pads=[1] * 4)
        return build([conv], {"x": [1, 64, size, size]}, "y", w=w.reshape(64, 64, 3, 3))

    if size == 14:
        assert not check_rounded("f16", make, 64, 576).summary["notices"]
        return
    model = make(rand(64, 576))
    converted, feeds = convert(model, "--weights", "f16"), {"x": rand(1, 64, size, size)}
    assert "Winograd" in converted.summary["notices"][0]
    assert np.array_equal(converted.run(feeds)["y"], convert(model).run(feeds)["y"])


@every_type
@pytest.mark.parametrize(("op", "gates"), [("LSTM", 4), ("GRU", 3), ("RNN", 1)])
def test_recurrent_weights(kind, op, gates):
    # Too few terms to be scaled, and exact in every type.
    inputs = rand(2, gates * 96, 1, dtype="i8", low=-4, high=4).astype(np.float32) / 4

    def make(r):
        layer = node(op, "x w r", "y", hidden_size=96, direction="bidirectional")
        return build([layer], {"x": [5, "b", 1]}, "y", w=inputs, r=r.reshape(2, -1, 96))

    check_rounded(kind, make, 2 * gates * 96, 96, {"x": rand(5, 1, 1)}, {"x": rand(5, 7, 1)})


@every_type
@pytest.mark.parametrize("index", ["int32", "int64"])
def test_a_table_gives_its_rows(kind, index):
    def make(table):
        text = f"g ({index}[n,t] ids) => (float[n,t,70] y) {{ y = Gather(table, ids) }}"
        return parse(text, table=table)

    shapes = [(1, 1), (3, 50), (0, 2)]
    feeds = [{"ids": rand(*shape, dtype=index, low=-300, high=300)} for shape in shapes]
    converted = check_rounded(kind, make, 300, 70, *feeds)
    with pytest.raises(NnplayError, match="index 300 is out of range"):
        converted.run({"ids": np.array([[0, 300]], index)})


@every_type
@pytest.mark.parametrize("goal", ["speed", "size"])
@pytest.mark.parametrize("written_twice", [False, True])
def test_a_tied_table_is_stored_once(kind, goal, written_twice):
    def make(table):
        nodes = [node("Gather", "table ids", "e"), node("MatMul", "e w", "y")]
        inputs = {"ids": ("i8", ["n"])}
        if written_twice:
            return build(nodes, inputs, "y", table=table, w=table.T.copy())
        return build([node("Transpose", "table", "w"), *nodes], inputs, "y", table=table)

    feeds = [{"ids": rand(n, dtype="i8", high=500)} for n in (1, 9)]
    converted = check_rounded(kind, make, 500, 64, *feeds, flags=("--optimize", goal))
    assert converted.kinds == ["gather", "matmul"]


def test_int4_scales_beat_those_of_the_maximum():
    w = np.random.default_rng(1).normal(size=(64, 256)).astype(np.float32)
    blocks = w.reshape(-1, 32)
    steps = np.take_along_axis(blocks, np.abs(blocks).argmax(axis=1)[:, None], 1) / -8
    plain = np.clip(np.rint(blocks / steps), -8, 7) * steps - blocks
    ours = stored(w, "int4")[0].reshape(-1, 32) - blocks
    assert np.all((ours**2).sum(axis=1) <= 1.0001 * (plain**2).sum(axis=1))
    assert np.linalg.norm(ours) < 0.96 * np.linalg.norm(plain)


@pytest.mark.parametrize(
    ("kind", "odd", "notice", "error"),
    [
        ("f16", 1e5, "f32, not f16: some are too large", 0),
        ("bf16", 3.4e38, "f32, not bf16: some are too large", 0),
        ("int8", 300, "f16, not int8: an outlier", 1e-3),
        ("int4", 40, "int8, not int4: an outlier", 0.16),
        ("int4", 1e6, "f32, not int4: an outlier", 0),
    ],
)
def test_weights_that_do_not_fit_stay_wider(kind, odd, notice, error):
    w = rand(20, 64)
    w[3, 5] = odd
    kept, notices = stored(w, kind)
    assert np.abs(kept - w).max() <= error
    assert len(notices) == 1 and notice in notices[0] and "node" in notices[0]


@every_type
@pytest.mark.parametrize("odd", [np.nan, -np.inf])
def test_weights_that_are_not_finite_stay_as_they_are(kind, odd):
    w = rand(20, 64)
    w[3, 5] = odd
    notices = check(product(w), flags=("--weights", kind)).summary["notices"]
    assert any("not finite" in notice for notice in notices)


def test_tiny_weights_do_not_vanish_and_dead_channels_are_no_misfit():
    w = rand(20, 64) * np.float32(1e-7)
    kept, notices = stored(w, "f16")
    assert np.array_equal(kept, w) and "too small" in notices[0]

    w = rand(20, 64)
    w[0], w[1] = 0, w[1] * np.float32(1e-39)
    kept, notices = stored(w, "int8")
    assert np.abs(kept - w).max() < 0.004 and not notices


@pytest.mark.parametrize(
    ("dtype", "low", "high", "block", "bytes_each"),
    [(np.uint8, 0, 256, 0, 1.2), (np.int8, -128, 128, 16, 1.7), (ml_dtypes.int4, -8, 8, 32, 0.9)],
)
def test_weights_that_arrive_narrow_stay_narrow_and_exact(dtype, low, high, block, bytes_each):
    def codes(*shape):
        return rand(*shape, dtype="i8", low=low, high=high).astype(dtype)

    shape = (-(-150 // block), 45) if block else (45,)
    layout = {"axis": 0, "block_size": block} if block else {"axis": 1}
    nodes = [node("DequantizeLinear", "q s z", "w", **layout), node("MatMul", "x w", "y")]
    q, s, z = codes(150, 45), rand(*shape, low=0.01), codes(*shape)
    converted = check(build(nodes, {"x": ["m", 150]}, "y", q=q, s=s, z=z))
    assert converted.summary["weight_bytes"] <= bytes_each * q.size

    scales, zeros = (np.repeat(p, block, axis=0)[:150] if block else p for p in (s, z))
    exact = (q.astype(np.float32) - zeros.astype(np.float32)) * scales
    assert np.array_equal(converted.run({"x": np.eye(150, dtype=np.float32)})["y"], exact)


def test_weights_that_no_step_takes_narrow_are_folded_at_any_size():
    q, s = rand(140000, 8, dtype="i1", low=-128, high=128), rand(4375, 8, low=0.01)
    nodes = [
        node("DequantizeLinear", "q s", "w", axis=0, block_size=32),
        node("MatMul", "x w", "y"),
    ]
    assert check(build(nodes, {"x": [1, 140000]}, "y", q=q, s=s)).kinds == ["matmul"]


@pytest.mark.parametrize("zeros", ["", "z"])
def test_matmul_nbits_keeps_its_four_bits(zeros):
    attributes = {"K": 150, "N": 48, "bits": 4, "block_size": 32, "domain": "com.microsoft"}
    constants = {"q": rand(48, 5, 16, dtype="u1", high=256), "s": rand(48, 5, low=0.01)}
    if zeros:
        constants["z"] = rand(48, 3, dtype="u1", high=256)
    layer = node("MatMulNBits", f"x q s {zeros}", "y", **attributes)
    model = build([layer], {"x": ["m", 150]}, {"y": ["m", 48]}, **constants)
    converted = check(model, {"x": rand(1, 150)}, {"x": rand(9, 150)})
    assert converted.kinds == ["matmul"] and converted.summary["weight_bytes"] < 0.8 * 150 * 48


@every_type
def test_weights_inside_a_branch(kind):
    def make(w):
        return parse(
            """g (float[2,64] x, bool c) => (float[2,64] y) { y = If(c) <
              then_branch = a () => (float[2,64] p) { p = MatMul(x, w) },
              else_branch = b () => (float[2,64] q) { t = MatMul(x, w)  q = Neg(t) }> }""",
            w=w.T.copy(),
        )

    check_rounded(
        kind, make, 64, 64, *({"x": rand(2, 64), "c": np.array(c)} for c in (True, False))
    )


def test_a_layer_on_onednn_stays_float32():
    w = rand(32, 64)
    summary = check(product(w), flags=("--weights", "int8", "--backend", "onednn")).summary
    assert summary["weight_bytes"] == w.nbytes
    assert any("placed on oneDNN" in notice for notice in summary["notices"])


def test_size_widens_other_exact_constants_in_each_run():
    half = rand(40, 50).astype(np.float16).astype(np.float32)
    whole = rand(50, 40, dtype="i8", low=1000, high=1256).astype(np.float32)
    model = parse(
        """g (float[40,50] x) => (float[40,50] y) {
          t = Transpose(whole)  u = Mul(x, t)  y = Max(u, half) }""",
        half=half,
        whole=whole,
    )
    converted = check(model, flags=("--optimize", "size"), tolerance=0)
    assert converted.summary["weight_bytes"] < 3.1 * half.size


def test_a_model_with_nothing_to_narrow_gets_a_notice():
    _, [notice] = stored(rand(4, 8), "int8")
    assert "--weights has changed no layer" in notice
