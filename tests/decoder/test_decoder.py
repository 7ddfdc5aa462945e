"""--decoder: a text in pieces gives what ONNX Runtime makes of the whole."""

from functools import partial

import numpy as np
import onnx
import pytest
from decoder_models import (
    HEAD,
    LAYERS,
    POSITIONS,
    VOCABULARY,
    WIDTH,
    Oracle,
    builder_model,
    merged_model,
    optimum_model,
    tokens,
)

from harness import (
    TOLERANCE,
    assert_close,
    build,
    check,
    convert,
    node,
    rand,
    refusal,
    run_tool,
    save,
)
from nnplay_ctypes import NnplayError, Player
from state.looping import real_time_verdict

MODELS = {
    "builder": builder_model,
    "builder with a window": partial(builder_model, window=4, softcap=2.0, packed=False),
    "optimum": optimum_model,
    "optimum with a window": partial(optimum_model, window=4, softcap=2.0),
    "optimum without positions": partial(optimum_model, position_ids=False),
    "whisper": merged_model,
    "t5": partial(merged_model, encoder_mask=True),
}
FRAMES = 5

each_model = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
each_exporter = pytest.mark.parametrize("make", [builder_model, optimum_model, merged_model])


def input_names(model):
    return [port.name for port in model.graph.input]


def encoded(model, batch):
    """The encoder's output, if the model takes one."""
    takes_it = "encoder_hidden_states" in input_names(model)
    return {"encoder_hidden_states": rand(batch, FRAMES, WIDTH)} if takes_it else {}


def bound_flags(model, entries):
    if encoded(model, 1):
        return ["--dim", f"past_length=0..{entries}", f"encoder_sequence_length=0..{FRAMES}"]
    return ["--dim", f"past_sequence_length=0..{entries}"]


def check_pieces(model, player, batch=2, pieces=(3, 1, 6, 1, 1, 17, 1), tolerance=TOLERANCE):
    oracle, text, given = Oracle(model), tokens(batch, sum(pieces)), encoded(model, batch)
    for count, end in zip(pieces, np.cumsum(pieces), strict=True):
        logits = player.run({"input_ids": text[:, end - count : end], **given})["logits"]
        expected = oracle.last_logits(text[:, :end], **given)
        assert_close(logits, expected, tolerance, context=f"{end} tokens")


def renamed(model, old, new):
    graph = model.graph
    for port in (*graph.input, *graph.output):
        port.name = new if port.name == old else port.name
    for names in (names for each in graph.node for names in (each.input, each.output)):
        names[:] = [new if name == old else name for name in names]
    return model


def without_outputs(model, word):
    kept = [port for port in model.graph.output if word not in port.name]
    del model.graph.output[:]
    model.graph.output.extend(kept)
    return model


# ---- The answers ----


@each_model
def test_with_no_flags_the_caller_passes_the_cache(make):
    model, text = make(), tokens(2, 10)
    oracle, given = Oracle(model), encoded(model, 2)
    first = oracle.first_feeds(text[:, :9], **given)
    caches = oracle.run(text[:, :9], **given)
    later = {name.replace("present", "past_key_values"): y for name, y in caches.items()}
    later |= {
        "input_ids": text[:, 9:],
        "attention_mask": np.ones_like(text),
        "position_ids": np.full((2, 1), 9),
        "use_cache_branch": np.array([True]),
    }
    converted = convert(model)
    assert converted.summary["notices"][-1].endswith("add --decoder")
    for feeds in (first, {name: later.get(name, value) for name, value in first.items()}):
        assert_close(converted.run(feeds)["logits"], oracle.reference.run(feeds)["logits"])


@each_model
@pytest.mark.parametrize("goal", ["speed", "size", "none"])
def test_pieces_of_any_length_give_the_whole_texts_logits(make, goal):
    model = make()
    player = Player(convert(model, "--decoder", "--optimize", goal).model)
    check_pieces(model, player)
    player.reset_states()
    check_pieces(model, player, batch=1, pieces=(1, 1, 8))


