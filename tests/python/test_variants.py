"""A session converts its model again for some outputs, for fed initializers and for open inputs."""

import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest

import nnplay
from harness import assert_close, parse, rand, save


def sessions(model, **keywords):
    path = str(save(model))
    return nnplay.InferenceSession(path, **keywords), onnxruntime.InferenceSession(path)


def assert_same(ours, theirs, outputs, feeds):
    for actual, expected in zip(ours.run(outputs, feeds), theirs.run(outputs, feeds), strict=True):
        assert_close(actual, expected)


def with_a_failing_head(weights=4):
    """The head `picked` fails whenever it is computed for an index of 99."""
    return parse(
        f"""g (float[n,4] x, int64[1] i) => (float[n,{weights}] y, float[1,4] picked) {{
              y = MatMul(x, w)  picked = Gather(x, i) }}""",
        w=rand(4, weights),
    )


BAD_INDEX = {"x": np.ones((2, 4), np.float32), "i": np.array([99])}


@pytest.mark.parametrize("from_bytes", [False, True])
def test_outputs_that_are_not_asked_for_are_not_computed(tmp_path, from_bytes):
    model, path = with_a_failing_head(), tmp_path / "model.onnx"
    onnx.save(model, path)
    session = nnplay.InferenceSession(path.read_bytes() if from_bytes else path)
    path.unlink()
    (y,) = session.run(["y"], BAD_INDEX)
    assert_close(y, session.run(None, BAD_INDEX | {"i": np.array([1])})[0])
    with pytest.raises(nnplay.InvalidInput):
        session.run(None, BAD_INDEX)


def test_a_large_model_is_cut_the_second_time_unless_its_file_has_changed(tmp_path):
    path, good = tmp_path / "model.onnx", BAD_INDEX | {"i": np.array([1])}
    onnx.save(with_a_failing_head(600_000), path)
    cut, whole = nnplay.InferenceSession(path), nnplay.InferenceSession(path)
    (expected,) = cut.run(["y"], good)
    assert_close(cut.run(["y"], BAD_INDEX)[0], expected)
    onnx.save(with_a_failing_head(600_001), path)
    for _ in range(3):
        assert_close(whole.run(["y"], good)[0], expected)


def with_defaults():
    return parse(
        """g (float[n,3] x, float[3,2] w, int64[1] axes) => (float[n,2] y, float[] total) {
             t = MatMul(x, w)  y = Add(t, b)  total = ReduceSum<keepdims=0>(y, axes) }""",
        w=rand(3, 2),
        b=rand(2),
        axes=np.array([0]),
    )


def test_an_initializer_that_is_an_input_may_be_fed_or_left_out():
    ours, theirs = sessions(with_defaults())
    listed = [
        sorted((p.name, p.type, p.shape) for p in s.get_overridable_initializers())
        for s in (ours, theirs)
    ]
    assert listed[0] == listed[1] != []
    for more in ({}, {"w": rand(3, 2)}, {"w": rand(3, 2)}, {"axes": np.array([1])}, {}):
        assert_same(ours, theirs, None, {"x": rand(4, 3)} | more)
    with pytest.raises(nnplay.InvalidInput, match='no input "b"'):
        ours.run(None, {"x": rand(4, 3), "b": rand(2)})


def test_add_initializer_replaces_the_models_own():
    b, path, opened = rand(2), str(save(with_defaults())), []
    for runtime in (nnplay, onnxruntime):
        options, value = runtime.SessionOptions(), runtime.OrtValue.ortvalue_from_numpy(b)
        options.add_initializer("b", value)
        opened.append((runtime.InferenceSession(path, options), options, value))
    (ours, *_), (theirs, *_) = opened
    assert_same(ours, theirs, None, {"x": rand(4, 3)})
    assert_same(ours, theirs, ["y"], {"x": rand(4, 3), "w": rand(3, 2)})


def summing():
    return parse(
        "g (float[a,b,c] x, int64[k] axes) => (float[] y) { y = ReduceSum<keepdims=0>(x, axes) }"
    )


def test_axes_as_an_input_are_converted_for_as_they_come():
    ours, theirs = sessions(summing())
    assert [(p.name, p.shape) for p in ours.get_inputs()] == [
        ("x", ["a", "b", "c"]),
        ("axes", ["k"]),
    ]
    cases = [[0], [1, 2], [-1], [0], np.arange(3)[::2]]
    for session in (ours, pickle.loads(pickle.dumps(ours))):
        for size, axes in enumerate(cases, 1):
            assert_same(session, theirs, None, {"x": rand(2, size, 4), "axes": np.asarray(axes)})
    with pytest.raises(nnplay.InvalidInput, match="expected int64"):
        ours.run(None, {"x": rand(2, 3, 4), "axes": np.array([0], np.int32)})
    with pytest.raises(nnplay.ConvertError, match="axis"):
        ours.run(None, {"x": rand(2, 3, 4), "axes": np.array([7])})
    with pytest.raises(nnplay.Error, match="once its inputs are seen"):
        _ = ours.model


def test_an_axis_may_come_as_an_array_of_one_element():
    model = parse("g (float[a,b] x, int64 axis) => (float[a,b] y) { y = CumSum(x, axis) }")
    ours, theirs = sessions(model)
    for axis in (np.int64([1]), np.array(1), np.int64([0])):
        assert_same(ours, theirs, None, {"x": rand(2, 3), "axis": axis})


def test_an_input_of_no_declared_rank_takes_any():
    ours, theirs = sessions(parse("g (float[] x) => (float[] y) { y = Softmax(x) }"))
    for shape in [(5,), (2, 3), (4, 1), (2, 3, 4), (7,)]:
        assert_same(ours, theirs, None, {"x": rand(*shape)})


def test_more_cases_than_are_kept_come_from_several_threads():
    session = nnplay.InferenceSession(
        save(parse("g (float[2] x, int64[k] axes) => (float[] y) { y = Unsqueeze(x, axes) }"))
    )
    triples = itertools.product(range(-4, 4), repeat=3)
    cases = [axes for axes in triples if len({axis % 4 for axis in axes}) == 3][::4]

    def shape_for(axes):
        return session.run(None, {"x": np.ones(2, np.float32), "axes": np.array(axes)})[0].shape

    with ThreadPoolExecutor(4) as threads:
        shapes = list(threads.map(shape_for, cases * 2))
    assert shapes == [np.expand_dims(np.ones(2), axes).shape for axes in cases * 2]
