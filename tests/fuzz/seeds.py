"""A pytest plug-in that keeps the small files that the tests make, as seeds for scripts/fuzz.

They go to the folders nnp, onnx and npy of the one that NNPLAY_FUZZ_SEEDS names.
"""

import hashlib
import os
from pathlib import Path

import pytest

import harness

TARGETS = {".nnp": "nnp", ".onnx": "onnx", ".pb": "onnx", ".npy": "npy"}
MOST_BYTES = 16 << 10


def keep(path):
    if path.suffix in TARGETS and path.is_file() and path.stat().st_size <= MOST_BYTES:
        seed = path.read_bytes()
        folder = Path(os.environ["NNPLAY_FUZZ_SEEDS"], TARGETS[path.suffix])
        folder.mkdir(parents=True, exist_ok=True)
        (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


@pytest.fixture(autouse=True, scope="session")
def _keep_seeds(tmp_path_factory):
    yield
    for folder in (harness.FOLDER, tmp_path_factory.getbasetemp()):
        for path in folder.rglob("*"):
            keep(path)
