"""A saved graph passes ONNX's checker, and ONNX Runtime finds it equal to what was loaded."""

import numpy as np
import onnx
import pytest
from graphs import check, nnplay, run, saved
from onnx import TensorProto, helper

from cases import Case
from harness import assert_close, build, node, parse, rand, random_feeds, reference, shared_data
from old_forms import FIRST_FORMS, X

QUICK = ["mnist", "silero_vad", "ultraface_rfb320", "unitree_g1"]
SLOW = [
    "antispoof_int8", "dtln_1", "espcn_x3", "gtcrn", "magika", "nanodet_m", "ppocr_det",
    "ppocr_rec", "squeezenet_fp16", "swift_f0", "yunet",
]  # fmt: skip


def with_a_new_node(graph, opset=21):
    graph.add_output(graph.op.Identity(graph.outputs[0], opset=opset), "new")
    graph.remove_output("new")
    return graph


@pytest.mark.parametrize("name", QUICK + [pytest.param(x, marks=pytest.mark.slow) for x in SLOW])
def test_a_trained_model_survives_in_its_own_opset_and_a_later_one(name):
    case = Case.load(shared_data("models", name))
    graph, original, feeds = nnplay.Graph(case.model), onnx.load(case.model), case.feeds()
    expected = reference(case.model, feeds)
    # PyTorch gives STFT a signal of rank 2, for which the full check fails on the original too.
    full_check = all(each.op_type != "STFT" for each in original.graph.node)
    model = saved(graph, full_check)
    assert len(model.graph.node) == len(original.graph.node)
    assert sorted(map(str, model.metadata_props)) == sorted(map(str, original.metadata_props))
    assert_close(reference(model, feeds), expected, 0)
    assert all(value.has_type for each in graph.nodes for value in each.outputs if value.uses)
    assert_close(run(graph, feeds), expected, case.tolerance, case.absolute)
    later = saved(with_a_new_node(graph), full_check)
    assert_close(reference(later, feeds), expected, case.tolerance, case.absolute)


def test_newer_operators_go_behind_an_old_detector():
    case = Case.load(shared_data("models", "ultraface_rfb320"))
    graph = nnplay.Graph(case.model)
    boxes, faces = graph.value("boxes"), graph.value("scores")[:, None, :, 1]
    chosen = graph.op.NonMaxSuppression(boxes, faces, [5], [0.3], [0.0])
    graph.add_output(graph.op.Gather(boxes[0], chosen[:, 2]), "faces")
    graph.remove_output("boxes")
    graph.remove_output("scores")
    expected = reference(saved(graph), case.feeds())
    assert expected["faces"].shape == (5, 4)
    assert_close(run(graph, case.feeds()), expected, 1e-4)


# The opset, the operator with its inputs, its attributes, and the constants.
OLD_FORMS = [
    (7, "Upsample x", {"scales": [1.0, 1.0, 2.0, 3.0]}, {}),
    (7, "Dropout x", {"ratio": 0.3}, {}),
    (7, "BatchNormalization x c c c c", {"spatial": 1}, {"c": [1.0, 2.0, 3.0, 4.0]}),
    (9, "Upsample x s", {"mode": "linear"}, {"s": [1.0, 1.0, 2.0, 1.5]}),
    (9, "Slice x", {"starts": [1, -3], "ends": [9, -1], "axes": [1, 3]}, {}),
    (9, "TopK x", {"k": 2, "axis": 1}, {}),
    (9, "Scatter x i u", {"axis": 1}, {"i": [[[[2]]]], "u": [[[[7.0]]]]}),
    (9, "Clip x", {"min": -0.25}, {}),
    (9, "Pad x", {"pads": [0, 0, 1, 0, 0, 0, 0, 2], "value": 3.0}, {}),
    (10, "Resize x s", {}, {"s": [1.0, 1.0, 0.7, 1.6]}),
    (10, "Resize x s", {"mode": "linear"}, {"s": [1.0, 1.0, 0.7, 1.6]}),
    (10, "RoiAlign x r b", {"output_width": 2}, {"r": [[0.0, 1.0, 3.0, 4.0]], "b": [1]}),
    (11, "Resize x e e n", {}, {"e": np.float32([]), "n": [2, 4, 3, 9]}),
    (11, "Softmax x", {}, {}),
    (11, "LogSoftmax x", {"axis": 3}, {}),
    (11, "Hardmax x", {"axis": -2}, {}),
    (11, "ReduceSum x", {"axes": [1]}, {}),
    (11, "ReduceMean x", {"axes": [-1, 0], "keepdims": 0}, {}),
    (11, "Unsqueeze x", {"axes": [2]}, {}),
    (11, "Split x", {"axis": 1, "split": [1, 3]}, {}),
    (11, "Split x", {"axis": 3}, {}),
    (16, "GridSample x g", {"mode": "bicubic"}, {"g": rand(2, 2, 2, 2)}),
    (17, "DFT z", {}, {"z": rand(2, 4, 3, 1)}),
]


@pytest.mark.parametrize(("opset", "call", "attributes", "constants"), OLD_FORMS)
def test_an_old_form_is_upgraded(opset, call, attributes, constants):
    op, *inputs = call.split()
    outputs = "y v" if op in ("TopK", "Split") else "y"
    nodes = [node(op, inputs, outputs, **attributes)]
    model = build(nodes, {"x": [2, 4, 5, 6]}, outputs, opset, **constants)
    feeds = random_feeds(model)
    for later in (12, 13, 18, 21):
        upgraded = saved(with_a_new_node(nnplay.Graph(model), later))
        assert upgraded.opset_import[0].version == max(opset, later)
        assert_close(reference(upgraded, feeds), reference(model, feeds), 1e-6)


