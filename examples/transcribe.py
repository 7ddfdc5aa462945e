"""Transcribes a WAV file with Whisper.

    optimum-cli export onnx -m openai/whisper-tiny whisper
    nnplay convert whisper/encoder_model.onnx -o encoder.nnp
    nnplay convert whisper/decoder_model_merged.onnx -o decoder.nnp --decoder
    python transcribe.py encoder.nnp decoder.nnp whisper/tokenizer.json speech.wav

The sound is cut every 30 seconds, even inside a word. It needs NumPy and tokenizers.
"""

import argparse
import wave

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from tokenizers import Tokenizer

import nnplay

# What Whisper was trained with. The last three count samples.
RATE, WINDOW, HOP, PIECE = 16000, 400, 160, 30 * 16000
MOST_TOKENS = 440  # The decoder has 448 positions, and the prompt takes some.


def read_sound(path: str) -> NDArray[np.float64]:
    """One channel at RATE, from -1 to 1."""
    with wave.open(path) as file:
        if file.getsampwidth() != 2 or file.getnframes() == 0:
            raise SystemExit(f"{path} has no 16-bit samples")
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")
        sound = samples.reshape(-1, file.getnchannels()).mean(axis=1) / 32768
        count = len(sound) * RATE // file.getframerate()
    return np.fft.irfft(np.fft.rfft(sound), count) * (count / len(sound))


def mel_filters(bands: int) -> NDArray[np.float64]:
    """Triangles of equal area on Slaney's scale: linear up to 1 kHz, and then logarithmic."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * step))
    hertz = np.fft.rfftfreq(WINDOW, 1 / RATE)
    corners = sliding_window_view(edges, 3)
    return np.array([np.interp(hertz, x, [0, 2 / (x[2] - x[0]), 0]) for x in corners])


def log_mel(sound: NDArray[np.float64], bands: int) -> NDArray[np.float32]:
    """The encoder's input for up to 30 seconds: [1, bands, 3000]."""
    padded = np.pad(np.pad(sound, (0, PIECE - len(sound))), WINDOW // 2, "reflect")
    frames = sliding_window_view(padded, WINDOW)[:PIECE:HOP] * np.hanning(WINDOW + 1)[:-1]
    levels = np.log10(np.maximum(mel_filters(bands) @ abs(np.fft.rfft(frames).T) ** 2, 1e-10))
    return (np.maximum(levels, levels.max() - 8)[None] / 4 + 1).astype(np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("encoder", help="a .nnp file")
    parser.add_argument("decoder", help="a .nnp file, converted with --decoder")
    parser.add_argument("tokenizer", help="the model's tokenizer.json")
    parser.add_argument("sound", help="a WAV file of 16-bit samples")
    parser.add_argument("--language", default="en", help="of the speech (%(default)s)")
    parser.add_argument("--bands", type=int, default=80, help="128 for large-v3 (%(default)s)")
    arguments = parser.parse_args()

    tokenizer = Tokenizer.from_file(arguments.tokenizer)
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # from 1.0 on
    if tokenizer.token_to_id(f"<|{arguments.language}|>") is None:
        parser.error(f"the model has no language {arguments.language}")
    task = f"<|startoftranscript|><|{arguments.language}|><|transcribe|><|notimestamps|>"
    prompt = tokenizer.encode(task, add_special_tokens=False).ids
    (end,) = tokenizer.encode("<|endoftext|>", add_special_tokens=False).ids
    encoder = nnplay.Player(nnplay.Model(arguments.encoder))
    decoder = nnplay.Player(nnplay.Model(arguments.decoder))

    sound = read_sound(arguments.sound)
    for start in range(0, len(sound), PIECE):
        (heard,) = encoder.run(log_mel(sound[start : start + PIECE], arguments.bands))
        decoder.reset_states()  # The next run then makes the keys and values of what was heard.
        unread, text = prompt, list[int]()
        while len(text) < MOST_TOKENS and end not in text[-1:]:
            (logits,) = decoder.run({"input_ids": [unread], "encoder_hidden_states": heard})
            unread = [int(logits[0, : end + 1].argmax())]  # Beyond lie only tasks and timestamps.
            text += unread
        print(tokenizer.decode(text).strip())


if __name__ == "__main__":
    main()
