"""Matches a caller's values to a model's inputs or states, and its outputs to their labels."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ._arrays import Array, onnx_type_name
from ._errors import InvalidInput

# With an output's name behind them, the keys of metadata under which a file carries labels.
_STRINGS, _MAP_KEYS = "nnplay.strings.", "nnplay.keys."


def in_order(
    values: Mapping[str, Any] | Iterable[Any], names: Sequence[str], what: str
) -> tuple[Any, ...]:
    """One value for each name, from values that are given by name or in that order."""
    if isinstance(values, Mapping):
        if set(values) != set(names):
            raise InvalidInput(f"{what}: expected values for {list(names)}, got {list(values)}")
        return tuple(values[name] for name in names)
    ordered = tuple(values)
    if len(ordered) != len(names):
        raise InvalidInput(
            f"{what}: expected a value for each of {list(names)}, got {len(ordered)}"
        )
    return ordered


class OutputLabels:
    """Turns outputs back into the strings and maps of the ONNX model. A file gives numbers."""

    def __init__(self, names: Sequence[str], metadata: Mapping[str, str]) -> None:
        def lists(prefix: str) -> dict[str, list[Any]]:
            return {n: json.loads(metadata[prefix + n]) for n in names if prefix + n in metadata}

        self._names = names
        self._strings = {name: np.array(each, object) for name, each in lists(_STRINGS).items()}
        self._keys = lists(_MAP_KEYS)
        self.are_used = bool(self._strings or self._keys)

    def applied(self, names: Sequence[str] | None, outputs: Sequence[Array]) -> list[Any]:
        """`names` are those of the outputs, if they are not all."""
        return list(map(self._applied, names or self._names, outputs))

    def _applied(self, name: str, output: Array) -> Any:
        if name in self._keys:
            keys = self._keys[name]
            return [dict(zip(keys, row)) for row in output.tolist()]  # noqa: B905 (slows each row)
        return np.asarray(self._strings[name][output], object) if name in self._strings else output

    def described(self, name: str, kind: Any, shape: list[Any]) -> tuple[str, list[Any]]:
        """A port's ONNX type and shape, from those of its numbers."""
        if name in self._keys:
            key = "string" if any(isinstance(each, str) for each in self._keys[name]) else "int64"
            return f"seq(map({key},tensor(float)))", []
        return "tensor(string)" if name in self._strings else onnx_type_name(kind), shape


def without_labels(metadata: Mapping[str, str]) -> dict[str, str]:
    return {k: v for k, v in metadata.items() if not k.startswith((_STRINGS, _MAP_KEYS))}
