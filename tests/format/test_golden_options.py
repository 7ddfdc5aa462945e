"""What golden files mean to a caller who asks for more than a plain run."""

import ctypes as c
import json
import weakref

import numpy as np
import pytest
from golden_files import NAMES, SEED, contents, path_of, runs_of
from test_golden import load, page_player

import nnplay
from harness import assert_close, kernel_sets
from nnplay_ctypes import Player, _check, _PlayerOptions, library

Place = c.CFUNCTYPE(c.c_void_p, c.c_void_p, c.c_uint32)


class StreamOptions(_PlayerOptions):
    _fields_ = [("has_seed", c.c_uint32), ("seed_stream", c.c_uint32)]


class RunOptions(c.Structure):
    _fields_ = [("struct_size", c.c_uint32), ("unused", c.c_uint64 * 7), ("place_output", Place)]
    _fields_ += [("place_context", c.c_void_p)]


class StreamPlayer(Player):
    def __init__(self, model, stream):
        self.model, self.handle = model, c.c_void_p()
        options = StreamOptions(c.sizeof(StreamOptions), seed=SEED, seed_stream=stream)
        _check(library().nnp_player_create(model.handle, c.byref(options), c.byref(self.handle)))
        weakref.finalize(self, library().nnp_player_free, self.handle)


@pytest.mark.parametrize("name", ["random_and_prefix", "random_by_player"])
@pytest.mark.parametrize("stream", [1, 2**32 - 1])
def test_a_seed_stream_gives_the_numbers_of_the_page(name, stream):
    player, reader = StreamPlayer(load(name), stream), page_player(name, stream)
    for inputs, of_stream_0 in runs_of(name):
        expected = reader.run(inputs)["uniform"].tolist()
        assert player.run(inputs)["uniform"].tolist() == expected != of_stream_0["uniform"].tolist()


def placed_outputs(player, inputs, like):
    """Offers room for every output, and gives those that the run leaves there."""
    rooms = [np.full(each.nbytes, 255, np.uint8) for each in like.values()]
    place = Place(lambda _, index: rooms[index].ctypes.data)
    options, call = RunOptions(c.sizeof(RunOptions), place_output=place), player.bind(inputs)
    _check(call.function(*call.arguments[:3], c.byref(options)))
    return {
        name: room.view(each.dtype).reshape(each.shape)
        for index, (room, (name, each)) in enumerate(zip(rooms, like.items(), strict=True))
        if library().nnp_player_output(player.handle, index).contents.data == room.ctypes.data
    }


@pytest.mark.parametrize("name", NAMES)
def test_the_outputs_that_a_file_marks_are_written_in_the_callers_memory(name):
    ports = contents(name).program.outputs
    marked = [
        port.name.decode()
        for index, port in enumerate(ports)
        if (port.value.memory, port.value.block) == ("Arena", index + 1)
    ]
    assert len(marked) == len(ports) or name != "placed_outputs"
    for isa in kernel_sets():
        player = Player(load(name), threads=2, isa=isa, seed=SEED)
        for inputs, expected in runs_of(name):
            placed = placed_outputs(player, inputs, expected)
            assert_close(placed, {key: expected[key] for key in marked}, context=isa)
            assert_close(player.outputs(), expected, context=isa)


def test_the_metadata_turns_outputs_into_strings_and_maps():
    names, numbers = ["cat", 'a "dog"\n', "Ünïcode"], [7, -2, 2**60]
    metadata = {it.key.decode(): json.loads(it.value) for it in contents("labels").program.metadata}
    assert metadata == {
        "nnplay.strings.label": names,
        "nnplay.keys.maps": names,
        "nnplay.keys.numbered": numbers,
    }
    ((inputs, expected),) = runs_of("labels")
    label, maps, numbered = nnplay.InferenceSession(path_of("labels")).run(None, inputs)
    assert label.tolist() == [names[at] for at in expected["label"]]
    for rows, keys in [(maps, names), (numbered, numbers)]:
        assert_close(np.float32([[row[key] for key in keys] for row in rows]), expected["maps"])
