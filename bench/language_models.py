#!/usr/bin/env python3
"""Times a language model beside llama.cpp and ONNX Runtime, and measures its compact weights.

docs/language-models.md says how to make the two exports; llama.cpp's convert_hf_to_gguf.py makes
the GGUF file, in float32. The contestants take turns, and each one's best round counts.

    bench/language_models.py --builder int4/model.onnx --optimum float32/model.onnx \\
        --gguf float32.gguf --tokenizer tokenizer.json --threads 1 2
"""

import argparse
import ctypes
import math
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any, Protocol

import numpy as np

import accuracy  # noqa: F401 (for what it does before ONNX Runtime loads)
import nnplay
import stopwatch
from binding import Array

PROMPT = 128
LONG_PAST = 2048
DECODED = 16
ROUNDS = 7
ROOM = LONG_PAST + (ROUNDS + 1) * DECODED
COMPARED = 2000
OURS: dict[str, dict[str, Any]] = {
    "int4": {"weights": "int4", "quantize": "dynamic"},
    "int8": {"weights": "int8", "quantize": "dynamic"},
}


class Decoder(Protocol):
    def reset(self) -> None: ...
    def feed(self, tokens: Array) -> Array:
        """The logits after the last of these further tokens."""


class Nnplay:
    def __init__(self, file: Path, threads: int) -> None:
        self._player = nnplay.Player(nnplay.Model(file), threads=threads)

    def reset(self) -> None:
        self._player.reset_states()

    def feed(self, tokens: Array) -> Array:
        return np.asarray(self._player.run(tokens[None])[0][0])


class OnnxRuntime:
    """Past and present share their buffers, as under onnxruntime-genai."""

    def __init__(self, file: Path, threads: int) -> None:
        import onnx
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self._session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
        self._binding = self._session.io_binding()
        tensors = onnx.load(file, load_external_data=False).graph.initializer
        size = 2 * next(tensor.dims[1] for tensor in tensors if tensor.name == "cos_cache")
        self._buffers = []
        for port in self._session.get_inputs():
            if port.name.startswith("past"):
                zeros = np.zeros((1, port.shape[1], ROOM, size), np.float32)
                self._buffers.append(buffer := onnxruntime.OrtValue.ortvalue_from_numpy(zeros))
                self._binding.bind_ortvalue_input(port.name, buffer)
                self._binding.bind_ortvalue_output(
                    port.name.replace("past_key_values", "present"), buffer
                )
        self._length = 0

    def reset(self) -> None:
        self._length = 0

    def feed(self, tokens: Array) -> Array:
        self._length += len(tokens)
        self._binding.bind_cpu_input("input_ids", tokens[None])
        self._binding.bind_cpu_input("attention_mask", np.ones((1, self._length), np.int64))
        self._binding.bind_output("logits")
        self._session.run_with_iobinding(self._binding)
        return np.asarray(self._binding.get_outputs()[-1].numpy()[0, -1])


class LlamaCpp:
    def __init__(self, file: Path, threads: int, flash: bool = False) -> None:
        import llama_cpp

        self._logits = llama_cpp.llama_get_logits_ith
        self._model = llama_cpp.Llama(
            str(file),
            n_ctx=ROOM,
            n_threads=threads,
            n_threads_batch=threads,
            flash_attn=flash,
            verbose=False,
        )

    def reset(self) -> None:
        self._model.reset()

    def feed(self, tokens: Array) -> Array:
        self._model.eval(tokens.tolist())
        return np.ctypeslib.as_array(self._logits(self._model.ctx, -1), (self._model.n_vocab(),))


def quantize_gguf(source: Path, target: Path, kind: str) -> Path:
    import llama_cpp

    llama_cpp._logger.set_verbose(False)
    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
    if llama_cpp.llama_model_quantize(bytes(source), bytes(target), ctypes.byref(options)) != 0:
        raise SystemExit(f"llama.cpp cannot quantise {source}")
    return target


def english_tokens(arguments: argparse.Namespace) -> Array:
    """Of the text that is given, or of the prose in Python's own manual."""
    import tokenizers

    if arguments.text:
        text = arguments.text.read_text(encoding="utf-8")
    else:
        paragraphs = "\n\n".join(topics[name] for name in ("objects", "execmodel", "types")).split(
            "\n\n"
        )
        text = "\n\n".join(
            " ".join(each.split()) for each in paragraphs if re.match(r"[A-Z].{40}", each)
        )
    tokens = tokenizers.Tokenizer.from_file(str(arguments.tokenizer)).compile().encode(text).ids
    if len(tokens) < ROOM:
        raise SystemExit(f"the text has {len(tokens)} tokens, and {ROOM} are needed")
    return np.array(tokens[:ROOM], np.int64)


