"""What every Python test starts from."""

import os
import sys
from collections import Counter

import pytest

import harness
from nnplay_ctypes import build_folder

# `import nnplay` gives the package that the build has staged, here and in the tests' children.
_STAGE = str(build_folder() / "python")
sys.path.insert(0, _STAGE)
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [_STAGE, os.environ.get("PYTHONPATH")]))


@pytest.fixture(autouse=True)
def _same_random_values_in_any_order():
    harness.reseed()


def pytest_terminal_summary(terminalreporter):
    """Counts the outcomes of ONNX's backend suite, from the reports, which xdist passes on."""
    counts = Counter(
        dict(report.user_properties).get("backend", "failed")
        for outcome in ("passed", "failed")
        for report in terminalreporter.stats.get(outcome, [])
        if "test_backend.py::test_selected[" in report.nodeid
    )
    if counts:
        terminalreporter.write_line(
            f"ONNX backend suite, {counts.total()} cases: {counts['passed']} passed, "
            f"{counts['frozen']} passed with an input frozen, {counts['refused']} refused, "
            f"{counts['noisy']} right but off a noisy stored answer, "
            f"{counts['disputed']} as ONNX Runtime against the suite, {counts['failed']} failed"
        )
