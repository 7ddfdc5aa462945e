"""How the oneDNN plug-in is found: beside the shared library, or registered by a static program."""

import json
import os
import platform
import shutil
import subprocess

import numpy as np
import pytest
from invoking import save_npy, small_cnn

from harness import assert_close, check, parse, preferring_libraries_in, rand, reference, save, tool
from nnplay_ctypes import build_folder

LIB = build_folder() / "lib"
PLUGIN = "libnnplay_onednn.so"
SHAPE = (1, 3, 9, 9)
MODEL = small_cnn(SHAPE)

pytestmark = pytest.mark.skipif(
    not (LIB / PLUGIN).exists() or platform.machine() != "x86_64",
    reason="needs a build with oneDNN, on x86",
)


def call(*words, **options):
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def converted(folder, backend):
    path = folder / f"{backend}.nnp"
    call(tool("nnplay"), "convert", save(MODEL), "-o", path, "--backend", backend)
    return path


@pytest.mark.parametrize("backend", ["native", "onednn"])
def test_onednn_is_loaded_only_for_a_file_that_places_a_step_on_it(backend, tmp_path):
    path, environment = converted(tmp_path, backend), {**os.environ, "LD_DEBUG": "files"}
    log = call(tool("nnplay-bench"), path, "--seconds", 0, env=environment).stderr
    assert "libnnplay.so" in log
    assert (PLUGIN in log) == ("libdnnl" in log) == (backend == "onednn")


@pytest.mark.parametrize("plugin", ["present", "absent", "damaged", "of another version"])
def test_a_file_plays_whatever_lies_beside_the_library(plugin, tmp_path):
    lib = tmp_path / "lib"
    lib.mkdir()
    shutil.copy(LIB / "libnnplay.so.1", lib)
    if plugin == "present":
        shutil.copy(LIB / PLUGIN, lib)
    elif plugin == "damaged":
        (lib / PLUGIN).write_text("not a library")
    elif plugin == "of another version":
        source = "const void* nnp_onednn_plugin(void) { static int version = -1; return &version; }"
        call("cc", "-shared", "-fPIC", "-xc", "-", "-o", lib / PLUGIN, input=source)

    def nnplay(*words):
        environment = preferring_libraries_in("lib")
        return call(tool("nnplay"), *words, cwd=tmp_path, env=environment)

    path, x = converted(tmp_path, "onednn"), rand(*SHAPE)
    done = nnplay("run", path, "--input", save_npy(tmp_path / "x.npy", x), "--output-dir", tmp_path)
    assert done.stderr == ""
    assert_close(np.load(tmp_path / "output_0.npy"), reference(MODEL, {"x": x})["y"])
    steps = json.loads(nnplay("inspect", path, "--json").stdout)["steps"]
    runs_on = {step["runs_on"] for step in steps if step["backend"] == "onednn"}
    assert runs_on == {"onednn" if plugin == "present" else "native"}
    assert ("onednn (runs native)" in nnplay("inspect", path).stdout) == (plugin != "present")


def test_one_player_follows_changing_shapes():
    model = parse(
        """g (float[n, 20, h, w] x) => (float[n, 24, ?, 700] y) {
            c = Conv <pads = [1, 1, 1, 1]> (x, k)
            p = MaxPool <kernel_shape = [2, 1], strides = [2, 1]> (c)
            m = ReduceMean <keepdims = 1> (p, last)
            t = Tile (m, times)
            y = MatMul (t, b)
        }""",
        opset=18,
        k=rand(24, 20, 3, 3),
        last=[3],
        times=[1, 1, 1, 300],
        b=rand(300, 700),
    )
    shapes = [(1, 20, 2, 1), (2, 20, 40, 37), (5, 20, 4, 4), (1, 20, 2, 1)]
    check(model, *({"x": rand(*shape)} for shape in shapes), flags=("--backend", "onednn"))


STATIC_PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(static C)
find_package(nnplay REQUIRED)
add_executable(play play.c)
target_link_libraries(play nnplay::nnplay_static nnplay::nnplay_onednn_static)
"""

STATIC_PROGRAM = """
#include <nnplay/nnplay.h>
#include <stdio.h>

int main(int count, char** words) {
  static const float x[3 * 9 * 9];
  const int64_t shape[] = {1, 3, 9, 9};
  const nnp_tensor tensor = {sizeof tensor, NNP_FLOAT32, x, sizeof x, 4, shape, NULL};
  const nnp_tensor* inputs[] = {&tensor};
  nnp_model* model;
  nnp_player* player;
  if (count > 2 && nnp_register_onednn(nnp_onednn_plugin())) return 1;
  if (nnp_model_load(words[1], NULL, &model) || nnp_player_create(model, NULL, &player)) return 1;
  if (nnp_player_run(player, inputs, 1, NULL)) return 1;
  for (uint32_t i = 0; i < nnp_model_step_count(model); ++i) {
    puts(nnp_player_step_profile(player, i)->backend);
  }
}
"""


def test_a_static_program_has_onednn_once_it_registers_it(tmp_path):
    prefix, build = tmp_path / "prefix", tmp_path / "build"
    call("cmake", "--install", build_folder(), "--prefix", prefix)
    (library,) = prefix.rglob("libnnplay.so")
    assert library.with_name(PLUGIN).exists()
    (tmp_path / "CMakeLists.txt").write_text(STATIC_PROJECT)
    (tmp_path / "play.c").write_text(STATIC_PROGRAM)
    call("cmake", "-S", tmp_path, "-B", build, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", build)
    assert "libnnplay" not in call("objdump", "--private-headers", build / "play").stdout
    path = converted(tmp_path, "onednn")
    assert "onednn" not in call(build / "play", path).stdout
    assert "onednn" in call(build / "play", path, "register").stdout
