"""Which row of a table each leaf reads. Subtrees over the same rows are computed once."""

import numpy as np
import torch
from torch import Tensor

from data_pipeline.errors import InputError
from data_pipeline.simd import compiled
from herogeo.nn.boundary import check_range, integers


def leaf_rows(table: Tensor, ids: Tensor | None, weight: Tensor, dim: int) -> np.ndarray:
    """(leaves,): the row of the table that each leaf reads, after checking the table against the encoder.

    Without `ids` each row is a leaf, and equal rows count as one unless they need gradients. `weight` is
    any parameter of the encoder, which shows its type and device.
    """
    if not isinstance(table, Tensor) or not table.is_floating_point() or table.shape[1:] != (dim,):
        found = (
            f"{table.dtype} of {tuple(table.shape)}" if isinstance(table, Tensor) else type(table).__name__
        )
        raise InputError(f"leaf vectors must be a tensor of floats with the shape (n, {dim}); got {found}")
    mixed = table.dtype != weight.dtype and not torch.is_autocast_enabled(table.device.type)
    if mixed or table.device != weight.device:
        raise InputError(
            f"the leaf vectors are {table.dtype} on {table.device}, but the encoder is {weight.dtype} "
            f"on {weight.device}. Convert one of them with .to()."
        )
    if ids is not None:
        rows = integers(ids, "ids", None)
        check_range(rows, "ids", 0, len(table), "rows of the table")
        return rows
    if not table.is_cpu or table.dtype != torch.float32 or (table.requires_grad and torch.is_grad_enabled()):
        return np.arange(len(table))
    return _earlier_equals(np.ascontiguousarray(table.numpy(force=True)).view(np.uint32))


@compiled
def _earlier_equals(bits: np.ndarray) -> np.ndarray:
    """For each row, an earlier one with the same bits, or itself.

    A hash slot keeps the first row that falls into it, so a rare collision costs some sharing and no time.
    """
    rows, width = bits.shape
    factors = np.empty(width, np.uint32)
    state = 1
    for column in range(width):
        state = state * 0x2545F4914F6CDD1D + 1
        factors[column] = (state >> 32) | 1
    slots = np.full(8 * rows + 1, -1, np.int32)
    same = np.arange(rows)
    for row in range(rows):
        digest = np.uint64(0)
        for column in range(width):
            digest += np.uint64(bits[row, column]) * np.uint64(factors[column])
        slot = digest % np.uint64(len(slots))
        if slots[slot] < 0:
            slots[slot] = row
        first = slots[slot]
        differences = 0
        for column in range(width):
            differences += bits[row, column] != bits[first, column]
        if not differences:
            same[row] = first
    return same
