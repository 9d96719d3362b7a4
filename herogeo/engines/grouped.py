"""Grouped matrix products, in which each tile of rows has a matrix of its own.

They are one batched product over copies of the tiles' matrices. A CPU would spend longer on those copies than
on the arithmetic, so in float32 it reads each matrix where it lies. No function here records gradients.
"""

import numpy as np
import torch
from torch import Tensor

from data_pipeline.simd import compiled_kernel, product, transpose
from herogeo.engines.cpu.memory import recycled


def grouped_product(x: Tensor, matrices: Tensor, which: Tensor, add_to: Tensor | None = None) -> Tensor:
    """(tiles, rows, n): `x[t] @ matrices[which[t]]`, for x (tiles, rows, k) and matrices (sets, k, n).

    With `add_to`, the products are added to that tensor in place. Every tensor's rows must be contiguous.
    """
    if not _is_compiled(x):
        own = matrices.index_select(0, which)
        return torch.bmm(x, own) if add_to is None else add_to.baddbmm_(x, own)
    out = x.new_empty(*x.shape[:2], matrices.shape[2]) if add_to is None else add_to
    _products(out.numpy(), x.numpy(), matrices.numpy(), which.numpy(), add_to is not None)
    return out


def add_matrix_gradients(d_matrices: Tensor, x: Tensor, which: Tensor, d_out: Tensor) -> None:
    """Add to `d_matrices` the gradient of `grouped_product`'s matrices, given that of its result."""
    if _is_compiled(x):
        _matrix_gradients(d_matrices.numpy(), x.numpy(), which.numpy(), d_out.numpy())
    else:
        d_matrices.index_add_(0, which, torch.bmm(x.mT, d_out))


def transposed_copy(matrices: Tensor) -> Tensor:
    """(sets, n, k), contiguous: the matrices with which `grouped_product` hands a gradient back to x."""
    if not _is_compiled(matrices):
        return matrices.mT.contiguous()
    out = new_matrices(matrices, *matrices.mT.shape)
    _transposes(out.numpy(), matrices.numpy())
    return out


def new_matrices(like: Tensor, *shape: int) -> Tensor:
    """`like.new_empty(shape)`. On short texts, a CPU would spend a third of a step on fresh pages."""
    return torch.from_numpy(recycled(*shape)) if _is_compiled(like) else like.new_empty(shape)


def _is_compiled(x: Tensor) -> bool:
    return x.is_cpu and x.dtype == torch.float32


@compiled_kernel
def _products(out: np.ndarray, x: np.ndarray, matrices: np.ndarray, which: np.ndarray, add: bool) -> None:
    for tile in range(len(x)):
        product(out[tile], x[tile], matrices[which[tile]], add)


@compiled_kernel
def _matrix_gradients(d_matrices: np.ndarray, x: np.ndarray, which: np.ndarray, d_out: np.ndarray) -> None:
    for tile in range(len(x)):
        product(d_matrices[which[tile]], x[tile].T, d_out[tile], True)


@compiled_kernel
def _transposes(out: np.ndarray, matrices: np.ndarray) -> None:
    for which in range(len(out)):
        transpose(out[which], matrices[which])
