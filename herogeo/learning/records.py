"""Arrays that are written once and read in any order, from memory or, if they are many, from disk."""

from collections.abc import Iterable
from tempfile import SpooledTemporaryFile
from threading import Lock
from weakref import finalize

import numpy as np

from data_pipeline.arrays import bounds

#: In bytes. The rest goes to a temporary file, which is what lets a corpus be larger than memory.
_IN_MEMORY = 80_000_000


class Records:
    """A sequence of one-dimensional arrays of one `kind`, whose lengths are in `sizes`."""

    def __init__(self, arrays: Iterable[np.ndarray], kind: np.dtype) -> None:
        self._kind = kind
        self._store = SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._reading = Lock()
        finalize(self, self._store.close)
        written = (self._store.write(array.tobytes()) for array in arrays)
        self.sizes = np.fromiter(written, np.int64) // kind.itemsize
        self._starts = bounds(self.sizes) * kind.itemsize

    def read(self, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The arrays with these numbers end to end, and their bounds. Any thread may call this."""
        edges = bounds(self.sizes[members])
        joined = np.empty(edges[-1], self._kind)
        raw = joined.view(np.uint8).data
        places = (edges * self._kind.itemsize).tolist()
        with self._reading:
            for stored, start, end in zip(self._starts[members].tolist(), places, places[1:], strict=False):
                self._store.seek(stored)
                self._store.readinto(raw[start:end])
        return joined, edges
