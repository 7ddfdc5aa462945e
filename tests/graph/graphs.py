"""What the tests of nnplay.Graph share."""

from contextlib import contextmanager

import onnx
import pytest

from harness import assert_close, reference

nnplay = pytest.importorskip("nnplay", reason="the build has no Python package")


def saved(graph, full_check=True):
    """The graph as a ModelProto, which ONNX's checker has passed."""
    model = onnx.load_from_string(graph.to_onnx())
    onnx.checker.check_model(model, full_check)
    return model


def run(graph, feeds, **options):
    outputs = nnplay.Player(graph.compile(**options)).run(feeds)
    return dict(zip(options.get("outputs", graph.output_names), outputs, strict=True))


def check(graph, feeds, expected, tolerance=1e-5):
    """The graph gives `expected` when compiled, and on ONNX Runtime when saved."""
    assert_close(run(graph, feeds), expected, tolerance, context="compiled")
    assert_close(reference(saved(graph), feeds), expected, tolerance, context="saved")


def state(graph):
    """All that can be seen of a graph."""
    nodes = [graph.source, *graph.nodes, graph.sink]
    return graph.to_onnx(), [
        (node, node.inputs, node.control_inputs, [(repr(x), x.uses) for x in node.outputs])
        for node in nodes
    ]


@contextmanager
def refused(graph, message):
    before = state(graph)
    with pytest.raises(nnplay.ConvertError, match=message):
        yield
    assert state(graph) == before
