"""Matches a caller's values to a model's inputs or states."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ._errors import InvalidInput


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
