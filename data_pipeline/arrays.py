"""Ragged data is one flat array plus lengths. These helpers work on that pair."""

from collections.abc import Iterable, Iterator

import numpy as np


def strings(values: Iterable[str]) -> np.ndarray:
    """An array of Python strings. NumPy's own string type would pad each one to the longest."""
    return np.fromiter(values, object)


def bounds(lengths: np.ndarray) -> np.ndarray:
    """Where each segment starts, and then where the last one ends: [2, 3] gives [0, 2, 5]."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The indices of some segments, joined: starts [7, 1] and lengths [2, 3] give [7, 8, 1, 2, 3]."""
    edges = bounds(lengths)
    return np.arange(edges[-1]) + np.repeat(starts - edges[:-1], lengths)


def runs(sizes: Iterable[int], budget: int) -> Iterator[slice]:
    """Cut a sequence into consecutive runs whose sizes add up to `budget` at most, or hold one item."""
    start, end, total = 0, 0, 0
    for size in sizes:
        if end > start and total + size > budget:
            yield slice(start, end)
            start, total = end, 0
        end, total = end + 1, total + size
    if end > start:
        yield slice(start, end)


def distinct(values: Iterable[str]) -> tuple[list[str], np.ndarray]:
    """The distinct values in order of appearance, and each value's place among them."""
    places: dict[str, int] = {}
    inverse = np.array([places.setdefault(value, len(places)) for value in values], np.int64)
    return list(places), inverse
