"""Each flag of `nnplay convert` reaches the converter, and `nnplay inspect` shows the result."""

import numpy as np
import pytest
from invoking import failure, report, save_npy, small_cnn, succeed, sum_of_two

from harness import assert_close, convert, rand, reference, save


def inspect(model, *flags):
    return report("inspect", convert(model, *flags).path)


def test_the_summary_gives_the_interface_and_sizes(tmp_path):
    source, target = save(small_cnn()), tmp_path / "modèle 1.nnp"
    text = succeed("convert", source, "-o", target).stdout
    assert "modèle 1.nnp" in text and "[n, 3, h, w]" in text and "nodes 4" in text
    summary = report("convert", source, "-o", target)
    assert summary["file_bytes"] == target.stat().st_size
    assert summary["steps"] == len(report("inspect", target)["steps"])


def test_options_may_come_before_the_model(tmp_path):
    summary = report("convert", "--dim", "n=2", save(sum_of_two()), "-o", tmp_path / "m.nnp")
    assert summary["inputs"][0]["shape"] == [2, 3]


def test_the_onnx_model_is_never_overwritten():
    source = save(small_cnn())
    before = source.read_bytes()
    assert "itself" in failure("convert", source, "-o", source, status=2)
    assert source.read_bytes() == before


@pytest.mark.parametrize(
    "flags", [("--shape", "x=1x3x32x16..64"), ("--dim", "n=1", "h=32", "--dim", "w=16..64")]
)
def test_axes_are_fixed_or_bounded(flags):
    port = inspect(small_cnn(), *flags)["inputs"][0]
    assert port["shape"] == [1, 3, 32, -1]
    assert (port["min_shape"][3], port["max_shape"][3]) == (16, 64)


def test_a_range_may_have_no_upper_bound():
    port = inspect(small_cnn(), "--shape", "x=1x3x16..x8")["inputs"][0]
    assert (port["min_shape"], port["max_shape"]) == ([1, 3, 16, 8], [1, 3, None, 8])


@pytest.mark.parametrize("value", ["2", "-0.1", "file"])
def test_const_freezes_an_input(value, tmp_path):
    a, b = rand(2, 3), rand(2, 3) if value == "file" else np.float32(value)
    given = save_npy(tmp_path / "b.npy", b) if value == "file" else value
    assert_close(convert(sum_of_two((2, 3)), "--const", f"b={given}").run({"a": a})["y"], a + b)


def test_outputs_cut_the_graph_and_layout_moves_the_channels():
    found = inspect(small_cnn((1, 3, 5, 6)), "--outputs", "r,c", "--layout", "x=nhwc", "r=nhwc")
    assert [(port["name"], port["shape"]) for port in found["inputs"] + found["outputs"]] == [
        ("x", [1, 5, 6, 3]),
        ("r", [1, 5, 6, 8]),
        ("c", [1, 8, 5, 6]),
    ]


def test_image_normalises_in_rgb_order():
    model, pixels = small_cnn(), rand(1, 5, 6, 3, dtype=np.uint8, high=255)
    flags = ("--image", "x", "--mean", "-10,20,30", "--std", "40,50,60", "--model-order", "bgr")
    x = ((pixels - np.float32([-10, 20, 30])) / np.float32([40, 50, 60]))[..., ::-1]
    expected = reference(model, {"x": x.transpose(0, 3, 1, 2).copy()})
    assert_close(convert(model, *flags).run({"x": pixels}), expected)


def test_meta_stores_values_and_files(tmp_path):
    (tmp_path / "words").write_text("a\nb\n")
    found = inspect(small_cnn(), "--meta", "formula=a=b", "--meta", f"words=@{tmp_path / 'words'}")
    assert found["metadata"] == {"formula": "a=b", "words": "a\nb\n"}


def test_strip_leaves_out_the_names_of_nodes():
    assert any("stem" in step["nodes"] for step in inspect(small_cnn())["steps"])
    assert not any(step["nodes"] for step in inspect(small_cnn(), "--strip")["steps"])


def test_optimize_none_fuses_nothing():
    fused, plain = inspect(small_cnn()), inspect(small_cnn(), "--optimize", "none")
    assert len(plain["steps"]) > len(fused["steps"])


def test_inspect_tells_the_same_of_an_onnx_file():
    model = small_cnn()
    found = report("inspect", save(model), "--dim", "h=16", "w=16")
    assert found == inspect(model, "--dim", "h=16", "w=16")
    assert found["arena_bytes"] >= 8 * 16 * 16 * 4 and found["weight_bytes"] >= 8 * 27 * 4
    assert ("conv", "native") in [(step["kind"], step["backend"]) for step in found["steps"]]


def test_inspect_finds_damaged_weights(tmp_path):
    data = bytearray(convert(small_cnn()).path.read_bytes())
    data[-100] ^= 1
    (tmp_path / "damaged.nnp").write_bytes(data)
    assert "weights" in failure("inspect", tmp_path / "damaged.nnp")
