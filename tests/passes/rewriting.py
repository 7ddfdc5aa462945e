"""Checks a small graph, given as text, and says which passes rewrote it."""

import re

import pytest

from harness import check, parse, rand


def graph(inputs, body, **constants):
    """The outputs are y and, if there is one, z. A tuple stands for a random constant's shape."""
    outputs = ", ".join(name for name in "yz" if re.search(rf"\b{name}(, \w+)* =", body))
    used = {
        name: rand(*value) if isinstance(value, tuple) else value
        for name, value in constants.items()
        if re.search(rf"\b{name}\b", body)
    }
    return parse(f"g ({inputs}) => ({outputs}) {{ {body} }}", **used)


def converted(inputs, body, **constants):
    return check(graph(inputs, body, **constants))


def fired(result, name):
    return result.summary["rewrites"][name]


def cases(names, **rows):
    """Parametrises a test with named rows."""
    return pytest.mark.parametrize(names, rows.values(), ids=rows)
