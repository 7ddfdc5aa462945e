"""What --backend and --place put on oneDNN. A file's placement is the same with no plug-in."""

import json

import numpy as np
import pytest

from harness import build, check, convert, node, parse, rand, refusal, run_tool, save

LAYERS = ("conv", "chain", "matmul", "pool", "attention")


def layers(converted):
    return [f"{step.kind}:{step.backend}" for step in converted.model.steps if step.kind in LAYERS]


def places(*names, backend="onednn"):
    return [word for name in names for word in ("--place", f"{name}={backend}")]


def network():
    nodes = [
        node("Conv", "x w", "a", name="/stem/Conv", pads=[1, 1, 1, 1]),
        node("Relu", "a", "b", name="/stem/Relu"),
        node("MaxPool", "b", "c", name="pool=1", kernel_shape=[2, 2], strides=[2, 2]),
        node("Flatten", "c", "d"),
        node("Gemm", "d v", "y"),
    ]
    return build(nodes, {"x": [1, 32, 12, 12]}, "y", w=rand(32, 32, 3, 3), v=rand(32 * 36, 5))


@pytest.mark.parametrize(
    ("flags", "backends"),
    [
        ([], "native native native"),
        (["--backend", "native"], "native native native"),
        (["--backend", "onednn"], "onednn onednn onednn"),
        (["--backend", "onednn", "--optimize", "size"], "onednn onednn onednn"),
        (places("/stem/Conv"), "onednn native native"),
        (places("pool=1", "y"), "native onednn onednn"),
        (["--backend", "onednn", *places("y", backend="native")], "onednn onednn native"),
        (["--backend", "onednn", *places("pool=1", backend="auto")], "onednn native onednn"),
    ],
)
def test_the_flags_place_the_layers_and_nothing_else(flags, backends):
    converted = check(network(), flags=flags)
    steps = json.loads(run_tool("nnplay", "inspect", converted.path, "--json").stdout)["steps"]
    assert [step["backend"] for step in steps if step["kind"] in LAYERS] == backends.split()
    assert {step["backend"] for step in steps if step["kind"] not in LAYERS} <= {"native"}
    assert converted.summary["notices"] == []


def test_a_placed_convolution_keeps_its_weights_as_they_are():
    model = network()
    assert convert(model).path.stat().st_size > 2 * model.ByteSize()
    assert convert(model, *places("/stem/Conv")).path.stat().st_size < 1.3 * model.ByteSize()


@pytest.mark.parametrize(
    ("x", "weights", "flags", "backend"),
    [
        ([1, 1, 32, 64, 64], [16, 1, 3, 3, 3], [], "onednn"),
        ([1, 1, "d", "h", "w"], [16, 1, 3, 3, 3], [], "onednn"),
        ([1, 1, 32, 64, 64], [16, 1, 3, 3, 3], ["--backend", "native"], "native"),
        ([1, 1, 32, 64, 64], [16, 1, 3, 3, 3], ["--optimize", "size"], "native"),
        ([1, 1, 8, 16, 16], [16, 1, 3, 3, 3], [], "native"),
        ([1, 16, 32, 64, 64], [16, 16, 3, 3, 3], [], "native"),
        ([1, 1, 1024, 1024], [16, 1, 3, 3], [], "native"),
    ],
)
def test_auto_places_only_a_large_first_layer_on_a_volume(x, weights, flags, backend):
    model = build([node("Conv", "x w", "y")], {"x": x}, "y", w=rand(*weights))
    assert layers(convert(model, *flags)) == [f"conv:{backend}"]


def test_verify_takes_the_flags():
    done = run_tool("nnplay", "verify", save(network()), "--backend", "onednn", *places("y"))
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "flags", [["--backend", "cuda"], ["--place", "y"], places("y", backend="cuda")]
)
def test_a_misspelt_flag_is_a_usage_error(flags, tmp_path):
    done = run_tool("nnplay", "convert", save(network()), "-o", tmp_path / "m.nnp", *flags)
    assert done.returncode == 2
    assert flags[0] in done.stderr


def test_an_unknown_node_is_refused_with_the_nearest_names():
    message = refusal(network(), *places("stem/conv"))
    assert '"stem/conv"' in message
    assert 'the nearest names are: "/stem/Conv"' in message


@pytest.mark.parametrize(
    ("inputs", "body", "reason"),
    [
        ("float[2,2] x", "y = Relu(x)", "no step of kind conv"),
        ("double[2,2] x", "y = MatMul(x, x)", "not in float32"),
        ("float[1,1,4,4] x, float[2,1,3,3] w", "y = Conv(x, w)", "not constants"),
        ("float[1,1,4] x", "y = LpPool<kernel_shape=[2]>(x)", "maximum or average"),
    ],
)
def test_a_node_that_onednn_cannot_run_is_noticed_by_name(inputs, body, reason):
    model = parse(f"g ({inputs}) => (y) {{ {body} }}")
    converted = check(model, flags=places("y"))
    assert {step.backend for step in converted.model.steps} == {"native"}
    (notice,) = converted.summary["notices"]
    assert 'node "y"' in notice and reason in notice
    assert convert(model, "--backend", "onednn").summary["notices"] == []


