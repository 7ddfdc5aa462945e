"""--quantize: which layers compute in integers, how near they stay, and what is reported."""

import tempfile
from pathlib import Path

import numpy as np
import pytest

from accuracy import Reference
from harness import build, convert, kernel_sets, node, parse, rand, refusal, run_tool, save

SAME = {"pads": [1, 1, 1, 1]}
IMAGE = (1, 16, 12, 12)


@pytest.fixture
def int8(tmp_path):
    """Makes the flags that calibrate on these values of the one input."""

    def flags(samples):
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        for index, sample in enumerate(samples):
            np.save(folder / f"{index}.npy", sample)
        return "--quantize", "int8", "--calibration", folder

    return flags


def images(count=8, **limits):
    return [rand(*IMAGE, **limits) for _ in range(count)]


def weights(*shape):
    return rand(*shape) * np.float32(np.sqrt(3 / np.prod(shape[1:])))


def relative_error(actual, expected):
    return np.linalg.norm(np.subtract(actual, expected, dtype=np.float64)) / np.linalg.norm(
        expected
    )


def error_on(converted, model, samples, output="y"):
    """Against ONNX Runtime's float32, over all the samples."""
    oracle = Reference(save(model))
    return relative_error(
        [converted.run({"x": x})[output] for x in samples],
        [oracle.run({"x": x})[output] for x in samples],
    )


def layers_of(converted):
    return {layer["node"]: layer for layer in converted.summary["compact"]["layers"]}


def types_of(converted):
    return {name: layer["type"] for name, layer in layers_of(converted).items()}


def one_conv(w=None, **attributes):
    w = weights(32, 16, 3, 3) if w is None else w
    nodes = [node("Conv", "x w b", "y", name="conv", **attributes)]
    return build(nodes, {"x": list(IMAGE)}, "y", w=w, b=rand(len(w)) / 8)


def mobile_network():
    nodes = [
        node("Conv", "x w1 b1", "c1", name="stem", strides=[2, 2], **SAME),
        node("Relu", "c1", "r1"),
        node("Conv", "r1 w2", "c2", name="depthwise", group=32, **SAME),
        node("Clip", "c2 zero six", "r2"),
        node("Conv", "r2 w3", "c3", name="project"),
        node("Add", "c3 r1", "sum"),
        node("Relu", "sum", "r3"),
        node("MaxPool", "r3", "largest", kernel_shape=[2, 2], strides=[2, 2]),
        node("AveragePool", "r1", "mean", kernel_shape=[2, 2], strides=[2, 2]),
        node("Concat", "largest mean", "both", axis=1),
        node("Conv", "both w4", "y", name="head"),
    ]
    constants = {
        "w1": weights(32, 16, 3, 3), "b1": rand(32), "w2": weights(32, 1, 3, 3),
        "w3": weights(32, 32, 1, 1), "w4": weights(24, 64, 1, 1), "zero": 0.0, "six": 6.0,
    }  # fmt: skip
    return build(nodes, {"x": ["n", 16, "h", "w"]}, "y", **constants)


def test_tensors_stay_bytes_from_the_first_layer_to_the_last(int8):
    model = mobile_network()
    converted = convert(model, *int8(images()))
    assert set(types_of(converted).values()) == {"int8"}
    assert not {"conv", "chain", "matmul"} & set(converted.kinds)
    # The one map quantises the input.
    assert converted.kinds.count("map") == 1
    assert error_on(converted, model, images()) < 0.025
    assert error_on(converted, model, [rand(2, 16, 20, 8)]) < 0.025


def test_every_kernel_set_and_thread_count_gives_the_same_bits(int8):
    converted, feeds = convert(mobile_network(), *int8(images())), {"x": rand(*IMAGE) * 3}
    results = {
        converted.run(feeds, threads, isa)["y"].tobytes()
        for isa in kernel_sets()
        for threads in (1, 2)
    }
    assert len(results) == 1


def test_a_conversion_is_reproducible(int8):
    model, flags = mobile_network(), int8(images())
    assert convert(model, *flags).path.read_bytes() == convert(model, *flags).path.read_bytes()


