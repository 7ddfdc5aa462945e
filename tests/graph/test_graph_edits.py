"""Edits do what they say, and one that is refused leaves the graph as it was."""

import copy
import mmap
import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest
from graphs import check, nnplay, refused, run, saved, state

from harness import assert_close, build, node, parse, rand, reference, save
from nnplay_ctypes import build_folder

X = np.float32([[-1, 2, -3], [4, -5, 6]])


@pytest.fixture
def graph():
    """y = -relu(x)"""
    graph = nnplay.Graph()
    x = graph.add_input("x", "float32", ["n", 3])
    graph.add_output(graph.op.Neg(graph.op.Relu(x, name="relu"), name="neg"), "y")
    return graph


def library(body, opset=18):
    return parse(f"""
        <ir_version: 8, opset_import: ["": {opset}, "mine": 1]>
        unused (float[1] x) => (float[1] y) {{ y = Identity(x) }}
        <domain: "mine", opset_import: ["": {opset}]>
        Twice (x) => (y) {{ {body} }}""")


def test_the_walk_goes_from_source_to_sink(graph):
    (x,) = graph.source.outputs
    assert [each.op for each in graph.nodes] == ["Relu", "Neg"]
    assert x.uses == [(graph.node("relu"), 0)]
    assert graph.value("y").uses == [(graph.sink, 0)]
    assert (graph.value("y").dtype, graph.value("y").shape) == (np.float32, ("n", 3))
    check(graph, {"x": X}, {"y": -np.maximum(X, 0)})


def test_a_cycle_is_refused(graph):
    with refused(graph, "cycle"):
        graph.update_edge("y", "relu", 0)
    with refused(graph, "cycle"):
        graph.update_edge("relu", "relu", 0)
    with refused(graph, "cycle"):
        graph.add_control_edge("neg", "relu")


def test_a_mismatch_is_refused_there_or_downstream(graph):
    other = {
        "integers": graph.add_input("integers", np.int64, [3]),
        "halves": graph.add_input("halves", np.float16, [3]),
        "four": graph.add_input("four", np.float32, [4]),
    }
    graph.op.Add("y", [1, 2, 3], name="add")
    for name, value in other.items():
        with refused(graph, "broadcast" if name == "four" else "one type"):
            graph.op.Add("x", value)
        with refused(graph, 'node "add"'):
            graph.update_edge(value, "relu", 0)
    with refused(graph, "input 0 is int64"):
        graph.op.Sqrt("integers")
    with refused(graph, "would change from float32 to float16"):
        graph.update_edge("halves", graph.sink, 0)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda g: g.op.Rleu("x"), 'no operator "Rleu"'),
        (lambda g: g.op.Gelu("x", opset=11), "opset 20 has"),
        (lambda g: g.op.Softmax("x", axes=1), 'no attribute "axes"'),
        (lambda g: g.op.Softmax("x", axis=2), "out of range"),
        (lambda g: g.op.Softmax("x", axis=0.5), "must be an integer"),
        (lambda g: g.op.Relu("x", 1.0), "at most 1 inputs"),
        (lambda g: g.op.Relu("x", outputs=2), "at most 1 outputs"),
        (lambda g: g.op.Relu("x", name="neg"), "already"),
        (lambda g: g.op.Split("x", axis=1, num_outputs=3), "num_outputs is 3"),
        (lambda g: g.op.Reshape("x", [-1, -1]), "Reshape"),
        (lambda g: g.op.Reshape("x", -1), "input 1 must be a list"),
        (lambda g: g.op.ReduceSum("x", 1), "input 1 must be a list"),
        (lambda g: g.op.TopK("x", 2, outputs=2), "input 1 must be a list"),
        (lambda g: g.op.Slice("x", [1], 3), "input 2 must be a list"),
        (lambda g: g.op.HannWindow([4]), "input 0 must be a scalar"),
        (lambda g: g.op.ConstantOfShape([2], value=np.array(1)), "must have rank 1"),
        (lambda g: g.op.Range([0], 4, 1), "input 0 must be a scalar"),
        (lambda g: g.op.Split("x", [1, 2], axis=1, num_outputs=2, outputs=2), "either the sizes"),
        (lambda g: g.add_output("x", "z", dtype=int, shape=[2, 3]), "not its value's"),
        (lambda g: g.remove_output(g.copy().outputs[0]), "not an output of this graph"),
        (lambda g: g.remove_node("relu"), 'in use by node "neg"'),
        (lambda g: g.remove_node(g.sink), "cannot be removed"),
        (lambda g: g.remove_input("x"), "in use"),
        (lambda g: g.remove_edge("neg", 0), "input 0 is missing"),
        (lambda g: g.add_edge("x", "neg", 0), "update_edge"),
        (lambda g: g.update_edge("x", "neg", 1), "no edge"),
        (lambda g: g.add_control_edge(g.sink, "neg"), "follows the sink"),
        (lambda g: g.rename("x", "y"), "already"),
        (lambda g: g.op.Relu(g.copy().value("x")), "another graph"),
    ],
)
def test_a_wrong_edit_is_refused(graph, edit, message):
    with refused(graph, message):
        edit(graph)


