'''Builds ONNX models, converts them with the real tool, and checks them against ONNX Runtime.

model = parse("""g (float[n,3] x) => (float[n,5] y) { t = MatMul(x, w)  y = Relu(t) }""",
              w=rand(3, 5))
converted = check(model, {"x": rand(2, 3)}, {"x": rand(7, 3)})
assert converted.kinds == ["matmul"]

model = build([node("Add", "x b", "y")], {"x": ["n", 3]}, "y", b=rand(3))
assert "--dim" in refusal(model, "--dim", "m=4")
'''

import functools
import itertools
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import helper, numpy_helper

import nnplay_ctypes
from accuracy import Reference, error
from nnplay_ctypes import Model, NnplayError, Refused, tool
from remote.remote_player import RemotePlayer

TOLERANCE = 1e-4
OPSET = 21

# Tests take their Player from here, so that any of them can play on another CPU.
Player = RemotePlayer if os.environ.get("NNPLAY_REMOTE_PLAYER") else nnplay_ctypes.Player

_folder = tempfile.TemporaryDirectory(prefix="nnplay-tests-")
FOLDER = Path(_folder.name)  # where the models are saved and converted
_serial = itertools.count()
_rng = np.random.default_rng(0)

# ---- Data ----


def reseed():
    """Restarts `rand`. conftest.py does so before each test."""
    global _rng
    _rng = np.random.default_rng(0)


def rand(*shape, dtype=np.float32, low=None, high=None):
    """Uniform values in [low, high): by default [-1, 1) for floats and [0, 10) for integers."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(_rng.random(shape) < 0.5)
    integer = dtype.kind in "iu"
    low = low if low is not None else (0 if integer else -1)
    high = high if high is not None else (10 if integer else 1)
    if integer:
        return np.asarray(_rng.integers(low, high, shape, dtype))
    return np.asarray(_rng.uniform(low, high, shape)).astype(dtype)


def shared_data(*parts):
    """A path in the folder of outside models and pictures. Skips the test if there is none."""
    if not os.environ.get("NNPLAY_TEST_DATA"):
        pytest.skip("NNPLAY_TEST_DATA is not set")
    return Path(os.environ["NNPLAY_TEST_DATA"], *parts)


# ---- Making models ----


def _initializers(constants):
    """Arrays keep their type; Python's floats become float32, and its integers int64."""
    for name, value in constants.items():
        array = np.asarray(value)
        if array.dtype == np.float64 and not isinstance(value, np.ndarray | np.generic):
            array = array.astype(np.float32)
        yield numpy_helper.from_array(array, name)


def _model(graph, opset, constants):
    graph.initializer.extend(_initializers(constants))
    default = helper.make_opsetid("", opset)
    others = sorted({each.domain for each in graph.node} - {""})
    imports = [default, *(helper.make_opsetid(domain, 1) for domain in others)]
    # Before IR version 4, every initializer had to be an input too.
    ir_version = max(4, helper.find_min_ir_version_for([default]) if opset >= 5 else 3)
    return helper.make_model(graph, opset_imports=imports, ir_version=ir_version)


def parse(text, /, opset=OPSET, **constants):
    """A model from ONNX's text syntax: a graph, or a whole model with its <...> header."""
    if not text.lstrip().startswith("<"):
        return _model(onnx.parser.parse_graph(text), opset, constants)
    model = onnx.parser.parse_model(text)
    model.graph.initializer.extend(_initializers(constants))
    return model


def _names(names):
    return names.split() if isinstance(names, str) else list(names)


def node(op, inputs, outputs, /, **attributes):
    """Names are a list, or one string with spaces. `name` and `domain` go among the attributes."""
    return helper.make_node(op, _names(inputs), _names(outputs), **attributes)


def _value_info(name, like):
    if isinstance(like, np.ndarray):
        like = (like.dtype, like.shape)
    dtype, shape = like if isinstance(like, tuple) else (np.float32, like)
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, shape)


def build(nodes, inputs, outputs, /, opset=OPSET, **constants):
    """A model from nodes.

    `inputs` maps each name to an example array, to a list of float32 dimensions (numbers, names or
    None), or to a tuple (dtype, dimensions). `outputs` is such a dict too, or only names, whose
    types ONNX infers.
    """
    typed = isinstance(outputs, dict)
    graph = helper.make_graph(
        nodes,
        "test",
        [_value_info(*item) for item in inputs.items()],
        [_value_info(*item) for item in outputs.items()]
        if typed
        else [helper.make_empty_tensor_value_info(name) for name in _names(outputs)],
    )
    model = _model(graph, opset, constants)
    if not typed:
        inferred = onnx.shape_inference.infer_shapes(model).graph.output
        for output, known in zip(model.graph.output, inferred, strict=True):
            if known.type.tensor_type.elem_type:
                output.type.tensor_type.elem_type = known.type.tensor_type.elem_type
    return model


def save(model):
    """The path of a model, which is written to a temporary file unless it is a path already."""
    if not isinstance(model, onnx.ModelProto):
        return Path(model)
    path = FOLDER / f"{next(_serial)}.onnx"
    path.write_bytes(model.SerializeToString())
    return path


