"""Products whose terms a player may pair keep the promise on accuracy, on every kind of row."""

import json

import numpy as np
import pytest
from engines import oldest_player, results

from harness import build, convert, kernel_sets, node, run_tool

ROWS, COLUMNS = 64, 144
random = np.random.default_rng(15)


def trained(terms, faintest=0.07):
    """By default, with columns of sizes as far apart as need no scales."""
    sizes = np.geomspace(faintest, 0.9, COLUMNS)
    return np.float32(random.standard_normal((terms, COLUMNS)) * sizes)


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
@pytest.mark.parametrize("terms", [48, 128, 769, 3074])
@pytest.mark.parametrize("faintest", [0.07, 1e-20])
def test_each_element_is_about_as_accurate_as_a_plain_sum(kind, terms, faintest):
    x, w = hard_rows(terms), trained(terms, faintest)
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


def test_weights_that_are_hand_written_are_not_paired():
    w = random.standard_normal((128, 128))
    assert may_pair(w)
    assert not may_pair(np.eye(128)[::-1])
    assert not may_pair(np.round(3 * w))
    assert not may_pair(np.abs(w))
    assert not may_pair(w * 1e-20)
    assert not may_pair(w * (random.random(w.shape) > 0.1))
    assert not may_pair(w, "--optimize", "none")


def test_a_column_of_zeros_gives_its_bias():
    x, w = random.standard_normal((ROWS, 128)).astype("f"), trained(128)
    w[:, 5], bias = 0, random.standard_normal(COLUMNS).astype("f")
    assert may_pair(w)
    model, feed, _ = layer("Gemm", x, w, bias)
    for label, y in results(model, {"x": feed}):
        assert (y[:, 5] == bias[5]).all(), label


def test_large_inputs_under_faint_weights_do_not_swamp_the_others():
    x, w = random.standard_normal((ROWS, 200)).astype("f"), trained(200)
    w[5:9] *= 1e-7
    x[::2, 5:9] *= 1e7
    assert may_pair(w)
    model, feed, _ = layer("Gemm", x, w, np.zeros(COLUMNS, "f"))
    for label, y in results(model, {"x": feed}):
        np.testing.assert_allclose(y, x.astype("d") @ w, atol=1e-4, err_msg=label)


def test_huge_inputs_vanish_under_weights_of_zero():
    x, w = random.standard_normal((ROWS, 200)).astype("f"), trained(200)
    w[[3, 90, 150], 7], x[::3, [3, 90, 150]] = 0, 1e9
    assert may_pair(w)
    model, feed, _ = layer("Gemm", x, w, np.zeros(COLUMNS, "f"))
    for label, y in results(model, {"x": feed}):
        np.testing.assert_allclose(y[:, 7], x.astype("d") @ w[:, 7], atol=1e-5, err_msg=label)


def attention_inputs():
    """Long enough to pair: ordinary ones, and then each with something for a guard to catch."""

    def fresh():
        return {name: random.standard_normal((1, 1, 405, 64)).astype("f") for name in "qkv"}

    yield fresh()
    for name, place, value in [("k", (9, 5), 1e30), ("q", (9, 5), 1e6), ("q", 9, 0), ("k", 9, 0)]:
        feed = fresh()
        feed[name][0, 0][place] = value
        yield feed
    feed = fresh()
    feed["k"][..., :3] *= 1e-6
    feed["q"][..., :3] *= 1e6
    yield feed
    yield fresh() | {"v": np.full((1, 1, 405, 64), 3e38, "f")}


@pytest.mark.parametrize("causal", [0, 1])
def test_a_long_attention_is_right_whatever_its_keys_are_like(causal):
    for feed in attention_inputs():
        model = build([node("Attention", "q k v", "y", is_causal=causal)], feed, "y", opset=23)
        q, k, v = (feed[name][0, 0].astype("d") for name in "qkv")
        scores = np.where(np.tri(405) + (1 - causal), q @ k.T / 8, -np.inf)
        weights = np.exp(scores - scores.max(1, keepdims=True))
        exact = weights / weights.sum(1, keepdims=True) @ v
        for label, y in results(model, feed):
            np.testing.assert_allclose(y[0, 0], exact, rtol=1e-5, atol=2e-5, err_msg=label)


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


@pytest.mark.parametrize(("rows", "worth_it"), [(ROWS, True), (10, False)])
def test_the_player_pairs_where_the_cpu_has_adders_to_spare(rows, worth_it):
    model = build([node("MatMul", "x w", "y")], {"x": [rows, 128]}, "y", w=trained(128))
    flags = ["--profile", "--json", "--seconds", "0.01"]
    report = json.dumps(json.loads(run_tool("nnplay-bench", convert(model).path, *flags).stdout))
    with open("/proc/cpuinfo") as cpu:
        gains = "AuthenticAMD" in cpu.read() and "avx512" in kernel_sets()
    assert (", paired" in report) == (gains and worth_it)
