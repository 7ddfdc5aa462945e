"""Random numbers, against the moments of their distributions."""

import numpy as np
import pytest

from harness import Player, convert, parse, rand, run_tool, save

COUNT = 40_000
SPREAD = 5 / COUNT**0.5  # five standard errors of a mean, for a deviation of 1


def draw(text, x):
    shape = ",".join(map(str, x.shape))
    # With a seed, a test of the moments has the same outcome each time.
    text = text.replace("<", "<seed=1.0, ") if "<" in text else text.replace("(", "<seed=1.0>(")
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


EVERY_OPERATOR = """g (float[1,64] x)
  => (float[] a, float[] b, float[] c, float[] d, float[] e, int32[] f) {
  a = RandomUniform<shape=[64]>()  b = RandomUniformLike(x)
  c = RandomNormal<shape=[64]>()  d = RandomNormalLike(x)
  p = Sigmoid(x)  e = Bernoulli(p)  f = Multinomial<sample_size=64>(x) }"""


def test_each_player_draws_anew_in_every_operator():
    model, feed = convert(parse(EVERY_OPERATOR)).model, {"x": rand(1, 64)}
    first, second = (Player(model).run(feed) for _ in range(2))
    assert not any(np.array_equal(first[name], second[name]) for name in "abcdef")


def test_each_process_draws_anew_unless_it_is_given_a_seed(tmp_path):
    path = convert(parse("g () => (float[8] y) { y = RandomUniform<shape=[8]>() }")).path

    def drawn(*flags):
        run_tool("nnplay", "run", path, *flags, cwd=tmp_path, check=True)
        return (tmp_path / "output_0.npy").read_bytes()

    assert drawn("--seed", 0) == drawn("--seed", 0)
    assert len({drawn(), drawn(), drawn("--seed", 0), drawn("--seed", 1)}) == 4


@pytest.mark.parametrize("trips", ["three", "given"])
def test_each_trip_of_a_loop_draws_anew(trips):
    text = f"""g (int64 given) => (float[n,8] y) {{
      y = Loop<body = b (int64 i, bool go) => (bool on, float[8] r) {{
        on = Identity(go)  r = RandomUniform<shape=[8]>() }}>({trips}, "") }}"""
    y = convert(parse(text, three=np.array(3))).run({"given": np.array(3)})["y"]
    assert len(np.unique(y, axis=0)) == 3


def test_verify_compares_programs_on_the_same_draws():
    run_tool("nnplay", "verify", save(parse(EVERY_OPERATOR)), check=True)


def test_the_error_of_compact_types_is_measured_on_the_same_draws():
    text = "g (float[4,64] x) => (float[4,64] y) { r = RandomNormalLike(x)  y = MatMul(r, w) }"
    summary = convert(parse(text, w=rand(64, 64)), "--weights", "f16").summary
    assert 0 < summary["compact"]["outputs"][0]["error"] < 1e-3