def log_probabilities(decoder: Decoder, tokens: Array) -> Array:
    """After each token, which it takes one at a time, as it would its own."""
    decoder.reset()
    rows = np.stack([decoder.feed(tokens[i : i + 1]).astype(np.float32) for i in range(COMPARED)])
    rows -= rows.max(axis=1, keepdims=True)
    return np.asarray(rows - np.log(np.exp(rows).sum(axis=1, keepdims=True)))


def best_rates(
    decoders: dict[str, Decoder], job: Callable[[Decoder], int], rests: bool
) -> dict[str, float]:
    """Tokens a second. The job says how many it took."""
    rates = dict.fromkeys(decoders, 0.0)
    for _ in range(ROUNDS):
        for name, decoder in decoders.items():
            if rests:
                stopwatch.wait_for_threads_to_rest()
            start = time.perf_counter()
            count = job(decoder)
            rates[name] = max(rates[name], count / (time.perf_counter() - start))
    return rates


def time_jobs(decoders: dict[str, Decoder], tokens: Array, threads: int) -> None:
    def read_prompt(decoder: Decoder) -> int:
        decoder.reset()
        decoder.feed(tokens[:PROMPT])
        return PROMPT

    def decode(decoder: Decoder) -> int:
        for i in range(DECODED):
            decoder.feed(tokens[i : i + 1])
        return DECODED

    columns = [best_rates(decoders, job, threads > 1) for job in (read_prompt, decode)]
    for decoder in decoders.values():
        decoder.reset()
        for part in np.split(tokens[:LONG_PAST], LONG_PAST // PROMPT):
            decoder.feed(part)
    columns.append(best_rates(decoders, decode, threads > 1))
    print(
        f"\ntokens a second on {threads} thread(s): prompt of {PROMPT}, decoding, after {LONG_PAST}"
    )
    for name in decoders:
        print(f"{name:32}", *(f"{column[name]:7.0f}" for column in columns), flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--builder", type=Path, required=True, help="onnxruntime-genai's int4 file")
    parser.add_argument("--optimum", type=Path, required=True, help="Optimum's float32 export")
    parser.add_argument("--gguf", type=Path, required=True, help="the same model in float32")
    parser.add_argument("--tokenizer", type=Path, required=True)
    parser.add_argument("--text", type=Path, help="English (default: from Python's manual)")
    parser.add_argument("--threads", type=int, nargs="*", default=[1], help="none, to time nothing")
    parser.add_argument("--divergence", action="store_true", help="measure the KL from float32")
    parser.add_argument(
        "--keep", type=Path, help="a folder for the converted files, which are reused"
    )
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    tokens = english_tokens(arguments)
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.keep or temporary

        def converted(source: Path, name: str, **options: Any) -> Path:
            file = Path(folder, f"{name}.nnp")
            if not file.exists():
                nnplay.convert(source, file, decoder=True, **options)
            return file

        rows: dict[str, tuple[Path, Callable[[Path, int], Decoder]]] = {
            "nnplay, the builder's int4": (converted(arguments.builder, "builder"), Nnplay),
            "ONNX Runtime, the same": (arguments.builder, OnnxRuntime),
        }
        for name, options in OURS.items():
            rows[f"nnplay, Optimum's in {name}"] = (
                converted(arguments.optimum, name, **options),
                Nnplay,
            )
        for kind in ("Q4_0", "Q8_0"):
            file = quantize_gguf(arguments.gguf, Path(folder, f"{kind}.gguf"), kind)
            rows[f"llama.cpp {kind}"] = (file, LlamaCpp)
            rows[f"llama.cpp {kind}, flash"] = (
                file,
                lambda file, threads: LlamaCpp(file, threads, True),
            )

        for threads in arguments.threads:
            time_jobs(
                {name: make(file, threads) for name, (file, make) in rows.items()}, tokens, threads
            )
        if not arguments.divergence:
            return
        truth = log_probabilities(Nnplay(converted(arguments.optimum, "float32"), 2), tokens)
        print(f"\non {COMPARED} tokens: the file's MB, and the KL from float32")
        for name, (file, make) in rows.items():
            if name.endswith("flash") or make is OnnxRuntime:
                continue
            differences = np.exp(truth) * (truth - log_probabilities(make(file, 2), tokens))
            divergence = math.fsum(differences.sum(axis=1)) / COMPARED
            print(f"{name:32} {file.stat().st_size / 1e6:7.1f} {divergence:7.4f}", flush=True)


if __name__ == "__main__":
    main()
