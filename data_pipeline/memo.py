"""A cache for functions that are called once for each word or character."""

from collections.abc import Callable
from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")
_MOST_ENTRIES = 2**17


class Memo(dict[Key, Value]):
    """`memo[key]` is `function(key)`, computed once. When it is full, it starts again.

    It is several times quicker than `lru_cache`, gives the garbage collector nothing to visit, and can be
    the table of `str.translate`.
    """

    def __init__(self, function: Callable[[Key], Value]) -> None:
        self._function = function

    def __missing__(self, key: Key) -> Value:
        if len(self) >= _MOST_ENTRIES:
            self.clear()
        self[key] = value = self._function(key)
        return value
