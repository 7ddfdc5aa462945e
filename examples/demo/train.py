#!/usr/bin/env python3
"""Trains the demo's small CNN on Fashion-MNIST, and writes it with labels and sample pictures.

It needs PyTorch, onnx, Pillow and Debian's dataset-fashion-mnist.
"""

import argparse
import gzip
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

LABELS = [
    "t-shirt", "trouser", "pullover", "dress", "coat",
    "sandal", "shirt", "sneaker", "bag", "ankle-boot",
]  # fmt: skip
SAMPLES = ["trouser", "dress", "sneaker", "bag", "ankle-boot"]
MEAN, STD = 72.9, 90.0  # of the training pixels
SIDE = 28
EPOCHS = 4
BATCH = 128


def read_split(folder: Path, split: str) -> tuple[Tensor, Tensor]:
    """Pixels as uint8 [count, 1, 28, 28], and their classes."""

    def read(name: str, header_bytes: int) -> Tensor:
        data = gzip.decompress((folder / f"{split}-{name}-ubyte.gz").read_bytes())
        return torch.tensor(np.frombuffer(data, np.uint8, offset=header_bytes))

    return read("images-idx3", 16).reshape(-1, 1, SIDE, SIDE), read("labels-idx1", 8).long()


def normalise(pixels: Tensor) -> Tensor:
    return (pixels.float() - MEAN) / STD


def make_network() -> nn.Module:
    def block(inputs: int, outputs: int) -> list[nn.Module]:
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)]

    return nn.Sequential(
        *block(1, 16),
        *block(16, 32),
        *block(32, 64),
        nn.Flatten(),
        nn.Linear(64 * 3 * 3, 64),
        nn.ReLU(),
        nn.Linear(64, len(LABELS)),
    )


def train(network: nn.Module, pixels: Tensor, classes: Tensor) -> None:
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    steps = EPOCHS * -(-len(pixels) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=steps)
    for epoch in range(EPOCHS):
        total = 0.0
        for batch in torch.randperm(len(pixels)).split(BATCH):
            loss = nn.functional.cross_entropy(network(normalise(pixels[batch])), classes[batch])
            network.zero_grad()
            torch.autograd.backward(loss)
            optimiser.step()
            schedule.step()
            total += loss.item() * len(batch)
        print(f"epoch {epoch + 1}: loss {total / len(pixels):.3f}", flush=True)


@torch.no_grad()
def accuracy(network: nn.Module, pixels: Tensor, classes: Tensor) -> float:
    guesses = torch.cat([network(normalise(part)).argmax(1) for part in pixels.split(BATCH)])
    return (guesses == classes).float().mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--out", type=Path, default=Path(__file__).parent)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    torch.set_num_threads(1)  # the order of sums, and so the weights, depend on the thread count
    network = make_network()
    for parameter in network.parameters():
        if parameter.dim() == 4:  # channels-last trains much faster on a CPU
            parameter.data = parameter.data.to(memory_format=torch.channels_last)
    train(network, *read_split(arguments.data, "train"))
    pixels, classes = read_split(arguments.data, "t10k")
    print(f"test accuracy: {accuracy(network.eval(), pixels, classes):.2%}")

    torch.onnx.export(
        nn.Sequential(*network.children(), nn.Softmax(dim=1)).eval(),
        (normalise(pixels[:1]),),
        arguments.out / "fashion.onnx",
        input_names=["image"],
        output_names=["probabilities"],
        dynamic_axes={"image": {0: "batch"}, "probabilities": {0: "batch"}},
        opset_version=17,
        do_constant_folding=False,  # leaves BatchNormalization for nnplay to fold
        dynamo=False,
    )
    (arguments.out / "labels.txt").write_text("".join(f"{label}\n" for label in LABELS))
    for label in SAMPLES:
        first = pixels[classes == LABELS.index(label)][0, 0]
        Image.fromarray(first.numpy()).save(arguments.out / f"{label}.png")


if __name__ == "__main__":
    main()
