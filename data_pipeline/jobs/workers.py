"""`map` on this machine's cores or on a Dask cluster: in order, and with few results waiting at a time."""

import logging
import multiprocessing
import os
import pickle
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Future
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from data_pipeline.errors import InputError, need

log = logging.getLogger(__name__)
Item = TypeVar("Item")
Result = TypeVar("Result")
#: A worker takes about as long to start as this many items take.
_ITEMS_A_WORKER = 2
#: Items handed to each worker ahead of time, so that it never waits for the next.
_AHEAD = 3
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_AGAIN = "Run the command again to go on."
_one_at_a_time = threading.Lock()


@cache
def usable_cores() -> int:
    """The cores that this process may use, given its affinity and its container's CPU quota."""
    from joblib import cpu_count

    return cpu_count()


def map_locally(
    function: Callable[[Item], Result], items: Iterable[Item], count: int, workers: int | None
) -> Generator[Result, None, None]:
    """Of `count` items. This process is one of the `workers`, which saves starting one, and its memory."""
    helpers = _helpers(count, workers)
    if not helpers:
        yield from map(function, items)
        return
    from joblib.externals.loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(helpers, initializer=_end_with, initargs=(os.getpid(),), env=_ONE_THREAD)
    waiting = deque[Future[Result]]()
    try:
        for number, item in enumerate(items):
            if sum(not future.done() for future in waiting) < helpers * min(_AHEAD, count - number):
                with _interrupts_held():
                    waiting.append(pool.submit(function, item))
            else:
                (own := Future[Result]()).set_result(function(item))
                waiting.append(own)
            if waiting[0].done() or len(waiting) > _AHEAD * (helpers + 2):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    except BrokenExecutor as error:
        raise InputError(f"a worker was killed, perhaps for want of memory. {_AGAIN}") from error
    finally:
        _let_start(waiting)
        pool.shutdown(kill_workers=True)


def map_on_cluster(
    function: Callable[[Item], Result], items: Iterable[Item], address: str
) -> Generator[Result, None, None]:
    """Dask runs an item again elsewhere if its worker dies."""
    distributed = need("distributed", "dask")
    waiting = deque[Any]()
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address} ({error}).") from error
    try:
        if not client.nthreads():
            log.info("waiting for a worker to join %s", address)
        for number, item in enumerate(items):
            if number % _AHEAD == 0:  # workers come and go
                window = _AHEAD * max(len(client.nthreads()), 1)
            # As bytes, a task is neither searched by Dask nor unpacked by the scheduler.
            waiting.append(client.submit(_run, pickle.dumps((function, item)), pure=False))
            while len(waiting) > window:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    except (distributed.KilledWorker, CancelledError, distributed.comm.CommClosedError) as error:
        raise InputError(f"the cluster at {address} lost a shard: {error!s:.300} {_AGAIN}") from error
    finally:
        client.close()


def _helpers(count: int, workers: int | None) -> int:
    useful = count // _ITEMS_A_WORKER
    if useful < 2 or workers == 1 or multiprocessing.current_process().daemon:  # which may have no children
        return 0
    return min(workers or usable_cores(), useful) - 1


def _let_start(futures: Iterable[Future[Any]]) -> None:
    """Killed before its thread has picked up an item, loky's pool would print a traceback."""
    deadline = time.monotonic() + 0.5
    while time.monotonic() < deadline and not all(one.running() or one.done() for one in futures):
        time.sleep(0.005)


def _run(task: bytes) -> Any:
    with _one_at_a_time:  # a worker's threads share one parser and one model
        function, item = pickle.loads(task)
        return function(item)


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """A worker that starts in this block never hears Ctrl-C, and so prints no traceback for it."""
    mask = getattr(signal, "pthread_sigmask", None)  # Windows has none
    before = mask and mask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        if mask:
            mask(signal.SIG_SETMASK, before)


def _end_with(parent_id: int) -> None:
    """End this worker when the process that started it ends, even by a kill."""

    def watch() -> None:
        parent = multiprocessing.parent_process()
        # On Windows `getppid` never changes, and only there does loky give a worker a handle to wait on.
        if parent and parent.sentinel is not None:
            parent.join()
        else:
            while os.getppid() == parent_id:
                time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
