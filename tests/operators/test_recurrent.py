"""RNN, GRU and LSTM, beyond ONNX's backend suite."""

import copy

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator

from harness import NnplayError, build, check, convert, node, rand, reference, refusal

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FEATURES = 5


def layer(op, units=11, given="B h c", outputs=None, fed="", opset=14, **attributes):
    """A layer and a maker of its feeds. Names in `fed` are inputs that would be constants."""
    d = 2 if attributes.get("direction") == "bidirectional" else 1
    width = GATES[op] * units
    slots = ["B", "lengths", "h"] + (["c", "P"] if op == "LSTM" else [])
    names = ["x", "W", "R"] + [name if name in given.split() else "" for name in slots]
    weights = {
        "W": rand(d, width, FEATURES),
        "R": rand(d, width, units) / units**0.5,
        "B": rand(d, 2 * width),
        "P": rand(d, 3 * units),
    }
    weights = {name: value.astype(np.float32) for name, value in weights.items() if name in names}
    fed_weights = {name: weights.pop(name) for name in fed.split()}

    def shapes(t, b):
        x, state = ([b, t], [b, d]) if attributes.get("layout") else ([t, b], [d, b])
        known = {"x": [*x, FEATURES], "h": [*state, units], "c": [*state, units]}
        return {name: shape for name, shape in known.items() if name in names}

    def feed(t, b, lengths=None):
        values = {name: rand(*shape) for name, shape in shapes(t, b).items()} | fed_weights
        return values | ({} if lengths is None else {"lengths": np.array(lengths, np.int32)})

    inputs = shapes("t", "b") | fed_weights
    if "lengths" in names:
        inputs["lengths"] = (np.int32, ["b"])
    outputs = outputs or ["y", "last_h", "last_c"][: 3 if op == "LSTM" else 2]
    nodes = [node(op, names, outputs, hidden_size=units, **attributes)]
    return build(nodes, inputs, [name for name in outputs if name], opset=opset, **weights), feed


CELLS = [("RNN", {}), ("GRU", {}), ("GRU", {"linear_before_reset": 1}), ("LSTM", {})]
each_cell = pytest.mark.parametrize(("op", "options"), CELLS)


@each_cell
@pytest.mark.parametrize("units", [4, 35])
def test_both_directions_run_at_any_length_and_batch(op, options, units):
    model, feed = layer(op, units, direction="bidirectional", **options)
    converted = check(model, feed(1, 1), feed(7, 3), feed(9, 101))
    assert converted.kinds[:2] == ["matmul", "recurrent"]


@each_cell
@pytest.mark.parametrize("direction", ["forward", "bidirectional"])
def test_wide_weights_are_shared_out_and_sliced(op, options, direction):
    model, feed = layer(op, 403, direction=direction, **options)
    check(model, feed(4, 1), feed(3, 2))


@each_cell
def test_each_sequence_stops_and_turns_at_its_own_length(op, options):
    model, feed = layer(op, given="B lengths h c", direction="bidirectional", **options)
    check(model, feed(5, 4, [5, 1, 3, 0]))


@each_cell
def test_reverse_without_bias_or_states_at_opset_7(op, options):
    model, feed = layer(op, given="", direction="reverse", opset=7, **options)
    check(model, feed(4, 2))


@each_cell
def test_weights_may_be_inputs_and_y_may_be_left_out(op, options):
    model, feed = layer(op, fed="W R B", outputs=["", "last_h"], **options)
    check(model, feed(3, 2))


@each_cell
def test_clip_bounds_the_gates(op, options):
    model, feed = layer(op, clip=0.4, **options)
    check(model, feed(6, 2))


def test_layout_puts_the_batch_first_in_every_operand():
    model, feed = layer("LSTM", direction="bidirectional", layout=1, fed="W R B")
    time_first, _ = layer("LSTM", direction="bidirectional", fed="W R B")

    def expected(values):
        swapped = {name: values[name].swapaxes(0, 1).copy() for name in ("x", "h", "c")}
        y, *states = reference(time_first, values | swapped).items()
        return {"y": y[1].transpose(2, 0, 1, 3)} | {k: v.swapaxes(0, 1) for k, v in states}

    check(model, feed(4, 3), expected=expected)


