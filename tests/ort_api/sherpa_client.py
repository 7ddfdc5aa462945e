"""Speaks a sentence with a Piper voice and finds the speech in it, all through sherpa-onnx.

sherpa_client.py VOICE.onnx TOKENS.txt VAD.onnx RESULT.npz
"""

import sys
import time
from pathlib import Path

import numpy as np
import sherpa_onnx

PHONEMES = "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ."  # noqa: RUF001

voice, tokens, detector, result = sys.argv[1:]
vits = sherpa_onnx.OfflineTtsVitsModelConfig(
    model=voice, tokens=tokens, noise_scale=0, noise_scale_w=0
)
speaker = sherpa_onnx.OfflineTts(
    sherpa_onnx.OfflineTtsConfig(sherpa_onnx.OfflineTtsModelConfig(vits=vits, num_threads=1))
)
sentence = sherpa_onnx.GenerationConfig()
sentence.phoneme_codepoints = [list(map(ord, PHONEMES))]
start = time.perf_counter()
audio = speaker.generate("The quick brown fox jumps over the lazy dog.", sentence)
spoken = time.perf_counter()

RATE = 16000
speech = np.array(audio.samples, np.float32)
times = np.arange(len(speech) * RATE // audio.sample_rate) * audio.sample_rate / RATE
silence = np.zeros(RATE)
padded = np.concatenate([silence, np.interp(times, np.arange(len(speech)), speech), silence] * 2)
config = sherpa_onnx.VadModelConfig(sample_rate=RATE)
config.silero_vad.model = detector
vad, segments = sherpa_onnx.VoiceActivityDetector(config, buffer_size_in_seconds=30), []
listening = time.perf_counter()
for first in range(0, len(padded), 512):
    vad.accept_waveform(padded[first : first + 512])
    while not vad.empty():
        segments.append((vad.front.start, len(vad.front.samples)))
        vad.pop()

is_ours = "libnnplay_onnxruntime" in Path("/proc/self/maps").read_text()
seconds = [spoken - start, time.perf_counter() - listening]
np.savez(result, speech=speech, segments=segments, is_ours=is_ours, seconds=seconds)
