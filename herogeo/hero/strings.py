"""A long sequence of strings with few distinct values, so that Python handles each value only once."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from data_pipeline.arrays import distinct


class Strings(NamedTuple):
    """The sequence `[names[code] for code in codes]`."""

    names: list[str]
    codes: np.ndarray

    @classmethod
    def join(cls, arrays: Iterable[np.ndarray]) -> "Strings":
        """The concatenation of some arrays of Python strings."""
        values = np.concatenate(list(arrays), dtype=object)
        # Equal words of a corpus are mostly one object, so grouping them by address first saves most of the
        # work. The bytes of an array of objects are their addresses.
        codes, addresses = pd.factorize(np.frombuffer(values.tobytes(), np.intp))
        examples = np.empty(len(addresses), np.intp)
        examples[codes] = np.arange(len(values))
        names, numbers = distinct(values[examples].tolist())
        return cls(names, numbers[codes])

    def map(self, function: Callable[[str], str]) -> "Strings":
        """The function's result for each string."""
        names, numbers = distinct(map(function, self.names))
        return Strings(names, numbers[self.codes])

    def take(self, places: np.ndarray) -> "Strings":
        """The strings at these places, without the names that they do not use."""
        codes, used = pd.factorize(self.codes[places])
        return Strings([self.names[number] for number in used.tolist()], codes)

    def plus(self, other: "Strings") -> "Strings":
        """Each string followed by the other sequence's string at the same place."""
        codes, pairs = pd.factorize(self.codes * len(other.names) + other.codes)
        numbers = (divmod(pair, len(other.names)) for pair in pairs.tolist())
        return Strings([self.names[left] + other.names[right] for left, right in numbers], codes)
