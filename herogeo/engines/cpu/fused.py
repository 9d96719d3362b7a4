"""The fused engine: a whole forest in one compiled sweep a core, behind one autograd function."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from herogeo.engines.cpu import kernels
from herogeo.engines.cpu.bfloat16 import Rounding
from herogeo.engines.cpu.buffers import Scratch, Sums, add_sets, new_tape, start_sets
from herogeo.engines.cpu.lanes import plan_lanes, side_by_side
from herogeo.engines.cpu.memory import recycled
from herogeo.engines.interface import Forest, NodeVectors, can_be_paired
from herogeo.engines.schedule import Schedule


def encode(
    leaves: Tensor, forest: Forest, weights: Tensor | Sequence[Tensor], rounded: bool = False
) -> NodeVectors:
    """`rounded` takes the operands of the products in bfloat16, at widths that allow it."""
    dim, sets = leaves.shape[1], [weight.contiguous() for weight in weights]
    fitting = ((3 * dim // 2, 3 * dim), torch.float32, True)
    if dim % 2 or any((weight.shape, weight.dtype, weight.is_cpu) != fitting for weight in sets):
        raise ValueError(f"leaf vectors of width {dim} need float32 weights of {fitting[0]} on the CPU")
    rounded &= can_be_paired(dim)
    plans, edges, row = plan_lanes(forest, len(leaves), len(sets))
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in (leaves, *sets)):
        table = _Sweep.apply(plans, edges, rounded, leaves, *sets)
    else:
        table = _forward(plans, edges, leaves, sets, recording=False, rounded=rounded)[0]
    return NodeVectors(table, torch.from_numpy(row))


def _forward(
    plans: list[Schedule],
    edges: np.ndarray,
    leaves: Tensor,
    sets: Sequence[Tensor],
    recording: bool,
    rounded: bool,
) -> list[Tensor]:
    """The table, and then each lane's tape."""
    dim, vectors, addresses = leaves.shape[1], leaves.detach().contiguous().numpy(), _addresses(sets)
    table = recycled(int(edges[-1]), dim)

    def sweep(lane: int) -> np.ndarray:
        plan, rows = plans[lane], table[edges[lane] : edges[lane + 1]]
        tape = new_tape(plan, dim, recording)
        kernels.forward(plan, addresses, vectors, rows, tape, *_rooms(plan, dim, len(sets), rounded))
        return tape

    return [torch.from_numpy(array) for array in (table, *side_by_side(sweep, len(plans)))]


class _Sweep(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, plans: list[Schedule], edges: np.ndarray, rounded: bool, leaves: Tensor, *sets: Tensor
    ) -> Tensor:
        table, *tapes = _forward(plans, edges, leaves, sets, recording=True, rounded=rounded)
        context.save_for_backward(table, *tapes, *sets)
        context.plans, context.edges, context.leaf_shape = plans, edges, leaves.shape
        context.rounded = rounded
        return table

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        plans, edges, (table, *saved) = context.plans, context.edges, context.saved_tensors
        lanes, dim, to_leaves = len(plans), table.shape[1], context.needs_input_grad[3]
        addresses = _addresses(saved[lanes:])

        def sweep(lane: int) -> Sums:
            plan, rows = plans[lane], slice(edges[lane], edges[lane + 1])
            sums = Sums.starting_from(gradient.numpy()[rows], len(addresses))
            recorded = table.detach().numpy()[rows], saved[lane].numpy()
            rooms = _rooms(plan, dim, len(addresses), context.rounded)
            kernels.backward(plan, addresses, *recorded, *rooms, sums, to_leaves)
            return sums

        total, *others = each = side_by_side(sweep, lanes)

        def add_up(lane: int) -> None:
            start_sets(total, lane, lanes)
            for other in others:
                add_sets(total, other, lane, lanes)

        side_by_side(add_up, lanes)
        d_leaves = np.zeros(context.leaf_shape, np.float32) if to_leaves else None
        for plan, sums in zip(plans, each, strict=True) if d_leaves is not None else ():
            kernels.add_rows(d_leaves, plan.leaves, sums.table)
        d_sets = torch.from_numpy(total.weights).unbind()
        return None, None, None, None if d_leaves is None else torch.from_numpy(d_leaves), *d_sets


def _rooms(plan: Schedule, dim: int, sets: int, rounded: bool) -> tuple[Scratch, Rounding | None]:
    room = Scratch.for_schedule(plan, dim)
    return room, Rounding.for_blocks(len(room.children), dim, sets) if rounded else None


def _addresses(sets: Sequence[Tensor]) -> np.ndarray:
    """The kernels read each set where it lies: stacking a hundred would cost as much as a short text."""
    return np.array([weight.data_ptr() for weight in sets], np.int64)
