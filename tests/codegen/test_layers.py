"""The steps whose C calls kernels, against ONNX Runtime. Many layers share each compilation."""

import numpy as np
import pytest
from generated import STRICT, RunFailed, build, check, execute, shape_flags

import harness
from harness import node, rand

# Single floats as on a microcontroller, and whatever vectors this CPU has.
BUILDS = {"scalar": ("-O1", "-U__SSE2__", "-U__aarch64__"), "native": ("-O1", "-march=native")}


class Layers:
    """A model of independent layers, each with inputs and outputs of its own."""

    def __init__(self):
        self.nodes, self.feeds, self.constants, self.outputs = [], {}, {}, []

    def input(self, *shape, **values):
        name = f"x{len(self.feeds)}"
        self.feeds[name] = rand(*shape, **values)
        return name

    def _name(self, operand):
        if isinstance(operand, str):
            return operand
        name = f"c{len(self.constants)}"
        self.constants[name] = operand
        return name

    def op(self, kind, *operands, results=1, **attributes):
        """Operands are names or constants."""
        names = [f"t{len(self.nodes)}_{i}" for i in range(results)]
        self.nodes.append(node(kind, [self._name(x) for x in operands], names, **attributes))
        return names[0] if results == 1 else names

    def add(self, kind, *operands, **attributes):
        names = self.op(kind, *operands, **attributes)
        self.outputs += [names] if isinstance(names, str) else names

    @property
    def model(self):
        return harness.build(self.nodes, self.feeds, self.outputs, **self.constants)

    def check(self, folder, *kernels, **how):
        network = check(self.model, folder, self.feeds, **how)
        assert [name for name in kernels if f"net_{name}(" not in network.source] == []
        return network

    def check_against_player(self, folder, *flags, **how):
        """For flags that change the answer. The player's own tests hold it to the truth."""
        flags = [*flags, *shape_flags(self.feeds)]
        network = build(self.model, folder, *flags, **how)
        player = harness.convert(self.model, *flags, "--optimize", "size")
        harness.assert_close(network.run(self.feeds), player.run(self.feeds))
        return network


@pytest.fixture
def layers():
    return Layers()


@pytest.mark.parametrize("kind", BUILDS)
def test_products(layers, tmp_path, kind):
    for m, k, n in [(1, 5, 1), (2, 40, 9), (7, 3, 24), (53, 17, 35)]:
        product = layers.op("Gemm", layers.input(m, k), rand(k, n), rand(n))
        layers.add("Relu", layers.op("Add", product, layers.input(m, n)))
    for activation in ("Tanh", "LeakyRelu", "HardSwish"):
        layers.add(activation, layers.op("MatMul", layers.input(2, 3, 6), 4 * rand(6, 18)))
    layers.add("MatMul", layers.input(2, 3, 5, 4), layers.input(3, 4, 19))
    layers.add("MatMul", layers.input(3, 1, 4), rand(3, 4, 5))
    for dtype in (np.int32, np.int64, np.float64):
        layers.add("MatMul", layers.input(2, 3, 4, dtype=dtype), rand(4, 5, dtype=dtype))
    layers.check(tmp_path, "multiply", "pack", options=BUILDS[kind])


CONVOLUTIONS = [
    ((1, 3, 9, 11), (10, 3, 3, 3), {"pads": [1, 1, 1, 1], "strides": [2, 2]}),
    ((2, 8, 6, 7), (20, 8, 3, 2), {"pads": [2, 0, 0, 1], "dilations": [2, 3]}),
    ((1, 6, 5, 5), (9, 2, 3, 3), {"pads": [1, 1, 1, 1], "group": 3}),
    ((2, 6, 4, 5), (4, 3, 1, 1), {"group": 2}),
    ((1, 5, 7, 7), (3, 5, 1, 1), {"strides": [2, 3], "pads": [1, 0, 0, 2]}),
    ((1, 1, 40), (6, 1, 8), {"strides": [4]}),
    ((1, 7, 1), (5, 7, 3), {"pads": [1, 1]}),
    ((1, 5, 4, 5, 6), (4, 5, 2, 3, 3), {"pads": [1, 1, 0, 0, 1, 2]}),
    ((2, 27, 6, 7), (27, 1, 3, 3), {"pads": [1, 1, 1, 1], "group": 27}),
    ((1, 18, 9, 9), (18, 1, 5, 3), {"strides": [2, 2], "dilations": [1, 2], "group": 18}),
    ((1, 3, 3, 4, 5), (3, 1, 3, 2, 2), {"pads": [1, 0, 1, 1, 1, 0], "group": 3}),
]


