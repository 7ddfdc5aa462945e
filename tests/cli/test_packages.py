"""Every way to get nnplay into another project, each used from outside the checkout."""

import re
import shlex
import shutil

import pytest
from invoking import ROOT, small_cnn
from programs import call, check_example

from harness import save
from nnplay_ctypes import build_folder

needs_dpkg = pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="needs dpkg-dev")


def pack(generator, folder):
    call("cpack", "--config", build_folder() / "CPackConfig.cmake", "-G", generator, "-B", folder)
    (package,) = folder.glob("nnplay*")
    return package


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    return pack("DEB", tmp_path_factory.mktemp("deb"))


@pytest.fixture(
    scope="module",
    params=[
        pytest.param("deb", marks=needs_dpkg),
        pytest.param("tarball", marks=pytest.mark.slow),
        pytest.param("install", marks=pytest.mark.slow),
    ],
)
def prefix(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    if request.param == "deb":
        call("dpkg-deb", "--extract", request.getfixturevalue("deb"), folder)
    elif request.param == "tarball":
        call("tar", "-xf", pack("TGZ", tmp_path_factory.mktemp("tarball")), "-C", folder)
    else:
        call("cmake", "--install", build_folder(), "--prefix", folder / "nnplay")
    (root,) = folder.iterdir()
    return root


@pytest.mark.parametrize(
    ("sources", "library"),
    [(["play.c", "play.cpp"], "nnplay::nnplay"), (["play.c"], "nnplay::nnplay_static")],
    ids=["shared", "static-in-c-alone"],
)
def test_programs_build_through_find_package(sources, library, prefix, tmp_path):
    """The project asks for no language level: the target must bring its own."""
    languages = " ".join("CXX" if source.endswith(".cpp") else "C" for source in sources)
    lines = ["cmake_minimum_required(VERSION 3.22)", f"project(user {languages})"]
    lines.append("find_package(nnplay REQUIRED)")
    for index, source in enumerate(sources):
        shutil.copy(ROOT / "examples" / source, tmp_path)
        lines.append(f"add_executable(play{index} {source})")
        lines.append(f"target_link_libraries(play{index} PRIVATE {library})")
    (tmp_path / "CMakeLists.txt").write_text("\n".join(lines))
    call("cmake", "-S", tmp_path, "-B", tmp_path / "b", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", tmp_path / "b")
    for index in range(len(sources)):
        check_example(tmp_path / "b" / f"play{index}")


@pytest.mark.parametrize(
    "command", [("cc", "-std=c99", "play.c"), ("c++", "-std=c++20", "play.cpp")], ids=["c", "cpp"]
)
def test_programs_build_through_pkg_config(command, prefix, tmp_path):
    shutil.copy(ROOT / "examples" / command[-1], tmp_path)
    (package,) = prefix.rglob("nnplay.pc")
    flags = shlex.split(call("pkg-config", "--cflags", "--libs", package))
    warnings = ["-pedantic", "-Wall", "-Wextra", "-Wno-missing-field-initializers", "-Werror"]
    rpath = f"-Wl,-rpath,{package.parents[1]}"
    call(*command, *warnings, *flags, rpath, "-o", "play", cwd=tmp_path)
    check_example(tmp_path / "play")


def test_the_examples_configure_by_themselves(prefix, tmp_path):
    sources = shutil.copytree(ROOT / "examples", tmp_path / "examples")
    call("cmake", "-S", sources, "-B", tmp_path / "b", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", tmp_path / "b", "--target", "example-c")
    check_example(tmp_path / "b" / "example-c")


def test_the_installed_tools_work(prefix, tmp_path):
    call(prefix / "bin" / "nnplay", "convert", save(small_cnn()), "-o", tmp_path / "m.nnp")
    assert "median" in call(prefix / "bin" / "nnplay-bench", tmp_path / "m.nnp", "--seconds", 0)


def test_every_public_header_is_installed(prefix):
    names = [{path.name for path in (root / "include/nnplay").iterdir()} for root in (prefix, ROOT)]
    assert names[0] == names[1]


def test_the_soname_has_the_major_version(prefix):
    major = re.search(r"(\d+)\.\d+\.\d+", call(prefix / "bin" / "nnplay", "--version"))[1]
    (library,) = prefix.rglob(f"libnnplay.so.{major}")
    headers = call("objdump", "--private-headers", library)
    assert re.findall(r"SONAME\s+(\S+)", headers) == [library.name]


@needs_dpkg
def test_the_deb_depends_on_libraries_and_not_on_their_headers(deb):
    depends = call("dpkg-deb", "--field", deb, "Depends")
    assert "libstdc++6" in depends and "libpng" in depends and "-dev" not in depends


def test_add_subdirectory_brings_the_player_alone(tmp_path):
    lines = ["cmake_minimum_required(VERSION 3.22)", "project(user C)"]
    (tmp_path / "CMakeLists.txt").write_text("\n".join([*lines, f'add_subdirectory("{ROOT}" nnp)']))
    unwanted = ["GTest", "benchmark", "fmt", "CLI11", "PNG", "Python"]
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{package}=ON" for package in unwanted]
    call("cmake", "-S", tmp_path, "-B", tmp_path / "b", "-GNinja", *hidden)

    commands = call("ninja", "-C", tmp_path / "b", "-t", "commands").splitlines()
    compiled = [command for command in commands if " -c " in command]
    assert compiled and all(" -O2 " in command for command in compiled)
    assert {re.search(r" -o nnp/(\w+)/", command)[1] for command in compiled} == {"src", "kernels"}
    call("cmake", "--install", tmp_path / "b", "--prefix", tmp_path / "prefix")
    assert not (tmp_path / "prefix").exists()


@pytest.mark.slow
def test_programs_build_through_fetch_content(tmp_path):
    commit = call("git", "-C", ROOT, "rev-parse", "HEAD").strip()
    examples = shutil.copytree(ROOT / "examples", tmp_path / "examples")
    source = [f"-DREPOSITORY={ROOT.as_uri()}", f"-DTAG={commit}"]
    call("cmake", "-S", examples / "fetch", "-B", tmp_path / "b", "-GNinja", *source)
    call("cmake", "--build", tmp_path / "b")
    for program in ("play-c", "play-cpp"):
        check_example(tmp_path / "b" / program)
