"""Runs clang-tidy on source files as a build compiles them: scripts/tidy.py BUILD FILE...

A file that is compiled with its folder is checked with its folder, which is as much quicker.
"""

import functools
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# The build's flags are GCC's, of which Clang does not know all.
TIDY = ("clang-tidy-19", "--quiet", "--extra-arg=-Wno-unknown-warning-option")
GCC_ONLY = re.compile(
    r"\S*-mtune-ctrl=\S+|-fno-keep-inline-dllexport|-fno-align-jumps|--param=\S+|-fvect-\S+"
)


def sources_of(unit: Path) -> list[Path]:
    if unit.parent.name != "Unity":
        return [unit]
    return [Path(path).resolve() for path in re.findall(r'#include "(.*)"', unit.read_text())]


@functools.cache
def emscripten_flags(folder: str) -> str:
    return subprocess.check_output([f"{folder}/em++", "--cflags"], text=True).strip()


def for_clang(command: dict[str, str]) -> dict[str, str]:
    """Spells out what Emscripten's driver would add, and drops its precompiled header."""
    driver, found, flags = command["command"].partition("/em++ ")
    if not found:
        return command
    flags = re.sub(r"-Winvalid-pch.*cmake_pch.hxx |-s[A-Z_]+=\S+", "", flags)
    # Without threads, one check suspects every static variable in a header.
    return command | {"command": f"clang++ {emscripten_flags(driver)} {flags} -pthread"}


def tidy(unit: Path, database: str) -> bool:
    run = subprocess.run([*TIDY, "-p", database, unit], capture_output=True, text=True)
    print(run.stdout, re.sub(r"\d+ warnings? generated\.\n", "", run.stderr), sep="", end="")
    return run.returncode == 0


def main() -> int:
    build, *files = (Path(argument).resolve() for argument in sys.argv[1:])
    # One command a unit, though the shared kernels are compiled once for each instruction set.
    commands = {
        Path(command["file"]): command
        for command in json.loads((build / "compile_commands.json").read_text())
    }
    unit_of = {source: unit for unit in commands for source in sources_of(unit)}
    # For a file that this build leaves out, clang-tidy borrows a neighbour's flags.
    units = {unit_of.get(file, file) for file in files}
    longest_first = sorted(units, key=lambda unit: -sum(s.stat().st_size for s in sources_of(unit)))

    with tempfile.TemporaryDirectory() as database:
        listing = GCC_ONLY.sub("", json.dumps(list(map(for_clang, commands.values()))))
        Path(database, "compile_commands.json").write_text(listing)
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            passed = list(pool.map(lambda unit: tidy(unit, database), longest_first))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
