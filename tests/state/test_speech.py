"""Trained audio models with their states in the player, on a thousand frames of speech."""

import subprocess
import wave

import numpy as np
import pytest
from looping import explicit_loop, real_time_verdict, state_flags
from numpy.lib.stride_tricks import sliding_window_view

from harness import assert_close, convert, refusal, run_tool, shared_data
from nnplay_ctypes import Player

FRAMES = 1000
RATE = 16000
SENTENCES = [
    "A small network listens to one frame at a time.",
    "It remembers what it heard, and forgets nothing until it is told to.",
    "Between two sentences there is a pause, in which nobody speaks.",
]

# For each model its pairs, with each state's shape.
STATES = {
    "silero_vad": {"state": ("stateN", (2, 1, 128))},
    "dtln_1": {"input_3": ("tf_op_layer_stack_2", (1, 2, 128, 2))},
    "gtcrn": {
        "conv_cache": ("conv_cache_out", (2, 1, 16, 16, 33)),
        "tra_cache": ("tra_cache_out", (2, 3, 1, 1, 16)),
        "inter_cache": ("inter_cache_out", (2, 1, 33, 16)),
    },
}


def source(name):
    return shared_data("models", name, "model.onnx")


def pairs_of(name):
    return {state: output for state, (output, _) in STATES[name].items()}


def spoken(text, folder):
    """16-bit samples, and their rate."""
    subprocess.run(["espeak-ng", "-w", folder / "spoken.wav", text], check=True)
    with wave.open(str(folder / "spoken.wav")) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2"), file.getframerate()


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    samples, rate = spoken(" ".join(SENTENCES * 4), tmp_path_factory.mktemp("speech"))
    times = np.arange(0, len(samples) - 1, rate / RATE)
    sound = np.interp(times, np.arange(len(samples)), samples) / 32768
    return np.float32(sound + np.random.default_rng(0).normal(0, 0.003, len(sound)))


def frames_for(name, speech):
    def cut(length, hop):
        frames = sliding_window_view(speech, length)[::hop][:FRAMES]
        assert len(frames) == FRAMES
        return frames

    if name == "silero_vad":
        return [{"input": frame[None], "sr": np.array(RATE)} for frame in cut(576, 512)]
    if name == "dtln_1":
        return [{"input_2": np.float32([[abs(x)]])} for x in np.fft.rfft(cut(512, 128))]
    spectra = np.fft.rfft(cut(512, 256) * np.sqrt(np.hanning(512)))
    return [{"mix": np.float32([x.real, x.imag]).T[None, :, None]} for x in spectra]


@pytest.mark.parametrize("name", STATES)
def test_the_player_follows_the_explicit_loop(name, speech):
    pairs, frames = pairs_of(name), frames_for(name, speech)
    first = {state: np.zeros(shape, np.float32) for state, (_, shape) in STATES[name].items()}
    player = Player(convert(source(name), *state_flags(pairs)).model)
    loop = explicit_loop(source(name), pairs, first, frames)
    for index, (frame, (outputs, states)) in enumerate(zip(frames, loop, strict=True)):
        # A probability near zero is judged against 1.
        assert_close(player.run(frame), outputs, 1e-3, name == "silero_vad", f"frame {index}")
        assert_close(player.read_states(), states, 1e-3, context=f"frame {index}")


@pytest.mark.parametrize(
    ("name", "flags", "shapes"),
    [
        ("silero_vad", ["--const", f"sr={RATE}"], ["1x576"]),
        ("silero_vad", [], ["1x576", f"={RATE}"]),
        ("silero_vad", [], ["3x288", "=8000"]),
        ("dtln_1", [], ["1x1x257"]),
        ("gtcrn", [], ["1x257x1x2"]),
    ],
)
def test_a_prepared_player_neither_allocates_nor_locks_nor_calls_the_system(name, flags, shapes):
    converted = convert(source(name), *state_flags(pairs_of(name)), *flags)
    assert real_time_verdict(converted, FRAMES // 2, *shapes) == "real-time"


@pytest.mark.parametrize("name", STATES)
def test_convert_suggests_the_pairs(name):
    (notice,) = convert(source(name)).summary["notices"]
    assert notice.endswith("add " + " ".join(state_flags(pairs_of(name))))


def test_stream_leaves_gtcrns_layers_along_frequency_alone():
    assert "--state" in refusal(source("gtcrn"), "--stream")
    converted = convert(source("gtcrn"), "--stream", *state_flags(pairs_of("gtcrn")))
    assert [state.name for state in converted.model.states] == list(STATES["gtcrn"])


def test_the_example_finds_the_sentences_in_a_wav_file(tmp_path):
    samples, rate = spoken(SENTENCES[0], tmp_path)
    samples, pause = np.trim_zeros(samples), np.zeros(2 * rate, "<i2")
    with wave.open(str(tmp_path / "two.wav"), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(np.concatenate([pause, samples, pause, samples, pause]).tobytes())
    path = convert(source("silero_vad"), "--state", "state=stateN", "--const", f"sr={RATE}").path

    lines = run_tool("example-vad", path, tmp_path / "two.wav").stdout.splitlines()
    length = len(samples) / rate
    found = [float(time) for line in lines for time in line.split(" to ")]
    assert found == pytest.approx([2, 2 + length, 4 + length, 4 + 2 * length], abs=0.3)
    done = run_tool("example-vad", path, path)
    assert done.returncode == 1 and "not a WAV file" in done.stderr
