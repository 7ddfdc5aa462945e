"""Fourier transforms against NumPy's, and their windows."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from harness import NnplayError, build, check, node, rand


def as_complex(x):
    return x[..., 0].astype(np.float64) + (1j * x[..., 1] if x.shape[-1] == 2 else 0)


def as_pairs(z, dtype=np.float32):
    return {"y": np.stack([z.real, z.imag], -1).astype(dtype)}


@pytest.mark.parametrize("length", [1, 2, 8, 60, 61, 67, 400, 1024, 2 * 1009])
@pytest.mark.parametrize("inverse", [0, 1])
def test_dft_of_any_length(length, inverse):
    model = build([node("DFT", "x", "y", inverse=inverse)], {"x": ["n", length, 2]}, "y")
    transform = np.fft.ifft if inverse else np.fft.fft
    feeds = [{"x": rand(count, length, 2)} for count in (1, 19)]
    check(
        model,
        *feeds,
        expected=lambda feed: as_pairs(transform(as_complex(feed["x"]))),
        tolerance=1e-5,
    )


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-13)])
def test_dft_of_a_length_known_only_at_run_time(dtype, tolerance):
    nodes = [node("DFT", "x", "y", onesided=1)]
    model = build(nodes, {"x": (dtype, [2, "n", 3, 1])}, "y", opset=17)
    feeds = [{"x": rand(2, length, 3, 1, dtype=dtype)} for length in (1, 2, 17, 64, 301)]
    check(
        model,
        *feeds,
        tolerance=tolerance,
        expected=lambda feed: as_pairs(np.fft.rfft(feed["x"][..., 0], axis=1), dtype),
    )


@pytest.mark.parametrize("length", [5, 12, 21, 67])
def test_dft_length_cuts_or_pads(length):
    x = rand(3, 7, 2)
    model = build([node("DFT", "x n", "y")], {"x": x}, "y", n=length)
    check(model, {"x": x}, expected=as_pairs(np.fft.fft(as_complex(x), length)))
    model = build([node("DFT", "x n", "y", inverse=1, onesided=1)], {"x": x}, "y", n=length)
    check(
        model, {"x": x}, expected={"y": np.float32(np.fft.irfft(as_complex(x), length)[..., None])}
    )


@pytest.mark.parametrize(("parts", "onesided"), [(1, 1), (1, 0), (2, 0)])
def test_stft_of_a_signal_of_any_length(parts, onesided):
    window = rand(40)
    nodes = [node("STFT", "x step window", "y", onesided=onesided)]
    model = build(nodes, {"x": ["n", "t", parts]}, "y", step=16, window=window)

    def expected(feed):
        frames = np.lib.stride_tricks.sliding_window_view(as_complex(feed["x"]), 40, 1)[:, ::16]
        return as_pairs(np.fft.fft(frames * window)[..., : 21 if onesided else 40])

    converted = check(
        model, {"x": rand(2, 500, parts)}, {"x": rand(1, 40, parts)}, expected=expected
    )
    with pytest.raises(NnplayError, match="too small"):
        converted.run({"x": rand(1, 39, parts)})


@pytest.mark.parametrize("op", ["HannWindow", "HammingWindow", "BlackmanWindow"])
@pytest.mark.parametrize("periodic", [0, 1])
def test_windows_in_double(op, periodic):
    feed = {"n": np.array(33)}
    model = build([node(op, "n", "y", periodic=periodic, output_datatype=11)], feed, "y")
    check(
        model, feed, expected={"y": ReferenceEvaluator(model).run(None, feed)[0]}, tolerance=1e-12
    )


def test_a_constant_mel_bank_folds_into_the_product():
    nodes = [
        node("MelWeightMatrix", "bands length rate low high", "bank"),
        node("MatMul", "x bank", "y"),
    ]
    constants = {"bands": 80, "length": 400, "rate": 16000, "low": 20.0, "high": 7600.0}
    assert check(build(nodes, {"x": [3, 201]}, "y", **constants)).kinds == ["matmul"]
