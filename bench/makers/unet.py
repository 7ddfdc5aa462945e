"""The shape of a U-Net, for images or volumes."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

_LAYERS = {
    2: (nn.MaxPool2d, nn.ConvTranspose2d, nn.Conv2d),
    3: (nn.MaxPool3d, nn.ConvTranspose3d, nn.Conv3d),
}


class UNet(nn.Module):
    """`stage` makes the layers of one level, from its counts of input and output channels."""

    def __init__(
        self,
        stage: Callable[[int, int], nn.Module],
        axes: int,
        channels: int,
        widths: Sequence[int],
        classes: int,
    ) -> None:
        super().__init__()
        pooling, enlarging, convolution = _LAYERS[axes]
        rising = list(pairwise(reversed(widths)))
        self.first, self.pool = stage(channels, widths[0]), pooling(2)
        self.down = nn.ModuleList(stage(*pair) for pair in pairwise(widths))
        self.up = nn.ModuleList(enlarging(*pair, 2, stride=2) for pair in rising)
        self.merge = nn.ModuleList(stage(*pair) for pair in rising)
        self.last = convolution(widths[0], classes, 1)

    def forward(self, image: Tensor) -> Tensor:
        x, skips = self.first(image), []
        for down in self.down:
            skips.append(x)
            x = down(self.pool(x))
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([skips.pop(), up(x)], dim=1))
        return self.last(x)