@pytest.mark.parametrize("input_forget", [0, 1])
def test_peepholes(input_forget):
    model, feed = layer(
        "LSTM", given="B h c P", direction="bidirectional", input_forget=input_forget
    )
    check(model, feed(4, 2))


@pytest.mark.parametrize(
    ("op", "names", "alphas", "betas"),
    [
        ("RNN", "Relu Softplus", [], []),
        ("GRU", "HardSigmoid Softsign Sigmoid Elu", [0.3, 0.7], [0.4]),
        (
            "LSTM",
            "Sigmoid LeakyRelu ScaledTanh HardSigmoid ThresholdedRelu Affine",
            [0.1, 0.8, 0.25, 0.3, 0.5],
            [1.5, 0.45, 0.1],
        ),
    ],
)
def test_activations_take_their_parameters_in_turn(op, names, alphas, betas):
    parameters = {"activation_alpha": alphas, "activation_beta": betas} if alphas else {}
    model, feed = layer(op, direction="bidirectional", activations=names.split(), **parameters)
    check(model, feed(4, 2))


@pytest.mark.parametrize("length", [-1, 4])
def test_a_length_out_of_range_fails_the_run(length):
    model, feed = layer("GRU", given="lengths")
    with pytest.raises(NnplayError, match=f"length is {length}, but must be from 0 to 3"):
        convert(model).run(feed(3, 2, [2, length]))


def test_a_state_of_another_batch_fails_the_run():
    model, feed = layer("RNN")
    with pytest.raises(NnplayError, match="initial_h"):
        convert(model).run(feed(3, 2) | {"h": rand(1, 3, 11)})


def test_an_unknown_activation_is_refused_by_name():
    assert "Swish" in refusal(layer("RNN", activations=["Swish"])[0])


def in_float64(model):
    wide = copy.deepcopy(model)
    for tensor in wide.graph.initializer:
        values = numpy_helper.to_array(tensor).astype(np.float64)
        tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    for port in (*wide.graph.input, *wide.graph.output):
        if port.name != "lengths":
            port.type.tensor_type.elem_type = TensorProto.DOUBLE
    return wide


def as_type(values, dtype):
    return {name: x if name == "lengths" else x.astype(dtype) for name, x in values.items()}


@pytest.mark.parametrize(
    ("op", "options"),
    [
        *CELLS,
        ("LSTM", {"input_forget": 1, "clip": 0.4}),
        ("RNN", {"activations": ["Relu", "Softplus"]}),
        ("GRU", {"activations": ["HardSigmoid", "Softsign", "Sigmoid", "LeakyRelu"], "clip": 0.7}),
    ],
)
def test_float64_has_every_option_of_float32(op, options):
    model, feed = layer(op, given="B lengths h c P", direction="bidirectional", **options)
    feeds = [as_type(each, np.float64) for each in (feed(5, 4, [5, 1, 3, 0]), feed(20, 1, [18]))]

    def expected(values):
        return as_type(reference(model, as_type(values, np.float32)), np.float64)

    converted = check(in_float64(model), *feeds, expected=expected)
    with pytest.raises(NnplayError, match="length must be from 0 to 5"):
        converted.run(feeds[0] | {"lengths": np.int32([6, 1, 1, 1])})


def test_float64_passes_its_states_through_an_empty_sequence():
    model, feed = layer("LSTM", direction="bidirectional")
    values = as_type(feed(0, 2), np.float64)
    expected = {"y": np.zeros((0, 2, 2, 11)), "last_h": values["h"], "last_c": values["c"]}
    for flags in ([], ["--dim", "t=0"]):
        check(in_float64(model), values, expected=expected, flags=flags)


@each_cell
def test_float64_keeps_its_precision(op, options):
    model, feed = layer(op, **options)
    wide, values = in_float64(model), as_type(feed(6, 2), np.float64)
    evaluator = ReferenceEvaluator(wide)
    expected = dict(zip(evaluator.output_names, evaluator.run(None, values), strict=True))
    check(wide, values, expected=expected, tolerance=1e-13)
