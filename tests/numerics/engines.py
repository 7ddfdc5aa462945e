"""Runs a model in every way that nnplay can compute it, and judges results element by element."""

import struct

import numpy as np

from codegen import generated
from harness import convert, kernel_sets


def oldest_player(converted):
    """The release that the file's header asks for."""
    return struct.unpack_from("<3H", converted.path.read_bytes(), 64)


def generated_c(model, feeds, folder):
    return generated.build(model, folder, *generated.shape_flags(feeds))


def results(model, feeds, folder=None, flags=()):
    """Yields a label and the only output: of each kernel set, and of C generated into `folder`."""
    converted = convert(model, *flags)
    for isa in kernel_sets():
        (y,), (parallel,) = (converted.run(feeds, threads, isa).values() for threads in (1, 2))
        assert y.tobytes() == parallel.tobytes(), f"{isa}: two threads give other bits"
        yield isa, y
    if folder is not None:
        yield "generated C", *generated_c(model, feeds, folder).run(feeds).values()


def assert_each(model, feeds, expected, folder=None, *, rtol=0.0, atol=0.0, flags=()):
    """Every element is `expected`, rounded to the output's type. NaN and infinities must match."""
    for label, y in results(model, feeds, folder, flags):
        wanted = np.broadcast_to(expected, y.shape).astype(y.dtype)
        np.testing.assert_allclose(y.astype("d"), wanted.astype("d"), rtol, atol, err_msg=label)
