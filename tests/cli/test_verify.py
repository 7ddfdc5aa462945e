"""nnplay verify: it passes what is right, and finds where what is wrong begins."""

import json

import numpy as np
import pytest
from invoking import failure, invoke, report, save_npy, small_cnn, succeed

from harness import build, convert, node, parse, rand, reference, save


def diverging(*words):
    done = invoke(1, ("verify", *words, "--json"))
    found = json.loads(done.stdout)
    assert found["passed"] is False
    return found, done.stderr


def offset_model(tail="Softmax", rows=2, layers=0):
    """Standardises tiny sums about their bias, which loses everything unless all is folded."""
    nodes = [node("Softmax", f"t{i}", f"t{i + 1}") for i in range(layers)]
    nodes += [
        node("MatMul", f"t{layers} w", "product"),
        node("Add", "product offset", "far"),
        node("Sub", "far offset", "centred"),
        node("Mul", "centred scale", "back", name="restore"),
        node("Softmax", "back", "scores"),
        node(tail, "scores", "y"),
    ]
    constants = {"offset": np.full(4, 100, np.float32), "scale": np.full(4, 1e9, np.float32)}
    return save(build(nodes, {"t0": [rows, 8]}, "y", w=rand(8, 4) * 3e-9, **constants))


def test_a_sound_model_passes_on_seeded_inputs():
    model = save(small_cnn())
    found = report("verify", model)
    assert found["passed"] is True and found["first_divergence"] is None
    assert [output["tensor"] for output in found["outputs"]] == ["y"]
    # The convolution's own result is fused away, and stays so.
    assert found["tensors_compared"] == 3
    assert "[1, 3, 224, 224]" in succeed("verify", model).stderr


def test_it_names_the_first_tensor_that_a_rewrite_changed():
    found, message = diverging(offset_model())
    first = found["first_divergence"]
    assert (first["tensor"], first["node"], first["op"]) == ("back", "restore", "Mul")
    assert first["difference"] > 0.5 and found["outputs"][0]["diverges"]
    assert '"back" from node "restore" (Mul)' in message
    assert report("verify", offset_model(), "--optimize", "none")["passed"]


def test_a_model_larger_than_the_memory_is_gone_through_in_rounds():
    model = offset_model(rows=8192, layers=5)  # 256 KiB a tensor, in each of two programs
    found, _ = diverging(model, "--memory", 1)
    assert found["first_divergence"]["tensor"] == "back" and found["tensors_compared"] == 6


def test_a_divergence_that_reaches_no_output_is_reported_and_passes():
    found = report("verify", offset_model(tail="Sign"))
    assert found["passed"] and found["first_divergence"]["tensor"] == "back"


def test_a_given_file_is_what_is_checked():
    model, other = small_cnn(), small_cnn()
    found = report("verify", save(model), convert(model).path, "--dim", "n=2", "h=5", "w=6")
    assert found["passed"] and found["outputs"][0]["shape"] == [2, 8]
    found, message = diverging(save(model), convert(other).path)
    assert found["first_divergence"]["tensor"] == "y" and "other weights" in message


def test_a_file_with_another_interface_needs_its_flags():
    model = small_cnn()
    files = save(model), convert(model, "--image", "x").path
    assert "converted with" in failure("verify", *files)
    assert report("verify", *files, "--image", "x")["passed"]


def test_expected_tensors_may_be_outputs_or_inside(tmp_path):
    model, x = small_cnn(), rand(2, 3, 5, 4)
    words = [save(model), "--input", save_npy(tmp_path / "x.npy", x), "--expect"]
    model.graph.output.add().name = "c"
    right = reference(model, {"x": x})

    def expect(**arrays):
        return [f"{name}={save_npy(tmp_path / f'{name}.npy', arrays[name])}" for name in arrays]

    assert report("verify", *words, *expect(**right))["passed"]
    assert report("verify", *words, tmp_path / "y.npy")["expected"][0]["tensor"] == "y"

    wrong = expect(y=right["y"] * 1.25, c=right["c"] * 2)
    found, _ = diverging(*words, *wrong)
    assert [each["error"] for each in found["expected"]] == pytest.approx([0.5, 0.2], rel=1e-3)
    assert found["first_divergence"]["node"] == "stem"
    assert report("verify", *words, *wrong, "--tolerance", 0.6)["passed"]

    assert "expected [8]" in diverging(*words, *expect(y=right["y"][0]))[1]
    assert '"z"' in failure("verify", *words, *expect(z=x))


@pytest.mark.parametrize(
    ("given", "expected", "status"),
    [
        (np.float32([1, np.nan, np.inf]), np.float32([1.0001, np.nan, np.inf]), 0),
        (np.float32([1, np.nan]), np.float32([1, 2]), 1),
        (np.float32([1, 2]), np.float32([1, np.inf]), 1),
        (np.float16([1, 2]), np.float64([1, 2]), 0),
        (np.float16([1, 2]), np.float16([1, 2.1]), 1),
        (np.int64([2**60]), np.int64([2**60 + 1]), 1),
        (np.int64([7]), np.int32([7]), 0),
        (np.bool_([1, 0]), np.bool_([1, 1]), 1),
    ],
)
def test_what_counts_as_a_divergence(tmp_path, given, expected, status):
    model = save(build([node("Identity", "x", "y")], {"x": given}, "y"))
    x, y = save_npy(tmp_path / "x.npy", given), save_npy(tmp_path / "y.npy", expected)
    invoke(status, ("verify", model, "--input", x, "--expect", y))


