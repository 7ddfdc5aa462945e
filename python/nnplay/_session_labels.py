"""Turns an output's numbers back into the strings or the maps of the ONNX model."""

from typing import Any

import numpy as np

from ._arrays import Array


class Strings:
    """The numbers are positions in a list."""

    def __init__(self, strings: list[str]) -> None:
        self._strings = np.array(strings, object)

    def applied(self, positions: Array) -> Array:
        return np.asarray(self._strings[positions], object)

    def described(self, shape: list[Any]) -> tuple[str, list[Any]]:
        return "tensor(string)", shape


class Maps:
    """The numbers are a matrix, with a column for each key."""

    def __init__(self, keys: list[Any], columns: list[int]) -> None:
        self._keys = keys
        self._columns = None if columns == list(range(len(keys))) else columns

    def applied(self, scores: Array) -> list[dict[Any, float]]:
        keys, rows = self._keys, scores[:, self._columns] if self._columns else scores
        return [dict(zip(keys, row)) for row in rows.tolist()]  # noqa: B905 (slows each row)

    def described(self, shape: list[Any]) -> tuple[str, list[Any]]:
        key = "string" if any(isinstance(each, str) for each in self._keys) else "int64"
        return f"seq(map({key},tensor(float)))", []


def labels_of(labels: list[Any], columns: list[int] | None) -> Strings | Maps:
    return Strings(labels) if columns is None else Maps(labels, columns)
