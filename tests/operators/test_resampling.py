"""Resize, and sampling at points and over regions."""

import numpy as np
import pytest
from specification import by_specification

from harness import NnplayError, build, check, convert, node, rand, reference, refusal

COORDINATES = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]
IMAGE = ["n", 3, "h", "w"]


def resize(
    shape=IMAGE, /, opset=19, dtype=np.float32, roi=None, scales=None, sizes=None, **attributes
):
    given = {"roi": roi, "scales": scales, "sizes": sizes}
    inputs = ["x", *("" if value is None else name for name, value in given.items())]
    constants = {name: value for name, value in given.items() if value is not None}
    nodes = [node("Resize", inputs, "y", **attributes)]
    return build(nodes, {"x": (dtype, shape)}, "y", opset=opset, **constants)


def images():
    return {"x": rand(1, 3, 7, 9)}, {"x": rand(2, 3, 4, 13)}


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("coordinates", COORDINATES)
def test_scales_that_do_not_give_whole_sizes(mode, coordinates):
    model = resize(scales=[1, 1, 1.7, 0.62], mode=mode, coordinate_transformation_mode=coordinates)
    converted = check(model, *images(), expected=by_specification(model))
    assert not [kind for kind in converted.kinds if kind.startswith("load")]


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
@pytest.mark.parametrize("coordinates", ["half_pixel", "asymmetric", "tf_half_pixel_for_nn"])
def test_nearest_rounds_ties_and_whole_factors(rounding, coordinates):
    attributes = {"nearest_mode": rounding, "coordinate_transformation_mode": coordinates}
    check(resize(opset=13, scales=[1, 1, 4, 0.5], **attributes), *images(), tolerance=0)


def test_a_size_is_the_float32_product_at_every_extent():
    for scale in np.float32([0.7, 1 / 3, 2.3]):
        converted = convert(resize(["n"], scales=np.array([scale])))
        for extent in [3, 10, 30, 90, 100, 170, 1000, 4110, 100000]:
            assert len(converted.run({"x": rand(extent)})["y"]) == int(scale * np.float32(extent))


def test_nearest_doubling_only_copies():
    model = resize(
        scales=[1.0, 1, 2, 2], nearest_mode="floor", coordinate_transformation_mode="asymmetric"
    )
    assert set(check(model, *images()).kinds) == {"copy"}


@pytest.mark.parametrize("channels", [3, 20])
def test_bilinear_between_convolutions_is_one_step(channels):
    nodes = [
        node("Conv", "x w", "a"),
        node("Resize", ["a", "", "scales"], "b", mode="linear"),
        node("Conv", "b w", "y"),
    ]
    constants = {"w": rand(channels, channels, 1, 1), "scales": [1.0, 1, 2, 2]}
    kinds = check(build(nodes, {"x": [2, channels, 30, 40]}, "y", **constants)).kinds
    assert kinds[kinds.index("conv") :][:3] == ["conv", "resample", "conv"]


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("policy", ["stretch", "not_larger", "not_smaller"])
def test_antialias_and_aspect_ratio_at_any_size(mode, policy):
    attributes = {"antialias": 1, "exclude_outside": 1, "keep_aspect_ratio_policy": policy}
    model = resize(sizes=[4, 5], axes=[3, 2], mode=mode, **attributes)
    check(model, *images(), expected=by_specification(model))


@pytest.mark.parametrize(
    ("shape", "sizes"),
    [
        ([700], [1000]),
        ([2, 3, 5], [2, 3, 8]),
        ([2, 4, 5, 3], [2, 7, 3, 3]),
        ([2, 2, 3, 4, 5], [2, 2, 5, 3, 7]),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8])
def test_any_axes_and_type(shape, sizes, dtype):
    # ONNX's evaluator works out cubic weights in float32.
    model = resize(
        shape, dtype=dtype, sizes=sizes, mode="linear" if dtype == np.float64 else "cubic"
    )
    x = rand(*shape, dtype=dtype, high=256 if dtype == np.uint8 else 1)
    # An integer that lies half way may round either way.
    tolerance = {np.float32: 1e-5, np.float64: 1e-12, np.uint8: 1}[dtype]
    y = by_specification(model)({"x": x})["y"]
    found = convert(model).run({"x": x})["y"]
    assert found.dtype == dtype
    np.testing.assert_allclose(found.astype(float), y, atol=tolerance, rtol=0)
    assert abs(np.mean(found.astype(float) - y)) < 0.01


@pytest.mark.parametrize("coordinates", ["align_corners", "tf_crop_and_resize"])
def test_the_last_output_lies_on_the_last_corner_whatever_the_scale(coordinates):
    attributes = {"mode": "linear", "coordinate_transformation_mode": coordinates}
    check(
        resize(roi=[0, 0, 0.1, 0, 1, 1, 0.8, 1], scales=[1, 1, 0.5, 1.7], **attributes), *images()
    )


@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_an_axis_that_keeps_its_size_at_run_time_mixes_nothing(special):
    feed = {"x": rand(3, 3, 4, 4), "s": np.float32([1, 1, 2, 2])}
    feed["x"][1, 1] = special
    model = build([node("Resize", ["x", "", "s"], "y", mode="linear")], feed, "y")
    expected = reference(model, feed)
    expected["y"][1, 1] = special  # ONNX Runtime makes NaN of an infinity at the edges
    check(model, feed, expected=expected)