def test_a_tolerance_must_be_a_number():
    assert "--tolerance" in failure("verify", "m.onnx", "--tolerance", "nan", status=2)


def test_a_bare_expected_file_may_have_an_equals_sign_in_its_path(tmp_path):
    model, x, folder = small_cnn(), rand(1, 3, 8, 8), tmp_path / "lr=0.1"
    folder.mkdir()
    y = save_npy(folder / "y.npy", reference(model, {"x": x})["y"])
    found = report("verify", save(model), "--input", save_npy(folder / "x.npy", x), "--expect", y)
    assert found["passed"] and [each["tensor"] for each in found["expected"]] == ["y"]


def verified_text(tmp_path, body, x, *words, status=0, **constants):
    """The JSON and the finished process of verifying a graph from x to y."""
    model = save(parse(f"g (float[{len(x)}] x) => (y) {{ {body} }}", **constants))
    words = ("verify", model, "--input", save_npy(tmp_path / "x.npy", np.float32(x)), *words)
    return json.loads(invoke(status, (*words, "--json")).stdout), invoke(status, words)


def origins(found):
    return [found[key] and found[key]["tensor"] for key in ("first_nan", "first_infinity")]


def test_it_names_the_node_that_made_the_first_nan(tmp_path):
    body = "r = Relu(x)  [divide] q = Div(r, r)  a = Atan(q)  y = Add(a, x)"
    found, done = verified_text(tmp_path, body, [1, -1])
    assert found["first_nan"] == {"tensor": "q", "node": "divide", "op": "Div"}
    assert 'First NaN: "q" from node "divide" (Div)' in done.stdout
    assert origins(verified_text(tmp_path, body, [1, 2])[0]) == [None, None]


def test_a_nan_outweighs_a_small_difference_before_it(tmp_path):
    body = "t = Tanh(x)  r = Relu(t)  [divide] q = Div(r, r)  y = Neg(q)"
    t = save_npy(tmp_path / "t.npy", np.tanh(np.float32([1, -1])) * 1.01)
    y = save_npy(tmp_path / "y.npy", np.float32([-1, 0]))
    found, done = verified_text(tmp_path, body, [1, -1], "--expect", f"t={t}", f"y={y}", status=1)
    assert found["first_divergence"]["tensor"] == "t"
    assert 'the first NaN is in "q" from node "divide"' in done.stderr and '"t"' not in done.stderr


@pytest.mark.parametrize(
    ("body", "x", "expected"),
    [
        ("l = Log(x)  y = Neg(l)", [1, 0], [None, "l"]),
        ("l = Log(x)  m = Mul(l, x)  y = Neg(m)", [1, 0], ["m", "l"]),
        ("l = Log(x)  y = Neg(l)", [1, np.nan], ["x", None]),
        # What the model discards is not to blame.
        ("l = Log(x)  e = Exp(l)  y = Div(e, e)", [1, 0], ["y", None]),
        ("q = Div(x, x)  n = IsNaN(q)  w = Where(n, x, q)  y = Div(w, w)", [1, 0], ["y", None]),
        ("q = Div(x, x)  n = IsNaN(q)  y = Where(n, x, q)", [1, 0], [None, None]),
    ],
)
def test_a_nan_or_an_infinity_is_followed_back_from_the_outputs(tmp_path, body, x, expected):
    assert origins(verified_text(tmp_path, body, x)[0]) == expected


def test_a_nan_is_found_in_a_later_round(tmp_path):
    body = " ".join(f"t{i + 1} = Softmax(t{i})" for i in range(5))
    body = f"t0 = Relu(x) {body} n = Neg(t5)  s = Sqrt(n)  y = Abs(s)"
    found, _ = verified_text(tmp_path, body, np.ones(65536), "--memory", 1)
    assert origins(found) == ["s", None]


def test_a_nan_of_the_optimised_program_alone_is_found_inside_a_fused_step(tmp_path):
    """The root's operand is a rounding error: of the optimised product, or else exactly zero."""
    x, w = rand(64), rand(64, 64)
    body = (
        """p = MatMul(x, w)  d = Sub(p, plain)  a = Abs(d)  n = Neg(a)  s = Sqrt(n)  y = Tanh(s)"""
    )
    product = parse("g (float[64] x) => (p) { p = MatMul(x, w) }", w=w)
    plain = convert(product, "--optimize", "none").run({"x": x}, isa="portable")["p"]
    if np.array_equal(convert(product).run({"x": x})["p"], plain):
        pytest.skip("this CPU's kernels round as the portable ones do")
    found, done = verified_text(tmp_path, body, x, status=1, w=w, plain=plain)
    assert origins(found) == ["s", None] and "(Sqrt)" in done.stderr


@pytest.mark.parametrize(
    ("flags", "tolerance"),
    [
        ("--weights f32", 0.001),
        ("--weights f16", 0.01),
        ("--weights bf16", 0.05),
        ("--weights int8", 0.15),
        ("--weights int4", 0.5),
        ("--quantize dynamic --weights f16", 0.15),
        ("--quantize dynamic --weights int4", 0.5),
    ],
)
def test_a_file_is_held_to_the_tolerance_of_its_coarsest_type(flags, tolerance):
    model = save(parse("g (float[8,64] x) => (y) { y = MatMul(x, w) }", w=rand(64, 64)))
    program = convert(model, *flags.split()).path
    assert report("verify", model, program)["tolerance"] == tolerance
