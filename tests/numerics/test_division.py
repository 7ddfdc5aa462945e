"""An integer that is divided by zero fails the run, as in ONNX Runtime."""

import numpy as np
import pytest

from codegen import generated
from harness import NnplayError, build, check, convert, kernel_sets, node, parse, refusal
from numerics.engines import generated_c, oldest_player

DIVISIONS = [("Div", {}), ("Mod", {}), ("Mod", {"fmod": 1})]


@pytest.mark.parametrize(("op", "attributes"), DIVISIONS)
@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint32, np.int64, np.uint64])
def test_a_zero_anywhere_fails_the_run_and_names_the_node(op, attributes, dtype):
    ports = dict.fromkeys("xd", (dtype, ["n"]))
    converted = convert(build([node(op, "x d", "y", name="share", **attributes)], ports, "y"))
    for isa in kernel_sets():
        for size, threads in ((3, 1), (200001, 2)):
            feeds = {"x": np.full(size, 7, dtype), "d": np.full(size, 2, dtype)}
            assert (converted.run(feeds, threads, isa)["y"] == (3 if op == "Div" else 1)).all()
            feeds["d"][-1] = 0
            with pytest.raises(NnplayError, match=r'"share".*divided by zero'):
                converted.run(feeds, threads, isa)


def test_a_computed_divisor_of_bytes_fails_only_if_it_is_zero():
    nodes = [node("Add", "x one", "d"), node("Div", "x d", "y")]
    x = np.full(4096, 9, np.uint8)
    converted = check(build(nodes, {"x": x}, "y", one=np.uint8(1)), {"x": x})
    x[77] = 255
    with pytest.raises(NnplayError, match="divided by zero"):
        converted.run({"x": x})


def test_a_constant_divisor_is_checked_only_if_it_has_a_zero():
    x = np.array([[4, 5, 6]])
    sound, faulty = (
        convert(build([node("Div", "x d", "y")], {"x": x}, "y", d=d))
        for d in ([1, 2, 256], [1, 0, 2])
    )
    assert oldest_player(sound) == (1, 0, 0)
    with pytest.raises(NnplayError, match="divided by zero"):
        faulty.run({"x": x})


def test_constants_that_divide_by_zero_are_refused():
    nodes = [node("Mod", "a b", "c", name="share"), node("Add", "x c", "y")]
    message = refusal(build(nodes, {"x": np.array([1])}, "y", a=[5], b=[0]))
    assert "share" in message and "divided by zero" in message


def test_a_size_of_zero_is_no_divisor():
    converted = convert(
        parse("g (float[n] x) => (int64[1] y) { n = Shape(x)  y = Div(total, n) }", total=[12])
    )
    assert converted.run({"x": np.zeros(5, np.float32)})["y"] == 2
    with pytest.raises(NnplayError, match="divided by zero"):
        converted.run({"x": np.zeros(0, np.float32)})


def test_generated_c_returns_its_code(tmp_path):
    feeds = {"x": np.array([7, 8], np.int32), "d": np.array([2, 3], np.int32)}
    network = generated_c(build([node("Div", "x d", "y")], feeds, "y"), feeds, tmp_path)
    assert network.run(feeds)["y"].tolist() == [3, 2]
    assert "#define NET_ERROR_DIVISION 5" in network.header
    feeds["d"][1] = 0
    with pytest.raises(generated.RunFailed, match="5"):
        network.run(feeds)
