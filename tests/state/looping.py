"""Checks a stateful program against ONNX Runtime, with the states passed round by hand."""

import signal

import numpy as np
import pytest

from accuracy import Reference
from harness import TOLERANCE, assert_close, convert, run_tool, save
from nnplay_ctypes import Player


def state_flags(pairs):
    return [word for pair in pairs.items() for word in ("--state", "=".join(pair))]


def explicit_loop(model, pairs, first, frames):
    """For each frame, the outputs that are no state, and the states."""
    reference, states = Reference(save(model)), first
    for frame in frames:
        outputs = reference.run(frame | states)
        states = {name: outputs[source] for name, source in pairs.items()}
        yield {name: y for name, y in outputs.items() if name not in pairs.values()}, states


def check_loop(model, pairs, shapes, frames, *flags, tolerance=TOLERANCE):
    """`pairs` maps each state to its output, and `shapes` to its first shape."""
    first = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    answers = list(explicit_loop(model, pairs, first, frames))
    for goal in ("none", "speed"):
        converted = convert(model, *state_flags(pairs), *flags, "--optimize", goal)
        player = Player(converted.model)
        for attempt in ("new", "reset"):
            for index, (frame, (outputs, states)) in enumerate(zip(frames, answers, strict=True)):
                context = f"{goal}, {attempt}, frame {index}"
                assert_close(player.run(frame), outputs, tolerance, context=context)
                assert_close(player.read_states(), states, tolerance, context=context)
            player.reset_states()
    return converted


def real_time_verdict(converted, runs, *shapes):
    """What the first thing is that a prepared player does and may not, if anything."""
    status = run_tool("test-real-time", converted.path, runs, *shapes).returncode
    if status == 2:
        pytest.skip("this system has no seccomp filters")
    known = {0: "real-time", 3: "allocates", 4: "locks", -signal.SIGSYS: "calls the system"}
    return known.get(status, f"fails with status {status}")
