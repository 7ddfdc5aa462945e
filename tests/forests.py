"""Random decision trees, as nodes of ai.onnx.ml, and rows that meet their thresholds."""

import numpy as np
from onnx import TensorProto, helper

from harness import build, node, rand

FEATURES = 5
MODES = [f"BRANCH_{mode}" for mode in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]
# Thresholds and features are drawn from these few, so that they often tie.
NUMBERS = np.float32([-np.inf, -2, -1, -1e-45, -0.0, 0, 1e-45, 0.1, 1, 2, 3.4028235e38, np.inf])


def ml_node(op, inputs, outputs, /, **attributes):
    return node(op, inputs, outputs, domain="ai.onnx.ml", **attributes)


def ml_model(nodes, inputs, outputs, /, version=3, **constants):
    """`version` is that of ai.onnx.ml. The outputs' types are left to each runtime."""
    model = build(nodes, inputs, dict.fromkeys(outputs.split(), [None]), **constants)
    for output in model.graph.output:
        output.ClearField("type")
    del model.opset_import[1:]
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", version))
    return model


def below(count):
    return int(rand(dtype=np.int64, high=count))


def features(rows, dtype=np.float32):
    """The thresholds, their neighbours in `dtype`, and NaN."""
    numbers = NUMBERS.astype(dtype)
    with np.errstate(over="ignore"):
        near = [np.nextafter(numbers, dtype(side)) for side in (-np.inf, np.inf)]
    pool = np.concatenate([numbers, numbers, *near, np.full(4, np.nan, dtype)])
    return pool[rand(rows, FEATURES, dtype=np.int64, high=len(pool))]


def tree_attributes(stem, targets_of, trees, depth=5, low=-1, modes=MODES):
    """`targets_of(tree)` gives the targets of a leaf, whose weights are from `low` to 1."""
    nodes, weights = [], []

    def grow(tree, levels):
        at = len(nodes)
        row = {"treeids": tree, "nodeids": at - root, "modes": "LEAF", "values": 0.0}
        row |= {"featureids": 0, "truenodeids": 0, "falsenodeids": 0}
        nodes.append(row | {"missing_value_tracks_true": 0})
        if levels == 0 or (at > root and below(5) == 0):
            for target in targets_of(tree):
                leaf = {"treeids": tree, "nodeids": at - root, "ids": target}
                weights.append(leaf | {"weights": float(rand(low=low))})
        else:
            nodes[at] |= {
                "modes": modes[below(len(modes))],
                "values": float(NUMBERS[below(len(NUMBERS))]),
                "featureids": below(FEATURES),
                "missing_value_tracks_true": below(2),
                "truenodeids": grow(tree, levels - 1),
                "falsenodeids": grow(tree, levels - 1),
            }
        return at - root

    for tree in range(trees):
        root = len(nodes)
        grow(tree, depth)
    tables = {"nodes": nodes, stem: weights}
    return {
        f"{s}_{key}": [row[key] for row in rows] for s, rows in tables.items() for key in rows[0]
    }


def regressor(x, y, trees, targets=1, depth=5, one_target_each=False, **attributes):
    def targets_of(tree):
        return [tree % targets] if one_target_each else range(targets)

    attributes = tree_attributes("target", targets_of, trees, depth) | attributes
    return ml_node("TreeEnsembleRegressor", x, y, n_targets=targets, **attributes)


NAMES = ["cat", 'a "dog"\n', "Ünïcode"]


def classifier(labels, *more, outputs="label maps"):
    are_strings = isinstance(labels[0], str)
    nodes = [
        ml_node(
            "LinearClassifier", "x", "best scores",
            coefficients=rand(12).tolist(), intercepts=[0.0] * 3,
            **{"classlabels_strings" if are_strings else "classlabels_ints": labels},
        ),
        node("Cast", "best", "label", to=TensorProto.STRING if are_strings else TensorProto.INT64),
        ml_node(
            "ZipMap", "scores", "maps",
            **{"classlabels_strings" if are_strings else "classlabels_int64s": labels},
        ),
        *more,
    ]  # fmt: skip
    return ml_model(nodes, {"x": [None, 4]}, outputs)
