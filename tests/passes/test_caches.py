"""The passes that keep a decoder's cache from being copied: share_key_heads, keep_cache_narrow."""

import numpy as np
import pytest

from decoder_parts import STATES, attention, repeated, stepping
from harness import Player, assert_close, build, check, convert, kernel_sets, node, rand, reference


def fired(converted, name):
    return converted.summary["rewrites"].get(name, 0)


def with_repeated_heads(mask=None, key_groups=2, value_groups=2, axis=2):
    keys, key_constants = repeated("k", "keys", 6 // key_groups, axis)
    values, value_constants = repeated("v", "values", 6 // value_groups, axis)
    inputs = {"q": [2, 6, "m", 16], "k": [2, key_groups, "n", 16], "v": [2, value_groups, "n", 16]}
    inputs |= {"mask": mask} if mask else {}
    nodes = keys + values + attention(bool(mask))
    model = build(nodes, inputs, "y", **key_constants, **value_constants)
    feeds = [
        {name: rand(*(sizes.get(it, it) for it in shape)) for name, shape in inputs.items()}
        for sizes in ({"m": 1, "n": 70}, {"m": 9, "n": 9})
    ]
    return check(model, *feeds)


@pytest.mark.parametrize(
    "mask", [None, ["n"], ["m", "n"], [6, 1, "n"], [2, 1, "m", "n"], [1, 6, "m", "n"]], ids=str
)
def test_repeated_heads_are_read_where_they_lie(mask):
    converted = with_repeated_heads(mask)
    assert fired(converted, "share_key_heads") == 1
    # A mask is copied, since its last axis may have to be broadcast at run time.
    assert converted.kinds == ["copy"] * bool(mask) + ["attention"]


@pytest.mark.parametrize(
    "how", [{"key_groups": 1, "value_groups": 1}, {"value_groups": 3}], ids=str
)
def test_one_head_for_all_and_unlike_groups(how):
    with_repeated_heads([6, "m", "n"], **how)


def test_whole_sets_of_heads_that_are_repeated_keep_their_order():
    with_repeated_heads([6, "m", "n"], axis=1)


@pytest.mark.parametrize("flags", [[], ["--precision", "fast"]], ids=str)
def test_a_cache_of_halves_is_appended_to_and_read_as_it_is(flags):
    converted, wide = convert(stepping(), *STATES, *flags), stepping(np.float32)
    assert fired(converted, "append_halves") == 2 and fired(converted, "attend_to_halves") == 1
    for isa in kernel_sets():
        player = Player(converted.model, 2, isa)
        past = dict.fromkeys(["past_k", "past_v"], np.zeros((1, 2, 0, 16), np.float32))
        for new in (70, 1, 3, 1, 5):
            feed = {x: rand(1, 6 if x == "q" else 2, new, 16, dtype=np.float16) for x in "qkv"}
            expected = reference(wide, {name: np.float32(x) for name, x in feed.items()} | past)
            past = {f"past_{x}": expected[f"next_{x}"] for x in "kv"}
            assert_close(player.run(feed)["y"], np.float16(expected["y"]), 1e-3, context=isa)


@pytest.mark.parametrize("flags", [[], ["--precision", "fast"]], ids=str)
@pytest.mark.parametrize(("d", "e"), [(64, 64), (5, 9), (1, 1)])
@pytest.mark.parametrize("transposed", [False, True])
def test_attention_reads_float16_keys_and_values_under_any_view(d, e, transposed, flags):
    order = [0, 3, 1, 2] if transposed else [0, 2, 1, 3]
    nodes = [node("Cast", x, f"{x}32", to=1) for x in "kv"]
    nodes += [
        node("Transpose", "k32", "keys", perm=order),
        node("Transpose", "v32", "values", perm=order),
    ]

    def shapes(m, n):
        cached = {"k": [2, 3, n, d], "v": [2, 3, n, e]}
        return {x: [it[i] for i in np.argsort(order)] for x, it in cached.items()}, [2, 3, m, d]

    cached, q = shapes("m", "n")
    inputs = {"q": q} | {x: (np.float16, shape) for x, shape in cached.items()}
    feeds = []
    for sizes in [(1, 1), (2, 130), (5, 1), (70, 45)]:
        cached, q = shapes(*sizes)
        feeds.append({"q": rand(*q)} | {x: rand(*it, dtype=np.float16) for x, it in cached.items()})
    model = build(nodes + attention(), inputs, "y")
    converted = check(model, *feeds, flags=flags, tolerance=2e-3 if flags else 1e-4)
    assert fired(converted, "attend_to_halves") == 1


def test_keys_of_halves_beside_values_of_floats_are_widened():
    inputs = {"q": [1, 2, 3, 8], "k": (np.float16, [1, 2, 5, 8]), "values": [1, 2, 5, 8]}
    model = build([node("Cast", "k", "keys", to=1), *attention()], inputs, "y")
    assert not fired(check(model), "attend_to_halves")


def test_a_float32_model_sees_its_new_entries_before_they_are_stored_as_halves():
    nodes = [
        node("Cast", "past", "wide", to=1),
        node("Concat", "wide x", "all", axis=0),
        node("Neg", "all", "y"),
        node("Cast", "all", "next", to=10),
    ]
    model = build(nodes, {"x": ["n", 3], "past": (np.float16, ["p", 3])}, "y next")
    x = np.float32([[1 + 2**-20, 1e5, 1e-9]])
    assert np.array_equal(convert(model, "--state", "past=next").run({"x": x})["y"], -x)
