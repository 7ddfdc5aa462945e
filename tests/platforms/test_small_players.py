"""Players that are built with NNPLAY_KERNELS and NNPLAY_ONLY_FOR."""

import platform
import re
import subprocess
from pathlib import Path

import pytest
from golden_files import NAMES, SEED, path_of, runs_of

from harness import Model, NnplayError, assert_close, convert, parse, rand, reference, tool
from nnplay_ctypes import build_folder
from remote.remote_player import RemotePlayer, connection

ROOT = Path(__file__).parents[2]
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="builds the AVX2 set"),
]


def mobile_net():
    """Has each kind of step that MobileNetV2 has."""
    return parse(
        """g (float[1,3,112,112] x) => (float[1,10] y) <float low = {0}, float high = {6}> {
            a = Conv<strides=[2,2], pads=[1,1,1,1]>(x, first)
            b = Clip(a, low, high)
            c = Conv(b, expand)
            d = Conv<group=192, pads=[1,1,1,1]>(c, depthwise)
            e = Conv(d, project)
            f = Add(e, b)
            g = Conv(f, last)
            h = GlobalAveragePool(g)
            i = Flatten(h)
            y = Gemm(i, dense)
        }""",
        first=rand(32, 3, 3, 3),
        expand=rand(192, 32, 1, 1),
        depthwise=rand(192, 1, 3, 3),
        project=rand(32, 192, 1, 1),
        last=rand(320, 32, 1, 1),
        dense=rand(320, 10),
    )


def configure(folder, *options):
    command = ["cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", "-DNNPLAY_WERROR=ON", *options]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def build_player(monkeypatch):
    """Returns the stripped library's size, and has RemotePlayer use that library."""

    def build(name, *options, emulator=""):
        folder = build_folder() / "small" / name
        done = configure(folder, "-DNNPLAY_KERNELS=avx2", *options)
        assert done.returncode == 0, done.stderr
        subprocess.run(["cmake", "--build", folder, "--target", "nnplay"], check=True)
        stripped = folder / "stripped.so"
        subprocess.run(["strip", "-o", stripped, folder / "lib/libnnplay.so"], check=True)
        command = f"env LD_LIBRARY_PATH='{folder}/lib' {emulator} '{tool('test-remote-player')}'"
        monkeypatch.setenv("NNPLAY_REMOTE_PLAYER", command)
        monkeypatch.delenv("NNPLAY_ISA", raising=False)
        connection.cache_clear()
        return stripped.stat().st_size

    yield build
    connection.cache_clear()


def golden(name):
    return Model(path_of(name), build_folder() / "lib" / "libtest-layers.so")


def play_golden(name):
    player = RemotePlayer(golden(name), threads=2, seed=SEED)
    for inputs, expected in runs_of(name):
        assert_close(player.run(inputs), expected, context=name)


def test_one_vector_set_fits_a_mebibyte_and_plays_everything(build_player):
    assert build_player("avx2") <= 2**20
    for name in NAMES:
        play_golden(name)
    with pytest.raises(NnplayError, match="has only: avx2$"):
        RemotePlayer(golden(NAMES[0]), isa="portable")

    build_player("avx2", emulator="qemu-x86_64 -cpu Nehalem")
    with pytest.raises(NnplayError, match="runs none of the player's kernel sets"):
        play_golden(NAMES[0])


def test_a_player_for_one_file_fits_400_kib_and_refuses_what_it_lacks(build_player):
    model, feeds = mobile_net(), {"x": rand(1, 3, 112, 112)}
    converted = convert(model, "--backend", "native")
    assert set(converted.kinds) == {"chain", "conv", "reduce", "matmul"}
    assert build_player("mobile", f"-DNNPLAY_ONLY_FOR={converted.path}") <= 400 * 2**10
    assert_close(RemotePlayer(converted.model).run(feeds), reference(model, feeds))

    # The same kinds of step, on kernels that were left out.
    with pytest.raises(NnplayError, match='cannot run the step "(chain|conv)" of node'):
        RemotePlayer(convert(model, "--weights", "f16").model)
    for name in NAMES:
        try:
            play_golden(name)
        except NnplayError as error:
            named = re.search(r'cannot run the step "(\w+)".*NNPLAY_ONLY_FOR', str(error))
            assert named and named[1] in {step.kind for step in golden(name).steps}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-DNNPLAY_KERNELS=avx3"], 'no kernel set "avx3"'),
        (["-DNNPLAY_KERNELS=avx2", "-DNNPLAY_BUILD_CONVERTER=ON"], "need every step"),
        (["-DNNPLAY_ONLY_FOR=examples/demo/fashion.onnx"], "NNPLAY_ONLY_FOR: .*fashion.onnx"),
    ],
)
def test_a_subset_that_cannot_be_built_is_refused(options, message, tmp_path):
    done = configure(tmp_path, *options)
    assert done.returncode != 0 and re.search(message, " ".join(done.stderr.split()))
