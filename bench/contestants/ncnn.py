"""ncnn as a contestant: pnnx converts the model for one shape, and Python's binding runs it."""

import functools
import hashlib
import importlib.metadata
import math
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from cases import Row
from contestants import Arrays, Contestant, package_file
from stopwatch import Loop

_PNNX_SECONDS = 300
_OVERHEAD_RUNS = 200


def _run_pnnx(row: Row, target: Path) -> None:
    """Writes model.ncnn.param and model.ncnn.bin, or nothing if pnnx fails."""
    shapes = ",".join(
        f"[{','.join(map(str, array.shape))}]{array.dtype.kind}{8 * array.itemsize}"
        for array in row.case.feeds(row.label).values()
    )
    with tempfile.TemporaryDirectory(dir=target.parent) as name:
        folder = Path(name)
        for file in row.case.folder.glob("model.onnx*"):  # pnnx writes beside the model
            (folder / file.name).symlink_to(file.resolve())
        command = [
            str(package_file("pnnx", "pnnx")),
            "model.onnx",
            f"inputshape={shapes}",
            "fp16=0",
        ]
        done = subprocess.run(command, cwd=folder, capture_output=True, timeout=_PNNX_SECONDS)
        target.mkdir()
        if done.returncode == 0:
            for file in folder.glob("model.ncnn.*"):
                file.rename(target / file.name)


class Ncnn(Contestant):
    title = package = "ncnn"
    may_crash = True  # on a model that pnnx got wrong

    @staticmethod
    @functools.cache
    def start() -> Any:
        import ncnn

        return ncnn

    @staticmethod
    def prepare(row: Row, scratch: Path, cache: Path) -> Path:
        with row.case.model.open("rb") as model:
            digest = hashlib.file_digest(model, "sha256")
        shapes = [array.shape for array in row.case.feeds(row.label).values()]
        digest.update(f"{shapes} {importlib.metadata.version('pnnx')}".encode())
        folder = cache / f"{row.case.name}-{digest.hexdigest()[:12]}"
        if not folder.exists():
            cache.mkdir(parents=True, exist_ok=True)
            _run_pnnx(row, folder)
        if not (folder / "model.ncnn.param").exists():
            raise RuntimeError("pnnx does not convert it")
        return folder / "model.ncnn.param"

    def __init__(self, file: Path, threads: int) -> None:
        self._net = self.start().Net()
        options = self._net.opt
        options.num_threads = threads
        options.use_vulkan_compute = options.use_bf16_storage = False
        options.use_fp16_packed = options.use_fp16_storage = options.use_fp16_arithmetic = False
        if self._net.load_param(str(file)) or self._net.load_model(str(file.with_suffix(".bin"))):
            raise RuntimeError("ncnn does not load what pnnx wrote")

    def bind(self, feeds: Arrays, like: Arrays) -> None:
        self._like, self._inputs = like, {}
        for index, array in enumerate(feeds.values()):
            if array.ndim > 1 and array.shape[0] == 1:  # ncnn has no batch axis
                array = array[0]
            words = np.ascontiguousarray(array, "f4" if array.dtype.kind == "f" else "i4")
            self._inputs[f"in{index}"] = self.start().Mat(words).clone()
        self._names = [f"out{index}" for index in range(len(like))]

    def _extract(self, names: list[str]) -> list[Any]:
        extractor = self._net.create_extractor()
        for name, tensor in self._inputs.items():
            extractor.input(name, tensor)
        return [extractor.extract(name) for name in names]

    def run(self) -> None:
        self._results = self._extract(self._names)
        if any(status for status, _ in self._results):
            raise RuntimeError("ncnn does not run what pnnx wrote")

    def outputs(self) -> Arrays:
        return {
            name: np.array(tensor).reshape(like.shape).astype(like.dtype)
            for (name, like), (_, tensor) in zip(self._like.items(), self._results, strict=True)
        }

    def _seconds(self, names: list[str], count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            self._extract(names)
        return time.perf_counter() - start

    def loop(self) -> Loop:
        # Python's share is the time of the same calls when they ask for a tiny input back.
        inputs = self._inputs
        self._inputs = dict.fromkeys(inputs, self.start().Mat(np.zeros(1, np.float32)).clone())
        idle, overhead = ["in0"] * len(self._names), math.inf
        for _ in range(5):
            overhead = min(overhead, self._seconds(idle, _OVERHEAD_RUNS) / _OVERHEAD_RUNS)
        self._inputs = inputs
        return lambda count: self._seconds(self._names, count) - count * overhead

    def close(self) -> None:
        self._results = []
        self._net.clear()
