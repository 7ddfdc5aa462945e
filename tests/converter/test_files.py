"""ONNX files as exporters write them and as downloads damage them, and the file that is written."""

import os
import resource
import signal

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from harness import assert_close, build, check, convert, node, parse, rand, refusal, run_tool, save


def dense(weights=None):
    weights = rand(40, 50) if weights is None else weights
    return parse("g (float[n,40] x) => (float[n,50] y) { y = MatMul(x, w) }", w=weights)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        (b"<!DOCTYPE html><html>", "web page"),
        (b"PK\x03\x04" + bytes(40), "torch.onnx.export"),
        (b"just some text, and no model at all\n", "not an ONNX model"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(20)), "it is a PNG picture"),
        (b"\x1f\x8b\x08" + bytes(20), "gzip"),
        (b"\x1c\0\0\0TFL3" + bytes(20), "TensorFlow Lite"),
    ],
)
def test_what_is_not_a_model_is_named_for_what_it_is(tmp_path, content, message):
    (tmp_path / "m.onnx").write_bytes(content)
    assert message in refusal(tmp_path / "m.onnx")


def test_a_missing_file_a_folder_and_a_converted_file(tmp_path):
    assert "No such file" in refusal(tmp_path / "absent.onnx")
    assert "is a folder" in refusal(tmp_path)
    assert "converted already" in refusal(convert(dense()).path)


def test_a_file_cut_anywhere_is_called_cut_off(tmp_path):
    whole = dense().SerializeToString()
    for length in [2, 3, 20, 4000, *range(len(whole) - 9, len(whole))]:
        (tmp_path / "m.onnx").write_bytes(whole[:length])
        assert "cut off" in refusal(tmp_path / "m.onnx"), length


def test_all_unsupported_operators_are_listed_at_once():
    nodes = [
        node("Frobnicate", "x", "a", domain="acme", name="first"),
        node("Frobnicate", "a", "b", domain="acme"),
        node("DictVectorizer", "b", "c", domain="ai.onnx.ml"),
        node("StringConcat", "c c", "y"),
        node("Unused", "x", "dead", domain="acme"),
    ]
    message = refusal(build(nodes, {"x": [2]}, {"y": [2]}))
    assert 'acme.Frobnicate (node "first" and 1 more)' in message
    assert "ai.onnx.ml.DictVectorizer" in message and "StringConcat" in message
    assert "Unused" not in message


def test_a_fault_names_its_node_and_both_sizes():
    model = build([node("MatMul", "x w", "y", name="fc")], {"x": [1, 4]}, {"y": None}, w=rand(5, 2))
    assert 'node "fc" (MatMul, opset 21): the inner extents' in refusal(model)
    assert "4 and 5" in refusal(model)


@pytest.mark.parametrize("opset", [0, 30])
def test_an_unknown_opset_is_refused(opset):
    model = parse("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    model.opset_import[0].version = opset
    assert "opsets 1 to 29" in refusal(model)


def with_external_data(folder, **changes):
    weights = rand(40, 50)
    model, path = dense(weights), folder / "m.onnx"
    (folder / "w.bin").write_bytes(b"abc" + weights.tobytes())
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in ({"location": "w.bin", "offset": "3"} | changes).items():
        tensor.external_data.add(key=key, value=value)
    path.write_bytes(model.SerializeToString())
    return path, weights


@pytest.mark.parametrize("length", [{}, {"length": "8000"}])
def test_external_data_with_or_without_a_length(tmp_path, length):
    path, weights = with_external_data(tmp_path, **length)
    x = rand(3, 40)
    assert_close(convert(path).run({"x": x})["y"], x @ weights)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"location": "other.bin"}, "must lie beside it"),
        ({"location": "../w.bin"}, "outside the model's folder"),
        ({"location": "a\\..\\..\\w.bin"}, "outside the model's folder"),
        ({"location": "/w.bin"}, "outside the model's folder"),
        ({"location": "."}, "is a folder"),
        ({"offset": str(2**64 - 1)}, "cut off"),
        ({"offset": "4"}, "cut off"),
        ({"length": "400"}, "400 bytes of data"),
    ],
)
def test_external_data_that_is_not_there(tmp_path, change, message):
    assert message in refusal(with_external_data(tmp_path, **change)[0])


@pytest.mark.parametrize("location", ["link.bin", "linked/w.bin"])
def test_a_link_may_not_lead_external_data_out_of_the_folder(tmp_path, location):
    folder, other = tmp_path / "model", tmp_path / "model 2"
    for each in (folder, other):
        each.mkdir()
        with_external_data(each, location=location)
    (folder / "link.bin").symlink_to(other / "w.bin")
    (folder / "linked").symlink_to(other)
    assert "outside the model's folder" in refusal(folder / "m.onnx")


