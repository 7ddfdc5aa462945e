"""The exporters' spelling of atan2 means atan2, also where it divides 0 by 0."""

import itertools

import numpy as np
import pytest
from rewriting import cases, fired

from harness import Player, check, convert, kernel_sets, parse

SPELLING = """
    slope = Div(im, re)  a = Atan(slope)
    up = Greater(im, zero)  more = Add(a, pi)  less = Sub(a, pi)  turned = Where(up, more, less)
    left = Less(re, zero)  y = Where(left, turned, a)
"""
NUMBERS = [0.0, -0.0, 1.0, -1.0, 0.3, -2.5, 1e-30, -1e-30, 1e30, -1e30, np.inf, -np.inf, np.nan]
TYPE_NAMES = {np.float32: "float", np.float64: "double", np.float16: "float16"}


def model_of(body, dtype=np.float32, shapes=("n", "n"), **changed):
    name = TYPE_NAMES[dtype]
    constants = {"zero": dtype(0), "pi": dtype(np.pi)} | changed
    inputs = f"{name}[{shapes[0]}] im, {name}[{shapes[1]}] re"
    return parse(f"g ({inputs}) => (y) {{ {body} }}", **constants)


def every_pair(dtype=np.float32, numbers=NUMBERS):
    with np.errstate(over="ignore"):
        im, re = np.array(list(itertools.product(numbers, repeat=2))).astype(dtype).T
    return {"im": im, "re": re}


def atan2_of(feed):
    return np.arctan2(feed["im"].astype(np.float64), feed["re"].astype(np.float64))


def assert_gives(model, feed, expected, tolerance=1e-6):
    """Element by element, with the signs of zeros."""
    for level, isa in itertools.product(("speed", "none"), kernel_sets()):
        y = Player(convert(model, "--optimize", level).model, isa=isa).run(feed)["y"]
        np.testing.assert_allclose(y, expected, rtol=tolerance, atol=1e-37)
        numbers = ~np.isnan(expected)
        assert np.array_equal(np.signbit(y[numbers]), np.signbit(expected[numbers]))


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-15), (np.float16, 2e-3)]
)
def test_zeros_infinities_and_both_axes_get_their_angles(dtype, tolerance):
    feed = every_pair(dtype)
    assert_gives(model_of(SPELLING, dtype), feed, atan2_of(feed), tolerance)


def test_denormals_are_not_zeros():
    feed = every_pair(numbers=[0.0, -0.0, 1e-40, -3e-40, -1.0])
    assert_gives(model_of(SPELLING), feed, atan2_of(feed))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_the_dynamo_exporter_still_turns_a_given_nan_into_zero(dtype):
    body = SPELLING.replace("y =", "r =") + "bad = IsNaN(r)  y = Where(bad, zero, r)"
    feed = every_pair(dtype)
    assert_gives(model_of(body, dtype), feed, np.nan_to_num(atan2_of(feed)), 2e-3)


def test_a_float16_model_may_compute_the_arctangent_in_float32():
    wide = "wide = Cast<to = 1>(slope)  angle = Atan(wide)  a = Cast<to = 10>(angle)"
    feed = every_pair(np.float16)
    model = model_of(SPELLING.replace("a = Atan(slope)", wide), np.float16)
    assert_gives(model, feed, atan2_of(feed), 2e-3)


def test_the_operands_may_broadcast_and_pi_may_come_first():
    feed = {"im": np.float32(NUMBERS)[:, None], "re": np.float32(NUMBERS)}
    model = model_of(SPELLING.replace("Add(a, pi)", "Add(pi, a)"), shapes=("m, 1", "n"))
    assert_gives(model, feed, atan2_of(feed))


def test_it_is_found_in_a_branch():
    model = parse(
        f"""g (float[n] im, float[n] re, bool wanted) => (float[n] y) {{
            y = If(wanted) <
                then_branch = t () => (float[n] angle) {{ {SPELLING.replace("y =", "angle =")} }},
                else_branch = e () => (float[n] same) {{ same = Identity(im) }}>
        }}""",
        zero=0.0,
        pi=np.pi,
    )
    feed = every_pair() | {"wanted": np.array(True)}
    assert_gives(model, feed, atan2_of(feed))


def test_off_the_axes_it_agrees_with_the_spelling():
    assert fired(check(model_of(SPELLING)), "recognise_atan2") == 1


@cases(
    "old, new",
    another_turn=("Sub(a, pi)", "Sub(a, other)"),
    not_pi=("pi)", "other)"),
    reversed_difference=("Sub(a, pi)", "Sub(pi, a)"),
    reversed_quotient=("Div(im, re)", "Div(re, im)"),
    swapped_turns=("Where(up, more, less)", "Where(up, less, more)"),
    another_threshold=("Less(re, zero)", "Less(re, other)"),
    right_half=("Less(re, zero)", "Greater(re, zero)"),
    sign_of_the_slope=("Greater(im, zero)", "Greater(slope, zero)"),
    another_function=("Atan", "Tanh"),
    another_angle=("Where(left, turned, a)", "Where(left, turned, slope)"),
)
def test_a_near_miss_keeps_its_own_meaning(old, new):
    model = model_of(SPELLING.replace(old, new), other=3.14)
    feed = every_pair(numbers=[0.0, 1.0, -1.0, 4.0])
    assert fired(check(model, feed), "recognise_atan2") == 0
