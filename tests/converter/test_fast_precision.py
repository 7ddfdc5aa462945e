"""--precision fast: which layers multiply 16-bit integers, and how near they stay."""

import numpy as np
import pytest

from harness import build, check, convert, kernel_sets, node, parse, rand, run_tool, save

FAST = ("--precision", "fast")
TOLERANCE = 1.5e-3


def weights(*shape, terms):
    return rand(*shape) * np.float32(np.sqrt(3 / terms))


def product(k=128, n=64, w=None):
    w = weights(k, n, terms=k) if w is None else w
    return build([node("MatMul", "x w", "y", name="product")], {"x": ["m", k]}, "y", w=w)


def types_of(converted):
    return {layer["node"]: layer["type"] for layer in converted.summary["compact"]["layers"]}


def check_fast(model, *feeds, flags=()):
    return check(model, *feeds, flags=(*FAST, *flags), tolerance=TOLERANCE)


def samples_in(folder, samples):
    for index, sample in enumerate(samples):
        np.save(folder / f"{index}.npy", sample)
    return "--calibration", folder


@pytest.mark.parametrize(("k", "n"), [(128, 64), (77, 41), (1537, 100)])
def test_a_product_takes_any_number_of_rows(k, n):
    converted = check_fast(product(k, n), *({"x": rand(m, k)} for m in (1, 0, 7, 300)))
    assert types_of(converted) == {"product": "int16"}
    assert converted.summary["weight_bytes"] < 0.65 * 4 * k * n


@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ((48, 40, 1, 1), {}),
        ((64, 35, 3, 3), {"strides": [2, 2], "pads": [1, 1, 1, 1]}),
        ((96, 3, 4, 4), {"strides": [4, 4]}),
        ((96, 48, 1, 2), {"group": 2, "dilations": [1, 2]}),
        ((64, 100, 3, 3), {"dilations": [7, 8], "pads": [7, 8, 7, 8]}),
        ((128, 800, 3, 3), {"dilations": [14, 9], "pads": [14, 9, 14, 9]}),
        ((64, 96, 3, 3), {"strides": [3, 3], "pads": [4, 4, 4, 4]}),
    ],
)
def test_a_convolution_keeps_its_bias_and_activation(shape, attributes):
    nodes = [node("Conv", "x w b", "c", name="conv", **attributes), node("Relu", "c", "y")]
    x = [2, shape[1] * attributes.get("group", 1), 12, 13]
    w = weights(*shape, terms=np.prod(shape[1:]))
    converted = check_fast(build(nodes, {"x": x}, "y", w=w, b=rand(shape[0])))
    assert types_of(converted) == {"conv": "int16"}


def test_a_layer_in_a_chain_multiplies_integers_too():
    nodes = [
        node("Conv", "x w", "wide", name="expand"),
        node("Conv", "wide filters", "y", group=200, pads=[1] * 4),
    ]
    constants = {"w": weights(200, 32, 1, 1, terms=32), "filters": rand(200, 1, 3, 3)}
    converted = check_fast(build(nodes, {"x": [1, 32, 20, 20]}, "y", **constants))
    assert "chain" in converted.kinds and types_of(converted)["expand"] == "int16"


def test_a_tied_table_is_stored_once():
    body = "rows = Gather(table, at)  turned = Transpose(table)  y = MatMul(rows, turned)"
    table = rand(300, 65)
    model = parse(f"g (int64[5] at) => (float[5,300] y) {{ {body} }}", table=table)
    converted = check_fast(model, {"at": np.array([0, 299, -1, 17, 17])})
    assert converted.summary["weight_bytes"] < 0.6 * table.nbytes


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize(("keys", "depth"), [(70, 40), (803, 33)])
def test_attention_rounds_both_products(keys, depth, causal):
    nodes = [node("Attention", "q k v", "y", is_causal=causal)]
    feed = {"q": rand(1, 2, 70, depth) * 4, "k": rand(1, 2, keys, depth), "v": rand(1, 2, keys, 36)}
    model = build(nodes, feed, "y", opset=23)
    rounded = check_fast(model, feed).run(feed, isa="portable")["y"]
    assert np.abs(rounded - convert(model).run(feed)["y"]).max() > 3e-6


def test_masked_tokens_do_not_set_the_scale():
    feed = {name: rand(1, 2, 128, 40) for name in "qkv"} | {"mask": np.tri(128, 128, 200, bool)}
    feed["mask"][:, 100:] = False
    feed["k"][..., 100:, :] *= 1e6
    feed["v"][..., 100:, :] *= 1e6
    check_fast(build([node("Attention", "q k v mask", "y")], feed, "y", opset=23), feed)


@pytest.mark.parametrize("kind", ["whole", "angles", "mask"])
def test_a_table_that_is_no_embedding_keeps_its_digits(kind):
    table = {
        "whole": np.rint(rand(128, 128) * 50000),
        "angles": np.outer(np.arange(128), 0.97 ** np.arange(128)),
        "mask": np.where(np.tri(128, dtype=bool), rand(128, 128), -1e9),
    }[kind].astype(np.float32)
    model = parse("g (int64[3] at) => (float[3,128] y) { y = Gather(table, at) }", table=table)
    at = np.array([0, 50, 127])
    np.testing.assert_array_equal(convert(model, *FAST).run({"at": at})["y"], table[at])


def test_an_outlier_or_a_nan_stays_in_its_row():
    converted, x = convert(product(), *FAST), rand(30, 128)
    clean = converted.run({"x": x})["y"]
    x[3, 5], x[9, 100], x[20, 0] = 1e30, np.nan, -np.inf
    y = converted.run({"x": x})["y"]
    others = np.setdiff1d(np.arange(30), [3, 9, 20])
    np.testing.assert_array_equal(y[others], clean[others])
    assert np.isfinite(y[3]).all() and not np.isfinite(y[[9, 20]]).any()


