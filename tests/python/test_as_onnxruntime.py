"""nnplay in ONNX Runtime's place. That changes the whole process, so each test starts its own."""

import json
import os
import subprocess
import sys
import textwrap

import numpy as np
import onnxruntime
import pytest
from specimens import mlp, python_without_onnxruntime

import nnplay
from harness import assert_close, parse, rand, reference, save

COMMAND = ("-m", "nnplay.as_onnxruntime")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    return python_without_onnxruntime(tmp_path_factory.mktemp("bare"))


@pytest.fixture(params=["installed", "absent"])
def python(request, bare_python):
    """With the real package, and without."""
    return sys.executable if request.param == "installed" else bare_python


def start(*words, python=sys.executable):
    return subprocess.run([python, *map(str, words)], capture_output=True, text=True, timeout=120)


def write(name, text):
    os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
    with open(name, "w") as file:
        file.write(textwrap.dedent(text))


def printed(script, *arguments, launcher=COMMAND, python=sys.executable):
    write("script.py", script)
    done = start(*launcher, "script.py", *arguments, python=python)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def same_on_both(script, *arguments):
    theirs = printed(script, *arguments, launcher=())
    assert printed(script, *arguments) == theirs
    return theirs


def test_the_call_replaces_the_package_and_its_metadata(python):
    script = """
        import importlib.metadata, importlib.util, sys, numpy, nnplay
        nnplay.replace_onnxruntime()
        assert importlib.util.find_spec("onnxruntime")
        assert not importlib.util.find_spec("onnxruntime.training")
        import onnxruntime as ort
        from onnxruntime.capi import _pybind_state
        assert importlib.util.find_spec("onnxruntime") is ort.__spec__
        assert "onnxruntime" in importlib.metadata.packages_distributions()["onnxruntime"]
        assert not list(importlib.metadata.distributions(name="onnxruntime", path=["."]))
        print(ort.__version__, importlib.metadata.version("onnxruntime"))
        session = ort.InferenceSession(sys.argv[1], providers=_pybind_state.get_all_providers())
        assert isinstance(session, nnplay.InferenceSession)
        numpy.save("y.npy", session.run(["y"], {"x": numpy.load("x.npy")})[0])
        assert "onnxruntime_pybind11_state" not in open("/proc/self/maps").read()
    """
    model, x = mlp(), rand(3, 16)
    np.save("x.npy", x)
    versions = printed(script, save(model), launcher=(), python=python).split()
    assert versions == [onnxruntime.__version__] * 2
    assert_close(np.load("y.npy"), reference(model, {"x": x})["y"])


def test_a_late_call_warns_and_a_second_one_does_not():
    script = """
        import warnings, onnxruntime.capi._pybind_state, nnplay
        with warnings.catch_warnings(record=True) as caught:
            nnplay.replace_onnxruntime()
            from onnxruntime.capi._pybind_state import InferenceSession
            nnplay.replace_onnxruntime()
        assert issubclass(InferenceSession, nnplay.InferenceSession)
        print(*(each.message for each in caught), sep="\\n")
    """
    (warning,) = printed(script, launcher=()).splitlines()
    assert "imported already" in warning


@pytest.mark.parametrize("program", [["app/tool.py"], ["app"], ["-m", "app.tool"], ["-m", "app"]])
def test_the_command_starts_a_program_as_python_does(program):
    script = """
        import os, sys, onnxruntime
        print(__name__, os.path.abspath(sys.argv[0]), sys.argv[1:], os.path.abspath(sys.path[0]))
        print("nnplay" in onnxruntime.get_build_info())
        sys.exit(7)
    """
    write("app/tool.py", script)
    write("app/__main__.py", script)
    words = [*program, "--precision", "--", "-m", "-h"]
    ours, theirs = start(*COMMAND, *words), start(*words)
    assert ours.returncode == theirs.returncode == 7
    assert ours.stdout == theirs.stdout.replace("False", "True")


