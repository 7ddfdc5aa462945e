"""Text as editors save it, and paths and folders as users have them."""

import os
import shutil
import subprocess

import numpy as np
import pytest
from invoking import failure, identity, play, report, save_npy, succeed, sum_of_two

from harness import convert, rand, save
from nnplay_ctypes import tool

LABELS = "café\n猫\ntea, green\n"
SAVED = {
    "CRLF": LABELS.replace("\n", "\r\n").encode(),
    "CR": LABELS.replace("\n", "\r").encode(),
    "BOM": LABELS.encode("utf-8-sig"),
    "blank lines": (LABELS + "\r\n\n").encode(),
    "UTF-16": LABELS.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 big-endian": ("\ufeff" + LABELS).encode("utf-16-be"),
    "UTF-32": LABELS.encode("utf-32"),
}


def stored(path):
    return convert(sum_of_two(), "--meta", f"words=@{path}").path


@pytest.mark.parametrize("how", SAVED)
def test_text_reads_alike_however_it_was_saved(how, tmp_path):
    path, x = tmp_path / "labels.txt", save_npy(tmp_path / "x.npy", np.float32([3, 2, 1]))
    path.write_bytes(SAVED[how])
    best = report("run", identity((3,)), "--input", x, "--labels", path)["top"][0]
    assert [each["label"] for each in best] == LABELS.splitlines()
    assert report("inspect", stored(path))["metadata"]["words"] == LABELS


def test_what_is_not_text_is_stored_as_it_is_but_is_no_list_of_labels(tmp_path):
    path, x = tmp_path / "table", save_npy(tmp_path / "x.npy", rand(3))
    path.write_bytes(b"caf\xe9\r\na\r\nb\r\n\r\n")
    assert path.read_bytes() in stored(path).read_bytes()
    assert "save it as UTF-8" in failure("run", identity((3,)), "--input", x, "--labels", path)


def test_paths_may_have_spaces_and_any_letters(tmp_path):
    folder, x = tmp_path / "Mes modèles 模型", rand(2, 3)
    folder.mkdir()
    shutil.copy(save(sum_of_two()), folder / "сумма 1.onnx")
    path = save_npy(folder / "entrée 1.npy", x)
    succeed("convert", "сумма 1.onnx", "-o", "ü ü.nnp", "--const", f"b=./{path.name}", cwd=folder)
    assert np.array_equal(play(folder / "ü ü.nnp", path)[0], x + x)


def test_a_read_only_folder_is_read_and_is_named_when_written_to(tmp_path):
    folder = tmp_path / "locked"
    folder.mkdir()
    model = shutil.copy(save(sum_of_two()), folder / "m.onnx")
    x = save_npy(folder / "x.npy", rand(3))
    folder.chmod(0o555)
    # Root obeys a folder's mode only without this capability.
    user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []

    def nnplay(*words):
        command = [*user, tool("nnplay"), *words]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True)

    assert nnplay("convert", model, "-o", tmp_path / "m.nnp").returncode == 0
    for words in [("convert", model, "-o", "m.nnp"), ("run", identity((3,)), "--input", x)]:
        done = nnplay(*words)
        assert done.returncode == 1 and "Permission denied" in done.stderr
    assert sorted(os.listdir(folder)) == ["m.onnx", "x.npy"]


def test_a_named_pipe_is_refused_and_not_waited_for(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    assert "named pipe" in failure("convert", pipe, "-o", tmp_path / "m.nnp", timeout=20)
    assert "named pipe" in failure("run", identity((3,)), "--input", pipe, timeout=20)


def test_an_input_is_never_overwritten_by_an_output(tmp_path):
    path = save_npy(tmp_path / "output_0.npy", rand(3))
    assert "itself" in failure("run", identity((3,)), "--input", path, cwd=tmp_path, status=2)


def test_a_file_that_is_replaced_keeps_its_permissions(tmp_path):
    source, model, result = save(sum_of_two()), tmp_path / "m.nnp", tmp_path / "output_0.npy"
    for path in (model, result):
        path.touch(0o600)
    succeed("convert", source, "-o", model)
    succeed(
        "run",
        identity((1,)),
        "--input",
        save_npy(tmp_path / "x.npy", rand(1)),
        "--output-dir",
        tmp_path,
    )
    for path in (model, result):
        assert path.stat().st_size > 0
        assert path.stat().st_mode & 0o777 == 0o600
