"""Strings and maps as outputs: a file gives numbers, and a session what ONNX Runtime does."""

import json
import pickle

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

import nnplay
from forests import NAMES, classifier, ml_model, ml_node
from harness import convert, node, rand, refusal, run_tool, save
from nnplay.as_onnxruntime._session import InferenceSession as StandIn


def assert_same(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert type(ours) is type(theirs)
        if isinstance(theirs, list):
            assert ours == [pytest.approx(row, abs=1e-6) for row in theirs]
            assert list(ours[0]) == list(theirs[0])
        else:
            assert (ours.dtype, ours.tolist()) == (theirs.dtype, theirs.tolist())


@pytest.mark.parametrize("labels", [NAMES, [7, -2, 2**60], [4, 1, 4]])
def test_a_session_gives_labels_and_maps(labels):
    model, feed = classifier(labels), {"x": rand(9, 4)}
    theirs = onnxruntime.InferenceSession(save(model))
    from_file = nnplay.InferenceSession(convert(model, "--strip").path)
    for ours in (nnplay.InferenceSession(save(model)), pickle.loads(pickle.dumps(from_file))):
        for names in (None, ["maps"], ["maps", "label"]):
            assert_same(ours.run(names, feed), theirs.run(names, feed))
        assert [(p.name, p.type, p.shape) for p in ours.get_outputs()] == [
            (p.name, p.type, p.shape) for p in theirs.get_outputs()
        ]
        assert ours.get_modelmeta().custom_metadata_map == {}


def test_the_stand_in_gives_them_too():
    model, feed = save(classifier(NAMES)), {"x": rand(9, 4)}
    sessions = (StandIn(model), onnxruntime.InferenceSession(model))
    assert_same(*(session.run(None, feed) for session in sessions))


def test_a_bound_output_gives_strings_and_refuses_maps():
    session, feed = nnplay.InferenceSession(save(classifier(NAMES))), {"x": rand(9, 4)}
    (label,) = session.run_with_ort_values(["label"], feed)
    assert label.numpy().tolist() == session.run(["label"], feed)[0].tolist()
    assert label.data_type() == "tensor(string)"
    with pytest.raises(nnplay.Unsupported, match="maps"):
        session.run_with_ort_values(None, feed)


def test_a_file_gives_positions_and_scores_and_carries_the_labels():
    model = classifier(NAMES)
    converted = convert(model)
    outputs = converted.run({"x": rand(9, 4)})
    assert outputs["label"].tolist() == outputs["maps"].argmax(1).tolist()
    metadata = nnplay.Model(converted.path).metadata
    assert json.loads(metadata["nnplay.strings.label"]) == NAMES
    assert json.loads(metadata["nnplay.keys.maps"]) == NAMES
    assert run_tool("nnplay", "verify", save(model), converted.path).returncode == 0


def test_strings_from_tables():
    nodes = [
        ml_node("ArrayFeatureExtractor", "classes at", "row"),
        node("Reshape", "row flat", "chosen"),
        ml_node("LabelEncoder", "at", "encoded", keys_int64s=[2, 0], values_strings=NAMES[:2]),
        ml_node(
            "CategoryMapper", "at", "mapped",
            cats_int64s=[1], cats_strings=["one"], default_string="other",
        ),
    ]  # fmt: skip
    feed = {"at": np.int64([2, 0, 1, 2])}
    model = ml_model(nodes, feed, "chosen encoded mapped", flat=[-1])
    model.graph.initializer.append(helper.make_tensor("classes", TensorProto.STRING, [3], NAMES))
    sessions = (runtime.InferenceSession(save(model)) for runtime in (nnplay, onnxruntime))
    assert_same(*(session.run(None, feed) for session in sessions))


@pytest.mark.parametrize(
    ("user", "says"),
    [
        (node("Equal", "label label", "y", name="n"), 'node "n" (Equal): it computes on strings'),
        (node("Cast", "label", "y", to=TensorProto.INT64), "(Cast): it computes on strings"),
        (node("SequenceLength", "maps", "y"), "(SequenceLength): it computes on maps"),
    ],
)
def test_computing_on_them_is_refused_by_name(user, says):
    assert says in refusal(classifier(NAMES, user, outputs="y"))


def test_strings_inside_a_branch_are_refused():
    inner = classifier(NAMES, outputs="best").graph
    del inner.input[:]
    nodes = [node("If", "c", "y", then_branch=inner, else_branch=inner)]
    model = ml_model(nodes, {"x": [2, 4], "c": np.array(True)}, "y")
    assert "inside a subgraph or a function" in refusal(model)
