"""nnplay knows each version of each operator in the installed onnx package."""

import subprocess
import sys
from pathlib import Path

import pytest

from nnplay_ctypes import tool

SCRIPTS = Path(__file__).parents[2] / "scripts"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    return __import__("compare_schemas")


def test_nothing_differs():
    command = [sys.executable, SCRIPTS / "compare_schemas.py", tool("nnplay")]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert (finished.stdout + finished.stderr, finished.returncode) == ("", 0)


def test_a_version_that_changes_only_a_meaning_is_listed(script):
    rows = script.TABLE.read_text().splitlines()
    table = "\n".join(row for row in rows if not row.startswith('{"Gemm", 29,'))
    (difference,) = script.table_differences(table)
    assert difference.startswith("Gemm at opset 29") and "+ A has rank at least 1" in difference


def test_a_row_that_onnx_lacks_is_listed(script):
    table = script.TABLE.read_text() + '{"Abs", 99, "T ", {0x2}, 1, 1, ""},'
    assert list(script.table_differences(table)) == [
        "Abs at opset 99 is in the table, and not so in onnx"
    ]


def test_a_missing_opset_or_operator_is_listed(script):
    catalogue = {
        "oldest_opset": 1,
        "newest_opset": 27,
        "operators": [{"domain": "", "name": "Abs"}],
    }
    found = list(script.catalogue_differences(catalogue))
    assert found[0].startswith("nnplay knows opsets 1 to 27")
    assert "Acos is not converted" in found and "Abs is not converted" not in found
