"""--fit against Pillow, and through each tool."""

import numpy as np
import pytest
from invoking import failure, play, report, small_cnn, succeed
from PIL import Image, ImageOps

import nnplay_ctypes
from fitting import FITS, fitted, photo
from harness import assert_close, build, check, convert, node, rand, reference, refusal, save

HEIGHT, WIDTH = 12, 20
# Larger and smaller, one pixel, slivers, the network's own size, and one more or less than it.
SIZES = [(48, 64), (97, 31), (5, 7), (1, 1), (1, 300), (211, 2), (12, 20), (13, 19), (7, 45)]


def passing(shape=(1, 3, HEIGHT, WIDTH), dtype="float32"):
    return build([node("Identity", "x", "y")], {"x": (dtype, list(shape))}, "y")


def planes(pictures):
    return pictures.transpose(0, 3, 1, 2)


def check_fit(model, fit, feeds, answer, *flags):
    """`answer` is given the fitted pictures."""
    return check(
        model,
        *({"x": x} for x in feeds),
        flags=("--image", "x", "--fit", fit, *flags),
        expected=lambda feed: {"y": answer(feed["x"])},
        tolerance=1e-5,
    )


@pytest.mark.parametrize("fit", FITS)
def test_one_file_resizes_pictures_of_any_size_as_pillow_does(fit):
    sizes = SIZES + rand(20, 2, dtype=int, low=1, high=130).tolist()
    feeds = [photo(*size) for size in sizes]
    check_fit(passing(), fit, feeds, lambda x: planes(fitted(x, fit, HEIGHT, WIDTH)))


@pytest.mark.parametrize(
    ("fit", "resize"),
    [("stretch", Image.Image.resize), ("crop", ImageOps.fit), ("letterbox", ImageOps.pad)],
)
def test_the_result_is_within_a_level_of_pillows_own_bytes(fit, resize):
    x = photo(120, 80)
    y = convert(passing(), "--image", "x", "--fit", fit).run({"x": x})["y"]
    expected = resize(Image.fromarray(x[0]), (WIDTH, HEIGHT), Image.Resampling.BILINEAR)
    assert np.abs(y - planes(np.asarray(expected)[None])).max() <= 1


@pytest.mark.parametrize("fit", FITS)
def test_a_picture_of_the_networks_size_is_unchanged(fit):
    x = photo(HEIGHT, WIDTH)
    y = convert(passing(), "--image", "x", "--fit", fit).run({"x": x})["y"]
    assert np.array_equal(y, planes(x))


def test_a_very_long_picture_loses_no_precision_at_its_far_end():
    shape, feeds = (1, 1, 1, 40_000), [photo(1, 100_003, 1)]
    check_fit(passing(shape), "stretch", feeds, lambda x: planes(fitted(x, "stretch", *shape[2:])))


@pytest.mark.parametrize("fit", FITS)
def test_a_network_sees_its_own_order_and_scale_in_a_batch(fit):
    model, mean, std = small_cnn(("n", 3, HEIGHT, WIDTH)), [120, 110, 100], [50, 60, 70]
    border = ("--border", "10,200,90") if fit == "letterbox" else ()

    def answer(bgra):
        rgb = fitted(bgra[..., 2::-1], fit, HEIGHT, WIDTH, border=(10, 200, 90))
        return reference(model, {"x": planes(np.float32((rgb - mean) / std)[..., ::-1])})["y"]

    flags = "--pixels bgra --model-order bgr --mean 120,110,100 --std 50,60,70".split()
    feeds = [photo(40, 33, 4, batch=3), photo(9, 50, 4), photo(9, 50, 4, batch=0)]
    check_fit(model, fit, feeds, answer, *flags, *border)


@pytest.mark.parametrize("fit", FITS)
def test_grey_pixels_and_grey_networks(fit):
    def grey(x):
        return planes(fitted(x, fit, HEIGHT, WIDTH) @ np.float32([[0.299], [0.587], [0.114]]))

    def coloured(x):
        return planes(fitted(x.repeat(3, 3), fit, HEIGHT, WIDTH, border=(1, 2, 3)))

    check_fit(passing((1, 1, HEIGHT, WIDTH)), fit, [photo(30, 31)], grey, "--pixels", "rgb")
    border = ("--border", "1,2,3") if fit == "letterbox" else ()
    feeds = [photo(30, 31, 1), photo(3, 1, 1)]
    check_fit(passing(), fit, feeds, coloured, "--pixels", "gray", *border)


