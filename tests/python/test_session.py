"""nnplay.InferenceSession, beside ONNX Runtime's."""

import copy
import pickle
import queue

import numpy as np
import onnxruntime
import pytest
from specimens import CPUS, accumulator, mlp, run_script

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
    options.optimized_model_filepath = str(compiled := tmp_path / "optimized.nnp")
    expected = nnplay.InferenceSession(onnx, options).run(None, feeds)[0]
    for source in (onnx.read_bytes(), compiled, compiled.read_bytes(), nnplay.Model(compiled)):
        session = nnplay.InferenceSession(source)
        for each in (session, pickle.loads(pickle.dumps(session))):
            assert np.array_equal(each.run(None, feeds)[0], expected)


def test_values_and_bindings_work_as_in_onnx_runtime():
    path, x = save(mlp()), rand(3, 16)

    def script(ort):
        session = ort.InferenceSession(path)
        value = ort.OrtValue.ortvalue_from_numpy(x.copy())
        seen = [session.run(["y"], {"x": value})[0]]
        seen += [y.numpy() for y in session.run_with_ort_values(None, {"x": value})]

        binding, y = session.io_binding(), np.zeros((3, 4), np.float32)
        binding.bind_input("x", "cpu", 0, value.element_type(), value.shape(), value.data_ptr())
        binding.bind_output("hidden")
        binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
        value.update_inplace(-x)
        session.run_with_iobinding(binding)
        seen += [y.copy(), *binding.copy_outputs_to_cpu()]

        hidden = ort.OrtValue.ortvalue_from_shape_and_type([1, 32], np.float32)
        binding.clear_binding_outputs()
        binding.bind_cpu_input("x", x[:1])
        binding.bind_ortvalue_output("hidden", hidden)
        session.run_with_iobinding(binding)
        (result,) = binding.get_outputs()
        facts = result.shape(), result.data_type(), result.device_name(), session.end_profiling()
        return [*seen, hidden.numpy().copy()], facts

    (ours, our_facts), (theirs, their_facts) = script(nnplay), script(onnxruntime)
    assert our_facts == their_facts
    for actual, expected in zip(ours, theirs, strict=True):
        assert_close(actual, expected)


def test_a_bound_output_of_another_shape_or_device_is_refused():
    session, y = nnplay.InferenceSession(mlp()), np.zeros((4, 3), np.float32)
    binding = session.io_binding()
    binding.bind_cpu_input("x", rand(3, 16))
    binding.bind_ortvalue_output("y", nnplay.OrtValue.ortvalue_from_numpy(y))
    with pytest.raises(nnplay.InvalidInput, match=r"is float32\[3, 4\], but is bound"):
        session.run_with_iobinding(binding)
    assert not y.any()
    with pytest.raises(nnplay.Unsupported, match="cuda"):
        binding.bind_output("y", "cuda")


def test_an_asynchronous_run_calls_back_with_its_outputs_or_its_error():
    session, feeds, calls = nnplay.InferenceSession(mlp()), {"x": rand(3, 16)}, queue.Queue()
    session.run_async(["y"], feeds, lambda *call: calls.put(call), "mine")
    (y,), *rest = calls.get(timeout=60)
    assert rest == ["mine", ""]
    assert np.array_equal(y, session.run(["y"], feeds)[0])
    session.run_async(["z"], feeds, lambda *call: calls.put(call), None)
    assert '"z"' in calls.get(timeout=60)[2]


@pytest.mark.parametrize("rate", [np.array(3), np.array([3]), [3]])
def test_a_scalar_may_have_an_axis_as_in_onnx_runtime(rate):
    path = save(parse("g (int64[2] x, int64 rate) => (int64[2] y) { y = Mul(x, rate) }"))
    for runtime in (nnplay, onnxruntime):
        (y,) = runtime.InferenceSession(path).run(None, {"x": np.array([1, 2]), "rate": rate})
        assert y.tolist() == [3, 6]


def test_an_override_of_an_axis_that_the_model_lacks_is_ignored_as_in_onnx_runtime():
    for runtime in (nnplay, onnxruntime):
        options = runtime.SessionOptions()
        options.add_free_dimension_override_by_name("n", 2)
        options.add_free_dimension_override_by_name("absent", 5)
        assert runtime.InferenceSession(save(mlp()), options).get_inputs()[0].shape == [2, 16]


def test_arguments_of_the_wrong_kind_are_named():
    with pytest.raises(TypeError, match="expected nnplay.SessionOptions, got onnxruntime"):
        nnplay.InferenceSession(mlp(), onnxruntime.SessionOptions())
    with pytest.raises(TypeError, match="dict of the inputs by name, got list"):
        nnplay.InferenceSession(mlp()).run(None, [rand(1, 16)])
    with pytest.raises(TypeError, match="add_function_library"):
        nnplay.InferenceSession(mlp(), functions=mlp())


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
    with pytest.warns(nnplay.ConvertWarning, match="add states={'state': 'stateN'}$"):
        nnplay.convert(model)


class Reopened(nnplay.InferenceSession):
    """How scripts for ONNX Runtime make a session picklable."""

    def __init__(self, path):
        self.model = self._model = path
        super().__init__(path)

    def __getstate__(self):
        return {"path": self.model}

    def __setstate__(self, state):
        self.__init__(state["path"])


def test_a_subclass_may_pickle_in_its_own_way():
    session, feeds = Reopened(path := save(mlp())), {"x": rand(3, 16)}
    twin = pickle.loads(pickle.dumps(session))
    assert twin.model == path
    assert np.array_equal(twin.run(None, feeds)[0], session.run(None, feeds)[0])


@pytest.mark.parametrize("base", [nnplay.InferenceSession, nnplay.Player, nnplay.Model])
def test_a_copy_keeps_the_attributes_of_a_subclass(base):
    original = type("Labelled", (base,), {})(nnplay.convert(mlp()).to_bytes())
    original.labels = ["cat"]
    twin = copy.deepcopy(original)
    assert (type(twin), twin.labels) == (type(original), ["cat"])


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_has_states_of_its_own(duplicate):
    session, feeds = nnplay.InferenceSession(accumulator(), states={"total": "next"}), {"x": [1, 2]}
    session.run(None, feeds)
    for each in (duplicate(session), session):
        assert each.run(None, feeds)[0].tolist() == [2, 4]


def test_a_compiled_model_takes_none_for_an_option_and_refuses_the_rest():
    model = nnplay.Model(nnplay.convert(mlp()).to_bytes(), plugins=None)
    assert nnplay.InferenceSession(model, optimize=None, plugins=None).model is model
    for option in ("optimize", "plugins"):
        with pytest.raises(ValueError, match=f"{option}: the model is .* already"):
            nnplay.InferenceSession(model, **{option: "size"})


@pytest.mark.parametrize("ort", [nnplay, onnxruntime])
def test_settings_without_effect_are_accepted(ort):
    ort.set_seed(1)
    options = ort.SessionOptions()
    options.intra_op_num_threads = -1
    options.add_free_dimension_override_by_denotation("DATA_BATCH", 1)
    assert ort.InferenceSession(save(mlp()), options).get_inputs()[0].shape == ["n", 16]
    assert isinstance(ort.SessionIOBinding, type)
