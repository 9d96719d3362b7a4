"""Large arrays whose memory is used again. Fresh pages from the system cost a tenth of a training step."""

import math
from weakref import finalize

import numpy as np

from data_pipeline.arrays import aligned, keep_freed_memory

#: In floats. The allocator itself keeps smaller ones, and larger ones are too much to hold on to.
_SMALLEST, _LARGEST = 2**17, 2**25
#: Idle memory by its size: never more than was once in use. Threads need no lock to append or pop.
_idle: dict[int, list[memoryview]] = {}
keep_freed_memory()


def recycled(*shape: int) -> np.ndarray:
    """Like `np.empty`, for float32, starting on a cache line."""
    size = math.prod(shape)
    if not _SMALLEST <= size <= _LARGEST:
        return aligned(shape, np.float32)
    room = 1 << (size - 1).bit_length()
    idle = _idle.setdefault(room, [])
    try:
        memory = idle.pop()
    except IndexError:
        memory = aligned((room,), np.float32).data
    # Every view refers to this array, so it dies last.
    array = np.frombuffer(memory, np.float32, size)
    finalize(array, idle.append, memory)
    return array.reshape(shape)
