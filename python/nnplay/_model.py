"""A loaded .nnp file."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import numpy as np

from . import _core
from ._arrays import dtype_of
from ._errors import file_error, file_errors
from ._summary import ConvertSummary

FilePath = str | os.PathLike[str]
Bytes = bytes | bytearray | memoryview

UNBOUNDED = 2**63 - 1


@dataclass(frozen=True)
class Port:
    """An input, output or state."""

    name: str
    type: str
    """NumPy's name for it, as in "float32"."""
    shape: tuple[int | str | None, ...]
    """A dynamic axis has its name, or None."""
    min_shape: tuple[int, ...]
    max_shape: tuple[int | None, ...]
    pixels: str | None
    """Set if it takes pictures, as uint8 [batch, height, width, channels]."""
    fit: str | None
    fitted_size: tuple[int, int] | None
    """The height and width that `fit` brings a picture to."""
    rank_varies: bool = False
    """Whether a run may give an output that has only the last of these axes."""
    yuv_matrix: str | None = None
    yuv_range: str | None = None
    """Both are set if it takes frames: nv12 or i420, as [batch, height * 3 / 2, width, 1]."""

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtype_of(self.type)


def _read_port(fields: dict[str, Any]) -> Port:
    axes = zip(fields["shape"], fields["axis_names"], strict=True)
    takes_frames = fields["pixels"] in ("nv12", "i420")
    return Port(
        name=fields["name"],
        type=fields["type"],
        shape=tuple(size if size >= 0 else name or None for size, name in axes),
        min_shape=tuple(fields["min_shape"]),
        max_shape=tuple(None if size == UNBOUNDED else size for size in fields["max_shape"]),
        pixels=fields["pixels"] or None,
        fit=fields["fit"] or None,
        fitted_size=fields["fitted_size"] if fields["fit"] else None,
        rank_varies=fields["rank_varies"],
        yuv_matrix=fields["yuv_matrix"] if takes_frames else None,
        yuv_range=fields["yuv_range"] if takes_frames else None,
    )


class Step(NamedTuple):
    """One step of a model's program."""

    kind: str
    backend: str
    nodes: tuple[str, ...]
    """The ONNX nodes that it came from; none in a stripped file."""


def absolute_paths(paths: FilePath | Iterable[FilePath] | None) -> list[str]:
    """They stay right in a process that has another working directory."""
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [] if listed is None else [os.path.abspath(path) for path in listed]


def attributes_but(owner: object, *names: str) -> dict[str, Any]:
    """For a pickle, which also keeps the attributes that a subclass has added."""
    return {name: value for name, value in vars(owner).items() if name not in names}


class Model:
    """A .nnp file, by its path or its bytes. It never changes, and threads may share it.

    The file is read and checked, which `copy` asks for too, and the model does not depend on it
    afterwards. With `map` it loads at once and processes share it, but nobody may write into it,
    and only `verify` has its weights checked.

    `plugins` are the libraries that hold the user's layers. A file with more than `max_steps`
    steps or `max_registers` registers is refused; None or 0 means the player's default.
    A pickle holds the file's contents and the plug-ins' paths.
    """

    summary: ConvertSummary | None = None
    """Set if it comes straight from a conversion."""

    def __init__(
        self,
        source: FilePath | Bytes,
        *,
        map: bool = False,
        copy: bool = False,
        verify: bool = False,
        plugins: FilePath | Iterable[FilePath] | None = None,
        max_steps: int | None = None,
        max_registers: int | None = None,
    ) -> None:
        if map and copy:
            raise ValueError("give map or copy, not both")
        self._settings: dict[str, Any] = {
            "plugins": absolute_paths(plugins),
            "max_steps": max_steps or 0,
            "max_registers": max_registers or 0,
        }
        settings = {**self._settings, "map": map, "verify": verify}
        if isinstance(source, Bytes):
            self._core = _core.load_bytes(bytes(source), settings)
        else:
            self._core = _core.load_file(os.fspath(source), settings)

    @classmethod
    def _converted(cls, core: _core.Model, plugins: list[str], summary: ConvertSummary) -> Self:
        model = cls.__new__(cls)
        model._core = core
        model._settings = {"plugins": plugins}
        model.summary = summary
        return model

    @cached_property
    def inputs(self) -> tuple[Port, ...]:
        return tuple(map(_read_port, self._core.inputs()))

    @cached_property
    def outputs(self) -> tuple[Port, ...]:
        return tuple(map(_read_port, self._core.outputs()))

    @cached_property
    def states(self) -> tuple[Port, ...]:
        return tuple(map(_read_port, self._core.states()))

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        return tuple(map(Step._make, self._core.steps()))

    @cached_property
    def metadata(self) -> Mapping[str, str]:
        """Of a value that is not text, `value.encode(errors="surrogateescape")` is the bytes."""
        return MappingProxyType(self._core.metadata())

    @property
    def producer(self) -> str:
        return self._core.producer()

    @property
    def format_version(self) -> int:
        return self._core.format_version()

    @property
    def weight_bytes(self) -> int:
        return self._core.weight_bytes()

    def to_bytes(self) -> bytes:
        return self._core.file()

    def save(self, path: FilePath) -> None:
        """Writes the file whole or not at all. Whoever has the old one mapped is not disturbed."""
        target = Path(path).resolve()
        if target.exists() and not target.is_file():
            raise file_error(
                f'cannot write "{path}": it is not a regular file; name a file to write', path
            )
        draft = target.with_name(f".nnplay-{os.urandom(8).hex()}")
        try:
            with file_errors("write", path):
                draft.write_bytes(self.to_bytes())
                draft.replace(target)
        finally:
            with suppress(OSError):
                draft.unlink()

    def __getstate__(self) -> tuple[bytes, dict[str, Any]]:
        cached = ("inputs", "outputs", "states", "steps", "metadata")
        return self.to_bytes(), attributes_but(self, "_core", *cached)

    def __setstate__(self, state: tuple[bytes, dict[str, Any]]) -> None:
        file, attributes = state
        vars(self).update(attributes)
        Model.__init__(self, file, **self._settings)

    def __repr__(self) -> str:
        def listed(ports: tuple[Port, ...]) -> str:
            return ", ".join(f"{port.name}: {port.type}{list(port.shape)}" for port in ports)

        return f"<nnplay.Model ({listed(self.inputs)}) -> ({listed(self.outputs)})>"