@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ((20, 16, 3, 3), {"dilations": [2, 2], **SAME}),
        ((16, 4, 3, 2), {"group": 4, "pads": [0, 1, 2, 0]}),
        ((32, 1, 3, 3), {"group": 16}),
        ((16, 1, 5, 5), {"group": 16, "strides": [2, 1]}),
        ((1, 16, 1, 1), {}),
    ],
)
def test_any_convolution_can_be_quantised(int8, shape, attributes):
    model = one_conv(weights(*shape), **attributes)
    converted = convert(model, *int8(images()), "--optimize", "size")
    assert "integer" in converted.kinds
    assert error_on(converted, model, images()) < 0.015


def test_an_output_is_never_rounded_to_bytes(int8):
    nodes = [node("Conv", "x a", "t"), node("Relu", "t", "y"), node("Conv", "y b", "z")]
    model = build(
        nodes, {"x": list(IMAGE)}, "y z", a=weights(64, 16, 1, 1), b=weights(64, 64, 1, 1)
    )
    converted = convert(model, *int8(images()), "--optimize", "size")
    assert converted.kinds.count("integer") == 2
    for output in converted.run({"x": rand(*IMAGE)}).values():
        assert len(np.unique(output)) > 1000


def test_the_report_gives_the_true_sizes_and_error(int8):
    model, samples = mobile_network(), images()
    converted = convert(model, *int8(samples))
    report = converted.summary["compact"]
    assert report["float_file_bytes"] == convert(model).path.stat().st_size
    assert (report["samples"], report["seeded"]) == (len(samples), False)
    [output] = report["outputs"]
    assert output["error"] == pytest.approx(error_on(converted, model, samples), rel=1e-2)
    assert 0.999 < output["cosine"] < 1
    errors = [layer["error"] for layer in report["layers"]]
    assert errors == sorted(errors, reverse=True) and errors[-1] > 0


def test_a_wild_sample_does_not_widen_the_ranges(int8):
    model, samples = one_conv(), images()
    samples[3][0, 2, 5, 5] = 1e4
    # On that sample itself, the result is useless.
    converted = convert(model, *int8(samples), "--optimize", "size", "--max-error", "1")
    assert error_on(converted, model, images()) < 0.015
    assert "3.npy" in converted.summary["notices"][0]


def test_the_bias_takes_back_the_mean_of_the_rounding(int8):
    # Against a weight of 1, all the others round to zero.
    w = np.full((32, 16, 1, 1), 0.003, np.float32)
    w[:, 0] = 1
    model, samples = one_conv(w), images(low=0, high=1)
    converted = convert(model, *int8(samples), "--optimize", "size")
    feeds = {"x": rand(*IMAGE, low=0, high=1)}
    shift = np.mean(converted.run(feeds)["y"] - Reference(save(model)).run(feeds)["y"])
    assert abs(shift) < 0.1 * (15 * 0.003 * 0.5)


def test_taps_make_up_for_each_other_on_smooth_images(int8):
    def error(smooth):
        def sample():
            # Whole numbers that span a byte have no rounding of their own.
            x = rand(1, 16, 12, 12, dtype=np.int32, low=-128, high=128).astype(np.float32)
            return x.repeat(8, 2).repeat(8, 3) if smooth else np.tile(x, (1, 1, 8, 8))

        converted = convert(model, *int8([sample() for _ in range(4)]), "--optimize", "size")
        return error_on(converted, model, [sample()])

    model = build([node("Conv", "x w", "y")], {"x": [1, 16, 96, 96]}, "y", w=weights(32, 16, 3, 3))
    assert error(smooth=True) < 0.75 * error(smooth=False)


