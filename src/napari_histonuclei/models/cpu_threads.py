"""How many threads PyTorch works with on the CPU, and how they wait.

A count is set for the calling thread alone, so a host program's PyTorch keeps its own.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

_SETTING = threading.Lock()
#: Training is taken to compete for its cores once it is pre-empted this often within one look.
_LOOK_SECONDS, _PRE_EMPTIONS = 0.2, 20


def _in_new_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def _set_own_count(count: int) -> int:
    """Set this thread's count, and return what it was."""
    import torch

    with _SETTING:
        earlier = torch.get_num_threads()
        if count != earlier:
            # PyTorch also makes the count the default for new threads, so that is put back.
            default = _in_new_thread(torch.get_num_threads)
            torch.set_num_threads(count)
            _in_new_thread(torch.set_num_threads, default)
    return earlier


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Run this thread's PyTorch operations on ``count`` threads.

    A tile's task takes one: a core for each task is twice as quick as sharing all of them.
    """
    earlier = _set_own_count(count)
    try:
        yield
    finally:
        _set_own_count(earlier)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _stop_spinning_when_crowded(finished: threading.Event) -> None:
    """Make OpenMP's threads sleep between operations, from when they first compete for a core.

    GNU OpenMP reads its wait policy only as it loads. But it also stops spinning while it has more
    threads than there are cores, so this thread starts such a team, which ends when it does.
    """
    if sys.platform == "linux":
        import resource

        import torch

        seen = resource.getrusage(resource.RUSAGE_SELF).ru_nivcsw
        while not finished.wait(_LOOK_SECONDS):
            earlier, seen = seen, resource.getrusage(resource.RUSAGE_SELF).ru_nivcsw
            if seen - earlier >= _PRE_EMPTIONS:
                with torch_threads(usable_cores() + 1):
                    torch.zeros(1_000_000).add_(1)  # large enough to be shared out
                    finished.wait()


@cache
def _thread_pools() -> Any:
    """Finding the loaded libraries takes tens of milliseconds. NumPy's is always among them."""
    from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

    return ThreadpoolController().select(threading_layer="pthreads")


@contextmanager
def _one_numpy_thread() -> Iterator[None]:
    """Pools that are already at one are left alone, so that overlapping trainings restore them."""
    pools = _thread_pools()
    wide = [pool["filepath"] for pool in pools.info() if pool["num_threads"] > 1]
    with pools.select(filepath=wide).limit(limits=1):
        yield


@contextmanager
def training_threads() -> Iterator[None]:
    """Let training share the computer with other work.

    PyTorch's threads spin between operations. When one shares a core with another program, every
    operation waits out a time slice, and seconds become minutes. So training takes at most half of
    the logical cores, which with two on each physical core is PyTorch's usual number. That number
    does not follow the load, since a seed's result depends on it.

    NumPy's pool spins too. It has one count for the whole process, which is 1 until the block ends.
    """
    import torch

    with _SETTING:
        count = min(torch.get_num_threads(), max(1, usable_cores() // 2))
    finished = threading.Event()
    with torch_threads(count), _one_numpy_thread(), ThreadPoolExecutor(1) as watcher:
        if count > 1:
            watcher.submit(_stop_spinning_when_crowded, finished)
        try:
            yield
        finally:
            finished.set()
