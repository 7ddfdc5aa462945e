"""The seeds of random operators."""

import operator

_default: int | None = None


def set_seed(seed: int | None) -> None:
    """Makes random operators repeatable in the players and sessions that are made from now on.

    Their own `seed` goes before it, and a node's own before both. None takes it back.
    """
    global _default
    _default = None if seed is None else resolve_seed(seed)


def resolve_seed(seed: int | None) -> int | None:
    """The 64 bits that a new player gets, or None for a seed from the system."""
    return _default if seed is None else operator.index(seed) % 2**64
