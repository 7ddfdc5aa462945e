"""A small ctypes binding of include/nnplay/nnplay.h, for the tests and the benchmarks.

The library and the tools come from the build folder that NNPLAY_BUILD names (./build by default).
"""

import ctypes as c
import functools
import json
import os
import subprocess
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

TYPE_CODES = {
    "float32": 1, "uint8": 2, "int8": 3, "uint16": 4, "int16": 5, "int32": 6, "int64": 7,
    "bool": 9, "float16": 10, "float64": 11, "uint32": 12, "uint64": 13, "bfloat16": 16,
}  # fmt: skip


class NnplayError(Exception):
    """A failure of the player, with its nnp_code."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Refused(Exception):
    """`nnplay convert` declined a model, with this message. A crash is a RuntimeError instead."""


@dataclass(frozen=True)
class Port:
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]  # -1 for a dynamic axis


@dataclass(frozen=True)
class Step:
    kind: str
    backend: str
    nodes: tuple[str, ...]


class _Tensor(c.Structure):
    _fields_ = [
        ("struct_size", c.c_uint32),
        ("type", c.c_int32),
        ("data", c.c_void_p),
        ("byte_size", c.c_uint64),
        ("rank", c.c_uint32),
        ("shape", c.POINTER(c.c_int64)),
        ("byte_strides", c.POINTER(c.c_int64)),
    ]


# Only read, so it can leave out the trailing fields that this binding does not use.
class _Port(c.Structure):
    _fields_ = [
        ("struct_size", c.c_uint32),
        ("type", c.c_int32),
        ("name", c.c_char_p),
        ("rank", c.c_uint32),
        ("pixels", c.c_int32),
        ("shape", c.POINTER(c.c_int64)),
    ]


class _Step(c.Structure):
    _fields_ = [
        ("struct_size", c.c_uint32),
        ("node_count", c.c_uint32),
        ("nodes", c.POINTER(c.c_char_p)),
        ("kind", c.c_char_p),
        ("backend", c.c_char_p),
    ]


class _LoadOptions(c.Structure):
    _fields_ = [
        ("struct_size", c.c_uint32),
        ("flags", c.c_uint32),
        ("layers", c.POINTER(c.c_void_p)),
        ("layer_count", c.c_uint32),
    ]


class _PlayerOptions(c.Structure):
    _fields_ = [
        ("struct_size", c.c_uint32),
        ("threads", c.c_uint32),
        ("pool", c.c_void_p),
        ("isa", c.c_char_p),
        ("arena", c.c_void_p),
        ("arena_size", c.c_uint64),
        ("allocate", c.c_void_p),
        ("deallocate", c.c_void_p),
        ("allocator_context", c.c_void_p),
        ("memory_limit", c.c_uint64),
        ("seed", c.c_uint64),
    ]


def build_folder() -> Path:
    default = Path(__file__).resolve().parent.parent / "build"
    return Path(os.environ.get("NNPLAY_BUILD", default)).resolve()


def _built(*parts: str) -> Path:
    path = build_folder().joinpath(*parts)
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing: build nnplay, or set NNPLAY_BUILD")
    return path


def tool(name: str) -> Path:
    return _built("bin", name)


def convert(source: Path, target: Path, *flags: object) -> dict[str, Any]:
    """Runs `nnplay convert` and returns its summary."""
    command = [tool("nnplay"), "convert", source, "-o", target, "--json", *flags]
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode == 1:
        raise Refused(done.stderr.strip())
    if done.returncode != 0:
        raise RuntimeError(f"nnplay convert ended with status {done.returncode}: {done.stderr}")
    return json.loads(done.stdout)


@functools.cache
def library() -> c.CDLL:
    lib = c.CDLL(str(_built("lib", "libnnplay.so")))
    pointer, text, u32 = c.c_void_p, c.c_char_p, c.c_uint32
    signatures: dict[str, list[Any]] = {  # the result, then the arguments
        "version": [text],
        "error_code": [c.c_int32, pointer],
        "error_message": [text, pointer],
        "error_free": [None, pointer],
        "plugin_open": [pointer, text, pointer, pointer],
        "model_load": [pointer, text, pointer, pointer],
        "model_free": [None, pointer],
        "model_input_count": [u32, pointer],
        "model_output_count": [u32, pointer],
        "model_state_count": [u32, pointer],
        "model_step_count": [u32, pointer],
        "model_metadata_count": [u32, pointer],
        "model_input": [c.POINTER(_Port), pointer, u32],
        "model_output": [c.POINTER(_Port), pointer, u32],
        "model_state": [c.POINTER(_Port), pointer, u32],
        "model_step": [c.POINTER(_Step), pointer, u32],
        "model_metadata_key": [text, pointer, u32],
        "model_metadata": [pointer, pointer, text, pointer],
        "player_create": [pointer, pointer, pointer, pointer],
        "player_free": [None, pointer],
        "player_isa": [text, pointer],
        "player_arena_bytes": [c.c_uint64, pointer],
        "player_memory_bytes": [c.c_uint64, pointer],
        "player_trim": [None, pointer],
        "player_prepare": [pointer, pointer, pointer, u32],
        "player_run": [pointer, pointer, pointer, u32, pointer],
        "player_output": [c.POINTER(_Tensor), pointer, u32],
        "player_reset_states": [None, pointer],
        "player_state_shape": [c.POINTER(c.c_int64), pointer, u32],
        "player_read_state": [pointer, pointer, u32, pointer, c.c_uint64],
        "player_restore_state": [pointer, pointer, u32, pointer],
    }
    for name, (result, *arguments) in signatures.items():
        function = getattr(lib, f"nnp_{name}")
        function.restype, function.argtypes = result, arguments
    return lib


def _check(error: int | None) -> None:
    if error:
        lib = library()
        code, message = lib.nnp_error_code(error), lib.nnp_error_message(error)
        lib.nnp_error_free(error)
        raise NnplayError(code, message.decode(errors="replace"))


def dtype_of(code: int) -> np.dtype[Any]:
    name = next(name for name, known in TYPE_CODES.items() if known == code)
    if name == "bfloat16":
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    return np.dtype(name)


def _tensor_of(array: Array) -> _Tensor:
    """A view of a dense array, which must outlive it."""
    return _Tensor(
        struct_size=c.sizeof(_Tensor),
        type=TYPE_CODES[array.dtype.name],
        data=array.ctypes.data,
        byte_size=array.nbytes,
        rank=array.ndim,
        shape=(c.c_int64 * array.ndim)(*array.shape),
    )


def _layers_of(plugin: Path | str) -> list[int]:
    layers, count = c.POINTER(c.c_void_p)(), c.c_uint32()
    _check(library().nnp_plugin_open(os.fsencode(plugin), c.byref(layers), c.byref(count)))
    return layers[: count.value]


class Model:
    def __init__(self, path: Path | str, *plugins: Path | str) -> None:
        self.path = Path(path)
        self.handle = c.c_void_p()
        layers = [layer for plugin in plugins for layer in _layers_of(plugin)]
        pointers = (c.c_void_p * len(layers))(*layers)
        options = _LoadOptions(c.sizeof(_LoadOptions), 0, pointers, len(layers))
        _check(library().nnp_model_load(os.fsencode(path), c.byref(options), c.byref(self.handle)))
        weakref.finalize(self, library().nnp_model_free, self.handle)

    @functools.cached_property
    def inputs(self) -> list[Port]:
        return self._ports("input")

    @functools.cached_property
    def outputs(self) -> list[Port]:
        return self._ports("output")

    @functools.cached_property
    def states(self) -> list[Port]:
        return self._ports("state")

    @property
    def steps(self) -> list[Step]:
        return [
            Step(
                step.kind.decode(),
                step.backend.decode(),
                tuple(step.nodes[i].decode() for i in range(step.node_count)),
            )
            for step in self._items("step")
        ]

    @property
    def metadata(self) -> dict[str, bytes]:
        lib, size, entries = library(), c.c_uint64(), {}
        for index in range(lib.nnp_model_metadata_count(self.handle)):
            key = lib.nnp_model_metadata_key(self.handle, index)
            value = lib.nnp_model_metadata(self.handle, key, c.byref(size))
            entries[key.decode()] = c.string_at(value, size.value)
        return entries

    def _items(self, what: str) -> list[Any]:
        count = getattr(library(), f"nnp_model_{what}_count")(self.handle)
        item = getattr(library(), f"nnp_model_{what}")
        return [item(self.handle, index).contents for index in range(count)]

    def _ports(self, what: str) -> list[Port]:
        return [
            Port(port.name.decode(), dtype_of(port.type), tuple(port.shape[: port.rank]))
            for port in self._items(what)
        ]


class Call:
    """nnp_player_run with its arguments made once, so that a timing loop converts nothing."""

    def __init__(self, player: "Player", feeds: Mapping[str, Array]) -> None:
        self._player = player  # these attributes keep alive what the arguments point to
        self._arrays = [np.asarray(feeds[port.name], order="C") for port in player.model.inputs]
        self._tensors = [_tensor_of(array) for array in self._arrays]
        inputs = (c.c_void_p * len(self._tensors))(*map(c.addressof, self._tensors))
        self.function: Callable[..., int | None] = library().nnp_player_run
        self.arguments = (player.handle, inputs, len(inputs), None)

    def __call__(self) -> None:
        _check(self.function(*self.arguments))

    def prepare(self) -> None:
        _check(library().nnp_player_prepare(*self.arguments[:3]))


class Player:
    def __init__(
        self, model: Model, threads: int = 1, isa: str | None = None, seed: int = 0
    ) -> None:
        """A seed of 0 stands for none."""
        self.model = model
        self.handle = c.c_void_p()
        options = _PlayerOptions(
            c.sizeof(_PlayerOptions), threads, isa=isa and isa.encode(), seed=seed
        )
        _check(library().nnp_player_create(model.handle, c.byref(options), c.byref(self.handle)))
        weakref.finalize(self, library().nnp_player_free, self.handle)

    @property
    def isa(self) -> str:
        return library().nnp_player_isa(self.handle).decode()

    @property
    def arena_bytes(self) -> int:
        return library().nnp_player_arena_bytes(self.handle)

    @property
    def memory_bytes(self) -> int:
        return library().nnp_player_memory_bytes(self.handle)

    def trim(self) -> None:
        library().nnp_player_trim(self.handle)

    def reset_states(self) -> None:
        library().nnp_player_reset_states(self.handle)

    def read_states(self) -> dict[str, Array]:
        lib, states = library(), {}
        for index, port in enumerate(self.model.states):
            shape = lib.nnp_player_state_shape(self.handle, index)[: len(port.shape)]
            array = states[port.name] = np.empty(shape, port.dtype)
            _check(lib.nnp_player_read_state(self.handle, index, array.ctypes.data, array.nbytes))
        return states

    def restore_states(self, states: Mapping[str, Array]) -> None:
        names = [port.name for port in self.model.states]
        for name, value in states.items():
            array = np.asarray(value, order="C")
            tensor = c.byref(_tensor_of(array))
            _check(library().nnp_player_restore_state(self.handle, names.index(name), tensor))

    def bind(self, feeds: Mapping[str, Array]) -> Call:
        return Call(self, feeds)

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        """Copies of the outputs, in the model's order. Feeds that it does not take are ignored."""
        self.bind(feeds)()
        return self.outputs()

    def outputs(self) -> dict[str, Array]:
        return {port.name: self._output(index) for index, port in enumerate(self.model.outputs)}

    def _output(self, index: int) -> Array:
        tensor = library().nnp_player_output(self.handle, index).contents
        array = np.empty(tensor.shape[: tensor.rank], dtype_of(tensor.type))
        c.memmove(array.ctypes.data, tensor.data, array.nbytes)
        return array
