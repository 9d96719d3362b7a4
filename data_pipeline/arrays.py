"""Ragged data is one flat array plus lengths. These helpers work on that pair."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")


def strings(values: Iterable[str]) -> np.ndarray:
    """An array of Python strings. NumPy's own string type would pad each one to the longest."""
    return np.fromiter(values, object)


def aligned(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Like `np.empty`, but starting on a cache line, so that no register's load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + 64, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % 64)


def keep_freed_memory() -> None:
    """Have the allocator reuse arrays of a few megabytes. Fresh pages would cost a tenth of the time.

    glibc does so once it has freed one larger block; see M_MMAP_THRESHOLD in mallopt's manual.
    """
    np.empty(30_000_000, np.uint8)


def bounds(lengths: np.ndarray) -> np.ndarray:
    """Where each segment starts, and then where the last one ends: [2, 3] gives [0, 2, 5]."""
    edges = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=edges[1:])
    return edges


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The indices of some segments, joined: starts [7, 1] and lengths [2, 3] give [7, 8, 1, 2, 3]."""
    edges = bounds(lengths)
    return np.arange(edges[-1]) + np.repeat(starts - edges[:-1], lengths)


def run_lengths(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The value and the length of each run: [4, 4, 7] gives [4, 7] and [2, 1]."""
    is_edge = np.ones(len(values) + 1, bool)
    np.not_equal(values[1:], values[:-1], out=is_edge[1:-1])
    edges = np.flatnonzero(is_edge)
    return values[edges[:-1]], edges[1:] - edges[:-1]


def within_budget(items: Iterable[Item], size: Callable[[Item], int], budget: int) -> Iterator[list[Item]]:
    """Consecutive items in lists whose sizes add up to `budget` at most. A larger item stands alone."""
    chunk: list[Item] = []
    total = 0
    for item in items:
        own = size(item)
        if chunk and total + own > budget:
            yield chunk
            chunk = []
            total = 0
        chunk.append(item)
        total += own
    if chunk:
        yield chunk


def slices_within_budget(sizes: Iterable[int], budget: int) -> Iterator[slice]:
    """The slices that `within_budget` cuts: sizes [2, 3, 4] and a budget of 5 give [0:2] and [2:3]."""
    start = 0
    for chunk in within_budget(sizes, int, budget):
        yield slice(start, start + len(chunk))
        start += len(chunk)


def distinct(values: Iterable[str]) -> tuple[list[str], np.ndarray]:
    """The distinct values in order of appearance, and each value's place among them."""
    places: dict[str, int] = defaultdict(count().__next__)
    inverse = np.fromiter(map(places.__getitem__, values), np.int64)
    return list(places), inverse
