"""The sweeps' products: in float32, or with a `Rounding` on operands in bfloat16, with sums in float32.

One instruction multiplies two pairs in each lane. Step k of a product is paired with step k + depth / 2,
so that rounding needs no shuffle, whichever way a matrix lies. A right operand is "folded": the first half
of its rows holds all of its pairs.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from data_pipeline.simd import NOTHING_SOON, Soon, inlined, kernel, out_of_line, product, strided
from data_pipeline.simd.floats import HAS_BFLOAT16, LANES, leading, load, paired, store, stream, unpaired
from data_pipeline.simd.registers import matrix_at
from herogeo.engines.cpu.buffers import padded
from herogeo.engines.cpu.memory import recycled

#: With fewer rows than this, rounding both operands of a gradient costs more than it saves.
_FEWEST_ROWS = 16


class Rounding(NamedTuple):
    """The arrays in which a sweep rounds its operands."""

    is_on: bool
    pairs: np.ndarray  #: room for a left operand
    weights: np.ndarray  #: (sets, 3 half, 6 half), with W and U folded
    is_folded: np.ndarray  #: (sets,)

    @classmethod
    def for_blocks(cls, edges: int, dim: int, sets: int) -> "Rounding":
        """Room for blocks of so many edges, and for so many weight sets."""
        pairs = recycled(edges, padded(dim)).view(np.uint32)
        return cls(True, pairs, recycled(sets, 3 * dim // 2, 3 * dim), np.zeros(sets, np.bool_))

    @classmethod
    @cache
    def for_float32(cls) -> "Rounding | None":
        """One that is off, so that one kernel serves both precisions. None where only float32 is used."""
        return cls.for_blocks(0, 0, 0)._replace(is_on=False) if HAS_BFLOAT16 else None


@kernel
def address_of(sets: np.ndarray, which: int, rounding: Rounding | None) -> np.int64:
    """The address of a set of weights: folded, if it has been."""
    if rounding is not None and rounding.is_on and rounding.is_folded[which]:
        return np.int64(rounding.weights[which].ctypes.data)
    return sets[which]


@kernel
def fold_set(sets: np.ndarray, which: int, dim: int, rounding: Rounding | None) -> None:
    """With `rounding`, keep a folded copy of a weight set, unless there is one."""
    if rounding is not None and rounding.is_on and not rounding.is_folded[which]:
        weight = matrix_at(sets[which], 3 * dim // 2, 3 * dim)
        folded = rounding.weights[which]
        _fold(folded[:dim], weight[:dim])
        _fold(folded[dim:], weight[dim:])
        rounding.is_folded[which] = True


@kernel
def fold(matrix: np.ndarray, rounding: Rounding | None) -> None:
    """With `rounding`, fold a matrix in place."""
    if rounding is not None and rounding.is_on:
        _fold(matrix, matrix)


@inlined
def multiply(
    out: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    accumulate: bool,
    rounding: Rounding | None,
    soon: Soon = NOTHING_SOON,
) -> None:
    """As `product`. With `rounding`, `b` is folded."""
    if rounding is not None and rounding.is_on:
        half = len(b) // 2
        pairs = rounding.pairs[: len(a), :half]
        _pair(strided(pairs), strided(a[:, :half]), strided(a[:, half:]))
        product(out, pairs, b[:half], accumulate, soon)
    else:
        product(out, a, b, accumulate, soon)


@inlined
def add_gradient(
    total: np.ndarray, a: np.ndarray, b: np.ndarray, rounding: Rounding | None, soon: Soon = NOTHING_SOON
) -> None:
    """`total += a.T @ b`, which may overwrite `b`."""
    if rounding is not None and rounding.is_on and len(b) >= _FEWEST_ROWS:
        half = (len(b) + 1) // 2
        pairs = rounding.pairs[:half, : a.shape[1]]
        _fold(pairs, a)
        _fold(b, b)
        product(total, pairs.T, b[:half], True, soon)
    elif len(b):
        product(total, a.T, b, True, soon)


@inlined
def record(
    tape: np.ndarray, row: int, column: int, first: Any, second: Any, rounding: Rounding | None
) -> None:
    """Write two registers to a row of the tape."""
    if rounding is not None and rounding.is_on:
        stream(tape, row, column, paired(first, second))
    else:
        stream(tape, row, 2 * column, first)
        stream(tape, row, 2 * column + LANES, second)


@inlined
def recall(tape: np.ndarray, row: int, column: int, rounding: Rounding | None) -> Any:
    """The two registers that `record` wrote."""
    if rounding is not None and rounding.is_on:
        return unpaired(load(tape, row, column))
    return load(tape, row, 2 * column), load(tape, row, 2 * column + LANES)


@inlined
def _fold(folded: np.ndarray, matrix: np.ndarray) -> None:
    half = (len(matrix) + 1) // 2
    _pair(strided(folded[:half]), strided(matrix[:half]), strided(matrix[half:]))


@out_of_line
def _pair(pairs: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    """Round two matrices into pairs. If `high` lacks the last row, zeros stand in for it.

    The last register overlaps the one before, so it is read first.
    """
    last = pairs.shape[1] - LANES
    for row in range(len(pairs)):
        other, lanes = (row, LANES) if row < len(high) else (0, 0)
        tail = paired(load(low, row, last), leading(load(high, other, last), lanes))
        for column in range(0, last, LANES):
            store(
                pairs, row, column, paired(load(low, row, column), leading(load(high, other, column), lanes))
            )
        store(pairs, row, last, tail)
