"""What language models are made of, as generated C: blocks for bytes, and grouped attention."""

import numpy as np
import pytest
from decoder_models import Oracle, builder_model, optimum_model, tokens
from generated import Network, build, check, generate, shape_flags

from decoder_parts import STATES, Layer, angles, feed_for, model_for, stepping, tied_model
from harness import assert_close, rand, reference


@pytest.mark.parametrize("rows", [1, 9])
@pytest.mark.parametrize(("bits", "zeros"), [(4, None), (4, "packed"), (8, "packed")])
def test_blocks_for_bytes_are_widened(tmp_path, rows, bits, zeros):
    layer, feed = Layer(70, 21, bits, zeros=zeros), {"x": rand(1, rows, 70)}
    network = build(layer.model(), tmp_path, *shape_flags(feed))
    assert_close(network.run(feed), layer.formula(feed))
    assert f"Q{bits}" in network.source


def test_a_table_that_is_also_multiplied(tmp_path):
    model, feed, expected = tied_model(Layer(64, 40, zeros="packed"))
    assert_close(build(model, tmp_path, *shape_flags(feed)).run(feed), expected)


@pytest.mark.parametrize("options", [{"local_window_size": 3}, {"softcap": 2.0}], ids=str)
def test_group_query_attention(tmp_path, options):
    feed = feed_for([9, 4], 1)
    total = {"total": feed.pop("total")}
    check(model_for(feed, angles() | total, do_rotary=1, **options), tmp_path, feed)


def test_a_cache_of_halves(tmp_path):
    flags = [*STATES, "--dim", "m=2", "--dim", "p=0..8"]
    network, wide = build(stepping(), tmp_path, *flags), stepping(np.float32)
    past = dict.fromkeys(["past_k", "past_v"], np.zeros((1, 2, 0, 16), np.float32))
    for _ in range(3):
        feed = {x: rand(1, 6 if x == "q" else 2, 2, 16, dtype=np.float16) for x in "qkv"}
        expected = reference(wide, {name: np.float32(x) for name, x in feed.items()} | past)
        past = {f"past_{x}": expected[f"next_{x}"] for x in "kv"}
        assert_close(network.run(feed)["y"], np.float16(expected["y"]), 1e-3)


@pytest.mark.parametrize("make", [builder_model, optimum_model])
def test_a_decoder_with_a_bounded_cache(tmp_path, make):
    model, text = make(), tokens(1, 5)
    flags = ["--decoder", "--shape", "input_ids=1x1", "--dim", "past_sequence_length=0..16"]
    network = Network(tmp_path, generate(model, tmp_path, *flags), ["logits"], "gcc", ["-O0"])
    for count in range(1, 6):
        logits = network.run({"input_ids": text[:, count - 1 : count]})["logits"]
        assert_close(logits, Oracle(model).last_logits(text[:, :count]))
