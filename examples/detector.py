"""Makes a face detector one file that takes a picture of any size and returns boxes.

    python detector.py version-RFB-320.onnx photo.jpg -o faces.nnp --draw faces.png

The network is UltraFace (github.com/Linzaer/Ultra-Light-Fast-Generic-Face-Detector-1MB), which
scores 4,420 anchors and says how to move each onto a face. It needs NumPy and Pillow.
"""

import argparse
import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageOps

import nnplay

# What the network was trained with: the sides of the square anchors at each stride, and the units
# of its offsets.
ANCHOR_SIDES = {8: (10, 16, 24), 16: (32, 48), 32: (64, 96), 64: (128, 192, 256)}
CENTRE_UNIT, SIZE_UNIT = 0.1, 0.2
# The published file's name for the offsets, [1, anchors, 4].
OFFSETS = "460"

MOST_FACES, MOST_OVERLAP, LEAST_SCORE = 200, 0.3, 0.7


def make_anchors(height: int, width: int) -> NDArray[np.float32]:
    """Each one's x, y, width and height, as fractions of the picture."""
    anchors = [
        ((column + 0.5) * stride, (row + 0.5) * stride, side, side)
        for stride, sides in ANCHOR_SIDES.items()
        for row in range(math.ceil(height / stride))
        for column in range(math.ceil(width / stride))
        for side in sides
    ]
    return (np.array(anchors) / (width, height, width, height)).clip(0, 1).astype(np.float32)


def append_decoding(graph: nnplay.Graph) -> None:
    """Leaves two outputs, the best face first: `boxes` [faces, 4] and `scores` [faces].

    A box is its left, top, right and bottom, as fractions of the picture.
    """
    op = graph.op
    offsets, scores = graph.value(OFFSETS)[0], graph.value("scores")[0, :, 1]
    _, _, height, width = graph.inputs[0].shape
    assert isinstance(height, int) and isinstance(width, int)
    anchors = make_anchors(height, width)

    centres = offsets[:, :2] * (CENTRE_UNIT * anchors[:, 2:]) + anchors[:, :2]
    halves = op.Exp(offsets[:, 2:] * SIZE_UNIT) * (anchors[:, 2:] / 2)
    boxes = op.Concat(centres - halves, centres + halves, axis=1)
    kept = op.NonMaxSuppression(
        boxes[None], scores[None, None], [MOST_FACES], [MOST_OVERLAP], [LEAST_SCORE]
    )[:, 2]

    # The file's own outputs have a row for every anchor. They go, with what only they needed.
    graph.remove_output("boxes")
    graph.remove_output("scores")
    graph.rename(graph.value("boxes"), "anchor_boxes")
    graph.rename(graph.value("scores"), "anchor_scores")
    graph.add_output(op.Gather(boxes, kept), "boxes")
    graph.add_output(op.Gather(scores, kept), "scores")
    graph.prune()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("network", help="UltraFace's version-RFB-320.onnx")
    parser.add_argument("picture")
    parser.add_argument("-o", "--output", default="faces.nnp", help="the model (%(default)s)")
    parser.add_argument("--draw", default="faces.png", help="the picture with boxes (%(default)s)")
    parser.add_argument("--onnx", help="also save the edited graph, which takes floats")
    arguments = parser.parse_args()

    graph = nnplay.Graph(arguments.network)
    append_decoding(graph)
    if arguments.onnx:
        graph.save(arguments.onnx)
    # Stretching keeps fractions of the network's input fractions of the picture.
    model = graph.compile(arguments.output, image="input", mean=127, std=128, fit="stretch")

    picture = ImageOps.exif_transpose(Image.open(arguments.picture)).convert("RGB")
    boxes, scores = nnplay.Player(model).run(np.asarray(picture)[None])
    canvas = ImageDraw.Draw(picture)
    for box, score in zip(boxes * np.tile(picture.size, 2), scores, strict=True):
        left, top, right, bottom = map(round, box)
        print(f"{score:.3f} left {left} top {top} right {right} bottom {bottom}")
        canvas.rectangle((left, top, right, bottom), outline="lime", width=3)
    picture.save(arguments.draw)


if __name__ == "__main__":
    main()
