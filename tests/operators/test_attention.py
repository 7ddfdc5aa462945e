"""Attention and its kin, beyond ONNX's backend suite: dynamic sizes, edges and com.microsoft."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

from harness import NnplayError, build, check, convert, node, rand, refusal


def by_onnx(model):
    names = [output.name for output in model.graph.output]
    return lambda feed: dict(zip(names, ReferenceEvaluator(model).run(None, feed), strict=True))


def single(op, inputs, outputs, *sizes, opset=24, **attributes):
    """One node, and a feed for each dict of sizes. An input is a shape, or a constant array."""
    constants = {name: x for name, x in inputs.items() if isinstance(x, np.ndarray)}
    shapes = {name: x for name, x in inputs.items() if isinstance(x, list)}
    names = ["" if x is None else name for name, x in inputs.items()]
    model = build([node(op, names, outputs, **attributes)], shapes, outputs, **constants)
    # Set afterwards, since onnx.helper knows no IR version for the newest opset.
    model.opset_import[0].version = opset
    for output in model.graph.output:
        output.type.tensor_type.elem_type = TensorProto.FLOAT
    feeds = [
        {name: rand(*(size.get(dim, dim) for dim in shape)) for name, shape in shapes.items()}
        for size in sizes
    ]
    return model, feeds


@pytest.mark.parametrize("softcap", [0.0, 1.5])
def test_causal_grouped_heads_follow_a_past_of_any_length(softcap):
    inputs = {
        "q": ["b", "m", 4 * 40],
        "k": ["b", "m", 2 * 40],
        "v": ["b", "m", 2 * 108],
        "mask": None,
        "past_k": ["b", 2, "p", 40],
        "past_v": ["b", 2, "p", 108],
    }
    sizes = [{"b": b, "m": m, "p": p} for b, m, p in [(1, 1, 0), (2, 1, 37), (1, 110, 5)]]
    options = {"q_num_heads": 4, "kv_num_heads": 2, "is_causal": 1, "softcap": softcap}
    model, feeds = single("Attention", inputs, "y next_k next_v", *sizes, **options)
    converted = check(model, *feeds, expected=by_onnx(model))
    assert ("attention" in converted.kinds) == (softcap == 0)


@pytest.mark.parametrize("softcap", [0.0, 1.5])
def test_a_query_with_every_key_masked_gives_zeros(softcap):
    keep = rand(5, 11, dtype=bool)
    keep[3] = False
    inputs = {"q": [1, 2, 5, 8], "k": [1, 2, 11, 8], "v": [1, 2, 11, 8], "keep": keep}
    model, [feed] = single("Attention", inputs, "y", {}, softcap=softcap)
    assert not check(model, feed).run(feed)["y"][:, :, 3].any()


def test_a_nan_query_is_not_taken_for_a_masked_one():
    model, [feed] = single("Attention", dict.fromkeys("qkv", [1, 1, 5, 8]), "y", {})
    feed["q"][0, 0, 2, 0] = np.nan
    check(model, feed, expected=by_onnx(model))


def test_float64_keeps_its_precision():
    feed = {name: rand(1, 2, 5, 7, dtype=np.float64) for name in "qkv"}
    model = build([node("Attention", "q k v", "y", is_causal=1)], feed, "y", 23)
    check(model, feed, expected=by_onnx(model), tolerance=1e-12)


def test_keys_and_values_of_different_lengths_fail_the_run():
    inputs = {"q": [1, 1, 2, 4], "k": [1, 1, "n", 4], "v": [1, 1, "other", 4]}
    model, [feed] = single("Attention", inputs, "y", {"n": 3, "other": 4})
    with pytest.raises(NnplayError, match="numbers of keys and values differ"):
        convert(model).run(feed)


def test_linear_attention_runs_at_any_length():
    inputs = {
        "q": ["b", "t", 4 * 3],
        "k": ["b", "t", 2 * 3],
        "v": ["b", "t", 2 * 5],
        "past": ["b", 2, 3, 5],
        "decay": ["b", "t", 2],
        "beta": ["b", "t", 1],
    }
    sizes = [{"b": 1, "t": 1}, {"b": 2, "t": 7}]
    options = {"opset": 27, "q_num_heads": 4, "kv_num_heads": 2}
    model, feeds = single("LinearAttention", inputs, "y state", *sizes, **options)
    check(model, *feeds, expected=by_onnx(model))


def test_causal_conv_keeps_its_history_at_any_length():
    inputs = {"x": ["b", 6, "t"], "w": rand(6, 1, 4), "bias": rand(6), "past": ["b", 6, 3]}
    sizes = [{"b": 1, "t": 1}, {"b": 2, "t": 9}]
    options = {"opset": 27, "activation": "silu"}
    model, feeds = single("CausalConvWithState", inputs, "y state", *sizes, **options)
    check(model, *feeds, expected=by_onnx(model))


MICROSOFT = {"domain": "com.microsoft", "num_heads": 2, "opset": 21}


@pytest.mark.parametrize(
    "mask",
    [None, [5, 2], [5, 4, 1, 2], [[1, 1, 0, 1, 0], [0, 1, 1, 1, 1]], np.tri(5)[None].repeat(2, 0)],
)
def test_microsoft_attention_reads_every_form_of_mask(mask):
    inputs = {
        "x": ["b", "m", 6],
        "w": rand(6, 8 + 8 + 12),
        "bias": rand(28),
        "mask": None if mask is None else np.array(mask, np.int32),
        "past": None,
        "added": [1, 2, "m", "m"],
    }
    options = MICROSOFT | {"qkv_hidden_sizes": [8, 8, 12]}
    model, feeds = single("Attention", inputs, "y", {"b": 2, "m": 5}, **options)
    assert "attention" in check(model, *feeds).kinds


def test_microsoft_attention_extends_its_past():
    inputs = {
        "x": ["b", "m", 6],
        "w": rand(6, 24),
        "bias": rand(24),
        "mask": None,
        "past": [2, "b", 2, "p", 4],
    }
    sizes = [{"b": 2, "m": 5, "p": 3}, {"b": 1, "m": 1, "p": 8}]
    model, feeds = single("Attention", inputs, "y present", *sizes, unidirectional=1, **MICROSOFT)
    check(model, *feeds)


def test_multi_head_attention_with_bias_mask_and_past():
    inputs = dict.fromkeys("qkv", ["b", "m", 8]) | {
        "bias": rand(24),
        "mask": np.array([[1, 0, 1, 1, 1, 1, 0], [1] * 7], np.int32),
        "added": None,
        "past_k": ["b", 2, "p", 4],
        "past_v": ["b", 2, "p", 4],
    }
    sizes = [{"b": 2, "m": 5, "p": 2}, {"b": 2, "m": 1, "p": 6}]
    options = MICROSOFT | {"unidirectional": 1, "scale": 0.8}
    model, feeds = single("MultiHeadAttention", inputs, "y next_k next_v", *sizes, **options)
    check(model, *feeds)


def test_multi_head_attention_adds_no_bias_to_keys_that_are_heads_already():
    inputs = {"q": ["b", "m", 8], "k": ["b", 2, 7, 4], "v": ["b", 2, 7, 4], "bias": rand(24)}
    model, feeds = single("MultiHeadAttention", inputs, "y", {"b": 2, "m": 3}, **MICROSOFT)
    check(model, *feeds)


@pytest.mark.parametrize("members", ["qkv", "kv"])
def test_multi_head_attention_unpacks_its_inputs(members):
    inputs = dict.fromkeys("qkv", [2, 5, 8])
    plain, [feed] = single("MultiHeadAttention", inputs, "y", {}, **MICROSOFT)
    expected = check(plain, feed).run(feed)
    packed = np.stack([feed.pop(name).reshape(2, 5, 2, 4) for name in members], 3)
    feed["packed"] = packed
    inputs = {name: list(value.shape) for name, value in feed.items()}
    model, _ = single("MultiHeadAttention", inputs, "y", **MICROSOFT)
    check(model, feed, expected=expected)


@pytest.mark.parametrize(
    ("shape", "positions", "options"),
    [
        (["b", "m", 16], [3], {"num_heads": 0}),
        (["b", "m", 20], [[4, 0, 2], [1, 1, 8]], {"rotary_embedding_dim": 8, "interleaved": 1}),
        (["b", 2, "m", 8], [1], {}),
    ],
)
def test_microsoft_rotary_embedding(shape, positions, options):
    inputs = {"x": shape, "positions": np.array(positions), "cos": rand(9, 4), "sin": rand(9, 4)}
    model, feeds = single("RotaryEmbedding", inputs, "y", {"b": 2, "m": 3}, **MICROSOFT | options)
    check(model, *feeds)


def test_an_option_that_is_missing_is_refused_by_name():
    inputs = {"x": [1, 2, 6], "w": rand(6, 24), "bias": rand(24)}
    assert "do_rotary" in refusal(single("Attention", inputs, "y", do_rotary=1, **MICROSOFT)[0])


@pytest.mark.parametrize("cache", ["none", "past", "outside"])
@pytest.mark.parametrize(
    "options",
    [
        {"is_causal": 1},
        {"is_causal": 1, "left_window_size": 2, "right_window_size": 3},
        {"left_window_size": 0},
        {"right_window_size": 1},
        {"left_window_size": 3, "right_window_size": 2, "softcap": 1.5},
    ],
    ids=str,
)
def test_windows_and_the_causal_mask_move_with_the_cache(options, cache):
    inputs = {"q": [3, 4, "m", 8], "k": [3, 2, "n", 8], "v": [3, 2, "n", 8], "mask": None}
    if cache == "past":
        inputs |= {"past_k": [3, 2, "p", 8], "past_v": [3, 2, "p", 8]}
    if cache == "outside":
        inputs |= {"past_k": None, "past_v": None, "lengths": np.array([9, 2, 6])}
    sizes = [{"m": 4, "n": 9, "p": 3}, {"m": 1, "n": 11, "p": 20}, {"m": 40, "n": 9, "p": 0}]
    model, feeds = single("Attention", inputs, "y", *sizes, opset=25, **options)
    check(model, *feeds, expected=by_onnx(model))


def test_a_window_may_be_as_wide_as_int64_allows():
    inputs = dict.fromkeys("qkv", [1, 1, 5, 8])
    widest = dict.fromkeys(["left_window_size", "right_window_size"], 2**63 - 1)
    model, feeds = single("Attention", inputs, "y", {}, opset=25, **widest)
    check(model, *feeds, expected=by_onnx(single("Attention", inputs, "y")[0]))


def test_softmax_precision_rounds_the_weights():
    options = {"softmax_precision": TensorProto.FLOAT16, "qk_matmul_output_mode": 3}
    inputs = dict.fromkeys("qkv", [1, 1, 5, 8])
    model, [feed] = single("Attention", inputs, "y k2 v2 weights", {}, **options)
    weights = check(model, feed, expected=by_onnx(model), tolerance=2e-3).run(feed)["weights"]
    assert np.array_equal(weights, weights.astype(np.float16))


def test_unidirectional_attention_to_more_or_fewer_keys_than_queries():
    inputs = {"q": [2, "m", 8], "k": [2, "n", 8], "v": [2, "n", 8]}
    sizes = [{"m": m, "n": n} for m, n in [(3, 7), (1, 4), (5, 2), (4, 4)]]
    model, feeds = single("MultiHeadAttention", inputs, "y", *sizes, unidirectional=1, **MICROSOFT)
    check(model, *feeds)
