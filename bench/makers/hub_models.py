"""The text, audio and transformer models among the benchmark models, all from Hugging Face."""

import functools
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import hf_hub_download
from torch import Tensor, nn

from makers.exporting import Maker, Recipe, constant, export, model_folder, spec

_WORD_IDS = (1000, 20000)  # ordinary tokens in every vocabulary here


def _download(repository: str, file: str, case: dict[str, Any], folder: Path) -> None:
    with model_folder(folder, {"source": f"{repository}/{file}"} | case) as path:
        shutil.copyfile(hf_hub_download(repository, file), path)


def _minilm(folder: Path) -> None:
    def shapes(batch: int, length: int, padding: int = 0) -> dict[str, Any]:
        shape, mask = [batch, length], [1] * (length - padding) + [0] * padding
        return {
            "input_ids": spec(shape, *_WORD_IDS, "int64"),
            "attention_mask": constant(shape, mask if padding else 1),
            "token_type_ids": constant(shape, 0),
        }

    case = {
        "task": "sentence embedding, by default of 128 tokens",
        "inputs": shapes(1, 128),
        "shapes": {
            "1x16": shapes(1, 16),
            "1x1": shapes(1, 1),
            "3x37-padded": shapes(3, 37, padding=9),
            "16x16": shapes(16, 16),
        },
        "rows": ["1x16", ""],
    }
    _download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", case, folder)


def _piper(folder: Path) -> None:
    def phonemes(count: int) -> dict[str, Any]:
        return {"input": spec([1, count], 14, 60, "int64"), "input_lengths": constant([1], count)}

    case = {
        "task": "text to speech. The scales are noise, length and duration noise",
        "inputs": phonemes(40) | {"scales": constant([3], [0, 1, 0], "float32")},
        "shapes": {"11": phonemes(11), "75": phonemes(75)},
    }
    file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    _download("rhasspy/piper-voices", file, case, folder)


def _kokoro(folder: Path) -> None:
    phonemes = [0, 50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 158, 54, 46, 0]
    case = {
        "task": 'text to speech: "hello world", in a made-up voice',
        "inputs": {
            "input_ids": constant([1, len(phonemes)], phonemes),
            "style": spec([1, 256], -0.1, 0.1),
            "speed": constant([1], 1, "float32"),
        },
        # Its decoder reads the phases of a spectrum's empty bins, which are rounding errors.
        "loudness": 600,
        "absolute": True,
        "tolerance": 0.3,
    }
    _download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx", case, folder)


class _Positional(nn.Module):
    """Gives a network the plain tensors in and out that an ONNX graph has."""

    def __init__(self, network: nn.Module, call: Callable[..., Sequence[Tensor]]) -> None:
        super().__init__()
        self.network, self.call = network, call

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.call(self.network, *inputs))


def _vit() -> Recipe:
    source = "google/vit-base-patch16-224"
    network = transformers.AutoModelForImageClassification.from_pretrained(source)
    case = {
        "source": source,
        "task": "ImageNet classification",
        "inputs": {"pixel_values": spec([1, 3, 224, 224], -1, 1)},
        "shapes": {"batch2": {"pixel_values": [2, 3, 224, 224]}},
    }
    wrapped = _Positional(network, lambda network, pixels: [network(pixels).logits])
    return Recipe(wrapped, case, ["logits"], {"pixel_values": {0: "batch"}}, "batch2")


def _dinov2() -> Recipe:
    source = "facebook/dinov2-small"
    network = transformers.AutoModel.from_pretrained(source)
    case = {
        "source": source,
        "task": "image embedding",
        "inputs": {"pixel_values": spec([1, 3, 224, 224], -2.1, 2.6)},
        "shapes": {"batch2": {"pixel_values": [2, 3, 224, 224]}},
    }
    wrapped = _Positional(network, lambda network, pixels: [network(pixels).last_hidden_state])
    return Recipe(wrapped, case, ["last_hidden_state"], {"pixel_values": {0: "batch"}}, "batch2")


def _wav2vec2() -> Recipe:
    source = "facebook/wav2vec2-base-960h"
    network = transformers.AutoModelForCTC.from_pretrained(source)
    case = {
        "source": source,
        "task": "speech recognition, by default of 4 s",
        "inputs": {"input_values": spec([1, 64000], -2, 2)},
        "shapes": {"2x9000": {"input_values": [2, 9000]}},
    }
    wrapped = _Positional(network, lambda network, samples: [network(samples).logits])
    return Recipe(wrapped, case, ["logits"], {"input_values": {0: "batch", 1: "samples"}}, "2x9000")


def _detr() -> Recipe:
    def call(network: nn.Module, pixels: Tensor) -> list[Tensor]:
        found = network(pixels)
        return [found.logits, found.pred_boxes]

    source = "facebook/detr-resnet-50"
    network = transformers.AutoModelForObjectDetection.from_pretrained(source)
    case = {
        "source": source,
        "task": "COCO object detection",
        "inputs": {"pixel_values": spec([1, 3, 480, 640], -2.1, 2.6)},
        "shapes": {
            "2x3x160x224": {"pixel_values": [2, 3, 160, 224]},
            "1x3x203x301": {"pixel_values": [1, 3, 203, 301]},
        },
    }
    axes = {"pixel_values": {0: "batch", 2: "height", 3: "width"}}
    return Recipe(_Positional(network, call), case, ["logits", "pred_boxes"], axes, "2x3x160x224")


