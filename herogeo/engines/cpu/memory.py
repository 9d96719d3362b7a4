"""Large arrays whose memory is used again. Fresh pages from the system cost a tenth of a training step."""

import math
import os
from collections import deque
from contextlib import suppress
from weakref import finalize

import numpy as np

#: In floats. The allocator itself keeps smaller ones, and larger ones are too much to hold on to.
_SMALLEST, _LARGEST = 2**17, 2**25
#: Each lane of a sweep needs arrays of the same sizes.
_LANES = os.cpu_count() or 1
#: Idle memory by its size. Appending and popping are atomic, so threads need no lock.
_idle: dict[int, deque[memoryview]] = {}


def recycled(*shape: int) -> np.ndarray:
    """Like `np.empty`, for float32, starting on a cache line."""
    size = math.prod(shape)
    if not _SMALLEST <= size <= _LARGEST:
        return _aligned(size).reshape(shape)
    room, memory = 1 << (size - 1).bit_length(), None
    idle = _idle.setdefault(room, deque(maxlen=max(_LARGEST // room, _LANES)))
    with suppress(IndexError):
        memory = idle.pop()
    memory = memory or _aligned(room).data
    # Every view refers to this array, so it dies last.
    array = np.frombuffer(memory, np.float32, size)
    finalize(array, idle.append, memory)
    return array.reshape(shape)


def _aligned(size: int) -> np.ndarray:
    spacious = np.empty(size + 16, np.float32)
    return spacious[-spacious.ctypes.data % 64 // 4 :][:size]
