"""nnplay.convert and nnplay.Model."""

import errno
import pickle
import re
import subprocess
import sys
import typing

import numpy as np
import pytest
from specimens import accumulator, mlp

import harness
import nnplay
from harness import assert_close, parse, rand, reference, run_tool, save


def classifier():
    text = """g (float[n,3,8,8] x) => (float[n,16,6,6] y) { [conv] c = Conv(x, w)  y = Relu(c) }"""
    return parse(text, w=rand(16, 3, 3, 3))


def wide_product():
    return parse("g (float[n,64] x) => (float[n,64] y) { y = MatMul(x, w) }", w=rand(64, 64))


def test_a_path_bytes_and_a_proto_give_the_command_lines_file(tmp_path):
    model = mlp()
    expected = harness.convert(model).path.read_bytes()
    for source in (save(model), str(save(model)), model.SerializeToString(), model):
        assert nnplay.convert(source).to_bytes() == expected
    path = tmp_path / "mödel \udcff.nnp"
    nnplay.convert(model, path)
    assert path.read_bytes() == expected == nnplay.Model(path).to_bytes()


@pytest.mark.parametrize(
    ("make", "options", "flags"),
    [
        (mlp, {"shapes": {"x": [(1, 9), 16]}}, "--shape x=1..9x16"),
        (mlp, {"shapes": {"x": "3x16"}}, "--shape x=3x16"),
        (mlp, {"dims": {"n": "2..5"}}, "--dim n=2..5"),
        (mlp, {"outputs": ["a"]}, "--outputs a"),
        (mlp, {"metadata": {"k": "v"}}, "--meta k=v"),
        (mlp, {"optimize": "none"}, "--optimize none"),
        (mlp, {"weights": "bf16"}, "--weights bf16"),
        (wide_product, {"precision": "fast"}, "--precision fast"),
        (mlp, {"quantize": "dynamic"}, "--quantize dynamic"),
        (mlp, {"backend": "onednn"}, "--backend onednn"),
        (mlp, {"strip": True}, "--strip"),
        (accumulator, {"constants": {"total": 2}}, "--const total=2"),
        (accumulator, {"states": {"total": "next"}}, "--state total=next"),
        (classifier, {"layout": {"y": "nhwc"}}, "--layout y=nhwc"),
        (classifier, {"place": {"conv": "onednn"}}, "--place conv=onednn"),
        (
            classifier,
            {"image": "x", "mean": [1, 2, 3], "std": 7, "pixels": "rgba", "model_order": "bgr"},
            "--image x --mean 1,2,3 --std 7 --pixels rgba --model-order bgr",
        ),
    ],
)
def test_an_option_does_what_its_flag_does(make, options, flags):
    model = make()
    file = nnplay.convert(model, **options).to_bytes()
    assert file == harness.convert(model, *flags.split()).path.read_bytes()
    assert file != nnplay.convert(model).to_bytes()


def test_every_flag_of_the_command_has_an_option():
    keywords = {"shape": "shapes", "dim": "dims", "const": "constants", "meta": "metadata"}
    keywords |= {"state": "states", "plugin": "plugins"}
    flags = re.findall(r"(?m)^\s+(?:-\w, ?)?--([\w-]+)", run_tool("nnplay", "convert", "-h").stdout)
    wanted = {keywords.get(flag, flag.replace("-", "_")) for flag in flags}
    assert wanted - nnplay.ConvertOptions.__annotations__.keys() <= {"help", "json", "output"}
    assert "weights" in wanted


@pytest.mark.parametrize(
    "option", ["pixels", "yuv_matrix", "yuv_range", "model_order", "fit", "optimize", "backend"]
)
def test_an_options_annotation_has_the_converters_choices(option):
    literal, _ = typing.get_args(nnplay.ConvertOptions.__annotations__[option])
    with pytest.raises(ValueError, match=re.escape(f" {'|'.join(typing.get_args(literal))},")):
        nnplay.convert(mlp(), image="x", **{"pixels": "nv12", option: "?"})


def test_a_stray_file_among_the_samples_is_a_warning(tmp_path):
    np.save(tmp_path / "0.npy", rand(3, 16))
    (tmp_path / "notes.txt").touch()
    with pytest.warns(nnplay.ConvertWarning, match="^calibration: skipped .*notes.txt"):
        nnplay.convert(mlp(), weights="f16", calibration=tmp_path)


