"""What a diagram says is true of the model, however it is drawn."""

import itertools
import json

import numpy as np
import onnx
import pytest
from drawn_models import diagram_of, five_nodes, write_profile
from run_seeds import generate

from cli.invoking import failure, report, succeed
from harness import build, convert, node, parse, rand, save, shared_data
from layers import maxout_models

ALIGNMENT = 64


def steps_of(diagram):
    return [box for box in diagram["after"] if box["role"] == "step"]


def edges_of(boxes):
    return {(boxes[source]["name"], box["name"]) for box in boxes for source in box["sources"]}


def facts_of(box, label):
    return [value for key, value in box["facts"] if key == label]


def test_the_graph_before_has_onnx_s_nodes_edges_and_shapes(tmp_path):
    model = five_nodes()
    before = diagram_of(tmp_path, model)["before"]
    inferred = onnx.shape_inference.infer_shapes(model).graph
    shapes = {
        value.name: "×".join(str(dim.dim_value) for dim in value.type.tensor_type.shape.dim)
        for value in inferred.value_info
    }
    assert [(box["title"], box["name"], box["shape"]) for box in before[1:-1]] == [
        (each.op_type, each.name, shapes.get(each.output[0], "1×10")) for each in model.graph.node
    ]
    assert [box["sources"] for box in before] == [[], [0], [1], [2], [3], [4], [5]]
    assert facts_of(before[1], "pads") == ["1, 1, 1, 1"]


def test_steps_are_those_of_inspect_and_point_at_their_nodes(tmp_path):
    path = save(five_nodes())
    diagram, listed = diagram_of(tmp_path, path), report("inspect", path)["steps"]
    for box, step in zip(steps_of(diagram), listed, strict=True):
        assert box["title"] == step["kind"]
        assert facts_of(box, "back end") == [step["backend"]]
        assert {diagram["before"][i]["name"] for i in box["origins"]} == set(step["nodes"])
    assert steps_of(diagram)[-1]["shape"] == "float32 1×10"


def test_a_nnp_file_gives_the_same_steps_and_names_their_nodes(tmp_path):
    model = five_nodes()
    source, converted = diagram_of(tmp_path, model), diagram_of(tmp_path, convert(model).path)
    assert converted["before"] == [] and ".onnx" in converted["notes"][0]
    assert converted["buffers"] == source["buffers"]
    assert edges_of(converted["after"]) == edges_of(source["after"])
    assert facts_of(steps_of(converted)[-1], "from") == ["head"]
    assert "stripped" in diagram_of(tmp_path, convert(model, "--strip").path)["notes"][1]


def test_a_step_placed_on_onednn_says_so(tmp_path):
    steps = steps_of(diagram_of(tmp_path, five_nodes(), "--place", "head=onednn"))
    assert [box["name"] for box in steps if box["backend"] == "onednn"] == ["head"]


def test_interleaved_parts_of_a_concat_keep_their_own_edges(tmp_path):
    nodes = [
        node("Conv", "x k", "a", name="left"),
        node("Conv", "x q", "b", name="right", pads=[1, 1, 1, 1]),
        node("Concat", "a b", "c", axis=1),
        node("MaxPool", "c", "y", name="both", kernel_shape=[2, 2]),
        node("MaxPool", "a", "z", name="one", kernel_shape=[2, 2]),
    ]
    model = build(nodes, {"x": [1, 16, 8, 8]}, "y z", k=rand(16, 16, 1, 1), q=rand(16, 16, 3, 3))
    edges = edges_of(diagram_of(tmp_path, model)["after"])
    assert {("left", "both"), ("right", "both"), ("left", "one")} <= edges
    assert ("right", "one") not in edges


