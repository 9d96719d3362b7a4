"""Layers that give a document the same bits in any batch, which BLAS does not promise.

Off the CPU, or in another precision than float32, they are plain PyTorch.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from data_pipeline.simd import compiled_kernel, product
from herogeo.engines.interface import to_device
from herogeo.nn.relu_sums import SparseSums, dense_sums

#: So many rows are projected at a time, which keeps them in the cache.
_ROWS_AT_ONCE = 96


class PooledFeatures(nn.Module):
    """A wide ReLU layer on normalised vectors, summed over groups of them.

    `dense` says that many of a vector's features are above zero. It chooses the quicker way to the sums.
    """

    def __init__(self, dim: int, features: int, dense: bool = False) -> None:
        super().__init__()
        self._dense = dense
        self.weight = nn.Parameter(torch.randn(dim, features) * (3 * dim) ** -0.5)
        self.bias = nn.Parameter(torch.zeros(features))

    def forward(self, vectors: Tensor, members: Tensor, sizes: np.ndarray) -> Tensor:
        """(groups, features), for groups of these sizes. `members` lists their rows of `vectors`."""
        operands, recording = (vectors, self.weight, self.bias), torch.is_grad_enabled()
        if _can_compile(vectors) and not self._dense:
            return SparseSums.apply(*operands, members.numpy(), sizes, recording)
        if _can_compile(vectors) and not recording:
            return dense_sums(*operands, members.numpy(), sizes)
        return _GroupSums.apply(self.of_each(vectors), members, to_device(sizes, vectors.device)).to(
            self.weight.dtype
        )

    def of_each(self, vectors: Tensor) -> Tensor:
        """(vectors, features)."""
        return torch.addmm(self.bias, functional.layer_norm(vectors, vectors.shape[1:]), self.weight).relu_()


def project(rows: Tensor, matrix: Tensor) -> Tensor:
    """`rows @ matrix`."""
    if torch.is_grad_enabled() or not _can_compile(rows):
        return rows @ matrix
    out = torch.empty(len(rows), matrix.shape[1])
    _multiply(out.numpy(), *(tensor.detach().contiguous().numpy() for tensor in (rows, matrix)))
    return out


@torch.no_grad()
def compile_pooling() -> None:
    """Compile the kernels of inference, by running them on one vector."""
    sums = PooledFeatures(2, 2)(torch.zeros(1, 2), torch.arange(1), np.ones(1, np.int64))
    project(sums, torch.zeros(2, 2))


class _GroupSums(torch.autograd.Function):
    """`embedding_bag`, whose own backward pass is several times slower and has no bfloat16."""

    @staticmethod
    def forward(context: Any, table: Tensor, rows: Tensor, sizes: Tensor) -> Tensor:
        context.save_for_backward(rows, sizes)
        context.height = len(table)
        return functional.embedding_bag(rows, table, sizes.cumsum(0) - sizes, mode="sum")

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, sizes = context.saved_tensors
        groups = torch.repeat_interleave(sizes, output_size=len(rows))
        rows, order = rows.sort(stable=True)
        starts = torch.searchsorted(rows, torch.arange(context.height, device=rows.device))
        return functional.embedding_bag(groups[order], gradient, starts, mode="sum"), None, None


def _can_compile(tensor: Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype == torch.float32


@compiled_kernel
def _multiply(out: np.ndarray, rows: np.ndarray, matrix: np.ndarray) -> None:
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        product(out[start : start + _ROWS_AT_ONCE], rows[start : start + _ROWS_AT_ONCE], matrix, False)
