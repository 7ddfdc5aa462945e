"""The Windows libraries as built: what they export and need, and how the kernels are kept apart."""

import os
import re
import subprocess
from pathlib import Path

import pytest

BUILD = os.environ.get("NNPLAY_WINDOWS_BUILD")
pytestmark = pytest.mark.skipif(not BUILD, reason="scripts/test-windows runs these")

HEADERS = Path(__file__).parents[2] / "include/nnplay"
every_set = pytest.mark.parametrize("isa", ["avx2", "avx512"])


def listing(tool, option, file):
    command = [f"x86_64-w64-mingw32-{tool}", option, Path(BUILD, file)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def exports(file):
    return set(re.findall(r"^\t\[ *\d+\] (\w+)$", listing("objdump", "-p", file), re.MULTILINE))


def test_the_dll_exports_the_c_api_and_nothing_else():
    text = "".join(header.read_text() for header in HEADERS.glob("*.h"))
    declared = set(re.findall(r"^NNP_API [^(]*?(\w+)\(", text, re.MULTILINE))
    assert "nnp_player_run" in declared
    assert exports("bin/libnnplay.dll") == declared


def test_a_program_inherits_no_export_from_the_static_library():
    assert " T nnp_player_run\n" in listing("nm", "--extern-only", "bin/test-player.exe")
    assert exports("bin/test-player.exe") == set()


def test_the_dll_needs_only_what_comes_with_windows():
    needed = re.findall(r"DLL Name: (\S+)", listing("objdump", "-p", "bin/libnnplay.dll"))
    assert {name.lower() for name in needed} == {"kernel32.dll", "msvcrt.dll"}


@every_set
def test_a_kernel_set_is_reached_only_through_its_tables(isa):
    sealed, table = f"kernels/{isa}.obj", f"nnp_kernels_{isa}"
    symbols = [line.split()[-2:] for line in listing("nm", "-p", sealed).splitlines()]
    defined = {name for kind, name in symbols if kind != "U"}
    assert {n for kind, n in symbols if kind.isupper() and kind != "U"} - {f"{table}_dot"} == {
        table
    }
    assert not defined & {name for kind, name in symbols if kind == "U"}
    assert not re.search(r"LINK_ONCE|\.ctors", listing("objdump", "--section-headers", sealed))


@every_set
def test_no_wide_move_relies_on_an_aligned_stack(isa):
    code = listing("objdump", "--disassemble", f"kernels/{isa}.obj")
    assert re.search(r"\tvmovups .*%[yz]mm", code)
    assert not re.search(r"\tvmov(ap[sd]|dqa\d*) (?=.*\().*%[yz]mm", code)
