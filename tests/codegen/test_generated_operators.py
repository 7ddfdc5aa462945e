"""ONNX's backend suite as generated C: each case is right, or refused with a remedy."""

import re

import numpy as np
import pytest
from generated import build, shape_flags

from backend.backend_cases import playable_cases
from harness import assert_close
from nnplay_ctypes import Refused

SELECTED = playable_cases()
# The default run takes every so many.
SHARE = 40


def built_with_frozen_sizes(case, folder):
    """The network and its inputs. If sizes or axes come from inputs, the small ones are frozen."""
    feeds = case.feeds()
    how = {"options": ["-O0"]}
    try:
        return build(case.path, folder, *shape_flags(feeds), **how), feeds
    except Refused as refused:
        if "--const" not in str(refused):
            raise
    flags = []
    for index, (name, x) in enumerate(list(feeds.items())):
        if x.ndim <= 1:
            np.save(folder / f"{index}.npy", feeds.pop(name))
            flags += ["--const", f"{name}={folder / str(index)}.npy"]
    return build(case.path, folder, *shape_flags(feeds), *flags, **how), feeds


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, id=case.name, marks=[pytest.mark.slow] if index % SHARE else [])
        for index, case in enumerate(SELECTED)
    ],
)
def test_a_case_is_right_or_refused(case, tmp_path):
    try:
        network, feeds = built_with_frozen_sizes(case, tmp_path)
    except Refused as refused:
        assert re.search(r"\b(node|input|output)\b", str(refused)) and "internal" not in str(
            refused
        )
        pytest.skip(str(refused))
    assert_close(network.run(feeds), case.expected(), case.rtol)
