"""Each trained model, converted here and played once on another CPU: what an emulator has time for.

tests/models has their further shapes.
"""

import os

import pytest

from accuracy import Reference
from cases import Case
from harness import Player, assert_close, convert, shared_data
from models.test_shared_models import MODELS


@pytest.mark.skipif(not os.environ.get("NNPLAY_REMOTE_PLAYER"), reason="see scripts/test-emulated")
@pytest.mark.parametrize("name", MODELS)
def test_a_file_made_here_matches_onnx_runtime_there(name):
    case = Case.load(shared_data("models", name))
    feeds = case.feeds()
    outputs = Player(convert(case.model).model, threads=2).run(feeds)
    assert_close(outputs, Reference(case.model).run(feeds), case.tolerance, case.absolute)
