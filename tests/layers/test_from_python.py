"""Both ways of supplying an operator, through the Python package."""

import pickle

import numpy as np
import pytest
from maxout_models import functions, model, oracle, plugin

import nnplay
from harness import assert_close, rand, save

MAXOUT = "g (float[n,6] x) => (float[n,2] y) { t = Maxout<pieces=3>(x)  y = Softmax(t) }"


@pytest.fixture(params=["functions", "plugins"])
def options(request):
    _, path = functions() if request.param == "functions" else plugin()
    return {request.param: path}


def test_a_session_takes_it_and_keeps_it_in_a_pickle(options):
    bare, feeds = model(MAXOUT), {"x": rand(5, 6)}
    session = nnplay.InferenceSession(save(bare), **options)
    for each in (session, pickle.loads(pickle.dumps(session))):
        assert_close({"y": each.run(None, feeds)[0]}, oracle(bare)(feeds))


def test_the_refusal_of_an_unknown_operator_names_both_remedies():
    with pytest.raises(nnplay.ConvertError, match="(?s)com.example.Maxout.*functions.*plugin"):
        nnplay.convert(model(MAXOUT))


def test_a_saved_file_needs_its_plugin(tmp_path):
    bare, path, x = model(MAXOUT), tmp_path / "m.nnp", rand(2, 6)
    nnplay.convert(bare, path, plugins=plugin()[1])
    with pytest.raises(nnplay.LayerError, match="com.example.Maxout version 1"):
        nnplay.Model(path)
    (y,) = nnplay.Player(nnplay.Model(path, plugins=[plugin()[1]])).run(x)
    assert_close({"y": y}, oracle(bare)({"x": x}))


def test_a_failing_kernel_raises():
    bare = model("g (float[3] x) => (float[2] y) { y = trial.Differences(x) }")
    bare.opset_import.add(domain="trial", version=2)
    player = nnplay.Player(nnplay.convert(bare, plugins=plugin("test-layers")[1]))
    with pytest.raises(nnplay.LayerError, match="x has a NaN"):
        player.run(np.full(3, np.nan, np.float32))
    assert player.run(np.float32([1, 3, 7]))[0].tolist() == [2, 4]
