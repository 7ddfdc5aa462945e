#!/usr/bin/env python3
"""Times this build in turn with another, such as the last release's, and prints a Markdown table.

Each build converts the model itself, with no flags. "ratio" is this build's time over the other's,
and "same" says whether their outputs are the same to the bit.

    bench/against_build.py ../release/build resnet18 yunet --threads 1,2
"""

import importlib.util
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path
from types import ModuleType

import cases
import stopwatch
from binding import nnplay_ctypes


def binding_for(build: Path) -> ModuleType:
    """A second copy of the binding, which loads that build's library and runs its converter."""
    spec = importlib.util.spec_from_file_location(nnplay_ctypes.__name__, nnplay_ctypes.__file__)
    assert spec is not None and spec.loader is not None
    binding = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(binding)
    vars(binding)["build_folder"] = build.resolve
    return binding


def main() -> None:
    parser = cases.argument_parser(__doc__, other="the other build's folder")
    parser.add_argument("--threads", default="1", metavar="N,N", help="default: 1")
    parser.add_argument("--seconds", type=float, default=3, help="of rounds, a row (default: 3)")
    parser.add_argument("--isa", help="the kernel set (default: this CPU's best)")
    arguments = parser.parse_args()

    bindings = {"this": nnplay_ctypes, "other": binding_for(arguments.other)}
    ratios = defaultdict(list)
    print("| model | threads | this, µs | other, µs | ratio | same |\n|---|--:|--:|--:|--:|---|")
    for row in cases.chosen_rows(arguments, every_shape=False):
        feeds = row.case.feeds(row.label)
        with tempfile.TemporaryDirectory() as scratch:
            models = {}
            for name, binding in bindings.items():
                binding.convert(row.case.model, Path(scratch, name))
                models[name] = binding.Model(Path(scratch, name))
            for threads in map(int, arguments.threads.split(",")):
                players = {
                    name: binding.Player(models[name], threads, arguments.isa)
                    for name, binding in bindings.items()
                }
                answers = {
                    tuple(each.tobytes() for each in player.run(feeds).values())
                    for player in players.values()
                }
                calls = {name: player.bind(feeds) for name, player in players.items()}
                loops = {
                    name: stopwatch.native_loop(call.function, call.arguments)
                    for name, call in calls.items()
                }
                times = stopwatch.race(loops, arguments.seconds, threads > 1)
                this, other = (1e6 * times[name].best for name in bindings)
                ratios[threads].append(this / other)
                same = "yes" if len(answers) == 1 else "no"
                cells = f"{threads} | {this:.2f} | {other:.2f} | {this / other:.3f} | {same}"
                print(f"| {row.name} | {cells} |", flush=True)
    for threads, each in ratios.items():
        print(f"\nGeometric mean on {threads} thread(s): {statistics.geometric_mean(each):.3f}.")


if __name__ == "__main__":
    main()
