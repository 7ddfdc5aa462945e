"""Help, exit codes, and users' names on their way to a terminal or into JSON."""

import subprocess

import pytest
from invoking import failure, identity, report, succeed

from harness import tool

CONVERT = ("convert", "m.onnx", "-o", "m.nnp")


@pytest.mark.parametrize(
    "command",
    [
        (),
        ("convert",),
        ("run",),
        ("verify",),
        ("inspect",),
        ("codegen",),
        ("operators",),
        ("bench",),
    ],
)
def test_help_has_an_example(command):
    assert "Example:\n  nnplay" in succeed(*command, "--help").stdout


def test_help_spells_the_files_and_groups_the_options():
    text = succeed("verify", "--help").stdout
    assert "nnplay verify [OPTIONS] MODEL.onnx [MODEL.nnp]" in text
    assert "\nPictures:\n  --image NAME" in text and text.count("\nLimits:\n") == 1
    assert "\n\n\n" not in text


def test_codegen_does_not_offer_the_back_ends_that_it_refuses():
    assert "--backend" not in succeed("codegen", "--help").stdout
    words = ("codegen", "m.onnx", "-o", "out", "--backend", "onednn")
    assert "only its own kernels" in failure(*words, status=2)


@pytest.mark.parametrize(
    "words, message",
    [
        ((), "convert, run, verify, inspect"),
        (("covert",), '"covert" is not a command'),
        (("convert", "m.onnx"), "--output"),
        (("run",), "model"),
        (("run", "m.nnp", "--fast"), "--fast"),
        (("run", "m.nnp", "--threads", "0"), "--threads: expected"),
        (("run", "m.nnp", "--top", "five"), "--top: expected"),
        (("run", "m.nnp", "--top", "1", "--top", "2"), "--top"),
        ((*CONVERT, "--shape", "1x3"), "NAME=1x3x224x224"),
        ((*CONVERT, "--shape", "x=1,3"), '"1,3"'),
        ((*CONVERT, "--dim", "n=8..2"), '"8..2"'),
        ((*CONVERT, "--dim", "n=1", "--dim", "n=2"), "twice"),
        ((*CONVERT, "--layout", "x=hwc"), "nhwc"),
        ((*CONVERT, "--mean", "1"), "--mean needs --image"),
        ((*CONVERT, "--image", "x", "--mean", "1,2"), "one number or three"),
        ((*CONVERT, "--image", "x", "--std", "1,0,1"), "--std"),
        ((*CONVERT, "--image", "x", "--pixels", "yuv"), "rgb|bgr|rgba|bgra|gray"),
        ((*CONVERT, "--optimize", "fast"), "speed|size|none"),
        ((*CONVERT, "--quantize", "dynamic", "--max-error", "nan"), "--max-error: expected"),
        ((*CONVERT, "--image", "x", "--mean", "1,two,3"), "one number or three"),
        ((*CONVERT, "--image", "x", "--border", "1"), "--border needs --fit letterbox"),
        ((*CONVERT, "--state", "h=a", "--state", "h=b"), "twice"),
        (("verify", "m.onnx", "m.nnp", "--quantize", "int8"), "needs --calibration"),
        (("verify", "m.onnx", "--tolerance", "inf"), "--tolerance: expected"),
        (("inspect", "m.nnp", "--html"), "FILE missing"),
        (("inspect", "m.nnp", "--strip"), "applies to an .onnx file"),
        (("bench", "m.nnp", "--seconds", "-1"), "--seconds: expected"),
        (("bench", "m.nnp", "--dim", "n=1..4"), "expected one size"),
    ],
)
def test_wrong_usage_exits_with_2(words, message):
    assert message in failure(*words, status=2)


@pytest.mark.parametrize("command", ["run", "inspect", "bench"])
def test_a_missing_model_is_named(command, tmp_path):
    assert "absent.nnp" in failure(command, tmp_path / "absent.nnp")


def test_a_report_that_cannot_be_written_is_a_failure():
    with open("/dev/full", "w") as full:
        command = [tool("nnplay"), "inspect", identity((3,))]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1 and "standard output" in done.stderr


def test_control_characters_in_names_are_spelt_out():
    name = "é\x1b[2J\x9b\r"
    model = identity((3,), name=name)
    for text in (
        succeed("inspect", model).stdout,
        succeed("bench", model, "--seconds", 0).stdout,
        failure("run", model),
        failure("run", model, "--input", "other=x.npy"),
    ):
        assert "é" in text and r"\x1b[2J" in text
        assert all(line.isprintable() for line in text.split("\n"))
    assert report("inspect", model)["inputs"][0]["name"] == name


def test_invalid_utf8_breaks_neither_text_nor_json(tmp_path):
    (tmp_path / "value").write_bytes(b"a\xff\0b")
    model = identity((3,), flags=("--meta", f"key=@{tmp_path / 'value'}"))
    assert report("inspect", model)["metadata"]["key"] == "a\ufffd\0b"
    assert r"a\xff\x00b" in succeed("inspect", model).stdout
