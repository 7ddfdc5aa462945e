"""The converter's own Q4 and Q8 blocks, and weights of 4 bits that are fitted to their inputs."""

import numpy as np
import pytest

from harness import build, convert, node, rand

TERMS, COLUMNS, TOKENS = 256, 96, 128
INT4 = ("--weights", "int4")
DYNAMIC = ("--quantize", "dynamic")


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def types_of(converted):
    return {layer["type"] for layer in converted.summary["compact"]["layers"]}


def product(w):
    return build([node("MatMul", "x w", "y")], {"x": ["rows", len(w)]}, "y", w=w)


def scorer(table, w):
    """Looks tokens up in a table, and scores as many."""
    nodes = [node("Gather", "table x", "e"), node("Softsign", "e", "s"), node("Mul", "e s", "h")]
    nodes.append(node("MatMul", "h w", "y"))
    return build(nodes, {"x": (np.int64, ["rows"])}, "y", table=table, w=w)


@pytest.mark.parametrize("flags", [INT4, INT4 + DYNAMIC], ids=["int4", "q4"])
@pytest.mark.parametrize("terms", [TERMS, 1100 + 7])
def test_samples_reduce_the_error_of_4_bits_on_other_inputs(tmp_path, flags, terms):
    w, basis = rand(terms, COLUMNS), rand(24, terms)

    def correlated(rows):
        return rand(rows, len(basis)) @ basis + rand(rows, terms) / 4

    for index in range(4):
        np.save(tmp_path / f"{index}.npy", correlated(400))
    x = correlated(50)
    plain, fitted = (
        relative_error(convert(product(w), *flags, *more).run({"x": x})["y"], x @ w)
        for more in ((), ("--calibration", tmp_path))
    )
    assert plain < 0.1
    assert fitted < 0.6 * plain


def test_samples_of_zeros_leave_the_weights_rounded_to_nearest(tmp_path):
    w, x = rand(TERMS, COLUMNS), rand(9, TERMS)
    np.save(tmp_path / "0.npy", np.zeros_like(x))
    plain, fitted = (
        convert(product(w), *INT4, *more).run({"x": x})["y"]
        for more in ((), ("--calibration", tmp_path))
    )
    np.testing.assert_array_equal(fitted, plain)


def test_q4_takes_four_and_a_half_bits_a_weight():
    w = rand(TERMS, COLUMNS)
    converted = convert(product(w), *INT4, *DYNAMIC)
    assert types_of(converted) == {"q4"}
    assert converted.summary["weight_bytes"] == w.size * 4.5 / 8


def test_a_model_that_scores_tokens_keeps_small_channels_beside_a_huge_one():
    table, w = rand(TOKENS, TERMS), rand(TERMS, TOKENS)
    table[:, 0], w[0] = 20, 0
    x = np.arange(TOKENS)
    expected = (table * table / (1 + np.abs(table))) @ w
    blocks = convert(scorer(table, w), *DYNAMIC)
    assert types_of(blocks) == {"q8"}
    rows = convert(scorer(table, w[:, 1:].copy()), *DYNAMIC, "--optimize", "size")
    assert types_of(rows) == {"dynamic"}
    errors = [
        relative_error(blocks.run({"x": x})["y"], expected),
        relative_error(rows.run({"x": x})["y"], expected[:, 1:]),
    ]
    assert errors[0] < 0.8 * errors[1]


def test_a_tied_table_is_stored_once():
    table = rand(TOKENS, TERMS)
    converted = convert(scorer(table, table.T.copy()), *INT4, *DYNAMIC)
    assert converted.summary["weight_bytes"] < 1.1 * table.size * 4.5 / 8
    x = np.arange(TOKENS)
    expected = (table * table / (1 + np.abs(table))) @ table.T
    assert relative_error(converted.run({"x": x})["y"], expected) < 0.2
