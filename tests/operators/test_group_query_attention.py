"""com.microsoft's GroupQueryAttention, against ONNX Runtime, which defines it."""

import numpy as np
import pytest

from decoder_parts import HEADS, SIZE, angles, feed_for, model_for
from harness import NnplayError, check, convert, rand, reference, refusal


def usual_feeds(dtype=np.float32):
    """A prompt, a token for each of two sequences, more of a prompt, and a first token."""
    cases = [([70, 70], 70), ([90, 37], 1), ([85], 20), ([9], 2), ([1], 1)]
    return [feed_for(*case, dtype=dtype) for case in cases]


def packed(feed):
    rest = {name: x for name, x in feed.items() if name not in "qkv"}
    return {"q": np.concatenate([feed[name] for name in "qkv"], -1)} | rest


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scale": 0.3},
        {"causal": 0},
        {"local_window_size": 1},
        {"local_window_size": 19},
        {"softcap": 1.5},
        {"softcap": 0.7, "local_window_size": 5},
        {"smooth_softmax": 1},
    ],
    ids=str,
)
def test_prompts_and_tokens(options):
    feeds = usual_feeds()
    converted = check(model_for(feeds[0], **options), *feeds)
    assert ("attention" in converted.kinds) == options.keys().isdisjoint(
        ["softcap", "smooth_softmax"]
    )


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("pairs", [SIZE // 2, SIZE // 4])
def test_rotation_of_whole_heads_or_their_first_part(pairs, interleaved, is_packed):
    feeds = [packed(feed) if is_packed else feed for feed in usual_feeds()]
    options = {"do_rotary": 1, "rotary_interleaved": interleaved}
    check(model_for(feeds[0], angles(pairs), **options), *feeds)


def test_angles_do_nothing_without_do_rotary():
    feed = packed(feed_for([9], 2))
    check(model_for(feed, angles(), rotary_interleaved=1), feed)


def test_given_positions_of_which_a_first_prompt_heeds_only_the_first():
    feeds = usual_feeds()
    for feed in feeds:
        feed["positions"] = rand(*feed["q"].shape[:2], dtype=np.int64, high=30)
    check(model_for(feeds[0], angles(), do_rotary=1), *feeds)


@pytest.mark.parametrize("heads", [1, HEADS])
@pytest.mark.parametrize("options", [{}, {"softcap": 1.5, "local_window_size": 7}], ids=str)
def test_a_bias_on_the_scores(heads, options):
    feeds = usual_feeds()
    for feed in feeds:
        batch, new, _ = feed["q"].shape
        feed["bias"] = rand(batch, heads, new, int(feed["total"])) * 3
    check(model_for(feeds[0], **options), *feeds)


@pytest.mark.parametrize("options", [{}, {"smooth_softmax": 1}, {"local_window_size": 3}], ids=str)
def test_a_sink_for_each_head(options):
    feeds = usual_feeds()
    check(model_for(feeds[0], {"sinks": np.float32([-2, 0.5, 3, 200])}, **options), *feeds)


def test_no_past_at_all():
    feed = {name: x for name, x in feed_for([6, 6], 6).items() if not name.startswith("past")}
    check(model_for(feed, angles(), do_rotary=1), feed)


@pytest.mark.parametrize("window", [-1, 4])
def test_prompts_that_are_padded_on_the_right(window):
    feed = feed_for([40, 3, 21], 40)
    feed["real"] = (np.arange(40) <= feed["last"][:, None])[..., None]
    check(model_for(feed, angles(), do_rotary=1, local_window_size=window), feed)


def test_a_cache_with_room_to_spare():
    feeds = [feed_for([7, 7], 7, past=20), feed_for([12, 5], 1, past=20), feed_for([20], 5, 20)]
    check(model_for(feeds[0], angles(), do_rotary=1), *feeds)


def test_what_lies_in_the_cache_beyond_a_length_is_never_read():
    feed = feed_for([70, 5], 1, past=80)
    model = model_for(feed)
    expected = reference(model, feed)
    for name in ("past_k", "past_v"):
        feed[name][0, :, 69:] = feed[name][1, :, 4:] = np.nan
    check(model, feed, expected=expected)


@pytest.mark.parametrize("window", [-1, 4])
def test_chunks_with_a_count_of_real_tokens_for_each_sequence(window):
    feeds = []
    for lengths, counts, new in [([20, 9, 7], [8, 3, 0], 8), ([5, 11], [1, 0], 1), ([2], [2], 6)]:
        feed = feed_for(lengths, new, past=30) | {"total": np.array(30, np.int32)}
        feed["counts"] = np.int32(counts)
        feeds.append(feed | {"real": (np.arange(new) < feed["counts"][:, None])[..., None]})
    model = model_for(feeds[0], angles(), do_rotary=1, local_window_size=window)
    del model.graph.output[1:]  # the rows beyond a length are left open
    check(model, *feeds)


def test_a_layer_that_brings_no_keys_reads_those_of_another():
    feeds = [feed_for([9, 9], 9, past=9), feed_for([12, 12], 1, past=12)]
    feeds = [feed | {"k": feed["k"][:, :0], "v": feed["v"][:, :0]} for feed in feeds]
    check(model_for(feeds[0], angles(), do_rotary=1), *feeds)


@pytest.mark.parametrize("is_packed", [False, True])
def test_queries_and_keys_are_normalised_before_they_are_rotated(is_packed):
    """ONNX Runtime has no such kernel for the CPU, so it is given them normalised."""
    feed, tables = feed_for([11], 4), angles()
    weights = {"q_norm": rand(SIZE), "k_norm": rand(SIZE)}
    normalised = dict(feed)
    for name, epsilon in (("q", 0.25), ("k", 0.5)):
        x = np.float64(feed[name]).reshape(1, 4, -1, SIZE)
        x = x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon) * weights[f"{name}_norm"]
        normalised[name] = np.float32(x).reshape(1, 4, -1)
    expected = reference(model_for(feed, tables, do_rotary=1), normalised)
    feed = packed(feed) if is_packed else feed
    options = {"do_rotary": 1, "qk_norm_epsilon": 0.25, "k_norm_epsilon": 0.5}
    check(model_for(feed, tables | weights, **options), feed, expected=expected)


@pytest.mark.parametrize("options", [{}, {"softcap": 2.0, "smooth_softmax": 1}], ids=str)
def test_float16(options):
    feeds = usual_feeds(np.float16)
    model = model_for(feeds[0], angles(dtype=np.float16), do_rotary=1, **options)
    check(model, *feeds, tolerance=3e-3)


@pytest.mark.parametrize(
    "change",
    [
        {"last": [-1, 5]},
        {"last": [-7, 5]},
        {"last": [5, 9]},
        {"last": [5, 2**31 - 1]},
        {"last": [5, 12], "total": 13},
        {"total": 0},
        {"total": -4},
    ],
    ids=str,
)
def test_a_length_that_the_cache_cannot_have_fails_the_run(change):
    feed = feed_for([9, 6], 1)
    converted = convert(model_for(feed))
    with pytest.raises(NnplayError):
        converted.run(feed | {name: np.array(x, np.int32) for name, x in change.items()})


def test_a_position_beyond_the_angles_fails_the_run():
    feed = feed_for([101], 1)
    with pytest.raises(NnplayError, match="100"):
        convert(model_for(feed, angles(), do_rotary=1)).run(feed)


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"k_quant_type": "PER_TENSOR"}, "quantised cache"),
        ({"v_quant_type": "PER_CHANNEL", "kv_cache_bit_width": 8}, "quantised cache"),
        ({"local_window_size": 0}, "local_window_size"),
        ({"local_window_size": 4, "causal": 0}, "local_window_size"),
        ({"qk_output": 1, "outputs": "y next_k next_v scores"}, "output"),
        ({"num_heads": 3}, "3 heads"),
        ({"num_heads": 0}, "0 heads"),
        ({"do_rotary": 1}, "input"),
    ],
    ids=str,
)
def test_what_is_missing_or_wrong_is_refused_by_name(options, says):
    message = refusal(model_for(feed_for([9], 2), **options))
    assert says in message and "GroupQueryAttention" in message
