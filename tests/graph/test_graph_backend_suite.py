"""The nodes of ONNX's backend suite are rebuilt, and get the types that they should have."""

import onnx
import pytest
from graphs import nnplay

from backend.backend_cases import playable_cases


def rebuilt(loaded):
    graph = nnplay.Graph()
    values = {x: graph.add_input(x.name, x.dtype, x.shape) for x in loaded.inputs} | {None: None}
    for node in loaded.nodes:
        added = graph.add_node(
            node.op,
            *(values[x] for x in node.inputs),
            outputs=len(node.outputs),
            domain=node.domain,
            opset=node.opset,
            attributes=node.attributes,
        )
        values |= dict(zip(node.outputs, added.outputs, strict=True))
    for value, name in zip(loaded.outputs, loaded.output_names, strict=True):
        graph.add_output(values[value], name)
    return graph


@pytest.mark.slow
def test_no_valid_node_is_refused_or_mistyped():
    checked, faults = 0, []
    for case in playable_cases():
        model, path = case.model, case.path
        if len(model.graph.node) > 1 or any(a.HasField("g") for a in model.graph.node[0].attribute):
            continue
        try:
            loaded = nnplay.Graph(path)
        except nnplay.ConvertError:
            continue  # a tensor of a type that nnplay lacks
        onnx.checker.check_model(loaded.to_onnx())
        if not all(value.has_type for value in loaded.inputs + loaded.outputs):
            continue
        try:
            graph = rebuilt(loaded)
            onnx.checker.check_model(graph.to_onnx())
        except (nnplay.ConvertError, onnx.checker.ValidationError) as error:
            faults.append(f"{case.name}: {error}")
            continue
        checked += 1
        for value, declared in zip(graph.outputs, model.graph.output, strict=True):
            tensor = declared.type.tensor_type
            extents = zip(value.shape, tensor.shape.dim, strict=False)
            if (
                value.dtype != onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
                or len(value.shape) != len(tensor.shape.dim)
                or any(isinstance(x, int) and y.dim_value not in (0, x) for x, y in extents)
            ):
                faults.append(f"{case.name}: {value}")
    assert not faults, "\n".join(faults)
    # The loop passes over what does not load, so only this count can notice a lost operator.
    assert checked == 1248
