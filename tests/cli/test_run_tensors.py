"""`nnplay run` on tensors as users have them, the files that it writes, and its best classes."""

import gzip
import io
import resource

import ml_dtypes
import numpy as np
import pytest
from invoking import failure, identity, play, report, save_npy, succeed, sum_of_two
from onnx import numpy_helper
from PIL import Image

from harness import assert_close, build, convert, node, rand, save


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
@pytest.mark.parametrize("order", "CF")
def test_npy_in_every_version_and_order(version, dtype, order, tmp_path):
    x = rand(2, 3, 4)
    with open(tmp_path / "x.npy", "wb") as file:
        np.lib.format.write_array(file, x.astype(dtype, order), version)
    y, notices = play(identity(x.shape), tmp_path / "x.npy")
    assert np.array_equal(y, x) and notices == ""


@pytest.mark.parametrize(
    "dtype, shape",
    [
        ("float32", ()),
        ("float32", (0, 3)),
        *((name, (5,)) for name in "float16 float64 bool uint8 int8 int32 int64".split()),
    ],
)
def test_outputs_keep_their_type_and_shape(dtype, shape, tmp_path):
    x = rand(*shape, dtype=dtype)
    y, _ = play(identity(shape, dtype), save_npy(tmp_path / "x.npy", x))
    np.testing.assert_array_equal(y, x, strict=True)


def test_bfloat16_is_read_as_ml_dtypes_saves_it(tmp_path):
    x = rand(5).astype(ml_dtypes.bfloat16)
    y, _ = play(identity((5,)), save_npy(tmp_path / "x.npy", x))
    assert np.array_equal(y, x.astype(np.float32))


def test_an_onnx_tensor_is_read(tmp_path):
    x = rand(2, 3)
    (tmp_path / "x.pb").write_bytes(numpy_helper.from_array(x).SerializeToString())
    assert np.array_equal(play(identity(x.shape), tmp_path / "x.pb")[0], x)


@pytest.mark.parametrize(
    "x, wanted",
    [
        (np.float64([0.1, -np.inf, np.nan]), "float32"),
        (np.float16([6e-8, -65504, np.inf]), "float32"),
        (np.int64([-(2**31), 2**31 - 1, 0]), "int32"),
        (np.uint64([2**63 - 1, 1, 0]), "int64"),
        (np.int64([-(2**24), 2**40, 0]), "float32"),
        (np.float64([-3, 2**31 - 1, 0]), "int32"),
        (np.float64([2049, -65519, 4e-8]), "float16"),
        (np.float32([0, 2047.9, -np.inf]), "float16"),
    ],
)
def test_a_kindred_type_is_converted_with_a_notice(x, wanted, tmp_path):
    y, notices = play(identity((3,), wanted), save_npy(tmp_path / "x.npy", x))
    np.testing.assert_array_equal(y, x.astype(wanted), strict=True)
    assert f"from {x.dtype} to {wanted}" in notices


@pytest.mark.parametrize(
    "x, wanted, message",
    [
        (np.uint8([1, 2, 3]), "float32", "expected float32 [3], got uint8 [3]"),
        (np.float32([1, 2, 3]), "int32", "expected int32 [3], got float32 [3]"),
        (np.int64([1, 2**31, 3]), "int32", "2147483648 does not fit int32"),
        (np.float64([1, 1e39, 3]), "float32", "1e+39 does not fit float32"),
        (np.float64([1, 65520, 3]), "float16", "65520 does not fit float16"),
        (np.float64([1, 2.5, 3]), "int64", "2.5 does not fit int64"),
        (np.float64([1, np.nan, 3]), "int32", "nan does not fit int32"),
        (np.int64([1, 2**24 + 1, 3]), "float32", "16777217 does not fit float32"),
        (np.float32([1, 2]), "float32", "expected the shape [3], got [2]"),
        (np.float32([[1, 2, 3]]), "float32", "expected the shape [3], got [1, 3]"),
        (np.complex64([1, 2, 3]), "float32", '"<c8"'),
        (np.zeros(3, [("a", "f4")]), "float32", "named fields"),
    ],
)
def test_an_unsuitable_array_gets_expected_and_actual(x, wanted, message, tmp_path):
    path = save_npy(tmp_path / "x.npy", x)
    assert message in failure("run", identity((3,), wanted), "--input", path)


FOREIGN_PICTURES = ["WebP", "BMP", "TIFF", "GIF"]


def picture_in(file_format):
    buffer = io.BytesIO()
    Image.new("RGB", (4, 3)).save(buffer, file_format)
    return buffer.getvalue()


