#!/usr/bin/env python3
"""Times generated C against the player, and against the C of emx-onnx-cgen.

Both are compiled with -O3 -march=native, and each must agree with ONNX Runtime before it is timed.
emx-onnx-cgen is left out unless its command is on the path, or is given with --emx.

    NNPLAY_TEST_DATA=DIR bench/generated_c.py --keep build/generated mnist silero_vad
"""

import argparse
import contextlib
import ctypes as c
import json
import os
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

import cases
import stopwatch
from accuracy import Reference, error
from binding import nnplay_ctypes
from cases import Row
from contestants import Arrays, Nnplay

FLAGS = ("-O3", "-march=native", "-shared", "-fPIC")
LIMIT_SECONDS = 300  # for each command
OURS, PEER, PLAYER = "generated", "emx", "player"


class UnhandledError(Exception):
    """A generator fails on the model, or gives a wrong answer."""


def execute(*command: str | Path) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=LIMIT_SECONDS)
    except subprocess.TimeoutExpired as expired:
        raise UnhandledError(f"{Path(command[0]).name} takes too long") from expired
    if done.returncode != 0:
        raise UnhandledError((done.stderr or done.stdout).strip().rpartition("\n")[2][:160])
    return done.stdout


def compile_entry(folder: Path, source: str, setup: str, call: str, pointers: int) -> None:
    """Builds entry.so, whose `entry` takes an array of the pointers that `call` is to get."""
    arguments = ", ".join(f"p[{i}]" for i in range(pointers))
    (folder / "entry.c").write_text(
        f'#include "{source}"\n{setup}\nvoid entry(void** p) {{ {call}{arguments}); }}\n'
    )
    execute(
        os.environ.get("CC", "cc"), *FLAGS, folder / "entry.c", "-o", folder / "entry.so", "-lm"
    )


def build_ours(row: Row, feeds: Arrays, outputs: int, folder: Path) -> None:
    flags = []
    for name, x in feeds.items():
        flags += ["--shape", f"{name}={'x'.join(map(str, x.shape))}"] if x.ndim > 0 else []
    execute(
        nnplay_ctypes.tool("nnplay"),
        "codegen",
        row.case.model,
        "-o",
        folder,
        "--name",
        "net",
        *flags,
    )
    setup = "static net_context context;\nvoid setup(void) { net_init(&context); }"
    compile_entry(folder, "net.c", setup, "net_run(&context, ", len(feeds) + outputs)


def build_peer(row: Row, feeds: Arrays, outputs: int, folder: Path, command: str) -> None:
    model = onnx.load(row.case.model)
    for value in model.graph.input:
        if value.name in feeds:
            dims = value.type.tensor_type.shape.dim
            for dim, extent in zip(dims, feeds[value.name].shape, strict=True):
                dim.dim_value = extent
    fixed = folder / "model.onnx"
    onnx.save(model, fixed)
    execute(command, "compile", fixed, folder / "model.c", "--model-name", "model")
    weights = folder.resolve() / "model.bin"
    load = f"model_load({json.dumps(str(weights))});" if weights.exists() else ""
    compile_entry(
        folder, "model.c", f"void setup(void) {{ {load} }}", "model(", len(feeds) + outputs
    )


def built(folder: Path, build: Callable[[Path], None]) -> Path:
    """The library in `folder`. Neither a success nor a failure that is there is tried again."""
    library, failure = folder / "entry.so", folder / "failure.txt"
    if not library.exists() and not failure.exists():
        folder.mkdir(parents=True, exist_ok=True)
        try:
            build(folder)
        except UnhandledError as reason:
            failure.write_text(str(reason))
    if failure.exists():
        raise UnhandledError(failure.read_text())
    return library


def checked_loop(row: Row, path: Path, feeds: Arrays, expected: Arrays) -> stopwatch.Loop:
    library = c.CDLL(str(path.resolve()))
    outputs = [np.zeros_like(y, order="C") for y in expected.values()]
    arrays = [*feeds.values(), *outputs]
    pointers = (c.c_void_p * len(arrays))(*(x.ctypes.data for x in arrays))
    library.setup()
    library.entry(pointers)
    for actual, wanted in zip(outputs, expected.values(), strict=True):
        if not (wrong := error(actual, wanted, row.case.absolute)) <= row.case.tolerance:
            raise UnhandledError(f"its error is {wrong:.2g}")
    loop = stopwatch.native_loop(library.entry, [pointers])
    return lambda count, _alive=(arrays, pointers): loop(count)  # type: ignore[misc]


def measure(row: Row, folder: Path, arguments: argparse.Namespace) -> dict[str, float]:
    feeds = row.case.feeds(row.label)
    expected = Reference(row.case.model).run(feeds)
    builds: dict[str, Callable[[Path], None]] = {}
    if OURS in arguments.only:
        builds[OURS] = lambda place: build_ours(row, feeds, len(expected), place)
    if arguments.emx and PEER in arguments.only:
        builds[PEER] = lambda place: build_peer(row, feeds, len(expected), place, arguments.emx)
    loops = {}
    for name, build in builds.items():
        try:
            library = built(folder / name, build)
            if arguments.seconds > 0:
                loops[name] = checked_loop(row, library, feeds, expected)
        except UnhandledError as reason:
            print(f"{row.name}: no {name}: {reason}", flush=True)
    if not loops:
        return {}
    with contextlib.closing(Nnplay(Nnplay.prepare(row, folder, folder), 1)) as player:
        player.bind(feeds, {})
        player.run()
        race = stopwatch.race({**loops, PLAYER: player.loop()}, arguments.seconds, False)
    return {name: latency.best for name, latency in race.items()}


def main() -> None:
    parser = cases.argument_parser(__doc__)
    parser.add_argument("--emx", default=shutil.which("emx-onnx-cgen"), metavar="COMMAND")
    parser.add_argument("--only", default=f"{OURS},{PEER}", help=f"{OURS} or {PEER}")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the builds, and reuse them")
    parser.add_argument(
        "--seconds", type=float, default=2, help="a row; 0 only builds (default: 2)"
    )
    arguments = parser.parse_args()

    ratios: dict[str, list[float]] = {PLAYER: [], PEER: []}
    with tempfile.TemporaryDirectory() as temporary:
        for row in cases.chosen_rows(arguments, every_shape=False):
            times = measure(row, Path(arguments.keep or temporary, row.name), arguments)
            if OURS not in times:
                continue
            line = f"{row.name:20} {times[OURS] * 1e3:9.3f} ms"
            for name in (name for name in ratios if name in times):
                ratios[name].append(times[OURS] / times[name])
                line += f"   {name} {times[name] * 1e3:9.3f} ms, ratio {ratios[name][-1]:5.3f}"
            print(line, flush=True)
    for name, values in ratios.items():
        if values:
            mean = statistics.geometric_mean(values)
            print(f"{name}: geometric mean of {len(values)} is {mean:.3f}, worst {max(values):.3f}")


if __name__ == "__main__":
    main()
