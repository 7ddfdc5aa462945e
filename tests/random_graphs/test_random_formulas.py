"""The formula of a random graph is right, or is declined for a cause that the docs list."""

import re

import numpy as np
from run_seeds import generate

from cli.reading_formulas import evaluate
from harness import assert_close, run_tool

SEEDS = range(40)
FEWEST_WITH_A_FORMULA = 12


def test_formulas_of_random_graphs_agree_with_onnx_runtime(tmp_path):
    path, printed = tmp_path / "graph.onnx", []
    for seed in SEEDS:
        case = generate(seed)
        path.write_bytes(case.model)
        feed, answer = case.draft.feeds[0], case.answers[0]
        shapes = [
            f"--shape={name}={'x'.join(map(str, x.shape))}" for name, x in feed.items() if x.ndim
        ]
        done = run_tool("nnplay", "inspect", path, "--formula", *shapes)
        if done.returncode != 0:
            assert done.returncode == 1 and re.search("too large|no formula", done.stderr), seed
            continue
        expected = {name: y.astype(np.float64) for name, y in answer.items()}
        assert_close(evaluate(done.stdout, feed), expected, context=f"seed {seed}")
        printed.append(seed)
    assert len(printed) >= FEWEST_WITH_A_FORMULA
