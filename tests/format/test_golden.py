"""Files that earlier releases wrote play for ever, and docs/format.md says how."""

import nnp_reader
import numpy as np
import pytest
from golden_files import NAMES, SEED, path_of, runs_of
from nnp_functions import DTYPES
from nnp_player import CheckFailed, PagePlayer

from harness import Model, NnplayError, Player, assert_close, kernel_sets, rand
from nnplay_ctypes import build_folder


def load(name):
    return Model(path_of(name), build_folder() / "lib" / "libtest-layers.so")


def echo(op):
    given = {each.name.decode(): each for each in op.attributes}
    tensor = given["tensor"].tensor
    elements = np.array(tensor.words, "<u8").view(DTYPES[tensor.type])
    text = b"".join(each + b"\0" for each in given["strings"].texts)
    return (
        given["ints"].integers,
        given["floats"].reals,
        list(text),
        np.resize(elements, tensor.shape),
    )


def differences(op, x, _, bias):
    y = np.diff(x) + bias
    return y, (y > 0).sum()


def page_player(name, stream=0):
    layers = {(b"trial", b'*/ Echo "??/\n', 1): echo, (b"trial", b"Differences", 2): differences}
    return PagePlayer(nnp_reader.read(path_of(name).read_bytes()), layers, SEED, stream)


def check_runs(player, name, context):
    runs = runs_of(name)
    assert runs
    for index, (inputs, expected) in enumerate(runs):
        assert_close(player.run(inputs), expected, context=f"{context}, run {index}")


@pytest.mark.parametrize("name", NAMES)
def test_a_golden_file_plays_on_every_kernel_set(name):
    for isa in kernel_sets():
        check_runs(Player(load(name), threads=2, isa=isa, seed=SEED), name, isa)


@pytest.mark.parametrize("name", NAMES)
def test_a_reader_that_follows_the_page_plays_it_too(name):
    check_runs(page_player(name), name, "the page's reader")


def test_both_give_the_message_of_a_check_that_fails():
    feeds = {"x": rand(2, 4), "other": rand(2, 3)}
    with pytest.raises(CheckFailed, match="4.*3|3.*4") as expected:
        page_player("dynamic_shapes").run(feeds)
    with pytest.raises(NnplayError) as caught:
        Player(load("dynamic_shapes")).run(feeds)
    assert str(expected.value) in str(caught.value)


@pytest.mark.parametrize(("part", "at"), [("header", 70), ("program", 200), ("weights", -1)])
def test_the_reader_finds_a_changed_bit(part, at):
    data = bytearray(path_of("products").read_bytes())
    data[at] ^= 1
    with pytest.raises(nnp_reader.Damaged, match=part):
        nnp_reader.read(bytes(data))
