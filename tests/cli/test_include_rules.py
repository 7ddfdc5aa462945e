"""The linter's rules on which folder may include which."""

import subprocess
import sys

import pytest
from invoking import ROOT


@pytest.mark.parametrize(
    "folder, header, allowed",
    [
        ("src", '"kernels/kernels.h"', True),
        ("src", "<sys/mman.h>", True),
        ("src", '"converter/ir/graph/graph.h"', False),
        ("src", "<fmt/core.h>", False),
        ("src", '"src/../cli/data/npy.h"', False),
        ("kernels", '"schema/panels.h"', True),
        ("kernels", '"schema/nnplay_generated.h"', False),
        ("cli", '"nnplay/nnplay.hpp"', True),
        ("cli", '"src/steps/step.h"', False),
        ("unheard_of", "<vector>", False),
    ],
)
def test_a_folder_includes_only_what_it_may_use(folder, header, allowed, tmp_path):
    (tmp_path / folder).mkdir()
    (tmp_path / folder / "a.cpp").write_text(f"#include {header}\n")
    command = [sys.executable, ROOT / "scripts" / "check_includes.py", f"{folder}/a.cpp"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, f"{folder}/a.cpp:" in done.stderr) == (int(not allowed), not allowed)
