"""A first layer reads the planes of its input where they lie."""

import pytest

from harness import build, check, node, rand


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_a_first_layer_needs_no_transposing_copy(channels):
    nodes = [
        node("Conv", "x w", "t", pads=[2, 0, 1, 3], strides=[2, 1], dilations=[2, 1]),
        node("GlobalMaxPool", "t", "y"),
    ]
    model = build(nodes, {"x": ["n", channels, "h", "w"]}, "y", w=rand(10, channels, 3, 2))
    sizes = [(1, 2, 1), (5, 4, 7), (2, 30, 1500)]
    converted = check(model, *({"x": rand(n, channels, h, w)} for n, h, w in sizes))
    assert converted.kinds[0] == "conv"


def test_planes_give_every_pixel_of_a_strided_layer():
    conv = node("Conv", "x w", "y", pads=[3, 3, 3, 3], strides=[2, 2])
    check(build([conv], {"x": [2, 3, 91, 130]}, "y", w=rand(20, 3, 7, 7)))
