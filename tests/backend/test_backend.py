"""ONNX's backend suite: each case is right or clearly refused, and few are refused."""

import copy
import dataclasses
import re

import numpy as np
import onnx
import pytest
from backend_cases import DISPUTES, REFUSALS, cases

import harness
import nnplay
from nnplay_ctypes import NnplayError, Refused

SELECTED, OTHERS = cases()

# What the suite calls the inputs that decide a rank or an axis. Data and weights are never frozen.
FREEZABLE = {"axes", "axis"}

# Their stored answers hold 1.9e-7 of rounding noise where the true value is 0, and the suite allows
# 1e-7, so the exact answer fails. They count against the 1%, and are checked against NumPy instead.
NOISY = {"test_dft_inverse", "test_dft_inverse_opset19"}

# bfloat16, random numbers, and a Dropout that drops nothing. The other unselected are refused.
PLAYED_THOUGH_UNSELECTED = re.compile(
    r"test_(attention_.*_bf16|cast(like)?_(BFLOAT16_to_FLOAT|FLOAT_to_BFLOAT16)(_expanded)?$"
    r"|.*_bfloat16|bernoulli|training_dropout_zero_ratio)"
)


def convert(case, folder):
    """The converted model, and the inputs that had to be frozen because a refusal said so."""
    flags, frozen = [], []
    while True:
        try:
            return harness.convert(case.path, *flags), frozen
        except Refused as refused:
            asked = re.search(r"depends on (.*)--const", str(refused))
            names = re.findall(r'"([^"]+)"', asked[1]) if asked else []
            if not names or not set(names) <= FREEZABLE - set(frozen):
                raise
        feeds = case.feeds()
        for name in names:
            assert feeds[name].dtype.kind == "i" and feeds[name].ndim <= 1
            np.save(folder / f"{name}.npy", feeds[name])
            flags += ["--const", f"{name}={folder / name}.npy"]
            frozen.append(name)


def assert_right(case, converted, expected=None):
    """Compares as the suite's own runner does, on every kernel set."""
    feeds, expected = case.feeds(), expected or case.expected()
    for isa in harness.kernel_sets():
        assert_matches(case, converted.run(feeds, isa=isa), expected, isa)


def assert_matches(case, outputs, expected, player):
    assert list(outputs) == list(expected)
    for name, actual in outputs.items():
        wanted, context = expected[name], f"output {name!r} on {player}"
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape), context
        rtol = case.rtol
        if wanted.dtype.name == "bfloat16":
            actual, wanted, rtol = np.float32(actual), np.float32(wanted), max(rtol, 2**-6)
        np.testing.assert_allclose(actual, wanted, rtol, case.atol, err_msg=context)


@pytest.mark.parametrize("case", SELECTED, ids=lambda case: case.name)
def test_selected(case, tmp_path, record_property):
    if case.name in REFUSALS:
        assert REFUSALS[case.name]["says"] in harness.refusal(case.path)
        record_property("backend", "refused")
        return
    try:
        converted, frozen = convert(case, tmp_path)
    except Refused as refused:
        pytest.fail(f"refused, and not listed in refused.toml: {refused}", pytrace=False)
    if case.name in DISPUTES:
        assert_right(case, converted, harness.reference(case.path, case.feeds()))
        with pytest.raises(AssertionError):
            assert_right(case, converted)
        record_property("backend", "disputed")
        return
    if case.name in NOISY:
        x = case.feeds()["x"].astype(np.float64)
        y = np.fft.ifft(x[..., 0] + 1j * x[..., 1], axis=1)
        actual = converted.run({"x": x.astype(np.float32)})["y"]
        harness.assert_close(actual, np.stack([y.real, y.imag], -1).astype(np.float32), 1e-6)
        record_property("backend", "noisy")
        return
    assert_right(case, converted)
    # A session needs no input frozen.
    session = nnplay.InferenceSession(case.path)
    names = [port.name for port in session.get_outputs()]
    outputs = dict(zip(names, session.run(None, case.feeds()), strict=True))
    assert_matches(case, outputs, case.expected(), "a session")
    record_property("backend", "frozen" if frozen else "passed")


@pytest.mark.parametrize("case", OTHERS, ids=lambda case: case.name)
def test_unselected(case, tmp_path):
    if not PLAYED_THOUGH_UNSELECTED.match(case.name):
        with pytest.raises((Refused, NnplayError)) as refused:
            convert(case, tmp_path)[0].run(case.feeds())
        # A clear refusal says where the obstacle is, and is not a fault of nnplay's own.
        assert re.search(r"\b(node|input|output|tensor|domain)\b", str(refused.value))
        assert "internal" not in str(refused.value)
        return
    converted = convert(case, tmp_path)[0]
    if "random" in converted.kinds:
        outputs, expected = converted.run(case.feeds()), case.expected()
        for name, wanted in expected.items():
            assert (outputs[name].dtype, outputs[name].shape) == (wanted.dtype, wanted.shape)
    else:
        assert_right(case, converted)


def test_attributes_may_be_given_at_their_defaults(tmp_path):
    """One case for each operator and set of inputs and attributes, with the rest spelt out."""
    forms = {}
    for case in SELECTED:
        first, *rest = case.model.graph.node
        if not rest and case.name not in REFUSALS:
            given = frozenset(each.name for each in first.attribute)
            forms[first.op_type, tuple(map(bool, first.input)), len(first.output), given] = case
    spelt_out = 0
    for (*_, given), case in forms.items():
        model = copy.deepcopy(case.model)
        node = model.graph.node[0]
        opset = next(each.version for each in model.opset_import if each.domain == node.domain)
        attributes = onnx.defs.get_schema(node.op_type, opset, node.domain).attributes
        defaults = [each.default_value for name, each in attributes.items() if name not in given]
        node.attribute.extend(each for each in defaults if each.name)
        if len(node.attribute) > len(given):
            convert(dataclasses.replace(case, model=model), tmp_path)
            spelt_out += 1
    assert spelt_out == 260


def test_the_selection_is_the_one_that_the_docs_count():
    assert len(SELECTED) == 1966


def test_at_least_99_percent_pass():
    assert REFUSALS.keys() | DISPUTES.keys() <= {case.name for case in SELECTED}
    assert all(refusal["reason"] and refusal["says"] for refusal in REFUSALS.values())
    assert len(REFUSALS) + len(DISPUTES) + len(NOISY) <= 0.01 * len(SELECTED)
