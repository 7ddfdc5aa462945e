"""The worker threads that all players of a process share, by how many a run may use."""

import os
import weakref

from . import _core

_pools: weakref.WeakValueDictionary[int, _core.Pool] = weakref.WeakValueDictionary()


def shared_pool(threads: int) -> _core.Pool | None:
    """None for one thread. The workers end with the last player that has them."""
    if threads <= 1:
        return None
    return _pools.get(threads) or _pools.setdefault(threads, _core.Pool(threads))


# A forked child has none of its parent's workers.
os.register_at_fork(after_in_child=_pools.clear)
