"""nnplay.ray.Predictor: by itself, and on a real local Ray."""

import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from specimens import accumulator, identity, mlp

import nnplay
from harness import assert_close, parse, rand, reference
from nnplay.ray import Predictor

# Each Python that Ray starts reads this. It stops and notes what a later Ray might add.
ONLY_LOOPBACK = """
import os, sys

def refuse_other_hosts(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in (None, "localhost", "127.0.0.1", "::1"):
        with open(os.path.expanduser("~/refused"), "a") as refused:
            print(host, sys.argv, file=refused)
        raise OSError(f"{host} is not on loopback")

sys.addaudithook(refuse_other_hosts)
"""


def ragged(*rows):
    return np.fromiter(rows, dtype=object)


@pytest.mark.parametrize("batch", ["1..1000000", "1..3", 1, 4])
def test_any_batch_suits_any_model(batch):
    model, x = mlp(), rand(7, 16)
    predictor = Predictor(nnplay.convert(model, dims={"n": batch}), columns={"x": "features"})
    result = predictor({"id": np.arange(7), "features": x.astype(np.float64)})
    assert result.pop("id").tolist() == list(range(7))
    assert_close(result, reference(model, {"x": x}))


def test_rows_may_differ_in_shape():
    rows = [rand(2), rand(5), rand(2)]
    result = Predictor(nnplay.convert(identity("float32", 2)))({"x": ragged(*rows)})
    assert [row.tolist() for row in result["y"]] == [row.tolist() for row in rows]


def test_an_output_without_a_batch_axis_needs_a_batch_of_one():
    model = parse("""g (float[n,3] x) => (int64[?,2] at) { i = NonZero(x)  at = Transpose(i) }""")
    batch = {"x": np.float32([[0, 1, 0], [1, 0, 1]])}
    with pytest.raises(nnplay.InvalidInput, match="batch fixed at 1"):
        Predictor(nnplay.convert(model))(batch)
    result = Predictor(nnplay.convert(model, dims={"n": 1}))(batch)
    assert [row.tolist() for row in result["at"]] == [[[0, 1]], [[0, 0], [0, 2]]]


def test_what_would_go_wrong_quietly_is_refused():
    with pytest.raises(nnplay.Unsupported, match="keeps states"):
        Predictor(nnplay.convert(accumulator(), states={"total": "next"}))
    predictor = Predictor(nnplay.convert(mlp()))
    with pytest.raises(nnplay.InvalidInput, match="no column 'x'"):
        predictor({"data": rand(2, 16)})
    with pytest.raises(nnplay.InvalidInput, match="overwrite the column 'y'"):
        predictor({"x": rand(2, 16), "y": rand(2)})


def local_only(home):
    """An environment in which Ray talks to nothing outside this machine."""
    # Without this file Ray asks the clouds' metadata services where it is, reporting or not.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    (home / "sitecustomize.py").write_text(ONLY_LOOPBACK)
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("RAY_")}
    return inherited | {
        "HOME": str(home),
        "PYTHONPATH": f"{home}{os.pathsep}{os.environ['PYTHONPATH']}",
        "RAY_TMPDIR": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_DATA_USAGE_DISABLED": "1",
        "RAY_DATA_USAGE_CLUSTER_METRICS_DISABLED": "1",
        # Despite its name, on Linux too: binds to loopback, and seeks no route to the outside.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="scripts/venv --full installs Ray")
def test_two_workers_equal_one_process_even_if_one_is_killed(tmp_path):
    model, x = mlp(), rand(320, 16)
    expected = nnplay.Player(nnplay.convert(model, tmp_path / "model.nnp")).run(x)[0]
    assert_close(expected, reference(model, {"x": x})["y"])
    np.save(tmp_path / "x.npy", x)

    # A short path, since Ray's sockets go in it.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        command = [sys.executable, Path(__file__).with_name("local_ray.py"), tmp_path]
        done = subprocess.run(
            command, env=local_only(Path(home)), capture_output=True, text=True, timeout=600
        )
        refused = Path(home, "refused")
        assert not refused.exists(), refused.read_text()
    assert done.returncode == 0, done.stderr
    assert "127.0.0.1" in done.stdout.split()

    calm, killed = (np.load(tmp_path / f"{name}.npz") for name in ("calm", "killed"))
    for result in (calm, killed):
        assert result["id"].tolist() == list(range(len(x)))
        assert np.array_equal(result["y"], expected)
    assert (tmp_path / "killed").exists()
    assert len(set(killed["worker"])) >= 2 and set(killed["mappings"]) == {1}
