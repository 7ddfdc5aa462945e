"""The detectors and segmenters among the benchmark models, which work on large images."""

import functools
from collections.abc import Callable
from pathlib import Path

import torch
import torchvision
from torch import Tensor, nn

from makers.exporting import Maker, Recipe, export, spec
from makers.random_weights import TOLERANCE, require_sensitivity, stand_in_for_training
from makers.unet import UNet


def _unit(
    inputs: int, outputs: int, size: int, stride: int = 1, activation: type[nn.Module] = nn.SiLU
) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), activation())


class _CrossStage(nn.Module):
    """Half the channels pass a row of bottlenecks, and every stage's result is kept."""

    def __init__(self, inputs: int, outputs: int, depth: int, residual: bool) -> None:
        super().__init__()
        half = outputs // 2
        self.residual = residual
        self.split = _unit(inputs, outputs, 1)
        self.stages = nn.ModuleList(
            nn.Sequential(_unit(half, half, 3), _unit(half, half, 3)) for _ in range(depth)
        )
        self.merge = _unit((2 + depth) * half, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        kept = list(self.split(x).chunk(2, dim=1))
        for stage in self.stages:
            kept.append(stage(kept[-1]) + kept[-1] if self.residual else stage(kept[-1]))
        return self.merge(torch.cat(kept, dim=1))


class _PyramidPooling(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.narrow, self.merge = _unit(width, width // 2, 1), _unit(2 * width, width, 1)
        self.pool = nn.MaxPool2d(5, 1, 2)

    def forward(self, x: Tensor) -> Tensor:
        kept = [self.narrow(x)]
        for _ in range(3):
            kept.append(self.pool(kept[-1]))
        return self.merge(torch.cat(kept, dim=1))


class _Yolo(nn.Module):
    """A detector with the layers and widths of YOLOv8n, its decoding of boxes included."""

    SIZE, CLASSES, BINS, STRIDES = 640, 80, 16, (8, 16, 32)

    def __init__(self) -> None:
        super().__init__()

        def stage(width: int, depth: int) -> list[nn.Module]:
            return [_unit(width // 2, width, 3, 2), _CrossStage(width, width, depth, True)]

        def heads(width: int, outputs: int) -> nn.ModuleList:
            return nn.ModuleList(
                nn.Sequential(
                    _unit(inputs, width, 3), _unit(width, width, 3), nn.Conv2d(width, outputs, 1)
                )
                for inputs in (64, 128, 256)
            )

        self.fine = nn.Sequential(_unit(3, 16, 3, 2), *stage(32, 1), *stage(64, 2))
        self.middle = nn.Sequential(*stage(128, 2))
        self.coarse = nn.Sequential(*stage(256, 1), _PyramidPooling(256))
        self.enlarge = nn.Upsample(scale_factor=2)
        self.shrink = nn.ModuleList(_unit(width, width, 3, 2) for width in (64, 128))
        necks = [(384, 128), (192, 64), (192, 128), (384, 256)]
        self.neck = nn.ModuleList(_CrossStage(*widths, 1, False) for widths in necks)
        self.boxes, self.scores = heads(64, 4 * self.BINS), heads(self.CLASSES, self.CLASSES)

        cells = [torch.arange(self.SIZE // stride) + 0.5 for stride in self.STRIDES]
        centres = [torch.cartesian_prod(axis, axis).flip(1).T for axis in cells]
        self.centres = torch.cat(centres, dim=1)
        counts = torch.tensor([len(axis) ** 2 for axis in cells])
        self.strides = torch.tensor(self.STRIDES).float().repeat_interleave(counts)
        self.bins = torch.arange(self.BINS).float().view(1, -1, 1, 1)

    def forward(self, image: Tensor) -> Tensor:
        fine = self.fine(image)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        middle = self.neck[0](torch.cat([self.enlarge(coarse), middle], dim=1))
        fine = self.neck[1](torch.cat([self.enlarge(middle), fine], dim=1))
        middle = self.neck[2](torch.cat([self.shrink[0](fine), middle], dim=1))
        coarse = self.neck[3](torch.cat([self.shrink[1](middle), coarse], dim=1))

        levels = zip((fine, middle, coarse), self.boxes, self.scores, strict=True)
        found = [torch.cat([box(x), score(x)], dim=1).flatten(2) for x, box, score in levels]
        sides, scores = torch.cat(found, dim=2).split([4 * self.BINS, self.CLASSES], dim=1)
        # Each side's distance from the cell's centre is the mean of a distribution over bins.
        odds = sides.unflatten(1, (4, self.BINS)).transpose(1, 2).softmax(1)
        before, after = nn.functional.conv2d(odds, self.bins).flatten(1, 2).chunk(2, dim=1)
        low, high = self.centres - before, self.centres + after
        boxes = torch.cat([(low + high) / 2, high - low], dim=1) * self.strides
        return torch.cat([boxes, scores.sigmoid()], dim=1)


def _unet() -> nn.Module:
    def stage(inputs: int, outputs: int) -> nn.Module:
        return nn.Sequential(*(_unit(n, outputs, 3, 1, nn.ReLU) for n in (inputs, outputs)))

    return UNet(stage, axes=2, channels=3, widths=(32, 64, 128, 256, 512), classes=2)


class _Segmenter(nn.Module):
    def __init__(self, head: str) -> None:
        super().__init__()
        name = f"{head}_mobilenet_v3_large"
        self.network = torchvision.models.get_model(name, weights_backbone=None)

    def forward(self, image: Tensor) -> Tensor:
        return self.network(image)["out"]


@torch.no_grad()
def _make(build: Callable[[], nn.Module], size: int, task: str, folder: Path) -> None:
    torch.manual_seed(0)
    network, image = build(), spec([1, 3, size, size], 0, 1)
    stand_in_for_training(network, image)
    require_sensitivity(network, image)
    case = {"weights": "random", "task": task, "tolerance": TOLERANCE, "inputs": {"image": image}}
    export(folder, Recipe(network, case, ["output"]))


def _segmenter(head: str, folder: Path) -> None:
    _make(lambda: _Segmenter(head), 512, "segmentation, on MobileNetV3-large", folder)


class _Raft(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.network = torchvision.models.optical_flow.raft_small()

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        return self.network(first, second)[-1]


@torch.no_grad()
def _raft(folder: Path) -> None:
    torch.manual_seed(0)
    frame = spec([1, 3, 256, 320], -1, 1)
    case = {
        "source": "torchvision.models.optical_flow.raft_small",
        "weights": "random",
        "task": "optical flow, in twelve rounds that share their weights",
        "inputs": {"first": frame, "second": frame},
        "rows": [],
    }
    export(folder, Recipe(_Raft(), case, ["flow"]))


MAKERS: dict[str, Maker] = {
    "yolov8n": functools.partial(_make, _Yolo, _Yolo.SIZE, "object detection"),
    "deeplabv3": functools.partial(_segmenter, "deeplabv3"),
    "lraspp": functools.partial(_segmenter, "lraspp"),
    "unet": functools.partial(_make, _unet, 512, "segmentation"),
    "raft_small": _raft,
}
