#!/usr/bin/env python3
"""Times single operators and short patterns against ONNX Runtime, through C and through Python.

The cases are in sweep/, and every operator that nnplay knows must be among them. Answers are
compared first. Through C, ONNX Runtime writes into outputs that are bound beforehand; through
Python, both get `session.run(None, feeds)`.

    bench/operators.py --over 1.3
    bench/operators.py '^Reduce.*int'
"""

import argparse
import functools
import re
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import stopwatch
from accuracy import error
from binding import nnplay_ctypes
from contestants import Nnplay, OnnxRuntime
from sweep import all_cases
from sweep.case import Op, build

INTERFACES = ("C", "Python")
SLOW = 1.3
ROUND_SECONDS = 0.004

# Our seconds and ONNX Runtime's, by interface.
Times = dict[str, tuple[float, float]]
# A file has their numbers and ONNX Runtime their strings or maps, so their work differs.
GIVE_NO_NUMBERS = {("ai.onnx.ml", "CategoryMapper"), ("ai.onnx.ml", "ZipMap")}


def registered_operators() -> set[tuple[str, str]]:
    """The domains and names that `nnplay operators` lists."""
    page = subprocess.check_output([nnplay_ctypes.tool("nnplay"), "operators"], text=True)
    families = re.findall(r"^## (?:(\S+): )?.*\n\n((?:.+\n)+)", page, re.MULTILINE)
    return {(domain, name) for domain, names in families for name in re.findall(r"\w+", names)}


def left_out(cases: Iterable[Op]) -> set[tuple[str, str]]:
    covered = {(node.domain, node.name) for case in cases for node in case.nodes()}
    return registered_operators() - covered - GIVE_NO_NUMBERS


def open_session(runtime: Any, file: Path, threads: int) -> Any:
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    return runtime.InferenceSession(str(file), options)


def time_case(case: Op, folder: Path, arguments: argparse.Namespace) -> Times | None:
    """None if ONNX Runtime cannot run it."""
    import onnxruntime

    import nnplay

    model, feeds = build(case, arguments.dynamic)
    source, compiled = folder / "case.onnx", folder / "case.nnp"
    source.write_bytes(model.SerializeToString())
    nnplay.convert(source, compiled)
    ours = open_session(nnplay, compiled, arguments.threads)
    actual = ours.run(None, feeds)
    try:
        theirs = open_session(onnxruntime, source, arguments.threads)
        # On several threads, its ScatterND loses updates that meet.
        expected = open_session(onnxruntime, source, 1).run(None, feeds)
    except Exception:  # its errors have no base of their own
        return None
    if case.tolerance is not None and not max(map(error, actual, expected)) <= case.tolerance:
        raise ValueError("the answers differ")

    outputs = dict(zip((output.name for output in model.graph.output), expected, strict=True))
    contestants = (Nnplay(compiled, arguments.threads), OnnxRuntime(source, arguments.threads))
    loops = {}
    for side, (contestant, session) in enumerate(zip(contestants, (ours, theirs), strict=True)):
        contestant.bind(feeds, outputs)
        contestant.run()
        loops[f"C{side}"] = contestant.loop()
        loops[f"Python{side}"] = timeit.Timer(functools.partial(session.run, None, feeds)).timeit
    race = stopwatch.race(loops, arguments.seconds, arguments.threads != 1, ROUND_SECONDS)
    for contestant in contestants:
        contestant.close()
    return {name: (race[f"{name}0"].best, race[f"{name}1"].best) for name in INTERFACES}


def summarise(interface: str, ratios: list[float]) -> str:
    slow = sum(ratio > SLOW for ratio in ratios)
    return (
        f"Through {interface}, {len(ratios)} cases: geometric mean "
        f"{statistics.geometric_mean(ratios):.2f}, {slow} ({slow / len(ratios):.1%}) over {SLOW}, "
        f"worst {max(ratios):.2f}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the cases")
    parser.add_argument("--over", type=float, default=0, help="list only cases with such a ratio")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=0, help="of rounds, a case, beyond three")
    parser.add_argument("--dynamic", action="store_true", help="leave the first axes open")
    arguments = parser.parse_args()
    sys.path.insert(0, str(nnplay_ctypes.build_folder() / "python"))
    if missing := left_out(all_cases()):
        sys.exit(f"error: no case has {', '.join(sorted(name for _, name in missing))}")

    print("| nnplay | ONNX Runtime | ratio | from Python | case |\n|--:|--:|--:|--:|---|")
    ratios: dict[str, list[float]] = {interface: [] for interface in INTERFACES}
    failed = False
    for case in (case for case in all_cases() if re.search(arguments.pattern, str(case))):
        try:
            with tempfile.TemporaryDirectory() as folder:
                times = time_case(case, Path(folder), arguments)
        except Exception as failure:
            print(f"error: {case}: {failure}", file=sys.stderr)
            failed = True
            continue
        if times is None:
            print(f"ONNX Runtime does not run {case}", file=sys.stderr)
            continue
        for interface, (ours, theirs) in times.items():
            ratios[interface].append(ours / theirs)
        last = [each[-1] for each in ratios.values()]
        if max(last) >= arguments.over:
            cells = [*(f"{t * 1e6:.1f} µs" for t in times["C"]), *(f"{r:.2f}" for r in last), case]
            print("|", " | ".join(map(str, cells)), "|", flush=True)
    print("", *(summarise(*each) for each in ratios.items() if each[1]), sep="\n")
    sys.exit(failed)


if __name__ == "__main__":
    main()