@pytest.mark.parametrize("kind", BUILDS)
def test_convolutions(layers, tmp_path, kind):
    for index, (x, w, attributes) in enumerate(CONVOLUTIONS):
        result = layers.op("Conv", layers.input(*x), rand(*w), rand(w[0]), **attributes)
        layers.add("Sigmoid" if index % 2 else "Relu", result)
    # Its phases are convolutions with negative padding, into strided parts of the result.
    x = layers.input(1, 5, 4, 6)
    layers.add("ConvTranspose", x, rand(5, 3, 3, 4), strides=[2, 2], pads=[3, 2, 1, 4])
    x = layers.op("Conv", layers.input(1, 2, 6, 6), rand(8, 2, 1, 1))
    for w, group in [(rand(8, 8, 3, 3), 1), (rand(8, 1, 3, 3), 8)]:
        layers.add("Add", layers.op("Conv", x, w, pads=[1, 1, 1, 1], group=group), x)
    layers.check(tmp_path, "multiply", "convolve_depthwise", options=BUILDS[kind])


@pytest.mark.parametrize("kind", BUILDS)
@pytest.mark.parametrize("weights", ["f16", "bf16", "int8", "int4"])
def test_narrow_weights(layers, tmp_path, weights, kind):
    for rows in (1, 3, 53):
        layers.add("MatMul", layers.input(rows, 200), rand(200, 40))
    layers.add("Conv", layers.input(1, 32, 5, 5), rand(40, 16, 3, 3), pads=[1, 1, 1, 1], group=2)
    gates = [rand(2, 192, 64) / 8, rand(2, 192, 64) / 8]
    layers.add("GRU", layers.input(3, 1, 64), *gates, hidden_size=64, direction="bidirectional")
    layers.add("Gather", rand(100, 64), layers.input(5, dtype=np.int64, low=-100, high=100))
    source = layers.check_against_player(
        tmp_path, "--weights", weights, options=BUILDS[kind]
    ).source
    # Only Clang finds an inline function that one branch of an #if leaves unused.
    execute("clang-19", *STRICT, *BUILDS[kind], "-fsyntax-only", tmp_path / "net.c")
    assert "net_multiply_few(" in source
    assert "net_multiply_narrow(" in source


def test_pooling(layers, tmp_path):
    windows = [
        {"kernel_shape": [2, 2], "strides": [2, 2]},
        {"kernel_shape": [3, 3], "strides": [2, 3], "pads": [1, 0, 1, 2], "ceil_mode": 1},
        {"kernel_shape": [3, 2], "dilations": [2, 2], "pads": [1, 1, 1, 1]},
    ]
    for window in windows:
        layers.add("MaxPool", layers.input(2, 5, 8, 9), **window)
        layers.add("MaxPool", layers.input(1, 5, 8, 9, dtype=np.uint8, high=256), **window)
        for counts in (0, 1):
            layers.add("AveragePool", layers.input(1, 5, 8, 9), count_include_pad=counts, **window)
    layers.add("AveragePool", layers.input(1, 2, 4, 5, 6), kernel_shape=[2, 3, 2], pads=[1] * 6)
    layers.add("LpPool", layers.input(1, 2, 9), kernel_shape=[3], pads=[1, 1])
    layers.check(tmp_path, "pool_max", "pool_max_bytes", "pool_average")


