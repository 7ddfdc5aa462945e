"""Times the WebAssembly player under Node in turn with the native one, and prints a Markdown table.

Both play one file, on one thread. The former's time includes copying its inputs and outputs.
It needs scripts/build-wasm.

    PYTHONPATH=bench .venv/bin/python bench/web/against_native.py mobilenet_v2 yunet --isa avx2
"""

import contextlib
import json
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import cases
import stopwatch
from binding import Array, nnplay_ctypes

MODULE = Path(__file__).resolve().parents[2] / "build-wasm" / "nnplay.mjs"
ARRAYS = {"bool": "Uint8", "float16": "Uint16", "int64": "BigInt64", "uint64": "BigUint64"}


@contextlib.contextmanager
def node_loop(model: Path, feeds: Mapping[str, Array]) -> Iterator[stopwatch.Loop]:
    inputs = []
    for index, (name, array) in enumerate(feeds.items()):
        path = model.with_name(f"{index}.bin")
        array.tofile(path)
        elements = ARRAYS.get(array.dtype.name, array.dtype.name.capitalize()) + "Array"
        inputs.append({"name": name, "path": str(path), "shape": array.shape, "array": elements})
    script = Path(__file__).with_name("loop.mjs")
    command = ["node", str(script), MODULE.as_uri(), str(model), json.dumps(inputs)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as node:

        def loop(count: int) -> float:
            assert node.stdin and node.stdout
            print(count, file=node.stdin, flush=True)
            return float(node.stdout.readline())

        yield loop


def main() -> None:
    parser = cases.argument_parser(__doc__)
    parser.add_argument("--seconds", type=float, default=4, help="of rounds, a row (default: 4)")
    parser.add_argument("--isa", help="the native kernel set (default: this CPU's best)")
    arguments = parser.parse_args()
    if not MODULE.exists():
        parser.error("there is no build-wasm/nnplay.mjs; run scripts/build-wasm")

    print("| model | WebAssembly, ms | native, ms | ratio |\n|---|--:|--:|--:|")
    for row in cases.chosen_rows(arguments, every_shape=False):
        feeds = row.case.feeds(row.label)
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "model.nnp")
            nnplay_ctypes.convert(row.case.model, path)
            call = nnplay_ctypes.Player(nnplay_ctypes.Model(path), 1, arguments.isa).bind(feeds)
            with node_loop(path, feeds) as loop:
                loops = {
                    "web": loop,
                    "native": stopwatch.native_loop(call.function, call.arguments),
                }
                times = stopwatch.race(loops, arguments.seconds, threaded=False)
        web, native = (1e3 * times[name].best for name in loops)
        print(f"| {row.name} | {web:.3g} | {native:.3g} | {web / native:.2f} |", flush=True)


if __name__ == "__main__":
    main()
