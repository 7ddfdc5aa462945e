"""A loaded model does not depend on its file, and a session never spoils one."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from specimens import mlp

import nnplay
from harness import assert_close, rand, save
from nnplay.ray import Predictor

X = rand(3, 16)


def player(path, **options):
    loaded = nnplay.Player(nnplay.Model(path, **options))
    return lambda: loaded.run(X)[0]


def session(path, **options):
    loaded = nnplay.InferenceSession(path, **options)
    return lambda: loaded.run(None, {"x": X})[0]


def predictor(path, **options):
    loaded = Predictor(path, **options)
    return lambda: loaded({"x": X})["y"]


@pytest.fixture(params=[player, session, predictor])
def load(request):
    return request.param


@pytest.fixture
def path(tmp_path):
    nnplay.convert(mlp(), tmp_path / "model.nnp")
    return tmp_path / "model.nnp"


def test_overwriting_or_truncating_a_loaded_file_changes_nothing(load, path):
    expected, run = load(path)(), load(path)
    for contents in (bytes(path.stat().st_size), b""):
        path.write_bytes(contents)
        assert np.array_equal(run(), expected)


def test_a_conversion_does_not_depend_on_the_file_that_it_wrote(path):
    model = nnplay.convert(mlp(), path)
    written = path.read_bytes()
    path.write_bytes(bytes(len(written)))
    assert model.to_bytes() == written


def test_a_file_is_mapped_only_on_request(load, path):
    read = load(path)
    assert str(path) not in Path("/proc/self/maps").read_text()
    mapped = load(path, map=True)
    assert str(path) in Path("/proc/self/maps").read_text()
    assert np.array_equal(mapped(), read())


def test_a_flipped_bit_in_the_weights_is_refused(load, path):
    damaged = bytearray(path.read_bytes())
    damaged[-100] ^= 1
    path.write_bytes(damaged)
    for opening in (
        lambda: load(path),
        lambda: nnplay.Model(damaged),
        lambda: nnplay.Model(path, map=True, verify=True),
    ):
        with pytest.raises(nnplay.InvalidModel, match="its weights"):
            opening()


def optimize(source, target):
    options = nnplay.SessionOptions(optimized_model_filepath=str(target))
    with pytest.warns(UserWarning, match=r"ends in \.nnp"):
        return nnplay.InferenceSession(source, options).run(None, {"x": X})[0]


def test_an_optimized_file_with_an_onnx_name_is_onnx(tmp_path):
    expected = optimize(save(mlp()), target := tmp_path / "optimized.onnx")
    assert_close(onnxruntime.InferenceSession(target).run(None, {"x": X})[0], expected)
    optimize(save(mlp()), tmp_path / "optimized.ort")
    assert list(tmp_path.iterdir()) == [target]


@pytest.mark.parametrize("name", ["model.onnx", "model.pb"])
@pytest.mark.parametrize("given_as", [str, Path.read_bytes, onnx.load])
def test_the_optimized_file_never_replaces_the_users_model(tmp_path, name, given_as):
    original = save(mlp()).read_bytes()
    (path := tmp_path / name).write_bytes(original)
    optimize(given_as(path), path)
    assert path.read_bytes() == original
