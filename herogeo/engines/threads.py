"""How many threads herogeo uses, and how it spreads work over them.

PyTorch and BLAS share each operation among threads that spin while they wait. HERO's operations are short,
so the spinning costs more than the sharing gains, and far more beside another program. herogeo therefore
runs each operation on one thread, and gives whole batches or trees to its own threads, which sleep when idle.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, lru_cache, partial
from itertools import chain, islice
from typing import Generic, Self, TypeVar

import torch
from threadpoolctl import ThreadpoolController

from data_pipeline.jobs.workers import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")
#: The number that `use_threads` was given, which may exceed the usable cores.
_requested: int | None = None


class _ThreadState(threading.local):
    #: Inside `own_threads`, the number of threads that PyTorch handed over.
    count: int | None = None


_state = _ThreadState()
#: Within the work of a `Background`: set once its result is no longer wanted.
_abandoned = ContextVar("abandoned", default=threading.Event())  # noqa: B039


def use_threads(count: int | None) -> None:
    """Set the process's number of threads. None keeps PyTorch's number, up to the usable cores."""
    global _requested
    _requested = count
    torch.set_num_threads(count or thread_count())


def thread_count() -> int:
    """The threads that the caller may use: PyTorch's number, within the process's affinity and CPU quota."""
    if _state.count:
        return _state.count
    count = torch.get_num_threads()
    return count if count in (1, _requested) else min(count, usable_cores())


@contextmanager
def own_threads() -> Iterator[None]:
    """In this block or decorated function, PyTorch and BLAS use one thread. `thread_count` is unchanged."""
    if _state.count:
        yield
        return
    with _threads(for_torch=1, for_herogeo=thread_count()), _blas(len(sys.modules)).limit(limits=1):
        yield


@contextmanager
def torch_threads() -> Iterator[None]:
    """Give PyTorch the `thread_count` threads, for operations as large as a transformer's."""
    with _threads(for_torch=thread_count(), for_herogeo=None):
        yield


def map_in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`[function(item) for item in items]`, computed on `thread_count` threads.

    Each call has one thread to itself, and sees the caller's gradient mode and context variables. Only the
    caller's thread reads `items`, a few ahead of the work. A single item keeps all the threads.
    """
    return list(stream_in_threads(function, items))


def stream_in_threads(
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Generator[Result, None, None]:
    """`map_in_threads`, a result at a time. Use `contextlib.closing`: until it ends, `own_threads` holds."""
    with own_threads():
        count, rest = thread_count(), iter(items)
        first = list(islice(rest, min(count, 2)))
        if len(first) < 2:
            yield from map(function, chain(first, rest))
            return
        function = partial(_call, function, torch.is_inference_mode_enabled(), torch.is_grad_enabled())
        pool = ThreadPoolExecutor(count, "herogeo", initializer=_start_thread)
        waiting = deque[Future[Result]]()
        try:
            for item in chain(first, rest):
                waiting.append(pool.submit(copy_context().run, function, item))
                if len(waiting) > 2 * count:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


class Background(Generic[Result]):
    """Work that may fill the time in which other work leaves a core idle. Use it within `own_threads`.

    On leaving its `with` block, unfinished work stops at its next item of `map_in_threads`.
    """

    def __init__(self, work: Callable[[], Result]) -> None:
        #: Gives the work's result: it waits if the work was started, and otherwise does it.
        self.result = self._work = work
        self._abandoned = threading.Event()
        self._pool = ThreadPoolExecutor(1, "herogeo-background", partial(_start_thread, thread_count()))

    def start(self) -> None:
        """Begin on another thread, if there may be one."""
        if thread_count() > 1:
            context = copy_context()
            context.run(_abandoned.set, self._abandoned)
            self.result = self._pool.submit(context.run, self._work).result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._abandoned.set()
        self._pool.shutdown()


def side_by_side(work: Callable[[int], Result], count: int) -> list[Result]:
    """`[work(0), ..., work(count - 1)]` at once, on standing threads. This suits short, compiled work.

    The caller takes over any call whose thread has not yet been given a core.
    """
    others = {number: _standing_pool(os.getpid()).submit(work, number) for number in range(1, count)}
    done = {0: work(0)} | {number: work(number) for number in reversed(others) if others[number].cancel()}
    return [done[number] if number in done else others[number].result() for number in range(count)]


@cache
def _standing_pool(process: int) -> ThreadPoolExecutor:
    """One for each process, as a fork takes no thread along."""
    return ThreadPoolExecutor(os.cpu_count(), f"herogeo-{process}")


def _call(function: Callable[[Item], Result], inference: bool, gradients: bool, item: Item) -> Result:
    if _abandoned.get().is_set():
        raise CancelledError
    with torch.inference_mode(inference), torch.set_grad_enabled(gradients):
        return function(item)


def _start_thread(for_herogeo: int = 1) -> None:
    _state.count = for_herogeo
    torch.set_num_threads(1)


@contextmanager
def _threads(for_torch: int, for_herogeo: int | None) -> Iterator[None]:
    earlier_torch, earlier_herogeo = torch.get_num_threads(), _state.count
    try:
        _state.count = for_herogeo
        torch.set_num_threads(for_torch)
        yield
    finally:
        _state.count = earlier_herogeo
        torch.set_num_threads(earlier_torch)


@lru_cache(1)
def _blas(imported_modules: int) -> ThreadpoolController:
    """The loaded BLAS libraries. The search takes milliseconds, so it is repeated only after an import."""
    return ThreadpoolController().select(user_api="blas")
