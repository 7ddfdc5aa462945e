"""Runs a model for one caller at a time, and keeps its states."""

import itertools
import math
import operator
import threading
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _core, _forking
from ._arrays import Array
from ._errors import Error, InvalidInput
from ._model import UNBOUNDED, Bytes, FilePath, Model, attributes_but
from ._ports import in_order
from ._seeds import resolve_seed


class Cancellation:
    """Lets any thread stop the runs that were given it, within moments."""

    def __init__(self) -> None:
        self._core = _core.Cancellation()

    def cancel(self) -> None:
        self._core.set(True)

    def reset(self) -> None:
        self._core.set(False)

    @property
    def cancelled(self) -> bool:
        return self._core.get()

    def __getstate__(self) -> tuple[bool]:
        return (self.cancelled,)

    def __setstate__(self, state: tuple[bool]) -> None:
        self._core = _core.Cancellation()
        self._core.set(*state)


class StepProfile(NamedTuple):
    """A step's last binding, and its totals over the profiled runs."""

    kind: str
    nodes: tuple[str, ...]
    backend: str
    """Where it really runs."""
    description: str
    flops: int
    """Of one call."""
    calls: int
    total_ns: int
    min_ns: int


def count_threads(threads: int) -> int:
    if operator.index(threads) < 0:
        raise ValueError(f"threads: expected a count, or 0 for all CPUs, got {threads}")
    return threads or _core.available_cpus()


