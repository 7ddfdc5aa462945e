"""Small files that ask for too much are refused quickly, by the limit's name."""

import resource

import numpy as np
import pytest
from onnx import TensorProto, helper

from harness import build, convert, node, parse, rand, refusal, run_tool, save

HUGE = [1 << 20, 1 << 11]


def capped(*words):
    """The message of a command that must fail within 1 GB and one second of CPU time."""

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))
        resource.setrlimit(resource.RLIMIT_CPU, (1, 1))

    done = run_tool("nnplay", *words, preexec_fn=cap)
    assert done.returncode == 1, done.stderr
    return done.stderr


def added_to_x(nodes, **constants):
    """A model that needs all of the tensor t."""
    tail = [node("Cast", "t", "f", to=1), node("Add", "x f", "y")]
    return build([*nodes, *tail], {"x": [1]}, {"y": None}, one=[1.0], **constants)


def sparse(shape):
    model = added_to_x([])
    values = helper.make_tensor("t", TensorProto.FLOAT, [1], [1])
    indices = helper.make_tensor("i", TensorProto.INT64, [1], [0])
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, shape))
    return model


def without_data(shape):
    model = added_to_x([])
    model.graph.initializer.add(name="t", data_type=TensorProto.FLOAT, dims=shape)
    return model


def doubled(times):
    names = ["one", *(f"t{i}" for i in range(1, times)), "t"]
    pairs = zip(names, names[1:], strict=False)
    return added_to_x([node("Concat", [a, a], [b], axis=0) for a, b in pairs])


HUGE_TENSORS = {
    "ConstantOfShape": (added_to_x([node("ConstantOfShape", "s", "t")], s=HUGE), "--max-constant"),
    "Expand": (added_to_x([node("Expand", "one s", "t")], s=HUGE), "--max-constant"),
    "Tile": (added_to_x([node("Tile", "one n", "t")], n=[1 << 33]), "--max-"),
    "Range": (added_to_x([node("Range", "a b c", "t")], a=0, b=1 << 33, c=1), "--max-"),
    "Pad": (added_to_x([node("Pad", "one p", "t")], p=[0, 1 << 33]), "--max-"),
    "OneHot": (added_to_x([node("OneHot", "i n v", "t")], i=[0], n=1 << 33, v=[0, 1]), "--max-"),
    "Resize": (
        added_to_x([node("Resize", ["v", "", "k"], "t")], v=rand(1, 1), k=[1e5, 1e5]),
        "--max-",
    ),
    "HannWindow": (added_to_x([node("HannWindow", "n", "t")], n=1 << 33), "--max-"),
    "Concat": (doubled(40), "--max-"),
    "of an input": (added_to_x([node("Expand", "x s", "t")], s=[1 << 40]), "--max-arena-bytes"),
    "overflow": (added_to_x([node("Expand", "x s", "t")], s=[1 << 40] * 2), "2^60 elements"),
    "rank": (
        build([node("ConstantOfShape", "s", "y")], {"s": ("int64", [1 << 20])}, {"y": None}),
        "list of 1048576 sizes",
    ),
    "sparse": (sparse(HUGE), "--max-constant-bytes"),
    "no data": (without_data(HUGE), "0 bytes of data"),
}


@pytest.mark.parametrize("how", HUGE_TENSORS)
def test_a_huge_tensor_is_refused_within_a_second_and_a_gigabyte(how, tmp_path):
    model, message = HUGE_TENSORS[how]
    assert message in capped("convert", save(model), "-o", tmp_path / "m.nnp")
    assert list(tmp_path.iterdir()) == []


def chain(length):
    nodes = [node("Softmax", [f"t{i}"], [f"t{i + 1}"]) for i in range(length)]
    return build(nodes, {"t0": [1024]}, [f"t{length}"])


def two_outputs():
    return build([node("Relu", "x", "y"), node("Neg", "x", "z")], {"x": [1024]}, "y z")


