"""The APIs only grow. frozen/ lists what programs that are already written or compiled rely on.

An addition to the C API is entered by hand. No line there may change or go, but for the size of a
struct, whose new fields must begin at its old size or beyond. api_lists.py enters the others.
"""

import re
import shutil
import subprocess

import pytest
from api_lists import LISTS, cpp_api, python_api, record, web_api
from declarations import FROZEN, ROOT

import nnplay
from nnplay_ctypes import build_folder

HEADERS = ["nnplay.h", "layer.h"]
_PARAMETER_NAME = re.compile(r"(?<=[\w*]) \w+(?=[,)])")


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def frozen(name):
    return (FROZEN / name).read_text().splitlines()


def _spelling(declaration):
    return _PARAMETER_NAME.sub("", " ".join(declaration.split()))


def _printed_facts(text):
    """Pairs of a printf format and its arguments."""
    for name in re.findall(r"\b(NNP_\w+) =", text) + ["NNP_DIM_LOWEST"]:
        yield f"{name} = %lld", f"(long long){name}"
    for name, body in re.findall(r"struct (nnp_\w+) \{(.*?)\}", text, re.S):
        yield f"{name} has %zu bytes", f"sizeof({name})"
        for field in filter(None, map(_spelling, body.split(";"))):
            member = re.search(r"(\w+)(\)\(.*)?$", field)[1]
            yield f"{name} at %zu: {field}", f"offsetof({name}, {member})"


def facts(include, scratch):
    """The constants, layouts and signatures, as a C compiler for a 64-bit system sees them."""
    text = "".join((include / "nnplay" / name).read_text() for name in HEADERS)
    text = re.sub(r"/\*.*?\*/", "", text, flags=re.S)
    calls = "".join(f'printf("{form}\\n", {value});\n' for form, value in _printed_facts(text))
    source = scratch / "facts.c"
    source.write_text(f"#include <nnplay/layer.h>\n#include <stdio.h>\nint main() {{\n{calls}}}\n")
    output_of("cc", "-I", include, source, "-o", scratch / "facts")
    declared = re.findall(r"^(?:NNP_API |(?=typedef (?!struct)))([^;]*);", text, re.M)
    return output_of(scratch / "facts").splitlines() + [_spelling(each) for each in declared]


def test_the_library_exports_the_listed_symbols():
    symbols = output_of("nm", "--dynamic", "--defined-only", build_folder() / "lib/libnnplay.so")
    assert sorted(line.split()[-1] for line in symbols.splitlines()) == frozen("symbols.txt")


def test_constants_structs_and_signatures_are_as_listed(tmp_path):
    assert facts(ROOT / "include", tmp_path) == frozen("c_api.txt")


@pytest.mark.parametrize(
    ("header", "old", "new", "lost"),
    [
        ("nnplay.h", "NNP_CANCELLED = 8", "NNP_CANCELLED = 80", "NNP_CANCELLED = 8"),
        ("nnplay.h", "uint32_t threads;", "uint64_t threads;", "at 8: nnp_pool* pool"),
        ("nnplay.h", "create(uint32_t", "create(uint64_t", "nnp_pool_create"),
        ("layer.h", "const char* symbol;", "", "nnp_layer has 64 bytes"),
    ],
)
def test_a_change_is_found(tmp_path, header, old, new, lost):
    path = shutil.copytree(ROOT / "include", tmp_path / "include") / "nnplay" / header
    path.write_text(path.read_text().replace(old, new, 1))
    missing = set(frozen("c_api.txt")) - set(facts(tmp_path / "include", tmp_path))
    assert any(lost in line for line in missing)


@pytest.mark.parametrize("name", LISTS)
def test_the_other_apis_are_as_listed(name):
    now, listed = set(LISTS[name]()), set(frozen(name))
    assert not listed - now, "these are removed or changed:\n" + "\n".join(sorted(listed - now))
    assert not now - listed, "run tests/format/api_lists.py to enter what is new"


@pytest.mark.parametrize(
    ("api", "file", "old", "new", "lost"),
    [
        (cpp_api, "nnplay.hpp", "is_shared = false", "is_shared = true", "Pool: explicit Pool("),
        (cpp_api, "nnplay.hpp", "  void trim()", " private:\n  void trim()", "Player: void trim()"),
        (cpp_api, "converter.hpp", "  bool strip", "  int more;\n  bool strip", "bool strip"),
        (cpp_api, "formula.hpp", "  Text,", "  Text, More,", "Notation: value 1, Latex"),
        (cpp_api, "nnplay.hpp", "return code_;", "return {code_};", None),
        (cpp_api, "graph.hpp", "  size_t prune();", "  size_t prune();\n  void more();", None),
        (web_api, "nnplay.d.mts", "timeoutMs?", "timeoutMs", "RunOptions: timeoutMs?"),
        (web_api, "nnplay.d.mts", "  | URL\n", "", "type Source"),
        (web_api, "nnplay.d.mts", "  free(): void;", "  more(): void;\n  free(): void;", None),
    ],
)
def test_a_header_loses_a_line_only_if_a_caller_may_break(tmp_path, api, file, old, new, lost):
    for folder in ("include", "web"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (path,) = tmp_path.rglob(file)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))
    missing = "\n".join(set(api()) - set(api(tmp_path)))
    assert lost in missing if lost else not missing


@pytest.mark.parametrize(
    ("method", "is_compatible"),
    [
        (None, False),
        (lambda self, other: None, False),
        (lambda self, *, states: None, False),
        (lambda self, states, more: None, False),
        (lambda self, states, more=0: None, True),
    ],
)
def test_so_does_a_method_and_recording_does_not_hide_it(
    monkeypatch, tmp_path, method, is_compatible
):
    path = shutil.copyfile(FROZEN / "python_api.txt", tmp_path / "list.txt")
    monkeypatch.setattr(nnplay.Player, "restore_states", method)
    record(path, python_api())
    assert (set(path.read_text().splitlines()) == set(python_api())) == is_compatible