@pytest.mark.parametrize(
    ("int4", "dtype", "tolerance"),
    [(False, np.float16, 1e-2), (True, np.float32, 6e-2), (True, np.float16, 6e-2)],
    ids=["fp16", "q4", "q4f16"],
)
def test_the_builders_narrow_files_play(int4, dtype, tolerance):
    model = builder_model(int4=int4, dtype=dtype)
    check_pieces(model, Player(convert(model, "--decoder").model), tolerance=tolerance)


@each_exporter
@pytest.mark.parametrize(
    ("flags", "tolerance"),
    [
        ("--weights f16", 3e-3),
        ("--precision fast", 3e-3),
        ("--quantize dynamic", 6e-2),
        ("--weights int4 --quantize dynamic", 0.5),
    ],
)
def test_compact_options_keep_the_cache_in_halves_and_report_without_samples(
    make, flags, tolerance
):
    model = make()
    converted = convert(model, "--decoder", *flags.split())
    assert {state.dtype for state in converted.model.states} == {np.dtype(np.float16)}
    assert 0 < converted.summary["compact"]["outputs"][0]["error"] < tolerance
    check_pieces(model, Player(converted.model), tolerance=tolerance)


@each_model
def test_the_error_report_needs_no_samples_without_decoder_either(make):
    assert 0 < convert(make(), "--weights", "f16").summary["compact"]["outputs"][0]["error"] < 1e-2


@each_exporter
@pytest.mark.parametrize("flags", ["--dim batch_size=1", "--shape input_ids=1x1"])
def test_sizes_may_be_fixed(make, flags):
    model = make()
    check_pieces(model, Player(convert(model, "--decoder", *flags.split()).model), 1, (1, 1, 1))


def test_a_cache_that_holds_only_a_window_is_laid_out_as_onnx_runtime_does():
    model, text = builder_model(window=4), tokens(1, 40)
    oracle = Oracle(model)
    caches, end = oracle.first_feeds(text), 0
    player = Player(convert(model).model)
    for count in (3, 1, 1, 3, 1, 1, 1, 13, 1, 2):
        end += count
        feeds = caches | {"input_ids": text[:, end - count : end]}
        feeds["attention_mask"] = np.ones((1, end), np.int64)
        found, expected = player.run(feeds), oracle.reference.run(feeds)
        assert_close(found["logits"], expected["logits"])
        held = end if end <= 8 else 4 + (end - 9) % 5  # by the schema; the other rows are undefined
        assert_close(found["present.0.key"][:, :, :held], expected["present.0.key"][:, :, :held])
        caches = {name.replace("present", "past_key_values"): y for name, y in found.items()}
        del caches["logits"]


def test_tables_for_short_and_long_texts_are_chosen_without_a_copy():
    def branch(rows):
        table = onnx.numpy_helper.from_array(rand(rows, 64))
        made = onnx.helper.make_node("Constant", [], [f"table{rows}"], value=table)
        port = onnx.helper.make_tensor_value_info(f"table{rows}", onnx.TensorProto.FLOAT, None)
        return onnx.helper.make_graph([made], f"rows{rows}", [], [port])

    nodes = [
        node("Size", "positions", "count"),
        node("Greater", "count most", "is_long"),
        node("If", "is_long", "table", then_branch=branch(512), else_branch=branch(16)),
        node("Gather", "table positions", "y"),
    ]
    model = build(nodes, {"positions": (np.int64, ["n"])}, {"y": ["n", 64]}, most=16)
    converted = check(model, *({"positions": np.arange(-1, n - 1)} for n in (3, 16, 17, 512, 2)))
    assert "copy" not in converted.kinds
    with pytest.raises(NnplayError, match="index 16 is out of range"):
        converted.run({"positions": np.array([16])})


# ---- The interface ----


@each_model
def test_only_the_tokens_and_an_encoders_output_are_left(make):
    model = make()
    converted = convert(model, "--decoder")
    assert [port.name for port in converted.model.inputs] == ["input_ids", *encoded(model, 1)]
    assert [(y.name, list(y.shape)) for y in converted.model.outputs] == [
        ("logits", [-1, VOCABULARY])
    ]
    caches = [name for name in input_names(model) if name.startswith("past")]
    assert [state.name for state in converted.model.states] == caches