@pytest.mark.parametrize(("groups", "ceiling"), [(1, np.inf), (4, 1.0), (64, np.inf), (64, 1.0)])
def test_channels_of_very_different_sizes_are_evened_out(int8, groups, ceiling):
    sizes = np.logspace(0, -2, 64, dtype=np.float32)
    first = weights(64, 16, 1, 1) * sizes.reshape(64, 1, 1, 1)
    second = weights(64, 64 // groups, 3, 3).reshape(groups, -1, 64 // groups, 9)
    second = (second / sizes.reshape(groups, 1, -1, 1)).reshape(64, -1, 3, 3)
    nodes = [
        node("Conv", "x first bias", "a"),
        node("Clip", "a zero ceiling", "b"),
        node("Conv", "b second", "y", group=groups),
    ]
    constants = {"first": first, "bias": rand(64) * sizes, "second": second}
    model = build(nodes, {"x": list(IMAGE)}, "y", zero=0.0, ceiling=ceiling, **constants)
    flags = (*int8(images()), "--optimize", "size")
    converted = convert(model, *flags)
    assert converted.kinds.count("integer") == 2
    assert error_on(converted, model, images()) < 0.025
    assert convert(model, *flags, "--max-error", "0").summary["compact"]["outputs"][0]["error"] == 0


@pytest.mark.parametrize(
    ("flags", "producer", "limit"),
    [("--max-error 0", "f32", 1e-6), ("--place second=onednn", "int8", 0.02)],
)
def test_evening_out_keeps_the_ceiling_of_a_tensor_in_float32(int8, flags, producer, limit):
    # Channel 0 is faint on the samples, and afterwards as large as the others.
    samples = images(low=0, high=4)
    for sample in samples:
        sample[:, 0] /= 100
    nodes = [
        node("Conv", "x first", "a", name="first"),
        node("Clip", "a zero six", "b"),
        node("Conv", "b second", "y", name="second", group=64),
    ]
    first = np.tile(np.eye(16, dtype=np.float32), (4, 1)).reshape(64, 16, 1, 1)
    constants = {"first": first, "second": weights(64, 1, 3, 3), "zero": 0.0, "six": 6.0}
    model = build(nodes, {"x": list(IMAGE)}, "y", **constants)
    converted = convert(model, *int8(samples), "--optimize", "size", *flags.split())
    assert types_of(converted) == {"first": producer, "second": "f32"}
    # No map is left but the one that quantises the input.
    assert converted.kinds.count("map") == (producer == "int8")
    assert error_on(converted, model, images(low=0, high=4)) < limit


def test_a_channel_without_weights_keeps_its_bias(int8):
    w = weights(32, 16, 3, 3)
    w[0], w[1] = 0, w[1] * 1e-30
    model = one_conv(w)
    feeds = {"x": rand(*IMAGE)}
    actual = convert(model, *int8(images()), "--optimize", "size").run(feeds)["y"]
    np.testing.assert_allclose(actual[:, :2], Reference(save(model)).run(feeds)["y"][:, :2], 1e-5)


def test_layers_that_cannot_be_coded_stay_in_float32_and_say_why(int8):
    broken = weights(32, 16, 3, 3)
    broken[0, 0, 0, 0] = np.inf
    converted = convert(one_conv(broken), *int8(images()), "--optimize", "size")
    assert "not finite" in layers_of(converted)["conv"]["reason"]

    model = one_conv()
    converted = convert(model, *int8([np.zeros(IMAGE, np.float32)]), "--optimize", "size")
    assert "zero" in layers_of(converted)["conv"]["reason"]
    assert error_on(converted, model, images(1)) < 1e-5


def test_a_layer_that_integers_would_slow_down_stays_in_float32(int8):
    model = build([node("MatMul", "x w", "y", name="tiny")], {"x": [1, 8]}, "y", w=rand(8, 4))
    converted = convert(model, *int8([rand(1, 8)]))
    assert converted.kinds == ["matmul"]
    assert "faster" in layers_of(converted)["tiny"]["reason"]
    assert "no layer" in converted.summary["notices"][0]


def with_one_sensitive_layer():
    """`delicate` reads small channels beside a huge one, which it ignores."""
    first, second = weights(64, 16, 1, 1), weights(64, 64, 1, 1)
    first[0], second[:, 0] = first[0] * 100, 0
    nodes = [
        node("Conv", "x first", "a", name="before"),
        node("Elu", "a", "b"),
        node("Conv", "b second", "c", name="delicate"),
        node("Relu", "c", "d"),
        node("Conv", "d third", "y", name="after"),
    ]
    third = weights(64, 64, 1, 1)
    return build(nodes, {"x": list(IMAGE)}, "y", first=first, second=second, third=third)


def test_max_error_keeps_only_the_sensitive_layers_in_float32(int8):
    model, samples = with_one_sensitive_layer(), images()
    flags = (*int8(samples), "--optimize", "size")
    unlimited = convert(model, *flags, "--max-error", "1")
    assert error_on(unlimited, model, samples) > 0.03
    assert next(iter(layers_of(unlimited))) == "delicate"

    limited = convert(model, *flags, "--max-error", "0.03")
    assert types_of(limited) == {"before": "int8", "delicate": "f32", "after": "int8"}
    assert error_on(limited, model, samples) <= 0.03
    assert "integer" not in convert(model, *flags, "--max-error", "0").kinds


def test_a_sensitive_layer_gets_16_bits_unasked(int8):
    model, samples = with_one_sensitive_layer(), images()
    converted = convert(model, *int8(samples))
    assert types_of(converted) == {"before": "int8", "delicate": "int16", "after": "int8"}
    assert "sensitive" in layers_of(converted)["delicate"]["reason"]
    assert error_on(converted, model, images()) < 0.05


def test_max_error_keeps_a_sensitive_layer_in_int8(int8):
    converted = convert(with_one_sensitive_layer(), *int8(images()), "--max-error", "1")
    assert set(types_of(converted).values()) == {"int8"}


def test_an_error_that_all_layers_share_moves_none(int8):
    """Each layer reads small channels beside a huge one, which it ignores."""
    nodes, constants = [], {}
    for i in range(8):
        w = constants[f"w{i}"] = weights(64, 64 if i else 16, 1, 1)
        w[0], w[:, 0] = w[0] * (15 if i < 7 else 1), 0
        nodes += [node("Conv", f"t{i} w{i}", f"c{i}"), node("Elu", f"c{i}", f"t{i + 1}")]
    converted = convert(build(nodes, {"t0": list(IMAGE)}, "t8", **constants), *int8(images()))
    assert converted.summary["compact"]["outputs"][0]["error"] > 0.15
    assert set(types_of(converted).values()) == {"int8"}


def test_max_error_is_refused_if_the_weights_alone_exceed_it(int8):
    flags = (*int8(images()), "--weights", "int4", "--max-error", "1e-4")
    assert "--weights" in refusal(with_one_sensitive_layer(), *flags)


def difference_of_near_twins():
    """The output is the small difference of two products, which rounding the weights buries."""
    w = rand(64, 64)
    text = """g (float[4,64] x) => (float[4,64] y) {
        a = MatMul(x, v)  b = MatMul(x, w)  p = Tanh(a)  q = Tanh(b)  y = Sub(p, q) }"""
    return parse(text, v=w + np.float32(1e-4) * rand(64, 64), w=w)


@pytest.mark.parametrize("compact", ["--weights int8", "--quantize int8", "--quantize dynamic"])
def test_a_useless_result_is_refused_unless_max_error_allows_it(int8, compact):
    model = difference_of_near_twins()
    flags = (*compact.split(), *int8([rand(4, 64) for _ in range(4)])[2:], "--optimize", "size")
    message = refusal(model, *flags)
    assert 'output "y"' in message and "--max-error" in message
    allowed = convert(model, *flags, "--max-error", "1000").summary
    assert allowed["compact"]["outputs"][0]["error"] > 0.5 and not allowed["notices"]


def test_a_useless_result_on_seeded_inputs_gets_a_notice():
    (notice,) = convert(difference_of_near_twins(), "--weights", "int8").summary["notices"]
    assert "may be useless" in notice and "--calibration" in notice


def test_max_error_does_not_blame_weights_that_are_float32(int8, tmp_path):
    # The reference convolves by Winograd's method, and generated C does not.
    nodes = [node("Conv", "x v", "c"), node("Relu", "c", "r"), node("Conv", "r w", "y")]
    model = build(nodes, {"x": list(IMAGE)}, "y", v=weights(64, 16, 3, 3), w=weights(64, 64, 3, 3))
    flags = (*int8(images()), "--optimize", "speed", "--max-error", "0")
    message = run_tool("nnplay", "codegen", save(model), "-o", tmp_path, *flags).stderr
    assert "float32's own rounding" in message and "--weights" not in message


def feed_forward():
    nodes = [
        node("MatMul", "x up", "a", name="up"),
        node("Add", "a bias", "b"),
        node("Relu", "b", "c"),
        node("MatMul", "c down", "d", name="down"),
        node("Add", "d x", "y"),
    ]
    constants = {"up": weights(256, 64).T, "bias": rand(256) / 1e4, "down": weights(64, 256).T}
    return build(nodes, {"x": ["n", "t", 64]}, "y", **constants)


def test_dynamic_gives_each_row_its_own_scale():
    model = feed_forward()
    converted = convert(model, "--quantize", "dynamic")
    assert converted.kinds == ["integer", "integer"]
    assert converted.summary["compact"]["seeded"]
    assert 0 < converted.summary["compact"]["outputs"][0]["error"] < 0.02
    feeds = {"x": rand(2, 7, 64) * np.logspace(-3, 3, 7, dtype=np.float32)[:, None]}
    actual, expected = converted.run(feeds)["y"], Reference(save(model)).run(feeds)["y"]
    assert max(map(relative_error, actual.reshape(-1, 64), expected.reshape(-1, 64))) < 0.02


def test_no_error_is_reported_if_the_model_refuses_made_up_inputs():
    nodes = [node("MatMul", "x w", "t"), node("Reshape", "t shape", "y")]
    model = build(nodes, {"x": ["n", 256]}, "y", w=weights(256, 256), shape=[7, 256])
    converted = convert(model, "--quantize", "dynamic")
    assert (converted.summary["compact"]["samples"], converted.summary["compact"]["outputs"]) == (
        0,
        [],
    )
    assert error_on(converted, model, [rand(7, 256)]) < 0.02


def test_a_layer_is_reported_once_if_it_gets_narrow_weights_instead():
    converted = convert(one_conv(), "--quantize", "dynamic", "--weights", "f16")
    [layer] = converted.summary["compact"]["layers"]
    assert layer["type"] == "f16 weights" and "pointwise" in layer["reason"]


def test_dynamic_takes_pointwise_convolutions_only():
    nodes = [
        node("Conv", "x a", "t", name="spatial"),
        node("Relu", "t", "u"),
        node("Conv", "u b", "y", name="pointwise"),
    ]
    model = build(nodes, {"x": list(IMAGE)}, "y", a=weights(96, 16, 3, 3), b=weights(128, 96, 1, 1))
    converted = convert(model, "--quantize", "dynamic")
    assert types_of(converted) == {"spatial": "f32", "pointwise": "dynamic"}
    assert error_on(converted, model, images(2)) < 0.02


def test_dynamic_codes_both_products_of_a_recurrent_layer():
    nodes = [node("LSTM", "x w r", "y", hidden_size=128)]
    model = build(nodes, {"x": [20, 1, 96]}, "y", w=rand(1, 512, 96) / 8, r=rand(1, 512, 128) / 8)
    converted = convert(model, "--quantize", "dynamic")
    assert "integer" in converted.kinds
    assert converted.summary["weight_bytes"] < 0.3 * 4 * 512 * (96 + 128)
    assert error_on(converted, model, [rand(20, 1, 96)]) < 0.02


def test_a_product_inside_a_loop_is_quantised_dynamically(int8):
    model = parse(
        """g (float[16,128] x) => (float[16,128] y) {
             y = Loop(count, yes, x) <body = b (int64 i, bool c, float[16,128] h)
                                               => (bool more, float[16,128] next) {
               more = Identity(c)  t = MatMul(h, w)  u = Add(t, x)  next = Tanh(u)
             }>
           }""",
        count=40,
        yes=True,
        w=weights(128, 128) / 2,
    )
    samples = [rand(16, 128) for _ in range(3)]
    converted = convert(model, *int8(samples))
    assert set(types_of(converted).values()) == {"dynamic"}
    assert 0 < error_on(converted, model, samples) < 0.03
    assert "integer" not in convert(model, *int8(samples), "--max-error", "1e-4").kinds
