"""A large output is written once, straight into the array that the caller gets."""

import numpy as np
import pytest

import nnplay
from harness import build, node, rand

SHAPE = (300, 1000)


def session():
    """Its first output is also read by the step that makes the second."""
    nodes = [node("Neg", "x", "y"), node("Mul", "y x", "z"), node("Identity", "y", "again")]
    return nnplay.InferenceSession(build(nodes, {"x": ["n", SHAPE[1]]}, "y z again"))


def test_results_stay_as_they_are_through_later_runs():
    opened, inputs = session(), [rand(rows, SHAPE[1]) for rows in (300, 300, 1, 400, 300)]
    results = [opened.run(None, {"x": x}) for x in inputs]
    for x, (y, z, again) in zip(inputs, results, strict=True):
        assert np.array_equal(y, -x) and np.array_equal(z, -x * x) and np.array_equal(again, -x)
        assert not np.shares_memory(y, again)


def test_a_result_can_be_fed_back_and_its_views_outlive_it():
    opened, x = session(), rand(*SHAPE)
    (y,) = opened.run(["y"], {"x": x})
    row = y[7]
    for _ in range(4):
        (y,) = opened.run(["y"], {"x": y})
    assert np.array_equal(y, -x) and np.array_equal(row, -x[7])


@pytest.mark.parametrize("in_place", [False, True])
def test_a_bound_array_gets_the_output_even_if_it_is_the_input(in_place):
    opened, x = session(), rand(*SHAPE)
    expected, z = -x * x, x if in_place else np.empty_like(x)
    binding = opened.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_ortvalue_output("z", nnplay.OrtValue.ortvalue_from_numpy(z))
    opened.run_with_iobinding(binding)
    assert np.array_equal(z, expected)


def test_outputs_that_are_bound_to_one_array_spoil_no_other():
    nodes = [node("Sin", "x", "p"), node("Cos", "x", "q"), node("Sub", "p q", "y")]
    opened, x = nnplay.InferenceSession(build(nodes, {"x": list(SHAPE)}, "p q y")), rand(*SHAPE)
    binding, unread, y = opened.io_binding(), np.empty_like(x), np.empty_like(x)
    binding.bind_cpu_input("x", x)
    for name, array in {"p": unread, "q": unread, "y": y}.items():
        binding.bind_ortvalue_output(name, nnplay.OrtValue.ortvalue_from_numpy(array))
    opened.run_with_iobinding(binding)
    assert np.allclose(y, np.sin(x) - np.cos(x), atol=1e-6)
