"""Opsets 1 to 5, against plain formulas, and the withdrawn experiments, against ONNX Runtime."""

import numpy as np
import pytest

from harness import NnplayError, build, check, convert, node, rand, refusal
from old_forms import FIRST_FORMS, X


@pytest.mark.parametrize(("opset", "each", "y"), FIRST_FORMS)
def test_a_form_of_the_first_opsets(opset, each, y):
    check(build([each], {"x": X}, {"y": y}, opset), {"x": X}, expected={"y": y}, tolerance=1e-6)


def test_the_first_tile_and_split_take_floats_as_counts():
    nodes = [node("Tile", "x count axis", "t"), node("Split", "t sizes", "a b", axis=1)]
    tiled = np.tile(X, (1, 3, 1, 1))
    expected = {"a": tiled[:, :2], "b": tiled[:, 2:]}
    model = build(nodes, {"x": X}, expected, 1, count=3.0, axis=1.0, sizes=[2.0, 7.0])
    check(model, {"x": X}, expected=expected)


def test_an_unknown_name_of_a_type_is_refused():
    assert '"REAL"' in refusal(build([node("Cast", "x", "y", to="REAL")], {"x": X}, {"y": X}, 5))


def experiment(op, inputs="x", **attributes):
    outputs = {"y": (np.float32, None)}
    constants = {"starts": [1, -3], "ends": [3, 99], "axes": [1, 3]} if inputs != "x" else {}
    shape = ["n", 3, "h", "w"]
    return build([node(op, inputs, "y", **attributes)], {"x": shape}, outputs, 8, **constants)


@pytest.mark.parametrize(
    "model",
    [
        experiment("Affine", alpha=0.5, beta=-2.0),
        experiment("Scale", scale=3.0),
        experiment("ScaledTanh", alpha=1.7, beta=0.6),
        experiment("ParametricSoftplus", alpha=0.3, beta=40.0),
        experiment("ThresholdedRelu", alpha=0.2),
        experiment("ImageScaler", scale=0.25, bias=[1.0, -2.0, 3.0]),
        experiment("Crop", border=[1, 2, 0, 1]),
        experiment("Crop", border=[2, 1, 0, 0], scale=[3, 2]),
        experiment("DynamicSlice", "x starts ends axes"),
        experiment("MeanVarianceNormalization"),
        experiment("MeanVarianceNormalization", across_channels=1),
        experiment("MeanVarianceNormalization", normalize_variance=0),
    ],
    ids=lambda model: model.graph.node[0].op_type,
)
def test_an_experiment(model):
    check(model, {"x": rand(2, 3, 6, 5)}, {"x": rand(1, 3, 4, 9)})


def test_a_crop_outside_the_picture_fails_the_run():
    converted = convert(experiment("Crop", border=[2, 1, 0, 0], scale=[3, 2]))
    with pytest.raises(NnplayError, match="outside"):
        converted.run({"x": rand(1, 3, 3, 9)})
