"""Layers that give a document the same bits in any batch, which BLAS does not promise.

With gradients, or off the CPU, they are plain PyTorch.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from data_pipeline.simd import blend, compiled_kernel, product
from herogeo.engines.interface import send
from herogeo.engines.threads import map_in_threads

#: Features are made for this many vectors at a time, which keeps them in cache and bounds their memory.
_ROWS_AT_ONCE = 96
#: In training on a CPU, a thread takes this many vectors at a time.
_CHUNK_ROWS = 1024


class PooledFeatures(nn.Module):
    """A wide ReLU layer on normalised vectors, summed over groups of them.

    With `recurring`, as for words, a vector is in many groups, and so its features are made once and kept.
    """

    def __init__(self, dim: int, features: int, recurring: bool = False) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(dim, features) * (3 * dim) ** -0.5)
        self.bias = nn.Parameter(torch.zeros(features))
        self._recurring = recurring

    def forward(self, vectors: Tensor, members: np.ndarray, edges: np.ndarray) -> Tensor:
        """(groups, features). Group i is the rows `members[edges[i] : edges[i + 1]]` of `vectors`."""
        if _is_plain_inference(vectors) and not self._recurring:
            return self._compiled_sums(vectors, members, edges)
        if vectors.is_cpu and not self._recurring and len(members):
            picked = _normalised(vectors.index_select(0, torch.from_numpy(members)))
            dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else picked.dtype
            operands = (tensor.to(dtype) for tensor in (picked, self.weight, self.bias))
            return _ChunkedSums.apply(*operands, edges).to(self.weight.dtype)
        rows, sizes = send([members, np.diff(edges)], vectors.device)
        return _GroupSums.apply(self.of_each(vectors), rows, sizes).to(self.weight.dtype)

    def of_each(self, vectors: Tensor) -> Tensor:
        """(vectors, features)."""
        if _is_plain_inference(vectors):
            return self._compiled_sums(vectors, np.arange(len(vectors)), np.arange(len(vectors) + 1))
        return torch.addmm(self.bias, _normalised(vectors), self.weight).relu_()

    def _compiled_sums(self, vectors: Tensor, members: np.ndarray, edges: np.ndarray) -> Tensor:
        sums = torch.zeros(len(edges) - 1, len(self.bias))
        room = (torch.empty(_ROWS_AT_ONCE, width) for width in self.weight.shape)
        tensors = sums, *room, _normalised(vectors), self.weight, self.bias
        _add_features(*(tensor.detach().numpy() for tensor in tensors), members, edges)
        return sums


def project(rows: Tensor, matrix: Tensor) -> Tensor:
    """`rows @ matrix`."""
    if not _is_plain_inference(rows):
        return rows @ matrix
    out = torch.empty(len(rows), matrix.shape[1])
    _multiply(out.numpy(), rows.detach().contiguous().numpy(), matrix.numpy())
    return out


def compile_pooling() -> None:
    """Compile both kernels, by running them on no rows."""
    matrix, indices = np.zeros((0, 2), np.float32), np.zeros(1, np.int64)
    _add_features(*[matrix] * 5, np.zeros(2, np.float32), indices, indices)
    _multiply(matrix, matrix, matrix)


class _ChunkedSums(torch.autograd.Function):
    """The sums of `relu(rows @ weight + bias)` over groups with the bounds `edges`, on all threads.

    The chunks do not depend on the number of threads, and are small enough for their memory to be reused.
    """

    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, bias: Tensor, edges: np.ndarray) -> Tensor:
        groups = torch.from_numpy(np.repeat(np.arange(len(edges) - 1), np.diff(edges))).split(_CHUNK_ROWS)

        def of_chunk(chunk: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
            features = torch.addmm(bias, chunk[0], weight).relu_()
            met, sizes = chunk[1].unique_consecutive(return_counts=True)
            places, starts = torch.arange(len(features)), sizes.cumsum(0) - sizes
            return features, met, functional.embedding_bag(places, features, starts, mode="sum")

        chunks = map_in_threads(of_chunk, zip(rows.split(_CHUNK_ROWS), groups, strict=True))
        sums = torch.zeros(len(edges) - 1, len(bias), dtype=torch.promote_types(rows.dtype, torch.float32))
        for _, met, part in chunks:
            sums.index_add_(0, met, part.to(sums.dtype))
        context.save_for_backward(rows, weight, *(features for features, _, _ in chunks))
        context.groups = groups
        return sums

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, d_sums: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight, *features = context.saved_tensors
        rounded = d_sums.to(rows.dtype)

        def of_chunk(chunk: tuple[Tensor, Tensor, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
            own_rows, own_features, groups = chunk
            d_features = torch.ops.aten.threshold_backward(rounded.index_select(0, groups), own_features, 0)
            return d_features @ weight.T, own_rows.T @ d_features, d_features.sum(0)

        chunks = zip(rows.split(list(map(len, features))), features, context.groups, strict=True)
        d_rows, d_weights, d_biases = zip(*map_in_threads(of_chunk, chunks), strict=True)
        return torch.cat(d_rows), torch.stack(d_weights).sum(0), torch.stack(d_biases).sum(0), None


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


def _normalised(vectors: Tensor) -> Tensor:
    return functional.layer_norm(vectors, vectors.shape[1:])


def _is_plain_inference(tensor: Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype == torch.float32 and not torch.is_grad_enabled()


@compiled_kernel
def _add_features(
    sums: np.ndarray,
    inputs: np.ndarray,
    outputs: np.ndarray,
    vectors: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    members: np.ndarray,
    edges: np.ndarray,
) -> None:
    """`inputs` and `outputs` are room for a few rows."""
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


@compiled_kernel
def _multiply(out: np.ndarray, rows: np.ndarray, matrix: np.ndarray) -> None:
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        product(out[start : start + _ROWS_AT_ONCE], rows[start : start + _ROWS_AT_ONCE], matrix, False)
