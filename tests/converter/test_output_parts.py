"""The report judges the parts of an output that differ in scale each on its own."""

import numpy as np
import pytest

from harness import build, convert, node, rand, reference, run_tool, save

SHAPE = (1, 32, 200)


@pytest.fixture
def calibrated(tmp_path):
    samples = [rand(*SHAPE) for _ in range(3)]
    for index, sample in enumerate(samples):
        np.save(tmp_path / f"{index}.npy", sample)
    return samples, ("--quantize", "int8", "--optimize", "size", "--calibration", tmp_path)


def detector(last, box_scale):
    """Four coordinates and twenty scores, most of them near zero."""
    nodes = [
        node("Conv", "x box_w box_b", "boxes", name="boxes"),
        node("Conv", "x score_w score_b", "logits", name="scores"),
        node("Sigmoid", "logits", "scores"),
        node("Concat", "boxes scores", "joined", axis=1),
        last,
    ]
    constants = {"box_w": rand(4, 32, 1) * box_scale / 50, "box_b": np.float32([box_scale] * 4)}
    constants |= {"score_w": rand(20, 32, 1) * 2, "score_b": np.float32([-14] * 20)}
    return build(nodes, {"x": list(SHAPE)}, "y", **constants)


def error_of(converted, model, samples, part):
    got = np.stack([converted.run({"x": x})["y"][part] for x in samples])
    wanted = np.stack([reference(model, {"x": x})["y"][part] for x in samples])
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)


@pytest.mark.parametrize(
    ("last", "box_scale", "axis"),
    [
        (node("Identity", "joined", "y"), 300, 1),
        (node("Transpose", "joined", "y", perm=[0, 2, 1]), 0.9, 2),  # known only by the Concat
        (node("Relu", "joined", "y"), 300, 1),  # known only by its scale
    ],
)
def test_scores_are_judged_apart_from_boxes(calibrated, last, box_scale, axis):
    (samples, flags), model = calibrated, detector(last, box_scale)
    scores = (*[slice(None)] * axis, slice(4, None))
    converted = convert(model, *flags)
    (output,) = converted.summary["compact"]["outputs"]
    assert output["worst_part"] == f"4 to 23 along axis {axis}"
    assert output["error"] == pytest.approx(error_of(converted, model, samples, scores), rel=0.01)
    assert output["overall_error"] < 0.01 < output["error"]

    limited = convert(model, *flags, "--max-error", "0.01")
    assert error_of(limited, model, samples, scores) <= 0.01
    assert {layer["type"] for layer in limited.summary["compact"]["layers"]} == {"int8", "f32"}


def test_the_text_names_the_part(calibrated, tmp_path):
    model = save(detector(node("Identity", "joined", "y"), 300))
    done = run_tool("nnplay", "convert", model, "-o", tmp_path / "m.nnp", *calibrated[1])
    assert "4 to 23 along axis 1" in done.stdout


def test_classes_that_never_occur_are_no_part_of_their_own(calibrated):
    nodes = [node("Conv", "x w b", "logits"), node("Softmax", "logits", "y", axis=1)]
    bias = np.float32([0] * 10 + [-30] * 10)
    model = build(nodes, {"x": list(SHAPE)}, "y", w=rand(20, 32, 1), b=bias)
    (output,) = convert(model, *calibrated[1]).summary["compact"]["outputs"]
    assert (output["worst_part"], output["error"]) == ("", output["overall_error"])
