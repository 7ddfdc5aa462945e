"""The project's measure of error, and the reference that it is taken against."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from binding import Array

# ONNX Runtime reports its use over the network unless this is set before it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


class Reference:
    """ONNX Runtime with its optimiser off, so that it computes the graph as written."""

    def __init__(self, model: Path | bytes) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self.session: Any = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        names = [output.name for output in self.session.get_outputs()]
        return dict(zip(names, self.session.run(None, dict(feeds)), strict=True))


def error(actual: Array, expected: Array, absolute: bool = False) -> float:
    """The largest difference over the largest expected magnitude (or over 1, if `absolute`).

    It is infinite if the types or shapes differ, if integers or booleans differ at all, or if a
    NaN or an infinity is not matched in place.
    """
    if actual.dtype != expected.dtype or actual.shape != expected.shape:
        return math.inf
    if expected.dtype.kind in "biu":
        return 0.0 if np.array_equal(actual, expected) else math.inf
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    finite = np.isfinite(actual) & np.isfinite(expected)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return math.inf
    difference = float(np.abs(actual[finite] - expected[finite]).max(initial=0))
    magnitude = 1.0 if absolute else float(np.abs(expected[finite]).max(initial=0))
    if magnitude == 0:
        return math.inf if difference else 0.0
    return difference / magnitude


def worst_error(
    actual: Mapping[str, Array], expected: Mapping[str, Array], absolute: bool = False
) -> float:
    """The largest error among the outputs, each judged on its own; infinite if the names differ."""
    if actual.keys() != expected.keys():
        return math.inf
    return max(error(actual[name], expected[name], absolute) for name in expected)
