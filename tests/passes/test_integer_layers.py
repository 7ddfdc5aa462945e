"""Layers between QuantizeLinear and DequantizeLinear compute in integers."""

import numpy as np
import pytest

from harness import check, parse, rand


def coded(layer, x, weights, channel_axis):
    """`layer` takes xf, wf and bf, and gives yf."""
    channels = weights[channel_axis]
    w_scale = rand(channels, low=0.001, high=0.002)
    return parse(
        f"""g (uint8{x} x) => (float[{",".join("?" * len(x))}] y) {{
            xf = DequantizeLinear(x, x_scale, x_zero)
            wf = DequantizeLinear<axis={channel_axis}>(w, w_scale)
            bf = DequantizeLinear<axis=0>(b, b_scale)
            {layer}
            q = QuantizeLinear(yf, y_scale, y_zero)
            y = DequantizeLinear(q, y_scale, y_zero) }}""",
        x_scale=0.0625,
        x_zero=np.uint8(100),
        w=rand(*weights, dtype=np.int8, low=-64, high=64),
        w_scale=w_scale,
        b=rand(channels, dtype=np.int32, low=-5000, high=5000),
        b_scale=w_scale * np.float32(0.0625),
        y_scale=0.03,
        y_zero=np.uint8(120),
    )


@pytest.mark.parametrize(
    ("layer", "x", "weights", "channel_axis"),
    [
        ("yf = Conv<pads=[1,1,1,1]>(xf, wf, bf)", [2, 8, 5, 6], [20, 8, 3, 3], 0),
        ("yf = Conv<strides=[2,2], group=2>(xf, wf, bf)", [1, 6, 7, 7], [10, 3, 3, 3], 0),
        ("t = Conv<pads=[1,1], group=20>(xf, wf, bf)  yf = Relu(t)", [1, 20, 9], [20, 1, 3], 0),
        ("t = MatMul(xf, wf)  yf = Add(t, bf)", [2, 3, 45], [45, 33], 1),
        ("yf = Gemm<transB=1>(xf, wf, bf)", [3, 32], [7, 32], 0),
    ],
)
def test_a_layer_between_bytes_is_one_integer_step(layer, x, weights, channel_axis):
    feeds = {"x": rand(*x, dtype=np.uint8, low=0, high=256)}
    converted = check(coded(layer, x, weights, channel_axis), feeds)
    assert [kind for kind in converted.kinds if kind != "copy"] == ["integer", "map"]


@pytest.mark.parametrize(
    ("body", "x", "weights"),
    [
        ("p = Pad(x, pads)  s = ConvInteger(p, v, zero)", [1, 4, 5, 5], [6, 4, 3, 3]),
        (
            """a, b = Split<axis=1, num_outputs=2>(x)
               c = ConvInteger(a, v, zero)  d = ConvInteger(b, w, zero)
               s = Concat<axis=1>(c, d)""",
            [1, 8, 5, 5],
            [6, 4, 3, 3],
        ),
        (
            """a = MatMulInteger(x, v, zero)  b = MatMulInteger(x, w, zero)
               c = Cast<to=1>(a)  d = Cast<to=1>(b)  s = Max(c, d)""",
            [3, 8],
            [8, 5],
        ),
    ],
    ids=["merge_padding", "group_convolutions", "merge_products"],
)
def test_a_pass_that_would_lose_the_zero_point_leaves_integer_layers_alone(body, x, weights):
    model = parse(
        f"g (uint8{x} x) => (float[{','.join('?' * len(x))}] y) {{ {body}  y = Cast<to=1>(s) }}",
        v=rand(*weights, dtype=np.uint8, low=0, high=256),
        w=rand(*weights, dtype=np.uint8, low=0, high=256),
        zero=np.uint8(100),
        pads=np.array([0, 0, 1, 1, 0, 0, 1, 1]),
    )
    assert "integer" in check(model, {"x": rand(*x, dtype=np.uint8, low=0, high=256)}).kinds
