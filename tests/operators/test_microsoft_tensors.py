"""The general operators of com.microsoft, against ONNX Runtime, which defines them."""

import numpy as np
import pytest

from harness import build, check, node, rand


def microsoft(op, inputs, attributes=None, outputs=None, **constants):
    """One node. It takes `inputs`, and then the constants."""
    outputs = outputs or {"y": (np.float32, None)}
    names = [*inputs, *constants]
    layer = node(op, names, list(outputs), domain="com.microsoft", **attributes or {})
    return build([layer], inputs, outputs, **constants)


@pytest.mark.parametrize(
    ("op", "attributes", "constants"),
    [
        ("ExpandDims", {}, {"axis": np.int32(-2)}),
        ("GatherND", {}, {"at": np.int32([[1, 0], [0, 2]])}),
        ("GridSample", {"mode": "bicubic", "padding_mode": "border"}, {"g": rand(2, 3, 2, 2)}),
        ("GridSample", {"align_corners": 1}, {"g": 1.2 * rand(2, 3, 2, 2)}),
        ("Pad", {}, {"pads": [0, 0, 1, 0, 0, 0, 0, 2], "value": [3.0]}),
        ("TransposeMatMul", {"transB": 1, "alpha": 0.5}, {"w": rand(4, 6)}),
        ("Trilu", {"upper": 0}, {"k": 1}),
        ("UnfoldTensor", {"dim": 2, "size": 3, "step": 2}, {}),
        ("UnfoldTensor", {"size": 6}, {}),
    ],
)
def test_an_operator_on_images(op, attributes, constants):
    model = microsoft(op, {"x": [2, 3, "h", 6]}, attributes, **constants)
    check(model, {"x": rand(2, 3, 3, 6)}, {"x": rand(2, 3, 8, 6)})


def test_a_causal_convolution_carries_its_state():
    outputs = {"y": (np.float32, None), "state": (np.float32, None)}
    attributes = {"activation": "silu", "dilation": 2, "ndim": 1}
    constants = {"w": rand(5, 1, 3), "b": rand(5), "past": rand(2, 5, 4)}
    check(microsoft("CausalConvWithState", {"x": [2, 5, "n"]}, attributes, outputs, **constants))


def test_range_steps_by_one_unless_told():
    feed = {"start": np.float32([1.5]), "limit": np.float32([6])}
    check(microsoft("Range", feed), feed)
    check(microsoft("Range", feed, delta=[0.75]), feed)


def test_unique_keeps_the_order_of_appearance():
    outputs = {"y": (np.float32, None), "at": (np.int64, None), "counts": (np.int64, None)}
    check(microsoft("Unique", {"x": ["n"]}, outputs=outputs), {"x": np.float32([3, 1, 3, 2, 1, 3])})


def test_products_of_16_bits_sum_in_32():
    x, w = (rand(*shape, dtype=np.int16, low=-9000, high=9000) for shape in ((3, 7), (7, 5)))
    model = microsoft("MatMulInteger16", {"x": x}, outputs={"y": (np.int32, None)}, w=w)
    check(model, {"x": x}, tolerance=0)


@pytest.mark.parametrize("metric", ["sqeuclidean", "euclidean"])
def test_distances_of_near_rows_do_not_cancel(metric):
    centres = 100 + rand(9, 5)
    x = centres[:4] + rand(4, 5) / 10
    y = ((x[:, None].astype(np.float64) - centres) ** 2).sum(2)
    model = microsoft("CDist", {"x": ["n", 5]}, {"metric": metric}, centres=centres)
    check(model, {"x": x}, expected={"y": np.float32(y if metric[0] == "s" else np.sqrt(y))})
    check(microsoft("CDist", {"x": ["n", 5], "z": ["m", 5]}, {"metric": metric}))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [[1, 1], ["b", 3, 3], [2, "b", 4, 4], [40, 40], ["b", "n", "n"]])
def test_inverse_pivots(shape, dtype):
    def feed(b, n):
        sizes = [{"b": b, "n": n}.get(size, size) for size in shape]
        x = rand(*sizes, dtype=dtype) + np.eye(sizes[-1], dtype=dtype) * sizes[-1]
        x = x[..., ::-1, :].copy()
        x[..., 0, 0] *= sizes[-1] == 1
        return {"x": x}

    model = microsoft("Inverse", {"x": (dtype, shape)}, outputs={"y": (dtype, None)})
    check(model, feed(5, 3), feed(1, 11), tolerance=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
def test_crop_and_resize_samples_corners_and_fills_what_is_outside(mode):
    inputs = {
        "x": [2, 3, "h", 8],
        "boxes": ["r", 4],
        "of": (np.int32, ["r"]),
        "size": np.int32([1, 1]),
    }
    model = microsoft("CropAndResize", inputs, {"mode": mode, "extrapolation_value": 7.0})
    boxes = np.vstack([rand(6, 4, low=-0.2, high=1.2), np.float32([0, 0, 1, 1])])
    feed = {"x": rand(2, 3, 6, 8), "boxes": boxes, "of": rand(7, dtype=np.int32, high=2)}
    check(model, *(feed | {"size": np.int32(size)} for size in ([4, 7], [1, 3], [3, 1])))


@pytest.mark.parametrize("kind", [0, 1])
@pytest.mark.parametrize(("k", "n", "block"), [(64, 24, 64), (21, 5, 16), (2048, 1024, 64)])
def test_bitsandbytes_weights_are_decoded_at_conversion(kind, k, n, block):
    codes = rand((k * n + 1) // 2, dtype=np.uint8, high=256)
    attributes = {"K": k, "N": n, "block_size": block, "quant_type": kind}
    model = microsoft("MatMulBnb4", {"x": [2, k]}, attributes, w=codes, s=rand(-(-k * n // block)))
    assert check(model, tolerance=1e-5, flags=["--optimize", "speed"]).kinds == ["matmul"]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_quantised_embeddings(dtype):
    shapes = {"words": (10, 8), "places": (7, 8), "segments": (2, 8), "gamma": (8,), "beta": (8,)}
    constants = {name: rand(*shape, dtype=dtype, high=120) for name, shape in shapes.items()}
    scales = {f"{name}_scale": 0.01 * (1 + i) for i, name in enumerate(shapes)}
    zeros = {f"{name}_zero": dtype(50 + i) for i, name in enumerate(shapes)}
    names = ["ids", "kinds", *constants, "mask", *scales, *zeros]
    layer = node("QEmbedLayerNormalization", names, "y lengths", domain="com.microsoft")
    feed = {"ids": rand(2, 3, dtype=np.int32), "kinds": rand(2, 3, dtype=np.int32, high=2)}
    feed["mask"] = np.int32([[1, 1, 0], [1, 0, 0]])
    outputs = {"y": (np.float32, None), "lengths": (np.int32, None)}
    check(build([layer], feed, outputs, **constants, **scales, **zeros), feed)
