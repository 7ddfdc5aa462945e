"""--ragged: each row of a batch gives what ONNX Runtime makes of it alone."""

from functools import partial

import numpy as np
import pytest
from decoder_models import WIDTH, Oracle, builder_model, merged_model, optimum_model, tokens

from harness import assert_close, convert, rand, refusal
from nnplay_ctypes import NnplayError, Player
from state.looping import real_time_verdict

MODELS = {
    "builder": builder_model,
    "builder with a window": partial(builder_model, window=4, softcap=2.0),
    "optimum": optimum_model,
}


class Rows:
    """Three texts, which are fed at their own paces."""

    def __init__(self, model, *flags):
        self.oracle = Oracle(model)
        self.player = Player(convert(model, "--decoder", "--ragged", *flags).model)
        self.texts = [[], [], []]

    def feed(self, *lengths):
        new = tokens(len(lengths), max(lengths))
        # The padding is no token at all.
        new[np.arange(new.shape[1]) >= np.array(lengths)[:, None]] = 10**6
        logits = self.player.run({"input_ids": new, "lengths": np.array(lengths)})["logits"]
        assert np.isfinite(logits).all()
        for row, length in enumerate(lengths):
            self.texts[row] = [*self.texts[row], *new[row, :length]]
            if length > 0:
                expected = self.oracle.last_logits([self.texts[row]])[0]
                assert_close(logits[row], expected, context=f"row {row} of {lengths}")


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize("goal", ["speed", "none"])
def test_rows_go_at_their_own_paces(make, goal):
    rows = Rows(make(), "--optimize", goal)
    for lengths in [(9, 0, 5), (1, 2, 1), (1, 1, 1), (2, 7, 3), (1, 0, 1), (1, 1, 1)]:
        rows.feed(*lengths)


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_restoring_brings_back_which_entries_are_padding(make):
    rows = Rows(make())
    rows.feed(6, 2, 4)
    saved, texts = rows.player.read_states(), list(rows.texts)
    rows.player.reset_states()
    rows.texts = [[], [], []]
    rows.feed(1, 8, 3)
    rows.player.restore_states(saved)
    rows.texts = texts
    rows.feed(1, 1, 1)


@pytest.mark.parametrize(
    "variant", [{"window": 4}, {"position_ids": False, "tables": False}], ids=["window", "rotary"]
)
def test_a_model_that_counts_the_padding_in_distances_allows_it_only_at_first(variant):
    rows = Rows(optimum_model(**variant))
    rows.feed(9, 2, 5)
    rows.feed(3, 3, 3)
    with pytest.raises(NnplayError, match="only the first run after a reset"):
        rows.feed(2, 1, 2)
    rows.feed(1, 1, 1)


@pytest.mark.parametrize(
    ("lengths", "message"),
    [([2, 3, 1], "from 0 to 2"), ([2, -1, 1], "from 0 to 2"), ([2, 2], "lengths")],
)
def test_wrong_lengths_leave_the_cache_usable(lengths, message):
    rows = Rows(builder_model())
    rows.feed(4, 2, 3)
    with pytest.raises(NnplayError, match=message):
        rows.player.run({"input_ids": tokens(3, 2), "lengths": np.array(lengths)})
    rows.feed(1, 1, 1)


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_a_step_with_a_bounded_cache_allocates_nothing(make):
    converted = convert(make(), "--decoder", "--ragged", "--dim", "past_sequence_length=0..200")
    assert real_time_verdict(converted, 200, "3x1", "3") == "real-time"


def test_an_encoders_rows_may_differ_in_length():
    model, text, heard = merged_model(encoder_mask=True), tokens(2, 4), rand(2, 6, WIDTH)
    player = Player(convert(model, "--decoder", "--ragged").model)
    given = {
        "encoder_hidden_states": heard,
        "encoder_attention_mask": np.int64(np.arange(6) < [[6], [2]]),
    }
    with pytest.raises(NnplayError, match='"lengths": .* each of the lengths must be 3'):
        player.run({"input_ids": text[:, :3], "lengths": np.array([3, 2]), **given})
    player.run({"input_ids": text[:, :3], "lengths": np.array([3, 3]), **given})
    logits = player.run({"input_ids": text[:, 3:], "lengths": np.array([1, 1]), **given})["logits"]
    expected = Oracle(model).last_logits(text[1:], encoder_hidden_states=heard[1:, :2])
    assert_close(logits[1:], expected)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (merged_model, 'no "attention_mask"'),
        (partial(optimum_model, position_ids=False), 'export it with "position_ids"'),
    ],
)
def test_a_model_that_would_see_the_padding_is_refused(make, message):
    assert message in refusal(make(), "--decoder", "--ragged")
