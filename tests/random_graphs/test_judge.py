"""The judge accepts what is right, rejects each broken promise, and judges most elements."""

import numpy as np
import pytest
from hard_inputs import TEXTURES
from judge import Judge, assert_within
from run_seeds import generate_hard, texture_of

from accuracy import Reference
from harness import parse

SEEDS = range(300)
CONV = "Conv<kernel_shape = [3]>"


def test_onnx_runtime_keeps_the_promise_and_most_elements_are_judged():
    shares = {texture: [] for texture in TEXTURES}
    for seed in SEEDS:
        case = generate_hard(seed)
        shares[texture_of(seed)].append(case.judged_share())
        if Judge(case.proto.graph).halves:
            continue  # ONNX Runtime skips the roundings to float16
        if any(node.op_type == "Softmax" for node in case.proto.graph.node):
            continue  # and with AVX2 its softmax gives 0 for a denormal
        reference = Reference(case.model)
        for feed, promised in zip(case.draft.feeds, case.answers, strict=True):
            assert_within(reference.run(feed), promised, f"seed {seed}")
    assert min(map(np.mean, shares.values())) > 0.7
    assert np.mean(np.concatenate(list(shares.values()))) > 0.85


def verdicts(body, x, *results, **constants):
    """Whether the last element of y may be each of `results`."""
    x, w = np.float32([[x]]), np.float32([[constants.pop("w", [0.3, -0.7, 0.2])]])
    model = parse(f"g (float[1, 1, n] x) => (y) {{ {body} }}", w=w, **constants)
    y = Judge(model.graph).promised({"x": x})["y"].moved(lambda array: array.ravel()[-1])
    return [bool(y.allows(np.float32(result))) for result in results]


BROKEN_PROMISES = {
    "an error above a layer's share": (f"y = {CONV}(x, w)", [1, 1, 1], -0.2001, -0.2002, {}),
    "a window of zeros": (f"y = {CONV}(x, w)", [1, 0, 0, 0], 0, 1e-30, {}),
    "a NaN that spreads": (f"y = {CONV}(x, w)", [np.nan, 1, 1, 1], -0.2, np.nan, {}),
    "a NaN that is lost": (f"y = {CONV}(x, w)", [np.nan, 1, 1], np.nan, -0.5, {}),
    "an infinity that spreads": (f"y = {CONV}(x, w)", [np.inf, 1, 1, 1], -0.2, np.nan, {}),
    "an outlier that spreads": (f"y = {CONV}(x, w)", [1e9, 1, 1, 1], -0.2, -0.21, {}),
    "a sum of integers": (f"c = {CONV}(x, w) y = Floor(c)", [1, 2, 3], 6, 5, {"w": [1, 1, 1]}),
    "a selection": (
        f"c = {CONV}(x, w) e = Equal(c, k) y = Cast<to = 1>(e)",
        *([0.9, 0.3, 0.7], 1, 0, {"w": [0, 1, 0], "k": 0.3}),
    ),
    "a negative energy": (f"y = {CONV}(x, w)", [1, 0, 0], 0, -1e-9, {"w": [1e-9, 1, 1]}),
    "a reciprocal": ("q = Div(x, k) y = Floor(q)", [41], 1, 0, {"k": 41.0}),
    "a folded mean": (
        f"c = Sub(x, k) y = {CONV}(c, w)",
        *([1000, 1000, 1000], 0, 3e-5, {"k": 1000.0}),
    ),
    "merged shifts": ("a = Add(x, k) y = Sub(a, k)", [0.7], 1, 0.7, {"k": 1.5 * 2**23}),
    "a flushed epsilon": ("a = Add(x, k) y = Log(a)", [0], -87.49823, -np.inf, {"k": 1e-38}),
    "an unseen overflow": (
        "h = Cast<to = 10>(x) d = Add(h, h) i = IsInf(d) y = Cast<to = 1>(i)",
        *([60000], 1, 0, {}),
    ),
    "a root for a power": ("y = Pow(x, k)", [-np.inf], np.inf, np.nan, {"k": 0.5}),
}


@pytest.mark.parametrize("name", BROKEN_PROMISES)
def test_it_tells_right_from_wrong(name):
    body, x, right, wrong, constants = BROKEN_PROMISES[name]
    assert verdicts(body, x, right, wrong, **constants) == [True, False]


def test_rounding_may_flip_a_discontinuity_only_at_its_edge():
    body, w = f"c = {CONV}(x, w) y = Floor(c)", [0.1, 0.2, 0.7]
    assert verdicts(body, [1, 1, 1], 0, 1, 2, w=w) == [True, True, False]
    assert verdicts(body, [1, 1, 1.01], 0, 1, 2, w=w) == [False, True, False]


def test_a_denormal_may_count_as_zero_in_a_product_only():
    assert verdicts(f"y = {CONV}(x, w)", [1e-39, 0, 0], 3e-40, 0) == [True, True]
    assert verdicts("y = Mul(x, k)", [1e-39], 3e-40, 0, k=0.3) == [True, False]
