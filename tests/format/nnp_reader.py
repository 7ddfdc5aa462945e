"""Opens a .nnp file as docs/format.md says, with none of nnplay's code."""

import functools
import runpy
import struct
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from declarations import SCHEMA, declarations

MAGIC = b"\x89NNP\r\n\x1a\n"
HEADER = struct.Struct("<8sII3Q3Q3H58x")


class Damaged(Exception):
    pass


def checksum(data):
    def mix(state, word):
        product = (state ^ word) * 0x9E3779B97F4A7C15 % 2**64
        return (product << 31 | product >> 33) % 2**64

    lanes = [1, 2, 3, 4]
    for i, word in enumerate(np.frombuffer(data, "<u8").tolist()):
        lanes[i % 4] = mix(lanes[i % 4], word)
    return functools.reduce(mix, lanes, 0)


def header_checksum(header):
    return checksum(header[:12] + bytes(4) + header[16 : HEADER.size]) % 2**32


@functools.cache
def _generated_classes():
    """Python, and not flatc's JSON, which keeps only six decimals of a float."""
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--python", "--gen-object-api", "--gen-all", "--gen-onefile"]
        subprocess.run(["flatc", *flags, "-o", folder, SCHEMA / "nnplay.fbs"], check=True)
        return runpy.run_path(next(Path(folder).rglob("nnplay_generated.py")))


def _plain(value, type_name):
    """Gives fields and enums the schema's names, and a table its own name as `KIND`."""
    declared = declarations().get(type_name)
    if isinstance(value, list | np.ndarray):
        return [_plain(item, type_name) for item in value]
    if value is None or declared is None:
        return value.item() if isinstance(value, np.generic) else value
    if declared.kind == "enum":
        return next(name for name, number in declared.members.items() if number == value)
    if declared.kind == "union":
        return _plain(value, type(value).__name__.removesuffix("T"))
    given = {name.replace("_", "").lower(): item for name, item in vars(value).items()}
    fields = {}
    for name, spelling in declared.members.items():
        item = _plain(given[name.replace("_", "")], declared.type_of(name))
        fields[name] = [] if item is None and spelling.startswith("[") else item
    return SimpleNamespace(KIND=type_name, **fields)


def defaults(table):
    """The fields of a table that has none set."""
    return vars(_plain(_generated_classes()[f"{table}T"](), table))


@dataclass
class File:
    format_version: int
    oldest_player: tuple
    program: SimpleNamespace
    weights: bytes


def _section(data, name, offset, size, expected):
    section = data[offset : offset + size]
    if offset % 64 or size % 64 or len(section) < size or checksum(section) != expected:
        raise Damaged(name)
    return section


def read(data):
    magic, version, check, *fields = HEADER.unpack_from(data)
    if magic != MAGIC or check != header_checksum(data):
        raise Damaged("header")
    program = _section(data, "program", *fields[0:3])
    weights = _section(data, "weights", *fields[3:6])
    classes = _generated_classes()
    root = classes["ProgramT"].InitFromObj(classes["Program"].GetRootAs(program))
    return File(version, tuple(fields[6:]), _plain(root, "Program"), weights)