_WHISPER = "openai/whisper-tiny"


def _whisper_encoder() -> Recipe:
    network = transformers.WhisperForConditionalGeneration.from_pretrained(_WHISPER).get_encoder()
    case = {
        "source": _WHISPER,
        "task": "speech recognition: encodes 30 s of log-mel frames",
        "inputs": {"input_features": spec([1, 80, 3000], -1, 1)},
        "shapes": {"batch2": {"input_features": [2, 80, 3000]}},
    }
    wrapped = _Positional(network, lambda network, mel: [network(mel).last_hidden_state])
    return Recipe(wrapped, case, ["last_hidden_state"], {"input_features": {0: "batch"}}, "batch2")


def _whisper_decoder() -> Recipe:
    def call(network: Any, tokens: Tensor, audio: Tensor) -> list[Tensor]:
        mask = torch.ones_like(tokens)  # without one it calls torch.diff, which TorchScript lacks
        decoded = network.get_decoder()(tokens, mask, audio, use_cache=False)
        return [network.proj_out(decoded.last_hidden_state)]

    network = transformers.WhisperForConditionalGeneration.from_pretrained(_WHISPER)
    case = {
        "source": _WHISPER,
        "task": "speech recognition: predicts the next tokens, without a cache",
        "inputs": {
            "input_ids": spec([1, 8], *_WORD_IDS, "int64"),
            "encoder_hidden_states": spec([1, 1500, 384], -2, 2),
        },
        "shapes": {
            "1x1": {"input_ids": [1, 1]},
            "2x5": {"input_ids": [2, 5], "encoder_hidden_states": [2, 1500, 384]},
        },
    }
    axes = {"input_ids": {0: "batch", 1: "tokens"}, "encoder_hidden_states": {0: "batch"}}
    return Recipe(_Positional(network, call), case, ["logits"], axes, "2x5")


def _distilgpt2() -> Recipe:
    source = "distilbert/distilgpt2"
    network = transformers.AutoModelForCausalLM.from_pretrained(source)
    layers, heads, width = network.config.n_layer, network.config.n_head, network.config.n_embd
    slots = [f"{layer}.{part}" for layer in range(layers) for part in ("key", "value")]

    def call(
        network: nn.Module, tokens: Tensor, mask: Tensor, positions: Tensor, *past: Tensor
    ) -> list[Tensor]:
        cache = transformers.DynamicCache()
        for layer in range(layers):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        step = network(tokens, attention_mask=mask, position_ids=positions, past_key_values=cache)
        return [step.logits, *(part for held in cache.layers for part in (held.keys, held.values))]

    def shapes(batch: int, new: int, past: int) -> dict[str, Any]:
        cached = spec([batch, heads, past, width // heads], -1, 1)
        return {
            "input_ids": spec([batch, new], *_WORD_IDS, "int64"),
            "attention_mask": constant([batch, past + new], 1),
            "position_ids": constant([batch, new], list(range(past, past + new))),
        } | {f"past_key_values.{slot}": cached for slot in slots}

    opening = (
        "Scientists at the university have found that"  # many others lead to one token, repeated
    )
    prompt = transformers.AutoTokenizer.from_pretrained(source).encode(opening)
    case = {
        "source": source,
        "task": "text generation, by default one decoding step after 64 tokens",
        "inputs": shapes(1, 1, 64),
        "shapes": {"prompt": shapes(1, 9, 0), "batch2": shapes(2, 3, 5)},
        "generate": {"prompt": prompt, "tokens": 32},
    }
    axes = {
        "input_ids": {0: "batch", 1: "new"},
        "attention_mask": {0: "batch", 1: "total"},
        "position_ids": {0: "batch", 1: "new"},
    } | {f"past_key_values.{slot}": {0: "batch", 2: "past"} for slot in slots}
    outputs = ["logits", *(f"present.{slot}" for slot in slots)]
    return Recipe(_Positional(network, call), case, outputs, axes, "batch2")


def _export(recipe: Callable[[], Recipe], dynamo: bool, folder: Path) -> None:
    transformers.logging.disable_progress_bar()
    with torch.no_grad():
        export(folder, recipe(), dynamo)


_RECIPES = {
    "vit_base": _vit,
    "dinov2": _dinov2,
    "wav2vec2": _wav2vec2,
    "detr": _detr,
    "whisper_encoder": _whisper_encoder,
    "whisper_decoder": _whisper_decoder,
    "distilgpt2": _distilgpt2,
}
MAKERS: dict[str, Maker] = {"minilm": _minilm, "piper": _piper, "kokoro": _kokoro}
for _name, _recipe in _RECIPES.items():
    MAKERS[_name] = functools.partial(_export, _recipe, False)
    MAKERS[f"{_name}_dynamo"] = functools.partial(_export, _recipe, True)
