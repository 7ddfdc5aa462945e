#!/usr/bin/env python3
"""Measures what int8 saves and costs, against float32 and ONNX Runtime's quantiser.

Both quantisers calibrate on the same samples and are judged on others. ONNX Runtime's runs twice,
with per-channel weights of 8 bits and of 7 (reduce_range), since the first can saturate on AVX2.
The pictures are crops of NNPLAY_TEST_DATA/images, and Debian's dataset-fashion-mnist.
"""

import argparse
import gzip
import json
import logging
import re
import tempfile
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from accuracy import Reference
from binding import Array, nnplay_ctypes
from cases import MADE_MODELS, Case, shared_folder
from contestants import Arrays, Contestant, Nnplay, OnnxRuntime
from stopwatch import race

HERE = Path(__file__).resolve().parent
FASHION_DATA = Path("/usr/share/datasets/fashion-mnist")
FASHION_BATCH = 250
CALIBRATION_SAMPLES = 32
TEST_CROPS = 32
FLOAT = "nnplay float32"


@dataclass(frozen=True)
class Task:
    model: Path
    calibration: list[Arrays]  # none for dynamic quantisation
    tests: list[Arrays]
    timed: Arrays
    classes: Array | None = None  # the right answers to the tests, if they are known


def crops(count: int, seed: int) -> list[Arrays]:
    """Squares of random place and size, normalised as for ImageNet."""
    from PIL import Image

    folder = shared_folder()
    if folder is None:
        raise SystemExit("set NNPLAY_TEST_DATA to a folder that has pictures in images/")
    pictures = [Image.open(file).convert("RGB") for file in sorted(folder.glob("images/*.png"))]
    rng, samples = np.random.default_rng(seed), list[Arrays]()
    for index in range(count):
        picture = pictures[index % len(pictures)]
        side = int(min(picture.size) * rng.uniform(0.4, 1))
        left, top = (int(rng.integers(extent - side + 1)) for extent in picture.size)
        pixels = np.asarray(picture.crop((left, top, left + side, top + side)).resize((224, 224)))
        normalised = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        samples.append({"input": np.asarray(normalised.transpose(2, 0, 1)[None], "f", order="C")})
    return samples


def classifier(folder: Path) -> Task:
    tests = crops(TEST_CROPS, seed=2)
    return Task(folder / "model.onnx", crops(CALIBRATION_SAMPLES, seed=1), tests, tests[0])


def word_pieces(sentence: str, vocabulary: Mapping[str, int]) -> list[int]:
    """BERT's tokens: of each word, the longest known piece and then again of what is left."""
    plain = unicodedata.normalize("NFD", sentence.lower()).encode("ascii", "ignore").decode()
    pieces = ["[CLS]"]
    for word in re.findall(r"[a-z0-9]+|\S", plain):
        start = 0
        while start < len(word):
            prefix = "##" if start else ""
            ends = range(start + 1, len(word) + 1)
            end = max(end for end in ends if prefix + word[start:end] in vocabulary)
            pieces.append(prefix + word[start:end])
            start = end
    return [vocabulary[piece] for piece in [*pieces, "[SEP]"]]


def minilm(folder: Path) -> Task:
    from huggingface_hub import hf_hub_download

    tokenizer = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"))
    vocabulary = json.loads(tokenizer.read_bytes())["model"]["vocab"]
    tests = list[Arrays]()
    for sentence in (HERE / "sentences.txt").read_text(encoding="utf-8").splitlines():
        ids = np.array([word_pieces(sentence, vocabulary)], np.int64)
        mask, types = np.ones_like(ids), np.zeros_like(ids)
        tests.append({"input_ids": ids, "attention_mask": mask, "token_type_ids": types})
    return Task(folder / "model.onnx", [], tests, Case.load(folder).feeds())


