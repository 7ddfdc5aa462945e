"""The cases of operators.py: each operator in common types, along each axis, small and large."""

from collections.abc import Iterator

from . import classical, elementwise, indexing, layers, quantized, rarities, reductions, sequences
from .case import Op


def all_cases() -> Iterator[Op]:
    families = (elementwise, reductions, indexing, layers, quantized, sequences, rarities)
    for family in (*families, classical):
        yield from family.cases()