def damaged_files():
    buffer = io.BytesIO()
    np.save(buffer, np.float32([1, 2, 3]))
    good = buffer.getvalue()
    return [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"1,2,3\n", "expected .npy, .pb, PNG or JPEG"),
        (gzip.compress(good, mtime=0), "compressed with gzip; unpack it"),
        *(
            (picture_in(name), f"it is a {name} picture; save it as PNG")
            for name in FOREIGN_PICTURES
        ),
        (good[:7], "cut off"),
        (good[:40], "cut off"),
        (good[:-1], "expected 12 bytes of data, got 11"),
        (good[:6] + b"\x09" + good[7:], "version 1 to 3, got 9"),
        (good.replace(b"(3,)", b"(-3)"), "'shape'"),
        (good.replace(b"False", b"Maybe"), "'fortran_order'"),
        (good.replace(b"(3,), }" + b" " * 18, b"(4611686018427387904,), }"), "too large"),
    ]


@pytest.mark.parametrize("data, message", damaged_files(), ids=range(len(damaged_files())))
def test_a_damaged_file_is_named(data, message, tmp_path):
    (tmp_path / "bad.npy").write_bytes(data)
    text = failure("run", identity((3,)), "--input", tmp_path / "bad.npy")
    assert "bad.npy" in text and message in text


def test_inputs_are_matched_by_name(tmp_path):
    model, a, b = convert(sum_of_two()).path, rand(2, 3), rand(2, 3)
    first, second = save_npy(tmp_path / "à b.npy", a), save_npy(tmp_path / "lr=3.npy", b)
    assert_close(play(model, f"b={second}", f"a={first}")[0], a + b)
    assert np.array_equal(play(identity((2, 3)), second)[0], b)
    assert 'no input "c"; it has "a", "b"' in failure("run", model, "--input", f"c={first}")
    assert 'missing input "b" (float32 [n, 3])' in failure("run", model, "--input", f"a={first}")
    assert "NAME=FILE" in failure("run", model, "--input", first)
    assert "twice" in failure("run", model, "--input", f"a={first}", f"a={first}", status=2)


def test_an_onnx_model_is_pointed_to_convert():
    assert "nnplay convert" in failure("run", save(sum_of_two()))


def test_outputs_are_written_all_or_none(tmp_path):
    nodes = [node("Relu", "x", "small"), node("Add", "x column", "large")]
    model = convert(build(nodes, {"x": [64]}, "small large", column=rand(64, 1))).path
    folder, x = tmp_path / "new" / "results", save_npy(tmp_path / "x.npy", rand(64))
    command = ("run", model, "--input", x, "--output-dir", folder)

    def leave_room_for_one():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    assert "output_1.npy" in failure(*command, preexec_fn=leave_room_for_one)
    assert list(folder.iterdir()) == []
    succeed(*command)
    assert [np.load(path).shape for path in sorted(folder.iterdir())] == [(64,), (64, 64)]


def test_outputs_go_to_the_current_folder_unless_top_is_given(tmp_path):
    command = ("run", identity((3,)), "--input", save_npy(tmp_path / "x.npy", rand(3)))
    succeed(*command, "--top", 1, cwd=tmp_path)
    assert not (tmp_path / "output_0.npy").exists()
    succeed(*command, cwd=tmp_path)
    assert (tmp_path / "output_0.npy").exists()


@pytest.mark.parametrize("shape", [(2, 4), (2, 4, 1, 1)])
def test_top_ranks_each_item_with_nan_last(shape, tmp_path):
    x = np.float32([[1, np.nan, 3, 1], [-1, -2, -3, 0]]).reshape(shape)
    found = report("run", identity(shape), "--input", save_npy(tmp_path / "x.npy", x), "--top", 9)
    assert [[each["index"] for each in row] for row in found["top"]] == [[2, 0, 3, 1], [3, 0, 1, 2]]
    assert [each["score"] for each in found["top"][0]] == [3, 1, 1, None]


def test_labels_come_from_a_file_or_else_the_metadata(tmp_path):
    model = identity((3,), flags=("--meta", "labels=one\ntwo\nthree"))
    command = ("run", model, "--input", save_npy(tmp_path / "x.npy", np.float32([3, 1, 2])))
    assert succeed(*command, "--top", 2).stdout.split() == "3.0000 0 one 2.0000 2 three".split()

    labels = tmp_path / "labels.txt"
    labels.write_bytes("\ufeffcafé\r\n\r\ntea, green\r\n \t\r\n\r\n".encode())
    best = report(*command, "--labels", labels)["top"][0]
    assert [each["label"] for each in best] == ["café", "tea, green", ""]

    labels.write_text("background\na\nb\nc\n")
    message = failure(*command, "--labels", labels)
    assert "expected 3 labels" in message and "got 4" in message


def test_damaged_weights_are_refused_unless_the_file_is_mapped(tmp_path):
    model = build([node("MatMul", "x w", "y")], {"x": [1, 32]}, "y", w=rand(32, 32))
    damaged = bytearray(convert(model).path.read_bytes())
    damaged[-100] ^= 1
    (path := tmp_path / "m.nnp").write_bytes(damaged)
    x = save_npy(tmp_path / "x.npy", rand(1, 32))
    for command in (("run", path, "--output-dir", tmp_path), ("bench", path, "--seconds", 0)):
        assert "its weights" in failure(*command, "--input", x)
        succeed(*command, "--input", x, "--map")
