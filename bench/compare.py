#!/usr/bin/env python3
"""Times nnplay beside ONNX Runtime, OpenVINO and ncnn, and prints a Markdown table.

All get the same file and inputs, and nnplay converts with no flags. A runtime is timed only if its
answers are within the model's tolerance of unoptimised ONNX Runtime's. They take short rounds in
turn, and each one's best round counts. "ratio" is nnplay's time over that of the faster of ONNX
Runtime and OpenVINO in float32. "as they come" also counts OpenVINO in the precision that it picks
itself, whatever its error. The exit status is 1 if nnplay fails on a row. The peer "onednn" is
nnplay itself, converted with --backend onednn, and "ort_api" is libnnplay_onnxruntime.so.

    bench/compare.py resnet18 'minilm@1x16' --threads 1,2 --seconds 2
"""

import argparse
import contextlib
import itertools
import json
import multiprocessing
import platform
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

import cases
import stopwatch
from accuracy import Reference, worst_error
from cases import Row
from contestants import (
    Arrays,
    Contestant,
    Nnplay,
    NnplayAsOnnxRuntime,
    NnplayOnOneDnn,
    OnnxRuntime,
    OpenVino,
    OpenVinoAsItComes,
)
from contestants.ncnn import Ncnn

PEERS: dict[str, type[Contestant]] = {
    kind.package: kind
    for kind in (
        NnplayOnOneDnn,
        NnplayAsOnnxRuntime,
        OnnxRuntime,
        OpenVino,
        OpenVinoAsItComes,
        Ncnn,
    )
}
RATIO_PEERS = ("onnxruntime", "openvino")  # those that read the ONNX file itself
# A row is large if the faster of those takes this long on the fewest threads that are timed.
LARGE_US = 1000
STARTUP_PROCESSES = 3

Record = dict[str, Any]


