"""`nnplay run` sees a picture as Pillow does."""

import numpy as np
import pytest
from invoking import DEMO, failure, identity, play, report
from PIL import ExifTags, Image, ImageOps

from harness import convert, rand


def noise(height=12, width=20):
    return Image.fromarray(rand(height, width, 4, dtype=np.uint8, high=256))


def seen(path, shape=(1, 3, "h", "w"), flags=()):
    """The pixels that reach a network of this input shape, as [height, width, channels]."""
    y, _ = play(identity(shape, flags=("--image", "x", *flags)), path)
    return y[-1].transpose(1, 2, 0)


def assert_same(actual, picture, levels=0):
    expected = np.atleast_3d(np.asarray(picture))
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() <= levels


@pytest.mark.parametrize(
    "name, mode, options",
    [
        *(("a.png", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")),
        *(("a.jpg", mode, {}) for mode in ("L", "RGB", "CMYK")),
        ("a.jpg", "RGB", {"progressive": True}),
        ("a.jpg", "RGB", {"format": "PNG"}),
    ],
)
def test_every_kind_of_picture_is_decoded(name, mode, options, tmp_path):
    noise().convert(mode).save(tmp_path / name, **options)
    expected = Image.open(tmp_path / name).convert("RGBA").convert("RGB")
    # JPEG decoders may round differently.
    assert_same(seen(tmp_path / name), expected, levels=2 if name.endswith("jpg") else 0)


def test_sixteen_bits_are_scaled_to_eight(tmp_path):
    values = rand(5, 7, dtype=np.uint16, high=65536)
    Image.fromarray(values).save(tmp_path / "a.png")
    assert_same(seen(tmp_path / "a.png", (1, 1, 5, 7)), np.round(values / 257))


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_turns_a_picture_upright(name, orientation, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    noise().convert("RGB").save(tmp_path / name, exif=exif)
    assert_same(seen(tmp_path / name), ImageOps.exif_transpose(Image.open(tmp_path / name)), 2)


@pytest.mark.parametrize("pixels", ["bgr", "rgba", "bgra"])
def test_the_network_sees_the_same_whatever_the_pixel_format(pixels, tmp_path):
    picture = noise()
    picture.save(tmp_path / "a.png")
    assert_same(seen(tmp_path / "a.png", flags=("--pixels", pixels)), picture.convert("RGB"))


def test_colour_becomes_grey_for_one_channel(tmp_path):
    picture = noise()
    picture.save(tmp_path / "a.png")
    assert_same(seen(tmp_path / "a.png", (1, 1, "h", "w")), picture.convert("L"))


@pytest.mark.parametrize(
    "shape, flags, size",
    [
        ((1, 3, 7, 9), (), (9, 7)),
        ((1, 3, 1, 1), (), (1, 1)),
        ((2, 3, 150, 33), (), (33, 150)),
        ((1, 3, 20, "w"), (), (30, 20)),
        ((1, 3, 120, "w"), (), (180, 120)),
        ((1, 3, 20, "w"), ("--dim", "w=40..50"), (40, 20)),
        ((1, 3, "h", "w"), ("--dim", "h=1..45", "w=1..45"), (45, 30)),
    ],
)
def test_a_picture_is_resized_to_fit_with_antialiasing(shape, flags, size, tmp_path):
    picture = noise(60, 90).convert("RGB")
    picture.save(tmp_path / "a.png")
    expected = picture.resize(size, Image.Resampling.BILINEAR)
    # Pillow rounds between its two passes.
    assert_same(seen(tmp_path / "a.png", shape, flags), expected, levels=1)


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
@pytest.mark.parametrize("share", [0.01, 0.7])
def test_a_cut_off_picture_is_refused(name, share, tmp_path):
    path = tmp_path / name
    noise(60, 90).convert("RGB").save(path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    message = failure("run", identity((1, 3, 8, 8), flags=("--image", "x")), "--input", path)
    assert name in message and "cannot decode" in message


def test_a_picture_for_a_float_input_names_the_flag():
    assert "--image x" in failure("run", identity((1, 3, 8, 8)), "--input", DEMO / "bag.png")


def test_the_demo_recognises_its_pictures():
    flags = ("--image", "image", "--mean", 72.9, "--std", 90)
    model = convert(DEMO / "fashion.onnx", *flags, "--meta", f"labels=@{DEMO / 'labels.txt'}").path
    pictures = sorted(DEMO.glob("*.png"))
    best = [report("run", model, "--input", path, "--top", 1)["top"][0][0] for path in pictures]
    assert pictures and [each["label"] for each in best] == [path.stem for path in pictures]


@pytest.mark.parametrize(
    "shape, flags, stretched",
    [
        ((1, 3, 8, 8), (), True),
        ((1, 3, 6, 10), (), False),
        ((1, 3, 7, "w"), (), False),
        ((1, 3, 8, 8), ("--fit", "stretch"), False),
    ],
)
def test_it_says_when_it_stretches_a_picture(shape, flags, stretched, tmp_path):
    noise().save(tmp_path / "a.png")
    _, notices = play(identity(shape, flags=("--image", "x", *flags)), tmp_path / "a.png")
    assert ("stretched from 20x12 to 8x8" in notices) if stretched else not notices
