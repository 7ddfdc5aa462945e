"""nnplay.InferenceSession, beside ONNX Runtime's."""

import pickle

import numpy as np
import onnxruntime
import pytest
from specimens import CPUS, mlp, run_script

import nnplay
from harness import assert_close, parse, rand, save


def test_it_describes_a_model_as_onnx_runtime_does():
    model = parse("""g (float[n,3] x, int64[?] i, double d, bool[2] b)
        => (float[n,3] y, double e, bool[2] c) { y = Relu(x)  e = Neg(d)  c = Not(b) }""")
    model.metadata_props.add(key="k", value="v")

    def described(runtime):
        session = runtime.InferenceSession(save(model))
        ports = [(p.name, p.type, p.shape) for p in session.get_inputs() + session.get_outputs()]
        return ports, session.get_modelmeta().custom_metadata_map, session.get_providers()

    assert described(nnplay) == described(onnxruntime)


@pytest.mark.parametrize("names", [None, [], ["hidden"], ("hidden", "y", "hidden")])
def test_it_gives_the_outputs_that_onnx_runtime_does(names):
    path, feeds = save(mlp()), {"x": rand(3, 16)}
    expected = onnxruntime.InferenceSession(path).run(names, feeds)
    actual = nnplay.InferenceSession(path).run(output_names=names, input_feed=feeds)
    for ours, theirs in zip(actual, expected, strict=True):
        assert_close(ours, theirs)


def test_it_opens_either_format_from_a_path_or_bytes_and_pickles(tmp_path):
    onnx, feeds = save(mlp()), {"x": rand(3, 16)}
    options = nnplay.SessionOptions()
    options.optimized_model_filepath = str(compiled := tmp_path / "optimized.onnx")
    expected = nnplay.InferenceSession(onnx, options).run(None, feeds)[0]
    for source in (onnx.read_bytes(), compiled, compiled.read_bytes(), nnplay.Model(compiled)):
        session = nnplay.InferenceSession(source)
        for each in (session, pickle.loads(pickle.dumps(session))):
            assert np.array_equal(each.run(None, feeds)[0], expected)


def test_an_unknown_output_or_provider_is_named():
    with pytest.warns(UserWarning, match="CUDAExecutionProvider") as caught:
        providers = [("CUDAExecutionProvider", {}), "CPUExecutionProvider"]
        session = nnplay.InferenceSession(save(mlp()), providers=providers)
    assert caught[0].filename == __file__
    with pytest.raises(nnplay.InvalidInput, match='"z"'):
        session.run(["z"], {"x": rand(1, 16)})


def test_it_uses_the_threads_that_are_asked_for_or_the_cpus_that_it_may():
    script = """
        import os, sys
        import nnplay

        def threads(**options):
            before = len(os.listdir("/proc/self/task"))
            kept.append(nnplay.InferenceSession(sys.argv[1], nnplay.SessionOptions(**options)))
            return 1 + len(os.listdir("/proc/self/task")) - before

        kept = []
        print(threads(intra_op_num_threads=1), threads())
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(threads())
    """
    one, default, confined = map(int, run_script(script, save(mlp())).split())
    assert (one, default, confined) == (1, CPUS, 1)


@pytest.mark.filterwarnings("error")
def test_a_ported_script_gets_no_advice():
    model = parse("""g (float[2] x, float[2] state) => (float[2] y, float[2] stateN) {
        stateN = Add(x, state)  y = Neg(stateN) }""")
    assert nnplay.InferenceSession(model).model.summary.notices
    with pytest.warns(nnplay.ConvertWarning, match="state=stateN"):
        nnplay.convert(model)
