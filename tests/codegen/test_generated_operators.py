"""ONNX's backend suite as generated C: each case is right, but for those in refused.toml."""

import numpy as np
import pytest
from generated import build, generate, shape_flags

from backend.backend_cases import REFUSALS, playable_cases
from harness import assert_close
from nnplay_ctypes import Refused

# The default run takes every so many.
SHARE = 40
# Here small inputs are frozen, so a case that lacks only that is not refused.
REFUSED = {name: each["says"] for name, each in REFUSALS.items() if each["says"] != "--const"}
SELECTED = [case for case in playable_cases() if case.name not in REFUSED]


def with_frozen_sizes(make, case, folder, **how):
    """What `make` gives, and the inputs. If they decide sizes or axes, small ones are frozen."""
    feeds = case.feeds()
    try:
        return make(case.path, folder, *shape_flags(feeds), **how), feeds
    except Refused as refused:
        if "--const" not in str(refused):
            raise
    flags = []
    for index, (name, x) in enumerate(list(feeds.items())):
        if x.ndim <= 1:
            np.save(folder / f"{index}.npy", feeds.pop(name))
            flags += ["--const", f"{name}={folder / str(index)}.npy"]
    return make(case.path, folder, *shape_flags(feeds), *flags, **how), feeds


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, id=case.name, marks=[pytest.mark.slow] if index % SHARE else [])
        for index, case in enumerate(SELECTED)
    ],
)
def test_a_case_is_right(case, tmp_path):
    network, feeds = with_frozen_sizes(build, case, tmp_path, options=["-O0"])
    assert_close(network.run(feeds), case.expected(), case.rtol)


def test_every_operator_is_generated(tmp_path):
    """The default run compiles only a share of the cases, which lacks most operators."""
    one_each = {
        case.model.graph.node[0].op_type: case
        for case in SELECTED
        if len(case.model.graph.node) == 1
    }
    assert len(one_each) == 193
    for case in one_each.values():
        with_frozen_sizes(generate, case, tmp_path)


@pytest.mark.parametrize(
    "case", [case for case in playable_cases() if case.name in REFUSED], ids=lambda case: case.name
)
def test_a_listed_case_is_refused(case, tmp_path):
    with pytest.raises(Refused, match=REFUSED[case.name]):
        generate(case.path, tmp_path, *shape_flags(case.feeds()))
