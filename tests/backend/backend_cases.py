"""The cases of ONNX's backend suite, and which of them nnplay is measured on."""

import dataclasses
import functools
import tomllib
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.loader import load_model_tests

import harness

PLAIN_TYPES = {
    TensorProto.DataType.Value(name)
    for name in (
        *("BOOL", "FLOAT16", "FLOAT", "DOUBLE"),
        *(f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)),
    )
}
OTHER_DOMAINS = {"ai.onnx.preview.training"}
RANDOM_CASES = ("test_bernoulli", "test_training_dropout")


def _listed(file, kind):
    entries = tomllib.loads(Path(__file__).with_name(file).read_text())[kind]
    return {name: entry for entry in entries for name in entry["cases"]}


REFUSALS = _listed("refused.toml", "refusal")
DISPUTES = _listed("disputed.toml", "dispute")


@dataclasses.dataclass(frozen=True)
class Case:
    name: str
    model: onnx.ModelProto
    inputs: list
    outputs: list
    rtol: float
    atol: float

    @functools.cached_property
    def path(self):
        return harness.save(self.model)

    @property
    def is_plain(self):
        """Whether it takes and gives plain tensors, and is neither random nor training."""
        graph = self.model.graph
        types = {value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)}
        return (
            types <= PLAIN_TYPES
            and not any(node.domain in OTHER_DOMAINS for node in graph.node)
            and not self.name.startswith(RANDOM_CASES)
        )

    def feeds(self):
        graph = self.model.graph
        constants = {tensor.name for tensor in graph.initializer}
        return _by_name([each for each in graph.input if each.name not in constants], self.inputs)

    def expected(self):
        return _by_name(self.model.graph.output, self.outputs)


def _by_name(declared, values):
    def decoded(value):
        if isinstance(value, TensorProto):
            return numpy_helper.to_array(value)
        return np.asarray(value) if isinstance(value, np.generic) else value

    return {each.name: decoded(value) for each, value in zip(declared, values, strict=True)}


def _read_case(test):
    folder = Path(test.model_dir)
    (data,) = folder.glob("test_data_set_*")
    inputs, outputs = (
        [onnx.load_tensor(path) for path in sorted(data.glob(f"{what}_*.pb"))]
        for what in ("input", "output")
    )
    return Case(test.name, onnx.load(folder / "model.onnx"), inputs, outputs, test.rtol, test.atol)


def _node_cases():
    """The cases of one operator each, which the onnx package computes as they are collected."""
    with np.errstate(all="ignore"):
        tests = collect_testcases()
    return [
        Case(test.name, test.model, *test.data_sets[0], test.rtol, test.atol)
        for test in sorted(tests, key=lambda test: test.name)
    ]


@functools.cache
def cases():
    """The plain cases, and the others."""
    # The suite's other kinds are whole networks, which it downloads or leaves without weights.
    simple = sorted(load_model_tests(kind="simple"), key=lambda test: test.name)
    every = [*_node_cases(), *map(_read_case, simple)]
    return [case for case in every if case.is_plain], [case for case in every if not case.is_plain]


def playable_cases():
    """The plain cases whose answers are not disputed."""
    return [case for case in cases()[0] if case.name not in DISPUTES]
