"""Lets objects mend themselves in a forked child, which has none of its parent's other threads."""

import os
import weakref
from typing import Protocol


class Forkable(Protocol):
    def _after_fork(self) -> None: ...


_objects: weakref.WeakSet[Forkable] = weakref.WeakSet()


def watch(forkable: Forkable) -> None:
    _objects.add(forkable)


def _tell_all() -> None:
    for forkable in list(_objects):
        forkable._after_fork()


os.register_at_fork(after_in_child=_tell_all)