def test_an_edge_may_change_shapes_and_the_order(graph):
    later = graph.op.Transpose("x", name="later")
    graph.update_edge(later, "relu", 0)
    assert [each.name for each in graph.nodes] == ["later", "relu", "neg"]
    assert graph.outputs[0].shape == (3, "n")
    check(graph, {"x": X}, {"y": -np.maximum(X.T, 0)})


def test_optional_inputs_and_attributes_come_and_go(graph):
    graph.add_output(graph.op.LeakyRelu(graph.op.Clip("x", name="clip"), name="leaky"), "z")
    graph.remove_output("y")
    graph.add_edge(graph.add_constant(3.0), "clip", 2)
    graph.set_attribute("leaky", "alpha", 2)
    assert graph.node("leaky").attributes == {"alpha": 2.0}
    check(graph, {"x": X}, {"z": np.where(X < 0, 2 * X, np.minimum(X, 3))})
    graph.remove_edge("clip", 2)
    graph.remove_attribute("leaky", "alpha")
    assert graph.prune() == 3
    check(graph, {"x": X}, {"z": np.where(X < 0, X / 100, X)})


def test_a_node_goes_behind_another_and_the_output_keeps_its_name(graph):
    graph.replace_uses("y", graph.value("y") + 1)
    assert graph.value("y").node.op == "Add"
    check(graph, {"x": X}, {"y": 1 - np.maximum(X, 0)})


def test_one_value_can_be_several_outputs_and_an_input_one(graph):
    graph.add_output("y", "again")
    graph.add_output("x", "echo")
    y = -np.maximum(X, 0)
    check(graph, {"x": X}, {"y": y, "again": y, "echo": X})
    assert_close(run(graph, {"x": X}, outputs=["relu"]), {"relu": -y})


def test_each_output_of_a_value_is_renamed_and_removed_by_itself(graph):
    graph.add_output("y", "again")
    graph.add_output("x", "echo")
    with refused(graph, "give the name of one"):
        graph.remove_output(graph.outputs[1])
    with refused(graph, "already"):
        graph.rename("again", "y")
    graph.rename("again", "twice")
    graph.rename("y", "once")
    assert (graph.output_names, graph.outputs[0].name) == (["once", "twice", "echo"], "once")
    graph.remove_output("once")
    graph.remove_output(graph.value("x"))
    check(graph, {"x": X}, {"twice": -np.maximum(X, 0)})
    graph.remove_output(graph.outputs[0])
    assert graph.outputs == []


def test_a_split_counts_its_outputs(graph):
    parts = graph.op.Split("x", axis=1, outputs=3)
    graph.replace_uses("y", parts[2])
    check(graph, {"x": X}, {"y": X[:, 2:]})
    with refused(graph, "num_outputs"):
        graph.remove_attribute(parts[0].node, "num_outputs")


