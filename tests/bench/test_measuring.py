"""The measure of error and the stopwatch, on which every other figure rests."""

import math
import time

import numpy as np
import pytest

import stopwatch
from accuracy import error, worst_error

NAN, INF = math.nan, math.inf


@pytest.mark.parametrize(
    ("actual", "expected", "result"),
    [
        ([1.0, -3.0], [1.5, -4.0], 0.25),
        ([NAN, INF, 1.0], [NAN, INF, 2.0], 0.5),
        ([NAN, 1.0], [1.0, 1.0], INF),
        ([1.0, 1.0], [NAN, 1.0], INF),
        ([-INF], [INF], INF),
        ([1e-9], [0.0], INF),
        ([0.0], [0.0], 0),
        ([], [], 0),
        ([[1.0]], [1.0], INF),
        ([1], [1.0], INF),
        ([2**60 + 1], [2**60], INF),
    ],
)
def test_error_is_the_largest_difference_over_the_largest_magnitude(actual, expected, result):
    assert error(np.array(actual), np.array(expected)) == result


def test_a_large_output_does_not_hide_the_error_of_a_small_one():
    expected = {"boxes": np.array([1000.0]), "scores": np.array([0.5])}
    assert worst_error(expected | {"scores": np.array([0.25])}, expected) == 0.5
    assert worst_error({"boxes": expected["boxes"]}, expected) == INF


def test_contestants_take_turns_and_their_best_round_counts():
    turns = []

    def contestant(name, seconds_by_round):
        def loop(count):
            if turns[-1:] != [name]:
                turns.append(name)
            time.sleep(0.005)
            return count * seconds_by_round[turns.count(name) - 1]

        return loop

    loops = {"a": contestant("a", [3, 1, 2]), "b": contestant("b", [5, 6, 4])}
    latencies = stopwatch.race(loops, seconds=0, threaded=False)
    assert turns == ["a", "b"] * 3
    assert latencies == {"a": stopwatch.Latency(1, 2, 3), "b": stopwatch.Latency(4, 5, 3)}
