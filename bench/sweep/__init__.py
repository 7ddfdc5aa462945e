"""The cases of operators.py: each operator in common types, along each axis, small and large."""

from collections.abc import Iterator

from . import elementwise, indexing, layers, quantized, rarities, reductions, sequences
from .case import Op


def all_cases() -> Iterator[Op]:
    for family in (elementwise, reductions, indexing, layers, quantized, sequences, rarities):
        yield from family.cases()
