"""Checks that Kokoro, a text-to-speech model, gives finite audio and the right phases.

Its decoder takes the angles of a spectrum whose first and last bins are real, and often zero. They
must be torch.atan2's. Each sentence gets a random style. It needs espeak-ng, and the packages of
bench/requirements-models.txt. The exit status is 1 if anything fails.

    PYTHONPATH=tests:bench python tests/models/check_kokoro.py
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
import torch

from nnplay_ctypes import Array, Model, Player, convert

REPOSITORY = "onnx-community/Kokoro-82M-v1.0-ONNX"
FILES = ("onnx/model.onnx", "onnx/model_quantized.onnx")
SENTENCES = Path(__file__).resolve().parents[2] / "bench" / "sentences.txt"
STYLE_SIZE, STYLE_DEVIATION = 256, 0.15
PHASE_TOLERANCE = 1e-6  # radians: four units in the last place of pi


def fetch(name: str, folder: Path | None) -> Path:
    if folder:
        return folder / name
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(REPOSITORY, name))


def tokens_of(sentence: str, vocabulary: Mapping[str, int]) -> Array:
    command = ["espeak-ng", "-q", "--ipa", "-v", "en-us", "--stdin"]
    spoken = subprocess.run(command, input=sentence, capture_output=True, text=True, check=True)
    phonemes = " ".join(spoken.stdout.split())
    return np.array([[0, *(vocabulary[p] for p in phonemes if p in vocabulary), 0]], np.int64)


def atan2_tensors(path: Path) -> tuple[str, str, str]:
    """The names of the spectrum's imaginary and real parts, and of its phases."""
    nodes = onnx.load(path).graph.node
    (atan,) = (node for node in nodes if node.op_type == "Atan")
    (slope,) = (node for node in nodes if atan.input[0] in node.output)
    (where,) = (node for node in nodes if node.op_type == "Where" and atan.output[0] in node.input)
    return slope.input[0], slope.input[1], where.output[0]


def check(path: Path, feeds: list[dict[str, Array]], work: Path) -> bool:
    """The audio comes from a conversion with no flags, and the phases from one that stops there."""
    names = atan2_tensors(path)
    convert(path, work / "whole.nnp")
    convert(path, work / "phases.nnp", "--outputs", *names)
    whole, part = (Player(Model(work / name)) for name in ("whole.nnp", "phases.nnp"))
    finite, zeros, errors = 0, 0, []
    for feed in feeds:
        audio = whole.run(feed)["waveform"]
        finite += bool(np.isfinite(audio).all() and audio.any())
        imaginary, real, phases = map(part.run(feed).__getitem__, names)
        expected = torch.atan2(torch.from_numpy(imaginary), torch.from_numpy(real)).numpy()
        errors.append(np.abs(phases - expected).max())
        zeros += int(np.count_nonzero((imaginary == 0) & (real == 0)))
    print(
        f"{path.name}: {finite} of {len(feeds)} sentences give finite audio; phases are within "
        f"{np.max(errors):.2g} of torch.atan2, with {zeros} bins of 0+0i"
    )
    return finite == len(feeds) and bool(np.max(errors) <= PHASE_TOLERANCE)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--folder", type=Path, help="a copy of the repository, if there is one")
    parser.add_argument("--sentences", type=int, default=20, help="how many, the shortest first")
    arguments = parser.parse_args()
    tokenizer = json.loads(fetch("tokenizer.json", arguments.folder).read_text("utf-8"))
    sentences = sorted(SENTENCES.read_text("utf-8").splitlines(), key=len)[: arguments.sentences]
    rng = np.random.default_rng(0)
    feeds = [
        {
            "input_ids": tokens_of(sentence, tokenizer["model"]["vocab"]),
            "style": rng.normal(0, STYLE_DEVIATION, (1, STYLE_SIZE)).astype(np.float32),
            "speed": np.ones(1, np.float32),
        }
        for sentence in sentences
    ]
    with tempfile.TemporaryDirectory() as work:
        passed = [check(fetch(name, arguments.folder), feeds, Path(work)) for name in FILES]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
