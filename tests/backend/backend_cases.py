"""The cases of ONNX's backend suite, and which of them nnplay is measured on."""

import functools
from dataclasses import dataclass
from pathlib import Path

import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests

# The suite's other folders hold whole networks, which it downloads or leaves without weights.
KINDS = ("node", "simple", "pytorch-converted", "pytorch-operator")

PLAIN_TYPES = {
    TensorProto.DataType.Value(name)
    for name in (
        *("BOOL", "FLOAT16", "FLOAT", "DOUBLE"),
        *(f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)),
    )
}
OTHER_DOMAINS = {"ai.onnx.ml", "ai.onnx.preview.training"}
RANDOM_CASES = ("test_bernoulli", "test_training_dropout")


@dataclass(frozen=True)
class Case:
    name: str
    folder: Path
    rtol: float
    atol: float

    @property
    def path(self):
        return self.folder / "model.onnx"

    @property
    def graph(self):
        return onnx.load(self.path).graph

    @property
    def selected(self):
        """Whether it takes and gives plain tensors, and is neither random, training nor ml."""
        graph = self.graph
        types = {value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)}
        return (
            types <= PLAIN_TYPES
            and not any(node.domain in OTHER_DOMAINS for node in graph.node)
            and not self.name.startswith(RANDOM_CASES)
        )

    def feeds(self):
        graph = self.graph
        constants = {tensor.name for tensor in graph.initializer}
        return self._read("input", [each for each in graph.input if each.name not in constants])

    def expected(self):
        return self._read("output", self.graph.output)

    def _read(self, what, values):
        (data,) = self.folder.glob("test_data_set_*")
        return {
            value.name: _decode((data / f"{what}_{index}.pb").read_bytes(), value.type)
            for index, value in enumerate(values)
        }


def _decode(data, declared):
    if declared.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(data))
    if declared.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(data))
    return numpy_helper.to_array(TensorProto.FromString(data))


@functools.cache
def cases():
    """The selected cases, and the others."""
    selected, others = [], []
    for kind in KINDS:
        for test in sorted(load_model_tests(kind=kind), key=lambda test: test.name):
            case = Case(test.name, Path(test.model_dir), test.rtol, test.atol)
            (selected if case.selected else others).append(case)
    return selected, others
