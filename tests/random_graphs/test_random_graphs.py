"""Random graphs give ONNX Runtime's answers, and between them use every pass."""

import functools

import pytest
from run_seeds import generate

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


def test_every_pass_fires_on_some_graph(rewrites_of):
    idle = [name for name in rewrites_of(0) if not any(rewrites_of(seed)[name] for seed in SEEDS)]
    assert idle == []


def test_a_seed_always_gives_the_same_graph():
    assert generate(7).model == generate(7).model != generate(8).model