@pytest.mark.parametrize("factor", [1e4, 1e-4, 1e12])
@pytest.mark.parametrize("groups", [1, 2])
def test_a_huge_channel_with_tiny_weights_leaves_the_others_their_digits(factor, groups):
    x, w = rand(1, 96 * groups, 5, 6), weights(64 * groups, 96, 1, 1, terms=96)
    x[:, 7] *= np.float32(factor)
    w[:64, 7] /= np.float32(factor)
    model = build([node("Conv", "x w", "y", name="conv", group=groups)], {"x": x}, "y", w=w)
    assert types_of(check_fast(model, {"x": x})) == {"conv": "int16"}


def test_a_column_of_mostly_dead_weights_does_not_set_the_others_digits():
    w = weights(128, 64, terms=128)
    w[3:, 0] *= 1e-30
    check_fast(product(w=w), {"x": rand(9, 128)})


def test_a_term_without_weights_is_ignored_unless_it_is_not_finite():
    x, w = rand(2, 128), weights(128, 64, terms=128)
    w[5] = 0
    x[:, 5] = 3e38, np.inf
    y = convert(product(w=w), *FAST).run({"x": x})["y"]
    np.testing.assert_allclose(y[0], x[0] @ w, atol=3e-3)
    assert np.isnan(y[1]).all()


def test_early_layers_whose_error_is_magnified_stay_float32():
    nodes = [node("MatMul", "x w0", "early", name="0"), node("Mul", "early gain", "phase")]
    nodes += [node("Sin", "phase", "t0")]
    for i in (1, 2):
        nodes += [node("MatMul", f"t{i - 1} w{i}", f"u{i}", name=str(i))]
        nodes += [node("Tanh", f"u{i}", f"t{i}")]
    constants = {f"w{i}": weights(128, 128, terms=128) for i in range(3)}
    model = build(nodes, {"x": [9, 128]}, "t2", gain=np.float32(100), **constants)
    assert types_of(check_fast(model)) == {"0": "f32", "1": "int16", "2": "int16"}


def test_the_sets_that_multiply_integers_give_the_same_bits():
    converted, feed = convert(product(1000, 70), *FAST), {"x": rand(50, 1000)}
    sets = [isa for isa in kernel_sets() if isa != "neon"]
    assert len({converted.run(feed, isa=isa)["y"].tobytes() for isa in sets}) == 1


def test_a_layer_that_would_not_gain_stays_float32():
    converted = check(product(16, 16), {"x": rand(9, 16)}, flags=FAST)
    assert converted.summary["compact"]["layers"][0]["reason"] == "it is faster so"
    assert "changed no layer" in converted.summary["notices"][0]


def test_weights_that_are_not_finite_stay_float32():
    w = weights(128, 64, terms=128)
    w[4, 4] = np.inf
    converted = check(product(w=w), {"x": rand(9, 128)}, flags=FAST)
    assert "not finite" in converted.summary["notices"][0]


def test_max_error_keeps_only_the_sensitive_layer_in_float32(tmp_path):
    first, second, third = (weights(64, 64, terms=64) for _ in range(3))
    # Two huge channels cancel.
    first[:, :2], second[1] = np.abs(first[:, :1]) * 1000, -second[0]
    nodes = [
        node("MatMul", "x first", "a", name="before"),
        node("Elu", "a", "b"),
        node("MatMul", "b second", "c", name="delicate"),
        node("Elu", "c", "d"),
        node("MatMul", "d third", "y", name="after"),
    ]
    model = build(nodes, {"x": [40, 64]}, "y", first=first, second=second, third=third)
    flags = (*FAST, *samples_in(tmp_path, [rand(40, 64)]))
    unlimited = convert(model, *flags).summary
    assert unlimited["compact"]["outputs"][0]["error"] > 0.01
    assert "--max-error" in unlimited["notices"][0]
    converted = check_fast(model, flags=(*flags[2:], "--max-error", "0.001", "--optimize", "speed"))
    assert types_of(converted) == {"before": "int16", "delicate": "f32", "after": "int16"}


def test_it_takes_the_layers_that_quantize_leaves():
    nodes = [
        node("Conv", "x w", "c", name="window", strides=[2, 2]),
        node("Relu", "c", "r"),
        node("Conv", "r v", "y", name="pointwise"),
    ]
    constants = {"w": weights(128, 32, 2, 2, terms=128), "v": weights(128, 128, 1, 1, terms=128)}
    model = build(nodes, {"x": [1, 32, 16, 16]}, "y", **constants)
    converted = convert(model, *FAST, "--quantize", "dynamic")
    assert types_of(converted) == {"window": "int16", "pointwise": "dynamic"}


def test_convert_mentions_it_only_where_it_would_clearly_gain(tmp_path):
    def mentions(k, *flags):
        shape = ("--shape", f"x=512x{k}")
        done = run_tool(
            "nnplay", "convert", save(product(k, k)), "-o", tmp_path / "m", *shape, *flags
        )
        assert done.returncode == 0, done.stderr
        return "--precision fast" in done.stdout

    assert mentions(512) and not mentions(32) and not mentions(512, *FAST)


def test_verify_allows_for_it(tmp_path):
    model = save(product())
    done = run_tool("nnplay", "verify", model, convert(model, *FAST).path)
    assert done.returncode == 0 and "--precision fast" in done.stderr, done.stderr


def test_another_precision_is_refused_with_the_choices():
    with pytest.raises(RuntimeError, match="expected float32.fast"):
        convert(product(), "--precision", "half")
