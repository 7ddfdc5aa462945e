"""Random graphs give right answers, and between them use every pass."""

import functools

import numpy as np
import pytest
from run_seeds import generate, generate_hard, generate_rare, generate_varying

from harness import convert, run_tool

SEEDS = range(300)
# These need a float16 cache or rows that are rounded to bytes, which no random graph has.
# passes/test_caches.py and operators/test_weights_in_blocks.py see to them.
BEYOND_FLOAT32 = {"append_halves", "attend_to_halves", "share_coded_tables"}


@pytest.fixture(scope="module")
def rewrites_of(tmp_path_factory):
    """Checks a seed's graph, once."""
    folder = tmp_path_factory.mktemp("random_graphs")
    return functools.cache(lambda generator, seed: generator(seed).check(folder))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_graph_agrees_with_onnx_runtime(rewrites_of, seed):
    assert rewrites_of(generate, seed)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_hard_graph_keeps_the_promise(rewrites_of, seed):
    assert rewrites_of(generate_hard, seed)


@pytest.mark.parametrize("seed", SEEDS[:100])
def test_a_graph_of_varying_ranks_and_lengths_agrees_with_onnx_runtime(seed, tmp_path):
    assert generate_varying(seed).check(tmp_path)


@pytest.mark.parametrize("seed", SEEDS[::5])
def test_a_graph_of_rare_operators_agrees(seed, tmp_path):
    assert generate_rare(seed).check(tmp_path)


@pytest.mark.parametrize("seed", SEEDS[::5])
def test_a_hard_graph_keeps_the_promise_on_onednn(seed, tmp_path):
    assert generate_hard(seed).check(tmp_path, "--backend", "onednn")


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


def test_many_hard_graphs_have_a_winograd_layer():
    def has_one(seed):
        path = convert(generate_hard(seed).proto).path
        return "winograd" in run_tool("nnplay-bench", path, "--profile", "--seconds", 0.001).stdout

    assert sum(map(has_one, range(60))) >= 6


def test_every_pass_fires_on_some_graph(rewrites_of):
    counts = [rewrites_of(each, seed) for each in (generate, generate_hard) for seed in SEEDS]
    idle = {name for name in counts[0] if not any(count[name] for count in counts)}
    assert idle <= BEYOND_FLOAT32


@pytest.mark.parametrize("generator", [generate, generate_hard, generate_varying])
def test_a_seed_always_gives_the_same_graph(generator):
    assert generator(7).model == generator(7).model != generator(8).model
