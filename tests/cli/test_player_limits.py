"""The player's limits and its checks of a file, as the tools' users meet them."""

import re
import resource
import shutil

import numpy as np
import pytest
from invoking import failure, identity, save_npy, small_cnn, succeed

from harness import convert, parse, rand, save


def capped():
    """A gigabyte of memory, and a second of CPU, past which the system ends the process."""
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (1, 1))


def counter():
    text = """g (int64 trips) => (float y) {
        y = Loop <body = step (int64 i, bool going, float x) => (bool on, float next) {
            on = Identity(going)  next = Add(x, one) }> (trips, yes, zero) }"""
    return convert(parse(text, one=1.0, zero=0.0, yes=True)).path


def playing(command, model, value, folder):
    rest = ("--seconds", 0) if command == "bench" else ("--output-dir", folder)
    return (command, model, "--input", save_npy(folder / "x.npy", value), *rest)


@pytest.mark.parametrize("command", ["run", "bench"])
@pytest.mark.parametrize("flag", ["--max-steps", "--max-registers", "--memory-limit"])
def test_a_refusal_names_the_flag_that_lifts_it(command, flag, tmp_path):
    words = playing(command, convert(small_cnn()).path, rand(1, 3, 8, 8), tmp_path)
    assert f"({flag})" in failure(*words, flag, 1)
    succeed(*words, flag, 1 << 20)


@pytest.mark.parametrize("flag", ["--max-steps", "--max-registers"])
def test_inspect_and_verify_take_the_limits_of_a_load(flag):
    source = save(small_cnn())
    file = convert(source).path
    for words in (("inspect", file), ("inspect", source), ("verify", source, file)):
        assert f"({flag})" in failure(*words, flag, 1)
        succeed(*words, flag, 1000)


@pytest.mark.parametrize("command", ["run", "bench"])
def test_a_loop_is_stopped_by_its_trips_or_by_time(command, tmp_path):
    words = playing(command, counter(), np.int64(100), tmp_path)
    assert "more than 50 loop trips" in failure(*words, "--max-loop-trips", 50)
    succeed(*words, "--max-loop-trips", 100, "--max-run-seconds", 600)
    words = playing(command, counter(), np.int64(2**62), tmp_path)
    assert "(--max-run-seconds)" in failure(
        *words, "--max-loop-trips", 2**62, "--max-run-seconds", 0.01
    )


@pytest.mark.slow
def test_an_endless_loop_is_stopped_with_no_flag(tmp_path):
    assert "(--max-loop-trips)" in failure(*playing("run", counter(), np.int64(2**62), tmp_path))


@pytest.mark.parametrize("value", ["0", "-1", "nan", "soon"])
def test_a_timeout_must_be_a_time(value):
    assert "--max-run-seconds" in failure(
        "run", "model.nnp", f"--max-run-seconds={value}", status=2
    )


@pytest.mark.parametrize("side", [20_000, 1_000_000, 1 << 31])
@pytest.mark.parametrize("last", ["Relu", "ReduceSum"])
def test_a_tiny_file_that_asks_for_a_huge_tensor_is_refused_within_a_second(side, last, tmp_path):
    text = f"""g (int64[2] shape) => (float[?,?] y) {{
        x = Expand(one, shape)  y = {last}(x) }}"""
    model = convert(parse(text, one=1.0)).path
    assert model.stat().st_size < 4096
    words = playing("run", model, np.int64([side, side]), tmp_path)
    message = failure(*words, preexec_fn=capped)
    assert "bytes of memory" in message or "64 bits" in message


def test_so_is_a_seeded_input():
    words = ("bench", identity(("n", 1000)), "--dim", "n=1000000")
    assert "past --memory-limit" in failure(*words, "--memory-limit", "1M", preexec_fn=capped)
    assert "smaller sizes with --shape or --dim" in failure(*words, preexec_fn=capped)


def test_so_is_one_whose_sizes_are_fixed(tmp_path):
    text = "g (float[1] x) => (float[?,?] y) { y = Expand(x, shape) }"
    model = convert(parse(text, shape=[30_000, 30_000])).path
    assert "--memory-limit" in failure(*playing("run", model, rand(1), tmp_path), preexec_fn=capped)
    assert "bytes of memory" in succeed("inspect", model, preexec_fn=capped).stderr


def test_verify_and_inspect_notice_damaged_weights(tmp_path):
    source = save(small_cnn())
    file = shutil.copy(convert(source).path, tmp_path / "damaged.nnp")
    data = bytearray(file.read_bytes())
    data[-1] ^= 1
    file.write_bytes(data)
    for words in (("inspect", file), ("verify", source, file)):
        assert "the checksum of its weights is wrong" in failure(*words)


@pytest.mark.parametrize("form", [(), ("--dot",)])
def test_inspect_takes_the_limit_on_memory_that_it_names(form):
    words = ("inspect", convert(small_cnn()).path, *form, "--memory-limit")
    assert "(--memory-limit)" in succeed(*words, 1).stderr
    assert succeed(*words, "64M").stderr == ""


@pytest.mark.parametrize("command", ["verify", "convert"])
def test_a_conversion_s_run_that_lacks_memory_names_only_flags_that_it_takes(command, tmp_path):
    text = "g (int64[2] shape) => (float[?,?] y) { x = Expand(one, shape)  y = Relu(x) }"
    sample = save_npy(tmp_path / "x.npy", np.int64([30_000, 30_000]))
    rest = {
        "verify": ("--input", sample),
        "convert": ("-o", tmp_path / "m.nnp", "--weights", "f16", "--calibration", tmp_path),
    }
    message = failure(command, save(parse(text, one=1.0)), *rest[command], preexec_fn=capped)
    assert "bytes of memory" in message
    assert set(re.findall(r"--[\w-]+", message)) <= set(succeed(command, "--help").stdout.split())