def test_the_links_of_a_hugging_face_cache_work(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "0123" / "onnx"
    for each in (blobs, snapshot):
        each.mkdir(parents=True)
    _, weights = with_external_data(blobs)
    for name, digest in [("m.onnx", "aaaa"), ("w.bin", "bbbb")]:
        (blobs / name).rename(blobs / digest)
        (snapshot / name).symlink_to(f"../../../blobs/{digest}")
    x = rand(3, 40)
    assert_close(convert(snapshot / "m.onnx").run({"x": x})["y"], x @ weights)


def test_external_data_is_never_overwritten(tmp_path):
    path, weights = with_external_data(tmp_path)
    done = run_tool("nnplay", "convert", path, "-o", tmp_path / "w.bin")
    assert done.returncode == 1 and "the model is read from it" in done.stderr
    assert (tmp_path / "w.bin").read_bytes()[3:] == weights.tobytes()


@pytest.mark.parametrize("dtype", "f2 f4 f8 i1 i2 i4 i8 u1 u2 u4 u8 ?".split())
def test_values_in_typed_fields(dtype):
    values = np.array([-3, 0, 100.5]).astype("i8" if dtype[0] == "u" else dtype).astype(dtype)
    model = build([node("Concat", "x c", "y", axis=0)], {"x": values}, {"y": (dtype, [6])})
    element = helper.np_dtype_to_tensor_dtype(values.dtype)
    model.graph.initializer.append(helper.make_tensor("c", element, [3], values.tolist()))
    assert convert(model).run({"x": values})["y"].tolist() == 2 * values.tolist()


def test_a_sparse_initializer():
    model = build([node("Add", "x s", "y")], {"x": [2, 3]}, {"y": [2, 3]})
    values = onnx.numpy_helper.from_array(np.float32([5, 7]), "s")
    indices = onnx.numpy_helper.from_array(np.int64([[0, 1], [1, 2]]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2, 3]))
    y = convert(model).run({"x": np.zeros((2, 3), np.float32)})["y"]
    assert y.tolist() == [[0, 5, 0], [0, 0, 7]]


def test_an_initializer_that_is_listed_as_an_input_is_not_one():
    b, x = rand(3), rand(3)
    model = build([node("Add", "x b", "y")], {"x": [3], "b": [3]}, "y", b=b)
    converted = check(model, {"x": x}, expected={"y": x + b})
    assert [port.name for port in converted.model.inputs] == ["x"]


def test_nodes_out_of_order_and_unused_domains():
    model = parse("g (float[3] x) => (float[3] y) { a = Exp(x)  b = Neg(a)  y = Sub(a, b) }")
    model.graph.node.reverse()
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 3))
    check(model, expected=lambda feed: {"y": 2 * np.exp(feed["x"])})


def test_a_cycle_and_an_undefined_tensor_are_refused():
    cycle = build([node("Add", "x b", "y"), node("Neg", "y", "b")], {"x": [1]}, {"y": [1]})
    assert "depends on itself" in refusal(cycle)
    assert 'no tensor "b"' in refusal(build([node("Add", "x b", "y")], {"x": [1]}, {"y": [1]}))


def test_two_inputs_of_one_name_are_refused():
    model = build([node("Neg", "x", "y")], {"x": [1]}, {"y": [1]})
    model.graph.input.append(model.graph.input[0])
    assert 'two inputs named "x"' in refusal(model)


def test_declared_output_shapes_are_only_hints():
    model = build([node("Transpose", "x", "y")], {"x": [2, "n"]}, {"y": [7, "made_up", 1]})
    x = rand(2, 5)
    check(model, {"x": x}, expected={"y": x.T})


def test_axes_that_are_unnamed_minus_one_or_share_a_name_are_each_free():
    inputs = {"a": [None, 2], "b": [-1, 2], "c": ["dim", 2], "d": ["dim", 2]}
    model = build([node("Concat", "a b c d", "y", axis=0)], inputs, {"y": None})
    feed = {name: rand(n + 1, 2) for n, name in enumerate(inputs)}
    check(model, feed, expected={"y": np.concatenate(list(feed.values()))})


def test_an_input_of_unknown_rank_needs_a_shape():
    model = build([node("Neg", "x", "y")], {"x": None}, {"y": None})
    assert "--shape" in refusal(model)
    check(model, {"x": rand(2, 3)}, flags=("--shape", "x=1..x3"))


def test_conversion_is_reproducible_to_the_byte():
    model = parse(
        """g (float[n,3,h,w] x) => (float[] y) {
          a = Conv(x, k)  b = Relu(a)  y = Concat<axis=1>(a, b) }""",
        k=rand(5, 3, 3, 3),
    )
    assert convert(model).path.read_bytes() == convert(model).path.read_bytes()


def test_replacing_a_file_does_not_disturb_a_process_that_has_it_mapped():
    weights, x = rand(40, 50), rand(1, 40)
    old = convert(dense(weights))
    assert run_tool("nnplay", "convert", save(dense()), "-o", old.path).returncode == 0
    assert_close(old.run({"x": x})["y"], x @ weights)


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path):
    def fill_the_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    (tmp_path / "m.nnp").write_text("old")
    arguments = "convert", save(dense()), "-o", tmp_path / "m.nnp"
    done = run_tool("nnplay", *arguments, preexec_fn=fill_the_disk)
    assert done.returncode == 1 and "cannot write" in done.stderr
    assert os.listdir(tmp_path) == ["m.nnp"] and (tmp_path / "m.nnp").read_text() == "old"


def test_the_typical_shapes_are_ones_that_run():
    model = parse(
        """g (float[?,1,?] sound, float[2,?,4] state) => (float[] y) {
          frames = Conv<strides=[100]>(sound, k)  level = ReduceMean(frames, last)
          moved = Transpose<perm=[2,0,1]>(level)  y = Concat<axis=0>(moved, state) }""",
        k=rand(4, 1, 400),
        last=[2],
    )
    done = run_tool("nnplay-bench", convert(model).path, "--seconds", "0.01")
    assert done.returncode == 0, done.stderr
