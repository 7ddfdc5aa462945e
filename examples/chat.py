"""A chat with an instruction-tuned language model, such as SmolLM2 or Qwen.

    nnplay convert smol/model.onnx -o smol.nnp --decoder
    python chat.py smol.nnp smol/tokenizer.json

The player keeps the conversation in its cache, so each run takes only the new tokens. Turns are
marked as in ChatML. It needs NumPy and tokenizers.
"""

import argparse
import sys

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

import nnplay

SYSTEM = "<|im_start|>system\nYou are a helpful assistant."
TURN = "<|im_end|>\n<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
CANDIDATES = 40


def sample(logits: NDArray[np.float32], temperature: float, random: np.random.Generator) -> int:
    """Draws one of the likeliest tokens, by adding Gumbel noise and taking the largest."""
    best = np.argpartition(logits, -CANDIDATES)[-CANDIDATES:]
    return int(best[np.argmax(logits[best] + temperature * random.gumbel(size=CANDIDATES))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="a .nnp file, converted with --decoder")
    parser.add_argument("tokenizer", help="the model's tokenizer.json")
    parser.add_argument("--temperature", type=float, default=0.5, help="0 for the likeliest token")
    parser.add_argument("--max-tokens", type=int, default=400, help="of an answer (%(default)s)")
    arguments = parser.parse_args()

    tokenizer = Tokenizer.from_file(arguments.tokenizer)
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # from 1.0 on
    end_of_turn, random = tokenizer.token_to_id("<|im_end|>"), np.random.default_rng()
    player = nnplay.Player(nnplay.Model(arguments.model))
    unread = tokenizer.encode(SYSTEM).ids

    while print("> ", end="", flush=True) or (line := sys.stdin.readline()):
        unread += tokenizer.encode(TURN.format(line.strip()), add_special_tokens=False).ids
        answer, shown = [], ""
        for _ in range(arguments.max_tokens):
            logits = player.run({"input_ids": [unread]})[0][0]
            token = sample(logits, arguments.temperature, random)
            unread = [] if token == end_of_turn else [token]
            if not unread:
                break
            answer.append(token)
            text = tokenizer.decode(answer).rstrip("\ufffd")  # a token may end inside a character
            print(text[len(shown) :], end="", flush=True)
            shown = text
        print()


if __name__ == "__main__":
    main()
