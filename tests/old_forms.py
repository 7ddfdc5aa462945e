"""Nodes of opsets 1 to 5 whose meaning has changed since, each with its answer for the input X."""

import numpy as np

from harness import node

X = np.linspace(-2, 3, 48, dtype=np.float32).reshape(2, 3, 2, 4)

FIRST_FORMS = [
    (
        1,
        node("Pad", "x", "y", paddings=[0, 0, 1, 0, 0, 0, 0, 2]),
        np.pad(X, [(0, 0), (0, 0), (1, 0), (0, 2)]),
    ),
    (1, node("GlobalLpPool", "x", "y", p=1.0), np.abs(X).sum((2, 3), keepdims=True)),
    (1, node("LpPool", "x", "y", kernel_shape=[2, 4], p=1.0), np.abs(X).sum((2, 3), keepdims=True)),
    (3, node("Concat", "x x", "y"), np.concatenate([X, X], 1)),
    (4, node("Reshape", "x", "y", shape=[0, -1], consumed_inputs=[0]), X.reshape(2, 24)),
    (5, node("Cast", "x", "y", to="INT32"), X.astype(np.int32)),
    (5, node("Clip", "x", "y", max=1.0), np.minimum(X, 1)),
    (5, node("Selu", "x", "y"), 1.0507 * np.where(X < 0, 1.6732 * np.expm1(X), X)),
]
