"""Generated C keeps the histories and the clock of a stream."""

import sys
from pathlib import Path

import pytest
from causal_models import C, in_pieces, model_of, random_cuts
from test_causal import LENGTH, NETWORKS, far_back

from harness import assert_close, rand, reference
from nnplay_ctypes import Refused

sys.path.append(str(Path(__file__).parents[1] / "codegen"))
from generated import SANITIZED, build, generate, self_test  # noqa: E402


@pytest.mark.parametrize(
    ("name", "block"),
    [("tcn", 8), ("gated", 1), ("max", 4), ("codec", 12), ("codec", 4), ("unpadded", 3)],
)
def test_generated_c_gives_the_whole_answer(name, block, tmp_path):
    model, feeds = model_of(NETWORKS[name]), {"x": rand(1, C, LENGTH)}
    network = build(model, tmp_path, "--stream", "--shape", f"x=1x{C}x{block}")
    for _ in range(2):
        assert_close(in_pieces(network, feeds, LENGTH // block), reference(model, feeds)["y"])
        network.reset()


@pytest.mark.parametrize("name", NETWORKS)
def test_generated_c_takes_any_block_within_a_bound(name, tmp_path):
    model, feeds = model_of(NETWORKS[name]), {"x": rand(1, C, LENGTH)}
    network = build(model, tmp_path, "--stream", "--dim", "batch=1", "--dim", "time=0..12")
    assert_close(in_pieces(network, feeds, random_cuts(LENGTH, 0)), reference(model, feeds)["y"])


@pytest.mark.parametrize(("block", "cuts"), [(8, 125), ("0..12", random_cuts(1000, 0))])
def test_generated_c_keeps_a_ring(block, cuts, tmp_path):
    model, feeds = model_of(far_back, 16), {"x": rand(1, 16, 1000)}
    network = build(model, tmp_path, "--stream", "--shape", f"x=1x16x{block}")
    assert_close(in_pieces(network, feeds, cuts), reference(model, feeds)["y"])


def test_a_bounded_batch_and_block_pass_the_self_test_under_sanitizers(tmp_path):
    flags = "--stream", "--dim", "batch=1..2", "--dim", "time=0..13", "--main"
    generate(model_of(NETWORKS["codec"]), tmp_path, *flags)
    self_test(tmp_path, *SANITIZED)


def test_a_block_with_no_bound_is_refused(tmp_path):
    with pytest.raises(Refused, match="may be a range"):
        generate(model_of(NETWORKS["tcn"]), tmp_path, "--stream", "--dim", "batch=1")
