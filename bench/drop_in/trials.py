"""Makes the files that the programs of clients.py need, and runs those on either runtime."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from drop_in import clients


@dataclass(frozen=True)
class Trial:
    answers: dict[str, Any]
    start_up: float
    """Seconds from starting Python to the first result."""
    least_time: float


def _draw_page(path: Path) -> None:
    from PIL import Image, ImageDraw, ImageFont

    page = Image.new("RGB", (800, 480), "white")
    text = "\n".join(sentence[:50] for sentence in clients.SENTENCES[:8])
    ImageDraw.Draw(page).text((20, 20), text, "black", ImageFont.load_default(26), spacing=28)
    page.save(path)


def _speak(path: Path) -> None:
    subprocess.run(["espeak-ng", "-w", path, clients.SPOKEN], check=True)


def _link_photograph(path: Path) -> None:
    path.symlink_to(Path(os.environ["NNPLAY_TEST_DATA"], "images", path.name).resolve())


def _invent_voice(path: Path) -> None:
    np.savez(path, random=np.random.default_rng(0).normal(0, 0.15, (510, 1, 256)).astype("f"))


def _download(repository: str, names: list[str], folder: Path) -> None:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import hf_hub_download

    files = [Path(hf_hub_download(repository, name)) for name in names]
    folder.mkdir()
    for file in files:
        (folder / file.name).symlink_to(file)


def _export(repository: str, folder: Path) -> None:
    command = [sys.executable, "-m", "optimum.exporters.onnx", "--model", repository, str(folder)]
    quiet = {"HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1"}
    subprocess.run(command, check=True, env=os.environ | quiet)


_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
_TOKENIZER = ["config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"]
_MAKERS: dict[str, Callable[[Path], None]] = {
    "page.png": _draw_page,
    "speech.wav": _speak,
    "astronaut.png": _link_photograph,
    "voices.npz": _invent_voice,
    "minilm": partial(_download, "Xenova/all-MiniLM-L6-v2", ["onnx/model.onnx", *_TOKENIZER]),
    "piper": partial(_download, "rhasspy/piper-voices", [_VOICE, f"{_VOICE}.json"]),
    "kokoro": partial(_download, "onnx-community/Kokoro-82M-v1.0-ONNX", ["onnx/model.onnx"]),
    "smollm2": partial(_export, "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "whisper": partial(_export, "openai/whisper-tiny"),
}
_NEEDS = {
    "rapidocr": ["page.png"],
    "magika": ["page.png", "speech.wav"],
    "nudenet": ["astronaut.png"],
    "fastembed": ["minilm"],
    "piper": ["piper"],
    "kokoro": ["kokoro", "voices.npz"],
    "faster_whisper_vad": ["speech.wav"],
    "optimum_features": ["minilm"],
    "optimum_generation": ["smollm2"],
    "optimum_speech": ["whisper", "speech.wav"],
}


def furnish(name: str, folder: Path) -> None:
    """Makes what the program needs and the folder lacks."""
    for file in _NEEDS[name.removesuffix("_bound")]:
        if not (folder / file).exists():
            _MAKERS[file](folder / file)


def run(
    name: str, folder: Path, on_nnplay: bool, seconds: float = 0, python: str = sys.executable
) -> Trial:
    launcher = ["-m", "nnplay.as_onnxruntime"] if on_nnplay else []
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        program = [clients.__file__, name, str(folder), file.name, str(seconds)]
        start = time.monotonic()
        subprocess.run([python, *launcher, *program], check=True)
        answers = dict(np.load(file.name))
    if ("nnplay" in str(answers.pop("runtime"))) != on_nnplay:
        raise RuntimeError(f"{name} ran on the wrong runtime")
    first_at, least_time = (float(answers.pop(key)) for key in ("first_at", "least_time"))
    return Trial(answers, first_at - start, least_time)


def check_same(ours: Trial, theirs: Trial) -> None:
    """Floats must agree to a thousandth of the largest, and all else exactly."""
    for key, expected in theirs.answers.items():
        actual = ours.answers[key]
        if not np.count_nonzero(expected):
            raise AssertionError(f"{key}: there is nothing to compare")
        if expected.dtype.kind == "f":
            tolerance = 1e-3 * np.abs(expected).max()
            np.testing.assert_allclose(actual, expected, 0, tolerance, False, key, strict=True)
        else:
            np.testing.assert_array_equal(actual, expected, key, strict=True)
