#!/usr/bin/env python3
"""Times a call from Python, through nnplay's InferenceSession and through ONNX Runtime's.

Both get the same line, `session.run(None, feeds)`. Their answers are compared first. The
package comes from the build folder that NNPLAY_BUILD names, if it is there.

    bench/python_calls.py mlp silero_vad
"""

import sys
import timeit
from typing import Any

import cases
import stopwatch
from accuracy import error
from binding import nnplay_ctypes
from cases import Row


def open_session(runtime: Any, row: Row, threads: int) -> Any:
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    return runtime.InferenceSession(str(row.case.model), options)


def call_times(row: Row, threads: int, seconds: float) -> dict[str, float]:
    import onnxruntime

    import nnplay

    feeds = row.case.feeds(row.label)
    sessions = {each.__name__: open_session(each, row, threads) for each in (nnplay, onnxruntime)}
    ours, theirs = (session.run(None, feeds) for session in sessions.values())
    for actual, expected in zip(ours, theirs, strict=True):
        if not error(actual, expected, row.case.absolute) <= row.case.tolerance:
            sys.exit(f"error: the answers differ on {row.name}")
    loops = {
        name: timeit.Timer("s.run(None, feeds)", globals={"s": session, "feeds": feeds}).timeit
        for name, session in sessions.items()
    }
    race = stopwatch.race(loops, seconds, threads != 1)
    return {name: latency.best for name, latency in race.items()}


def main() -> None:
    parser = cases.argument_parser(__doc__)
    parser.add_argument("--threads", type=int, default=1, help="0 for each one's own default")
    parser.add_argument("--seconds", type=float, default=3, help="of rounds, a row (default: 3)")
    arguments = parser.parse_args()
    sys.path.insert(0, str(nnplay_ctypes.build_folder() / "python"))

    print("| model | nnplay | ONNX Runtime | ratio |")
    print("|---|--:|--:|--:|")
    for row in cases.chosen_rows(arguments, every_shape=False):
        ours, theirs = call_times(row, arguments.threads, arguments.seconds).values()
        print(f"| {row.name} | {ours * 1e6:.2f} µs | {theirs * 1e6:.2f} µs | {ours / theirs:.2f} |")


if __name__ == "__main__":
    main()