def test_a_script_may_change_folder_and_leave_a_thread_at_work():
    script = """
        import os, pickle, threading
        class Job: pass
        def finish():
            threading.main_thread().join()
            print(os.path.exists(__file__), type(pickle.loads(pickle.dumps(Job()))) is Job)
        os.chdir("/")
        threading.Thread(target=finish).start()
    """
    write("late.py", script)
    assert start(*COMMAND, "late.py").stdout == "True True\n"


def test_a_command_on_the_path_is_started(monkeypatch):
    write("bin/tool", f"#!{sys.executable}\nimport onnxruntime as o; print(o.get_build_info())")
    os.chmod("bin/tool", 0o755)
    monkeypatch.setenv("PATH", os.path.abspath("bin"), os.pathsep)
    assert start(*COMMAND, "tool").stdout.startswith("nnplay")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "name a script"),
        (["absent.py"], "there is no file absent.py"),
        (["-m", "absent.tool"], "there is no module absent.tool"),
        (["--precision", "quick", "-m", "this"], "fast"),
    ],
)
def test_the_command_refuses(words, message):
    done = start(*COMMAND, *words)
    assert done.returncode == 2
    assert message in done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"precison": "fast"}, TypeError, "did you mean precision"),
        ({"precision": "quick"}, ValueError, "fast"),
        ({"progress": print}, TypeError, "progress: child processes"),
    ],
)
def test_bad_options_replace_nothing(options, error, message):
    before = dict(os.environ)
    with pytest.raises(error, match=message):
        nnplay.replace_onnxruntime(**options)
    assert sys.modules["onnxruntime"] is onnxruntime
    assert os.environ == before


def test_children_get_nnplay_and_the_options(python):
    # A package beside the script comes before all of PYTHONPATH.
    write("onnxruntime/__init__.py", "raise SystemExit('the real package was imported')")
    script = """
        import multiprocessing, subprocess, sys, warnings

        def report():
            import onnxruntime
            warnings.simplefilter("ignore")
            model = onnxruntime.InferenceSession(sys.argv[1]).model
            print(model.summary.compact is not None, flush=True)

        if __name__ == "__main__":
            report()
            if len(sys.argv) == 2:
                for method in ("fork", "spawn", "forkserver"):
                    child = multiprocessing.get_context(method).Process(target=report)
                    child.start()
                    child.join()
                subprocess.run([sys.executable, *sys.argv, "as a child"])
    """
    launcher = (*COMMAND, "--weights", "f16")
    assert printed(script, save(mlp()), launcher=launcher, python=python) == "True\n" * 5


def test_a_child_keeps_its_sitecustomize_and_loads_nnplay_only_on_demand(monkeypatch):
    write("own/sitecustomize.py", "mark = 'own'")
    monkeypatch.setenv("PYTHONPATH", os.environ["PYTHONPATH"] + os.pathsep + os.path.abspath("own"))
    script = """
        import subprocess, sys
        child = '''if True:
            import sys
            print(sys.modules["sitecustomize"].mark, "nnplay" in sys.modules, sys.path[1:])
            import onnxruntime
        '''
        subprocess.run([sys.executable, "-c", child], check=True)
    """
    assert same_on_both(script).startswith("own False")


def test_a_child_that_lacks_nnplay_says_so():
    script = """
        import os, subprocess, sys
        os.environ["PYTHONPATH"] = os.environ["PYTHONPATH"].split(os.pathsep)[0]
        subprocess.run([sys.executable, "-c", "import onnxruntime"], stderr=sys.stdout)
    """
    assert "install nnplay for it" in printed(script)


def test_options_spare_a_compiled_model():
    nnplay.convert(mlp(), "model.nnp")
    script = (
        "import onnxruntime; print(len(onnxruntime.InferenceSession('model.nnp').get_inputs()))"
    )
    assert printed(script, launcher=(*COMMAND, "--precision", "fast")) == "1\n"


