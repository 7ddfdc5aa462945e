"""Random graphs give ONNX Runtime's answers, and between them use every pass."""

import functools

import numpy as np
import pytest
from run_seeds import generate

from harness import convert

SEEDS = range(300)


@pytest.fixture(scope="module")
def rewrites_of(tmp_path_factory):
    """Checks a seed's graph, once."""
    folder = tmp_path_factory.mktemp("random_graphs")
    return functools.cache(lambda seed: generate(seed).check(folder))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_graph_agrees_with_onnx_runtime(rewrites_of, seed):
    assert rewrites_of(seed)


@pytest.mark.parametrize("seed", SEEDS[::5])
def test_a_random_graph_agrees_on_onednn(seed, tmp_path):
    assert generate(seed).check(tmp_path, "--backend", "onednn")


@pytest.mark.parametrize("seed", SEEDS[::8])
def test_a_random_graph_stays_near_when_quantised(seed, tmp_path):
    case, source, samples = generate(seed), tmp_path / "graph.onnx", tmp_path / "samples"
    source.write_bytes(case.model)
    for run, feed in enumerate(case.draft.feeds):
        (samples / str(run)).mkdir(parents=True)
        for name, value in feed.items():
            np.save(samples / str(run) / name, value)
    flags = ("--quantize", "int8", "--calibration", samples, "--optimize", "size")
    results = list(map(convert(source, *flags).run, case.draft.feeds))
    for name in case.answers[0]:
        actual, expected = (
            np.concatenate([outputs[name].ravel() for outputs in runs])
            for runs in (results, case.answers)
        )
        assert np.linalg.norm(actual - expected) < 0.08 * np.linalg.norm(expected)


def test_every_pass_fires_on_some_graph(rewrites_of):
    idle = [name for name in rewrites_of(0) if not any(rewrites_of(seed)[name] for seed in SEEDS)]
    assert idle == []


def test_a_seed_always_gives_the_same_graph():
    assert generate(7).model == generate(7).model != generate(8).model
