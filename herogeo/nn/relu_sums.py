"""Sums of a wide ReLU layer's features over groups of vectors, on a CPU, with gradients.

In the bundled encoder, 97% of a phrase's features are zero. A product in bytes finds the few that may not be,
and only those are computed in float32, or get a gradient. Each vector is treated alone and only once, and the
sums are exact, so a group's sum has the same bits in any batch and on any threads.
"""

from collections.abc import Callable
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np
import torch
from torch import Tensor

from data_pipeline.simd.rounded import BIAS, EXCESS, SCALE, Packed
from herogeo.engines.cpu.buffers import padded
from herogeo.engines.cpu.memory import recycled
from herogeo.engines.threads import Result, side_by_side, thread_count
from herogeo.nn.relu_kernels import (
    ROWS_AT_ONCE,
    Room,
    Uses,
    add_all_features,
    add_features,
    propagate,
    transpose_into,
    zeros,
)

#: A feature is computed unless its estimate is below zero by this many deviations of each rounding error.
#: The odds of missing one are then below 1 in 10,000 even at zero, and fall fast as its value grows.
_MARGIN = 4
#: With fewer vectors than this for each, a further thread costs more than it gives.
_FEWEST_ROWS = 500


class SparseSums(torch.autograd.Function):
    """(groups, features): the sums of `relu(layer_norm(vectors) @ weight + bias)` over groups of rows.

    `members` has the groups' rows end to end. Without `recording`, nothing is kept for gradients.
    """

    @staticmethod
    def forward(
        context: Any,
        vectors: Tensor,
        weight: Tensor,
        bias: Tensor,
        members: np.ndarray,
        sizes: np.ndarray,
        recording: bool,
    ) -> Tensor:
        dim, features = weight.shape
        uses = Uses.of(vectors.contiguous().numpy(), members, sizes, features * recording)
        columns = recycled(features, padded(dim))
        columns[:, dim:] = 0
        transpose_into(columns, weight.contiguous().numpy())
        biases = bias.numpy()
        limits = _upper_bounds(columns, biases)

        def add(sums: np.ndarray, first: int, step: int) -> None:
            add_features(sums, uses, first, step, columns, biases, limits, Room.for_layer(columns, limits))

        context.save_for_backward(vectors)
        context.uses, context.columns = uses, columns
        return _summed(add, uses, len(sizes), features)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, d_sums: Tensor) -> tuple[Tensor | None, ...]:
        (vectors,), uses, columns = context.saved_tensors, context.uses, context.columns
        d_vectors, d_weight = recycled(*vectors.shape), recycled(vectors.shape[1], len(columns))
        d_vectors[uses.rows[-1] + 1 if len(uses.rows) else 0 :] = 0
        upstream = d_sums.contiguous().numpy()

        def gradients(first: int, step: int) -> tuple[np.ndarray, np.ndarray]:
            own = zeros(*columns.shape), np.zeros(len(columns), np.float32)
            propagate(d_vectors, *own, upstream, uses, first, step, columns, zeros(2, columns.shape[1]))
            return own

        d_columns, d_bias = (reduce(iadd, each) for each in zip(*_in_threads(gradients, uses), strict=True))
        transpose_into(d_weight, d_columns)
        return *map(torch.from_numpy, (d_vectors, d_weight, d_bias)), None, None, None


def dense_sums(
    vectors: Tensor, weight: Tensor, bias: Tensor, members: np.ndarray, sizes: np.ndarray
) -> Tensor:
    """`SparseSums` without gradients, for a layer in which too many features are above zero to pick them."""
    table, matrix, biases = (tensor.detach().contiguous().numpy() for tensor in (vectors, weight, bias))
    uses = Uses.of(table, members, sizes, 0)

    def add(sums: np.ndarray, first: int, step: int) -> None:
        room = zeros(ROWS_AT_ONCE, padded(len(matrix))), recycled(ROWS_AT_ONCE, len(biases))
        add_all_features(sums, uses, first, step, matrix, biases, *room)

    return _summed(add, uses, len(sizes), len(biases))


def _summed(add: Callable[[np.ndarray, int, int], None], uses: Uses, groups: int, features: int) -> Tensor:
    def own_sums(first: int, step: int) -> np.ndarray:
        add(sums := zeros(groups, 2 * features).view(np.float64), first, step)
        return sums

    return torch.from_numpy(reduce(iadd, _in_threads(own_sums, uses))).float()


def _upper_bounds(columns: np.ndarray, bias: np.ndarray) -> Packed:
    """The layer in bytes, with each feature raised by as much as rounding may take from it.

    Rounding to whole steps leaves errors with a deviation of a step over the root of 12. A vector's errors
    are multiplied by the feature's weights, and the weights' errors by the normalised vector.
    """
    limits, deviations = Packed.of(columns, bias), _MARGIN / 12**0.5
    own = limits.terms[:, : len(bias)]
    own[EXCESS] -= deviations * np.sqrt(np.vecdot(columns, columns)) / own[SCALE]
    own[BIAS] += deviations * columns.shape[1] ** 0.5 * own[SCALE]
    return limits


def _in_threads(work: Callable[[int, int], Result], uses: Uses) -> list[Result]:
    """`work(first, step)` on each thread, which takes every `step`th block of rows from `first` on."""
    count = max(1, min(thread_count(), len(uses.rows) // _FEWEST_ROWS))
    return side_by_side(lambda first: work(first, count), count)