def test_what_catches_their_failure_catches_ours():
    def one_node(text, element="float"):
        return save(parse(f"g ({element}[n] x, {element}[m] z) => ({element}[n] y) {{ {text} }}"))

    gather = parse("g (float[n,2] x, int64[k] i) => (float[k,2] y) { y = Gather(x, i) }")
    script = """
        import json, pickle, sys, numpy, onnxruntime as ort
        ort.set_default_logger_severity(4)
        gather, add = map(ort.InferenceSession, sys.argv[1:3])
        x, i = numpy.ones((2, 2), "f"), numpy.array([0])
        stopped = ort.RunOptions()
        stopped.terminate = True
        binding = gather.io_binding()
        binding.bind_cpu_input("x", x)
        binding.bind_cpu_input("i", i)
        binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(x.copy()))
        attempts = {
            "no file": lambda: ort.InferenceSession("absent.onnx"),
            "no model": lambda: ort.InferenceSession(sys.argv[0]),
            "cut off": lambda: ort.InferenceSession(open(sys.argv[1], "rb").read()[:40]),
            "unknown operator": lambda: ort.InferenceSession(sys.argv[3]),
            "missing input": lambda: gather.run(None, {"x": x}),
            "unknown input": lambda: gather.run(None, {"x": x, "i": i, "z": i}),
            "unknown output": lambda: gather.run(["z"], {"x": x, "i": i}),
            "type": lambda: gather.run(None, {"x": x.astype("d"), "i": i}),
            "rank": lambda: gather.run(None, {"x": x[0], "i": i}),
            "index": lambda: gather.run(None, {"x": x, "i": i + 5}),
            "broadcast": lambda: add.run(None, {"x": x[0], "z": x.ravel()}),
            "terminate": lambda: gather.run(None, {"x": x, "i": i}, stopped),
            "bound shape": lambda: gather.run_with_iobinding(binding),
            "config entry": lambda: stopped.get_run_config_entry("absent"),
        }
        kinds = vars(ort.capi.onnxruntime_pybind11_state)
        kinds = {**kinds, "ValueError": ValueError, "RuntimeError": RuntimeError}
        caught = {}
        for name, attempt in attempts.items():
            try:
                attempt()
            except Exception as error:
                error = pickle.loads(pickle.dumps(error))
                caught[name] = [k for k, kind in kinds.items() if kind in type(error).__mro__]
        assert caught.keys() == attempts.keys()
        print(json.dumps(caught))
    """
    models = save(gather), one_node("y = Add(x, z)"), one_node("y = Unheard(x, z)")
    theirs = json.loads(printed(script, *models, launcher=()))
    ours = json.loads(printed(script, *models))
    for name, kinds in theirs.items():
        assert kinds and set(kinds) <= set(ours[name]), name
        # On these, clients fetch the model again.
        for kind in ("InvalidProtobuf", "NoSuchFile"):
            assert (kind in kinds) == (kind in ours[name]), name


def test_a_refusal_has_the_converters_message():
    model = parse("g (float[2] x) => (float[2] y) { y = Unheard(x) }")
    with pytest.raises(nnplay.ConvertError) as refusal:
        nnplay.convert(model)
    write("script.py", "import onnxruntime, sys; onnxruntime.InferenceSession(sys.argv[1])")
    assert str(refusal.value) in start(*COMMAND, "script.py", save(model)).stderr


