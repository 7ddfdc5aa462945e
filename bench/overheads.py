#!/usr/bin/env python3
"""Times what nnplay adds to itself: more threads, and a change of shape.

For each row, the time on several threads over the time on one. For a model with several shapes,
also the time to bind the row's shape after another, as a share of one run.

    bench/overheads.py minilm mnist --threads 2,8
"""

import contextlib
import tempfile
import time
from pathlib import Path

import cases
import stopwatch
from binding import nnplay_ctypes
from cases import Row
from contestants import Nnplay

REBINDS = 50


def thread_times(row: Row, file: Path, counts: list[int], seconds: float) -> dict[int, float]:
    with contextlib.ExitStack() as loaded:
        loops = {}
        for threads in counts:
            contestant = loaded.enter_context(contextlib.closing(Nnplay(file, threads)))
            contestant.bind(row.case.feeds(row.label), {})
            contestant.run()
            loops[str(threads)] = contestant.loop()
        race = stopwatch.race(loops, seconds, True)
    return {int(threads): latency.best for threads, latency in race.items()}


def rebind_time(row: Row, file: Path) -> float | None:
    """Preparing binds without running, and touches the arena's pages too, so this errs high."""
    other = next((label for label in row.case.labels if label != row.label), None)
    if other is None:
        return None
    player = nnplay_ctypes.Player(nnplay_ctypes.Model(file))
    away, back = (player.bind(row.case.feeds(label)) for label in (other, row.label))
    times = []
    for _ in range(REBINDS):
        away.prepare()
        start = time.perf_counter()
        back.prepare()
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    parser = cases.argument_parser(__doc__)
    parser.add_argument("--threads", default="2,8", metavar="N,N", help="default: 2,8")
    parser.add_argument("--seconds", type=float, default=3, help="of rounds, a row (default: 3)")
    arguments = parser.parse_args()
    counts = [int(word) for word in arguments.threads.split(",")]

    print("| model |", *(f"{threads} threads |" for threads in counts), "change of shape |")
    print("|---|" + "---:|" * (len(counts) + 1))
    for row in cases.chosen_rows(arguments, every_shape=False):
        with tempfile.TemporaryDirectory() as scratch:
            file = Nnplay.prepare(row, Path(scratch), Path(scratch))
            times = thread_times(row, file, [1, *counts], arguments.seconds)
            rebind = rebind_time(row, file)
        ratios = (f"{times[threads] / times[1]:.2f} |" for threads in counts)
        print(f"| {row.name} |", *ratios, "– |" if rebind is None else f"{rebind / times[1]:.1%} |")


if __name__ == "__main__":
    main()