@pytest.mark.filterwarnings("ignore::nnplay.ConvertWarning")
def test_calibration_takes_arrays_a_generator_or_a_folder(tmp_path):
    model, samples = classifier(), [rand(1, 3, 8, 8) for _ in range(4)]
    for index, sample in enumerate(samples):
        np.save(tmp_path / f"{index}.npy", sample)
    expected = harness.convert(model, "--quantize", "int8", "--calibration", tmp_path)
    for source in (samples, ({"x": sample} for sample in samples), tmp_path):
        converted = nnplay.convert(model, quantize="int8", calibration=source)
        assert converted.to_bytes() == expected.path.read_bytes()
        assert converted.summary.compact.samples == 4


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"shape": {}}, TypeError, "did you mean shapes"),
        ({"weights": "f8"}, ValueError, r"^weights: expected f32\|f16"),
        ({"dims": {"n": (5, 2)}}, ValueError, "^dims: .* rising range"),
        ({"dims": {"--m": 2}}, nnplay.ConvertError, '^dims= .*"--m"'),
        ({"dims": {"n": ".."}}, ValueError, "rising range"),
        ({"quantize": "dynamic", "optimize": "none"}, nnplay.ConvertError, 'out optimize="none"'),
        ({"mean": 3}, ValueError, "mean needs image"),
        ({"quantize": "int8"}, ValueError, "needs calibration"),
        ({"image": "x", "std": [1, 0, 1]}, ValueError, "^std: cannot divide by 0"),
        ({"image": "x", "border": 1}, ValueError, 'border needs fit="letterbox"'),
        ({"weights": "f16", "max_error": -1}, ValueError, "^max_error: expected"),
        ({"place": {"n": "gpu"}}, ValueError, "^place: expected auto"),
        ({"max_arena_bytes": 0}, ValueError, "^max_arena_bytes: expected"),
        ({"dims": {"n": 1.5}}, ValueError, "^dims: expected"),
        ({"max_nodes": 1.5}, nnplay.ConvertError, "with max_nodes="),
    ],
)
def test_a_wrong_option_is_refused_and_nothing_is_written(options, kind, words, tmp_path):
    with pytest.raises(kind, match=words):
        nnplay.convert(mlp(), tmp_path / "m.nnp", **options)
    assert list(tmp_path.iterdir()) == []


def test_what_is_no_model_is_refused():
    for damaged in (b"", mlp().SerializeToString()[:999]):
        with pytest.raises(nnplay.ConvertError):
            nnplay.convert(damaged)
    with pytest.raises(nnplay.InvalidModel):
        nnplay.Model(nnplay.convert(mlp()).to_bytes()[:-1])


@pytest.mark.parametrize(
    "use",
    [
        nnplay.convert,
        nnplay.Graph,
        nnplay.InferenceSession,
        nnplay.Model,
        lambda path: nnplay.convert(mlp(), path),
        lambda path: nnplay.convert(mlp(), plugins=path),
        lambda path: nnplay.convert(mlp(), functions=path),
        lambda path: nnplay.convert(mlp(), constants={"x": path}),
        lambda path: nnplay.convert(mlp(), metadata={"labels": path}),
        lambda path: nnplay.convert(mlp(), quantize="int8", calibration=path),
        lambda path: nnplay.convert(mlp()).save(path),
        lambda path: nnplay.Graph(mlp()).save(path),
    ],
)
def test_a_missing_file_is_the_same_error_everywhere(use, tmp_path):
    path = tmp_path / "absent" / "file"
    with pytest.raises(nnplay.FileError, match=f'^cannot .* "{path}"') as caught:
        use(path)
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert isinstance(error, FileNotFoundError)
        assert (error.errno, error.filename) == (errno.ENOENT, str(path))
        assert str(error) == caught.value.args[0]


@pytest.mark.parametrize("use", [nnplay.convert, nnplay.InferenceSession, nnplay.Model])
def test_a_folder_is_a_file_error(use, tmp_path):
    with pytest.raises(nnplay.FileError) as caught:
        use(tmp_path)
    assert caught.value.filename == str(tmp_path)


