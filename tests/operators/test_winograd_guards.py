"""Winograd's algorithm keeps the promise on accuracy, element by element, on hard inputs."""

import re

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from harness import FOLDER, Player, build, convert, kernel_sets, node, rand, run_tool

PROMISE = 1e-4
LAYERS = {
    "3x3": ([1, 32, 40, 41], 40, [3, 3]),
    "5x5": ([2, 16, 26, 27], 32, [5, 5]),
    "7x7": ([1, 16, 26, 27], 32, [7, 7]),
    "1-D": ([1, 64, 400], 64, [3]),
    "long": ([1, 64, 400], 64, [11]),
    "few tiles": ([1, 192, 7, 8], 192, [3, 3]),
    "3-D": ([1, 24, 8, 18, 19], 33, [3, 3, 3]),
}


def conv_model(shape, w, **constants):
    pads = [taps // 2 for taps in w.shape[2:]] * 2
    layer = node("Conv", ["x", "w", *constants], "y", pads=pads)
    return build([layer], {"x": shape}, "y", w=w, **constants)


def windows_of(x, taps):
    """[n, positions..., channels and taps]"""
    padded = np.pad(x.astype("d"), [(0, 0)] * 2 + [(each // 2,) * 2 for each in taps])
    windows = np.moveaxis(sliding_window_view(padded, taps, tuple(range(2, x.ndim))), 1, x.ndim - 1)
    return windows.reshape(*windows.shape[: x.ndim - 1], -1)


def assert_promise(y, x, w, bias):
    windows, filters = windows_of(x, w.shape[2:]), w.reshape(len(w), -1).astype("d")
    y = np.moveaxis(y, 1, -1)
    with np.errstate(invalid="ignore"):
        sums = windows @ filters.T
        finite = np.isfinite(sums)
        allowed = PROMISE * np.abs(windows).max(-1, keepdims=True) * np.abs(filters).sum(1)
        # Sums start from the bias, so each term rounds at its last place.
        allowed += (allowed > 0) * np.spacing(np.abs(bias)) * 2 * np.sqrt(filters.shape[1])
        np.testing.assert_array_equal(y[~finite], sums[~finite])
        assert (np.abs(y - (sums + bias)) <= allowed)[finite].all()


def profile(converted, x=None):
    flags = []
    if x is not None:
        np.save(FOLDER / "guarded.npy", x)
        flags = ["--input", FOLDER / "guarded.npy"]
    arguments = [converted.path, "--seconds", 0.001, "--profile", *flags]
    return run_tool("nnplay-bench", *arguments, check=True).stdout


def direct_tiles(converted, x):
    text = profile(converted, x)
    assert "winograd" in text
    return sum(map(int, re.findall(r"\((\d+) of \d+ tiles direct", text)))


def hard_inputs(shape):
    def with_values(*values):
        x = rand(*shape)
        for value in values:
            x[tuple(rand(dtype=int, high=extent) for extent in shape)] = value
        return x

    along = np.arange(shape[-1])
    yield with_values(np.nan, np.inf, -np.inf, np.inf)
    yield with_values(1e9, -1e9, 1e4, 100, 1e36)
    yield rand(*shape) * (along % 23 < 9)
    yield rand(*shape) * (rand(shape[0], 1, *shape[2:]) > 0.98)
    yield rand(*shape) * np.float32(10) ** np.float32(along % 17 // 4 * -2)
    yield np.sign(rand(*shape)) * np.where(along % 20 < 9, np.float32(0.04), 1)
    yield rand(*shape) * np.float32(1e-30)


@pytest.mark.parametrize("name", LAYERS)
def test_each_output_is_as_right_as_its_own_window_allows(name):
    shape, outputs, taps = LAYERS[name]
    w, bias = rand(outputs, shape[1], *taps), rand(outputs)
    w[rand(*w.shape) > 0.96] = 0
    converted = convert(conv_model(shape, w, b=bias))
    assert "winograd" in profile(converted)
    for x in hard_inputs(shape):
        for isa in kernel_sets():
            y = Player(converted.model, 1, isa).run({"x": x})["y"]
            assert_promise(y, x, w, bias)
        assert Player(converted.model, 2, isa).run({"x": x})["y"].tobytes() == y.tobytes()


def test_a_huge_value_does_not_pass_through_a_tap_of_zero():
    w, x = rand(32, 32, 3, 3), rand(1, 32, 30, 30)
    w[:, 5, 1, 1], x[0, 5, 14, 14] = 0, 1e20
    converted = convert(conv_model(list(x.shape), w))
    assert direct_tiles(converted, x) > 0
    expected = windows_of(x, [3, 3])[0, 14, 14] @ w.reshape(32, -1).T
    np.testing.assert_allclose(converted.run({"x": x})["y"][0, :, 14, 14], expected, atol=1e-4)


def test_a_large_channel_with_faint_weights_hides_no_sentinel_in_the_others():
    w, x = rand(32, 32, 3, 3), rand(1, 32, 30, 30)
    w[:, 0] *= 1e-8
    x[:, 0] *= 1e8
    x[0, 1:, 14, 14] = 1e8
    converted = convert(conv_model(list(x.shape), w))
    assert "winograd" in profile(converted)
    expected = np.moveaxis(windows_of(x, [3, 3]) @ w.reshape(32, -1).T, -1, 1)
    np.testing.assert_allclose(converted.run({"x": x})["y"], expected, rtol=1e-3, atol=1e-3)


def test_ordinary_inputs_and_black_borders_stay_on_the_fast_path():
    x = np.maximum(rand(1, 32, 50, 50), 0)
    converted = convert(conv_model(list(x.shape), rand(32, 32, 3, 3)))
    assert direct_tiles(converted, x) == 0
    x[:, :, :11], x[:, :, -14:] = 0, 0
    assert direct_tiles(converted, x) == 0
    x[0, 0, 25, 25] = np.nan
    assert 0 < direct_tiles(converted, x) <= 4


def with_filter(w, one):
    w[7] = one
    return w


def with_dominant_taps(w):
    w[range(len(w)), range(len(w)), 0, 0] += 1
    return w


@pytest.mark.parametrize("noise", [0.025, 0.04, 0.06])
def test_filters_that_one_tap_dominates_get_a_stricter_guard(noise):
    shape, w = [1, 64, 50, 50], with_dominant_taps(rand(64, 64, 3, 3) * np.float32(noise))
    converted = convert(conv_model(shape, w))
    assert "winograd" in profile(converted)
    for faintness in (10, 15, 22, 60):
        x, patch = np.sign(rand(*shape)) * rand(*shape, low=0.8), (np.arange(50) + 1) % 12 < 3
        x[:, :, patch[:, None] & patch] /= faintness
        assert_promise(converted.run({"x": x})["y"], x, w, np.zeros(64))


HAND_WRITTEN = {
    "small integers": lambda w: np.round(w * 4),
    "large integers": lambda w: np.round(w * 30000),
    "multiples of a ninth": lambda w: np.round(w * 100) / np.float32(9),
    "of one sign": np.abs,
    "masked": lambda w: w * np.float32([[1, 1, 1], [1, 0, 0], [0, 0, 0]]),
    "one filter of ones": lambda w: with_filter(w, 1),
    "one selection": lambda w: with_filter(w, w[7] == w[7].max()),
    "channels in other units": lambda w: w * np.float32([1, 1e-6] * 16)[:, None, None],
    "one tap each and noise": lambda w: with_dominant_taps(w * np.float32(1e-4)),
    "an infinity": lambda w: np.where(w == w.max(), np.inf, w),
}


@pytest.mark.parametrize("name", HAND_WRITTEN)
def test_weights_that_do_not_look_trained_stay_direct(name):
    w = HAND_WRITTEN[name](rand(32, 32, 3, 3))
    assert "winograd" not in profile(convert(conv_model([1, 32, 40, 40], w)))


def test_dead_filters_and_a_few_dead_channels_still_look_trained():
    w = with_filter(rand(32, 32, 3, 3), 0)
    w[3] *= 1e-12
    w[:, :4] *= 1e-13
    assert "winograd" in profile(convert(conv_model([1, 32, 40, 40], w)))


@pytest.mark.parametrize("outputs", [1, 3, 20])
@pytest.mark.parametrize(("taps", "stride"), [(3, 2), (4, 2), (5, 3), (7, 5), (2, 5), (3, 1)])
def test_a_transposed_convolution_takes_a_nan_only_where_its_taps_reach(taps, stride, outputs):
    x, w, bias = rand(1, 16, 12, 12), rand(16, outputs, taps, taps), rand(outputs)
    x[0, 2, 5, 6] = np.nan
    layer = node("ConvTranspose", "x w b", "y", strides=[stride] * 2)
    y = convert(build([layer], {"x": x}, "y", w=w, b=bias)).run({"x": x})["y"]
    expected = np.zeros(y.shape) + bias[:, None, None]
    for i, j in np.ndindex(taps, taps):
        rows, columns = (slice(first, first + 11 * stride + 1, stride) for first in (i, j))
        expected[0, :, rows, columns] += np.einsum("chw,cm->mhw", x[0], w[:, :, i, j], dtype="d")
    assert np.isnan(expected).sum() == outputs * taps * taps
    np.testing.assert_allclose(y, expected, atol=1e-4)
