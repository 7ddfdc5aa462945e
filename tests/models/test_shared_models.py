"""Trained public models convert with no flags, and give ONNX Runtime's answers at every shape."""

import pytest

from accuracy import Reference
from cases import Case
from harness import Player, assert_close, check, convert, shared_data

MODELS = [
    "antispoof_int8", "dtln_1", "espcn_x3", "gtcrn", "magika", "mnist", "nanodet_m", "ppocr_det",
    "ppocr_rec", "silero_vad", "squeezenet_fp16", "swift_f0", "ultraface_rfb320", "unitree_g1",
    "yunet",
]  # fmt: skip


@pytest.fixture(params=MODELS)
def case(request):
    return Case.load(shared_data("models", request.param))


def test_one_file_matches_onnx_runtime_at_every_shape(case):
    model, reference = convert(case.model).model, Reference(case.model)
    assert {step.backend for step in model.steps} == {"native"}
    serial, parallel = Player(model), Player(model, threads=2)
    for label in case.labels:
        feeds = case.feeds(label)
        outputs = serial.run(feeds)
        assert_close(outputs, reference.run(feeds), case.tolerance, case.absolute, f"at {label!r}")
        assert_close(parallel.run(feeds), outputs, 0, context=f"two threads at {label!r}")

    if any(-1 in port.shape for port in model.inputs):
        assert len(case.labels) >= 3, "list further shapes in bench/shared_cases.json"


def test_the_arena_is_little_more_than_what_is_alive_at_once(case):
    summary = convert(case.model).summary
    assert summary["live_bytes"] <= summary["arena_bytes"] <= 1.1 * summary["live_bytes"]


@pytest.mark.slow
def test_every_kernel_set_matches_optimised_or_not(case):
    check(case.model, case.feeds(seed=1), tolerance=case.tolerance, absolute=case.absolute)
