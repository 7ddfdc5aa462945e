"""Generated C that takes pictures of any size, up to a bound."""

import pytest
from generated import SANITIZED, RunFailed, build, generate, self_test

from fitting import FITS, fitted, photo
from frames import frame, rgb_of
from harness import assert_close, parse
from nnplay_ctypes import Refused

MODEL = parse("g (float[1,12,20,3] x) => (float[1,12,20,3] y) { y = Identity(x) }")
BOUNDS = ("--dim", "picture_height=1..90", "--dim", "picture_width=1..70")


@pytest.mark.parametrize("fit", FITS)
def test_the_context_says_how_large_the_picture_is(fit, tmp_path):
    network = build(MODEL, tmp_path, "--image", "x", "--fit", fit, *BOUNDS)
    for size in [(90, 70), (1, 1), (90, 1), (1, 70), (90, 11), (5, 70), (12, 20), (33, 47), (7, 9)]:
        x = photo(*size)
        assert_close(network.run({"x": x})["y"], fitted(x, fit, 12, 20), 1e-5, context=size)
    for x in (photo(91, 5), photo(5, 0), photo(5, 5, channels=4)):
        with pytest.raises(RunFailed, match="1"):
            network.run({"x": x})


def test_it_takes_frames_too(tmp_path):
    flags = ("--image", "x", "--pixels", "nv12", "--fit", "letterbox", *BOUNDS)
    network = build(MODEL, tmp_path, *flags)
    for x in (frame(90, 70), frame(2, 2), frame(6, 44)):
        assert_close(network.run({"x": x})["y"], rgb_of(x, "nv12", fit=("letterbox", 12, 20)))
    with pytest.raises(RunFailed, match="1"):
        network.run({"x": photo(7, 4, channels=1)})
    generate(MODEL, tmp_path / "tested", "--main", *flags)
    self_test(tmp_path / "tested", *SANITIZED)


@pytest.mark.parametrize("bounds", [BOUNDS, ("--dim", "picture_height=48", "picture_width=30")])
def test_the_self_test_passes(bounds, tmp_path):
    generate(MODEL, tmp_path, "--main", "--image", "x", "--fit", "letterbox", *bounds)
    self_test(tmp_path, *SANITIZED)


def test_pictures_without_a_bound_are_refused(tmp_path):
    with pytest.raises(Refused, match="--dim picture_height=1..480"):
        generate(MODEL, tmp_path, "--image", "x", "--fit", "crop")
