"""Tiny networks whose answers can be worked out by hand."""

import numpy as np
import pytest

from harness import Player, assert_close, convert, parse, rand


def test_a_scaled_relu():
    model = parse(
        "g (float[1] x) => (float[1] y) { a = Mul(x, w)  c = Add(a, b)  y = Relu(c) }",
        w=10.0,
        b=20.0,
    )
    assert convert(model).run({"x": np.float32([3.1415])})["y"] == pytest.approx([51.415], abs=1e-5)


def test_two_linear_layers_are_one():
    v, a, w, b, x = rand(4, 8), rand(8), rand(8, 3), rand(3), rand(1, 4)
    text = "g (float[1,4] x) => (float[1,3] y) { h = Gemm(x, v, a)  y = Gemm(h, w, b) }"
    converted = convert(parse(text, v=v, a=a, w=w, b=b))
    assert converted.kinds == ["matmul"]
    assert_close(converted.run({"x": x})["y"], (x @ v + a) @ w + b)


def test_a_convolution_then_tanh_then_a_dense_layer():
    taps, dense, x = [0.64346087, 1.0765818], np.arange(1.0, 10), rand(1, 1, 10)
    model = parse(
        """g (float[1,1,10] x) => (float[1,1] y) {
            c = Conv(x, taps)  t = Tanh(c)  row = Flatten(t)  y = Gemm(row, dense, bias) }""",
        taps=[[taps]],
        dense=np.float32(dense[:, None]),
        bias=[0.1],
    )
    values = np.float64(x.ravel())
    expected = np.tanh(taps[0] * values[:-1] + taps[1] * values[1:]) @ dense + 0.1
    assert convert(model).run({"x": x})["y"].item() == pytest.approx(expected, abs=2e-5)


def test_a_recurrent_cell_after_two_steps_and_after_four():
    model = parse(
        """g (float[1,1,2] x) => (float[1,1,1,3] y) {
            y = RNN<hidden_size=3>(x, wi, wh, b, , h) }""",
        wi=[[[0.02, 0.05], [0.03, 0.06], [0.04, 0.07]]],
        wh=[[[0.2, 0.5, 0.8], [0.3, 0.6, 0.9], [0.4, 0.7, 1]]],
        b=[[0.002, 0.003, 0.004, 0, 0, 0]],
        h=[[[2.0, 3, 4]]],
    )
    player = Player(convert(model, "--stream").model)
    steps = [player.run({"x": np.float32([[[0, 1]]])})["y"].ravel() for _ in range(4)]
    assert steps[1] == pytest.approx([0.914112, 0.952953, 0.974463], abs=2e-6)
    assert steps[3] == pytest.approx([0.901624, 0.944008, 0.968435], abs=2e-6)
