"""What a run takes and gives."""

import sys
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from specimens import identity, mlp

import nnplay
from harness import assert_close, build, node, rand, reference

TYPES = "bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 float32 float64".split()


class Foreign:
    """A tensor of another library, which offers nothing but DLPack."""

    def __init__(self, array):
        self.__dlpack_device__ = array.__dlpack_device__
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)


def player_of(model):
    return nnplay.Player(nnplay.convert(model))


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("dtype", TYPES)
def test_each_type_goes_through(dtype):
    player, x = player_of(identity(dtype, 2)), rand(3, 5, dtype=dtype)
    assert_same(player.run(x)[0], x)
    assert_same(player.run(Foreign(x))[0], x)


def test_bfloat16_is_that_of_ml_dtypes():
    x = rand(4).astype(ml_dtypes.bfloat16)
    (y,) = player_of(identity(x.dtype, 1)).run(x)
    assert y.dtype == x.dtype and y.tobytes() == x.tobytes()


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


def field_of_records(x):
    records = np.zeros(x.shape, [("tag", "u1"), ("value", x.dtype)])
    records["value"] = x
    return records["value"]


@pytest.mark.parametrize(
    "arrange",
    [
        np.asfortranarray,
        unaligned,
        field_of_records,
        lambda x: x[::-1, ::-1],
        lambda x: np.tile(x, (2, 3))[1::2, 2::3],
        lambda x: np.broadcast_to(x[0], x.shape),
        lambda x: x[:0],
        lambda x: x.astype(">f4"),
        lambda x: x.tolist(),
        memoryview,
    ],
)
def test_any_arrangement_gives_the_answer_of_a_dense_array(arrange):
    model, x = mlp(), arrange(rand(6, 16))
    expected = reference(model, {"x": np.array(x, np.float32, order="C")})
    assert_close(player_of(model).run(x)[0], expected["y"])


def test_dlpack_strides_and_offsets_are_followed():
    x = rand(5, 6, 7)[1:, ::-2].transpose(2, 0, 1)
    assert_same(player_of(identity("float32", 3)).run(Foreign(x))[0], x)


@pytest.mark.parametrize("wrap", [lambda x: x, Foreign])
@pytest.mark.parametrize("step", [1, 2])
def test_python_copies_no_input_and_keeps_none(wrap, step):
    player = player_of(build([node("ReduceMax", "x", "y")], {"x": ["n"]}, "y"))
    x = rand(1 << 20)[::step]
    references = sys.getrefcount(x)
    tracemalloc.start()
    (y,) = player.run(wrap(x))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert y == x.max() and peak < x.nbytes / 10
    assert sys.getrefcount(x) == references
    if step == 1:
        assert player.memory_bytes < x.nbytes / 10


def test_outputs_outlive_later_runs_and_the_player():
    model, inputs = mlp(), [rand(rows, 16) for rows in (2, 2, 300, 1)]
    player = player_of(model)
    outputs = [player.run(x)[0] for x in inputs]
    del player
    for x, y in zip(inputs, outputs, strict=True):
        assert y.flags.owndata and y.flags.writeable
        assert_close(y, reference(model, {"x": x})["y"])


def test_a_python_number_takes_the_inputs_type_if_it_fits():
    player = player_of(identity("uint8", 0))
    assert_same(player.run(200)[0], np.array(200, np.uint8))
    for wrong in (300, -1, 1.5):
        with pytest.raises(nnplay.InvalidInput, match="cannot hold"):
            player.run(wrong)


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ([np.zeros((1, 16))], "float32.*float64"),
        ([np.zeros((1, 16), np.complex64)], "complex64"),
        ([np.zeros((1, 15), np.float32)], "15"),
        ([np.zeros([1] * 30, np.float32)], "30 axes"),
        ([[[1.0], [1.0, 2.0]]], "cannot make an array"),
        (["text"], "expected an array"),
        ([None], "expected an array"),
        ([], "x|1 input"),
        ([np.zeros((1, 16), np.float32)] * 2, "input"),
        ([{}], 'missing: "x"'),
        ([{"x": np.zeros((1, 16), np.float32), "z": 1}], '"z"'),
    ],
)
def test_a_wrong_input_is_refused_and_the_player_goes_on(inputs, words):
    model, x = mlp(), rand(1, 16)
    player = player_of(model)
    with pytest.raises(nnplay.InvalidInput, match=words):
        player.run(*inputs)
    assert_close(player.run(x)[0], reference(model, {"x": x})["y"])
