"""Frames of YUV 4:2:0, and the colours that ITU-R's formulas give for them."""

import numpy as np

from fitting import fitted, photo

FORMATS = ("nv12", "i420")
# The shares of red and blue in luma.
MATRICES = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722), "bt2020": (0.2627, 0.0593)}
# The Y, U and V of black, and what each spans.
RANGES = {"limited": ([16, 128, 128], [219, 224, 224]), "full": ([0, 128, 128], [255, 255, 255])}


def frame(height, width, batch=1):
    """Noise, with many colours that RGB does not have."""
    return photo(height * 3 // 2, width, 1, batch)


def yuv_of(frames, pixels):
    """[batch, height, width, 3], with each U and V at its four pixels."""
    batch, rows, width, _ = frames.shape
    height = rows * 2 // 3
    luma, chroma = frames[:, :height], frames[:, height:]
    if pixels == "nv12":
        chroma = chroma.reshape(batch, height // 2, width // 2, 2)
    else:
        chroma = np.moveaxis(chroma.reshape(batch, 2, height // 2, width // 2), 1, 3)
    return np.concatenate([luma, chroma.repeat(2, 1).repeat(2, 2)], 3)


def rgb_of(frames, pixels, matrix="bt601", span="limited", fit=None):
    """Float32 [batch, height, width, 3]. `fit` is its name, the height and the width."""
    red, blue = MATRICES[matrix]
    luma = np.array([red, 1 - red - blue, blue])
    to_yuv = [luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)]
    black, spans = RANGES[span]
    yuv = yuv_of(frames, pixels)
    if fit:
        yuv = fitted(yuv, *fit, border=black)
    rgb = 255 * ((yuv - np.float64(black)) / spans) @ np.linalg.inv(to_yuv).T
    return np.float32(rgb.clip(0, 255))
