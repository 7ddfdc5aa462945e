"""--pixels nv12 and i420, against plain formulas and through each tool."""

import cv2
import numpy as np
import pytest
from invoking import failure, identity, play, report, small_cnn, succeed
from PIL import Image

import nnplay
from fitting import FITS, photo
from frames import FORMATS, MATRICES, RANGES, frame, rgb_of
from harness import NnplayError, build, check, convert, node, reference, refusal, save


def passing(shape=(1, 3, 6, 10)):
    return build([node("Identity", "x", "y")], {"x": list(shape)}, "y")


def planes(pictures):
    return pictures.transpose(0, 3, 1, 2)


def flags_for(pixels, matrix="bt601", span="limited"):
    return "--pixels", pixels, "--yuv-matrix", matrix, "--yuv-range", span


def check_frames(model, frames, answer, *flags):
    feeds = ({"x": x} for x in frames)
    flags = ("--image", "x", *flags)
    check(
        model, *feeds, flags=flags, expected=lambda feed: {"y": answer(feed["x"])}, tolerance=2e-5
    )


@pytest.mark.parametrize("span", RANGES)
@pytest.mark.parametrize("matrix", MATRICES)
@pytest.mark.parametrize("pixels", FORMATS)
def test_a_frame_becomes_the_colours_of_its_matrix_and_range(pixels, matrix, span):
    how = pixels, matrix, span
    check_frames(passing(), [frame(6, 10)], lambda x: planes(rgb_of(x, *how)), *flags_for(*how))


@pytest.mark.parametrize("pixels", FORMATS)
def test_the_defaults_are_within_a_level_of_opencv(pixels):
    x = frame(6, 10).clip(16, 235)
    expected = cv2.cvtColor(x[0], getattr(cv2, f"COLOR_YUV2RGB_{pixels.upper()}"))
    y = convert(passing(), "--image", "x", "--pixels", pixels).run({"x": x})["y"]
    assert np.abs(y - planes(expected[None])).max() <= 1


@pytest.mark.parametrize("pixels", FORMATS)
def test_a_dynamic_network_sees_its_own_order_and_scale_in_a_batch(pixels):
    model, mean, std = small_cnn(), [120, 110, 100], [50, 60, 70]

    def answer(x):
        seen = np.float32((rgb_of(x, pixels) - mean) / std)[..., ::-1]
        return reference(model, {"x": planes(seen)})["y"]

    flags = "--model-order bgr --mean 120,110,100 --std 50,60,70 --pixels".split()
    check_frames(model, [frame(6, 10, 3), frame(2, 2), frame(40, 34)], answer, *flags, pixels)


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("pixels", FORMATS)
def test_frames_of_any_size_are_fitted(pixels, fit):
    sizes = [(48, 64), (98, 30), (2, 2), (2, 300), (210, 2), (6, 10), (12, 20)]
    check_frames(
        passing(("n", 3, 11, 19)),
        [frame(*size) for size in sizes] + [frame(14, 18, 2)],
        lambda x: planes(rgb_of(x, pixels, fit=(fit, 11, 19))),
        *("--pixels", pixels, "--fit", fit),
    )


def test_a_grey_network_with_its_channels_last_gets_the_luma():
    def grey(x):
        return rgb_of(x, "nv12") @ np.float32([[0.299], [0.587], [0.114]])

    check_frames(passing((1, 6, 10, 1)), [frame(6, 10)], grey, "--pixels", "nv12")


@pytest.mark.parametrize("fit", [(), ("--fit", "crop")])
@pytest.mark.parametrize("size", [(7, 4), (6, 5)])
def test_a_run_refuses_what_cannot_be_a_frame(size, fit):
    model = passing() if fit else passing((1, 3, "h", "w"))
    with pytest.raises(NnplayError, match="multiple of 3 rows .* but is {} by {}".format(*size)):
        convert(model, "--image", "x", "--pixels", "nv12", *fit).run({"x": photo(*size, 1)})


