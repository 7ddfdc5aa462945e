"""Generated C on an emulated Cortex-M4, with the start-up code of examples/firmware."""

import shutil
import subprocess
from pathlib import Path

import pytest
from generated import STRICT, execute, generate

import harness

EXAMPLES = Path(__file__).parents[2] / "examples"
CORTEX_M4 = ("arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16")
DEMO_FLAGS = "--dim batch=1 --image image --pixels gray --mean 72.9 --std 90 --quantize int8"

pytestmark = pytest.mark.skipif(
    not (shutil.which("arm-none-eabi-gcc") and shutil.which("qemu-system-arm")),
    reason="needs gcc-arm-none-eabi and qemu-system-arm: run scripts/setup --test",
)


def compile_network(folder, level="-Os"):
    """The bytes of net.o that go in flash."""
    execute(*CORTEX_M4, *STRICT, level, "-c", "net.c", cwd=folder)
    return flash_bytes(folder / "net.o")


def flash_bytes(path):
    text, data = execute("arm-none-eabi-size", path).splitlines()[1].split()[:2]
    return int(text) + int(data)


def run_on_board(folder, main):
    """Links net.o with `main`, and returns what it prints as it succeeds."""
    firmware = EXAMPLES / "firmware"
    board = ["--specs=rdimon.specs", "-T", firmware / "mps2-an386.ld", firmware / "startup.c"]
    execute(
        *CORTEX_M4, *STRICT, "-Os", "-I.", *board, main, "net.o", "-lm", "-onet.elf", cwd=folder
    )
    machine = ["-M", "mps2-an386", "-nographic", "-semihosting", "-kernel", folder / "net.elf"]
    done = subprocess.run(
        ["qemu-system-arm", *machine],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("demo"), EXAMPLES / "demo"
    generate(
        source / "fashion.onnx", folder, "--main", *DEMO_FLAGS.split(), "--calibration", source
    )
    return folder


@pytest.mark.parametrize("level", ["-Os", "-O2"])
def test_the_int8_demo_is_small_and_passes_its_self_test(demo, level):
    weights = (demo / "net.h").read_text().split("#define NET_WEIGHT_BYTES ")[1].split()[0]
    assert 0 < compile_network(demo, level) - int(weights) < 16_000
    assert "net_multiply_integers" in (demo / "net.c").read_text()
    assert "self-test passed" in run_on_board(demo, "net_main.c")


def test_the_example_names_what_it_draws(demo):
    compile_network(demo)
    assert run_on_board(demo, EXAMPLES / "firmware" / "main.c").startswith("trouser, ")


def test_silero_vad_keeps_its_state_within_512_kb(tmp_path):
    model = harness.shared_data("models", "silero_vad", "model.onnx")
    flags = "--const sr=16000 --shape input=1x576 --shape state=2x1x128 --state state=stateN"
    generate(model, tmp_path, "--main", *flags.split(), "--weights", "int8")
    compile_network(tmp_path)
    printed = run_on_board(tmp_path, "net_main.c")
    assert "frame 3" in printed
    assert "self-test passed" in printed
    assert flash_bytes(tmp_path / "net.elf") < 512_000
