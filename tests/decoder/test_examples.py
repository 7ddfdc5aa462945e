"""The chat and the transcription, on tiny models and on the trained ones.

The trained ones must be exported with PyTorch, which the tests do not install. NNPLAY_EXPORTS names
a folder with what docs/language-models.md makes: `builder` (-p fp32), `optimum` and `whisper`.
"""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from decoder_models import VOCABULARY, WIDTH, Oracle, builder_model, merged_model

from harness import Player, convert, parse, rand, reference

tokenizers = pytest.importorskip("tokenizers", reason="scripts/venv --full installs it")

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
TASK = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]


def example(name):
    spec = importlib.util.spec_from_file_location(name, EXAMPLES / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def printed_by(name, *words, typed=""):
    command = [sys.executable, EXAMPLES / f"{name}.py", *words]
    return subprocess.run(
        command, input=typed, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def export(name):
    if not os.environ.get("NNPLAY_EXPORTS"):
        pytest.skip("NNPLAY_EXPORTS is not set")
    return Path(os.environ["NNPLAY_EXPORTS"], name)


def read_tokenizer(path):
    return tokenizers.Tokenizer.from_file(str(path))


def tiny_tokenizer(path, special):
    """Words are numbers, and the special tokens come last."""
    words = {str(index): index for index in range(VOCABULARY - len(special))}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, unk_token="0"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens(special)
    tokenizer.save(str(path))
    return path


def greedy(oracle, prompt, most, end=None, choices=None, **given):
    """ONNX Runtime's likeliest tokens among the first `choices`, up to `end` and without it."""
    text = []
    while len(text) < most:
        token = int(oracle.last_logits([prompt + text], **given)[0, :choices].argmax())
        if token == end:
            break
        text.append(token)
    return text


def check_chat(model, vocabulary, questions, head_size):
    chat, tokenizer, oracle = example("chat"), read_tokenizer(vocabulary), Oracle(model, head_size)
    text, answers = tokenizer.encode(chat.SYSTEM).ids, []
    for question in questions:
        text += tokenizer.encode(chat.TURN.format(question)).ids
        answer = greedy(oracle, text, 12, tokenizer.token_to_id("<|im_end|>"))
        answers.append(tokenizer.decode(answer, skip_special_tokens=False))
        text += answer
    words = convert(model, "--decoder").path, vocabulary, "--temperature=0", "--max-tokens=12"
    printed = printed_by("chat", *words, typed="\n".join(questions))
    assert printed == "".join(f"> {answer}\n" for answer in answers) + "> "
    return answers


def check_transcript(encoder, decoder, vocabulary, sentence, folder):
    transcribe, tokenizer = example("transcribe"), read_tokenizer(vocabulary)
    sound = folder / "speech.wav"
    subprocess.run(["espeak-ng", "-s", "140", "-w", sound, sentence], check=True)
    features = transcribe.log_mel(transcribe.read_sound(str(sound)), 80)
    (heard,) = reference(encoder, {"input_features": features}).values()
    prompt, end = list(map(tokenizer.token_to_id, TASK)), tokenizer.token_to_id("<|endoftext|>")
    text = greedy(Oracle(decoder), prompt, 200, end, end + 1, encoder_hidden_states=heard)
    paths = convert(encoder).path, convert(decoder, "--decoder").path
    printed = printed_by("transcribe", *paths, vocabulary, sound)
    assert printed == tokenizer.decode(text).strip() + "\n"
    return printed


def test_the_chat_remembers_its_turns(tmp_path):
    vocabulary = tiny_tokenizer(tmp_path / "tokenizer.json", ["<|im_start|>", "<|im_end|>"])
    assert all(check_chat(builder_model(), vocabulary, ["5 6 7", "8"], 16))


def test_the_transcription_is_onnx_runtimes(tmp_path):
    encoder = parse(
        """g (float[1,80,3000] input_features) => (float[1,10,64] heard) {
            some = Conv<strides=[300]>(input_features, w)
            heard = Transpose<perm=[0,2,1]>(some) }""",
        w=rand(WIDTH, 80, 3) / 8,
    )
    vocabulary = tiny_tokenizer(tmp_path / "tokenizer.json", ["<|endoftext|>", *TASK])
    assert check_transcript(encoder, merged_model(), vocabulary, "Hello.", tmp_path).strip()


@pytest.mark.slow
@pytest.mark.parametrize("exporter", ["builder", "optimum"])
def test_smollm2_chooses_onnx_runtimes_tokens_for_prompts_of_different_lengths(exporter):
    model, tokenizer = export(exporter) / "model.onnx", export(exporter) / "tokenizer.json"
    texts = ["Once upon a time, in a village by the sea,", "Water", "def area(radius):"]
    prompts = [read_tokenizer(tokenizer).encode(text).ids for text in texts]
    lengths = np.array([len(prompt) for prompt in prompts])
    new = np.array([prompt + [0] * (lengths.max() - len(prompt)) for prompt in prompts])
    player, chosen = Player(convert(model, "--decoder", "--ragged").model), []
    for _ in range(64):
        chosen.append(player.run({"input_ids": new, "lengths": lengths})["logits"].argmax(1))
        new, lengths = chosen[-1][:, None], np.ones_like(lengths)
    oracle = Oracle(model, 64)
    for prompt, answer in zip(prompts, np.transpose(chosen).tolist(), strict=True):
        likeliest = oracle.run([prompt + answer[:-1]])["logits"][0].argmax(1)
        assert answer == likeliest[-64:].tolist()


@pytest.mark.slow
def test_smollm2_chats():
    model, vocabulary = export("builder") / "model.onnx", export("builder") / "tokenizer.json"
    questions = ["What is the capital of France?", "And the capital of Italy?"]
    first, second = check_chat(model, vocabulary, questions, 64)
    assert "Paris" in first and "Rome" in second


@pytest.mark.slow
def test_whisper_transcribes_synthetic_speech(tmp_path):
    names = "encoder_model.onnx", "decoder_model_merged.onnx", "tokenizer.json"
    sentence = "A small network listens to the sound. It remembers what it heard."
    printed = check_transcript(*(export("whisper") / name for name in names), sentence, tmp_path)
    assert "remembers what it heard" in printed
