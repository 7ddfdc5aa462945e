"""The benchmark model that works on volumes: a small 3-D U-Net, as used on medical scans."""

from itertools import pairwise
from pathlib import Path

import torch
from torch import nn

from makers.exporting import Maker, Recipe, export, spec
from makers.random_weights import TOLERANCE, require_sensitivity

_WIDTHS = (16, 32, 64)
_CLASSES = 3
_SCAN = spec([1, 1, 32, 64, 64], -2, 2)


def _stage(channels: int, outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs in (channels, outputs):
        convolution = nn.Conv3d(inputs, outputs, 3, padding=1)
        layers += [convolution, nn.InstanceNorm3d(outputs, affine=True), nn.LeakyReLU()]
    return nn.Sequential(*layers)


class _UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        rising = list(pairwise(reversed(_WIDTHS)))
        self.first = _stage(1, _WIDTHS[0])
        self.pool = nn.MaxPool3d(2)
        self.down = nn.ModuleList(_stage(*widths) for widths in pairwise(_WIDTHS))
        self.up = nn.ModuleList(nn.ConvTranspose3d(*widths, 2, stride=2) for widths in rising)
        self.merge = nn.ModuleList(_stage(*widths) for widths in rising)
        self.last = nn.Conv3d(_WIDTHS[0], _CLASSES, 1)

    def forward(self, scan: torch.Tensor) -> torch.Tensor:
        x, skips = self.first(scan), []
        for down in self.down:
            skips.append(x)
            x = down(self.pool(x))
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([skips.pop(), up(x)], dim=1))
        return self.last(x)


@torch.no_grad()
def _unet3d(folder: Path) -> None:
    torch.manual_seed(0)
    network = _UNet()
    for layer in network.modules():
        if isinstance(layer, nn.Conv3d | nn.ConvTranspose3d):
            nn.init.kaiming_normal_(layer.weight)
        elif isinstance(layer, nn.InstanceNorm3d):
            nn.init.uniform_(layer.weight, 0.8, 1.2)
    for name, parameter in network.named_parameters():
        if name.endswith("bias"):
            nn.init.normal_(parameter, std=0.2)
    require_sensitivity(network, _SCAN)
    case = {
        "weights": "random",
        "task": "segmentation of a volume",
        "tolerance": TOLERANCE,
        "inputs": {"scan": _SCAN},
    }
    export(folder, Recipe(network, case, ["logits"]))


MAKERS: dict[str, Maker] = {"unet3d": _unet3d}
