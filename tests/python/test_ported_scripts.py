"""The scripts in ported/ were written for ONNX Runtime, and get only their import changed."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from specimens import run_script

from harness import assert_close, shared_data


def check_port(name, *arguments, folder):
    """Returns what both versions print."""
    original = (Path(__file__).parent / "ported" / name).read_text()
    ported = original.replace("import onnxruntime as ort", "import nnplay as ort")
    assert "onnxruntime" not in ported
    printed = run_script(original, *arguments, folder / "theirs.npy")
    assert run_script(ported, *arguments, folder / "ours.npy") == printed
    assert_close(np.load(folder / "ours.npy"), np.load(folder / "theirs.npy"))
    return printed


def test_silero_vad(tmp_path):
    model, sound = shared_data("models", "silero_vad", "model.onnx"), tmp_path / "speech.wav"
    subprocess.run(["espeak-ng", "-w", sound, "One line has changed, and no more"], check=True)
    assert "[True, False]" in check_port("detect_speech.py", model, sound, folder=tmp_path)


@pytest.mark.slow
def test_minilm_embeddings(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    hub = pytest.importorskip("huggingface_hub", reason="scripts/venv --full installs it")
    try:
        files = [
            hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", name)
            for name in ("onnx/model.onnx", "tokenizer.json")
        ]
    except hub.errors.LocalEntryNotFoundError:
        pytest.skip("Hugging Face cannot be reached")
    assert check_port("embed_sentences.py", *files, folder=tmp_path) == "nearest: 0\n"
