"""Products whose terms a player may pair keep the promise on accuracy, on every kind of row."""

import json

import numpy as np
import pytest
from engines import oldest_player, results

from harness import build, convert, kernel_sets, node, run_tool

ROWS, COLUMNS = 64, 144
random = np.random.default_rng(15)


def trained(terms):
    """With columns of sizes as far apart as may still be paired."""
    return np.float32(random.standard_normal((terms, COLUMNS)) * np.geomspace(0.04, 0.9, COLUMNS))


def hard_rows(terms):
    x = random.standard_normal((ROWS, terms))
    x[:8] = np.maximum(x[:8], 0)
    x[8:16] *= 10.0 ** np.array([-11, -9, -3, 3, 9, 11, 20, 30])[:, None]
    x[16], x[17], x[18] = 0, 255, 1000 + x[18]
    x[19:23, 7] = 30, 1e3, 1e9, -3e30
    x[23, : terms // 2] = 0
    x[24:28] *= random.random((4, terms)) < 0.03
    x[28] = np.arange(terms) == 9
    return x.astype("f")


def layer(kind, x, w, bias):
    """The model, its input, and what makes its output a matrix again."""
    if kind == "Gemm":
        return build([node("Gemm", "x w b", "y")], {"x": x}, "y", w=w, b=bias), x, np.asarray
    image = x.T.reshape(1, -1, 8, 8).copy()
    filters = w.T[:, :, None, None].copy()
    model = build([node("Conv", "x w b", "y")], {"x": image}, "y", w=filters, b=bias)
    return model, image, lambda y: y.reshape(COLUMNS, ROWS).T


def may_pair(w, *flags):
    model = build([node("MatMul", "x w", "y")], {"x": [ROWS, len(w)]}, "y", w=w.astype("f"))
    return oldest_player(convert(model, *flags)) == (1, 1, 0)


@pytest.mark.parametrize("kind", ["Gemm", "Conv"])
@pytest.mark.parametrize("terms", [128, 769, 3074])
def test_each_element_is_about_as_accurate_as_a_plain_sum(kind, terms):
    x, w = hard_rows(terms), trained(terms)
    model, feed, as_matrix = layer(kind, x, w, np.zeros(COLUMNS, "f"))
    assert may_pair(w)
    exact = x.astype("d") @ w.astype("d")
    # A twentieth of what the promise allows.
    allowed = 5e-6 * np.outer(np.abs(x).max(1).astype("d"), np.abs(w).sum(0)) + 1e-37
    for label, y in results(model, {"x": feed}):
        assert (np.abs(as_matrix(y) - exact) <= allowed).all(), label
        assert (as_matrix(y)[28] == w[9]).all(), f"{label}: a one-hot row selects weights"


@pytest.mark.parametrize("kind", ["Gemm", "Conv"])
def test_zeros_give_the_bias_and_what_is_not_finite_stays_in_its_row(kind):
    x, w = random.standard_normal((ROWS, 500)).astype("f"), trained(500)
    bias = random.standard_normal(COLUMNS).astype("f")
    x[1], x[2, 0], x[3, 499], x[63, 250] = 0, np.nan, np.inf, -np.inf
    model, feed, as_matrix = layer(kind, x, w, bias)
    with np.errstate(invalid="ignore"):
        exact = np.einsum("ik,kj->ij", x.astype("d"), w.astype("d")) + bias
    for label, y in results(model, {"x": feed}):
        np.testing.assert_allclose(as_matrix(y), exact, atol=1e-3, err_msg=label)
        assert (as_matrix(y)[1] == bias).all(), label


def test_weights_that_are_hand_written_or_of_unlike_sizes_are_not_paired():
    w = random.standard_normal((128, 128))
    assert may_pair(w)
    assert not may_pair(np.eye(128)[::-1])
    assert not may_pair(np.round(3 * w))
    assert not may_pair(np.abs(w))
    assert not may_pair(w * (np.arange(128) != 5))
    assert not may_pair(w * np.geomspace(1, 50, 128))
    assert not may_pair(w * 1e-20)
    assert not may_pair(w * (np.add.outer(np.arange(128), np.arange(128)) > 1))
    assert not may_pair(w, "--optimize", "none")
    # The inputs of a faint channel are likely to be as much larger.
    assert not may_pair(w * np.where(np.arange(128) == 5, 1e-4, 1)[:, None])


@pytest.mark.parametrize("spike", [1, 2, 4, 8, 20])
def test_a_pair_of_large_weights_does_not_swamp_its_column(spike):
    w = random.standard_normal((768, COLUMNS))
    w[:, 0] *= 0.57
    w[:2, 0] = 28.1 * spike, 27.2 * spike
    x, w = np.float32(np.linspace(1, 2, ROWS)[:, None] * np.ones(768)), np.float32(w)
    model, feed, _ = layer("Gemm", x, w, np.zeros(COLUMNS, "f"))
    allowed = 2e-5 * np.outer(x[:, 0], np.abs(w).sum(0))
    for label, y in results(model, {"x": feed}):
        assert (np.abs(y - x.astype("d") @ w) <= allowed).all(), label


@pytest.mark.parametrize(("rows", "worth_it"), [(ROWS, True), (5000, False)])
def test_the_player_pairs_where_the_cpu_has_adders_to_spare(rows, worth_it):
    model = build([node("MatMul", "x w", "y")], {"x": [rows, 128]}, "y", w=trained(128))
    flags = ["--profile", "--json", "--seconds", "0.01"]
    report = json.dumps(json.loads(run_tool("nnplay-bench", convert(model).path, *flags).stdout))
    with open("/proc/cpuinfo") as cpu:
        gains = "AuthenticAMD" in cpu.read() and "avx512" in kernel_sets()
    assert (", paired" in report) == (gains and worth_it)
