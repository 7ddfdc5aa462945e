"""Weights for networks that have no trained ones, such that the output depends on the input."""

from typing import Any

import torch
from torch import nn

from cases import make_input

TOLERANCE = 2e-4
# Another input must move the output by this many tolerances, or a comparison could not fail.
SENSITIVITY = 100


def _standardise(layer: nn.Conv2d, _: object, output: torch.Tensor) -> torch.Tensor:
    """Does BatchNorm's work on a convolution that has none: channels get mean 0, variance 1."""
    if layer.bias is None or output.shape[-1] == 1:  # BatchNorm follows, or squeeze-excite
        return output
    deviation, mean = torch.std_mean(output, dim=(0, 2, 3), keepdim=True)
    layer.weight.div_(deviation.view(-1, 1, 1, 1))
    layer.bias.sub_(mean.flatten()).div_(deviation.flatten())
    return (output - mean) / deviation


def stand_in_for_training(network: nn.Module, image: dict[str, Any]) -> None:
    """Default weights barely depend on the input: draw livelier ones, and settle BatchNorm."""
    network.eval()  # no dropout
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight)
            if layer.bias is not None:
                nn.init.normal_(layer.bias, std=0.1)
        elif isinstance(layer, nn.BatchNorm2d):
            nn.init.uniform_(layer.weight, 0.8, 1.2)
            nn.init.normal_(layer.bias, std=0.2)
            layer.train().momentum = None  # so that one batch sets the statistics
        elif hasattr(layer, "layer_scale"):  # ConvNeXt's start at 1e-6, and grow in training
            nn.init.uniform_(layer.layer_scale, 0.1, 0.3)
    batch = make_input("settle", image | {"shape": [4, *image["shape"][1:]]})
    convolutions = [layer for layer in network.modules() if isinstance(layer, nn.Conv2d)]
    hooks = [layer.register_forward_hook(_standardise) for layer in convolutions]
    network(torch.from_numpy(batch))
    for hook in hooks:
        hook.remove()


def require_sensitivity(network: nn.Module, input_spec: dict[str, Any]) -> None:
    first, second = (
        network.eval()(torch.from_numpy(make_input("input", input_spec, seed))) for seed in (0, 1)
    )
    moved = float((first - second).abs().max() / first.abs().max())
    if not moved >= SENSITIVITY * TOLERANCE:
        raise RuntimeError(f"another input moves the output by only {moved:.2g}")
