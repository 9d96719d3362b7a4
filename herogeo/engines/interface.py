"""Three ways to compute the same thing: every node's vector, by HERO's recursive Bi-GRU.

An engine takes
    leaves   (leaves, dim): the table that word nodes point into
    forest   the trees, as flat arrays
    weights  (sets, 3 half, 6 half), where half = dim / 2; see `gate`. For attention, (sets, 4 dim, dim):
             Q, K, V and O, one above the other, each as `torch.nn.Linear` holds it
and returns `NodeVectors`, with gradients for `leaves` and `weights`.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from data_pipeline.errors import InputError
from herogeo.recipes import Aggregator

UPDATE, CANDIDATE, RESET = range(3)
HEADS = 10


class Forest(NamedTuple):
    """Ordered trees. A child comes before its parent and after its elder siblings."""

    parent: np.ndarray  #: (nodes,) int64; -1 at a root
    key: np.ndarray  #: (nodes,) int64: a row of `leaves` for a childless node, else a set of `weights`


class NodeVectors(NamedTuple):
    """Node i's vector is `table[row[i]]`. Identical subtrees may share a row."""

    table: Tensor
    row: Tensor

    def of(self, nodes: np.ndarray | slice = slice(None)) -> Tensor:
        if isinstance(nodes, np.ndarray) and nodes.dtype != bool:
            # Indexing by a host array would wait for the card to finish all that it has been given.
            return self.table.index_select(0, self.row[send([nodes], self.row.device)[0]])
        return self.table.index_select(0, self.row[nodes])


#: Fused on a CPU also takes the weights as a list of sets.
Engine = Callable[[Tensor, Forest, Any], NodeVectors]


def gate(weight: Tensor, which: int) -> tuple[Tensor, Tensor]:
    """One gate's Wᵀ (2, dim, half) and Uᵀ (2, half, half), forward direction first.

    A set of weights is one matrix: W's rows above U's, and a block of columns a gate and direction.
    """
    half = weight.shape[1] // 6
    both = weight.view(3 * half, 3, 2, half)[:, which].transpose(0, 1)
    return both[:, : 2 * half], both[:, 2 * half :]


def initial_weight(dim: int, aggregator: Aggregator = "bigru") -> Tensor:
    """One set of weights, drawn so that a vector keeps about its length from one level to the next."""
    if aggregator == "attention":
        if dim < HEADS or dim % HEADS:
            raise InputError(
                f"attention has {HEADS} heads, so the width must be a multiple of that; got {dim}"
            )
        # O undoes V, so that a parent starts as a weighted mean of its children.
        value = torch.nn.init.orthogonal_(torch.empty(dim, dim))
        return torch.cat([torch.randn(2 * dim, dim) * dim**-0.5, value, value.T])
    if dim < 2 or dim % 2:
        raise InputError(f"the width must be even, as each direction takes half of it; got {dim}")
    weight = torch.randn(3 * dim // 2, 3 * dim) * dim**-0.5
    gate(weight, CANDIDATE)[0].mul_(2)  # the update gate starts half closed
    return weight


def send(
    arrays: Sequence[np.ndarray], device: torch.device, dtype: torch.dtype = torch.int64
) -> list[Tensor]:
    """Index arrays to a device in one copy, for which the host does not wait on CUDA."""
    # Each starts on a multiple of 16 bytes, or Triton would compile a kernel for every mix of alignments.
    *starts, size = accumulate((array.size + -array.size % 4 for array in arrays), initial=0)
    cuda = device.type == "cuda"
    packed = torch.empty(size, dtype=dtype, device="cpu", pin_memory=cuda)
    for start, array in zip(starts, arrays, strict=True):
        packed.numpy()[start : start + array.size] = array.ravel()
    there = packed.to(device, non_blocking=cuda)
    return [
        there.narrow(0, start, array.size).view(array.shape)
        for start, array in zip(starts, arrays, strict=True)
    ]


def can_be_paired(dim: int) -> bool:
    """Whether a direction's state is whole pairs of bfloat16, and they fill a register."""
    return dim % 4 == 0 and dim >= 64