def test_removed_constants_are_freed():
    def resident_mb():
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE >> 20

    graph, weights = nnplay.Graph(), np.ones((1024, 1024), np.float32)
    y = graph.add_input("x", "float32", [1, 1024]) @ weights
    graph.add_output(y, "y")
    before = resident_mb()
    for scale in range(100):
        graph.update_edge(graph.add_constant(weights * scale), y.node, 1)
        graph.prune()
    # A sanitizer holds freed memory back.
    assert resident_mb() - before < 100 or "asan" in Path("/proc/self/maps").read_text()
    check(graph, {"x": weights[:1]}, {"y": weights[:1] * 99 * 1024})


def test_handles_know_of_removal(graph):
    spare, last = (graph.add_input(name, "float32", [1]) for name in "ab")
    twin = graph.copy_node("relu")
    graph.remove_input(spare)
    graph.remove_node(twin)
    assert not spare
    assert not twin
    assert (last.name, last.index) == ("b", 1)
    with refused(graph, "removed"):
        graph.op.Relu(spare)


def test_copies_and_pickles_are_whole_and_apart(graph):
    graph.op.Abs("x", name="unused")
    graph.add_control_edge("unused", "relu")
    graph.place("neg", "native")
    graph.metadata = {"note": "<é>"}
    before = state(graph)
    for twin in (graph.copy(), copy.deepcopy(graph), pickle.loads(pickle.dumps(graph))):
        assert twin.to_onnx() == graph.to_onnx()
        assert [each.name for each in twin.nodes] == ["unused", "relu", "neg"]
        assert twin.node("relu").control_inputs == [twin.node("unused")]
        assert (twin.node("neg").placement, twin.metadata) == ("native", {"note": "<é>"})
        twin.remove_control_edge("unused", "relu")
        twin.update_edge("x", "neg", 0)
        check(twin, {"x": X}, {"y": -X})
    assert state(graph) == before
    twin, y = pickle.loads(pickle.dumps((graph, graph.value("y"))))
    assert twin.outputs == [y]


def test_a_control_edge_orders_the_steps():
    graph = nnplay.Graph()
    for name in "ab":
        graph.add_output(graph.op.Softmax(graph.add_input(f"{name}0", "float32", [4]), name=name))
    assert [step.nodes for step in graph.compile().steps] == [("a",), ("b",)]
    graph.add_control_edge("b", "a")
    assert [step.nodes for step in graph.compile().steps] == [("b",), ("a",)]


def test_a_placement_reaches_the_file_and_survives_saving():
    graph = nnplay.Graph()
    x = graph.add_input("x", "float32", [4, 8])
    graph.add_output(graph.op.MatMul(x, rand(8, 8), name="product"))
    graph.place("product", "onednn")
    for model in (graph.compile(), nnplay.convert(saved(graph))):
        assert "onednn" in {step.backend for step in model.steps}
    assert {step.backend for step in graph.compile(place={"product": "native"}).steps} == {"native"}


def test_a_library_types_its_calls_and_only_an_identical_duplicate_is_ignored(graph):
    twice = graph.op.Twice("y", domain="mine")
    graph.add_output(twice, "z")
    with pytest.raises(nnplay.ConvertError, match="lacks the operator mine.Twice"):
        print(twice.shape)
    graph.add_function_library(library("y = Add(x, x)"))
    assert twice.shape == ("n", 3)
    before = state(graph)
    graph.add_function_library(library("y = Add(x, x)"))
    assert state(graph) == before
    with refused(graph, "two different definitions"):
        graph.add_function_library(library("y = Mul(x, x)"))
    check(graph, {"x": X}, {"y": -np.maximum(X, 0), "z": -2 * np.maximum(X, 0)})


@pytest.mark.parametrize("guess", [lambda y: y * 2, lambda y: y / y, lambda y: ~y, lambda y: y < 1])
def test_nothing_is_guessed_of_a_value_without_a_type(graph, guess):
    twice = graph.op.Twice("y", domain="mine")
    with refused(graph, "no type yet"):
        guess(twice)


