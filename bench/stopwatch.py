"""Times contestants against each other on a machine whose speed drifts."""

import ctypes as c
import functools
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BATCH_SECONDS = 0.001  # runs are timed in batches this long, which hides the clock's own cost
ROUND_SECONDS = 0.04  # far shorter than the drift
MIN_ROUNDS = 3
_REST_WINDOW_SECONDS = 0.01  # other threads' CPU time is counted at ticks of up to 10 ms
_REST_LIMIT_SECONDS = 2.0

# Does this many runs, and returns the seconds that they took.
Loop = Callable[[int], float]


@functools.cache
def _native() -> c.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(__file__).with_suffix(".c"), Path(folder, "stopwatch.so")
        flags = ["-O3", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
        subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", target], check=True)
        library = c.CDLL(str(target))
    library.repeat.argtypes = [c.c_void_p, c.c_void_p, c.c_int64]
    library.multiply_add.argtypes = [c.c_int64, c.c_float, c.c_void_p]
    library.multiply_add.restype = c.c_double
    return library


def native_loop(function: Any, arguments: Sequence[Any]) -> Loop:
    """A loop in C around a ctypes function, whose arguments are up to 8 pointers and integers."""
    words = (c.c_void_p * 8)(*(c.cast(argument, c.c_void_p) for argument in arguments))
    repeat, address = _native().repeat, c.cast(function, c.c_void_p)

    def loop(count: int) -> float:
        start = time.perf_counter()
        repeat(address, words, count)
        return time.perf_counter() - start

    return loop


def peak_gflops() -> float:
    """What one core's FMA units can do at this moment."""
    multiply_add, sink, best = _native().multiply_add, c.c_float(), 0.0
    for _ in range(10):
        start = time.perf_counter()
        operations = multiply_add(1_000_000, 0.5, c.byref(sink))
        best = max(best, operations / (time.perf_counter() - start) / 1e9)
    return best


def wait_for_threads_to_rest() -> None:
    """Pools spin for a while after a run, and would take cores from the next contestant."""
    deadline = time.monotonic() + _REST_LIMIT_SECONDS
    while time.monotonic() < deadline:
        used = time.process_time()
        time.sleep(_REST_WINDOW_SECONDS)
        if time.process_time() - used < _REST_WINDOW_SECONDS / 10:
            return
    raise RuntimeError("a contestant's threads never stop spinning; is OMP_WAIT_POLICY active?")


@dataclass(frozen=True)
class Latency:
    best: float  # seconds a run, in the best round
    median: float  # over the rounds: far above `best` means a busy machine
    rounds: int


def race(
    loops: Mapping[str, Loop], seconds: float, threaded: bool, round_seconds: float = ROUND_SECONDS
) -> dict[str, Latency]:
    """Gives the contestants short rounds in turn. A round counts as its fastest batch."""
    batches: dict[str, int] = {}
    rounds: dict[str, list[float]] = {name: [] for name in loops}
    deadline, turns = time.monotonic() + seconds, 0
    while loops and (turns < MIN_ROUNDS or time.monotonic() < deadline):
        for name, loop in loops.items():
            if threaded:
                wait_for_threads_to_rest()
            count, times = batches.get(name, 1), list[float]()
            end = time.monotonic() + round_seconds
            # The first batch wakes the threads and takes back the caches, so one is not enough.
            while len(times) < 2 or time.monotonic() < end:
                times.append(loop(count) / count)
                count = max(1, int(BATCH_SECONDS / times[-1]))
            batches[name] = count
            rounds[name].append(min(times))
        turns += 1
    return {name: Latency(min(r), statistics.median(r), len(r)) for name, r in rounds.items()}
