"""Runs a model with one float32 input on a ramp from 0 to 1, and prints its first output.

It calls <nnplay/nnplay.h> with the standard library alone, as a binding for another language would.
Python programs have the package `nnplay`.

    LD_LIBRARY_PATH=build/lib python3 play_ctypes.py model.nnp
"""

import math
import os
import sys
from contextlib import ExitStack
from ctypes import (
    CDLL,
    POINTER,
    Structure,
    addressof,
    byref,
    c_char_p,
    c_float,
    c_int32,
    c_int64,
    c_uint32,
    c_uint64,
    c_void_p,
    cast,
    pointer,
    sizeof,
)

FLOAT32 = 1


class Tensor(Structure):
    _fields_ = [
        ("struct_size", c_uint32),
        ("type", c_int32),
        ("data", c_void_p),
        ("byte_size", c_uint64),
        ("rank", c_uint32),
        ("shape", POINTER(c_int64)),
        ("byte_strides", POINTER(c_int64)),
    ]


class Port(Structure):
    """Only read through a pointer, so the fields after these can be left out."""

    _fields_ = [
        ("struct_size", c_uint32),
        ("type", c_int32),
        ("name", c_char_p),
        ("rank", c_uint32),
        ("pixels", c_int32),
        ("shape", POINTER(c_int64)),
        ("min_shape", POINTER(c_int64)),
        ("max_shape", POINTER(c_int64)),
        ("typical_shape", POINTER(c_int64)),
    ]


def open_library() -> CDLL:
    library = CDLL("libnnplay.so")

    # Without its signature, ctypes would cut a function's pointers down to ints.
    def declare(name: str, result: type | None, *arguments: type) -> None:
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments

    declare("nnp_error_message", c_char_p, c_void_p)
    declare("nnp_error_free", None, c_void_p)
    declare("nnp_model_load", c_void_p, c_char_p, c_void_p, POINTER(c_void_p))
    declare("nnp_model_free", None, c_void_p)
    declare("nnp_model_input", POINTER(Port), c_void_p, c_uint32)
    declare("nnp_player_create", c_void_p, c_void_p, c_void_p, POINTER(c_void_p))
    declare("nnp_player_free", None, c_void_p)
    declare("nnp_player_run", c_void_p, c_void_p, POINTER(POINTER(Tensor)), c_uint32, c_void_p)
    declare("nnp_player_output", POINTER(Tensor), c_void_p, c_uint32)
    return library


def play(library: CDLL, path: str) -> list[float]:
    def check(error: int | None) -> None:
        if error:
            message = library.nnp_error_message(error).decode(errors="replace")
            library.nnp_error_free(error)
            raise RuntimeError(message)

    model, player = c_void_p(), c_void_p()
    with ExitStack() as cleanup:
        check(library.nnp_model_load(os.fsencode(path), None, byref(model)))
        cleanup.callback(library.nnp_model_free, model)
        check(library.nnp_player_create(model, None, byref(player)))
        cleanup.callback(library.nnp_player_free, player)

        if not (port := library.nnp_model_input(model, 0)):
            raise RuntimeError("the model has no input")
        # Any shape that the model allows would do.
        rank, shape = port[0].rank, port[0].typical_shape
        count = math.prod(shape[:rank])
        ramp = (c_float * count)(*(i / count for i in range(count)))
        tensor = Tensor(sizeof(Tensor), FLOAT32, addressof(ramp), sizeof(ramp), rank, shape)
        check(library.nnp_player_run(player, byref(pointer(tensor)), 1, None))

        # An output belongs to the player, so it is copied before that is freed.
        output = library.nnp_player_output(player, 0)
        if not output or output[0].type != FLOAT32:
            raise RuntimeError("the output is not float32")
        count = math.prod(output[0].shape[: output[0].rank])
        return cast(output[0].data, POINTER(c_float))[:count]


def main() -> int:
    if len(sys.argv) != 2:
        print(f"usage: {sys.argv[0]} MODEL.nnp", file=sys.stderr)
        return 2
    try:
        values = play(open_library(), sys.argv[1])
    except (OSError, RuntimeError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    for value in values:
        print(f"{value:g}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
