"""nnplay.Player's own features."""

import os
import pickle

import numpy as np
import pytest
from specimens import MINUTES_OF_TRIPS, accumulator, busy_loop, mlp, trips

import nnplay
from harness import assert_close, build, node, parse, rand, reference


def test_inputs_go_in_order_or_by_name_and_outputs_can_be_chosen():
    player, x, total = nnplay.Player(nnplay.convert(accumulator())), rand(2), rand(2)
    for inputs in ((x, total), ([x, total],), ({"total": total, "x": x},)):
        assert_close(player.run(*inputs)[0], x + total)
    model, feeds = mlp(), {"x": rand(2, 16)}
    (hidden,) = nnplay.Player(nnplay.convert(model)).run(feeds, outputs=["hidden"])
    assert_close(hidden, reference(model, feeds)["hidden"])


def test_states_are_kept_read_restored_reset_and_pickled():
    player = nnplay.Player(nnplay.convert(accumulator(), states={"total": "next"}))
    player.run([1, 2])
    saved, twin = player.read_states(), pickle.loads(pickle.dumps(player))
    assert player.run([1, 2])[0].tolist() == [2, 4]
    assert twin.run([5, 5])[0].tolist() == [6, 7]
    player.restore_states(saved)
    assert player.run([0, 0])[0].tolist() == [1, 2]
    player.reset_states()
    assert player.run([0, 0])[0].tolist() == [0, 0]


def test_preparing_allocates_and_trimming_gives_back():
    player = nnplay.Player(nnplay.convert(mlp()))
    assert player.prepare((5000, 16)) == [(5000, 4), (5000, 32)]
    held = player.memory_bytes
    player.run(rand(5000, 16))
    assert player.memory_bytes == held >= 5000 * 32 * 4
    player.trim()
    assert player.memory_bytes < held / 10


def test_an_output_whose_rank_varies():
    model = nnplay.convert(parse("g (float[n,5000] x) => (y) { s = Squeeze(x)  y = Neg(s) }"))
    assert model.outputs[0].rank_varies and len(model.outputs[0].shape) == 2
    player = nnplay.Player(model)
    assert player.prepare((1, 5000)) == [(5000,)]
    for x in (rand(1, 5000), rand(3, 5000), rand(1, 5000)):
        assert_close(player.run(x)[0], -x.squeeze())


def test_a_profile_counts_the_profiled_runs():
    player = nnplay.Player(nnplay.convert(mlp()), isa="portable")
    for profile in (True, False, True):
        player.run(rand(3, 16), profile=profile)
    products = [step for step in player.profile() if step.kind == "matmul"]
    assert [(step.calls, step.flops) for step in products] == [(2, 3072), (2, 768)]
    assert player.isa == "portable"


def test_saving_names_the_path_that_fails_and_replaces_only_a_regular_file(tmp_path):
    model, pipe = nnplay.convert(mlp()), tmp_path / "pipe"
    os.mkfifo(pipe)
    for path in (pipe, tmp_path / "absent" / "m.nnp"):
        with pytest.raises(nnplay.FileError, match=f'cannot write "{path}"'):
            model.save(path)
    assert pipe.is_fifo()
    assert list(tmp_path.iterdir()) == [pipe]


def test_each_limit_has_its_exception():
    player = nnplay.Player(nnplay.convert(busy_loop()))
    with pytest.raises(TimeoutError, match="raise timeout$"):
        player.run(trips(MINUTES_OF_TRIPS), timeout=0.01)
    with pytest.raises(nnplay.LimitExceeded, match="raise max_loop_trips$"):
        player.run(trips(11), max_loop_trips=10)
    player.run(trips(10), max_loop_trips=10)
    for count in (-1, 0):
        with pytest.raises(ValueError, match="max_loop_trips"):
            player.run(trips(0), max_loop_trips=count)
    assert np.array_equal(player.run(trips(0))[0], trips(0)["x"])
    with pytest.raises(MemoryError):
        nnplay.Player(nnplay.convert(mlp()), memory_limit=6e4).run(rand(5000, 16))
    with pytest.raises(nnplay.LimitExceeded):
        nnplay.Model(player.model.to_bytes(), max_steps=1)


def test_a_player_prepares_for_sequences_of_any_lengths():
    weights = {"w": rand(1, 64, 8), "r": rand(1, 16 * 4, 16)}
    step = node("LSTM", ["x", "w", "r", "", "lengths"], "y", hidden_size=16)
    feed = {"x": rand(200, 2, 8), "lengths": np.int32([3, 5])}
    source = build([step], feed, "y", **weights)
    player = nnplay.Player(nnplay.convert(source))
    player.prepare({name: each.shape for name, each in feed.items()})
    prepared = player.memory_bytes
    for lengths in ([3, 5], [200, 17], [0, 0]):
        feed["lengths"] = np.int32(lengths)
        assert_close({"y": player.run(feed)[0]}, reference(source, feed))
        assert player.memory_bytes == prepared
