"""The linter's rules on which folder may include which, and on how large one may grow."""

import subprocess
import sys

import pytest
from invoking import ROOT


def check(folder, files):
    """Writes the files, given by name and text, and returns the faults that are found in them."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    command = [sys.executable, ROOT / "scripts" / "check_includes.py", *files]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == int(bool(done.stderr))
    return done.stderr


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
        ("cli", '"converter/user_input/npy.h"', True),
        ("cli", '"converter/convert.h"', False),
        ("python", '"cli/console/text.h"', False),
        ("unheard_of", "<vector>", False),
        ("src/unheard_of", "<vector>", False),
    ],
)
def test_a_folder_includes_only_what_it_may_use(folder, header, allowed, tmp_path):
    faults = check(tmp_path, {f"{folder}/a.cpp": f"#include {header}\n"})
    assert faults == "" if allowed else faults.startswith(f"{folder}/a.cpp:")


@pytest.mark.parametrize(
    "upper, lower",
    [
        ("converter/backend/lower", "converter/ir/builder"),
        ("converter/import", "converter/import/state"),
        ("converter", "converter/quantize"),
        ("src/run", "src/onednn"),
        ("src/steps/conv", "src/steps/product"),
        ("cli/options", "cli/model"),
    ],
)
def test_a_layer_includes_those_below_it_and_not_those_above(upper, lower, tmp_path):
    files = {
        f"{upper}/a.h": f'#include "{lower}/b.h"\n#include "{upper}/c.h"\n',
        f"{lower}/b.h": f'#pragma once\n#include "{upper}/a.h"\n',
    }
    assert (
        check(tmp_path, files) == f"{lower}/b.h:2: {upper}/a.h is not in a layer below {lower}/\n"
    )


@pytest.mark.parametrize("header", ["converter/import/expand_model.h", "converter/unheard_of/a.h"])
def test_a_layer_includes_neither_its_peers_nor_a_folder_without_a_place(header, tmp_path):
    faults = check(tmp_path, {"converter/passes/a.cpp": f'#include "{header}"\n'})
    assert "is not in a layer below" in faults


def modules(folder, count):
    return {f"{folder}/m{i}.{suffix}": "" for i in range(count) for suffix in ("h", "cpp")}


def test_a_folder_has_at_most_twenty_modules_unless_it_is_a_list(tmp_path):
    assert check(tmp_path, modules("src/run", 20) | modules("converter/passes", 21)) == ""
    assert check(tmp_path, modules("src/run", 21)).startswith("src/run/ has 21 modules")