class Player:
    """The memory, threads and states with which a model runs. Calls from threads take turns.

    `threads=0` uses all the CPUs that the process may; results do not depend on the count. `isa`
    forces a kernel set. `memory_limit` is on tensors and scratch, in bytes. `seed` makes random
    operators repeatable. A pickle holds the model, the options and the states.
    """

    def __init__(
        self,
        model: Model | FilePath | Bytes,
        *,
        threads: int = 1,
        isa: str | None = None,
        memory_limit: int | None = None,
        seed: int | None = None,
    ) -> None:
        if memory_limit is not None:
            memory_limit = _limit("memory_limit", memory_limit)
        self._model = model if isinstance(model, Model) else Model(model)
        self._options: dict[str, Any] = {
            "threads": threads,
            "isa": isa,
            "memory_limit": memory_limit,
            "seed": resolve_seed(seed),
        }
        # A core that replaces another must not draw the same numbers again.
        self._seed_streams = itertools.count()
        # Re-entrant, so that a signal handler that uses the player gets an error and no deadlock.
        self._lock = threading.RLock()
        self._lost_states: set[str] = set()
        self._core = self._new_core()
        self._inherited = False
        _forking.watch(self)

    @property
    def model(self) -> Model:
        return self._model

    @property
    def threads(self) -> int:
        return self._threads

    def run(
        self,
        *inputs: Any,
        outputs: Sequence[str] | None = None,
        timeout: float | None = None,
        cancel: Cancellation | None = None,
        max_loop_trips: int | None = None,
        profile: bool = False,
    ) -> list[Array]:
        """Runs on inputs in the model's order, or on one dict of them by name.

        Returns the `outputs` that are named, or all, as arrays that are the caller's to keep.
        `timeout` is in seconds. It, `cancel` and Ctrl-C take effect within a long step too. With
        `profile`, each step is timed. The player stays usable after a failure.
        """
        feeds = self._feeds(inputs)
        timeout_us = 0 if timeout is None else _microseconds(timeout)
        trips = 0 if max_loop_trips is None else _limit("max_loop_trips", max_loop_trips)
        flag = cancel._core if cancel else None
        with self._lock:
            return self._intact().run(feeds, outputs, timeout_us, flag, trips, profile)

    def prepare(self, *inputs: Any) -> list[tuple[int, ...] | None]:
        """Does beforehand what the first run on such inputs would: binds, allocates, touches pages.

        Inputs are given as to `run`, but a shape will do for each; none are needed if the model's
        are fixed. Returns the outputs' shapes, with None for one that depends on data.
        """
        ports = self._model.inputs
        if not inputs and all(port.shape == port.min_shape for port in ports):
            inputs = tuple(port.shape for port in ports)
        values = in_order(self._feeds(inputs), [port.name for port in ports], "prepare")
        shapes = [list(map(operator.index, getattr(value, "shape", value))) for value in values]
        with self._lock:
            return [None if s is None else tuple(s) for s in self._ready().prepare(shapes)]

    def read_states(self) -> dict[str, Array]:
        """Copies of the states, by name."""
        with self._lock:
            core = self._intact()
            return {port.name: core.read_state(i) for i, port in enumerate(self._model.states)}

    def restore_states(self, states: Mapping[str, Any]) -> None:
        """Replaces the states that are named."""
        names = [port.name for port in self._model.states]
        if unknown := states.keys() - names:
            raise InvalidInput(f"the model has no state {min(unknown)!r}; it has {names}")
        with self._lock:
            for name, value in states.items():
                self._ready().restore_state(names.index(name), value)
                self._lost_states.discard(name)

    def reset_states(self) -> None:
        with self._lock:
            self._ready().reset_states()
            self._lost_states.clear()

    def profile(self) -> list[StepProfile]:
        with self._lock:
            measured = zip(self._model.steps, self._ready().profile(), strict=True)
        return [StepProfile(step.kind, step.nodes, *figures) for step, figures in measured]

    def trim(self) -> None:
        """Gives back all memory but the states'. The next run allocates what it needs."""
        with self._lock:
            self._ready().trim()

    @property
    def isa(self) -> str:
        with self._lock:
            return self._ready().isa()

    @property
    def arena_bytes(self) -> int:
        """What the last shapes need."""
        with self._lock:
            return self._ready().arena_bytes()

    @property
    def memory_bytes(self) -> int:
        """All that is held for tensors and scratch."""
        with self._lock:
            return self._ready().memory_bytes()

    def _feeds(self, inputs: tuple[Any, ...]) -> Mapping[str, Any] | tuple[Any, ...]:
        if len(inputs) != 1 or isinstance(only := inputs[0], np.ndarray):
            return inputs
        if isinstance(only, Mapping):
            return only
        # A list of the inputs, unless it is the rows of the only one.
        ports = self._model.inputs
        if isinstance(only, list | tuple) and len(only) == len(ports):
            if len(ports) != 1 or getattr(only[0], "ndim", None) == len(ports[0].shape):
                return tuple(only)
        return inputs

    def _new_core(self) -> _core.Player:
        self._threads = count_threads(self._options["threads"])
        limit = self._options["memory_limit"] or 0
        isa, seed = self._options["isa"], self._options["seed"]
        return _core.Player(
            self._model._core, self._threads, isa, limit, seed, next(self._seed_streams)
        )

    def _after_fork(self) -> None:
        self._lock = threading.RLock()
        self._inherited = self._threads > 1 or self._core.busy()

    def _ready(self) -> _core.Player:
        """In a forked child, first moves to a player whose threads and memory are its own."""
        if self._inherited:
            core = self._new_core()
            for index, port in enumerate(self._model.states):
                try:
                    core.restore_state(index, self._core.read_state(index))
                except Error:
                    self._lost_states.add(port.name)
            self._core, self._inherited = core, False
        return self._core

    def _intact(self) -> _core.Player:
        core = self._ready()
        if self._lost_states:
            raise Error(
                "the process was forked in the middle of a run; reset or restore the states"
            )
        return core

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return attributes_but(self, "_core", "_lock", "_seed_streams"), self.read_states()

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, Array]]) -> None:
        attributes, states = state
        vars(self).update(attributes)
        Player.__init__(self, self._model, **self._options)
        self.restore_states(states)


def _limit(option: str, value: float) -> int:
    if not value >= 1:
        raise ValueError(f"{option}: expected a number from 1 up, or None, got {value}")
    return int(min(value, UNBOUNDED))


def _microseconds(seconds: float) -> int:
    """At least 1, since 0 means no timeout."""
    if math.isnan(seconds):
        raise ValueError("timeout: expected seconds, got NaN")
    return int(min(max(seconds * 1e6, 1), UNBOUNDED))
