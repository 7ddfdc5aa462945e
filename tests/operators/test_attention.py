"""Attention and its kin, beyond ONNX's backend suite: dynamic sizes, edges and com.microsoft."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

from harness import NnplayError, build, check, convert, node, rand, reference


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


@pytest.mark.parametrize("options", [{"is_packed_batching": 1}, {"scale": 0.5}], ids=str)
def test_options_of_rotary_embedding_that_change_nothing(options):
    positions = np.array([[4, 0, 2, 0, 1, 2, 3]])
    inputs = {"x": [1, 7, 16], "positions": positions, "cos": rand(9, 4), "sin": rand(9, 4)}
    model, feeds = single("RotaryEmbedding", inputs, "y", {}, **MICROSOFT | options)
    check(model, *feeds)


def test_packed_batches_may_be_longer_than_the_table_of_angles():
    positions = np.array([[0, 1, 2, 0, 1, 0, 1]])
    inputs = {"x": [1, 7, 16], "positions": positions, "cos": rand(3, 4), "sin": rand(3, 4)}
    model, feeds = single("RotaryEmbedding", inputs, "y", {}, is_packed_batching=1, **MICROSOFT)
    check(model, *feeds)


def by_neox(x, first, rotated):
    """Heads [batch, position, head, size] with the first `rotated` elements of each turned."""
    turns = (first + np.arange(x.shape[1]))[:, None, None] * 1e4 ** -np.r_[0 : 1 : 2 / rotated]
    a, b, rest = np.split(x, [rotated // 2, rotated], -1)
    cos, sin = np.cos(turns), np.sin(turns)
    return np.concatenate([a * cos - b * sin, b * cos + a * sin, rest], -1)


def attention_in_double(q, k, v, added=0):
    """Of heads [batch, head, position, size]. The result's are merged."""
    scores = np.float64(q) @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1]) + added
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    y = (weights / weights.sum(-1, keepdims=True) @ v).swapaxes(1, 2)
    return np.float32(y.reshape(*y.shape[:2], -1))


@pytest.mark.parametrize("rotated", [0, 32])
def test_microsoft_attention_rotates_from_the_end_of_its_past(rotated):
    """ONNX Runtime has no such kernel for the CPU."""
    w, bias = rand(6, 3 * 128), rand(3 * 128)
    inputs = {"x": ["b", "m", 6], "w": w, "bias": bias, "mask": None, "past": [2, "b", 2, "p", 64]}
    sizes = [{"b": 2, "m": 5, "p": 0}, {"b": 1, "m": 1, "p": 8}, {"b": 1, "m": 3, "p": 40}]
    options = MICROSOFT | {"do_rotary": 1, "rotary_embedding_dim": rotated, "unidirectional": 1}
    model, feeds = single("Attention", inputs, "y present", *sizes, **options)

    def expected(feed):
        (batch, new, _), first = feed["x"].shape, feed["past"].shape[3]
        q, k, v = np.moveaxis(
            (np.float64(feed["x"]) @ w + bias).reshape(batch, new, 3, 2, 64), 2, 0
        )
        q, k = (by_neox(x, first, rotated or 64) for x in (q, k))
        present = np.concatenate([feed["past"], np.stack([k, v]).swapaxes(2, 3)], 3)
        future = np.where(np.tri(new, first + new, first), 0, -np.inf)
        y = attention_in_double(q.swapaxes(1, 2), *present, future)
        return {"y": y, "present": np.float32(present)}

    check(model, *feeds, expected=expected)


def test_a_mask_of_four_axes_covers_every_position_that_there_can_be():
    """ONNX Runtime has no such kernel for the CPU, so it is given the part that counts."""
    mask = rand(2, 1, 12, 12, dtype=np.int32, high=2) | np.eye(12, dtype=np.int32)
    inputs = {"x": [2, 3, 6], "w": rand(6, 24), "bias": rand(24), "mask": mask}
    inputs["past"] = [2, 2, 2, 4, 4]
    model, [feed] = single("Attention", inputs, "y present", {}, **MICROSOFT)
    plain, _ = single("Attention", inputs | {"mask": mask[:, 0, 4:7, :7]}, "y present", **MICROSOFT)
    check(model, feed, expected=reference(plain, feed))


def test_microsoft_attention_writes_into_a_cache_of_fixed_size():
    """ONNX Runtime has no such kernel for the CPU, so it is given the part that is filled."""
    inputs = {"x": [2, 3, 6], "w": rand(6, 24), "bias": rand(24), "mask": None}
    inputs["past"] = [2, 2, 2, "p", 4]
    options = MICROSOFT | {"unidirectional": 1}
    plain, [feed] = single("Attention", inputs, "y present", {"p": 10}, **options)
    options["past_present_share_buffer"] = 1
    for length in (0, 4, 7):
        expected = reference(plain, feed | {"past": feed["past"][..., :length, :]})
        rest = feed["past"][..., length + 3 :, :]
        expected["present"] = np.concatenate([expected["present"], rest], 3)
        more = {"added": None, "length": np.int32([length])}
        check(
            single("Attention", inputs | more, "y present", **options)[0], feed, expected=expected
        )


def with_shared_cache(beams=0):
    """A MultiHeadAttention for one token of each of 6 sequences, with room for 10."""
    inputs = dict.fromkeys("qkv", [6, 1, 8]) | dict.fromkeys(["past_k", "past_v"], [6, 2, 10, 4])
    feed = {name: rand(*shape) for name, shape in inputs.items()}
    feed["length"] = np.int32([4])
    if beams:
        feed["sources"] = rand(6 // beams, beams, 10, dtype=np.int32, high=beams)
    names = ["q", "k", "v", "", "", "", *list(feed)[3:]]
    layer = node(
        "MultiHeadAttention", names, "y next_k next_v", domain="com.microsoft", num_heads=2
    )
    return build([layer], feed, dict.fromkeys(layer.output, (np.float32, None))), feed


@pytest.mark.parametrize("beams", [0, 1, 3])
def test_multi_head_attention_shares_its_cache_and_follows_beams(beams):
    model, feed = with_shared_cache(beams)
    feeds = [feed | {"length": np.int32([length])} for length in (4, 0, 9)]
    check(model, *feeds)


@pytest.mark.parametrize("length", [-1, 10])
def test_a_shared_cache_without_room_fails_the_run(length):
    model, feed = with_shared_cache()
    with pytest.raises(NnplayError, match="has no room"):
        convert(model).run(feed | {"length": np.int32([length])})


@pytest.mark.parametrize("masked", [False, True])
def test_multi_head_attention_gives_its_scores(masked):
    inputs = {"q": [2, "m", 8], "k": [2, 7, 8], "v": [2, 7, 8], "bias": None}
    if masked:
        inputs |= {"mask": np.int32([[1, 0, 1, 1, 1, 1, 0], [1] * 7]), "added": [1, 2, "m", 7]}
    options = MICROSOFT | {"mask_filter_value": -5.0}
    model, feeds = single(
        "MultiHeadAttention", inputs, "y next_k next_v scores", {"m": 3}, {"m": 1}, **options
    )
    check(model, *feeds)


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
