"""examples/detector.py, on the trained network and real pictures."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from fitting import fitted
from harness import Model, Player, assert_close, reference, shared_data

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "detector.py"
LIME = (0, 255, 0)


def network():
    return shared_data("models", "ultraface_rfb320", "model.onnx")


def picture(name):
    return Image.open(shared_data("images", name)).convert("RGB")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Where the example has run, once."""
    folder = tmp_path_factory.mktemp("detector")
    words = [network(), shared_data("images", "astronaut.png"), "--onnx", "faces.onnx"]
    with open(folder / "printed", "w") as printed:
        subprocess.run([sys.executable, EXAMPLE, *words], cwd=folder, stdout=printed, check=True)
    return folder


def test_it_finds_the_astronauts_face_and_draws_its_box(folder):
    (line,) = (folder / "printed").read_text().splitlines()
    score, left, top, right, bottom = map(float, line.split()[::2])
    assert score > 0.99
    # Around her eyes and mouth, and within her hair.
    assert 150 < left < 195 and 255 < right < 300 and 30 < top < 95 and 155 < bottom < 200

    drawn = np.asarray(Image.open(folder / "faces.png"))
    changed = (drawn != np.asarray(picture("astronaut.png"))).any(axis=2)
    rows, columns = changed.nonzero()
    assert (columns.min(), rows.min(), columns.max(), rows.max()) == (left, top, right, bottom)
    assert (drawn[changed] == LIME).all()


def suppressed(boxes, scores):
    """The indices that greedy suppression keeps."""

    def area(low, high):
        return np.prod(np.maximum(high - low, 0))

    def overlap(a, b):
        common = area(np.maximum(a[:2], b[:2]), np.minimum(a[2:], b[2:]))
        return common / (area(a[:2], a[2:]) + area(b[:2], b[2:]) - common)

    kept = []
    for index in np.argsort(-scores)[: np.sum(scores > 0.7)]:
        if all(overlap(boxes[index], boxes[other]) <= 0.3 for other in kept):
            kept.append(index)
    return kept


def two_astronauts():
    both = Image.new("RGB", (900, 512))
    both.paste(picture("astronaut.png"))
    both.paste(picture("astronaut.png").resize((380, 380)), (515, 100))
    return both


@pytest.mark.parametrize(
    ("make", "faces"),
    [
        (lambda: picture("astronaut.png"), 1),
        (lambda: picture("astronaut.png").resize((1501, 1203)), 1),
        (lambda: picture("astronaut.png").resize((150, 131)), 1),
        (two_astronauts, 2),
        (lambda: picture("text.png"), 0),
    ],
    ids=["whole", "large", "small", "two", "none"],
)
def test_onnx_runtime_agrees_on_the_edited_graph(make, faces, folder):
    pixels = np.asarray(make())[None]
    found = Player(Model(folder / "faces.nnp")).run({"input": pixels})
    assert found["boxes"].shape == (faces, 4)

    feeds = {"input": (fitted(pixels, "stretch", 240, 320).transpose(0, 3, 1, 2) - 127) / 128}
    onnx.checker.check_model(folder / "faces.onnx", full_check=True)
    assert_close(found, reference(folder / "faces.onnx", feeds))

    # The published file decodes every anchor, with tables of its own.
    published = reference(network(), feeds)
    boxes, scores = published["boxes"][0], published["scores"][0, :, 1]
    kept = suppressed(boxes, scores)
    assert_close(found, {"boxes": boxes[kept], "scores": scores[kept]})