def test_typed_numbers_go_beside_a_value_without_a_type(graph):
    twice = graph.op.Twice(graph.op.Cast("x", to=np.float64), domain="mine")
    graph.remove_output("y")
    graph.add_output(graph.op.Where(~(twice < np.float64(0)), twice / np.float64(8), twice), "z")
    with pytest.raises(TypeError, match="drop the fractions"):
        twice / np.int64(2)
    twin = pickle.loads(pickle.dumps(graph))
    twin.add_function_library(library("y = Add(x, x)"))
    check(twin, {"x": X}, {"z": np.where(X < 0, 2 * X, X / 4).astype(np.float64)})


def test_an_output_is_saved_only_with_a_type():
    graph, x = nnplay.Graph(), np.float32([[2, 0], [0, 4]])
    y = graph.op.MurmurHash3(graph.add_input("x", "float32", [2, 2]), domain="com.microsoft")
    graph.add_output(y, "y")
    with pytest.raises(nnplay.ConvertError, match='type of output "y".*lacks the operator'):
        graph.to_onnx()
    graph.remove_output(y)
    graph.add_output(y, dtype="uint32", shape=[2, 2])
    hashes = reference(saved(graph), {"x": x})["y"]
    assert hashes[0, 1] == hashes[1, 0] != hashes[0, 0]


def test_a_function_refuses_an_attribute_that_it_lacks(graph):
    graph.add_function_library(
        parse("""<ir_version: 9, opset_import: ["": 18]> unused () => () {}
        <domain: "mine", opset_import: ["": 18]>
        Leaky <slope, spare: int = 1> (x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }""")
    )
    with refused(graph, 'no attribute "slop"; it has slope, spare'):
        graph.op.Leaky("x", domain="mine", slop=2.0)
    with refused(graph, '"spare" as INT'):
        graph.op.Leaky("x", domain="mine", slope=2.0, spare=0.5)
    graph.replace_uses("y", graph.op.Leaky("x", domain="mine", slope=2, spare=0))
    check(graph, {"x": X}, {"y": np.where(X < 0, 2 * X, X)})


def test_a_refused_plugin_adds_none_of_its_layers(graph):
    graph.op.Differences("x", domain="trial", opset=2)
    graph.op.Careless("x", domain="trial", mistake="silent")
    with refused(graph, "Careless"):
        graph.add_plugin(build_folder() / "lib/libtest-layers.so")


@pytest.mark.parametrize("way", ["copy", "branch"])
def test_a_layer_comes_along_from_another_graph(way):
    other, graph = nnplay.Graph(plugins=build_folder() / "lib/libexample-maxout.so"), nnplay.Graph()
    inner, x = (each.add_input("x", "float32", [2, 3]) for each in (other, graph))
    other.add_output(other.op.Maxout(inner, domain="com.example", pieces=3))
    if way == "copy":
        y = graph.copy_node(other.nodes[0], [x]).output
    else:
        branch = nnplay.Subgraph(other, [x])
        y = graph.op.If(x[0, 0] > 0, then_branch=branch, else_branch=branch)
    graph.add_output(y, "y")
    twin = pickle.loads(pickle.dumps(graph))
    assert_close(run(twin, {"x": X}), {"y": X.max(1, keepdims=True)})


def test_a_plugin_types_its_layer_and_travels_with_a_pickle():
    graph = nnplay.Graph(plugins=build_folder() / "lib/libexample-maxout.so")
    x = graph.add_input("x", "float32", ["n", 6])
    graph.add_output(graph.op.Maxout(x, domain="com.example", pieces=3), "y")
    assert graph.outputs[0].shape == ("n", 2)
    with refused(graph, "Maxout"):
        graph.set_attribute(graph.outputs[0].node, "pieces", 4)
    x = rand(2, 6)
    twin = pickle.loads(pickle.dumps(graph))
    assert_close(run(twin, {"x": x}), {"y": x.reshape(2, 2, 3).max(2)})


