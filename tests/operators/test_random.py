"""Random numbers, against the moments of their distributions."""

import numpy as np

from harness import Player, convert, parse, rand

COUNT = 40_000
SPREAD = 5 / COUNT**0.5  # five standard errors of a mean, for a deviation of 1


def draw(text, x):
    shape = ",".join(map(str, x.shape))
    return convert(parse(f"g (float[{shape}] x) => (float[] y) {{ {text} }}")).run({"x": x})["y"]


def test_normal():
    y = (draw("y = RandomNormalLike<mean=3.0, scale=2.0>(x)", rand(COUNT)) - 3) / 2
    assert abs(y.mean()) < SPREAD and abs(y.std() - 1) < SPREAD
    assert abs((abs(y) < 1).mean() - 0.6827) < SPREAD / 2


def test_uniform():
    y = draw(f"y = RandomUniform<low=-1.0, high=3.0, shape=[{COUNT}], dtype=11>()", rand(1))
    assert y.dtype == np.float64 and -1 < y.min() < -0.99 and 2.99 < y.max() < 3
    assert abs(y.mean() - 1) < 1.2 * SPREAD


def test_bernoulli():
    y = draw("y = Bernoulli(x)", np.tile(np.float32([0, 0.3, 1]), (COUNT, 1)))
    assert y[:, 0].max() == 0 and y[:, 2].min() == 1 and abs(y[:, 1].mean() - 0.3) < SPREAD / 2


def test_multinomial():
    logits = np.float32([[-np.inf, 0, np.log(3), -np.inf]])
    y = draw(f"y = Multinomial<sample_size={COUNT}>(x)", logits)
    assert set(y[0]) == {1, 2} and abs((y == 2).mean() - 0.75) < SPREAD / 2


def test_each_node_and_each_run_draws_anew():
    model = parse(
        """g (float[n] x) => (float[n] a, float[n] b) {
          a = RandomUniformLike(x)  b = RandomUniformLike(x) }"""
    )
    player, feed = Player(convert(model).model), {"x": rand(COUNT)}
    draws = [*player.run(feed).values(), *player.run(feed).values()]
    assert np.abs(np.corrcoef(draws) - np.eye(4)).max() < SPREAD
