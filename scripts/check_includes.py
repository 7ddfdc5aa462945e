"""Checks that each folder includes only what it may use, and is small enough to take in.

Takes the paths of C, C++ and Python files, from the project's root.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

PUBLIC = ("nnplay/",)
PLAYER_API = ("nnplay/nnplay.h", "nnplay/layer.h")
# What the kernels share with the file format. None of it needs FlatBuffers.
LAYOUTS = (
    "schema/panels.h",
    "schema/pairing.h",
    "schema/words.h",
    "schema/q_blocks.h",
    "schema/narrow_panels.h",
    "schema/integer_panels.h",
    "schema/winograd.h",
    "schema/map_op.h",
    "schema/element_type.h",
)
# Generated C spells each element-wise function and splits each long sum as the kernels do, and
# float16 has one decoder.
ARITHMETIC = (
    "kernels/portable/formulas.h",
    "kernels/pool_parts.h",
    "kernels/sequence.h",
    "kernels/portable/conversions.h",
)
# The tools and Python read options and users' files alike.
USER_INPUT = "converter/user_input/"
# Python's InferenceSession and ONNX Runtime's C API are doors to one session.
SESSION = "converter/session/"
FLATBUFFERS = ("flatbuffers/",)
CONVERTER_LIBRARIES = ("fmt/", "nlohmann/", "protozero/", "libexif/")

# Beside its own headers and the system's, a folder may include those that begin like this.
MAY_USE: dict[str, tuple[str, ...]] = {
    "include": PUBLIC,
    "schema": (*PLAYER_API, *FLATBUFFERS),
    "kernels": (*LAYOUTS, "xsimd/"),
    "src": (*PLAYER_API, *FLATBUFFERS, "schema/", "kernels/"),
    "converter": (*PUBLIC, *FLATBUFFERS, *ARITHMETIC, "schema/", *CONVERTER_LIBRARIES),
    "cli": (*PUBLIC, USER_INPUT, "CLI/", "fmt/", "nlohmann/"),
    "python": (*PUBLIC, USER_INPUT, SESSION, "nanobind/", "numpy/"),
    "ort_api": (*PUBLIC, SESSION, "fmt/"),
    "web": PLAYER_API,
    "examples": PUBLIC,
    "bench": (*PUBLIC, *LAYOUTS, "kernels/", "tests/kernels/", "benchmark/"),
}
UNRESTRICTED = {"tests"}

# The layers inside a folder, from the top down; "." is the folder itself. A subfolder may include
# only those in later rows, so no two can include each other, directly or round a cycle.
LAYERS = {
    "converter": """
        user_input session authoring inspect/formula inspect/outline inspect/verify codegen/steps
        codegen
        .
        quantize
        backend
        backend/rules
        backend/lower backend/plan backend/emit passes import
        import/decoder
        passes/rewriting import/boundary import/ml import/ops
        import/expansion import/state
        import/onnx ir/builder ir/program
        ir/graph
        base""",
    "src": """
        .
        run
        load onednn
        steps/winograd
        steps/conv steps/elementwise steps/index steps/reduce steps/sequence steps/signal
        steps/product
        steps platform/posix platform/windows platform/emscripten
        platform
        base""",
    "cli": """
        .
        commands
        diagram
        options
        model
        data
        console""",
}
DEPTHS = {
    Path(top, name): depth
    for top, rows in LAYERS.items()
    for depth, row in enumerate(rows.splitlines())
    for name in row.split()
}

# A module is a source file and its header, or either alone.
MOST_MODULES = 20
# These are lists of like things, which nobody needs to read as a whole.
LISTS = {"converter/import/ops", "converter/passes"}

INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)')
SYSTEM = re.compile(r"(sys/|linux/)?[^/]+")


def is_allowed(folder: str, header: str, angled: bool) -> bool:
    if ".." in Path(header).parts:
        return False
    if angled and SYSTEM.fullmatch(header):
        return True
    return header.startswith((f"{folder}/", *MAY_USE[folder]))


def is_below(header: Path, path: Path) -> bool:
    """Whether the layers let `path` include `header`. They say nothing of other top folders."""
    if path.parent not in DEPTHS or header.parts[0] != path.parts[0]:
        return True
    return header.parent == path.parent or DEPTHS.get(header.parent, -1) > DEPTHS[path.parent]


def include_faults(path: Path) -> Iterator[str]:
    folder = path.parts[0]
    if folder not in MAY_USE or (folder in LAYERS and path.parent not in DEPTHS):
        yield f"{path}: {path.parent}/ has no rule in {Path(__file__).name}"
        return
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        if not (match := INCLUDE.match(line)):
            continue
        if not is_allowed(folder, match[2], angled=match[1] == "<"):
            yield f"{path}:{number}: {folder}/ may not include {match[2]}"
        elif not is_below(Path(match[2]), path):
            yield f"{path}:{number}: {match[2]} is not in a layer below {path.parent}/"


def size_faults(paths: list[Path]) -> Iterator[str]:
    modules = {path.with_suffix("") for path in paths}
    for folder, count in sorted(Counter(module.parent.as_posix() for module in modules).items()):
        if count > MOST_MODULES and folder not in LISTS:
            yield f"{folder}/ has {count} modules, and the limit is {MOST_MODULES}; split it"


def main() -> int:
    paths = [path for path in map(Path, sys.argv[1:]) if path.parts[0] not in UNRESTRICTED]
    in_c = [path for path in paths if not path.suffix.startswith(".py")]
    found = [*(fault for path in in_c for fault in include_faults(path)), *size_faults(paths)]
    for fault in found:
        print(fault, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
