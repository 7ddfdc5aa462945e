"""libnnplay_onnxruntime.so, under a program that was linked against the real library."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from forests import NAMES, classifier
from harness import assert_close, convert, parse, rand, save, shared_data
from nnplay_ctypes import build_folder

BUILD = build_folder()
OURS = BUILD / "lib/libnnplay_onnxruntime.so"
REAL = next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*"))
pytestmark = pytest.mark.skipif(not OURS.exists(), reason="ONNX Runtime's header was not found")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Runs the program on the "real" library, or on ours by "preload" or by a "link"."""
    folder = tmp_path_factory.mktemp("client")
    (built,) = (BUILD / "tests/CMakeFiles/test-ort-client.dir").rglob("client.cpp.o")
    subprocess.run(["c++", built, REAL, "-pthread", "-o", folder / "client"], check=True)
    for name, library in {"real": REAL, "link": OURS}.items():
        (folder / name).mkdir()
        (folder / name / "libonnxruntime.so.1").symlink_to(library)

    def run(way, model, *arguments, **variables):
        variables["LD_LIBRARY_PATH"] = folder / ("link" if way == "link" else "real")
        variables["LD_PRELOAD"] = OURS if way == "preload" else ""
        command = [folder / "client", save(model), *arguments]
        return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)

    return run


def report(done):
    """The lines that must be equal, and the outputs' values."""
    assert done.returncode == 0, done.stderr
    lines = done.stdout.splitlines()
    values = [np.array(line.split()[1:], float) for line in lines if line.startswith("values")]
    return [line for line in lines if not line.startswith("values")], dict(enumerate(values))


def two_heads():
    model = parse(
        """g (float[batch,64] x, float s, float[64] b) => (float[batch,2048] y, float[batch,64] z) {
             t = MatMul(x, w)  y = Tanh(t)  u = Add(x, b)  z = Mul(u, s) }""",
        w=rand(64, 2048) / 4,
        b=rand(64),
    )
    model.producer_name, model.domain, model.doc_string = "maker", "org.example", "A model."
    model.model_version, model.graph.doc_string = 7, "A graph."
    onnx.helper.set_model_props(model, {"labels": "cat,dog", "rate": "16000"})
    return model


@pytest.mark.parametrize("way", ["preload", "link"])
def test_a_program_learns_and_gets_the_same_as_on_the_real_library(client, way):
    model = two_heads()
    real, ours = client("real", model), client(way, model, "absent")
    assert "nnplay" not in real.stderr
    assert re.fullmatch(r"nnplay [\d.]+\n", ours.stderr), "the loader must not warn"
    (lines, values), (real_lines, real_values) = report(ours), report(real)
    assert lines == real_lines
    assert_close(values, real_values)


@pytest.mark.parametrize("labels", [NAMES, [7, -2, 2**60]])
def test_a_classifier_gives_the_same_labels_and_maps(client, labels):
    model = classifier(labels)
    ours, real = (report(client(way, model, "labels")) for way in ("link", "real"))
    assert ours[0] == real[0]
    assert len(real[1]) == 3
    assert_close(ours[1], real[1])


@pytest.mark.parametrize("listed", ["[]", "[1, 2, 3]", '["a", '])
def test_a_file_whose_labels_do_not_suit_is_refused(client, listed):
    model = parse("g (float[n,4] x) => (int64[n,1] y) { y = ArgMax<axis=1>(x) }")
    path = convert(model, "--meta", f"nnplay.strings.y={listed}").path
    assert "labels do not suit" in client("link", path, "labels").stderr


def test_a_compiled_file_opens_too(client):
    model = two_heads()
    _, values = report(client("link", convert(model).path))
    assert_close(values, report(client("link", model))[1], 0)


def test_the_converters_message_is_the_clients_error(client):
    model = parse("g (float[2] x) => (float[2] y) { y = own.Mystery(x) }")
    done = client("link", model)
    assert done.returncode == 1 and "Mystery" in done.stderr


def test_variables_choose_the_conversion(client):
    model = parse(
        "g (float[64,256] x) => (float[64,256] y) { y = MatMul(x, w) }", w=rand(256, 256) / 8
    )
    exact, fast = (report(client("link", model, NNPLAY_PRECISION=p))[1][0] for p in ("", "fast"))
    assert 1e-5 < np.abs(fast - exact).max() / np.abs(exact).max() < 3e-3
    assert "NNPLAY_WEIGHTS: expected f32|" in client("link", model, NNPLAY_WEIGHTS="int3").stderr


def test_it_exports_only_what_onnx_runtime_does():
    listed = subprocess.check_output(["nm", "--dynamic", "--defined-only", OURS], text=True)
    names = {line.split()[2] for line in listed.splitlines() if line.split()[1] != "A"}
    assert "OrtGetApiBase" in names
    assert all(name.startswith("Ort") for name in names), names


def voice_for_sherpa(folder):
    """It wants a Piper voice's settings in the model's metadata, and its phonemes in a list."""
    from huggingface_hub import hf_hub_download

    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    model = onnx.load(hf_hub_download("rhasspy/piper-voices", name))
    settings = json.loads(Path(hf_hub_download("rhasspy/piper-voices", f"{name}.json")).read_text())
    facts = {"model_type": "vits", "comment": "piper", "language": "English", "has_espeak": "1"}
    facts |= {"voice": settings["espeak"]["voice"], "n_speakers": "1"}
    onnx.helper.set_model_props(
        model, facts | {"sample_rate": str(settings["audio"]["sample_rate"])}
    )
    lines = (f"{phoneme} {ids[0]}\n" for phoneme, ids in settings["phoneme_id_map"].items())
    (folder / "tokens.txt").write_text("".join(lines))
    return save(model), folder / "tokens.txt"


@pytest.mark.slow
def test_sherpa_onnx_speaks_and_detects_speech_as_on_its_own_library(tmp_path):
    command = [sys.executable, Path(__file__).with_name("sherpa_client.py")]
    command += [*voice_for_sherpa(tmp_path), shared_data("models", "silero_vad", "model.onnx")]
    for name, preload in {"real": "", "ours": OURS}.items():
        variables = os.environ | {"LD_PRELOAD": preload}
        subprocess.run([*command, tmp_path / f"{name}.npz"], env=variables, check=True)
    real, ours = np.load(tmp_path / "real.npz"), np.load(tmp_path / "ours.npz")
    assert ours["is_ours"] and not real["is_ours"]
    assert_close(ours["speech"], real["speech"], 2e-3)
    assert ours["segments"].tolist() == real["segments"].tolist()
    assert len(real["segments"]) == 2
    print("seconds to speak and to listen:", ours["seconds"], "against", real["seconds"])