def test_both_branches_and_a_loop_s_body_are_drawn(tmp_path):
    model = parse("""g (float[4] x, bool c, int64 n) => (float[4] y) {
        [choice] t = If(c) <then_branch = a () => (float[4] u) { [yes] u = Exp(x) },
                            else_branch = b () => (float[4] v) { [no] v = Softmax(x) }>
        [again] y = Loop(n, "", t) <body = l (int64 i, bool go, float[4] s)
            => (bool on, float[4] r) { on = Identity(go)  [inner] r = Softmax(s) }> }""")
    diagram = diagram_of(tmp_path, model)
    for graph, scopes in {
        "before": {"yes": "then_branch", "no": "else_branch", "inner": "body"},
        "after": {"yes": "then", "no": "else", "inner": "loop"},
    }.items():
        assert {b["name"]: b["scope"] for b in diagram[graph] if b["name"] in scopes} == scopes


@pytest.mark.parametrize("supply", [maxout_models.functions, maxout_models.plugin])
def test_a_user_s_layer_is_tied_to_its_steps(tmp_path, supply):
    model = maxout_models.model("g (float[2,8] x) => (float[2,4] y) { [mine] y = Maxout(x) }")
    diagram = diagram_of(tmp_path, model, *supply())
    assert diagram["before"][1]["title"] == "com.example.Maxout"
    assert {tuple(box["origins"]) for box in steps_of(diagram)} == {(1,)}
    # Looking at the file takes no plug-in.
    converted = diagram_of(tmp_path, convert(model, *supply()).path)
    assert edges_of(converted["after"]) == edges_of(diagram["after"])


def test_a_state_is_drawn_as_it_is_found_and_as_it_is_left(tmp_path):
    model = parse("""g (float[4] x, float[4] h) => (float[4] y, float[4] g) {
        g = Add(x, h)  y = Softmax(g) }""")
    after = diagram_of(tmp_path, model, "--state", "h=g")["after"]
    found, left = (i for i, box in enumerate(after) if box["role"] == "state")
    assert found in ancestors_of(after)[left]


def test_a_dynamic_model_is_drawn_at_the_sizes_asked_for(tmp_path):
    model = five_nodes(("n", 3, "h", "w"))
    assert diagram_of(tmp_path, model)["before"][-1]["shape"] == "n×10"
    diagram = diagram_of(tmp_path, convert(model).path, "--shape", "x=5x3x7x9")
    assert steps_of(diagram)[-1]["shape"] == "float32 5×10"
    assert "[5, 3, 7, 9]" in diagram["notes"][-1]


def test_a_size_that_depends_on_data_is_not_made_up(tmp_path):
    diagram = diagram_of(tmp_path, build([node("NonZero", "x", "y")], {"x": [2, 5]}, "y"))
    assert diagram["after"][-1]["shape"] == "int64 2×?"


def ancestors_of(boxes):
    """For each box, itself and those that lead to it."""
    found = []
    for index, box in enumerate(boxes):
        earlier = [i for i in (*box["sources"], box["follows"]) if i is not None and i < index]
        found.append({index}.union(*(found[i] for i in earlier)))
    return found


def check_arena(diagram, arena_bytes):
    buffers = [each for each in diagram["buffers"] if not each["varies"]]
    for x, y in itertools.combinations(buffers, 2):
        together = x["first"] <= y["last"] and y["first"] <= x["last"]
        shared = min(x["offset"] + x["bytes"], y["offset"] + y["bytes"]) - max(
            x["offset"], y["offset"]
        )
        assert not (together and shared > 0), (x, y)
    if len(buffers) == len(diagram["buffers"]):
        top = max((each["offset"] + each["bytes"] for each in buffers), default=0)
        assert arena_bytes - ALIGNMENT <= top <= arena_bytes


def check_flow(diagram):
    """Each output hangs on no more inputs than in ONNX, and whatever a step reads was written."""

    def inputs_by_output(boxes):
        return {
            box["name"]: {boxes[i]["name"] for i in above if boxes[i]["role"] == "input"}
            for box, above in zip(boxes, ancestors_of(boxes), strict=True)
            if box["role"] == "output"
        }

    before, after = inputs_by_output(diagram["before"]), inputs_by_output(diagram["after"])
    assert list(before) == list(after)
    assert all(after[name] <= before[name] for name in before)
    for box in steps_of(diagram):
        assert not facts_of(box, "from"), box
        if any("buffer" in read and "0" not in read.split("×") for read in facts_of(box, "reads")):
            assert box["sources"], box


