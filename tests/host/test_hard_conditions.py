"""Converted models in a process that is short of memory, or that plays them for long."""

import resource
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from accuracy import Reference
from cases import Case
from harness import assert_close, convert, parse, rand, run_tool, save, shared_data
from nnplay_ctypes import Player


def network():
    """A convolution, a recurrent layer and attention, on any batch, height and width."""
    text = """g (float[n,3,h,w] x) => (float[n,?,8] y) {
        c = Conv <pads = [1, 1, 1, 1]> (x, filters)
        r = Relu(c)
        p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (r)
        flat = Reshape(p, to_sequence)
        steps = Transpose <perm = [2, 0, 1]> (flat)
        all = GRU <hidden_size = 8> (steps, gates, recurrence)
        one = Squeeze(all, direction)
        q = Transpose <perm = [1, 0, 2]> (one)
        scores = MatMul(q, flat)
        weights = Softmax(scores)
        mixed = MatMul(weights, q)
        y = LayerNormalization(mixed, scale) }"""
    constants = {"to_sequence": [0, 8, -1], "direction": [1], "scale": rand(8)}
    weights = {"filters": rand(8, 3, 3, 3), "gates": rand(1, 24, 8), "recurrence": rand(1, 24, 8)}
    return parse(text, **constants, **weights)


def assert_survives_each_failing_allocation(converted):
    done = run_tool("test-starving", converted.path)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) > len(converted.kinds)


@pytest.mark.parametrize("flags", [(), ("--weights", "int4"), ("--quantize", "dynamic")])
def test_each_allocation_may_fail(flags):
    assert_survives_each_failing_allocation(convert(network(), *flags))


@pytest.mark.parametrize(
    "name",
    [
        "silero_vad",
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ("antispoof_int8", "dtln_1", "swift_f0", "ultraface_rfb320")
        ),
    ],
)
def test_each_allocation_may_fail_for_a_trained_model(name):
    model = Case.load(shared_data("models", name)).model
    flags = ("--const", "sr=16000", "--shape", "input=1x512") if name == "silero_vad" else ()
    assert_survives_each_failing_allocation(convert(model, *flags))


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


@pytest.mark.parametrize("runs", [8_000, pytest.param(100_000, marks=pytest.mark.slow)])
def test_eight_threads_on_changing_shapes_are_right_in_flat_memory(runs):
    threads, path = 8, save(network())
    model, reference = convert(path).model, Reference(path)
    feeds = [{"x": rand(n, 3, h, w)} for n in (1, 2, 3) for h in (2, 5, 8) for w in (3, 6, 11)]
    answers = [reference.run(feed) for feed in feeds]
    resident = []
    checkpoint = threading.Barrier(threads, lambda: resident.append(resident_bytes()), timeout=600)

    def play(seed):
        player, first = Player(model), []
        order = np.random.default_rng(seed).integers(len(feeds), size=runs // threads).tolist()
        for feed, answer in zip(feeds, answers, strict=True):
            outputs = player.run(feed)
            assert_close(outputs, answer)
            first.append(outputs["y"].tobytes())
        held = player.memory_bytes
        checkpoint.wait()
        wrong = sum(player.run(feeds[i])["y"].tobytes() != first[i] for i in order)
        checkpoint.wait()
        return wrong, player.memory_bytes - held

    with ThreadPoolExecutor(threads) as pool:
        plays = [pool.submit(play, seed) for seed in range(threads)]
        for each in plays:
            each.add_done_callback(lambda done: done.exception() and checkpoint.abort())
    assert [each.result() for each in plays] == [(0, 0)] * threads
    assert resident[1] - resident[0] < 1 << 20