def test_networks_that_take_channels_last_no_batch_or_bytes():
    def cropped(x):
        return fitted(x, "crop", HEIGHT, WIDTH)

    x = photo(30, 31)
    check_fit(passing((1, HEIGHT, WIDTH, 3)), "crop", [x], cropped)
    check_fit(passing((3, HEIGHT, WIDTH)), "crop", [x], lambda x: planes(cropped(x))[0])
    of_bytes = convert(passing((1, HEIGHT, WIDTH, 3), "uint8"), "--image", "x", "--fit", "crop")
    assert np.abs(of_bytes.run({"x": x})["y"] - cropped(x)).max() < 0.501


@pytest.mark.parametrize("fit", FITS)
def test_dim_fixes_or_bounds_the_pictures(fit):
    def answer(x):
        return planes(fitted(x, fit, HEIGHT, WIDTH))

    fixed = ("--dim", "picture_height=30", "--dim", "picture_width=25")
    check_fit(passing(), fit, [photo(30, 25)], answer, *fixed)
    bounded = check_fit(passing(), fit, [photo(30, 25)], answer, "--dim", "picture_height=1..30")
    with pytest.raises(nnplay_ctypes.NnplayError, match="picture_height"):
        bounded.run({"x": photo(31, 25)})


def test_an_empty_picture_is_refused():
    with pytest.raises(nnplay_ctypes.NnplayError, match="picture_width"):
        convert(passing(), "--image", "x", "--fit", "crop").run({"x": photo(4, 0)})


def test_a_dynamic_network_is_given_its_size_by_shape():
    flags = ("--image", "x", "--fit", "crop")
    assert "--shape" in refusal(small_cnn(), *flags)
    (port,) = convert(small_cnn(), *flags, "--shape", "x=1x3x6x8").summary["inputs"]
    assert port["fit"] == {"mode": "crop", "height": 6, "width": 8}


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--fit crop", 2, "--image"),
        ("--image x --fit zoom", 2, "letterbox"),
        ("--image x --fit crop --border 9", 2, "--fit letterbox"),
        ("--image x --fit letterbox --border 256", 1, "255"),
        ("--image x --fit crop --dim picture_width=0", 1, "picture_width"),
        ("--image x --dim picture_width=9", 1, "picture_width"),
    ],
)
def test_wrong_flags_are_refused(flags, status, message, tmp_path):
    words = ("convert", save(passing()), "-o", tmp_path / "m.nnp", *flags.split())
    assert message in failure(*words, status=status)


def test_the_settings_can_be_queried():
    converted = convert(passing(), "--image", "x", "--fit", "letterbox")
    (port,) = report("inspect", converted.path)["inputs"]
    assert port["shape"] == [1, -1, -1, 3]
    assert port["axis_names"][1:3] == ["picture_height", "picture_width"]
    assert port["fit"] == {"mode": "letterbox", "height": HEIGHT, "width": WIDTH}
    assert "letterbox to 12x20" in succeed("inspect", converted.path).stdout
    assert report("inspect", convert(passing(), "--image", "x").path)["inputs"][0]["fit"] is None


def test_run_verify_and_bench_pass_a_picture_at_its_own_size(tmp_path):
    x, path, picture = photo(70, 41), save(passing()), tmp_path / "photo.png"
    Image.fromarray(x[0]).save(picture)
    flags = ("--image", "x", "--fit", "letterbox")
    program, expected = convert(path, *flags).path, planes(fitted(x, "letterbox", HEIGHT, WIDTH))
    assert_close(play(program, picture)[0], expected)

    np.save(tmp_path / "y.npy", expected)
    given = ("--input", picture, "--expect", tmp_path / "y.npy")
    assert report("verify", path, program, *flags, *given)["passed"]
    assert report("verify", path, *flags)["passed"]

    def timed(*words):
        return report("bench", program, "--seconds", 0, *words)["input_shapes"]

    assert timed("--input", picture) == {"x": [1, 70, 41, 3]}
    assert timed("--dim", "picture_width=99") == {"x": [1, 480, 99, 3]}


def test_calibration_takes_pictures_of_different_sizes(tmp_path):
    nodes = [node("Conv", "x k", "c"), node("Relu", "c", "r"), node("Conv", "r m", "y")]
    model = build(
        nodes, {"x": [1, 3, HEIGHT, WIDTH]}, "y", k=rand(32, 3, 3, 3), m=rand(8, 32, 1, 1)
    )
    for index, size in enumerate(SIZES):
        Image.fromarray(photo(*size)[0]).save(tmp_path / f"{index}.png")
    flags = "--image x --fit letterbox --mean 128 --std 64 --quantize int8 --optimize size".split()
    converted = convert(model, *flags, "--calibration", tmp_path)
    assert converted.summary["compact"]["samples"] == len(SIZES)
    assert any("int" in kind for kind in converted.kinds), converted.kinds

    x = photo(25, 22)
    expected = reference(model, {"x": planes(fitted(x, "letterbox", HEIGHT, WIDTH) - 128) / 64})
    assert_close(converted.run({"x": x}), expected, 0.03)