def fashion(_: Path) -> Task:
    def read(name: str, header_bytes: int) -> Array:
        data = gzip.decompress((FASHION_DATA / f"{name}-ubyte.gz").read_bytes())
        return np.frombuffer(data, np.uint8, offset=header_bytes)

    def batches(split: str, count: int, size: int) -> list[Arrays]:
        pixels = read(f"{split}-images-idx3", 16).reshape(-1, size, 1, 28, 28)[:count]
        return [{"image": ((batch - 72.9) / 90.0).astype(np.float32)} for batch in pixels]

    classes = read("t10k-labels-idx1", 8)
    calibration = batches("train", CALIBRATION_SAMPLES, 1)
    tests = batches("t10k", len(classes) // FASHION_BATCH, FASHION_BATCH)
    model = HERE.parent / "examples" / "demo" / "fashion.onnx"
    return Task(model, calibration, tests, calibration[0], classes)


TASKS: dict[str, Callable[[Path], Task]] = {
    "resnet50": classifier,
    "mobilenet_v2": classifier,
    "minilm": minilm,
    "fashion": fashion,
}


def quantize_with_nnplay(task: Task, target: Path) -> None:
    with tempfile.TemporaryDirectory() as samples:
        for index, feeds in enumerate(task.calibration):
            [array] = feeds.values()
            np.save(Path(samples, str(index)), array)
        flags = ["int8", "--calibration", samples] if task.calibration else ["dynamic"]
        nnplay_ctypes.convert(task.model, target, "--quantize", *flags)


def quantize_with_onnx_runtime(task: Task, target: Path, reduce_range: bool) -> None:
    from onnxruntime import quantization

    logging.disable(logging.WARNING)
    weights = {"weight_type": quantization.QuantType.QInt8, "per_channel": True}
    with tempfile.TemporaryDirectory() as scratch:
        fused = Path(scratch, "fused.onnx")
        quantization.quant_pre_process(task.model, fused, skip_symbolic_shape=True)
        if not task.calibration:
            quantization.quantize_dynamic(fused, target, reduce_range=reduce_range, **weights)
            return
        samples = iter(task.calibration)
        quantization.quantize_static(
            fused,
            target,
            SimpleNamespace(get_next=lambda: next(samples, None)),
            activation_type=quantization.QuantType.QUInt8,
            reduce_range=reduce_range,
            **weights,
        )


def make_files(task: Task, folder: Path) -> dict[str, Path]:
    """The contestants' files, by title. Those that are already in the folder are kept."""
    makers: dict[str, tuple[str, Callable[[Path], object]]] = {
        FLOAT: ("float32.nnp", lambda file: nnplay_ctypes.convert(task.model, file)),
        "nnplay int8": ("int8.nnp", lambda file: quantize_with_nnplay(task, file)),
        "ONNX Runtime int8": ("8.onnx", lambda file: quantize_with_onnx_runtime(task, file, False)),
        "ONNX Runtime 7-bit": ("7.onnx", lambda file: quantize_with_onnx_runtime(task, file, True)),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, make in makers.values():
        if not (folder / name).exists():
            make(folder / name)
    return {title: folder / name for title, (name, _) in makers.items()}


def load(file: Path, threads: int) -> Contestant:
    return (Nnplay if file.suffix == ".nnp" else OnnxRuntime)(file, threads)


def cosine(x: Array, y: Array) -> float:
    x, y = x.astype(np.float64).ravel(), y.astype(np.float64).ravel()
    return float(x @ y / np.sqrt((x @ x) * (y @ y)))


def accuracy(task: Task, file: Path, expected: Sequence[Arrays]) -> str:
    """The first output's mean and least cosine to float32, and the share of right classes."""
    contestant, name = load(file, 1), next(iter(expected[0]))
    outputs, cosines = list[Array](), list[float]()
    for feeds, wanted in zip(task.tests, expected, strict=True):
        contestant.bind(feeds, wanted)
        contestant.run()
        outputs.append(contestant.outputs()[name].copy())
        cosines += map(cosine, outputs[-1], wanted[name])
    contestant.close()
    text = f"cosine {np.mean(cosines):.5f}, least {min(cosines):.5f}"
    if task.classes is None:
        return text
    return f"{text}, {np.mean(np.concatenate(outputs).argmax(1) == task.classes):.2%} right"


def latencies(task: Task, files: dict[str, Path], threads: int, seconds: float) -> dict[str, float]:
    like = nnplay_ctypes.Player(nnplay_ctypes.Model(files[FLOAT])).run(task.timed)
    contestants = {title: load(file, threads) for title, file in files.items()}
    for contestant in contestants.values():
        contestant.bind(task.timed, like)
        contestant.run()
    found = race({title: each.loop() for title, each in contestants.items()}, seconds, threads > 1)
    for contestant in contestants.values():
        contestant.close()
    return {title: latency.best for title, latency in found.items()}


def report(name: str, arguments: argparse.Namespace, folder: Path) -> None:
    task = TASKS[name](arguments.models / name)
    files = make_files(task, folder / name)
    size = task.model.stat().st_size
    cells = {title: [f"{file.stat().st_size / size:.2f} of ONNX"] for title, file in files.items()}
    for threads in arguments.threads if arguments.only != "accuracy" else []:
        times = latencies(task, files, threads, arguments.seconds)
        for title, time in times.items():
            cells[title].append(f"{time * 1e3:8.3f} ms on {threads} ({time / times[FLOAT]:.2f})")
    if arguments.only != "time":
        reference = Reference(task.model)
        expected = [reference.run(feeds) for feeds in task.tests]
        for title, file in files.items():
            cells[title].append(accuracy(task, file, expected))
    for title, row in cells.items():
        print(f"{name:13}{title:20}" + "  ".join(row), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"among {', '.join(TASKS)} (default: all)")
    parser.add_argument("--models", type=Path, default=MADE_MODELS, help="from make_models.py")
    parser.add_argument("--only", choices=["accuracy", "time"])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=5, help="for each race")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep and reuse the files here")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(TASKS):
        parser.error(f"there is no model {min(unknown)!r}; choose among {', '.join(TASKS)}")
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.names or TASKS:
            report(name, arguments, arguments.keep or Path(scratch))


if __name__ == "__main__":
    main()