def test_forms_that_onnx_runtime_no_longer_runs_are_upgraded():
    x, c, two = rand(2, 4, 3), rand(4), rand(2)
    groups = x.reshape(2, 2, -1)
    normal = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    for opset, each, y in [
        (6, node("Add", "x c", "y", broadcast=1, axis=1), x + c[:, None]),
        (6, node("PRelu", "x c", "y"), np.where(x < 0, x * c[:, None], x)),
        (
            18,
            node("GroupNormalization", "x two two", "y", num_groups=2),
            ((normal + 1) * two[:, None]).reshape(x.shape),
        ),
    ]:
        model = build([each], {"x": x}, {"y": x}, opset, c=c, two=two)
        check(with_a_new_node(nnplay.Graph(model)), {"x": x}, {"y": y})


@pytest.mark.parametrize(("opset", "each", "y"), FIRST_FORMS)
def test_a_form_of_the_first_opsets_is_upgraded(opset, each, y):
    upgraded = saved(with_a_new_node(nnplay.Graph(build([each], {"x": X}, {"y": y}, opset))))
    assert_close(reference(upgraded, {"x": X}), {"y": y}, 1e-6)


def test_an_experiment_is_upgraded_if_onnx_has_kept_it():
    def graph(each):
        return with_a_new_node(nnplay.Graph(build([each], {"x": X}, {"y": X}, 7)))

    kept = saved(graph(node("MeanVarianceNormalization", "x", "y", across_channels=1)))
    assert_close(reference(kept, {"x": X}), {"y": (X - X.mean()) / X.std()})
    with pytest.raises(nnplay.ConvertError, match="withdrawn"):
        graph(node("Scale", "x", "y", scale=2.0)).to_onnx()


def test_a_hamming_window_keeps_its_coefficients_at_opset_29():
    model = build([node("HammingWindow", "n", "y")], {}, {"y": [8]}, 17, n=8)
    upgraded = saved(with_a_new_node(nnplay.Graph(model), 29))
    assert_close(run(nnplay.Graph(upgraded), {}), reference(model, {}), 1e-6)


def test_functions_subgraphs_and_descriptions_survive():
    model = parse("""
        <ir_version: 8, opset_import: ["": 11, "mine": 1], producer_name: "me", model_version: 3,
         doc_string: "About", metadata_props: ["labels": "a,b"]>
        net (float[n, 3] x, int64 trips) => (float[n, 3] y) {
            start = mine.Leaky <slope = 0.5> (x)
            y = Loop (trips, , start) <body = body (int64 i, bool go, float[n, 3] sum)
                                                => (bool on, float[n, 3] next) {
                on = Identity(go)
                rows = ReduceSum <axes = [1]> (x)
                next = Add(sum, rows)
            }>
        }
        <domain: "mine", opset_import: ["": 11]>
        Leaky <slope> (x) => (y) {
            t = LeakyRelu <alpha: float = @slope> (x)
            y = Softmax <axis = 0> (t)
        }""")
    model.graph.doc_string = model.graph.node[0].doc_string = "More"
    feeds = {"x": rand(2, 3), "trips": np.array(3)}
    graph = nnplay.Graph(model)
    assert saved(graph).functions == model.functions
    for result in (saved(graph), saved(with_a_new_node(graph))):
        assert_close(reference(result, feeds), reference(model, feeds), 1e-6)
        for field in ("producer_name", "model_version", "doc_string", "metadata_props"):
            assert getattr(result, field) == getattr(model, field)
        assert (result.graph.name, result.graph.doc_string) == ("net", "More")
        assert result.graph.node[0].doc_string == "More"


def test_weights_of_4_bits_stay_so():
    model = build([node("DequantizeLinear", "w s z", "y")], {}, {"y": [3]}, 21, s=0.5)
    model.graph.initializer.append(helper.make_tensor("w", TensorProto.INT4, [3], [-8, 7, 1]))
    model.graph.initializer.append(helper.make_tensor("z", TensorProto.INT4, [], [-1]))
    graph = nnplay.Graph(model)
    assert saved(graph).graph.initializer[0].data_type == TensorProto.INT4
    check(graph, {}, {"y": np.float32([-3.5, 4, 1])})
    graph.replace_uses("z", graph.add_constant(np.int8(100)))
    check(graph, {}, {"y": np.float32([-54, -46.5, -49.5])})


def test_external_data_lies_beside_the_model(tmp_path):
    graph, x, w = nnplay.Graph(), rand(1, 40), rand(40, 40)
    graph.add_output(graph.add_input("x", "float32", [1, 40]) @ w @ w.T, "y")
    graph.save(tmp_path / "é.onnx", external_data=True)
    assert (
        (tmp_path / "é.onnx").stat().st_size < w.nbytes < (tmp_path / "é.onnx.data").stat().st_size
    )
    assert_close(reference(tmp_path / "é.onnx", {"x": x}), {"y": x @ w @ w.T}, 1e-5)
    assert nnplay.Graph(tmp_path / "é.onnx").to_onnx() == graph.to_onnx()


def test_a_save_that_fails_leaves_the_old_file(tmp_path):
    c = np.ones((2, 3), np.float32)
    nodes = [node("BatchNormalization", "x c c c c", "y", spatial=0)]
    graph = with_a_new_node(nnplay.Graph(build(nodes, {"x": [1, 2, 3]}, {"y": [1, 2, 3]}, 7, c=c)))
    (tmp_path / "model.onnx").write_text("old")
    with pytest.raises(nnplay.ConvertError, match="cannot be saved at opset 21"):
        graph.save(tmp_path / "model.onnx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