@pytest.mark.parametrize("kind", BUILDS)
def test_integer_sums_are_exact(layers, tmp_path, kind):
    def some_bytes(*shape):
        return layers.input(*shape, dtype=np.uint8, high=256)

    def codes(*shape):
        return rand(*shape, dtype=np.uint8, high=256)

    for x, w, attributes in CONVOLUTIONS:
        layers.add("ConvInteger", some_bytes(*x), codes(*w), some_bytes(), codes(), **attributes)
    for m, k, n in [(1, 8, 3), (6, 13, 40), (30, 1100, 17)]:
        layers.add("MatMulInteger", some_bytes(m, k), codes(k, n), np.uint8(131), codes(n))
    kernels = ("multiply_integers", "convolve_integer_depthwise", "sum_rows")
    layers.check(tmp_path, *kernels, tolerance=0, options=BUILDS[kind])


def test_statically_quantised_layers(layers, tmp_path):
    x = layers.op("Relu", layers.op("Conv", layers.input(1, 8, 8, 8), rand(32, 8, 3, 3), rand(32)))
    x = layers.op("HardSwish", layers.op("Conv", x, rand(32, 1, 3, 3), pads=[1] * 4, group=32))
    x = layers.op("Add", layers.op("Conv", x, rand(32, 32, 1, 1)), x)
    x = layers.op("AveragePool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    layers.add("Gemm", layers.op("Flatten", x), rand(288, 20), rand(20))
    (tmp_path / "samples").mkdir()
    np.save(tmp_path / "samples" / "x.npy", layers.feeds["x0"])
    flags = ("--quantize", "int8", "--calibration", tmp_path / "samples")
    assert "net_to_byte(" in layers.check_against_player(tmp_path, *flags).source


def test_dynamically_quantised_layers(layers, tmp_path):
    for m, k, n in [(1, 128, 64), (9, 131, 70)]:
        layers.add("Relu", layers.op("Gemm", layers.input(m, k), rand(k, n), rand(n)))
    assert (
        "net_quantize_rows("
        in layers.check_against_player(tmp_path, "--quantize", "dynamic").source
    )


def test_softmax_and_norm(layers, tmp_path):
    for length in (1, 13, 700):
        layers.add("Softmax", layers.input(2, 3, length, low=-60, high=60))
        layers.add("LogSoftmax", layers.input(length, 2), axis=0)
        layers.add("LayerNormalization", layers.input(3, length + 1), *rand(2, length + 1))
    layers.check(tmp_path, "softmax_rows", "norm_rows")


def test_long_rows_are_reduced_and_keep_a_nan(layers, tmp_path):
    for kind in ("ReduceMax", "ReduceMin", "ReduceMean"):
        layers.add(kind, layers.input(3, 300, low=-9, high=-1 if kind == "ReduceMax" else 9), [1])
    network = layers.check(tmp_path, "reduce_row", options=("-O3",))
    for x in layers.feeds.values():
        x[0, 7], x[1, 299] = np.nan, -np.nan
    for y in network.run(layers.feeds).values():
        assert np.isnan(y).ravel().tolist() == [True, True, False]


def test_branchless_functions_at_their_edges(layers, tmp_path):
    edges = [0, 1e-30, 0.5, 1.5, 2.5, 9, 87, 100, 2**23 - 0.5, 2**23 + 1, 2e9, 3e38, np.inf, np.nan]
    x = np.float32([*edges, *np.negative(edges)])
    name = layers.input(x.size)
    for kind in ("Exp", "Sigmoid", "Tanh", "Round"):
        layers.add(kind, name)
    layers.add("Cast", name, to=6)
    network = build(layers.model, tmp_path, options=("-O3", "-march=native"))
    *results, rounded, integers = network.run({name: x}).values()
    wide = x.astype(np.float64)
    with np.errstate(over="ignore"):
        truths = np.float32([np.exp(wide), 1 / (1 + np.exp(-wide)), np.tanh(wide)])
    np.testing.assert_allclose(results, truths, rtol=1e-6, atol=1e-37)
    np.testing.assert_array_equal(rounded, np.rint(x))
    saturated = np.clip(np.nan_to_num(wide), -(2**31), 2**31 - 1)
    np.testing.assert_array_equal(integers, saturated.astype(np.int32))


def test_recurrent_layers(layers, tmp_path):
    def add(kind, gates, batch, lengths="", peepholes="", **attributes):
        d, n = 2 if attributes.get("direction") == "bidirectional" else 1, 9
        weights = [rand(d, gates * n, 3), rand(d, gates * n, n), rand(d, 2 * gates * n)]
        states = [layers.input(d, batch, n) for _ in range(2 if kind == "LSTM" else 1)]
        operands = [layers.input(4, batch, 3), *weights, lengths, *states]
        operands += [peepholes] if kind == "LSTM" else []
        layers.add(kind, *operands, results=1 + len(states), hidden_size=n, **attributes)

    lengths = layers.input(6, dtype=np.int32, low=1, high=5)
    add("RNN", 1, 1, activations=["Relu"])
    add("GRU", 3, 5, linear_before_reset=1, direction="reverse")
    add("GRU", 3, 6, lengths, direction="bidirectional")
    add("LSTM", 4, 6, lengths, direction="bidirectional")
    add("LSTM", 4, 2, peepholes=rand(1, 27), clip=0.7)
    network = layers.check(tmp_path, "step_gru", "step_lstm", "update_cell", "reset_cell")
    with pytest.raises(RunFailed):
        network.run(layers.feeds | {lengths: np.full(6, 5, np.int32)})


def test_attention(layers, tmp_path):
    def heads(rows, width=12):
        return layers.input(2, 3, rows, width)

    layers.add("Attention", heads(5), heads(19), heads(19, 7))
    layers.add("Attention", heads(6), heads(6), heads(6), is_causal=1)
    layers.add("Attention", heads(4), heads(9), heads(9), layers.input(4, 9))
    layers.add("Attention", heads(1), heads(20), heads(20), layers.input(1, 20, dtype=bool))
    model = harness.build(layers.nodes, layers.feeds, layers.outputs, opset=23)
    assert "net_weigh(" in check(model, tmp_path, layers.feeds).source


def test_fourier_transforms_and_resampling(layers, tmp_path):
    layers.add("DFT", layers.input(1, 16, 1), onesided=1)
    layers.add("DFT", layers.input(3, 13, 30, 2), inverse=1)
    layers.add("DFT", layers.input(2, 12, 2, dtype=np.float64))
    for mode in ("linear", "cubic"):
        scales = np.float32([1, 1, 1.7, 0.6])
        layers.add("Resize", layers.input(2, 3, 5, 9), "", scales, mode=mode)
    layers.add("GridSample", layers.input(2, 3, 5, 6), layers.input(2, 4, 3, 2))
    layers.check(tmp_path, "fft_pass_f32", "fft_pass_f64", "blend_pixels")


def test_layers_whose_sizes_depend_on_data(layers, tmp_path):
    chosen = layers.op("Compress", layers.input(9, 2, 6), layers.input(9, dtype=bool), axis=0)
    layers.add("Softmax", layers.op("MatMul", chosen, rand(6, 5)))
    image = layers.op("Transpose", layers.op("Unsqueeze", chosen, [0]), perm=[0, 2, 3, 1])
    image = layers.op("Conv", image, rand(4, 2, 3, 3), pads=[1] * 4)
    image = layers.op("Conv", image, rand(4, 1, 3, 3), pads=[1] * 4, group=4)
    layers.add("MaxPool", image, kernel_shape=[3, 3], pads=[1] * 4)
    layers.check(tmp_path, "multiply", "pool_max")


def test_only_the_kernels_in_use_are_copied(layers, tmp_path):
    layers.add("Softmax", layers.input(4))
    source = layers.check(tmp_path, "softmax_rows").source
    assert "multiply" not in source
    assert "nnp_" not in source.lower()
