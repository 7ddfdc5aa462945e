"""A model with 3 GB of external weights. With `pytest -s`, it prints what it measures."""

import json
import os
import shutil

import numpy as np
import pytest
from onnx import TensorProto

from harness import assert_close, build, node, rand, run_tool, save
from nnplay_ctypes import tool

LAYERS, WIDTH = 12, 8192
LAYER_BYTES = 4 * WIDTH * WIDTH


@pytest.fixture
def folder(tmp_path):
    if shutil.disk_usage(tmp_path).free < 3 * LAYERS * LAYER_BYTES:
        pytest.skip("there is no room for the files")
    yield tmp_path
    shutil.rmtree(tmp_path)


def write_model(folder, x):
    """Writes m.onnx and its weights, and returns its answer to x."""
    nodes = [node("MatMul", [f"t{i}", f"w{i}"], [f"t{i + 1}"]) for i in range(LAYERS)]
    model = build(nodes, {"t0": [1, WIDTH]}, {f"t{LAYERS}": [1, WIDTH]})
    rows, y = rand(WIDTH // 8, WIDTH) / 50, x.astype(np.float64)
    with open(folder / "w.bin", "wb") as file:
        for i in range(LAYERS):
            tensor = model.graph.initializer.add(name=f"w{i}", dims=[WIDTH, WIDTH])
            tensor.data_type, tensor.data_location = TensorProto.FLOAT, TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value="w.bin")
            tensor.external_data.add(key="offset", value=str(file.tell()))
            parts, y = np.split(y, 8, axis=1), 0
            for part in parts:
                rows = np.roll(rows, 1, axis=1)
                rows.tofile(file)
                y = y + part @ rows
    shutil.copy(save(model), folder / "m.onnx")
    return y.astype(np.float32)


def peak_bytes_of(*command):
    """The most memory that a command had resident, the pages of mapped files included."""
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
    assert status == 0
    return usage.ru_maxrss * 1024


@pytest.mark.slow
def test_3_gb_convert_in_little_more_memory_load_at_once_and_run(folder):
    x, path = rand(1, WIDTH), folder / "m.nnp"
    expected = write_model(folder, x)
    peak = peak_bytes_of(tool("nnplay"), "convert", folder / "m.onnx", "-o", path)
    assert peak <= 1.5 * LAYERS * LAYER_BYTES

    bench = ("nnplay-bench", path, "--map", "--seconds", 0, "--threads", 1, "--json")
    load_us = min(json.loads(run_tool(*bench, check=True).stdout)["load_us"] for _ in range(2))
    print(f"peak {peak / (LAYERS * LAYER_BYTES):.3f} times the weights, load {load_us:.0f} us")
    assert load_us < 10_000

    np.save(folder / "x.npy", x)
    run_tool("nnplay", "run", path, "--input", folder / "x.npy", cwd=folder, check=True)
    assert_close(np.load(folder / "output_0.npy"), expected)
