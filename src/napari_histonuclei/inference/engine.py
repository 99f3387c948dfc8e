"""Run a function over tiles with Dask, yielding results as they finish."""

from __future__ import annotations

import operator
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import dask.threaded
from dask.system import CPU_COUNT
from dask.task_spec import Task

from ..core.errors import HistonucleiError
from .shipping import ship

#: A tile, or whatever else one task works on.
Unit = TypeVar("Unit")
Result = TypeVar("Result")
#: Called before each batch; returns a test for tiles that should go first, or None for no change.
Focus = Callable[[], Callable[[Any], bool] | None]

#: Each worker holds about 100 MB.
_MAX_DEFAULT_WORKERS = 12
_BATCHES_IN_FLIGHT = 3


def default_workers() -> int:
    """Choose a number of threads: one for each core, within a limit on memory."""
    return int(min(CPU_COUNT, _MAX_DEFAULT_WORKERS))


def run_tiles(
    task: Callable[[Unit], Result],
    tiles: Sequence[Unit],
    *,
    workers: int | None = None,
    scheduler: Any = None,
    focus: Focus | None = None,
) -> Generator[Result, None, None]:
    """Yield ``task(tile)`` for every tile, in order unless there is a ``focus``.

    Closing the generator cancels the rest.

    Tiles go to Dask in small graphs that overlap in time. That bounds memory, keeps every worker
    busy, and lets the order follow the user's view.
    """
    if workers is not None and workers < 1:
        raise HistonucleiError("The number of workers must be at least 1.")
    waiting = deque(enumerate(tiles))
    running: deque[Future[Any]] = deque()
    name = f"tile-{uuid.uuid4().hex}"
    backend = _cluster(task, scheduler) if scheduler else _threads(task, workers)
    with ThreadPoolExecutor(_BATCHES_IN_FLIGHT) as drivers, backend as (get, shared, width):
        while waiting or running:
            while waiting and len(running) < _BATCHES_IN_FLIGHT:
                if focus and (in_view := focus()):
                    waiting = deque(sorted(waiting, key=lambda one: (not in_view(one[1]), one[0])))
                batch = [waiting.popleft() for _ in range(min(width(), len(waiting)))]
                tasks = [Task((name, n), operator.call, shared, tile) for n, tile in batch]
                graph = {one.key: one for one in tasks}
                running.append(drivers.submit(get, graph, list(graph)))
            yield from running.popleft().result()


_Backend = tuple[Callable[..., Any], Any, Callable[[], int]]


@contextmanager
def _threads(task: Any, workers: int | None) -> Iterator[_Backend]:
    count = workers or default_workers()
    pool = ThreadPoolExecutor(count, thread_name_prefix="histonuclei")
    try:
        # Dask's callbacks are global, and those of napari's drawing must not fire here.
        yield partial(dask.threaded.get, pool=pool, callbacks=[]), task, lambda: count
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def connected(scheduler: Any) -> Iterator[Any]:
    """Connect to an address, so that many runs share a client. A client or None is passed on."""
    if not isinstance(scheduler, str):
        yield scheduler
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise HistonucleiError(
            "Clusters need the 'cluster' extra: pip install '.[cluster]'."
        ) from error
    try:
        client = Client(scheduler, set_as_default=False, timeout=10)
    except (OSError, ValueError) as error:
        raise HistonucleiError(f"No Dask scheduler answers at {scheduler}.") from error
    with client:
        yield client


@contextmanager
def _cluster(task: Any, scheduler: Any) -> Iterator[_Backend]:
    with connected(scheduler) as client:
        if not client.nthreads():
            warnings.warn("The cluster has no workers yet. Waiting for one.", stacklevel=2)
        shared = ship(client, task)

        def width() -> int:  # workers may join while it runs
            return max(1, sum(client.nthreads().values()))

        yield client.get, shared, width