def _memory_bytes(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", status)[0])


def _start_up(
    kind: type[Contestant], file: Path, threads: int, feeds: Arrays, like: Arrays
) -> Record:
    """Loads and runs a model. The memory is what that adds to the process, the library included."""
    Path("/proc/self/clear_refs").write_text("5")  # restarts the high-water mark
    before = _memory_bytes("VmRSS")
    kind.start()
    start = time.perf_counter()
    contestant = kind(file, threads)
    load = time.perf_counter() - start
    contestant.bind(feeds, like)
    start = time.perf_counter()
    contestant.run()
    first_run = time.perf_counter() - start
    contestant.run()  # ONNX Runtime lays out its memory anew on the second run
    peak = _memory_bytes("VmHWM") - before
    contestant.close()
    return {"load_us": 1e6 * load, "first_run_us": 1e6 * first_run, "peak_bytes": peak}


def _start_up_afresh(times: int, *arguments: Any) -> Record:
    """The best of each of `_start_up`'s figures, over new processes."""
    context = multiprocessing.get_context("spawn")
    trials = []
    for _ in range(times):
        with ProcessPoolExecutor(1, context) as process:
            try:
                trials.append(process.submit(_start_up, *arguments).result())
            except BrokenProcessPool:
                raise RuntimeError("it crashes") from None
    return {key: min(trial[key] for trial in trials) for key in trials[0]}


@contextlib.contextmanager
def _noting_failure(result: Record) -> Iterator[None]:
    """A runtime that cannot do a row drops out of that row alone."""
    try:
        yield
    except Exception as failure:
        result["failure"] = " ".join(str(failure).split()) or type(failure).__name__


def measure(
    row: Row, kinds: Sequence[type[Contestant]], arguments: argparse.Namespace, scratch: Path
) -> Iterator[Record]:
    """One record for each thread count."""
    case, feeds = row.case, row.case.feeds(row.label)
    expected = Reference(case.model).run(feeds)
    prepared: dict[str, Record] = {kind.package: {} for kind in kinds}
    files = {}
    for kind in kinds:
        with _noting_failure(prepared[kind.package]):
            files[kind] = kind.prepare(row, scratch, arguments.models / ".cache")

    for threads in arguments.threads:
        results = {name: dict(result) for name, result in prepared.items()}
        with contextlib.ExitStack() as loaded:
            loops = {}
            for kind, file in files.items():
                result, setup = results[kind.package], (kind, file, threads, feeds, expected)
                with _noting_failure(result):
                    if arguments.startup:
                        stopwatch.wait_for_threads_to_rest()
                        result |= _start_up_afresh(STARTUP_PROCESSES, *setup)
                    elif kind.may_crash:
                        _start_up_afresh(1, *setup)
                    contestant = loaded.enter_context(contextlib.closing(kind(file, threads)))
                    contestant.bind(feeds, expected)
                    contestant.run()
                    actual = case.judged(contestant.outputs())
                    error = worst_error(actual, case.judged(expected), case.absolute)
                    if kind.is_float32 and not error <= case.tolerance:
                        raise RuntimeError(f"its error is {error:.2g}, above {case.tolerance:g}")
                    result["error"] = error
                    loops[kind.package] = contestant.loop()
            peak = stopwatch.peak_gflops()
            for name, latency in stopwatch.race(loops, arguments.seconds, threads > 1).items():
                results[name] |= {
                    "best_us": 1e6 * latency.best,
                    "median_us": 1e6 * latency.median,
                    "rounds": latency.rounds,
                }
        yield {
            "model": row.name,
            "threads": threads,
            "ratio": _ratio(results, RATIO_PEERS),
            "as_they_come": _ratio(results, [*RATIO_PEERS, OpenVinoAsItComes.package]),
            "ncnn_ratio": _ratio(results, ["ncnn"]),
            "peak_gflops": peak,
            "runtimes": results,
        }


def _ratio(results: dict[str, Record], peers: Iterable[str]) -> float | None:
    times = {name: result["best_us"] for name, result in results.items() if "best_us" in result}
    rivals = [times[peer] for peer in peers if peer in times]
    return times["nnplay"] / min(rivals) if rivals and "nnplay" in times else None


def _duration(microseconds: float) -> str:
    value, unit = (microseconds, "µs") if microseconds < 1000 else (microseconds / 1000, "ms")
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"


def _print_table(
    records: Sequence[Record], kinds: Sequence[type[Contestant]], key: str, ratios: Sequence[str]
) -> None:
    def cell(result: Record) -> str:
        if key not in result or "failure" in result:
            return "–"
        if key == "error":
            return f"{result[key]:.1e}"
        return f"{result[key] / 2**20:.1f} MiB" if key == "peak_bytes" else _duration(result[key])

    titles = [*(kind.title for kind in kinds), *(name.replace("_", " ") for name in ratios)]
    lines = [["model", "threads", *titles]]
    for record in records:
        cells = [cell(record["runtimes"][kind.package]) for kind in kinds]
        cells += ["–" if record[name] is None else f"{record[name]:.2f}" for name in ratios]
        lines.append([record["model"], str(record["threads"]), *cells])
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    lines.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    for name, *cells in lines:
        print("|", " | ".join([name.ljust(first), *map(str.rjust, cells, widths)]), "|")


def _print_means(records: Sequence[Record], ratios: Sequence[str]) -> None:
    """Small rows are mostly the peers' overhead, and would flatter a mean of all."""
    counts = sorted({record["threads"] for record in records})
    timed = [record for record in records if record["ratio"]]
    large = {
        each["model"]
        for each in timed
        if each["threads"] == counts[0]
        and each["runtimes"]["nnplay"]["best_us"] / each["ratio"] >= LARGE_US
    }
    for size, threads in itertools.product(("over", "under"), counts):
        rows = [r for r in timed if r["threads"] == threads]
        rows = [r for r in rows if (r["model"] in large) == (size == "over")]
        if len(rows) > 1:
            means = (statistics.geometric_mean(row[name] for row in rows) for name in ratios)
            figures = ", and as they come ".join(f"{mean:.2f}" for mean in means)
            print(
                f"Geometric mean of {len(rows)} rows {size} 1 ms on {threads} thread(s): {figures}."
            )


def print_report(report: Record, kinds: Sequence[type[Contestant]], startup: bool) -> None:
    records = report["rows"]
    ratios = ["ratio", *(["as_they_come"] if OpenVinoAsItComes in kinds else [])]
    _print_table(records, kinds, "best_us", [*ratios, *(["ncnn_ratio"] if Ncnn in kinds else [])])
    if startup:
        titles = {"load_us": "Load", "first_run_us": "First run", "peak_bytes": "Peak memory"}
        for key, title in titles.items():
            print(f"\n{title}, in a new process:\n")
            _print_table(records, kinds, key, [])
    if not Nnplay.is_float32:
        print("\nThe largest error, over the largest output:\n")
        _print_table(
            [r for r in records if r["threads"] == records[0]["threads"]], kinds, "error", []
        )
    print()
    _print_means(records, ratios)
    peaks = [record["peak_gflops"] for record in records]
    versions = ", ".join(f"{kind.title} {report['versions'][kind.package]}" for kind in kinds)
    print(f"{report['cpu']}, {min(peaks):.0f} to {max(peaks):.0f} GFLOP/s a core. {versions}.")
    failures = {
        f"- {record['model']}, {kind.title}: {result['failure'][:200]}": None
        for record in records
        for kind in kinds
        if "failure" in (result := record["runtimes"][kind.package])
    }
    if failures:
        print("\nNot timed:\n", *failures, sep="\n")


def _cpu_name() -> str:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return names[0] if names else platform.machine()


def _parse_arguments() -> argparse.Namespace:
    def counts(text: str) -> list[int]:
        numbers = [int(word) for word in text.split(",")]
        if min(numbers) < 1:
            raise ValueError
        return numbers

    installed = [name for name, kind in PEERS.items() if kind.version()]

    def peers(text: str) -> list[str]:
        names = [name for name in text.split(",") if name != "none"]
        if missing := set(names) - set(installed):
            raise argparse.ArgumentTypeError(f"{sorted(missing)} not among {installed} or none")
        return names

    parser = cases.argument_parser(__doc__)
    parser.add_argument("--threads", type=counts, default=[1], metavar="N,N", help="default: 1")
    parser.add_argument("--seconds", type=float, default=5, help="of rounds, a row (default: 5)")
    parser.add_argument(
        "--peers", type=peers, default=installed, help=f"default: {','.join(installed)}"
    )
    parser.add_argument(
        "--startup", action="store_true", help="also load time, first run and peak memory"
    )
    parser.add_argument("--small", action="store_true", help="convert with --optimize size")
    parser.add_argument(
        "--fast", action="store_true", help="convert with --precision fast, and also list errors"
    )
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw the ratios")
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")
    return parser.parse_args()


def main() -> None:
    arguments = _parse_arguments()
    if arguments.small:
        Nnplay.flags = ("--optimize", "size")
    if arguments.fast:
        Nnplay.flags += ("--precision", "fast")
        Nnplay.is_float32 = False
    rows = cases.chosen_rows(arguments, every_shape=False)
    kinds: list[type[Contestant]] = [Nnplay, *(PEERS[name] for name in arguments.peers)]
    versions = {kind.package: kind.version() for kind in kinds}
    records: list[Record] = []
    for index, row in enumerate(rows, 1):
        if sys.stderr.isatty():
            print(f"[{index}/{len(rows)}] {row.name}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as scratch:
            records += measure(row, kinds, arguments, Path(scratch))

    report = {"cpu": _cpu_name(), "versions": versions, "rows": records}
    if arguments.json:
        print(json.dumps(report, indent=1))
    else:
        print_report(report, kinds, arguments.startup)
    if arguments.chart:
        import chart  # only this needs matplotlib

        chart.draw(records, arguments.chart)
    sys.exit(any("failure" in record["runtimes"]["nnplay"] for record in records))


if __name__ == "__main__":
    main()
