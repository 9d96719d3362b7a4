"""Large products on operands rounded to bfloat16, with sums in float32.

One instruction multiplies two pairs in each lane. Step k of a product is paired with step k + depth / 2,
so that rounding needs no shuffle, whichever way a matrix lies.
"""

import numpy as np

from data_pipeline.floats import LANES, load, paired, store
from data_pipeline.simd import Soon, kernel, product
from herogeo.engines.schedule import BLOCK_EDGES

#: With a shorter side than this, rounding the operands would cost what it saves.
_SMALLEST = 2 * LANES


def room_for(dim: int) -> np.ndarray:
    """For both operands of any projection in a block of the usual size."""
    side = max(2 * dim, BLOCK_EDGES)
    return np.empty((2, side, side), np.uint32)


@kernel
def rounded_product(
    out: np.ndarray, a: np.ndarray, b: np.ndarray, accumulate: bool, soon: Soon, room: np.ndarray
) -> None:
    """As `product`. The rows or the columns of `a` must be contiguous."""
    (height, width), half = out.shape, len(b) // 2
    if min(height, width, len(b)) < _SMALLEST or max(height, width, half) > room.shape[1]:
        product(out, a, b, accumulate, soon)
        return
    b_pairs = room[1, :half, :width]
    _pair(b_pairs, b[:half], b[half:])
    if a.strides[1] == a.itemsize:
        a_pairs = room[0, :height, :half]
        _pair(a_pairs, a[:, :half], a[:, half:])
    else:
        a_pairs = room[0, :half, :height].T
        _pair(a_pairs.T, a.T[:half], a.T[half:])
    product(out, a_pairs, b_pairs, accumulate, soon)
    if len(b) % 2:
        product(out, a[:, -1:], b[-1:], True)


@kernel
def _pair(pairs: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    height, width = pairs.shape
    for row in range(height):
        for start in range(0, width, LANES):
            column = min(start, width - LANES)
            store(pairs, row, column, paired(load(low, row, column), load(high, row, column)))