@each_exporter
def test_the_states_are_the_models_own_caches(make):
    model, text = make(), tokens(2, 6)
    player, given = Player(convert(model, "--decoder").model), encoded(model, 2)
    for piece in np.split(text, [4], axis=1):
        player.run({"input_ids": piece, **given})
    expected = Oracle(model).run(text, **given)
    for name, state in player.read_states().items():
        assert_close(state, expected[name.replace("past_key_values", "present")], context=name)


@each_exporter
def test_outputs_keeps_the_cache(make):
    model = make()
    check_pieces(model, Player(convert(model, "--decoder", "--outputs", "logits").model))


def test_outputs_may_name_a_hidden_state():
    model, text = optimum_model(), tokens(2, 5)
    hidden = model.graph.node[-2].input[0]
    player = Player(convert(model, "--decoder", "--outputs", hidden).model)
    player.run({"input_ids": text[:, :3]})
    model.graph.output.append(onnx.helper.make_empty_tensor_value_info(hidden))
    expected = Oracle(model).run(text)[hidden][:, -1]
    assert_close(player.run({"input_ids": text[:, 3:]}), {hidden: expected})


def test_embeddings_may_stand_for_the_tokens():
    model, x = builder_model(), rand(2, 5, WIDTH)
    (lookup,) = (each for each in model.graph.node if "input_ids" in each.input)
    lookup.CopyFrom(node("Identity", "inputs_embeds", lookup.output))
    shape = ["batch_size", "sequence_length", WIDTH]
    port = onnx.helper.make_tensor_value_info("inputs_embeds", onnx.TensorProto.FLOAT, shape)
    model.graph.input[0].CopyFrom(port)
    player = Player(convert(model, "--decoder").model)
    player.run({"inputs_embeds": x[:, :3]})
    expected = Oracle(model).last_logits(tokens(2, 5), inputs_embeds=x)
    assert_close(player.run({"inputs_embeds": x[:, 3:]})["logits"], expected)


def test_convert_gives_like_states_one_line_and_inspect_lists_each(tmp_path):
    model = merged_model()
    for port in model.graph.input:
        if port.name.startswith("past"):
            port.type.tensor_type.shape.dim[2].dim_param = "past_length"
    path = tmp_path / "model.nnp"
    printed = run_tool("nnplay", "convert", save(model), "-o", path, "--decoder").stdout
    assert printed.count("  state ") == 1
    assert f"past_key_values.0.decoder.key and {4 * LAYERS - 1} more" in printed
    assert run_tool("nnplay", "inspect", path).stdout.count("  state ") == 4 * LAYERS


# ---- Resetting, reading and restoring ----


@each_model
def test_a_prompt_is_reused_in_another_player(make):
    model, text = make(), tokens(2, 9)
    converted, given = convert(model, "--decoder"), encoded(model, 2)
    first, second = Player(converted.model), Player(converted.model)
    first.run({"input_ids": text[:, :6], **given})
    after_prompt = first.read_states()
    first.run({"input_ids": tokens(2, 4), **given})
    for player in (first, second):
        player.restore_states(after_prompt)
        logits = player.run({"input_ids": text[:, 6:], **given})["logits"]
        assert_close(logits, Oracle(model).last_logits(text, **given))


def test_restoring_reorders_the_rows_for_a_beam_search():
    model, text, rows = builder_model(), tokens(2, 6), [1, 1, 0]
    player = Player(convert(model, "--decoder").model)
    player.run({"input_ids": text[:, :5]})
    player.restore_states({name: state[rows] for name, state in player.read_states().items()})
    logits = player.run({"input_ids": text[rows, 5:]})["logits"]
    assert_close(logits, Oracle(model).last_logits(text[rows]))


def test_only_the_first_run_reads_the_encoders_output():
    model, text = merged_model(encoder_mask=True), tokens(2, 4)
    player, given = Player(convert(model, "--decoder").model), encoded(model, 2)
    none = {"encoder_hidden_states": rand(2, 0, WIDTH)}
    with pytest.raises(NnplayError, match="the first run after a reset needs the encoder's output"):
        player.run({"input_ids": text, **none})
    player.run({"input_ids": text[:, :3], **given})
    logits = player.run({"input_ids": text[:, 3:], **none})["logits"]
    assert_close(logits, Oracle(model).last_logits(text, **given))


