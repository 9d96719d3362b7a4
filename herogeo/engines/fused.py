"""The fused engine: a whole forest in one compiled sweep a core, behind one autograd function."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from herogeo.engines import Forest, NodeVectors, kernels
from herogeo.engines.kernels import Scratch
from herogeo.engines.schedule import Schedule, schedule

#: With fewer nodes than this, a further core costs more than it gives.
_NODES_A_LANE = 6000


def encode(leaves: Tensor, forest: Forest, weights: Tensor) -> NodeVectors:
    dim = leaves.shape[1]
    if dim % 2 or weights.shape[1:] != (3 * dim // 2, 3 * dim) or weights.dtype != torch.float32:
        raise ValueError(
            f"leaf vectors of width {dim} do not fit {weights.dtype} weights of {tuple(weights.shape)}"
        )
    lanes = max(1, min(torch.get_num_threads(), len(forest.parent) // _NODES_A_LANE))
    plan = schedule(forest, len(leaves), len(weights), lanes)
    recording = torch.is_grad_enabled() and (leaves.requires_grad or weights.requires_grad)
    table = _Sweep.apply(leaves, weights.contiguous(), plan, recording)
    return NodeVectors(table, torch.from_numpy(plan.row))


class _Sweep(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, leaves: Tensor, weights: Tensor, plan: Schedule, recording: bool) -> Tensor:
        dim, stacked = leaves.shape[1], weights.detach().numpy()
        table = np.empty((len(plan.leaves) + len(plan.job_edges) - 1, dim), np.float32)
        # Gathered by NumPy: after a PyTorch operation its threads spin on the cores that the lanes need.
        table[: len(plan.leaves)] = leaves.detach().numpy()[plan.leaves]
        kept = np.empty(_kept_shape(plan, dim), np.float32)
        tape = np.empty((2, kernels.PAGES, len(plan.edge_row) * recording, dim // 2), np.float32)

        def sweep(lane: int) -> None:
            kernels.forward(plan, lane, stacked, table, kept, tape, Scratch.for_schedule(plan, dim))

        _each_lane(plan, sweep)
        out = torch.from_numpy(table)
        context.save_for_backward(weights, out, torch.from_numpy(tape))
        context.plan, context.leaf_shape = plan, leaves.shape
        return out

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, None, None]:
        plan = context.plan
        weights, table, tape = (tensor.detach().numpy() for tensor in context.saved_tensors)
        leaves, dim = len(plan.leaves) * context.needs_input_grad[0], table.shape[1]
        d_table, d_kept = np.array(gradient.numpy(), order="C"), np.zeros(_kept_shape(plan, dim), np.float32)

        def sweep(lane: int) -> tuple[Tensor, Tensor]:
            # Lanes share leaves and weights, so each sums those gradients on its own.
            d_leaves, d_weights = np.zeros((leaves, dim), np.float32), np.zeros(weights.shape, np.float32)
            transposed, turned = np.empty(weights.mT.shape, np.float32), np.zeros(len(weights), np.bool_)
            given = plan, lane, weights, table, tape, Scratch.for_schedule(plan, dim)
            kernels.backward(*given, d_table, d_kept, d_leaves, d_weights, transposed, turned)
            return torch.from_numpy(d_leaves), torch.from_numpy(d_weights)

        (d_leaves, d_weights), *others = _each_lane(plan, sweep)
        for more_leaves, more_weights in others:
            d_leaves += more_leaves
            d_weights += more_weights
        if not leaves:
            return None, d_weights, None, None
        rows, d_leaves = torch.from_numpy(plan.leaves), d_leaves + gradient[:leaves]
        return gradient.new_zeros(context.leaf_shape).index_copy_(0, rows, d_leaves), d_weights, None, None


def _kept_shape(plan: Schedule, dim: int) -> tuple[int, int]:
    return plan.projection_home.max(initial=-1) + 1, 3 * dim


def _each_lane(plan: Schedule, work: Callable[[int], Any]) -> list[Any]:
    lanes = len(plan.lane_blocks) - 1
    with ThreadPoolExecutor(lanes) as pool:
        others = [pool.submit(work, lane) for lane in range(1, lanes)]
        return [work(0), *(future.result() for future in others)]
