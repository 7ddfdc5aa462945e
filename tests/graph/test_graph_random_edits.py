"""Random edits, against a plain model of the graph in NumPy that says which must be refused."""

import graphlib
import pickle
import random
from collections import Counter

import numpy as np
import pytest
from graphs import check, nnplay, refused

from harness import rand

# Each with its number of inputs.
OPERATORS = {
    "Add": (2, np.add),
    "Max": (2, np.maximum),
    "Concat": (2, lambda x, y: np.concatenate([x, y])),
    "Abs": (1, np.abs),
    "Transpose": (1, np.transpose),
    "Cast": (1, lambda x: x.astype(np.int32)),
}
ATTRIBUTES = {"Concat": {"axis": 0}, "Cast": {"to": np.int32}}


def evaluate(feeds, nodes, control):
    """Every value by its node's name, or None for a cycle or a mismatch."""
    before = {
        name: [*inputs, *(x for x, y in control if y == name)]
        for name, (_, inputs) in nodes.items()
    }
    values = dict(feeds)
    try:
        for name in graphlib.TopologicalSorter(before).static_order():
            if name in nodes:
                op, inputs = nodes[name]
                if len({values[each].dtype for each in inputs}) > 1:
                    return None
                values[name] = OPERATORS[op][1](*(values[each] for each in inputs))
    except ValueError:
        return None
    return values


def random_edit(rng, graph, values, nodes, control, new):
    """A kind of edit, how it is done, and the nodes and control edges after it; None if invalid."""
    kind = rng.choice(["add", "add", "update", "update", "control", "remove"]) if nodes else "add"
    if kind == "add":
        op = rng.choice(list(OPERATORS))
        inputs = rng.choices(list(values), k=OPERATORS[op][0])
        keywords = {"name": new, "opset": rng.choice([12, 13, 21]), **ATTRIBUTES.get(op, {})}
        return (
            kind,
            lambda: graph.add_node(op, *inputs, **keywords),
            {**nodes, new: (op, inputs)},
            control,
        )
    name, other = rng.choice(list(nodes)), rng.choice(list(nodes))
    if kind == "update":
        op, inputs = nodes[name]
        at, value = rng.randrange(len(inputs)), rng.choice(list(values))
        after = {**nodes, name: (op, [*inputs[:at], value, *inputs[at + 1 :]])}
        return kind, lambda: graph.update_edge(value, name, at), after, control
    if kind == "control":
        if (other, name) in control:
            return (
                kind,
                lambda: graph.remove_control_edge(other, name),
                nodes,
                control - {(other, name)},
            )
        return kind, lambda: graph.add_control_edge(other, name), nodes, control | {(other, name)}
    in_use = any(name in inputs for _, inputs in nodes.values())
    after = None if in_use else {key: each for key, each in nodes.items() if key != name}
    return (
        kind,
        lambda: graph.remove_node(name),
        after,
        {edge for edge in control if name not in edge},
    )


@pytest.mark.parametrize("seed", range(12))
def test_random_edits(seed):
    rng, graph = random.Random(seed), nnplay.Graph()
    feeds = {
        "a": 9 * rand(2, 3),
        "b": 9 * rand(3),
        "c": 9 * rand(3, 3),
        "d": rand(2, 3, dtype=np.int32),
    }
    for name, array in feeds.items():
        graph.add_input(name, array.dtype, array.shape)
    nodes, control, values, outcomes = {}, set(), feeds, Counter()
    for step in range(80):
        kind, edit, *after = random_edit(rng, graph, values, nodes, control, f"n{step}")
        result = None if after[0] is None else evaluate(feeds, *after)
        outcomes[kind, result is None] += 1
        if result is None:
            with refused(graph, "."):
                edit()
            continue
        edit()
        (nodes, control), values = after, result
        position = {each: at for at, each in enumerate([graph.source, *graph.nodes])}
        assert {
            each.name: (each.op, [x.name for x in each.inputs]) for each in graph.nodes
        } == nodes
        assert {(x.name, y.name) for y in graph.nodes for x in y.control_inputs} == control
        for each in graph.nodes:
            leaders = [*(x.node for x in each.inputs), *each.control_inputs]
            assert all(position[leader] < position[each] for leader in leaders)
            array = values[each.name]
            assert (each.output.dtype, each.output.shape) == (array.dtype, array.shape)

    assert outcomes["update", True] and outcomes["update", False]
    for name in nodes:
        graph.add_output(name)
    check(pickle.loads(pickle.dumps(graph)), feeds, {name: values[name] for name in nodes})
