"""Compiles ONNX into a Model."""

import os
import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol, Unpack

from . import _core
from ._errors import ConvertWarning
from ._model import Bytes, FilePath, Model
from ._options import ConvertOptions, normalise
from ._summary import read_summary
from ._wording import with_keywords


class Serializable(Protocol):
    """An onnx.ModelProto."""

    def SerializeToString(self) -> bytes: ...


OnnxSource = FilePath | Bytes | Serializable
Compiler = Callable[[str | None, dict[str, Any]], tuple[_core.Model, dict[str, Any]]]
"""A function of the extension that ends in `compile` of core/conversion.h."""


def convert(
    model: OnnxSource, output: FilePath | None = None, **options: Unpack[ConvertOptions]
) -> Model:
    """Compiles an ONNX model, given as a path, as bytes or as an onnx.ModelProto.

    With `output`, the .nnp file is written there, whole or not at all. The options are those of
    `nnplay convert`. Notices become ConvertWarning, and the rest is in the result's `summary`.
    """
    source = path_or_bytes(model)
    if output is not None and isinstance(source, str) and is_same_file(source, output):
        raise ValueError(f"{os.fspath(output)!r} is the ONNX model itself; choose another name")
    return compile_model(partial(_core.convert, source), output, options)


def compile_model(compiler: Compiler, output: FilePath | None, options: ConvertOptions) -> Model:
    normal = normalise(options)
    core, fields = compiler(None if output is None else os.fspath(output), normal)
    return converted_model(core, fields, normal)


def converted_model(
    core: _core.Model, fields: dict[str, Any], normal: dict[str, Any], quiet: bool = False
) -> Model:
    """From what the extension has made with the options `normal`. Gives the notices as warnings."""
    summary = read_summary({**fields, "notices": tuple(map(with_keywords, fields["notices"]))})
    for notice in () if quiet else summary.notices:
        warn(notice, ConvertWarning)
    return Model._converted(core, normal["flags"].get("--plugin", []), summary)


def path_or_bytes(model: OnnxSource) -> str | bytes:
    """The two forms in which the extension takes an ONNX model."""
    if isinstance(model, str | os.PathLike):
        return os.fspath(model)
    if isinstance(model, Bytes):
        return bytes(model)
    if hasattr(model, "SerializeToString"):
        return model.SerializeToString()
    raise TypeError(f"expected a path, bytes or an ONNX model, got {type(model).__name__}")


def is_same_file(first: FilePath, second: FilePath) -> bool:
    return os.path.exists(first) and os.path.exists(second) and os.path.samefile(first, second)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Points at the nearest line of the caller's own code."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(f"{__package__}."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)
