"""Packages that use ONNX Runtime inside give the same results on nnplay, with no change."""

from importlib.util import find_spec

import pytest
from specimens import python_without_onnxruntime

from drop_in import clients, trials
from harness import shared_data

QUICK = ("magika", "rapidocr")
PACKAGES = {"kokoro": "kokoro_onnx", "faster": "faster_whisper"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("clients")


def furnish(name, folder):
    if name in QUICK:
        return trials.furnish(name, folder)
    first_word = name.split("_")[0]
    if not find_spec(PACKAGES.get(first_word, first_word)):
        pytest.skip("scripts/venv --full installs it")
    if name == "nudenet":
        shared_data("images")
    from huggingface_hub.errors import LocalEntryNotFoundError

    try:
        trials.furnish(name, folder)
    except LocalEntryNotFoundError:
        pytest.skip("Hugging Face cannot be reached")


@pytest.mark.parametrize(
    "name",
    [pytest.param(x, marks=() if x in QUICK else pytest.mark.slow) for x in clients.PROGRAMS],
)
def test_the_results_are_the_same_though_onnxruntime_is_not_installed(name, folder, tmp_path):
    furnish(name, folder)
    ours = trials.run(name, folder, on_nnplay=True, python=python_without_onnxruntime(tmp_path))
    trials.check_same(ours, trials.run(name, folder, on_nnplay=False))
