#!/usr/bin/env python3
"""Decodes greedily with the cache as state, beside ONNX Runtime, which is handed its cache back.

The model is a decoder as bench/make_models.py exports them. Both must choose the same tokens. The
time is the median of the last steps, taken in turns.

    bench/decoding.py distilgpt2/model.onnx --tokens 512 --threads 1
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import accuracy  # noqa: F401 (for what it does before ONNX Runtime loads)
import stopwatch
from binding import Array, nnplay_ctypes

TIMED_STEPS = 24


def feeds_for(tokens: list[int], past: int) -> dict[str, Array]:
    return {
        "input_ids": np.array([tokens[past:]]),
        "attention_mask": np.ones((1, len(tokens)), np.int64),
        "position_ids": np.arange(past, len(tokens))[None],
    }


class OnnxRuntimeDecoder:
    """The cache goes from outputs to inputs as OrtValues, so Python copies none of it."""

    def __init__(self, file: Path, threads: int) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self._wrap = onnxruntime.OrtValue.ortvalue_from_numpy
        self._session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
        caches = [port for port in self._session.get_inputs() if port.name.startswith("past")]
        self.pairs = {port.name: port.name.replace("past_key_values", "present") for port in caches}
        self._cache = {
            port.name: self._wrap(np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32))
            for port in caches
        }

    def step(self, feeds: dict[str, Array]) -> tuple[Array, float]:
        """The next token's logits, and the seconds that the run took."""
        inputs = {name: self._wrap(array) for name, array in feeds.items()} | self._cache
        start = time.perf_counter()
        logits, *cache = self._session.run_with_ort_values(["logits", *self.pairs.values()], inputs)
        seconds = time.perf_counter() - start
        self._cache = dict(zip(self.pairs, cache, strict=True))
        return logits.numpy()[0, -1].copy(), seconds


class NnplayDecoder:
    def __init__(self, source: Path, file: Path, pairs: dict[str, str], threads: int) -> None:
        flags = [f"--state={past}={present}" for past, present in pairs.items()]
        nnplay_ctypes.convert(source, file, *flags)
        self._player = nnplay_ctypes.Player(nnplay_ctypes.Model(file), threads)

    def step(self, feeds: dict[str, Array]) -> tuple[Array, float]:
        run = self._player.bind(feeds)
        start = time.perf_counter()
        run()
        seconds = time.perf_counter() - start
        return self._player.outputs()["logits"][0, -1], seconds


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("--tokens", type=int, default=512, help="at the middle of the timed steps")
    parser.add_argument("--prompt", type=int, default=400, help="seeded tokens (default: 400)")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()

    tokens: list[int] = np.random.default_rng(0).integers(1000, 20000, arguments.prompt).tolist()
    last, past = arguments.tokens + TIMED_STEPS // 2, 0
    times: list[list[float]] = [[], []]
    with tempfile.TemporaryDirectory() as folder:
        theirs = OnnxRuntimeDecoder(arguments.model, arguments.threads)
        ours = NnplayDecoder(
            arguments.model, Path(folder, "m.nnp"), theirs.pairs, arguments.threads
        )
        while len(tokens) <= last:
            chosen = set()
            for step, taken in zip((ours.step, theirs.step), times, strict=True):
                if arguments.threads > 1 and len(tokens) > last - TIMED_STEPS:
                    stopwatch.wait_for_threads_to_rest()
                logits, seconds = step(feeds_for(tokens, past))
                logits[tokens] = -np.inf  # or greedy decoding soon repeats itself
                chosen.add(int(logits.argmax()))
                taken.append(seconds)
            if len(chosen) > 1:
                sys.exit(f"the two choose different tokens after {len(tokens)}: {chosen}")
            past = len(tokens)
            tokens += chosen

    our_time, their_time = (statistics.median(taken[-TIMED_STEPS:]) for taken in times)
    print(f"the same {len(tokens) - arguments.prompt} tokens")
    print(
        f"a step at {arguments.tokens} tokens: nnplay {our_time * 1e3:.2f} ms, "
        f"ONNX Runtime {their_time * 1e3:.2f} ms, ratio {our_time / their_time:.2f}"
    )


if __name__ == "__main__":
    main()
