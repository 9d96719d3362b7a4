"""The fused engine on CUDA: Triton's kernels behind one autograd function."""

from typing import Any

import numpy as np
import torch
import triton
from torch import Tensor
from torch.autograd.function import once_differentiable

from herogeo.engines.forest import Forest
from herogeo.engines.gpu import kernels
from herogeo.engines.gpu.work import Work, divide
from herogeo.engines.interface import NodeVectors, Weights, send, stacked
from herogeo.engines.threads import thread_count


def encode(leaves: Tensor, forest: Forest, weights: Weights) -> NodeVectors:
    """Every node's vector; see `engines/interface.py` for the arguments."""
    weights = stacked(weights)
    dim = leaves.shape[1]
    fits = not dim % 2 and weights.shape[1:] == (3 * dim // 2, 3 * dim)
    if not fits or {leaves.dtype, weights.dtype} != {torch.float32} or weights.device != leaves.device:
        raise ValueError(
            f"{leaves.dtype} leaf vectors of width {dim} on {leaves.device} do not fit "
            f"{weights.dtype} weights of {tuple(weights.shape)} on {weights.device}"
        )
    on_host, rows = divide(forest, len(leaves), len(weights), thread_count())
    work = Work._make(send(on_host, leaves.device, np.int32))
    table = leaves.index_select(0, work.leaves)
    if len(work.edge_row):
        recording = torch.is_grad_enabled() and (leaves.requires_grad or weights.requires_grad)
        table = _Sweep.apply(table, weights.contiguous(), work, rows, recording)
    return NodeVectors(table, work.row.long())


def settings(dim: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """The compile-time options of the forward and backward kernels, and those of `weight_gradients`."""
    precision = "tf32" if torch.backends.cuda.matmul.fp32_precision == "tf32" else "ieee"
    common = {"HALF": dim // 2, "PRECISION": precision, "num_stages": 3, "enable_fp_fusion": True}
    columns = max(32, triton.next_power_of_2(dim // 2))
    return common | {"COLUMNS": columns, "num_warps": 4 if columns <= 64 else 8}, common | {"num_warps": 4}


class _Sweep(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, words: Tensor, weights: Tensor, work: Work, rows: int, recording: bool
    ) -> Tensor:
        dim = words.shape[1]
        pages = kernels.PAGES if recording else kernels.GATES
        table = words.new_empty(rows, dim).index_copy_(0, work.leaf_row.long(), words)
        tape = words.new_empty(len(work.edge_row), 2, pages.value, dim // 2)
        _sweep(
            kernels.forward, work.upwards, work, weights, table, tape, RECORD=recording, **settings(dim)[0]
        )
        context.save_for_backward(weights, table, tape)
        context.work = work
        return table

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None, None, None]:
        work = context.work
        weights, table, tape = context.saved_tensors
        half = table.shape[1] // 2
        for_sweep, for_weights = settings(2 * half)
        transposed = weights.view(-1, 3 * half, 3, 2, half).permute(0, 3, 2, 4, 1).contiguous()
        d_table = gradient.clone(memory_format=torch.contiguous_format)
        d_gates = table.new_empty(len(work.edge_row), 2, 3, half)
        _sweep(kernels.backward, work.downwards, work, transposed, tape, d_table, d_gates, **for_sweep)
        d_weights = None
        if context.needs_input_grad[1]:
            square = kernels.SQUARE.value
            d_weights = torch.zeros_like(weights)
            across = triton.cdiv(half, square)
            grid = len(work.spans), 6 * across, triton.cdiv(2 * half, square) + across
            with torch.cuda.device_of(table):
                kernels.weight_gradients[grid](
                    work.spans, work.edge_row, table, tape, d_gates, d_weights, **for_weights
                )
        return d_table.index_select(0, work.leaf_row), d_weights, None, None, None


def _sweep(kernel: Any, tiles: Tensor, work: Work, *tensors: Tensor, **options: Any) -> None:
    """Launch a kernel with two programs for each tile, one for each direction."""
    counters = tiles.new_zeros(kernels.COUNTERS.value)
    with torch.cuda.device_of(tiles):
        kernel[(2 * len(tiles),)](counters, tiles, work.job_edges, work.edge_row, *tensors, **options)