@pytest.mark.parametrize(
    "model, flag, low, high",
    [
        (chain(50), "--max-nodes", "49", "1000"),
        (sparse([1024]), "--max-constant-bytes", "4095", "4K"),
        (added_to_x([node("Expand", "one s", "t")], s=[1024]), "--max-constant-bytes", "1K", "8K"),
        (two_outputs(), "--max-arena-bytes", "8191", "8K"),
    ],
    ids=["nodes", "sparse", "constant", "arena"],
)
def test_the_option_that_a_refusal_names_lifts_it(model, flag, low, high):
    assert f"raise it with {flag}" in refusal(model, flag, low)
    assert convert(model, flag, high).kinds


def test_layers_whose_product_is_too_much_to_fold_stay_apart():
    nodes = [node("MatMul", "x v", "t"), node("MatMul", "t w", "y")]
    model = build(nodes, {"x": [1, 1700]}, {"y": None}, v=rand(1700, 1700), w=rand(1700, 1700))
    converted = convert(model)
    assert converted.kinds == ["matmul", "matmul"]
    assert converted.summary["arena_bytes"] < 1 << 20


def test_a_vast_broadcast_inside_an_operator_is_not_folded():
    # The mean's divisor is a sum of ones, as many as the labels.
    inputs = {"x": [1 << 32, 2], "labels": ("int64", [1 << 32])}
    model = build([node("SoftmaxCrossEntropyLoss", "x labels", "y")], inputs, "y")
    flags = ("-o", save(model).with_suffix(".nnp"), "--max-arena-bytes", "1M")
    assert "--max-arena-bytes" in capped("convert", save(model), *flags)


def test_the_rank_is_limited():
    def model(rank):
        return build([node("Relu", "x", "y")], {"x": [1] * rank}, "y")

    assert convert(model(12)).run({"x": rand(*[1] * 12)})["y"].ndim == 12
    assert "12" in refusal(model(13))


def calling(callees):
    """A model that calls f0. Each function calls those with the listed numbers, in turn."""
    text = '<ir_version: 10, opset_import: ["": 21, "d": 1]> g (float[1] x) => (float[1] y)'
    text += " { y = d.f0(x) }"
    for i, numbers in enumerate(callees):
        body = " ".join(f"t{k + 1} = d.f{number}(t{k})" for k, number in enumerate(numbers))
        text += f' <domain: "d", opset_import: ["": 21, "d": 1]> f{i} (t0) => (y)'
        text += f" {{ {body} y = Neg(t{len(numbers)}) }}"
    return parse(text)


@pytest.mark.parametrize(
    "callees, message",
    [
        ([[0]], "calls itself"),
        ([[1], [2], [1]], "calls itself"),
        ([*([i + 1] for i in range(64)), []], "limit of 64"),
        ([*([i + 1] * 2 for i in range(40)), []], "--max-nodes"),
    ],
    ids=["recursive", "mutual", "deep", "doubling"],
)
def test_functions_cannot_multiply_without_end(callees, message, tmp_path):
    assert message in capped("convert", save(calling(callees)), "-o", tmp_path / "m.nnp")


def test_functions_may_nest_up_to_the_limit():
    converted = convert(calling([*([i + 1] for i in range(63)), []]))
    assert converted.run({"x": np.float32([3])})["y"] == 3


def field(number, payload):
    size, length = len(payload), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + payload


def test_subgraphs_cannot_overflow_the_stack(tmp_path):
    graph = b""
    for _ in range(5000):
        graph = field(1, field(5, field(6, graph)))
    (tmp_path / "m.onnx").write_bytes(b"\x08\x0a" + field(7, graph))
    assert "limit of 64" in capped("convert", tmp_path / "m.onnx", "-o", tmp_path / "m.nnp")


def looping(condition):
    return parse(
        f"""g (float[1] x) => (float[1] y) {{
            y = Loop("", yes, x) <body = b (int64 i, bool c, float[1] a) => (bool d, float[1] b) {{
                b = Abs(a)  d = {condition}
            }}>
        }}""",
        yes=True,
        low=[-1.0],
    )


def test_a_loop_that_plainly_never_ends_is_refused():
    assert "never ends" in refusal(looping("Identity(yes)"))


def test_a_loop_that_does_not_end_on_its_data_is_stopped(tmp_path):
    model = save(looping("Greater(b, low)"))
    assert "--max-run-seconds" in capped("verify", model, "--max-run-seconds", 0.05, "--threads", 1)