def test_branches_capture_values(graph):
    def branch(op):
        body = nnplay.Graph()
        body.add_output(body.add_node(op, body.add_input("x", "float32", ["n", 3])).output, "y")
        return nnplay.Subgraph(body, [graph.value("y")])

    flag = graph.add_input("flag", bool, [])
    choice = graph.add_node("If", flag, then_branch=branch("Abs"), else_branch=branch("Exp"))
    graph.remove_output("y")
    graph.add_output(choice.output, "z")
    y = -np.maximum(X, 0)
    check(graph, {"x": X, "flag": np.array(False)}, {"z": np.exp(y)})

    then = choice.attributes["then_branch"]
    then.body.replace_uses("y", then.body.value("y") * 3)
    graph.set_attribute(choice, "then_branch", then)
    check(graph, {"x": X, "flag": np.array(True)}, {"z": -3 * y})


@pytest.mark.parametrize("op", ["If", "Loop"])
@pytest.mark.parametrize(
    ("change", "changed"),
    [
        (lambda g, x: g.op.Transpose(x), X.T),
        (lambda g, x: x[None], X[None]),
        (lambda g, x: g.op.Cast(x, to=np.float64), X.astype(np.float64)),
    ],
)
def test_subgraphs_follow_a_change_of_what_they_take(op, change, changed):
    def negated(graph, x, flag):
        body = nnplay.Graph()
        body.add_output(-body.add_input("x", "float32", X.shape))
        branch = nnplay.Subgraph(body, [x])
        return graph.op.If(flag, then_branch=branch, else_branch=branch)

    graph = nnplay.Graph()
    x, flag = graph.add_input("x", "float32", X.shape), graph.add_input("flag", bool, [])
    if op == "If":
        y = negated(graph, x, flag)
    else:
        body = nnplay.Graph()
        body.add_input("i", int, [])
        body.add_output(go := body.add_input("go", bool, []), "on")
        body.add_output(negated(body, body.add_input("x", "float32", X.shape), go))
        y = graph.op.Loop(3, flag, x, body=body)
    graph.add_output(graph.op.Cast(y, to=np.float32), "y")
    graph.replace_uses(x, change(graph, x))
    check(graph, {"x": X, "flag": np.array(True)}, {"y": -changed.astype(np.float32)})


def test_a_branch_must_suit_its_captures_and_the_other_branch(graph):
    def branch(dtype="float32", shape=("m", 3), op="Neg"):
        body = nnplay.Graph()
        body.add_output(body.add_node(op, body.add_input("x", dtype, shape)).output)
        return nnplay.Subgraph(body, [graph.value("y")])

    flag = graph.add_input("flag", bool, [])
    for wrong in (branch(dtype="int64"), branch(shape=[3]), branch(shape=["m", 4])):
        with refused(graph, 'type and shape of "y"'):
            graph.op.If(flag, then_branch=wrong, else_branch=wrong)
    with refused(graph, "different types"):
        graph.op.If(flag, then_branch=branch(), else_branch=branch(op="IsNaN"))


def test_all_outputs_have_types_and_constants_fold():
    graph = nnplay.Graph()
    x = graph.add_input("x", "float16", [2, 6])
    values, indices = graph.add_node("TopK", x, [4], outputs=2).outputs
    assert (values.dtype, indices.dtype, indices.shape) == (np.float16, np.int64, (2, 4))
    assert (graph.op.Shape(values) * 2).constant.tolist() == [4, 8]
    assert values.constant is None


def test_an_unknown_operator_can_be_cut_out():
    nodes = [node("Odd", "x", "t", domain="theirs", name="odd"), node("Neg", "t", "y")]
    graph = nnplay.Graph(build(nodes, {"x": X}, {"y": X}))
    assert not graph.value("y").has_type
    graph.replace_uses("t", "x")
    graph.remove_node("odd")
    check(graph, {"x": X}, {"y": -X})


def test_a_graph_does_not_depend_on_its_file():
    path = save(build([node("Mul", "x w", "y")], {"x": X}, "y", w=X))
    graph = nnplay.Graph(path)
    path.write_bytes(b"")
    check(graph, {"x": X}, {"y": X * X})
    graph.save(path)
    assert onnx.load(path) == saved(graph)
