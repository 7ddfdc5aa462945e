"""The options of a conversion: their types, and their way to the extension."""

import difflib
import math
import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypedDict

import numpy as np

from ._errors import InvalidInput, file_errors
from ._model import FITS, PIXELS, UNBOUNDED, FilePath, absolute_paths
from ._ports import in_order

Size = int | tuple[int | None, int | None] | str | None
"""A size, or the least and the most: 128, (1, 512), (1, None), "1..512" or "1..". None is any."""
Backend = Literal["auto", "native", "onednn"]

# In the order of the enumerations in converter.hpp.
GOALS = ("speed", "size", "none")
WEIGHTS = ("f32", "f16", "bf16", "int8", "int4")
QUANTIZATIONS = (None, "int8", "dynamic")
BACKENDS = ("auto", "native", "onednn")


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
    pixels: Literal["rgb", "bgr", "rgba", "bgra", "gray"] | None
    model_order: Literal["rgb", "bgr"] | None
    fit: Literal["stretch", "crop", "letterbox"] | None
    border: float | Sequence[float] | None
    metadata: Mapping[str, str | bytes | os.PathLike[str]] | None
    states: Mapping[str, str] | None
    stream: bool
    optimize: Literal["speed", "size", "none"] | None
    weights: Literal["f32", "f16", "bf16", "int8", "int4"] | None
    quantize: Literal["int8", "dynamic"] | None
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
    """Checks the options, and gives each the one form that core/options.cpp reads."""
    given = given_options(options)
    _check_companions(given)

    def each(option: str, read: Callable[[str, Any], object]) -> dict[str, object]:
        entries = given.get(option, {})
        if not isinstance(entries, Mapping):
            raise TypeError(f"{option}: expected a dict by name, got {type(entries).__name__}")
        return {name: read(f"{option}[{name!r}]", value) for name, value in entries.items()}

    def choice(option: str, choices: Sequence[str | None]) -> int:
        return _choice(option, given.get(option, choices[0]), choices)

    image = {
        "mean": _channels("mean", given.get("mean", 0)),
        "std": _channels("std", given.get("std", 1)),
        "pixels": choice("pixels", PIXELS),
        "model_order": PIXELS.index("rgb") + choice("model_order", ("rgb", "bgr")),
        "fit": choice("fit", FITS),
        "border": _channels("border", given.get("border", 0)),
    }
    return {
        "shapes": each("shapes", _shape),
        "dims": each("dims", _size),
        "constants": each("constants", _constant),
        "outputs": _names(given.get("outputs", ())),
        "channels_last": list(each("layout", lambda what, value: _choice(what, value, ["nhwc"]))),
        "images": dict.fromkeys(_names(given.get("image", ())), image),
        "metadata": each("metadata", _metadata),
        "states": list(each("states", lambda _, output: output).items()),
        "stream": bool(given.get("stream")),
        "optimize": choice("optimize", GOALS),
        "weights": choice("weights", WEIGHTS),
        "quantize": choice("quantize", QUANTIZATIONS),
        "calibration": _samples(given.get("calibration")),
        "max_error": _amount(given, "max_error", float, least=0),
        "backend": choice("backend", BACKENDS),
        "place": each("place", lambda what, value: _choice(what, value, BACKENDS)),
        "plugins": absolute_paths(given.get("plugins", ())),
        "functions": _libraries(given.get("functions", ())),
        "strip": bool(given.get("strip")),
        "max_nodes": _amount(given, "max_nodes", int, least=1),
        "max_constant_bytes": _amount(given, "max_constant_bytes", int, least=1),
        "max_arena_bytes": _amount(given, "max_arena_bytes", int, least=1),
        "max_run_seconds": _amount(given, "max_run_seconds", float, least=1e-6),
        "progress": given.get("progress"),
    }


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


def _check_companions(given: Mapping[str, Any]) -> None:
    """Refuses an option that would do nothing without another."""
    needs = [(option, ["image"]) for option in ("mean", "std", "pixels", "model_order", "fit")]
    needs += [
        ("max_error", ["quantize", "weights"]),
        ("max_error", ["calibration"]),
        ("calibration", ["quantize", "weights"]),
    ]
    for option, companions in needs:
        if option in given and given.keys().isdisjoint(companions):
            raise ValueError(f"{option} needs {' or '.join(companions)}")
    if "border" in given and given.get("fit") != "letterbox":
        raise ValueError('border needs fit="letterbox"')
    if given.get("quantize") == "int8" and "calibration" not in given:
        raise ValueError('quantize="int8" needs calibration; quantize="dynamic" needs no samples')


def _choice(what: str, value: object, choices: Sequence[str | None]) -> int:
    if value not in choices:
        raise ValueError(f"{what}: expected {' or '.join(filter(None, choices))}, got {value!r}")
    return choices.index(value)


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


def _amount(given: Mapping[str, Any], option: str, kind: type[float], least: float) -> float | None:
    if (value := given.get(option)) is None:
        return None
    if not least <= value <= UNBOUNDED:
        raise ValueError(f"{option}: expected a finite number from {least} up, got {value!r}")
    return kind(value)


def _size(what: str, size: Any) -> tuple[int, int]:
    with suppress(TypeError, ValueError):
        if isinstance(size, str):
            first, dots, last = size.partition("..")
            ends = [int(first), int(last or UNBOUNDED)] if dots else [int(first)]
        else:
            ends = list(size) if np.ndim(size) else [size]
        least, most = ends * 2 if len(ends) == 1 else ends
        least = 0 if least is None else operator.index(least)
        most = UNBOUNDED if most is None else operator.index(most)
        if 0 <= least <= most <= UNBOUNDED:
            return least, most
    raise ValueError(
        f"{what}: expected a size, a pair of the least and most, or None for any, got {size!r}"
    )


def _shape(what: str, shape: Any) -> list[tuple[int, int]]:
    return [_size(what, size) for size in (shape.split("x") if isinstance(shape, str) else shape)]


def _channels(what: str, values: Any) -> list[float]:
    channels = [float(value) for value in np.ravel(values)]
    if len(channels) not in (1, 3) or not all(map(math.isfinite, channels)):
        raise ValueError(f"{what}: expected one number or three, as R, G, B, got {values!r}")
    if what == "std" and 0 in channels:
        raise ValueError("std: cannot divide by 0")
    return channels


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
