"""Builds and runs a page's samples in C, C++, Rust and CMake."""

import re
import subprocess

import pytest
from pages import ROOT
from shell_samples import environment

from nnplay_ctypes import build_folder

_COMPILERS = {
    "c": ["cc", "-std=c99", "-pedantic-errors", "-Werror=implicit-function-declaration"],
    "cpp": ["c++", "-std=c++20", "-pedantic-errors"],
}
_HEADERS = {
    "c": ["nnplay/nnplay.h", "math.h", "stdio.h", "stdlib.h", "string.h"],
    "cpp": ["nnplay/nnplay.hpp", "cassert", "cstdio", "vector"],
}
_INCLUDE = re.compile(r"(?m)^#include .*$")


def _headers(language, code):
    """The converter's headers are slow to compile, so each is there only if the code needs it."""
    headers = list(_HEADERS[language])
    if language == "cpp" and re.search(r"nnplay::(convert|Convert)", code):
        headers.append("nnplay/converter.hpp")
    if language == "cpp" and "nnplay::Graph" in code:
        headers.append("nnplay/graph.hpp")
    return [f"#include <{header}>" for header in headers] + _INCLUDE.findall(code)


def _program(language, samples):
    """One program of a page's blocks, whose errors name the page's lines."""
    parts, calls = _headers(language, "\n".join(sample.whole for sample in samples)), []
    for sample in samples:
        given = sample.notes.get("given", "")
        body = _INCLUDE.sub("", f'{given}\n#line {sample.line + 1} "{sample.page}"\n{sample.code}')
        if "global" in sample.notes:
            parts.append(body)
        else:
            parts.append(f"static void sample_{sample.line}(void) {{\n{body}}}")
            calls.append(f"sample_{sample.line}();")
    return "\n".join([*parts, "int main(void) {", *calls, "}\n"])


class Programs:
    def __init__(self, folder):
        self.folder = folder
        self.samples = []

    def add(self, sample):
        known = sample.language in (*_COMPILERS, "rust", "cmake")
        assert known, f"{sample.place}: a sample in {sample.language} cannot be run"
        self.samples.append(sample)

    def run(self):
        fragments = {}
        for sample in self.samples:
            if sample.language == "cmake":
                self._build_project(sample)
            elif sample.language == "rust":
                (self.folder / "sample.rs").write_text(sample.whole)
                self._call(sample, "rustc", "--edition=2021", "sample.rs")
                self._run_program(sample)
            elif re.search(r"\bint main\(", sample.code):
                self._compile_and_run(sample, sample.whole)
            else:
                fragments.setdefault(sample.language, []).append(sample)
        for language, samples in fragments.items():
            self._compile_and_run(samples[0], _program(language, samples))

    def _call(self, sample, *command):
        done = subprocess.run(
            command, cwd=self.folder, env=environment(), capture_output=True, text=True
        )
        assert done.returncode == 0, f"{sample.place}: {command}\n{done.stdout}{done.stderr}"
        return done

    def _run_program(self, sample):
        errors = self._call(sample, "./sample").stderr
        assert not errors, f"{sample.place}: {errors}"

    def _compile_and_run(self, sample, source):
        name = f"sample.{sample.language}"
        (self.folder / name).write_text(source)
        words = [name, "-o", "sample", "-I."]
        # A header of the page's own, such as a generated one, comes with its source.
        for header in re.findall(r'#include "(.*)"', source):
            for path in self.folder.rglob(header):
                words += [f"-I{path.parent}", *path.parent.glob(f"{path.stem}.c")]
        if sample.language == "cpp":
            words += ["-lnnplay_converter", "-lfmt"]
        if "nnp_onednn_plugin" in source:
            if not (build_folder() / "lib" / "libnnplay_onednn.so").exists():
                pytest.skip("needs a build with oneDNN")
            words.append("-lnnplay_onednn")
        self._call(sample, *_COMPILERS[sample.language], *words, "-lnnplay", "-lm")
        self._run_program(sample)

    def _build_project(self, sample):
        """The project may name any of the examples' sources, and the page's own files."""
        for source in (ROOT / "examples").glob("*.c*"):
            (self.folder / source.name).write_bytes(source.read_bytes())
        opening = "cmake_minimum_required(VERSION 3.22)\nproject(sample C CXX)\n"
        (self.folder / "CMakeLists.txt").write_text(opening + sample.whole)
        prefix = self.folder / "prefix"
        self._call(sample, "cmake", "--install", build_folder(), "--prefix", prefix)
        self._call(sample, "cmake", "-Bproject", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
        self._call(sample, "cmake", "--build", "project")