def test_random_graphs_have_a_sound_arena_and_flow(tmp_path):
    path = tmp_path / "graph.onnx"
    for seed in range(12):
        path.write_bytes(generate(seed).model)
        diagram = diagram_of(tmp_path, path)
        check_arena(diagram, report("inspect", path)["arena_bytes"])
        check_flow(diagram)


@pytest.mark.slow
def test_trained_models_have_a_sound_arena_and_flow(tmp_path):
    paths = sorted(shared_data("models").glob("*/model.onnx"))
    assert paths
    for path in paths:
        diagram = diagram_of(tmp_path, path)
        check_arena(diagram, report("inspect", path)["arena_bytes"])
        check_flow(diagram)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_profile_gives_the_times_and_the_sizes(tmp_path, encoding):
    model = five_nodes(("n", 3, 16, 16))
    profile = write_profile(tmp_path, convert(model).path, "--dim", "n=6")
    measured = json.loads(profile.read_text())["steps"]
    profile.write_text(profile.read_text(), encoding)
    steps = steps_of(diagram_of(tmp_path, model, "--profile", profile))
    assert np.allclose([box["time"] for box in steps], [step["time_us"] for step in measured])
    assert steps[-1]["shape"] == "float32 6×10"


def test_a_wrong_profile_is_refused_and_no_page_is_written(tmp_path):
    def refused(model, profile, *flags):
        return failure(
            "inspect", model, "--html", tmp_path / "x.html", "--profile", profile, *flags
        )

    dynamic = convert(five_nodes(("n", 3, 16, 16))).path
    profile = write_profile(tmp_path, dynamic, "--dim", "n=6")
    assert "another model" in refused(save(five_nodes()), profile)
    assert "another model" in refused(
        save(build([node("Relu", "x", "y")], {"x": [1]}, "y")), profile
    )
    assert "was measured with" in refused(dynamic, profile, "--dim", "n=2")
    for text in ("", "[1]", '{"steps": 3}', "[" * 100_000, json.dumps(report("inspect", dynamic))):
        profile.write_text(text)
        assert "nnplay-bench MODEL.nnp --profile --json" in refused(dynamic, profile)
    assert not (tmp_path / "x.html").exists()


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--dot", "--json"], "only one of"),
        (["--dot", "--html", "x.html"], "only one of"),
        (["--profile", "p.json"], "needs --html"),
        (["--html", "other.onnx"], "the page to write"),
    ],
)
def test_wrong_usage_is_explained(tmp_path, flags, advice):
    assert advice in failure("inspect", save(five_nodes()), *flags, status=2, cwd=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("page", ["model.bin", "profile.json"])
def test_the_page_never_replaces_an_input(tmp_path, page):
    model, profile = tmp_path / "model.bin", tmp_path / "profile.json"
    model.write_bytes(convert(five_nodes()).path.read_bytes())
    profile.write_text(json.dumps(report("bench", model, "--profile", "--seconds", 0)))
    before = (tmp_path / page).read_bytes()
    words = ("inspect", model, "--profile", profile, "--html", tmp_path / page)
    assert "itself an input" in failure(*words, status=2)
    assert (tmp_path / page).read_bytes() == before


def test_only_a_page_is_overwritten(tmp_path):
    model, page, weights = convert(five_nodes()).path, tmp_path / "page", tmp_path / "weights.data"
    weights.write_bytes(b"weights")
    assert "is not a page" in failure("inspect", model, "--html", weights, status=2)
    assert weights.read_bytes() == b"weights"
    page.write_text("<!DOCTYPE html>")
    succeed("inspect", model, "--html", page)
    assert "</html>" in page.read_text()
