"""The package as users install it."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from specimens import mlp

from harness import assert_close, rand, reference, save
from nnplay_ctypes import build_folder

ROOT = Path(__file__).resolve().parents[2]
SYSTEM_LIBRARY = re.compile(r"(libc|libm|libdl|libpthread|libstdc\+\+|libgcc_s|libz)\.so")
USE = """if True:
    import sys, numpy, nnplay
    assert nnplay.__file__.startswith(sys.prefix)
    nnplay.convert(sys.argv[1], "python.nnp")
    numpy.save("python.npy", nnplay.Player("python.nnp").run(numpy.load("x.npy"))[0])
"""


def call(*words, **options):
    """Knows nothing of the checkout or its build."""
    own = ("PYTHONPATH", "LD_LIBRARY_PATH", "NNPLAY_BUILD", "VIRTUAL_ENV")
    variables = {key: value for key, value in os.environ.items() if key not in own}
    variables |= options.pop("env", {})
    command = list(map(str, words))
    done = subprocess.run(command, capture_output=True, text=True, env=variables, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def check_self_contained(package):
    (extension,) = package.glob("_core*.so")
    for binary in (extension, package / "bin/nnplay", package / "bin/nnplay-bench"):
        libraries = re.findall(r"(\S+) => (\S+)", call("ldd", binary))
        outside = [name for name, path in libraries if not path.startswith(str(package))]
        assert len(outside) < len(libraries)
        assert [name for name in outside if not SYSTEM_LIBRARY.match(name)] == []


def check_installation(venv, folder):
    model, x = mlp(), rand(3, 16)
    np.save(folder / "x.npy", x)
    call(venv / "bin/python", "-c", USE, save(model), cwd=folder)
    call(venv / "bin/nnplay", "convert", save(model), "-o", "tool.nnp", cwd=folder)
    call(
        venv / "bin/nnplay", "run", "tool.nnp", "--input", "x.npy", "--output-dir", ".", cwd=folder
    )
    assert "median" in call(venv / "bin/nnplay-bench", "tool.nnp", "--seconds", 0, cwd=folder)
    for result in ("python.npy", "output_0.npy"):
        assert_close(np.load(folder / result), reference(model, {"x": x})["y"])
    (package,) = venv.glob("lib/*/site-packages/nnplay")
    check_self_contained(package)


@pytest.fixture
def repository(tmp_path):
    """The checkout's files as they are now, committed elsewhere."""
    copy = tmp_path / "source"
    listed = call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    git = ("git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "All"]):
        call(*git, *words)
    return copy


@pytest.fixture
def venv(tmp_path):
    call(sys.executable, "-m", "venv", tmp_path / "venv")
    return tmp_path / "venv"


def pip(venv, *words):
    # With the same relative paths in each run, ccache spares the later ones most of their work.
    cached = {"SKBUILD_BUILD_DIR": "build", "TMPDIR": venv.parent, "CCACHE_BASEDIR": venv.parent}
    call(venv / "bin/pip", *words, cwd=venv.parent, env=cached)


def test_the_built_files_of_a_wheel_need_only_what_every_system_has(tmp_path):
    call("cmake", "--install", build_folder(), "--component", "wheel", "--prefix", tmp_path)
    assert {"nnplay", "nnplay-bench"} == {path.name for path in tmp_path.glob("nnplay/bin/*")}
    check_self_contained(tmp_path / "nnplay")


def test_a_plain_install_leaves_the_package_out(tmp_path):
    call("cmake", "--install", build_folder(), "--prefix", tmp_path)
    assert (tmp_path / "bin/nnplay").exists() and not (tmp_path / "nnplay").exists()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("micromamba"), reason="scripts/build-wheel needs micromamba")
def test_a_wheel_is_small_and_works_beside_onnx_and_onnx_runtime(repository, venv, tmp_path):
    call(repository / "scripts/build-wheel", "{}.{}".format(*sys.version_info))
    (built,) = repository.glob("build-wheel/dist/nnplay-*-manylinux_2_28_*.whl")
    wheel = built.rename(tmp_path / built.name)
    shutil.rmtree(repository)
    print(f"{wheel.name}: {wheel.stat().st_size:,} bytes")
    assert wheel.stat().st_size < 8_000_000
    with zipfile.ZipFile(wheel) as archive:
        wanted = {"nnplay/py.typed", "nnplay/_core.pyi", "nnplay/include/nnplay/layer.h"}
        assert wanted <= set(archive.namelist())
    pip(venv, "install", "--no-compile", wheel)
    check_installation(venv, tmp_path)

    pins = ROOT / "tests/requirements.txt"
    pip(venv, "install", "--no-compile", "--constraint", pins, "onnx", "onnxruntime")
    for modules in ("nnplay, onnx, onnxruntime", "onnxruntime, onnx, nnplay"):
        script = f"""if True:
            import sys, {modules}, numpy
            model, feeds = onnx.load(sys.argv[1]), dict(x=numpy.load("x.npy"))
            onnx.checker.check_model(model)
            ours, theirs = (runtime.InferenceSession(model.SerializeToString()).run(None, feeds)[0]
                            for runtime in (nnplay, onnxruntime))
            numpy.testing.assert_allclose(ours, theirs, atol=1e-4)
        """
        call(venv / "bin/python", "-c", script, save(mlp()), cwd=tmp_path)


@pytest.mark.slow
def test_pip_installs_it_from_git(repository, venv, tmp_path):
    pip(venv, "install", "--no-compile", f"git+{repository.as_uri()}")
    shutil.rmtree(repository)
    check_installation(venv, tmp_path)
