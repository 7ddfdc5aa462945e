"""Programs on packages that use ONNX Runtime inside. Nothing here knows of nnplay.

    clients.py NAME FOLDER RESULT.npz [SECONDS]

Each program opens its package on the files in FOLDER, and returns its work as a function. The
result has what that gives, the time until it first gave it, and its least time in SECONDS more.
"""

import json
import os
import sys
import time
import wave
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Work = Callable[[], dict[str, Any]]
SENTENCES = (Path(__file__).parents[1] / "sentences.txt").read_text("utf-8").splitlines()
SPOKEN = "The quick brown fox jumps over the lazy dog, and then it runs back into the forest."


def speech(folder: Path) -> Any:
    """At 16 kHz."""
    with wave.open(str(folder / "speech.wav")) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32768
        times = np.arange(0, len(samples), file.getframerate() / 16000)
    return np.interp(times, np.arange(len(samples)), samples).astype(np.float32)


def rapidocr(folder: Path) -> Work:
    from rapidocr import RapidOCR

    engine = RapidOCR(params={"Global.log_level": "error"})

    def work() -> dict[str, Any]:
        found: Any = engine(folder / "page.png")
        return {"lines": found.txts, "scores": found.scores, "boxes": found.boxes}

    return work


def magika(folder: Path) -> Work:
    from magika import Magika

    identifier = Magika()
    files = [Path(__file__), Path(json.__file__), folder / "page.png", folder / "speech.wav"]

    def work() -> dict[str, Any]:
        found = identifier.identify_paths(files)
        return {"labels": [str(x.output.label) for x in found], "scores": [x.score for x in found]}

    return work


def nudenet(folder: Path) -> Work:
    from nudenet import NudeDetector

    detector = NudeDetector()

    def work() -> dict[str, Any]:
        found = detector.detect(str(folder / "astronaut.png"))
        return {key: [each[key] for each in found] for key in ("class", "score", "box")}

    return work


def fastembed(folder: Path) -> Work:
    from fastembed import TextEmbedding

    name, path = "sentence-transformers/all-MiniLM-L6-v2", str(folder / "minilm")
    model = TextEmbedding(name, cache_dir=str(folder), specific_model_path=path)
    return lambda: {"embeddings": list(model.embed(SENTENCES[:32]))}


def piper(folder: Path) -> Work:
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(folder / "piper" / "en_US-ljspeech-medium.onnx")
    quiet = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    return lambda: {"audio": next(iter(voice.synthesize(SPOKEN, quiet))).audio_float_array}


def kokoro(folder: Path) -> Work:
    from kokoro_onnx import Kokoro

    model = Kokoro(str(folder / "kokoro" / "model.onnx"), str(folder / "voices.npz"))

    def work() -> dict[str, Any]:
        # The model draws noise, so only these can be compared.
        audio, _ = model.create(SPOKEN, "random", trim=False)
        return {"length": len(audio), "sounds": np.isfinite(audio).all() and audio.any()}

    return work


def faster_whisper_vad(folder: Path) -> Work:
    from faster_whisper.vad import get_speech_timestamps

    sound = np.tile(np.pad(speech(folder), 24000), 4)
    return lambda: {"spans": [[x["start"], x["end"]] for x in get_speech_timestamps(sound)]}


def optimum_features(folder: Path, bound: bool = False) -> Work:
    from optimum.onnxruntime import ORTModelForFeatureExtraction
    from transformers import AutoTokenizer

    model = ORTModelForFeatureExtraction.from_pretrained(folder / "minilm", use_io_binding=bound)
    tokenizer = AutoTokenizer.from_pretrained(folder / "minilm")
    tokens = tokenizer(SENTENCES[:8], padding=True, return_tensors="pt")
    return lambda: {"features": model(**tokens).last_hidden_state.numpy()}


def optimum_generation(folder: Path, bound: bool = False) -> Work:
    from optimum.onnxruntime import ORTModelForCausalLM
    from transformers import AutoTokenizer

    model = ORTModelForCausalLM.from_pretrained(folder / "smollm2", use_io_binding=bound)
    prompt = AutoTokenizer.from_pretrained(folder / "smollm2")(SPOKEN, return_tensors="pt")
    settings = {"min_new_tokens": 24, "max_new_tokens": 24, "do_sample": False}
    return lambda: {"tokens": model.generate(**prompt, **settings).numpy()}


def optimum_speech(folder: Path, bound: bool = False) -> Work:
    from optimum.onnxruntime import ORTModelForSpeechSeq2Seq
    from transformers import AutoProcessor

    model = ORTModelForSpeechSeq2Seq.from_pretrained(folder / "whisper", use_io_binding=bound)
    processor = AutoProcessor.from_pretrained(folder / "whisper")
    features = processor(speech(folder), sampling_rate=16000, return_tensors="pt")
    return lambda: {"tokens": model.generate(**features, language="en").numpy()}


_OPTIMUM = (optimum_features, optimum_generation, optimum_speech)
_OTHERS = (rapidocr, magika, nudenet, fastembed, piper, kokoro, faster_whisper_vad)
PROGRAMS: dict[str, Callable[[Path], Work]] = {
    **{each.__name__: each for each in (*_OTHERS, *_OPTIMUM)},
    **{f"{each.__name__}_bound": partial(each, bound=True) for each in _OPTIMUM},
}


def main(name: str, folder: str, result: str, seconds: str = "0") -> None:
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1")
    work = PROGRAMS[name](Path(folder))
    answers = work()
    first_at = time.monotonic()
    times = [np.inf]
    while time.monotonic() < first_at + float(seconds):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    runtime = sys.modules["onnxruntime"].get_build_info()
    np.savez(result, **answers, first_at=first_at, least_time=min(times), runtime=runtime)


if __name__ == "__main__":
    main(*sys.argv[1:])
