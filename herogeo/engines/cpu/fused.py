"""The fused engine: each thread sweeps its trees in one compiled call, behind one autograd function."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from herogeo.engines.cpu import kernels
from herogeo.engines.cpu.bfloat16 import Rounding
from herogeo.engines.cpu.buffers import Gradients, Scratch, add_sets, new_tape, start_sets
from herogeo.engines.cpu.memory import recycled
from herogeo.engines.cpu.partitions import Partitions, partition
from herogeo.engines.forest import Forest
from herogeo.engines.interface import NodeVectors, Weights, can_be_paired
from herogeo.engines.schedule import Schedule
from herogeo.engines.threads import side_by_side


def encode(leaves: Tensor, forest: Forest, weights: Weights, rounded: bool = False) -> NodeVectors:
    """Every node's vector; see `interface`. With `rounded`, products are in bfloat16 if the width allows."""
    dim = leaves.shape[1]
    sets = [weight.contiguous() for weight in weights]
    shape = 3 * dim // 2, 3 * dim
    if dim % 2 or not all(one.shape == shape and one.dtype == torch.float32 and one.is_cpu for one in sets):
        raise ValueError(f"leaf vectors of width {dim} need float32 weights of {shape} on the CPU")
    rounded &= can_be_paired(dim)
    recording = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in (leaves, *sets))
    parts = partition(forest, len(leaves), len(sets))
    if recording:
        table = _Sweep.apply(parts, rounded, leaves, *sets)
    else:
        table = _forward(parts, leaves, sets, recording=False, rounded=rounded)[0]
    return NodeVectors(table, torch.from_numpy(parts.row))


def _forward(
    parts: Partitions, leaves: Tensor, sets: Sequence[Tensor], recording: bool, rounded: bool
) -> list[Tensor]:
    """The table, and then each partition's tape."""
    dim = leaves.shape[1]
    vectors = leaves.detach().contiguous().numpy()
    addresses = _addresses(sets)
    table = recycled(int(parts.edges[-1]), dim)

    def sweep(number: int) -> np.ndarray:
        plan = parts.plans[number]
        tape = new_tape(plan, dim, recording, rounded)
        rooms = _rooms(plan, dim, len(sets), rounded)
        kernels.forward(plan, addresses, vectors, table[parts.rows(number)], tape, *rooms)
        return tape

    return [torch.from_numpy(array) for array in (table, *side_by_side(sweep, len(parts.plans)))]


class _Sweep(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, parts: Partitions, rounded: bool, leaves: Tensor, *sets: Tensor) -> Tensor:
        table, *tapes = _forward(parts, leaves, sets, recording=True, rounded=rounded)
        context.save_for_backward(table, *tapes, *sets)
        context.parts = parts
        context.rounded = rounded
        context.leaf_shape = leaves.shape
        return table

    @staticmethod
    @once_differentiable
    def backward(context: Any, d_table: Tensor) -> tuple[Tensor | None, ...]:
        parts, count = context.parts, len(context.parts.plans)
        table, *saved = context.saved_tensors
        tapes, addresses = saved[:count], _addresses(saved[count:])
        to_leaves = context.needs_input_grad[2]

        def sweep(number: int) -> Gradients:
            plan, rows = parts.plans[number], parts.rows(number)
            gradients = Gradients.starting_from(d_table.numpy()[rows], len(addresses))
            recorded = table.detach().numpy()[rows], tapes[number].numpy()
            rooms = _rooms(plan, table.shape[1], 0, context.rounded)  # No set is folded backwards.
            kernels.backward(plan, addresses, *recorded, *rooms, gradients, to_leaves)
            return gradients

        total, *others = each = side_by_side(sweep, count)

        def add_up(number: int) -> None:
            start_sets(total, number, count)
            for other in others:
                add_sets(total, other, number, count)

        side_by_side(add_up, count)
        d_sets = torch.from_numpy(total.weights).unbind()
        if not to_leaves:
            return None, None, None, *d_sets
        d_leaves = np.zeros(context.leaf_shape, np.float32)
        for plan, gradients in zip(parts.plans, each, strict=True):
            kernels.add_rows(d_leaves, plan.leaves, gradients.table)
        return None, None, torch.from_numpy(d_leaves), *d_sets


def _rooms(plan: Schedule, dim: int, sets: int, rounded: bool) -> tuple[Scratch, Rounding | None]:
    room = Scratch.for_schedule(plan, dim)
    return room, Rounding.for_blocks(len(room.children), dim, sets) if rounded else Rounding.for_float32()


def _addresses(sets: Sequence[Tensor]) -> np.ndarray:
    """The kernels read each set where it lies: stacking a hundred would cost as much as a short text."""
    return np.array([weight.data_ptr() for weight in sets], np.int64)