def test_caches_of_different_lengths_are_an_error():
    player = Player(convert(builder_model(), "--decoder").model)
    player.run({"input_ids": tokens(1, 3)})
    name, state = player.read_states().popitem()
    player.restore_states({name: state[:, :, :2]})
    with pytest.raises(NnplayError, match="has 2 entries, but the others have 3"):
        player.run({"input_ids": tokens(1, 1)})


# ---- Bounds and failures ----


@each_model
@pytest.mark.parametrize("flags", ["", "--dim batch_size=1..4", "--quantize dynamic"])
def test_a_step_with_a_bounded_cache_allocates_nothing(make, flags):
    model = make()
    converted = convert(model, "--decoder", *bound_flags(model, 200), *flags.split())
    for batch in (1, 3):
        shapes = [f"{batch}x1", *(f"{batch}x{FRAMES}x{WIDTH}" for _ in encoded(model, 1))]
        assert real_time_verdict(converted, 200, *shapes) == "real-time"


@pytest.mark.parametrize("axis", ["past_sequence_length", "total_sequence_length"])
def test_a_bound_on_one_cache_or_on_the_mask_holds_for_all(axis):
    converted = convert(builder_model(window=4), "--decoder", "--dim", f"{axis}=0..30")
    assert {state["max_shape"][2] for state in converted.summary["states"]} == {30}


@each_model
def test_a_run_that_fails_leaves_the_cache_usable(make):
    model, text = make(), tokens(2, 10)
    player = Player(convert(model, "--decoder", *bound_flags(model, 10)).model)
    given = encoded(model, 2)
    player.run({"input_ids": text[:, :8], **given})
    for wrong, message in [
        ({"input_ids": tokens(2, 3), **given}, r"would have 11 .* 0\.\.10"),
        ({"input_ids": tokens(2, 1) + VOCABULARY, **given}, "out of range"),
        ({"input_ids": tokens(1, 1), **encoded(model, 1)}, "reset the states first"),
    ]:
        with pytest.raises(NnplayError, match=message):
            player.run(wrong)
    logits = player.run({"input_ids": text[:, 8:], **given})["logits"]
    assert_close(logits, Oracle(model).last_logits(text, **given))


@each_exporter
def test_a_text_longer_than_the_models_positions_is_an_error(make):
    model = make()
    player = Player(convert(model, "--decoder").model)
    with pytest.raises(NnplayError, match=f"{POSITIONS}"):
        player.run({"input_ids": tokens(1, POSITIONS + 1), **encoded(model, 1)})
    check_pieces(model, player)


# ---- What it cannot find ----


def with_mask_of_four_axes():
    model = optimum_model()
    for _ in range(2):
        model.graph.input[1].type.tensor_type.shape.dim.add().dim_value = 1
    return model


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: renamed(builder_model(), "input_ids", "words"), "found no tokens"),
        (lambda: without_outputs(builder_model(), "present"), "found no key/value cache"),
        (lambda: without_outputs(builder_model(), "logits"), "found no logits"),
        (
            lambda: without_outputs(optimum_model(), "1.value"),
            'no output that fills "past_key_values.1.value"',
        ),
        (lambda: renamed(merged_model(), "use_cache_branch", "later"), "the merged decoder"),
        (with_mask_of_four_axes, 'cannot make "attention_mask" with 4 axes'),
    ],
)
def test_it_says_what_it_could_not_find(make, message):
    assert message in refusal(make(), "--decoder")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--ragged", "--ragged needs --decoder"),
        ("--decoder --stream", "leave out --state and --stream"),
        ("--decoder --dim past_sequence_length=0", "no room"),
        ("--decoder --const input_ids=1", "cannot freeze"),
        ("--decoder --const past_key_values.0.key=0", "cannot freeze"),
        (f"--decoder --dim kv_cache_dim={HEAD + 1}", "extents of the cache"),
    ],
)
def test_flags_that_do_not_go_together_are_refused(flags, message, tmp_path):
    words = ["convert", save(builder_model()), "-o", tmp_path / "model.nnp", *flags.split()]
    done = run_tool("nnplay", *words)
    assert done.returncode in (1, 2) and message in done.stderr
