"""Writes a file of one segment as docs/format.md says, for what the converter does only in large
models, or not at all."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from declarations import SCHEMA
from nnp_functions import DTYPES
from nnp_reader import HEADER, MAGIC, checksum, header_checksum

_ABSENT = {"memory": "None", "type": "None", "rank": 0, "block": 0, "offset": 0, "first_axis": 0}


def _padded(data):
    return data + bytes(-len(data) % 64)


def _type_of(array):
    return next(name for name, dtype in DTYPES.items() if dtype == array.dtype)


def _port(name, array):
    shape = [{"min": extent, "max": extent, "typical": extent} for extent in array.shape]
    return {"name": name, "type": _type_of(array), "shape": shape}


class Assembler:
    """`input`, `constant` and `output` give dense operands for `step`."""

    def __init__(self):
        self.feeds, self.answers = {}, {}
        self._registers, self._axes, self._outputs, self._steps = [], [], [], []
        self._weights, self._arena_size = b"", 0

    def input(self, name, array):
        self.feeds[name] = array
        return self._operand("Input", array, 0, block=len(self.feeds) - 1)

    def constant(self, array):
        operand = self._operand("Weights", array, len(self._weights))
        self._weights += _padded(array.tobytes())
        return operand

    def output(self, name, expected):
        self.answers[name] = expected
        operand = self._operand("Arena", expected, self._arena_size)
        self._arena_size += len(_padded(expected.tobytes()))
        self._outputs.append(_port(name, expected) | {"value": operand})
        return operand

    def step(self, kind, fields, reads, write, arguments=()):
        step = {"operation_type": kind, "operation": fields, "writes": [write]}
        step["reads"] = [read or _ABSENT for read in reads]
        self._steps.append(step | {"arguments": [self._register(each) for each in arguments]})

    def file(self, oldest_player=(1, 0, 0)):
        segment = {"steps": self._steps, "arena_size": self._register(self._arena_size)}
        program = {
            "inputs": [_port(*each) for each in self.feeds.items()],
            "outputs": self._outputs,
            "registers": self._registers,
            "axes": self._axes,
            "segments": [segment | {"next": 1, "otherwise": 1}],
        }
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "p.json").write_text(json.dumps(program))
            subprocess.run(["flatc", "-b", SCHEMA / "nnplay.fbs", "p.json"], cwd=folder, check=True)
            code = _padded(Path(folder, "p.bin").read_bytes())
        fields = [HEADER.size, len(code), checksum(code)]
        fields += [HEADER.size + len(code), len(self._weights), checksum(self._weights)]
        fields += oldest_player
        check = header_checksum(HEADER.pack(MAGIC, 1, 0, *fields))
        return HEADER.pack(MAGIC, 1, check, *fields) + code + self._weights

    def _register(self, value):
        if value not in self._registers:
            self._registers.append(value)
        return self._registers.index(value)

    def _operand(self, memory, array, offset, block=0):
        operand = {"memory": memory, "type": _type_of(array), "rank": array.ndim, "block": block}
        operand |= {"offset": self._register(offset), "first_axis": len(self._axes)}
        for axis, extent in enumerate(array.shape):
            stride = int(np.prod(array.shape[axis + 1 :]))
            self._axes.append({"extent": self._register(extent), "stride": self._register(stride)})
        return operand