IMAGE, ROWS = "float[1,8,12,12] x", "float[6,8] x"
CONSTANTS = {
    "point": (8, 8, 1, 1), "other": (8, 8, 1, 1), "wide": (8, 8, 3, 3), "depth": (8, 1, 3, 3),
    "half": (4, 4, 3, 3), "rest": (4, 4, 3, 3), "twice": (16, 1, 3, 3), "bias": (8, 1, 1),
    "m": (8, 8), "k": (8, 8), "pads": [0, 0, 1, 1, 0, 0, 1, 1], "zero": [0], "two": [2],
    "five": [1, 2, 4, 12, 12], "four": [1, 8, 12, 12],
}  # fmt: skip

# By name: the input, the graph, the nodes to place, and the layers that it comes to.
THROUGH_PASSES = {
    "epilogue": (
        IMAGE,
        "p = Pad(x, pads)  a = Conv(p, wide)  b = Mul(a, bias)  c = Add(b, x)  y = Relu(c)",
        "a",
        "conv:onednn",
    ),
    "block": (
        IMAGE,
        "a = Conv(x, point)  b = Relu(a)  y = Conv<group=8>(b, depth)",
        "y",
        "conv:native conv:onednn",
    ),
    "collapse_unlike": (
        ROWS,
        "a = MatMul(x, m)  y = MatMul(a, k)",
        "a",
        "matmul:onednn matmul:native",
    ),
    "collapse_alike": (ROWS, "a = MatMul(x, m)  y = MatMul(a, k)", "a y", "matmul:onednn"),
    "siblings_unlike": (
        ROWS,
        "a = MatMul(x, m)  b = MatMul(x, k)  y = Mul(a, b)",
        "b",
        "matmul:native matmul:onednn",
    ),
    "siblings_alike": (
        ROWS,
        "a = MatMul(x, m)  b = MatMul(x, k)  y = Mul(a, b)",
        "a b",
        "matmul:onednn",
    ),
    "duplicates": (
        ROWS,
        "a = MatMul(x, m)  b = MatMul(x, m)  y = Mul(a, b)",
        "b",
        "matmul:native matmul:onednn",
    ),
    "branches_unlike": (
        IMAGE,
        "p, q = Split<axis=1, num_outputs=2>(x)  a = Conv(p, half)  b = Conv(q, rest)"
        "  y = Concat<axis=1>(a, b)",
        "b",
        "conv:native conv:onednn",
    ),
    "attention": (
        ROWS,
        "t = Transpose(x)  a = MatMul(x, t)  b = Softmax(a)  y = MatMul(b, x)",
        "a",
        "matmul:onednn matmul:native",
    ),
    "narrowed": (
        ROWS,
        "a = MatMul(x, m)  b = Relu(a)  c = MatMul(b, k)  y = Slice(c, zero, two, zero)",
        "a",
        "matmul:onednn matmul:native",
    ),
    "gated": (
        IMAGE,
        "g = GlobalMaxPool(x)  a = Mul(x, g)  y = Conv(a, point)",
        "y",
        "conv:onednn",
    ),
    "shuffled": (
        IMAGE,
        "a = Conv(x, point)  r = Reshape(a, five)  t = Transpose<perm=[0,2,1,3,4]>(r)"
        "  s = Reshape(t, four)  y = Conv(s, other)",
        "y",
        "conv:native conv:onednn",
    ),
    "multiplier": (IMAGE, "y = Conv<group=8>(x, twice)", "y", "conv:onednn"),
    "transposed": (IMAGE, "y = ConvTranspose<strides=[2,2]>(x, wide)", "y", "conv:onednn " * 4),
}


@pytest.mark.parametrize(
    ("inputs", "body", "names", "expected"), THROUGH_PASSES.values(), ids=THROUGH_PASSES
)
def test_a_placement_survives_the_passes(inputs, body, names, expected):
    constants = {n: rand(*v) if isinstance(v, tuple) else v for n, v in CONSTANTS.items()}
    model = parse(f"g ({inputs}) => (y) {{ {body} }}", **constants)
    assert layers(check(model, flags=places(*names.split()))) == expected.split()


NESTED = """
<ir_version: 10, opset_import: ["" : 21, "local" : 1]>
g (float[2,4] x, bool c) => (float[2,4] y) {
  first = local.Dense(x, w)
  second = local.Dense(first, w)
  y = If(c) <then_branch = t () => (float[2,4] yes) { yes = MatMul(second, w) },
             else_branch = e () => (float[2,4] no) { no = Gemm<transB=1>(second, w) }>
}
<domain: "local", opset_import: ["" : 21]>
Dense (a, b) => (r) { inner = MatMul(a, b)  r = Tanh(inner) }
"""


@pytest.mark.parametrize(
    ("flags", "placed"),
    [
        (places("inner"), {0, 1}),
        (places("second"), {1}),
        (places("y"), {2, 3}),
        (places("no"), {3}),
        (places("y") + places("no", backend="native"), {2}),
    ],
)
def test_nodes_in_functions_and_branches_can_be_placed(flags, placed):
    feeds = [{"x": rand(2, 4), "c": np.array(c)} for c in (True, False)]
    converted = check(parse(NESTED, w=rand(4, 4)), *feeds, flags=flags)
    assert {i for i, layer in enumerate(layers(converted)) if layer == "matmul:onednn"} == placed
    assert converted.summary["notices"] == []
