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
from herogeo.nn.sparse_relu import SparseSums

#: So many rows are projected at a time, which keeps them in the cache.
_ROWS_AT_ONCE = 96


class PooledFeatures(nn.Module):
    """A wide ReLU layer on normalised vectors, summed over groups of them.

    With `recurring`, as for words, a vector is in many groups, and so its features are made once and kept.
    """

    def __init__(self, dim: int, features: int, recurring: bool = False) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(dim, features) * (3 * dim) ** -0.5)
        self.bias = nn.Parameter(torch.zeros(features))
        self._recurring = recurring

    def forward(self, vectors: Tensor, members: Tensor, edges: np.ndarray) -> Tensor:
        """(groups, features). Group i is the rows `members[edges[i] : edges[i + 1]]` of `vectors`."""
        if _can_compile(vectors) and not self._recurring:
            return self._compiled_sums(vectors, members.numpy(), edges)
        if not self._recurring:
            vectors, members = (
                vectors.index_select(0, members),
                torch.arange(len(members), device=members.device),
            )
        sizes = to_device(np.diff(edges), vectors.device)
        return _GroupSums.apply(self.of_each(vectors), members, sizes).to(self.weight.dtype)

    def of_each(self, vectors: Tensor) -> Tensor:
        """(vectors, features)."""
        if _can_compile(vectors):
            return self._compiled_sums(vectors, np.arange(len(vectors)), np.arange(len(vectors) + 1))
        return torch.addmm(self.bias, functional.layer_norm(vectors, vectors.shape[1:]), self.weight).relu_()

    def _compiled_sums(self, vectors: Tensor, members: np.ndarray, edges: np.ndarray) -> Tensor:
        return SparseSums.apply(vectors, self.weight, self.bias, members, edges, torch.is_grad_enabled())


def project(rows: Tensor, matrix: Tensor) -> Tensor:
    """`rows @ matrix`."""
    if torch.is_grad_enabled() or not _can_compile(rows):
        return rows @ matrix
    out = torch.empty(len(rows), matrix.shape[1])
    _multiply(out.numpy(), rows.detach().contiguous().numpy(), matrix.numpy())
    return out


def compile_pooling(training: bool) -> None:
    """Compile the kernels, by running them on one vector."""
    with torch.set_grad_enabled(training):
        features = PooledFeatures(2, 2).of_each(torch.zeros(1, 2))
    if training:
        features.sum().backward()
    with torch.no_grad():
        project(features, torch.zeros(2, 2))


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
