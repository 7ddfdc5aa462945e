"""A Player that runs in another process, and so under an emulator or on another machine.

NNPLAY_REMOTE_PLAYER is the command that starts `test-remote-player`, which must see this machine's
files. remote_player.cpp describes what passes between the two.
"""

import functools
import itertools
import os
import shlex
import struct
import subprocess
import weakref

import numpy as np

from nnplay_ctypes import TYPE_CODES, NnplayError, dtype_of

CREATE, RUN, FREE = range(3)
NUMBER = struct.Struct("<q")


class Connection:
    """One process for all players, since an emulator is slow the first time that it meets code."""

    def __init__(self):
        command = shlex.split(os.environ["NNPLAY_REMOTE_PLAYER"])
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.keys = itertools.count()
        # Players are collected at any moment, even amid a request. So they are freed with the next.
        self.unused = []

    def ask(self, *fields):
        """Sends numbers and bytes. If this returns, the results are there to be read."""
        while self.unused:
            fields = (FREE, self.unused.pop(), *fields)
        for field in fields:
            is_string = isinstance(field, bytes)
            self.process.stdin.write(
                NUMBER.pack(len(field)) + field if is_string else NUMBER.pack(field)
            )
        self.process.stdin.flush()
        if code := self.number():
            raise NnplayError(code, self.string().decode(errors="replace"))

    def number(self):
        return NUMBER.unpack(self._read(NUMBER.size))[0]

    def string(self):
        return self._read(self.number())

    def tensor(self):
        dtype = dtype_of(self.number())
        shape = [self.number() for _ in range(self.number())]
        return np.frombuffer(self.string(), dtype).reshape(shape).copy()

    def _read(self, size):
        data = self.process.stdout.read(size)
        if len(data) < size:
            connection.cache_clear()  # so that a crash fails one test, and not all that follow
            raise RuntimeError(f"the remote player ended with status {self.process.wait()}")
        return data


@functools.cache
def connection():
    return Connection()


class RemotePlayer:
    """What the tests use of nnplay_ctypes.Player."""

    def __init__(self, model, threads=1, isa=None, seed=0):
        self.model, self.arena_bytes = model, 0
        self._remote = connection()
        self._key = next(self._remote.keys)
        weakref.finalize(self, self._remote.unused.append, self._key)
        path = os.fsencode(model.path.resolve())
        self._remote.ask(CREATE, self._key, path, threads, (isa or "").encode(), seed)
        self.isa = self._remote.string().decode()

    def run(self, feeds):
        fields = [RUN, self._key, len(self.model.outputs), len(self.model.inputs)]
        for port in self.model.inputs:
            array = np.asarray(feeds[port.name])
            fields += [TYPE_CODES[array.dtype.name], array.ndim, *array.shape, array.tobytes()]
        self._remote.ask(*fields)
        self.arena_bytes = self._remote.number()
        return {port.name: self._remote.tensor() for port in self.model.outputs}
