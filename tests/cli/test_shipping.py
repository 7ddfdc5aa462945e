"""The library and tools as they are shipped: small, self-contained, and usable once installed."""

import json
import os
import platform
import re
import shlex
import shutil
import subprocess

import numpy as np
import pytest
from invoking import ROOT, save_npy, small_cnn

from harness import assert_close, convert, rand, reference, save, tool
from nnplay_ctypes import build_folder

LIBRARY = build_folder() / "lib" / "libnnplay.so"
EXAMPLES = ["example-c", "example-cpp"]


def call(*words, **options):
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def check_example(program):
    model, ramp = small_cnn((1, 3, 4, 5)), np.arange(60, dtype=np.float32) / 60
    printed = np.float32(call(program, convert(model).path).split())
    assert_close(printed, reference(model, {"x": ramp.reshape(1, 3, 4, 5)})["y"].ravel())


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    call("cmake", "--install", build_folder(), "--prefix", folder)
    return folder


@pytest.fixture
def sources(tmp_path):
    """A copy of the examples, outside the checkout."""
    return shutil.copytree(ROOT / "examples", tmp_path / "examples")


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_gives_the_answer_or_an_error(name, tmp_path):
    check_example(tool(name))
    done = subprocess.run([tool(name), tmp_path / "absent.nnp"], capture_output=True, text=True)
    assert done.returncode == 1 and "absent.nnp" in done.stderr


def test_the_examples_build_through_find_package(prefix, sources):
    call("cmake", "-S", sources, "-B", sources / "b", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", sources / "b")
    for name in EXAMPLES:
        check_example(sources / "b" / name)


@pytest.mark.parametrize(
    "command", [("cc", "-std=c99", "-pedantic", "play.c"), ("c++", "-std=c++20", "play.cpp")]
)
def test_the_examples_build_through_pkg_config(command, prefix, sources):
    (package,) = prefix.rglob("nnplay.pc")
    flags = shlex.split(call("pkg-config", "--cflags", "--libs", package))
    rpath = f"-Wl,-rpath,{package.parents[1]}"
    call(
        *command,
        "-Wall",
        "-Wextra",
        "-Wno-missing-field-initializers",
        "-Werror",
        *flags,
        rpath,
        "-o",
        "play",
        cwd=sources,
    )
    check_example(sources / "play")


def test_the_installed_tools_work(prefix, tmp_path):
    call(prefix / "bin" / "nnplay", "convert", save(small_cnn()), "-o", tmp_path / "m.nnp")
    assert "median" in call(prefix / "bin" / "nnplay-bench", tmp_path / "m.nnp", "--seconds", 0)


def test_the_stripped_library_is_under_one_and_a_half_mebibytes(tmp_path):
    call("strip", "-o", tmp_path / "stripped.so", LIBRARY)
    assert (tmp_path / "stripped.so").stat().st_size < 1.5 * 2**20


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
def test_the_tools_run_on_a_cpu_without_avx(tmp_path):
    environment = {key: value for key, value in os.environ.items() if key != "NNPLAY_ISA"}

    def on_nehalem(name, *words):
        return call("qemu-x86_64", "-cpu", "Nehalem", tool(name), *words, env=environment)

    model, x, path = small_cnn((1, 3, 9, 9)), rand(1, 3, 9, 9), tmp_path / "m.nnp"
    on_nehalem("nnplay", "convert", save(model), "-o", path)
    assert path.read_bytes() == convert(model).path.read_bytes()
    on_nehalem(
        "nnplay", "run", path, "--input", save_npy(tmp_path / "x.npy", x), "--output-dir", tmp_path
    )
    assert_close(np.load(tmp_path / "output_0.npy"), reference(model, {"x": x})["y"])
    assert (
        json.loads(on_nehalem("nnplay-bench", path, "--seconds", 0, "--json"))["isa"] == "portable"
    )