@pytest.mark.parametrize(
    ("options", "least", "most"),
    [
        ({"shapes": {"x": "2..x16"}}, 2, None),
        ({"shapes": {"x": [None, 16]}}, 0, None),
        ({"dims": {"n": (2, None)}}, 2, None),
        ({"dims": {"n": (None, 5)}}, 0, 5),
    ],
)
def test_a_range_may_be_open(options, least, most):
    (x,) = nnplay.convert(mlp(), **options).inputs
    assert (x.min_shape, x.max_shape) == ((least, 16), (most, 16))


def test_the_onnx_file_is_never_overwritten():
    path = save(mlp())
    with pytest.raises(ValueError, match="the ONNX model itself"):
        nnplay.convert(path, path)


def test_what_the_progress_callback_raises_ends_the_conversion(tmp_path):
    def progress(stage, fraction):
        raise KeyError(stage)

    with pytest.raises(KeyError):
        nnplay.convert(mlp(), tmp_path / "m.nnp", progress=progress)
    assert list(tmp_path.iterdir()) == []


def test_a_model_describes_itself():
    model = nnplay.convert(mlp(), dims={"n": (1, 9)}, metadata={"text": "é", "raw": b"\xff\0"})
    (x,) = model.inputs
    assert (x.name, x.dtype, x.shape) == ("x", np.float32, ("n", 16))
    assert (x.min_shape, x.max_shape) == ((1, 16), (9, 16))
    assert [port.name for port in model.outputs] == ["y", "hidden"]
    assert model.metadata["text"] == "é"
    assert model.metadata["raw"].encode(errors="surrogateescape") == b"\xff\0"
    assert model.summary.steps == len(model.steps) > 0
    assert model.summary.file_bytes == len(model.to_bytes())


def test_verifying_finds_a_damaged_weight():
    file = bytearray(nnplay.convert(mlp()).to_bytes())
    nnplay.Model(file, verify=True)
    file[-100] ^= 1
    with pytest.raises(nnplay.InvalidModel, match="checksum"):
        nnplay.Model(file, verify=True)


def test_a_pickled_model_outlives_its_file(tmp_path):
    onnx, feeds = mlp(), {"x": rand(3, 16)}
    pickled = pickle.dumps(nnplay.convert(onnx, tmp_path / "m.nnp"))
    (tmp_path / "m.nnp").unlink()
    assert_close(nnplay.Player(pickle.loads(pickled)).run(feeds)[0], reference(onnx, feeds)["y"])


def test_saving_over_a_mapped_file_does_not_disturb_it(tmp_path):
    onnx, feeds = mlp(), {"x": rand(3, 16)}
    player = nnplay.Player(nnplay.convert(onnx, tmp_path / "m.nnp"))
    nnplay.convert(accumulator()).save(tmp_path / "m.nnp")
    assert_close(player.run(feeds)[0], reference(onnx, feeds)["y"])
    assert len(nnplay.Model(tmp_path / "m.nnp").inputs) == 2


def test_the_package_runs_the_command_line():
    done = subprocess.run([sys.executable, "-m", "nnplay", "--version"], capture_output=True)
    assert nnplay.__version__ in done.stdout.decode()


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({"fit": "stretch"}, [200] * 4),
        ({"fit": "crop"}, [200] * 4),
        ({"fit": "letterbox", "border": 7}, [7, 200, 200, 7]),
    ],
)
def test_a_picture_of_any_size_is_fitted(options, rows):
    network = parse("g (float[1,3,4,4] x) => (float[1,3,4,4] y) { y = Relu(x) }")
    model = nnplay.convert(network, image="x", **options)
    assert (model.inputs[0].fit, model.inputs[0].fitted_size) == (options["fit"], (4, 4))
    (y,) = nnplay.Player(model).run(np.full((1, 6, 12, 3), 200, np.uint8))
    assert_close(y, np.broadcast_to(np.float32(rows)[:, None], (1, 3, 4, 4)))


def test_pickles_name_the_modules_that_the_first_release_had():
    # Users save pickled sessions, and a pickle finds its classes by their modules' names.
    classes = (nnplay.InferenceSession, nnplay.OrtValue, nnplay.SessionOptions, nnplay.Model)
    names = ["_session", "_session_binding", "_session_options", "_model"]
    assert [each.__module__ for each in classes] == [f"nnplay.{name}" for name in names]
