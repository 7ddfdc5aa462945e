#!/usr/bin/env python3
"""Times packages that use ONNX Runtime inside, as they are and under nnplay.as_onnxruntime.

Their answers are compared first. It needs the packages of `scripts/venv --full`, and nnplay.

    bench/packages.py rapidocr piper
"""

import argparse
from pathlib import Path

from drop_in import clients, trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help=f"of {', '.join(clients.PROGRAMS)} (default: all)")
    parser.add_argument("--folder", type=Path, default=Path("build/packages"), help="for models")
    parser.add_argument("--rounds", type=int, default=3, help="of which the best counts")
    parser.add_argument("--seconds", type=float, default=1, help="of work in each round")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(clients.PROGRAMS):
        parser.error(f"there is no program {min(unknown)}")
    arguments.folder.mkdir(parents=True, exist_ok=True)

    print("| program | ms | ONNX Runtime | ratio | start-up, s | ONNX Runtime | ratio |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name in arguments.names or clients.PROGRAMS:
        trials.furnish(name, arguments.folder)
        rounds = [
            [trials.run(name, arguments.folder, ours, arguments.seconds) for ours in (True, False)]
            for _ in range(arguments.rounds)
        ]
        trials.check_same(*rounds[0])
        sides = list(zip(*rounds, strict=True))
        ours, theirs = (1000 * min(trial.least_time for trial in side) for side in sides)
        row = f"| {name} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f} "
        ours, theirs = (min(trial.start_up for trial in side) for side in sides)
        print(f"{row}| {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main()
