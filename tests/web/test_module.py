"""nnplay.mjs as a program under Node sees it. module_checks.mjs has the assertions."""

import re
import shutil
import subprocess
from pathlib import Path

import onnx
import pytest
from golden_files import path_of
from web_build import BUILD, needs_build, serving

from harness import convert, parse

pytestmark = needs_build

HERE = Path(__file__).parent
CHECKS = re.findall(r'^  async "(.*)"\(', (HERE / "module_checks.mjs").read_text(), re.M)

# Each file's graph and flags.
MODELS = {
    "scale": ("g (float[n,2] x) => (float[n,2] y) { y = Add(x, x) }", "--meta", "größe=zwölf"),
    "outer": ("g (float[n,1] a, float[k,m] b) => (float[n,m] y) { y = Mul(a, b) }",),
    "longs": ("g (int64[n] x) => (int64[n] y) { y = Neg(x) }",),
    "sum": ("g (float[2] x, float[2] s) => (float[2] y, float[2] t) { t = Add(x, s)  y = Neg(t) }",
            "--state", "s=t"),
    "noise": ("g (float[8] x) => (float[8] y) { y = RandomUniformLike(x) }",),
    "picture": ("g (float[1,3,h,w] x) => (float[1,3,h,w] y) { y = Neg(x) }",
                "--image", "x", "--pixels", "rgba"),
    "loop": ("""g (int64 trips, float[1] x) => (float[1] y) { y = Loop(trips, , x) <body =
                b (int64 i, bool go, float[1] v) => (bool on, float[1] w) {
                    on = Identity(go)  w = Cos(v) }> }""",),
}  # fmt: skip


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The module and some models, as a user would deploy them."""
    folder = tmp_path_factory.mktemp("web")
    for file in (*BUILD.glob("nnplay.*"), *HERE.glob("*.m[jt]s"), path_of("users_layers")):
        shutil.copy(file, folder)
    for name, (text, *flags) in MODELS.items():
        shutil.copy(convert(parse(text), *flags).path, folder / f"{name}.nnp")
    onnx.save(parse(MODELS["scale"][0]), folder / "scale.onnx")
    return folder


@pytest.mark.parametrize("name", CHECKS)
def test_under_node(name, folder):
    with serving(folder) as url:
        subprocess.run(
            ["node", "module_checks.mjs", name, url], cwd=folder, check=True, timeout=120
        )


def test_the_download_is_at_most_a_mebibyte():
    assert (BUILD / "nnplay.wasm").stat().st_size <= 2**20


def test_a_program_in_typescript_compiles_and_runs(folder):
    shutil.copy(folder / "scale.nnp", folder / "model.nnp")
    options = ["--strict", "--target", "es2022", "--module", "node16", "--skipDefaultLibCheck"]
    subprocess.run(["tsc", *options, "typed.mts"], cwd=folder, check=True)
    subprocess.run(["node", "typed.mjs"], cwd=folder, check=True)
