"""What --fit should give, by Pillow's filter on floats."""

from fractions import Fraction

import numpy as np
from PIL import Image, ImageOps

from harness import rand

FITS = ("stretch", "crop", "letterbox")


def photo(height, width, channels=3, batch=1):
    """Noise, on which any error in a filter shows."""
    return rand(batch, height, width, channels, dtype=np.uint8, high=256)


def _fitted_plane(plane, fit, height, width, border):
    picture, bilinear = Image.fromarray(np.float32(plane)), Image.Resampling.BILINEAR
    if fit == "stretch":
        return picture.resize((width, height), bilinear)
    if fit == "crop":
        return ImageOps.fit(picture, (width, height), bilinear)
    # ImageOps.pad would round halves to even, and fails on a sliver.
    scale = min(Fraction(width, picture.width), Fraction(height, picture.height))
    size = [max(1, int(side * scale + Fraction(1, 2))) for side in picture.size]
    canvas = Image.new("F", (width, height), border)
    canvas.paste(picture.resize(size, bilinear), ((width - size[0]) // 2, (height - size[1]) // 2))
    return canvas


def fitted(pictures, fit, height, width, border=(0, 0, 0)):
    """[batch, rows, columns, channels] becomes float32 [batch, height, width, channels]."""
    batch, _, _, channels = pictures.shape
    result = np.empty((batch, height, width, channels), np.float32)
    for item, channel in np.ndindex(batch, channels):
        plane = pictures[item, :, :, channel]
        result[item, :, :, channel] = _fitted_plane(plane, fit, height, width, border[channel])
    return result
