"""What all engines have in common. An engine computes every node's vector from the bottom up.

Each one is a function `encode(leaves, forest, weights)`:

    leaves   (leaves, dim): the table that word nodes point into
    forest   the trees, as flat arrays
    weights  a sequence of weight sets: a list of matrices, or one tensor that stacks them.
             A Bi-GRU's set is (3 half, 6 half), where half = dim / 2; see `gate`. Attention's is
             (4 dim, dim): Q, K, V and O, one above the other, each as `torch.nn.Linear` holds it.
             A custom aggregator's set is the PyG `Aggregation` itself.

It returns `NodeVectors`, with gradients for `leaves` and `weights`.
"""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from data_pipeline.arrays import bounds
from data_pipeline.errors import InputError
from herogeo.engines.forest import CANDIDATE, Forest
from herogeo.recipes import Aggregator

HEADS = 10
AggregatorKind = Literal[Aggregator, "custom"]


class NodeVectors(NamedTuple):
    """Node i's vector is `table[row[i]]`. Identical subtrees may share a row."""

    table: Tensor
    row: Tensor

    def of(self, nodes: np.ndarray | slice = slice(None)) -> Tensor:
        """(nodes, dim): the vectors of the nodes that these numbers, this mask or this slice select."""
        if isinstance(nodes, slice):
            return self.table.index_select(0, self.row[nodes])
        numbers = np.flatnonzero(nodes) if nodes.dtype == bool else nodes
        return self.table.index_select(0, self.row[to_device(numbers, self.row.device)])


Weights = Tensor | Sequence[Tensor]
Engine = Callable[[Tensor, Forest, Weights], NodeVectors]


def stacked(weights: Weights) -> Tensor:
    """(sets, rows, columns): the weight sets as one tensor."""
    return weights if isinstance(weights, Tensor) else torch.stack(list(weights))


def gate(weight: Tensor, which: int) -> tuple[Tensor, Tensor]:
    """Views of one gate's Wᵀ (2, dim, half) and Uᵀ (2, half, half), with the forward direction first.

    A Bi-GRU's weights are one matrix: W's rows above U's, and a block of columns for each gate and
    direction. `which` is UPDATE, CANDIDATE or RESET.
    """
    half = weight.shape[1] // 6
    both = weight.view(3 * half, 3, 2, half)[:, which].transpose(0, 1)
    return both[:, : 2 * half], both[:, 2 * half :]


def initial_weight(dim: int, aggregator: AggregatorKind = "bigru") -> Tensor:
    """One weight set, drawn so that a vector keeps about its length from one level to the next."""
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
    gate(weight, CANDIDATE)[0].mul_(2)  # The update gate starts near 1/2, which halves the candidate.
    return weight


def to_device(array: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """A host array as a tensor of the same type on the device. On a CPU the two share their memory.

    On CUDA the copy goes through pinned memory, so the host does not wait for the card's queued work.
    """
    tensor = torch.from_numpy(array) if isinstance(array, np.ndarray) else array
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def send(arrays: Sequence[np.ndarray], device: torch.device, dtype: type = np.int64) -> list[Tensor]:
    """`to_device` for several index arrays at once, in a single copy. Each keeps its shape."""
    # Each starts on a multiple of 16 bytes, or Triton would compile a kernel for every mix of alignments.
    *starts, size = bounds(np.array([array.size + -array.size % 4 for array in arrays])).tolist()
    packed: np.ndarray = np.empty(size, dtype)
    for start, array in zip(starts, arrays, strict=True):
        packed[start : start + array.size] = array.ravel()
    on_device = to_device(packed, device)
    return [
        on_device.narrow(0, start, array.size).view(array.shape)
        for start, array in zip(starts, arrays, strict=True)
    ]


def is_autocast_on(tensor: Tensor) -> bool:
    """Whether autocast is on for the tensor's device. Some devices have none, and refuse the question."""
    return torch.amp.is_autocast_available(tensor.device.type) and torch.is_autocast_enabled(
        tensor.device.type
    )


def can_be_paired(dim: int) -> bool:
    """Whether bfloat16 suits this width: a direction's state must be whole pairs that fill a register."""
    return dim % 4 == 0 and dim >= 64