def test_antialiasing_spreads_a_nan_no_further_than_its_filter():
    model = resize([40], sizes=[15], mode="linear", antialias=1)
    converted, exact = convert(model), by_specification(model)
    for pixel in np.eye(40, dtype=bool):
        reached = exact({"x": pixel.astype(np.float32)})["y"] > 1e-9
        y = converted.run({"x": np.where(pixel, np.float32(np.nan), 0)})["y"]
        assert np.array_equal(np.isnan(y), reached)


def test_crop_and_resize_fills_what_lies_outside():
    attributes = {
        "coordinate_transformation_mode": "tf_crop_and_resize",
        "extrapolation_value": 9.0,
    }
    model = resize(
        roi=[0.2, -0.3, 1.4, 0.8], sizes=[7, 5], axes=[2, 3], mode="linear", **attributes
    )
    check(model, *images(), expected=by_specification(model))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_scales_and_sizes_given_at_run_time(mode):
    scales = [np.float32([1, 1, 2, 0.6]), np.float32([1, 1, 0.5, 3])]
    model = build([node("Resize", ["x", "", "s"], "y", mode=mode)], {"x": IMAGE, "s": [4]}, "y")
    check(model, *({**feed, "s": s} for feed, s in zip(images(), scales, strict=True)))
    sizes = [np.array([1, 3, 5, 4]), np.array([2, 3, 9, 20])]
    model = build(
        [node("Resize", ["x", "", "", "s"], "y", mode=mode)], {"x": IMAGE, "s": sizes[0]}, "y"
    )
    converted = check(model, *({**feed, "s": s} for feed, s in zip(images(), sizes, strict=True)))
    with pytest.raises(NnplayError, match="cannot be resized to -5"):
        converted.run({**images()[0], "s": sizes[0] * [1, 1, -1, 1]})


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_early_opsets(mode):
    for op, opset, scales in [("Upsample", 9, [1, 1, 2.5, 3]), ("Resize", 10, [1, 1, 0.6, 1.5])]:
        nodes = [node(op, "x s", "y", mode=mode)]
        check(build(nodes, {"x": IMAGE}, "y", opset=opset, s=scales), *images())
    nodes = [node("Upsample", "x", "y", mode=mode, scales=[1.0, 1.0, 2.0, 1.5])]
    check(build(nodes, {"x": IMAGE}, "y", opset=7), *images())


def test_an_unknown_mode_is_refused_with_the_choices():
    assert "nearest, linear or cubic" in refusal(resize(scales=[1.0, 1, 2, 2], mode="area"))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("corners", [0, 1])
def test_grid_sample_far_outside(mode, padding, corners):
    nodes = [
        node("GridSample", "x grid", "y", mode=mode, padding_mode=padding, align_corners=corners)
    ]
    model = build(nodes, {"x": ["n", 9, "h", "w"], "grid": ["n", "p", "q", 2]}, "y")
    check(model, {"x": rand(2, 9, 4, 5), "grid": 4 * rand(2, 20, 17, 2)})


def test_grid_sample_reads_zero_beside_an_infinite_edge():
    feed = {
        "x": np.full((1, 1, 2, 2), np.inf, np.float32),
        "grid": np.float32([[[[5, 0], [0, -1e30]]]]),
    }
    model = build([node("GridSample", "x grid", "y")], feed, "y")
    check(model, feed, expected={"y": np.zeros((1, 1, 1, 2), np.float32)})


def regions(count):
    corner = rand(count, 2, low=-3, high=14)
    return np.concatenate([corner, corner + rand(count, 2, low=0, high=16)], 1)


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize(
    ("opset", "ratio", "dtype"), [(10, 2, np.float32), (16, 0, np.float32), (16, 0, np.float64)]
)
def test_roi_align_over_a_batch(mode, opset, ratio, dtype):
    attributes = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    nodes = [node("RoiAlign", "x rois images", "y", mode=mode, sampling_ratio=ratio, **attributes)]
    inputs = {
        "x": (dtype, [2, 9, "h", "w"]),
        "rois": (dtype, ["r", 4]),
        "images": (np.int64, ["r"]),
    }
    feeds = [
        {
            "x": rand(2, 9, 8, 10, dtype=dtype),
            "rois": regions(n).astype(dtype),
            "images": np.arange(n) % 2,
        }
        for n in (7, 0, 1)
    ]
    converted = check(build(nodes, inputs, "y", opset=opset), *feeds)
    for image in (-1, 2, 2**61):
        with pytest.raises(NnplayError):
            converted.run({**feeds[-1], "images": np.array([image])})


def test_roi_align_reads_no_nan_outside_the_image_nor_makes_one_of_an_infinity():
    x = np.ones((1, 1, 8, 8), np.float32)
    x[0, 0, 0], x[0, 0, 6:, 6:] = np.nan, np.inf
    rois = np.float32([[1, -9, 3, -5], [6.7, 6.7, 7.3, 7.3], [1, 2, 4, 5]])
    feed = {"x": x, "rois": rois, "images": np.zeros(3, np.int64)}
    model = build([node("RoiAlign", "x rois images", "y")], feed, "y")
    check(model, feed, expected={"y": np.float32([0, np.inf, 1]).reshape(3, 1, 1, 1)})


def test_max_roi_pool():
    nodes = [node("MaxRoiPool", "x rois", "y", pooled_shape=[2, 3], spatial_scale=0.5)]
    rois = np.concatenate([np.float32(np.arange(12)[:, None] % 2), regions(12)], 1)
    check(build(nodes, {"x": IMAGE, "rois": ["r", 5]}, "y"), {"x": rand(2, 3, 6, 7), "rois": rois})