def random_feeds(model):
    """Random inputs for a model. Dynamic axes get sizes from 2 up, the same for the same name."""
    graph = onnx.load(save(model), load_external_data=False).graph
    constants, sizes, feeds = {tensor.name for tensor in graph.initializer}, {}, {}
    for value in graph.input:
        if value.name not in constants:
            tensor = value.type.tensor_type
            shape = [
                dim.dim_value
                if dim.HasField("dim_value")
                else sizes.setdefault(dim.dim_param, 2 + len(sizes))
                for dim in tensor.shape.dim
            ]
            feeds[value.name] = rand(
                *shape, dtype=helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            )
    return feeds


# ---- Converting and running ----


def run_tool(name, *arguments, **options):
    """Runs `nnplay` or `nnplay-bench`, and returns the finished process with its output as text."""
    command = [str(word) for word in (tool(name), *arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def preferring_libraries_in(folder):
    """An environment in which the tools look there first for their libraries."""
    folders = [str(folder), os.environ.get("LD_LIBRARY_PATH")]
    return {**os.environ, "LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders))}


@dataclass
class Converted:
    path: Path
    summary: dict  # what `nnplay convert --json` printed
    model: Model

    @property
    def kinds(self):
        """The kinds of the program's steps, in order."""
        return [step.kind for step in self.model.steps]

    def run(self, feeds, threads=1, isa=None):
        """The outputs by name, from a new player. A failure raises NnplayError."""
        return Player(self.model, threads, isa).run(feeds)


def convert(model, *flags):
    """Converts a ModelProto or a path. Raises Refused, whose text is the tool's message."""
    path = FOLDER / f"{next(_serial)}.nnp"
    summary = nnplay_ctypes.convert(save(model), path, *flags)
    plugins = [value for flag, value in itertools.pairwise(flags) if flag == "--plugin"]
    return Converted(path, summary, Model(path, *plugins))


def refusal(model, *flags):
    """The message with which a model is refused. Fails if it converts, or if the tool crashes."""
    with pytest.raises(Refused) as caught:
        convert(model, *flags)
    return str(caught.value)


@functools.cache
def kernel_sets():
    """The kernel sets that the library offers on this CPU, portable first."""
    model, offered = convert(build([node("Relu", "x", "y")], {"x": [1]}, "y")).model, ["portable"]
    for isa in ("avx2", "avx512", "neon", "simd128"):
        try:
            offered.append(Player(model, isa=isa).isa)
        except NnplayError:
            continue
    return offered


def reference(model, feeds):
    """The outputs by name from ONNX Runtime, unoptimised."""
    return Reference(save(model)).run(feeds)


# ---- Comparing ----


def assert_close(actual, expected, tolerance=TOLERANCE, absolute=False, context=""):
    """Compares two arrays, or two dicts of them, each on its own by accuracy.error."""
    __tracebackhide__ = True
    if isinstance(expected, dict):
        assert list(actual) == list(expected), f"{context}: {list(actual)} != {list(expected)}"
        for name, value in expected.items():
            assert_close(actual[name], value, tolerance, absolute, f"{context} output {name!r}")
        return
    expected = np.asarray(expected)
    found = error(actual, expected, absolute)
    if not found <= tolerance:
        with np.printoptions(threshold=60, edgeitems=2):
            raise AssertionError(
                f"{context}: the error is {found:.3g}, above {tolerance:g}\n"
                f"got {actual.dtype}{list(actual.shape)}\n{actual}\n"
                f"expected {expected.dtype}{list(expected.shape)}\n{expected}"
            )


def check(model, *feeds, flags=(), tolerance=TOLERANCE, absolute=False, expected=None):
    """Checks a model on each dict of inputs (random ones if none is given), and returns it.

    The answers must be ONNX Runtime's (or `expected`, a dict of outputs or a function from inputs
    to one) on every kernel set, optimised and with `--optimize none`, and the same to the bit on
    one thread and on two. Each player serves all the inputs in turn, so it rebinds between them.
    """
    __tracebackhide__ = True
    path = save(model)
    feeds = feeds or [random_feeds(path)]
    oracle = Reference(path).run if expected is None else expected
    answers = [oracle(feed) if callable(oracle) else oracle for feed in feeds]

    programs = {"optimised": convert(path, *flags)}
    if "--optimize" not in flags:
        programs["--optimize none"] = convert(path, *flags, "--optimize", "none")
    for (label, converted), isa in itertools.product(programs.items(), kernel_sets()):
        serial, parallel = (Player(converted.model, threads, isa) for threads in (1, 2))
        for index, (feed, answer) in enumerate(zip(feeds, answers, strict=True)):
            context = f"{label}, {isa}, feed {index}"
            outputs = serial.run(feed)
            assert_close(outputs, answer, tolerance, absolute, context)
            for name, value in parallel.run(feed).items():
                same = value.tobytes() == outputs[name].tobytes()
                assert same, f"{context}: output {name!r} differs between 1 and 2 threads"
    return programs["optimised"]
