"""Run a function over tiles with Dask, yielding results as they finish."""

from __future__ import annotations

import operator
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import cv2
import dask.threaded
from dask.system import CPU_COUNT
from dask.task_spec import Task

from ..errors import HistonucleiError
from .tiles import Tile

Result = TypeVar("Result")
#: Called before each batch; returns a test for tiles that should go first, or None for no change.
Focus = Callable[[], Callable[[Tile], bool] | None]

#: Each worker holds about 100 MB.
_MAX_DEFAULT_WORKERS = 12
_BATCHES_IN_FLIGHT = 3


def default_workers() -> int:
    return int(min(CPU_COUNT, _MAX_DEFAULT_WORKERS))


def run_tiles(
    task: Callable[[Tile], Result],
    tiles: Sequence[Tile],
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    focus: Focus | None = None,
) -> Generator[Result, None, None]:
    """Yield ``task(tile)`` for every tile. Closing the generator cancels the rest.

    Tiles go to Dask in small graphs that overlap in time. That bounds memory, keeps every worker
    busy, and lets the order follow the user's view.
    """
    if workers is not None and workers < 1:
        raise HistonucleiError("The number of workers must be at least 1.")
    waiting = deque(tiles)
    running: deque[Future[Any]] = deque()
    name = f"tile-{uuid.uuid4().hex}"
    backend = _cluster(task, scheduler) if scheduler else _threads(task, workers)
    with ThreadPoolExecutor(_BATCHES_IN_FLIGHT) as drivers, backend as (get, shared, width):
        while waiting or running:
            while waiting and len(running) < _BATCHES_IN_FLIGHT:
                if focus and (in_view := focus()):
                    waiting = deque(sorted(waiting, key=lambda tile: (not in_view(tile), tile.row)))
                batch = [waiting.popleft() for _ in range(min(width, len(waiting)))]
                tasks = [Task((name, *t[:2]), operator.call, shared, t) for t in batch]
                graph = {one.key: one for one in tasks}
                running.append(drivers.submit(get, graph, list(graph)))
            yield from running.popleft().result()


_Backend = tuple[Callable[..., Any], Any, int]


@contextmanager
def _threads(task: Any, workers: int | None) -> Iterator[_Backend]:
    count = workers or default_workers()
    pool = ThreadPoolExecutor(count, thread_name_prefix="histonuclei")
    # OpenCV's own threads would only compete with the other tiles.
    opencv_threads = cv2.getNumThreads()
    if count > 1:
        cv2.setNumThreads(1)
    try:
        # Dask's callbacks are global, and those of napari's drawing must not fire here.
        yield partial(dask.threaded.get, pool=pool, callbacks=[]), task, count
    finally:
        pool.shutdown(cancel_futures=True)
        if count > 1:
            cv2.setNumThreads(opencv_threads)


@contextmanager
def _cluster(task: Any, address: str) -> Iterator[_Backend]:
    try:
        from distributed import Client
    except ImportError as error:
        raise HistonucleiError(
            "Clusters need the 'cluster' extra: pip install '.[cluster]'."
        ) from error
    try:
        client = Client(address, set_as_default=False, timeout=10)
    except (OSError, ValueError) as error:
        raise HistonucleiError(f"No Dask scheduler answers at {address}.") from error
    with client:
        # Submitted rather than scattered, so that the scheduler can replace a lost worker's copy.
        shared = client.submit(operator.itemgetter(0), (task,), pure=False)
        yield client.get, shared, max(1, sum(client.nthreads().values()))
