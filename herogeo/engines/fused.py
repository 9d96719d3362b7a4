"""The fused engine: a whole forest in one compiled sweep a core, behind one autograd function."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from herogeo.engines import Forest, NodeVectors, kernels
from herogeo.engines.schedule import Schedule, schedule

#: With fewer nodes than this, a further core costs more than it gives.
_NODES_A_LANE = 6000


def encode(leaves: Tensor, forest: Forest, weights: Tensor) -> NodeVectors:
    dim = leaves.shape[1]
    if dim % 2 or weights.shape[1:] != (3 * dim // 2, 3 * dim) or weights.dtype != torch.float32:
        raise ValueError(f"leaf vectors of width {dim} do not fit {weights.dtype} weights of {tuple(weights.shape)}")
    lanes = max(1, min(torch.get_num_threads(), len(forest.parent) // _NODES_A_LANE))
    plan = schedule(forest, len(leaves), len(weights), lanes)
    table = _Sweep.apply(leaves.index_select(0, torch.from_numpy(plan.leaves)), weights.contiguous(), plan)
    return NodeVectors(table, torch.from_numpy(plan.row))


class _Sweep(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, leaves: Tensor, weights: Tensor, plan: Schedule) -> Tensor:
        dim, stacked = leaves.shape[1], weights.detach().numpy()
        table = np.empty((len(leaves) + len(plan.job_edges) - 1, dim), np.float32)
        table[: len(leaves)] = leaves.detach().numpy()
        projections = np.empty((len(plan.projection_row), 3 * dim), np.float32)
        _each_lane(plan, lambda lane: kernels.forward(plan, lane, stacked, table, projections, *_scratch(plan, dim)))
        out = torch.from_numpy(table)
        context.save_for_backward(weights, out, torch.from_numpy(projections))
        context.plan = plan
        return out

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        plan = context.plan
        weights, table, projections = (tensor.detach().numpy() for tensor in context.saved_tensors)
        transposed = np.ascontiguousarray(weights.transpose(0, 2, 1))
        d_table, d_projections = np.array(gradient.numpy(), order="C"), np.zeros_like(projections)
        leaves, dim = len(plan.leaves), table.shape[1]

        def sweep(lane: int) -> tuple[np.ndarray, np.ndarray]:
            # Lanes share leaves and weights, so each sums those gradients on its own.
            d_leaves, d_weights = np.zeros_like(table[:leaves]), np.zeros_like(weights)
            known = (plan, lane, weights, table, projections, *_scratch(plan, dim), transposed)
            kernels.backward(*known, d_weights, d_table, d_leaves, d_projections)
            return d_leaves, d_weights

        (d_leaves, d_weights), *others = ([*map(torch.from_numpy, pair)] for pair in _each_lane(plan, sweep))
        for more_leaves, more_weights in others:
            d_leaves += more_leaves
            d_weights += more_weights
        return d_leaves.add_(gradient[:leaves]), d_weights, None


def _scratch(plan: Schedule, dim: int) -> tuple[np.ndarray, np.ndarray]:
    edges = np.diff(plan.job_edges[plan.block_jobs]).max(initial=0)
    return np.empty((kernels.TAPE_PAGES, edges, dim // 2), np.float32), np.empty((edges, dim), np.float32)


def _each_lane(plan: Schedule, work: Callable[[int], Any]) -> list[Any]:
    lanes = len(plan.lane_blocks) - 1
    with ThreadPoolExecutor(lanes) as pool:
        others = [pool.submit(work, lane) for lane in range(1, lanes)]
        return [work(0), *(future.result() for future in others)]
