"""--calibration's folder, the flags that go with it, and what is said about compact files."""

import numpy as np
import pytest
from invoking import DEMO, failure, report, small_cnn, succeed, sum_of_two

from harness import rand, save

FASHION = (DEMO / "fashion.onnx", "--image", "image", "--mean", "72.9", "--std", "90")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "samples").mkdir()
    return tmp_path / "samples"


def int8(model, folder):
    target = folder.parent / "model.nnp"
    return "convert", save(model), "-o", target, "--quantize", "int8", "--calibration", folder


def test_pictures_calibrate_a_model_that_takes_them(tmp_path):
    target = tmp_path / "fashion.nnp"
    done = succeed("convert", *FASHION, "-o", target, "--quantize", "int8", "--calibration", DEMO)
    for words in ("on 5 samples", "probabilities", "cosine", "Worst layers", "/13/Gemm"):
        assert words in done.stdout
    assert "train.py" in done.stderr and "skipped" in done.stderr
    top = succeed(
        "run", target, "--input", DEMO / "bag.png", "--top", "1", "--labels", DEMO / "labels.txt"
    )
    assert "bag" in top.stdout


def test_a_missing_or_empty_folder_is_named(folder):
    assert "nowhere" in failure(*int8(small_cnn(), folder / "nowhere"))
    (folder / ".DS_Store").write_bytes(b"\0")
    (folder / "._0.npy").write_bytes(b"\0")
    message = failure(*int8(small_cnn(), folder))
    assert f'no samples in "{folder}"' in message and ".DS_Store" in message
    assert not (folder.parent / "model.nnp").exists()


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (np.zeros((1, 4, 8, 8), np.float32), "[1, 4, 8, 8]"),
        (np.full((1, 3, 8, 8), 2**24 + 1, np.int64), "int64"),
        (np.full((1, 3, 8, 8), np.nan, np.float32), "is nan"),
        (np.full((1, 3, 8, 8), np.inf, np.float32), "is inf"),
        (np.zeros((1, 3, 8, 0), np.float32), "too small"),
    ],
)
def test_a_bad_sample_is_named(folder, bad, words):
    np.save(folder / "good.npy", rand(1, 3, 8, 8))
    np.save(folder / "odd.npy", bad)
    message = failure(*int8(small_cnn(), folder))
    assert "odd.npy" in message and words in message


def test_a_picture_among_tensors_and_a_broken_link_are_strays(folder):
    (folder / "0.png").write_bytes((DEMO / "bag.png").read_bytes())
    assert "--image" in failure(*int8(small_cnn(), folder))
    np.save(folder / "0.npy", rand(1, 3, 8, 8))
    (folder / "loop.npy").symlink_to("loop.npy")
    done = succeed(*int8(small_cnn(), folder))
    assert "on 1 sample:" in done.stdout
    for stray in ("0.png", "loop.npy"):
        assert f'skipped "{folder / stray}"' in done.stderr


def test_a_damaged_sample_is_named(folder):
    (folder / "cut.npy").write_bytes(b"\x93NUMPY")
    assert "cut.npy" in failure(*int8(small_cnn(), folder))


def test_several_inputs_have_a_folder_for_each_sample(folder):
    np.save(folder / "loose.npy", rand(2, 3))
    assert '"a.npy", "b.npy"' in failure(*int8(sum_of_two(), folder))
    for sample in ("first", "second"):
        (folder / sample).mkdir()
        np.save(folder / sample / "a.npy", rand(2, 3))
        np.save(folder / sample / "b.npy", rand(2, 3))
    assert report(*int8(sum_of_two(), folder))["compact"]["samples"] == 2

    np.save(folder / "second" / "b.npy", rand(5, 3))
    assert str(folder / "second") in failure(*int8(sum_of_two(), folder))
    (folder / "second" / "b.npy").unlink()
    assert "second/b.npy" in failure(*int8(sum_of_two(), folder))


def test_samples_are_taken_in_the_order_of_their_numbers(folder):
    for name in ("frame10", "frame9"):
        np.save(folder / f"{name}.npy", np.zeros(1, np.float32))
    assert "frame9.npy" in failure(*int8(small_cnn(), folder))


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        ("--quantize int8", "--calibration"),
        ("--quantize int4", "dynamic"),
        ("--calibration .", "--quantize"),
        ("--max-error 0.1", "--quantize"),
        ("--quantize dynamic --max-error 0.1", "--calibration"),
        ("--quantize int8 --calibration . --max-error nan", "number"),
    ],
)
def test_flags_that_do_not_go_together_are_wrong_usage(tmp_path, flags, remedy):
    words = ("convert", save(small_cnn()), "-o", tmp_path / "model.nnp", *flags.split())
    assert remedy in failure(*words, status=2)


def test_verify_allows_for_the_types_that_a_file_has(tmp_path):
    target = tmp_path / "fashion.nnp"
    succeed("convert", *FASHION, "-o", target, "--quantize", "int8", "--calibration", DEMO)
    words = ("verify", FASHION[0], target, *FASHION[1:], "--input", DEMO / "dress.png")
    found = report(*words)
    assert found["passed"] and found["first_divergence"] is None and found["tolerance"] > 0.01
    assert 0 < found["outputs"][0]["error"] < 0.01
    assert succeed(*words[:-2], "--tolerance", "1").stderr.count("tolerance") == 0
