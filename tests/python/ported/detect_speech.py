"""Silero's voice detector on ONNX Runtime: detect_speech.py MODEL SOUND.wav RESULT.npy"""

import sys
import wave

import numpy as np
import onnxruntime as ort

model, recording, result = sys.argv[1:]
with wave.open(recording) as file:
    recorded_rate = file.getframerate()
    samples = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32768

options = ort.SessionOptions()
options.inter_op_num_threads = 1
options.intra_op_num_threads = 1
session = ort.InferenceSession(model, providers=["CPUExecutionProvider"], sess_options=options)

chances = []
for rate, frame, context in ((16000, 512, 64), (8000, 256, 32)):
    speech = np.interp(
        np.arange(0, len(samples), recorded_rate / rate), range(len(samples)), samples
    )
    channels = np.stack([speech, np.zeros_like(speech)]).astype(np.float32)
    state = np.zeros((2, 2, 128), np.float32)
    for start in range(context, len(speech) - frame, frame):
        window = channels[:, start - context : start + frame]
        chance, state = session.run(
            None, {"input": window, "state": state, "sr": np.array(rate, dtype="int64")}
        )
        chances.append(chance[:, 0])
np.save(result, chances)
print("speech on each channel:", (np.mean(chances, axis=0) > 0.5).tolist())
