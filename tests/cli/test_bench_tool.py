"""What nnplay-bench runs on, and what it reports."""

import os

import numpy as np
import pytest
from invoking import failure, identity, report, save_npy, small_cnn, succeed, sum_of_two

from harness import convert, rand


def bench(model, *flags):
    return report("bench", model, "--seconds", 0, *flags)


def test_the_report_is_consistent():
    found = report("bench", convert(small_cnn((1, 3, 8, 8))).path, "--seconds", 0.1, "--threads", 2)
    assert 0 < found["min_us"] <= found["median_us"] <= found["p99_us"]
    assert found["load_us"] > 0 and found["first_run_us"] > 0 and found["runs"] >= 3
    assert found["threads"] == 2 and found["isa"] in ("portable", "avx2", "avx512", "neon")
    assert found["peak_rss_bytes"] > found["arena_bytes"] > 0


def test_peak_memory_leaves_out_the_parent_process():
    ballast = np.ones(200 << 20, np.uint8)
    assert bench(identity((3,)))["peak_rss_bytes"] < ballast.nbytes / 2


def test_threads_default_to_the_cpus_that_the_process_may_use():
    def keep_one_cpu():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

    done = succeed("bench", identity((3,)), "--seconds", 0, preexec_fn=keep_one_cpu)
    assert "on 1 thread\n" in done.stdout


def test_seeded_inputs_follow_the_flags_and_the_given_inputs(tmp_path):
    model, a = convert(sum_of_two()).path, save_npy(tmp_path / "a.npy", rand(7, 3))
    for flags in (("--dim", "n=7"), ("--shape", "b=7x3"), ("--input", f"a={a}")):
        assert bench(model, *flags)["input_shapes"] == {"a": [7, 3], "b": [7, 3]}
    assert 'no dimension "m"; it has "n"' in failure("bench", model, "--dim", "m=7")
    assert "expected the shape [n, 3], got [7, 4]" in failure("bench", model, "--shape", "a=7x4")
    assert "its file gives [7, 3]" in failure(
        "bench", model, "--input", f"a={a}", "--shape", "a=2x3"
    )


def test_the_profile_gives_nodes_time_and_speed():
    model = convert(small_cnn((1, 3, 32, 32))).path
    (conv,) = (step for step in bench(model, "--profile")["steps"] if step["kind"] == "conv")
    assert "stem" in conv["nodes"] and conv["description"]
    assert conv["flops"] == 2 * 32 * 32 * 8 * 27
    assert conv["gflops"] == pytest.approx(conv["flops"] / conv["time_us"] / 1e3)
    text = succeed("bench", model, "--seconds", 0, "--profile").stdout
    assert "GFLOP/s" in text and "stem" in text
