"""The attention step's short cuts against the formula in double: keys that a mask lets it leave
out, and a few queries that go through a cache in chunks."""

import numpy as np
import pytest

from harness import build, check, node, rand

LOWEST = np.finfo(np.float32).min
SCALE = 0.25


def attention(masking="Add", fill=-np.inf):
    """Spelled out, so that a row without keys is NaN. The mask is added, or says what to keep."""
    nodes = [
        node("Transpose", "k", "kt", perm=[0, 2, 1]),
        node("MatMul", "q kt", "products"),
        node("Mul", "products scale", "scaled"),
        node("Add", "scaled mask", "scores")
        if masking == "Add"
        else node("Where", "mask scaled fill", "scores"),
        node("Softmax", "scores", "weights"),
        node("MatMul", "weights v", "y"),
    ]
    inputs = {"q": ["h", "m", "d"], "k": ["h", "n", "d"], "v": ["h", "n", "e"]}
    inputs["mask"] = (np.float32 if masking == "Add" else bool, ["h", "m", "n"])
    return build(nodes, inputs, "y", scale=SCALE, fill=np.float32(fill))


def formula(feed, fill=-np.inf):
    with np.errstate(all="ignore"):
        scores = np.einsum("hmd,hnd->hmn", np.float64(feed["q"]), feed["k"]) * SCALE
        mask = feed["mask"]
        scores = np.where(mask, scores, fill) if mask.dtype == bool else scores + mask
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        weights /= weights.sum(-1, keepdims=True)
        return {"y": np.float32(np.einsum("hmn,hne->hme", weights, feed["v"]))}


def feed_for(keep, masking="Add", fill=-np.inf, heads=2, d=16, e=24):
    m, n = keep.shape[-2:]
    keep = np.broadcast_to(keep, (heads, m, n)).copy()
    mask = np.float32(np.where(keep, rand(*keep.shape), fill)) if masking == "Add" else keep
    return {"q": rand(heads, m, d), "k": rand(heads, n, d), "v": rand(heads, n, e), "mask": mask}


def band(m, n, first, window):
    """Query i sees the `window` keys up to `first + i`."""
    return np.tri(m, n, first, bool) & ~np.tri(m, n, first - window, bool)


def between(m, n, first, end):
    return np.tile((first <= np.arange(n)) & (np.arange(n) < end), (m, 1))


def run(feeds, masking="Add", fill=-np.inf):
    converted = check(attention(masking, fill), *feeds, expected=lambda feed: formula(feed, fill))
    assert "attention" in converted.kinds


@pytest.mark.parametrize("fill", [-np.inf, LOWEST, -10000.0, -1000.0, -3.0])
@pytest.mark.parametrize("masking", ["Add", "Where"])
def test_the_future_windows_and_padding(masking, fill):
    holes = band(130, 200, 70, 200)
    holes[17, 199] = True  # one query sees far ahead of the others in its block
    keeps = [
        band(210, 210, 0, 210),
        band(210, 210, 0, 20),
        band(100, 305, 205, 40),
        between(20, 100, 0, 3),
        between(20, 100, 97, 100),
        between(5, 99, 32, 48),
        np.stack([between(9, 70, 0, 70), between(9, 70, 40, 50)]),
        holes,
        holes[:, ::-1],
    ]
    run([feed_for(keep, masking, fill) for keep in keeps], masking, fill)


@pytest.mark.parametrize("e", [1, 8, 9, 16, 41])
def test_values_of_any_width_are_found_after_the_keys_left_out(e):
    run([feed_for(between(7, 100, 50, 70), d=5, e=e)])


def test_keys_that_are_paired_are_left_out_too():
    run([feed_for(band(400, 410, 10, 50), heads=1, d=64)])


@pytest.mark.parametrize("fill", [-np.inf, LOWEST, -10000.0])
def test_a_query_that_sees_nothing_weighs_all_the_keys_as_the_formula_does(fill):
    keep = between(12, 100, 40, 60)
    keep[5] = False
    run([feed_for(keep, "Where", fill)], "Where", fill)


def test_a_masked_key_counts_if_its_score_overcomes_the_mask():
    huge = feed_for(between(8, 100, 40, 60), fill=-10000)
    huge["q"][:], huge["k"][:, 90] = 1, 4000
    low = feed_for(between(8, 100, 40, 60), fill=-1024)
    low["q"][:] = 0
    low["mask"][:, 3, 40:60] = -1023
    run([huge, low])


@pytest.mark.parametrize("queries", [1, 8])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_an_added_mask_hides_nothing_that_is_not_finite(value, queries):
    feeds = []
    for name, key in [("k", 3), ("k", 190), ("v", 3), ("v", 190)]:
        feeds.append(feed_for(between(queries, 200, 80, 100)))
        feeds[-1]["q"] = np.abs(feeds[-1]["q"])
        feeds[-1][name][1, key, 2] = value
    assert all(np.isnan(formula(feed)["y"]).any() for feed in feeds)
    run(feeds)


@pytest.mark.parametrize(("d", "e"), [(64, 64), (16, 80), (8, 24), (5, 3), (300, 270)])
def test_a_few_queries_and_any_number_of_keys(d, e):
    sizes = [(1, 1), (1, 63), (2, 64), (3, 65), (1, 1025), (3, 1500)]
    run([feed_for(rand(m, n, dtype=bool) | np.eye(m, n, dtype=bool), d=d, e=e) for m, n in sizes])


def test_more_heads_than_go_through_a_chunk_together_and_more_chunks_than_usual():
    run(
        [
            feed_for(np.ones((1, 70), bool), heads=131),
            feed_for(np.ones((3, 70), bool), heads=43),
            feed_for(np.ones((2, 40_000), bool), heads=1),
        ]
    )


@pytest.mark.parametrize("fill", [-np.inf, LOWEST])
def test_whole_chunks_may_be_masked_or_all_of_them(fill):
    keeps = [between(2, 500, first, end) for first, end in [(0, 1), (499, 500), (200, 210), (0, 0)]]
    run([feed_for(keep, "Where", fill) for keep in keeps], "Where", fill)


def test_chunks_whose_scores_are_far_apart_and_values_that_are_huge():
    apart, huge = (feed_for(np.ones((1, 300), bool)) for _ in range(2))
    apart["mask"][..., 100:200] += 150
    apart["mask"][..., 200:] -= 150
    huge["v"] = np.float32(3e38) * rand(*huge["v"].shape, low=0.9)
    run([apart, huge])


def test_an_infinite_score_in_one_chunk_is_nan():
    feed = feed_for(np.ones((2, 300), bool))
    feed["mask"][0, 0, 10] = feed["mask"][1, 1, 299] = np.inf
    run([feed])