def test_private_attributes_and_stray_keywords():
    script = """
        import pathlib, sys, weakref, numpy, onnxruntime as ort
        path, feeds = pathlib.Path(sys.argv[1]), {"x": numpy.zeros((1, 16), "f")}
        for source in (path, path.read_bytes()):
            session = ort.InferenceSession(source, provider="misspelt", read_config_from_model=0)
            print(session._model_path, session._model_bytes == source, session._providers)
            print([(x.name, x.type, x.shape) for x in session._sess.inputs_meta])
            print([x.name for x in session._outputs_meta], session._sess_options.logid)
            print(len(session.run([], feeds)), session._sess.run(["y"], feeds, None)[0].shape)
        session._sess = None
        watch = weakref.ref(session)
        del session
        print(watch())
    """
    assert "2 (1, 4)" in same_on_both(script, save(mlp()))


@pytest.mark.parametrize("size", [3, 100_000])
def test_outputs_are_bound_in_place(size):
    model = parse("g (float[n] x) => (float[n] y, float[n] z) { y = Add(x, x)  z = Neg(x) }")
    script = """
        import sys, numpy, onnxruntime as ort
        session = ort.InferenceSession(sys.argv[1])
        x = numpy.arange(int(sys.argv[2]), dtype="f")
        y, z = numpy.zeros_like(x), ort.OrtValue.ortvalue_from_shape_and_type(x.shape, x.dtype)
        binding = ort.IOBinding(session)
        binding.bind_input("x", "cpu", 0, numpy.float32, x.shape, x.ctypes.data)
        binding.bind_output("y", "cpu", 0, numpy.float32, y.shape, y.ctypes.data)
        binding.bind_ortvalue_output("z", z)
        for _ in range(2):
            session.run_with_iobinding(binding)
            print((y == 2 * x).all(), (z.numpy() == -x).all())
            x += 1
        first = binding._iobinding.get_outputs()[0]
        print(first.data_ptr() == y.ctypes.data, z._ortvalue.shape() == [len(x)])
        bits = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(numpy.ones(2, "u2"), 10)
        print(bits.data_type() == "tensor(float16)", not bits.is_sparse_tensor())
    """
    assert same_on_both(script, save(model), size) == "True True\n" * 4


def test_the_real_packages_tools_work_and_their_sessions_are_ours():
    model = parse("g (float[n,64] x) => (float[n,8] y) { y = MatMul(x, w) }", w=rand(64, 8))
    script = """
        import logging, sys, numpy, onnx, onnxruntime as ort
        logging.disable()
        from onnxruntime.quantization import CalibrationDataReader, quantize_static
        from onnxruntime.capi._pybind_state import quantize_matmul_4bits
        from onnxruntime.transformers.fusion_options import FusionOptions

        class Reader(CalibrationDataReader):
            samples = [{"x": numpy.linspace(-1, 1, 64, dtype="f")[None]}]
            def get_next(self):
                return self.samples.pop() if self.samples else None

        quantize_static(sys.argv[1], "int8.onnx", Reader())
        print([node.op_type for node in onnx.load("int8.onnx").graph.node])
        codes, zeros = numpy.zeros((8, 1, 16), "u1"), numpy.zeros(8, "u1")
        scales = numpy.zeros(8, "f")
        weights = numpy.linspace(-1, 1, 256, dtype="f").reshape(32, 8)
        quantize_matmul_4bits(codes, weights, scales, zeros, 32, 8, 32, False)
        print(codes.sum(), scales, ort.InferenceSession("int8.onnx").get_outputs()[0].name)
    """
    assert "QuantizeLinear" in same_on_both(script, save(model))


def test_without_the_real_package_its_tools_say_so(bare_python):
    script = """
        import importlib
        for name in ("quantization", "tools.symbolic_shape_infer", "transformers.optimizer"):
            try:
                importlib.import_module(f"onnxruntime.{name}")
            except ModuleNotFoundError as error:
                print(error)
        from onnxruntime.transformers.io_binding_helper import TypeHelper
        print(TypeHelper.ort_type_to_numpy_type("tensor(double)").__name__)
    """
    *messages, last = printed(script, python=bare_python).splitlines()
    assert ["pip install onnxruntime" in each for each in messages] == [True] * 3
    assert last == "float64"
