"""The benchmark model that works on volumes: a small 3-D U-Net, as used on medical scans."""

from pathlib import Path

import torch
from torch import nn

from makers.exporting import Maker, Recipe, export, spec
from makers.random_weights import TOLERANCE, require_sensitivity
from makers.unet import UNet

_WIDTHS = (16, 32, 64)
_CLASSES = 3
_SCAN = spec([1, 1, 32, 64, 64], -2, 2)


def _stage(channels: int, outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs in (channels, outputs):
        convolution = nn.Conv3d(inputs, outputs, 3, padding=1)
        layers += [convolution, nn.InstanceNorm3d(outputs, affine=True), nn.LeakyReLU()]
    return nn.Sequential(*layers)


@torch.no_grad()
def _unet3d(folder: Path) -> None:
    torch.manual_seed(0)
    network = UNet(_stage, axes=3, channels=1, widths=_WIDTHS, classes=_CLASSES)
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
