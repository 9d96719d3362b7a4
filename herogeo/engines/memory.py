"""Large arrays whose memory is used again. Fresh pages from the system cost a tenth of a training step."""

import math
from collections import deque
from contextlib import suppress
from weakref import finalize

import numpy as np

#: In floats. The allocator itself keeps smaller ones, and larger ones are too much to hold on to.
_SMALLEST, _LARGEST = 2**17, 2**25
#: Idle memory by its size. Appending and popping are atomic, so threads need no lock.
_idle: dict[int, deque[memoryview]] = {}


def recycled(*shape: int) -> np.ndarray:
    """Like `np.empty`, for float32."""
    size = math.prod(shape)
    if not _SMALLEST <= size <= _LARGEST:
        return np.empty(shape, np.float32)
    room, memory = 1 << (size - 1).bit_length(), None
    idle = _idle.setdefault(room, deque(maxlen=_LARGEST // room))
    with suppress(IndexError):
        memory = idle.pop()
    memory = memory or np.empty(room, np.float32).data
    # Every view refers to this array, so it dies last.
    array = np.frombuffer(memory, np.float32, size)
    finalize(array, idle.append, memory)
    return array.reshape(shape)
