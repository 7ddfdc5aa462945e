"""Whole networks as generated C: small ones with known answers, random graphs and public models."""

import numpy as np
import pytest
from generated import SANITIZED, build, deepest_stack, self_test, shape_flags
from run_seeds import generate as random_graph

from accuracy import Reference
from cases import Case
from harness import assert_close, parse, rand, shared_data
from models.test_shared_models import MODELS

SMALL_MODELS = ["mnist", "silero_vad", "unitree_g1", "dtln_1", "swift_f0"]
# Their sizes leave a loop or a branch with nothing to do, which compilers like to warn of.
HARD_SEEDS = {74, 238}


def floats(values):
    return np.array(values, np.float32)


def test_relu_of_ten_x_plus_twenty(tmp_path):
    model = parse(
        "g (float[1,1] x) => (float[1,1] y) { t = Gemm(x, w, b)  y = Relu(t) }",
        w=[[10.0]],
        b=[20.0],
    )
    assert_close(
        build(model, tmp_path).run({"x": floats([[3.1415]])})["y"], floats([[51.415]]), 1e-6
    )


def test_two_linear_layers_generate_one(tmp_path):
    w, b, v, c, x = rand(6, 8), rand(8), rand(8, 4), rand(4), rand(1, 6)
    model = parse(
        "g (float[1,6] x) => (float[1,4] y) { t = Gemm(x, w, b)  y = Gemm(t, v, c) }",
        w=w,
        b=b,
        v=v,
        c=c,
    )
    network = build(model, tmp_path)
    assert_close(network.run({"x": x})["y"], (x @ w + b) @ v + c)
    assert network.report["steps"] == 1 and "net_step1" not in network.source


def test_a_convolution_tanh_and_a_dense_layer(tmp_path):
    taps, weights, x = [0.64346087, 1.0765818], np.arange(1.0, 10), rand(1, 1, 10)
    model = parse(
        """g (float[1,1,10] x) => (float[1,1] y) {
        c = Conv(x, w)  t = Tanh(c)  f = Flatten(t)  y = Gemm(f, v, b) }""",
        w=[[taps]], v=floats(weights)[:, None], b=[0.1],
    )  # fmt: skip
    row = x.ravel().astype(np.float64)
    expected = np.tanh(taps[0] * row[:-1] + taps[1] * row[1:]) @ weights + 0.1
    assert_close(build(model, tmp_path).run({"x": x})["y"], floats([[expected]]), 1e-5)


def test_a_recurrent_cell_keeps_its_state(tmp_path):
    model = parse(
        """g (float[1,1,2] x) => (float[1,1,1,3] y) {
        y = RNN<hidden_size=3>(x, wi, wh, b, "", h) }""",
        wi=[[[0.02, 0.05], [0.03, 0.06], [0.04, 0.07]]],
        wh=[[[0.2, 0.5, 0.8], [0.3, 0.6, 0.9], [0.4, 0.7, 1]]],
        b=[[0.002, 0.003, 0.004, 0, 0, 0]],
        h=[[[2.0, 3, 4]]],
    )
    network = build(model, tmp_path, "--stream")
    for _ in range(2):
        steps = [network.run({"x": floats([[[0, 1]]])})["y"].ravel() for _ in range(4)]
        assert_close(steps[1], floats([0.914112, 0.952953, 0.974463]), 2e-6)
        assert_close(steps[3], floats([0.901624, 0.944008, 0.968435]), 2e-6)
        network.reset()


@pytest.mark.parametrize(
    "seed",
    [
        seed if seed < 30 or seed in HARD_SEEDS else pytest.param(seed, marks=pytest.mark.slow)
        for seed in range(300)
    ],
)
def test_a_random_graph_agrees_with_onnx_runtime(tmp_path, seed):
    case, path = random_graph(seed), tmp_path / "graph.onnx"
    path.write_bytes(case.model)
    feeds = case.draft.feeds[0]
    compiler, level = [("gcc", "-O0"), ("clang-19", "-O0"), ("gcc", "-O2")][seed % 3]
    network = build(path, tmp_path, *shape_flags(feeds), compiler=compiler, options=[level])
    assert_close(network.run(feeds), case.answers[0], context=f"seed {seed}")


@pytest.mark.parametrize(
    "name", [x if x in SMALL_MODELS else pytest.param(x, marks=pytest.mark.slow) for x in MODELS]
)
def test_a_public_model_is_strict_c_that_matches_onnx_runtime(tmp_path, name):
    case = Case.load(shared_data("models", name))
    reference, given = Reference(case.model), case.feeds()
    feeds = {x.name: given[x.name] for x in reference.session.get_inputs()}
    sample = tmp_path / "samples" / "0"
    sample.mkdir(parents=True)
    for key, value in feeds.items():
        np.save(sample / f"{key}.npy", value)
    flags = [*shape_flags(feeds), "--main", "--samples", sample.parent]

    network = build(case.model, tmp_path, *flags, options=["-O2", "-fstack-usage"])
    assert deepest_stack(network.path) <= network.report["stack_bytes"]
    assert_close(network.run(feeds), reference.run(feeds), case.tolerance, case.absolute)
    # The player is itself only that close.
    tolerance = f"-DNET_TEST_TOLERANCE={case.tolerance}"
    assert "passed" in self_test(tmp_path, "-O1", tolerance, *SANITIZED, compiler="clang-19")


def test_voice_activity_follows_onnx_runtimes_explicit_loop(tmp_path):
    model = shared_data("models", "silero_vad", "model.onnx")
    flags = ["--shape", "input=1x576", "--const", "sr=16000", "--state", "state=stateN"]
    network, reference = build(model, tmp_path, *flags), Reference(model)
    fixed, state = {"sr": np.array(16000)}, np.zeros((2, 1, 128), np.float32)
    for frame in range(40):
        x = np.sin(np.arange(576, dtype=np.float32) * (frame % 7 + 1) / 20) * rand(1, 576, low=0)
        speech, state = reference.run(fixed | {"input": x, "state": state}).values()
        assert_close(network.run({"input": x})["output"], speech, 1e-3, absolute=True)
