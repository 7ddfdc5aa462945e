"""Convolutions that get a kernel or a chain of their own, against ONNX Runtime."""

import numpy as np
import pytest

from harness import Player, build, check, node, rand, run_tool


def profile(converted):
    return run_tool("nnplay-bench", converted.path, "--seconds", 0.001, "--profile").stdout


def weights(*shape):
    return rand(*shape) / np.float32(np.sqrt(np.prod(shape[1:])))


@pytest.mark.parametrize(("size", "groups"), [(2, 3), (2, 21), (4, 32), (8, 7), (16, 3)])
@pytest.mark.parametrize("attributes", [{}, {"strides": [2, 2]}, {"dilations": [2, 2]}])
def test_small_groups_share_vectors(size, groups, attributes):
    channels = size * groups
    layer = node("Conv", "x w b", "y", group=groups, pads=[1] * 4, **attributes)
    w = weights(channels, size, 3, 3)
    converted = check(build([layer], {"x": [2, channels, 9, 33]}, "y", w=w, b=rand(channels)))
    assert "small groups" in profile(converted)

    x = rand(2, channels, 9, 33)
    x[:, size] = np.nan
    reached = np.isnan(converted.run({"x": x})["y"]).any(axis=(0, 2, 3))
    assert (reached == (np.arange(channels) // size == 1)).all()


@pytest.mark.parametrize("channels", [40, 300])
@pytest.mark.parametrize("dilation", [7, 12, 36])
def test_taps_in_the_padding_are_left_out(channels, dilation):
    nodes = [
        node("Conv", "x w b", "t", dilations=[dilation] * 2, pads=[dilation] * 4),
        node("Add", "t skip", "s"),
        node("Relu", "s", "y"),
    ]
    feed = {"x": rand(2, channels, 17, 16), "skip": rand(2, 112, 17, 16)}
    converted = check(build(nodes, feed, "y", w=weights(112, channels, 3, 3), b=rand(112)), feed)
    assert len({Player(converted.model, n).run(feed)["y"].tobytes() for n in (1, 2, 3)}) == 1


def test_large_images_go_through_chains_of_a_whole_block():
    same = {"pads": [1] * 4}
    nodes = [
        node("Conv", "x first", "a", strides=[2, 2], **same),
        node("MaxPool", "a", "b", kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", "b expand", "c"),
        node("Relu", "c", "d"),
        node("Conv", "d each", "e", group=96, **same),
        node("Relu", "e", "f"),
        node("Conv", "f project", "g"),
        node("Add", "g b", "y"),
    ]
    constants = {"first": weights(16, 3, 3, 3), "expand": weights(96, 16, 1, 1)}
    constants |= {"each": weights(96, 1, 3, 3), "project": weights(16, 96, 1, 1)}
    model = build(nodes, {"x": ["n", 3, "h", "w"]}, "y", **constants)
    feeds = [{"x": rand(n, 3, h, w)} for n, h, w in [(1, 224, 224), (3, 37, 150), (1, 4, 4)]]
    converted = check(model, *feeds)
    for feed in feeds:
        assert len({Player(converted.model, n).run(feed)["y"].tobytes() for n in (1, 2, 3)}) == 1
    shape = ["--shape", "x=1x3x224x224"]
    text = run_tool("nnplay-bench", converted.path, "--seconds", 0.001, "--profile", *shape).stdout
    assert "+ 2x2 Max" in text
    assert "depthwise + 1x1 direct" in text


def test_thin_heads_on_one_input_are_one_layer():
    heads = {"boxes": 4, "scores": 1, "points": 10}
    nodes = [node("Conv", f"x w_{name}", f"t_{name}") for name in heads]
    nodes += [node("Softmax", f"t_{name}", name) for name in heads]
    constants = {f"w_{name}": weights(outputs, 24, 1, 1) for name, outputs in heads.items()}
    converted = check(build(nodes, {"x": [1, 24, 5, 16]}, list(heads), **constants))
    assert profile(converted).count("1x1 direct") == 1
