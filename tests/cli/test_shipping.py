"""The library and tools as they are shipped: small, self-contained, and fit for any CPU."""

import json
import os
import platform
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from invoking import ROOT, save_npy, small_cnn
from programs import call, check_example

from harness import assert_close, convert, kernel_sets, rand, reference, save, tool
from nnplay_ctypes import build_folder

LIBRARY = build_folder() / "lib" / "libnnplay.so"
EXAMPLES = ["example-c", "example-cpp"]


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_gives_the_answer_or_an_error(name, tmp_path):
    check_example(tool(name))
    done = subprocess.run([tool(name), tmp_path / "absent.nnp"], capture_output=True, text=True)
    assert done.returncode == 1 and "absent.nnp" in done.stderr


def test_the_stripped_library_is_under_one_and_three_quarter_mebibytes(tmp_path):
    call("strip", "-o", tmp_path / "stripped.so", LIBRARY)
    assert (tmp_path / "stripped.so").stat().st_size < 1.75 * 2**20


def test_the_library_needs_only_the_c_and_cpp_runtimes():
    needed = re.findall(r"NEEDED\s+(\S+)", call("objdump", "--private-headers", LIBRARY))
    runtime = re.compile(r"(libc|libm|libpthread|libstdc\+\+|libgcc_s|ld-linux[\w-]*)\.so")
    assert needed and [name for name in needed if not runtime.match(name)] == []


def test_the_library_exports_its_header_and_nothing_else():
    header = (ROOT / "include" / "nnplay" / "nnplay.h").read_text()
    declared = set(re.findall(r"^NNP_API [^(]*\b(nnp_\w+)\(", header, re.MULTILINE))
    symbols = call("nm", "--dynamic", "--defined-only", LIBRARY).splitlines()
    # Type A is the name of a symbol version.
    exported = {name.split("@")[0] for _, kind, name in map(str.split, symbols) if kind != "A"}
    assert declared and exported == declared


@pytest.mark.skipif(platform.machine() != "x86_64", reason="emulates an older x86 CPU")
@pytest.mark.parametrize("cpu, isa", [("Nehalem", "portable"), ("Haswell", "avx2")])
def test_the_tools_run_on_an_older_cpu(tmp_path, cpu, isa):
    environment = {key: value for key, value in os.environ.items() if key != "NNPLAY_ISA"}

    def emulated(name, *words):
        return call("qemu-x86_64", "-cpu", cpu, tool(name), *words, env=environment)

    model, x, path = small_cnn((1, 3, 9, 9)), rand(1, 3, 9, 9), tmp_path / "m.nnp"
    emulated("nnplay", "convert", save(model), "-o", path)
    assert path.read_bytes() == convert(model).path.read_bytes()
    emulated(
        "nnplay", "run", path, "--input", save_npy(tmp_path / "x.npy", x), "--output-dir", tmp_path
    )
    assert_close(np.load(tmp_path / "output_0.npy"), reference(model, {"x": x})["y"])
    assert json.loads(emulated("nnplay-bench", path, "--seconds", 0, "--json"))["isa"] == isa


def test_a_kernel_set_is_reached_only_through_its_tables():
    """Shared inline functions or initialisers would run its instructions on any CPU."""
    sets = list((build_folder() / "kernels").glob("*.o"))
    assert sets
    for sealed in sets:
        symbols = call("nm", "--extern-only", "--defined-only", sealed).splitlines()
        table = f"nnp_kernels_{sealed.stem}"
        assert {line.split()[-1] for line in symbols} - {f"{table}_dot"} == {table}
        assert not re.search(r"\.init_array|\.ctors", call("objdump", "--section-headers", sealed))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="reads an x86 CPU's flags")
def test_the_kernel_sets_on_offer_are_those_that_linux_reports():
    flags = set(re.findall(r"flags\s*:(.*)", Path("/proc/cpuinfo").read_text())[0].split())
    avx2 = {"avx2", "fma", "f16c"}
    avx512 = avx2 | {f"avx512{part}" for part in ("f", "cd", "bw", "dq", "vl")}
    needs = {"portable": set(), "avx2": avx2, "avx512": avx512}
    assert kernel_sets() == [name for name in needs if needs[name] <= flags]
