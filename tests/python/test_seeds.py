"""Random operators draw anew everywhere, unless a seed makes them repeat."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from specimens import run_script

import nnplay
from harness import parse, save


def noise(attributes="", count=8):
    return parse(
        f"g () => (float[{count}] y) {{ y = RandomNormal<shape=[{count}]{attributes}>() }}"
    )


def series(runner, runs=3):
    arguments = (None, {}) if isinstance(runner, nnplay.InferenceSession) else ()
    return tuple(runner.run(*arguments)[0].tobytes() for _ in range(runs))


@pytest.fixture(autouse=True)
def no_seed_is_left_behind():
    yield
    nnplay.set_seed(None)


@pytest.fixture(params=[nnplay.Player, nnplay.InferenceSession])
def runner(request):
    return request.param


def test_unseeded_runners_and_their_copies_never_repeat_a_draw(runner):
    model = nnplay.convert(noise())
    first = runner(model)
    draws = series(first) + series(runner(model)) + series(pickle.loads(pickle.dumps(first)))
    assert len(set(draws)) == 9


def test_each_seed_has_its_series_and_zero_is_one(runner):
    model, seeds = nnplay.convert(noise()), (0, 1, -1, 2**63)
    once, again = ([series(runner(model, seed=seed)) for seed in seeds] for _ in range(2))
    assert once == again and len(set(sum(once, ()))) == 3 * len(seeds)


def test_set_seed_serves_those_that_are_made_after_it_and_have_none(runner):
    model = nnplay.convert(noise())
    earlier = runner(model)
    zero, one = (series(runner(model, seed=seed)) for seed in (0, 1))
    nnplay.set_seed(0)
    assert series(runner(model)) == zero != series(earlier)
    assert series(runner(model, seed=1)) == one
    nnplay.set_seed(None)
    assert series(runner(model)) != zero


@pytest.mark.parametrize("own", [0.0, 5.0])
def test_the_seed_of_a_node_goes_before_any_other(runner, own):
    model = nnplay.convert(noise(f", seed={own}"))
    assert len({series(runner(model, seed=seed)) for seed in (None, None, 7)}) == 1


@pytest.mark.parametrize("attributes, seed", [("", None), ("", 0), (", seed=3.0", None)])
def test_threads_on_one_session_never_repeat_a_draw(attributes, seed):
    session = nnplay.InferenceSession(noise(attributes, 200_000), seed=seed)
    together = threading.Barrier(4)

    def draw(_):
        together.wait()
        return session.run(None, {})[0][:8].tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(draw, range(40)))) == 40


@pytest.mark.parametrize("threads", [1, 2])
def test_forked_children_draw_other_numbers_than_their_parent_and_each_other(threads):
    script = """
        import os, sys, nnplay
        player = nnplay.Player(nnplay.convert(sys.argv[1]), threads=int(sys.argv[2]))
        def draw():
            print(player.run()[0].tobytes().hex(), flush=True)
        draw()
        for _ in range(2):
            if os.fork() == 0:
                draw()
                os._exit(0)
            os.wait()
        draw()
    """
    assert len(set(run_script(script, save(noise()), threads).split())) == 4


def test_neighbouring_seeds_are_unrelated():
    model = nnplay.convert(noise(count=10_000))
    draws = [nnplay.Player(model, seed=seed).run()[0] for seed in range(4)]
    assert np.abs(np.corrcoef(draws) - np.eye(4)).max() < 0.05
