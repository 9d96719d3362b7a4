"""Passes over many weights, whose speed is that of memory and not of arithmetic."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from herogeo.engines.threads import side_by_side, thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")
#: The items are short, so further threads would mostly wait for memory and for Python's lock.
MOST_THREADS = 4


def map_over_memory(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`[function(item) for item in items]` on a few threads. The function should release Python's lock."""
    results: list[Any] = [None] * len(items)
    places = iter(range(len(items)))

    def work(_: int) -> None:
        for place in places:
            results[place] = function(items[place])

    side_by_side(work, min(thread_count(), MOST_THREADS, len(items)))
    return results
