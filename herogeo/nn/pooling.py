"""Layers that give a document the same bits in any batch, which BLAS does not promise.

With gradients, or off the CPU, they are plain PyTorch.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from data_pipeline.simd import blend, compiled, product
from herogeo.engines.interface import send

#: Features are made for this many vectors at a time, which keeps them in cache and bounds their memory.
_ROWS_AT_ONCE = 96


class PooledFeatures(nn.Module):
    """A wide ReLU layer on normalised vectors, summed over groups of them."""

    def __init__(self, dim: int, features: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(dim, features) * (3 * dim) ** -0.5)
        self.bias = nn.Parameter(torch.zeros(features))

    def forward(self, vectors: Tensor, members: np.ndarray, edges: np.ndarray) -> Tensor:
        """(groups, features). Group i is the rows `members[edges[i] : edges[i + 1]]` of `vectors`."""
        if _is_plain_inference(vectors):
            arrays = (tensor.detach().numpy() for tensor in (_normalised(vectors), self.weight, self.bias))
            return torch.from_numpy(_summed_features(*arrays, members, edges))
        rows, sizes = send([members, np.diff(edges)], vectors.device)
        groups = torch.repeat_interleave(sizes, output_size=len(members))
        return _GroupSums.apply(self.of_each(vectors), rows, groups, sizes).to(self.weight.dtype)

    def of_each(self, vectors: Tensor) -> Tensor:
        """(vectors, features)."""
        return torch.addmm(self.bias, _normalised(vectors), self.weight).relu_()


def project(rows: Tensor, matrix: Tensor) -> Tensor:
    """`rows @ matrix`."""
    if _is_plain_inference(rows):
        return torch.from_numpy(_product(rows.detach().contiguous().numpy(), matrix.numpy()))
    return rows @ matrix


class _GroupSums(torch.autograd.Function):
    """`embedding_bag`, whose own backward pass is several times slower and has no bfloat16."""

    @staticmethod
    def forward(context: Any, table: Tensor, rows: Tensor, groups: Tensor, sizes: Tensor) -> Tensor:
        context.save_for_backward(rows, groups)
        context.height = len(table)
        return functional.embedding_bag(rows, table, sizes.cumsum(0) - sizes, mode="sum")

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, groups = context.saved_tensors
        rows, order = rows.sort(stable=True)
        starts = torch.searchsorted(rows, torch.arange(context.height, device=rows.device))
        return functional.embedding_bag(groups[order], gradient, starts, mode="sum"), None, None, None


def _normalised(vectors: Tensor) -> Tensor:
    return functional.layer_norm(vectors, vectors.shape[1:])


def _is_plain_inference(tensor: Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype == torch.float32 and not torch.is_grad_enabled()


@compiled
def _summed_features(
    vectors: np.ndarray, weight: np.ndarray, bias: np.ndarray, members: np.ndarray, edges: np.ndarray
) -> np.ndarray:
    sums = np.zeros((len(edges) - 1, len(bias)), np.float32)
    inputs = np.empty((_ROWS_AT_ONCE, len(weight)), np.float32)
    outputs = np.empty((_ROWS_AT_ONCE, len(bias)), np.float32)
    group = 0
    for start in range(edges[0], edges[-1], _ROWS_AT_ONCE):
        count = min(_ROWS_AT_ONCE, edges[-1] - start)
        for row in range(count):
            blend(inputs[row], vectors[members[start + row]], np.float32(1), False)
        product(outputs[:count], inputs[:count], weight, False)
        for row in range(count):
            while edges[group + 1] <= start + row:
                group += 1
            total, own = sums[group], outputs[row]
            for column in range(len(bias)):
                total[column] += max(own[column] + bias[column], np.float32(0))
    return sums


@compiled
def _product(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    out = np.empty((len(rows), matrix.shape[1]), np.float32)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        product(out[start : start + _ROWS_AT_ONCE], rows[start : start + _ROWS_AT_ONCE], matrix, False)
    return out
