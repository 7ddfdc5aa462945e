"""The operators of ai.onnx.ml. tree_ensembles.py times trained trees."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import numpy_helper

from .case import Op, f32, i64, ml

FEATURES, CLASSES, VECTORS, TREES = 30, 3, 300, 100
LABELS = list(range(CLASSES))


def _numbers(count: int) -> list[float]:
    return np.random.default_rng(count).uniform(0.1, 1, count).tolist()


def _features(rows: int) -> Iterator[Op]:
    x = f32(rows, FEATURES)
    yield ml("ArrayFeatureExtractor", x, list(range(0, FEATURES, 3)))
    yield ml("Binarizer", x, threshold=0.5)
    yield ml("FeatureVectorizer", x, f32(rows, 4), inputdimensions=[FEATURES, 4])
    yield ml("Imputer", x, imputed_value_floats=_numbers(FEATURES), replaced_value_float=np.nan)
    yield ml("Normalizer", x, norm="L2")
    yield ml("Scaler", x, offset=_numbers(FEATURES), scale=_numbers(FEATURES))
    for count in (8, 1000):
        keys, codes = list(range(0, 2 * count, 2)), i64(rows, 1, high=2 * count)
        yield ml("LabelEncoder", codes, keys_int64s=keys, values_floats=_numbers(count))
        yield ml("OneHotEncoder", codes, cats_int64s=keys)


def _linear(rows: int) -> Iterator[Op]:
    x = f32(rows, FEATURES)
    yield ml("LinearRegressor", x, coefficients=_numbers(FEATURES), intercepts=[0.5])
    yield ml(
        "LinearClassifier", x, coefficients=_numbers(CLASSES * FEATURES),
        intercepts=_numbers(CLASSES), classlabels_ints=LABELS, post_transform="SOFTMAX", outputs=2,
    )  # fmt: skip
    kernel = {
        "kernel_type": "RBF",
        "kernel_params": [0.02, 0.0, 3.0],
        "support_vectors": _numbers(VECTORS * FEATURES),
    }
    yield ml(
        "SVMRegressor", x, **kernel, coefficients=_numbers(VECTORS), n_supports=VECTORS, rho=[0.5]
    )
    yield ml(
        "SVMClassifier", x, **kernel, coefficients=_numbers((CLASSES - 1) * VECTORS),
        vectors_per_class=[VECTORS // CLASSES] * CLASSES, rho=_numbers(CLASSES),
        classlabels_ints=LABELS, outputs=2,
    )  # fmt: skip


def _stumps(stem: str, targets: int) -> dict[str, Any]:
    """Trees of one test and two leaves, in the form of opset 3."""
    trees = np.arange(TREES)
    return {
        "nodes_treeids": trees.repeat(3).tolist(),
        "nodes_nodeids": [0, 1, 2] * TREES,
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"] * TREES,
        "nodes_featureids": (trees % FEATURES).repeat(3).tolist(),
        "nodes_values": _numbers(3 * TREES),
        "nodes_truenodeids": [1, 0, 0] * TREES,
        "nodes_falsenodeids": [2, 0, 0] * TREES,
        f"{stem}_treeids": trees.repeat(2).tolist(),
        f"{stem}_nodeids": [1, 2] * TREES,
        f"{stem}_ids": (trees % targets).repeat(2).tolist(),
        f"{stem}_weights": _numbers(2 * TREES),
    }


def _trees(rows: int) -> Iterator[Op]:
    x, trees = f32(rows, FEATURES), list(range(TREES))
    yield ml("TreeEnsembleRegressor", x, **_stumps("target", 1), n_targets=1)
    classes = _stumps("class", CLASSES)
    yield ml("TreeEnsembleClassifier", x, **classes, classlabels_int64s=LABELS, outputs=2)
    splits, leaves = (np.array(_numbers(n), np.float32) for n in (TREES, 2 * TREES))
    yield ml(
        "TreeEnsemble", x, n_targets=1, tree_roots=trees,
        nodes_featureids=[tree % FEATURES for tree in trees],
        nodes_modes=numpy_helper.from_array(np.zeros(TREES, np.uint8)),
        nodes_splits=numpy_helper.from_array(splits),
        nodes_truenodeids=trees, nodes_falsenodeids=[TREES + tree for tree in trees],
        nodes_trueleafs=[1] * TREES, nodes_falseleafs=[1] * TREES,
        leaf_targetids=[0] * 2 * TREES, leaf_weights=numpy_helper.from_array(leaves), opset=5,
    )  # fmt: skip


def cases() -> Iterator[Op]:
    for group in (_features, _linear, _trees):
        for rows in (1, 1000):
            yield from group(rows)
