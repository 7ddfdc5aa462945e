"""The options of a conversion: their types, and their way to the extension."""

import difflib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict

import numpy as np

from ._errors import InvalidInput, file_errors
from ._model import FilePath, absolute_paths
from ._ports import in_order
from ._wording import flag_of

Size = int | tuple[int | None, int | None] | str | None
"""A size, or the least and the most: 128, (1, 512), (1, None), "1..512" or "1..". None is any."""
Backend = Literal["auto", "native", "onednn"]


class ConvertOptions(TypedDict, total=False):
    """The flags of `nnplay convert`, as keywords. None is the same as leaving one out."""

    shapes: Mapping[str, Sequence[Size] | str] | None
    dims: Mapping[str, Size] | None
    constants: Mapping[str, Any] | None
    outputs: Iterable[str] | None
    layout: Mapping[str, Literal["nhwc"]] | None
    image: str | Iterable[str] | None
    mean: float | Sequence[float] | None
    std: float | Sequence[float] | None
    pixels: Literal["rgb", "bgr", "rgba", "bgra", "gray", "nv12", "i420"] | None
    yuv_matrix: Literal["bt601", "bt709", "bt2020"] | None
    yuv_range: Literal["limited", "full"] | None
    model_order: Literal["rgb", "bgr"] | None
    fit: Literal["stretch", "crop", "letterbox"] | None
    border: float | Sequence[float] | None
    metadata: Mapping[str, str | bytes | os.PathLike[str]] | None
    states: Mapping[str, str] | None
    stream: bool
    decoder: bool
    ragged: bool
    optimize: Literal["speed", "size", "none"] | None
    precision: Literal["float32", "fast"] | None
    weights: str | None
    quantize: str | None
    calibration: FilePath | Iterable[Any] | None
    max_error: float | None
    backend: Backend | None
    place: Mapping[str, Backend] | None
    plugins: FilePath | Iterable[FilePath] | None
    functions: FilePath | Iterable[FilePath] | None
    strip: bool
    max_nodes: int | None
    max_constant_bytes: int | None
    max_arena_bytes: int | None
    max_run_seconds: float | None
    progress: Callable[[str, float], object] | None


def normalise(options: ConvertOptions) -> dict[str, Any]:
    """Gives the options the form that core/options.cpp reads.

    Most become the text of their flags, which the converter parses and validates as the tool's.
    """
    given = given_options(options)

    def each(option: str, read: Callable[[str, Any], object]) -> dict[str, object]:
        entries = _by_name(option, given.pop(option, {}))
        return {name: read(f"{option}[{name!r}]", value) for name, value in entries}

    objects = {
        "constants": each("constants", _constant),
        "metadata": each("metadata", _metadata),
        "states": each("states", lambda _, output: output),
        "outputs": _names(given.pop("outputs", ())),
        "progress": given.pop("progress", None),
        "calibration": _samples(given.get("calibration")),
    }
    flags = {flag_of(option): _flag_values(option, value) for option, value in given.items()}
    return objects | {"flags": {flag: values for flag, values in flags.items() if values}}


def given_options(options: ConvertOptions) -> dict[str, Any]:
    """Those that are not None. Refuses an unknown one."""
    _check_keywords(options)
    return {key: value for key, value in options.items() if value is not None}


def _check_keywords(keywords: Iterable[str]) -> None:
    known = list(ConvertOptions.__annotations__)
    for keyword in keywords:
        if keyword not in known:
            close = [name for name in known if name.startswith(keyword)]
            close = close or difflib.get_close_matches(keyword, known, n=1)
            hint = f"did you mean {close[0]}?" if close else f"there are {', '.join(known)}"
            raise TypeError(f"there is no option {keyword}; {hint}")


def _flag_values(option: str, value: Any) -> list[str]:
    """What follows the option's flag, each time that it is given."""
    match option:
        case "shapes":
            return [f"{name}={_shape(shape)}" for name, shape in _by_name(option, value)]
        case "dims":
            return [f"{name}={_size(size)}" for name, size in _by_name(option, value)]
        case "layout" | "place":
            return [f"{name}={choice}" for name, choice in _by_name(option, value)]
        case "image":
            return _names(value)
        case "mean" | "std" | "border":
            return [",".join(str(float(channel)) for channel in np.ravel(value)) or "[]"]
        case "plugins":
            return absolute_paths(value)
        case "functions":
            return _libraries(value)
        case "stream" | "decoder" | "ragged" | "strip":
            return [""] if value else []
        case "calibration":
            return [""]  # Only that it is given: the samples go as objects.
        case "max_nodes" | "max_constant_bytes" | "max_arena_bytes" if isinstance(value, float):
            return [f"{np.floor(value):.0f}"]  # as in 0.3 * 2**30
    return [str(value)]


def _by_name(option: str, entries: object) -> Iterable[tuple[str, Any]]:
    if not isinstance(entries, Mapping):
        raise TypeError(f"{option}: expected a dict by name, got {type(entries).__name__}")
    return entries.items()


def _names(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _libraries(paths: Any) -> list[str]:
    try:
        return absolute_paths(paths)
    except TypeError:
        raise TypeError(
            "functions: expected a path or a list of them; "
            "Graph.add_function_library takes a library that is in memory"
        ) from None


def _size(size: Any) -> str:
    if isinstance(size, str):
        return size
    ends = (None, None) if size is None else size if np.ndim(size) else [size]
    least, *most = ("" if end is None else str(end) for end in ends)
    return "..".join([least or "0", *most])


def _shape(shape: Any) -> str:
    return shape if isinstance(shape, str) else "x".join(map(_size, shape))


def _constant(_: str, value: Any) -> Any:
    if not isinstance(value, str | os.PathLike):
        return value
    with file_errors("read", value):
        return np.load(value)


def _metadata(what: str, value: Any) -> str:
    if isinstance(value, os.PathLike):
        with file_errors("read", value):
            value = Path(value).read_bytes()
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if not isinstance(value, str):
        raise TypeError(f"{what}: expected str, bytes or a Path, got {type(value).__name__}")
    return value


def _samples(source: Any) -> str | Callable[[int, list[str]], tuple[Any, ...] | None] | None:
    """A folder, or what gives a sample's inputs by its number and their names."""
    if source is None:
        return None
    if isinstance(source, str | os.PathLike):
        with file_errors("read", source), os.scandir(os.fspath(source)):
            return os.fspath(source)
    # The converter goes through them several times.
    samples = source if isinstance(source, Sequence) else list(source)
    if len(samples) == 0:
        raise ValueError("calibration: there are no samples")

    def sample(index: int, names: list[str]) -> tuple[Any, ...] | None:
        if index >= len(samples):
            return None
        given = samples[index]
        inputs = in_order(
            given if isinstance(given, Mapping | tuple) or len(names) > 1 else (given,),
            names,
            f"calibration[{index}]",
        )
        for name, value in zip(names, inputs, strict=True):
            if isinstance(value, np.ndarray) and not np.isfinite(value).all():
                raise InvalidInput(f'calibration[{index}]: "{name}" holds a NaN or an infinity')
        return inputs

    return sample
