"""Checks that each folder includes only what it may use. Takes paths from the project's root."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

PUBLIC = ("nnplay/",)
PLAYER_API = ("nnplay/nnplay.h", "nnplay/layer.h")
# What the kernels share with the file format. None of it needs FlatBuffers.
LAYOUTS = (
    "schema/panels.h",
    "schema/narrow_panels.h",
    "schema/integer_panels.h",
    "schema/winograd.h",
    "schema/map_op.h",
    "schema/element_type.h",
)
# Generated C spells each element-wise function, and cuts long sums, as the kernels do.
SPELT = ("kernels/portable/formulas.h", "kernels/sequence.h", "kernels/pool_parts.h")
# Python reads a folder of samples as the command line does.
CALIBRATION_FOLDERS = ("cli/options/calibration.h", "cli/console/text.h")
FLATBUFFERS = ("flatbuffers/",)

# Beside its own headers and the system's, a folder may include those that begin like this.
MAY_USE: dict[str, tuple[str, ...]] = {
    "include": PUBLIC,
    "schema": (*PLAYER_API, *FLATBUFFERS),
    "kernels": (*LAYOUTS, "xsimd/"),
    "src": (*PLAYER_API, *FLATBUFFERS, "schema/", "kernels/"),
    "converter": (*PUBLIC, *FLATBUFFERS, "schema/", "fmt/", "nlohmann/", "protozero/", *SPELT),
    "cli": (*PUBLIC, "CLI/", "fmt/", "nlohmann/", "libexif/"),
    "python": (*PUBLIC, *CALIBRATION_FOLDERS, "nanobind/", "numpy/"),
    "examples": PUBLIC,
    "bench": (*PUBLIC, *LAYOUTS, "kernels/", "tests/kernels/", "benchmark/"),
}
UNRESTRICTED = {"tests"}

INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)')
SYSTEM = re.compile(r"(sys/|linux/)?[^/]+")


def is_allowed(folder: str, header: str, angled: bool) -> bool:
    if ".." in Path(header).parts:
        return False
    if angled and SYSTEM.fullmatch(header):
        return True
    return header.startswith((f"{folder}/", *MAY_USE[folder]))


def faults(path: Path) -> Iterator[str]:
    folder = path.parts[0]
    if folder in UNRESTRICTED:
        return
    if folder not in MAY_USE:
        yield f"{path}: {folder}/ has no rule in {Path(__file__).name}"
        return
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        match = INCLUDE.match(line)
        if match and not is_allowed(folder, match[2], angled=match[1] == "<"):
            yield f"{path}:{number}: {folder}/ may not include {match[2]}"


def main() -> int:
    found = [fault for name in sys.argv[1:] for fault in faults(Path(name))]
    for fault in found:
        print(fault, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
