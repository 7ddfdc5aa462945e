"""Spelled-out attention becomes one step, and what only resembles it does not."""

import numpy as np
import pytest

from harness import build, check, node, rand

HEADS, SIZE = 3, 12


def spelled(lines, outputs="y", inputs=(), **constants):
    """Attention on q, k and v. Each line is "output Op inputs...", and kt is k transposed."""
    nodes = [node("Transpose", "k", "kt", perm=[0, 1, 3, 2])]
    for line in lines.split(";"):
        output, op, *operands = line.split()
        op, _, axis = op.partition("@")
        nodes.append(node(op, operands, output, **({"axis": int(axis)} if axis else {})))
    shapes = {"q": ["b", HEADS, "m", SIZE], "k": ["b", HEADS, "n", SIZE], "v": ["b", HEADS, "n", 5]}
    shapes = {name: shape for name, shape in shapes.items() if name not in constants}
    return build(nodes, shapes | dict(inputs), outputs, **constants)


def feed(b, m, n, **more):
    return {
        "q": rand(b, HEADS, m, SIZE),
        "k": rand(b, HEADS, n, SIZE),
        "v": rand(b, HEADS, n, 5),
    } | more


TAIL = "p Softmax s; y MatMul p v"


@pytest.mark.parametrize(
    "head",
    [
        "s MatMul q kt",
        "t MatMul q kt; s Div t c",
        "t MatMul q kt; s Mul c t",
        "a Mul q c; b Mul kt c; s MatMul a b",
    ],
)
def test_the_scale_may_be_anywhere(head):
    model = spelled(f"{head}; {TAIL}", c=-1.7)
    sizes = [(1, 1, 1), (2, 1, 70), (2, 3, 9), (1, 101, 130), (1, 5, 800)]
    assert check(model, *(feed(*size) for size in sizes)).kinds == ["attention"]


def test_an_added_mask_broadcasts_along_any_axis_even_over_the_product():
    model = spelled(f"t MatMul q kt; s Add mask t; {TAIL}", inputs={"mask": [None] * 4})
    feeds = [
        feed(2, 7, 9, mask=rand(2, 1, 1, 9)),
        feed(2, 7, 9, mask=rand(1, HEADS, 7, 1)),
        feed(1, 1, 9, mask=rand(2, 1, 6, 9)),
        feed(1, 7, 1, mask=rand(1, 1, 7, 9), v=rand(1, HEADS, 9, 5)),
    ]
    assert "attention" in check(model, *feeds).kinds


@pytest.mark.parametrize(
    "masking",
    [
        "u Where keep t fill; s Add u mask",
        "u Add t mask; s Where keep fill u",
        "u Sub t mask; w Add u mask; s Where keep w fill",
    ],
)
def test_where_replaces_scores_even_by_a_mild_number(masking):
    inputs = {"keep": (bool, ["m", "n"]), "mask": ["n"]}
    model = spelled(f"t MatMul q kt; {masking}; {TAIL}", inputs=inputs, fill=-2.0)
    converted = check(model, feed(2, 7, 19, keep=rand(7, 19, dtype=bool), mask=rand(19)))
    assert "attention" in converted.kinds


@pytest.mark.parametrize("guarded", [False, True])
def test_a_row_masked_wholly_is_nan_unless_guarded(guarded):
    guard = "r Softmax s; bad IsNaN r; p Where bad zero r; y MatMul p v"
    lines = f"t MatMul q kt; s Add t mask; {guard if guarded else TAIL}"
    mask = rand(6, 9)
    mask[2], mask[3, 1:] = -np.inf, -np.inf
    values = feed(1, 6, 9, mask=mask)

    with np.errstate(invalid="ignore"):
        powers = np.exp(values["q"] @ values["k"].swapaxes(2, 3) + mask)
        weights = powers / powers.sum(3, keepdims=True)
    expected = {"y": (np.nan_to_num(weights) if guarded else weights) @ values["v"]}
    model = spelled(lines, inputs={"mask": [6, 9]}, zero=0.0)
    converted = check(model, values, expected=expected)
    assert "attention" in converted.kinds
    assert "softmax" not in converted.kinds


def test_heads_may_be_regrouped_for_the_mask():
    model = spelled(
        "t MatMul q kt; u Reshape t flat; w Add u mask; s Reshape w back;" + TAIL,
        inputs={"q": [2, HEADS, 7, SIZE], "k": [2, HEADS, 9, SIZE], "mask": [6, 1, 9]},
        flat=[6, 7, 9],
        back=[2, HEADS, 7, 9],
    )
    assert "attention" in check(model, feed(2, 7, 9, mask=rand(6, 1, 9))).kinds


def test_splitting_and_merging_heads_copies_nothing():
    nodes = [node("Reshape", [name, "split"], f"{name}4") for name in "qkv"] + [
        node("Transpose", "q4", "qh", perm=[0, 2, 1, 3]),
        node("Transpose", "k4", "kt", perm=[0, 2, 3, 1]),
        node("Transpose", "v4", "vh", perm=[0, 2, 1, 3]),
        node("MatMul", "qh kt", "s"),
        node("Softmax", "s", "p"),
        node("MatMul", "p vh", "h"),
        node("Transpose", "h", "t", perm=[0, 2, 1, 3]),
        node("Reshape", "t merged", "y"),
    ]
    inputs = dict.fromkeys("qkv", ["b", "n", 64])
    model = build(nodes, inputs, "y", split=[0, 0, 2, 32], merged=[0, 0, 64])
    feeds = [{name: rand(2, n, 64) for name in "qkv"} for n in (2, 21)]
    assert check(model, *feeds).kinds == ["attention"]


@pytest.mark.parametrize(
    ("lines", "outputs"),
    [
        (f"s MatMul q kt; {TAIL}", "y p"),
        (f"s MatMul q kt; {TAIL}", "y s"),
        ("s MatMul q kt; p Softmax@2 s; y MatMul p v", "y"),
        ("s MatMul q kt; p LogSoftmax s; y MatMul p v", "y"),
        (f"t MatMul q kt; s Mul t row; {TAIL}", "y"),
        (f"t MatMul q kt; s Div c t; {TAIL}", "y"),
        (f"t MatMul q kt; s Sub row t; {TAIL}", "y"),
        (f"t MatMul q kt; u Add t row; s Mul u c; {TAIL}", "y"),
        (f"t MatMul q kt; s Where keep t row; {TAIL}", "y"),
        ("s MatMul q kt; r Softmax s; bad IsNaN r; p Where bad c r; y MatMul p v", "y"),
    ],
)
def test_near_misses_are_left_alone(lines, outputs):
    model = spelled(lines, outputs, c=0.01, row=rand(6), keep=rand(6, dtype=bool))
    values = {name: np.abs(value) for name, value in feed(2, 6, 6).items()}
    assert "attention" not in check(model, values).kinds


def test_constant_values_stay_with_the_ordinary_product():
    model = spelled(f"s MatMul q kt; {TAIL}", v=rand(6, 5))
    values = feed(2, 4, 6)
    del values["v"]
    assert "attention" not in check(model, values).kinds
