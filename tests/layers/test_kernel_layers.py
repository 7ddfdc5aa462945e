"""What only a kernel has: a rule, attributes, versions, failures, plug-ins and generated C."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from maxout_models import EXAMPLE, plugin
from onnx import helper, numpy_helper

from codegen import generated
from harness import Player, assert_close, build, check, convert, node, rand, refusal, run_tool, save
from nnplay_ctypes import Model, NnplayError, Refused
from state.looping import real_time_verdict

TRIAL = plugin("test-layers")
SOURCE = Path(__file__).with_name("trial_layers.c")
INVALID_MODEL, INVALID_INPUT, MISSING_LAYER, LAYER_FAILED = 3, 5, 11, 12


def differences(inputs, names="x", opset=2, outputs="y count", **constants):
    nodes = [node("Differences", names, outputs, domain="trial", name="diff")]
    model = build(nodes, inputs, outputs, **constants)
    model.opset_import[1].version = opset
    return model


def differences_of(x, bias=0, sign=1):
    y = (np.diff(x) + np.float32(bias)) * sign
    return {"y": y, "count": np.array((y > 0).sum())}


def echo():
    """A model, and what it gives."""
    strings = [b'"*/ ??/\n#error', b"", b"a\0b", "größe".encode()]
    values = {
        "a": np.array([-(2**63), 0, 2**40]),
        "b": np.array([0.1, -np.inf, 3], np.float32),
        "c": np.frombuffer(b"".join(text + b"\0" for text in strings), np.uint8),
        "d": rand(3, 1, dtype=np.int16),
    }
    call = node('*/ Echo "??/\n', [], list(values), domain="trial", strings=strings,
                ints=values["a"].tolist(), floats=values["b"].tolist(),
                tensor=numpy_helper.from_array(values["d"]))  # fmt: skip
    call.attribute.append(helper.make_attribute('*/ "nnp_x\\', 1.5))
    return build([call], {}, list(values)), values


def careless(mistake):
    return build([node("Careless", "x", "y", domain="trial", mistake=mistake)], {"x": ["n"]}, "y")


def test_scratch_and_outputs_follow_the_inputs_sizes():
    feeds = [{"x": rand(*shape)} for shape in [(2, 3), (3, 5000), (2, 1), (0, 4)]]
    model = differences({"x": ["n", "m"]})
    check(model, *feeds, flags=TRIAL, expected=lambda feed: differences_of(feed["x"]))


def test_an_output_that_the_node_lacks_still_gets_room():
    x = rand(2, 3)
    model = differences({"x": x}, outputs="y")
    check(model, {"x": x}, flags=TRIAL, expected={"y": np.diff(x)})


def test_an_optional_input_may_be_a_constant_after_an_absent_one():
    x, bias = rand(2, 4), rand(3)
    model = differences({"x": [2, "m"]}, ["x", "", "bias"], bias=bias)
    converted = check(model, {"x": x}, flags=TRIAL, expected=differences_of(x, bias))
    with pytest.raises(NnplayError, match=r'node "diff": a \{bad\} bias.*x\[1\] = 7') as caught:
        converted.run({"x": rand(2, 7)})
    assert caught.value.code == INVALID_INPUT


def test_attributes_of_every_kind_arrive():
    model, values = echo()
    check(model, {}, flags=TRIAL, expected=values, tolerance=0)


@pytest.mark.parametrize(
    ("inputs", "names", "message"),
    [
        ({"x": (np.int32, [3])}, "x", "x must be float32 {with axes}"),
        ({"x": [3], "b": [3]}, "x b b", "a {bad} bias"),
        ({"x": [3]}, ["", "x"], "needs input 0"),
        ({"x": [3]}, "x x x x", "it has 4 inputs"),
    ],
)
def test_a_refusal_by_the_layer_names_the_node(inputs, names, message):
    text = refusal(differences(inputs, names), *TRIAL)
    assert 'node "diff"' in text and message in text


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("add", "C's arithmetic"),
        ("multiply", "C's arithmetic"),
        ("negate", "C's arithmetic"),
        ("negative", "the size -1"),
        ("silent", "adds no output"),
        ("type", "nnp_type"),
    ],
)
def test_a_careless_rule_is_refused(mistake, message):
    assert message in refusal(careless(mistake), *TRIAL)


def test_a_rule_that_says_otherwise_with_numbers_never_has_its_kernel_run():
    with pytest.raises(NnplayError, match="other outputs") as caught:
        convert(careless("compare"), *TRIAL).run({"x": rand(5)})
    assert caught.value.code == INVALID_MODEL


def test_a_kernel_fails_with_its_message_and_the_player_goes_on():
    player, x = Player(convert(differences({"x": [3]}), *TRIAL).model), rand(3)
    with pytest.raises(NnplayError, match='"diff".*Differences version 2.*x has a NaN') as caught:
        player.run({"x": x * np.nan})
    assert caught.value.code == LAYER_FAILED
    assert_close(player.run({"x": x}), differences_of(x))


@pytest.mark.parametrize(("opset", "sign"), [(2, 1), (3, 1), (4, -1), (9, -1)])
def test_the_highest_version_that_the_opset_allows_is_used(opset, sign):
    x = rand(5)
    converted = convert(differences({"x": x}, opset=opset), *TRIAL)
    assert_close(converted.run({"x": x}), differences_of(x, sign=sign))


def test_an_opset_below_every_version_is_refused():
    assert "opset 1, which is below" in refusal(differences({"x": [3]}, opset=1), *TRIAL)


def test_a_prepared_run_allocates_nothing():
    converted = convert(differences({"x": ["n", "m"]}), *TRIAL)
    assert real_time_verdict(converted, 5, "4x300", TRIAL[1]) == "real-time"


def test_the_file_names_the_layer_and_not_its_library():
    path = convert(differences({"x": [3]}), *TRIAL).path
    assert b"test-layers" not in path.read_bytes()
    with pytest.raises(NnplayError, match="trial.Differences version 2.*--plugin") as caught:
        Model(path)
    assert caught.value.code == MISSING_LAYER

    report = json.loads(run_tool("nnplay", "inspect", path, "--json").stdout)
    assert report["steps"][0]["layer"] == {"domain": "trial", "name": "Differences", "version": 2}
    assert report["arena_bytes"] > 0
    assert "trial.Differences version 2" in run_tool("nnplay", "inspect", path).stdout


def test_every_command_takes_plugins(tmp_path):
    x, model = rand(2, 3), save(differences({"x": [2, 3]}))
    path = convert(model, *TRIAL).path
    np.save(tmp_path / "x.npy", x)
    # A bare name is a file in the working folder, and naming one twice does no harm.
    shutil.copy(plugin()[1], tmp_path / "größe.so")
    flags = [*TRIAL, "--plugin", "größe.so", *TRIAL]
    for command in (
        ["nnplay", "run", path, "--input", "x.npy"],
        ["nnplay", "verify", model, path],
        ["nnplay", "inspect", path],
        ["nnplay-bench", path, "--seconds", "0.01", "--profile"],
    ):
        done = run_tool(*command, *flags, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    assert_close(np.load(tmp_path / "output_0.npy"), np.diff(x))


def test_what_is_not_a_plugin_is_refused(tmp_path):
    model = differences({"x": [3]})
    assert "cannot load the plug-in" in refusal(model, "--plugin", tmp_path / "absent.so")
    assert "cannot load the plug-in" in refusal(model, "--plugin", "libm.so.6")
    assert "NNP_PLUGIN" in refusal(model, *plugin("nnplay"))
    twin = shutil.copy(TRIAL[1], tmp_path)
    assert "is given twice" in refusal(model, *TRIAL, "--plugin", twin)


# ---- Generated C ----


def linking(folder, *sources):
    return ("-O1", f"-I{folder}", *sources)


def test_generated_c_links_the_same_sources_with_only_its_own_folder(tmp_path):
    nodes = [
        node("Differences", ["x", "", "bias"], "t count", domain="trial"),
        node("Transpose", "t", "u"),
        node("Maxout", "u", "y", domain="com.example"),
    ]
    x, bias = rand(4, 6), rand(5)
    model = build(nodes, {"x": x}, "y count", bias=bias)
    model.opset_import[2].version = 2
    options = linking(tmp_path, SOURCE, EXAMPLE / "maxout.c")
    network = generated.build(model, tmp_path, *TRIAL, *plugin(), "--main", options=options)
    assert "extern const nnp_layer maxout_layer;" in network.source
    expected = differences_of(x, bias)
    expected["y"] = expected["y"].T.reshape(5, 2, 2).max(-1)
    assert_close(network.run({"x": x}), expected)
    with pytest.raises(generated.RunFailed, match="4"):
        network.run({"x": x * np.nan})
    generated.self_test(tmp_path, *options, *generated.SANITIZED)


def test_generated_c_takes_sizes_that_depend_on_data(tmp_path):
    nodes = [
        node("Greater", "x zero", "keep"),
        node("Compress", "x keep", "kept"),
        node("Differences", "kept", "y count", domain="trial"),
    ]
    x = rand(20)
    model = build(nodes, {"x": x}, "y count", zero=0.0)
    model.opset_import[1].version = 2
    network = generated.build(model, tmp_path, *TRIAL, options=linking(tmp_path, SOURCE))
    assert_close(network.run({"x": x}), differences_of(x[x > 0]))


def test_names_and_attributes_stay_text_in_generated_c(tmp_path):
    model, values = echo()
    network = generated.build(model, tmp_path, *TRIAL, options=linking(tmp_path, SOURCE))
    assert_close(network.run({}), values, 0)


def test_generated_c_refuses_a_symbol_that_is_no_name(tmp_path):
    with pytest.raises(Refused, match="trial.Careless version 1; set its `symbol`"):
        generated.generate(careless("none"), tmp_path, *TRIAL, "--shape", "x=3")
    assert not list(tmp_path.iterdir())