def test_an_odd_size_and_a_matrix_without_frames_are_refused(tmp_path):
    flags = ("--image", "x", "--pixels", "i420")
    assert "cannot be 7; resize frames" in refusal(passing((1, 3, 7, 10)), *flags)
    odd = ("--fit", "crop", "--dim", "picture_width=9")
    assert "cannot be 9; change --dim" in refusal(passing(), *flags, *odd)
    words = ("convert", save(passing()), "-o", tmp_path / "m.nnp", "--image", "x")
    assert "--yuv-range needs --pixels nv12" in failure(*words, "--yuv-range", "full", status=2)
    with pytest.raises(ValueError, match='yuv_matrix needs pixels="nv12"'):
        nnplay.convert(passing(), image="x", pixels="rgb", yuv_matrix="bt709")


def test_the_port_tells_its_coding_and_bounds(tmp_path):
    options = {"pixels": "i420", "yuv_matrix": "bt709", "yuv_range": "full", "fit": "crop"}
    dims = {"picture_height": (3, 481), "picture_width": 640}
    path = tmp_path / "m.nnp"
    (port,) = nnplay.convert(passing(), path, image="x", dims=dims, **options).inputs
    assert (port.pixels, port.yuv_matrix, port.yuv_range) == ("i420", "bt709", "full")
    assert (port.min_shape, port.max_shape) == ((1, 6, 640, 1), (1, 720, 640, 1))
    assert report("inspect", path)["inputs"][0]["yuv"] == {"matrix": "bt709", "range": "full"}
    assert "i420 pixels (bt709, full range), crop to 6x10" in succeed("inspect", path).stdout
    assert nnplay.convert(passing(), image="x").inputs[0].yuv_matrix is None


@pytest.mark.parametrize("how", [("nv12", "bt601", "limited"), ("i420", "bt709", "full")])
def test_the_tool_makes_a_frame_of_a_picture(how, tmp_path):
    model = identity((1, 3, "h", "w"), flags=("--image", "x", *flags_for(*how)))
    picture = photo(3, 5).repeat(2, 1).repeat(2, 2)
    picture[:, :2, :2] = (0, 0, 255)  # whose U is the largest
    Image.fromarray(picture[0]).save(tmp_path / "even.png")
    assert np.abs(play(model, tmp_path / "even.png")[0] - planes(picture)).max() < 2

    Image.fromarray(photo(31, 45)[0]).save(tmp_path / "odd.png")
    y, notices = play(model, tmp_path / "odd.png")
    assert y.shape == (1, 3, 32, 46) and "stretched" not in notices


@pytest.mark.parametrize("flags", [(), ("--fit", "letterbox")])
def test_the_other_commands_make_up_frames_that_fit(flags, tmp_path):
    model = small_cnn((1, 3, 12, 20) if flags else ("n", 3, "h", "w"))
    flags = ("--image", "x", "--pixels", "nv12", "--mean", "128", "--std", "64", *flags)
    for name in "abc":
        Image.fromarray(photo(24, 40)[0]).save(tmp_path / f"{name}.png")
    converted = convert(model, *flags, "--quantize", "int8", "--calibration", tmp_path)
    succeed("bench", converted.path, "--seconds", "0.01")
    succeed("verify", save(model), *flags)


def test_made_up_frames_are_even_though_the_bounds_are_odd():
    model = passing((1, 3, "h", "w"))
    flags = ("--image", "x", "--pixels", "nv12", "--dim", "h=3..9", "--dim", "w=3..9")
    converted = convert(model, *flags)
    assert nnplay.Model(converted.path).inputs[0].max_shape == (1, 12, 8, 1)
    succeed("bench", converted.path, "--seconds", "0.01")
    succeed("verify", save(model), *flags)


def test_a_refusal_tells_a_frames_shape_and_numbers_the_callers_axes():
    converted = convert(passing((1, 3, "h", "w")), "--image", "x", "--pixels", "nv12")
    with pytest.raises(NnplayError, match=r"frame_rows.* height \* 3 / 2"):
        converted.run({"x": photo(6, 4)})
    with pytest.raises(NnplayError, match=r"x\[2\] = 4"):
        converted.run({"x": photo(7, 4, 1)})
