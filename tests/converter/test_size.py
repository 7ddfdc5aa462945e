"""--optimize size: a file is no larger than its model, and gives the same answers."""

import ml_dtypes
import numpy as np
import pytest

from harness import build, check, convert, node, parse, rand, save, shared_data

SIZE = ("--optimize", "size")


def overhead(model):
    return convert(model, *SIZE).summary["file_bytes"] - 1.05 * save(model).stat().st_size


def test_every_shared_model_fits():
    excess = {
        path.parent.name: overhead(path) for path in shared_data().glob("models/*/model.onnx")
    }
    assert excess and max(excess.values()) <= 65536, excess


def test_a_tied_embedding_is_stored_once():
    model = parse(
        """g (int64[n,t] ids) => (float[n,t,500] y) {
          e = Gather(table, ids)  h = Tanh(e)  w = Transpose(table)  y = MatMul(h, w) }""",
        table=rand(500, 40),
    )
    check(model, *({"ids": rand(*shape, dtype="i8")} for shape in [(1, 1), (2, 9)]), flags=SIZE)
    assert overhead(model) < 0


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_weights_stay_narrow_and_exact(dtype):
    bits = np.arange(65536, dtype=np.uint16).view(dtype)
    table = bits[np.isfinite(bits.astype(np.float32))].reshape(-1, 256)
    nodes = [node("Gather", "table ids", "rows"), node("Cast", "rows", "y", to=1)]
    model, ids = build(nodes, {"ids": ("i8", ["n"])}, "y", table=table), np.arange(len(table))
    y = convert(model, *SIZE).run({"ids": ids})["y"]
    assert y.tobytes() == table.astype(np.float32).tobytes() and overhead(model) < 0


@pytest.mark.parametrize(
    ("values", "bytes_each"), [((-200, 56), 1), ((-200, 57), 2), ((0, 1e6), 4)]
)
def test_whole_numbers_take_as_few_bytes_as_hold_them(values, bytes_each):
    w = rand(64, 160, dtype="i8", low=values[0], high=int(values[1])).astype(np.float32)
    model = parse("g (float[n,64] x) => (float[n,160] y) { y = MatMul(x, w) }", w=w)
    # Bytes have a scale and a zero for each column.
    parameters = 160 * 8 if bytes_each == 1 else 0
    assert check(model, flags=SIZE).summary["weight_bytes"] == w.size * bytes_each + parameters


def test_depthwise_integer_weights_take_a_byte_each():
    w, x = (rand(*shape, dtype="u1", high=255) for shape in [(320, 1, 5, 5), (1, 320, 6, 5)])
    layer = node("ConvInteger", "x w zero zero", "y", group=320)
    model = build([layer], {"x": x}, "y", w=w, zero=np.uint8(77))
    assert check(model, {"x": x}, flags=SIZE).summary["weight_bytes"] < 1.1 * w.size


@pytest.mark.parametrize(("looked_up", "flags"), [("other", SIZE), ("table", ())])
def test_a_table_stays_packed_if_it_is_not_tied_or_speed_matters(looked_up, flags):
    model = parse(
        f"""g (int64[n] ids) => (float[n,500] y) {{
          e = Gather({looked_up}, ids)  w = Transpose(table)  y = MatMul(e, w) }}""",
        table=rand(500, 40),
        other=rand(500, 40),
    )
    assert check(model, flags=flags).kinds == ["gather", "matmul"]
