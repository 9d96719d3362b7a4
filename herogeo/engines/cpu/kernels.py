"""The fused engine's sweeps over a schedule, a block at a time, compiled by numba."""

from functools import partial

import numpy as np

from data_pipeline.simd import LINE, Soon, blend, compiled_kernel, inlined, kernel, transpose
from data_pipeline.simd.floats import fetch
from data_pipeline.simd.registers import matrix_at
from herogeo.engines.cpu import bfloat16, buffers, steps
from herogeo.engines.cpu.bfloat16 import Rounding, add_gradient, address_of, fold, fold_set, multiply
from herogeo.engines.cpu.buffers import PARTS, Gradients, Scratch, clear, padded, tape_rows
from herogeo.engines.cpu.steps import Direction
from herogeo.engines.forest import RESET
from herogeo.engines.schedule import Schedule

_ONE = np.float32(1)
#: A table's rows are read in no order that the processor could foresee, so they are prefetched so far ahead.
_LEAD = 6
_sweep = partial(compiled_kernel, helpers=(bfloat16.__file__, buffers.__file__, steps.__file__))


@_sweep
def forward(
    plan: Schedule,
    sets: np.ndarray,
    leaves: np.ndarray,
    table: np.ndarray,
    tape: np.ndarray,
    room: Scratch,
    rounding: Rounding | None,
) -> None:
    """Fill `table`, and `tape` unless it is empty. `sets` holds the address of each set of weights.

    With `rounding`, the products are in bfloat16.
    """
    dim, half = table.shape[1], table.shape[1] // 2
    blocks = len(plan.block_set)
    _gather(table, leaves, plan.leaves)
    for block in range(blocks):
        which, coming = plan.block_set[block], plan.block_set[min(block + 1, blocks - 1)]
        fold_set(sets, which, dim, rounding)
        made = _made(plan.block_projections[block])
        weight = matrix_at(address_of(sets, which, rounding), 3 * half, 3 * dim)
        next_weight = matrix_at(address_of(sets, coming, rounding), 3 * half, 3 * dim)
        _gather(room.children, table, plan.projection_row[made])
        for part in range(PARTS):
            rows, columns = _projected(plan.block_projections[block], part, dim)
            out = room.projections[rows, columns]
            soon = _soon(part, next_weight, coming != which, tape[:0])
            multiply(out, room.children[rows], weight[:dim, columns], False, rounding, soon)
        for place, home in enumerate(plan.projection_home[made]):
            if home >= 0:
                blend(room.projections[~home], room.projections[place], _ONE, False)
        for side in range(2):
            means = table[len(plan.leaves) + plan.block_jobs[block] :, side * half : (side + 1) * half]
            steps.forward(_direction(plan, block, side, half, tape, rounding), weight[dim:], room, means)


@_sweep
def backward(
    plan: Schedule,
    sets: np.ndarray,
    table: np.ndarray,
    tape: np.ndarray,
    room: Scratch,
    rounding: Rounding | None,
    gradients: Gradients,
    to_leaves: bool,
) -> None:
    """Complete `gradients`, whose table comes in as the gradient of the output."""
    dim, half = table.shape[1], table.shape[1] // 2
    clear(room.projections)
    for block in range(len(plan.block_set) - 1, -1, -1):
        which, coming = plan.block_set[block], plan.block_set[max(block - 1, 0)]
        made = _made(plan.block_projections[block])
        job = plan.block_jobs[block]
        weight, d_weight = matrix_at(sets[which], 3 * half, 3 * dim), gradients.weights[which]
        transposed = gradients.transposed[which]
        w_t, u_t = transposed[:, :dim], transposed[:, padded(dim) : padded(dim) + half]
        is_transposed = gradients.is_transposed[which]
        if not gradients.is_cleared[which]:
            clear(d_weight)
            gradients.is_cleared[which] = True
        if not is_transposed[PARTS] and plan.job_edges[job + 1] - plan.job_edges[job] > 1:
            transpose(u_t, weight[dim:])
            for top in range(0, 3 * dim, half):
                fold(u_t[top : top + half], rounding)
            is_transposed[PARTS] = True

        clear(room.projections[: made.stop - made.start])
        for place, home in enumerate(plan.projection_home[made]):
            if home >= 0:  # all later blocks have added their gradients there
                blend(room.projections[place], room.projections[~home], _ONE, False)
        for side in range(2):
            way = _direction(plan, block, side, half, tape, rounding)
            steps.backward(way, u_t, room, gradients.table[len(plan.leaves) + job :], d_weight[dim:])

        next_tape = tape[_taped(plan, max(block - 1, 0))]
        if to_leaves or plan.block_level[block] > 1:
            early, next_tape = next_tape[: len(next_tape) // 2], next_tape[len(next_tape) // 2 :]
            for part in range(PARTS):
                rows, columns = _projected(plan.block_projections[block], part, dim)
                d_part = room.projections[rows, columns]
                soon = _soon(part, d_weight[:dim], True, early)
                if len(d_part) and not is_transposed[part]:
                    transpose(w_t[columns], weight[:dim, columns])
                    fold(w_t[columns], rounding)
                    is_transposed[part] = True
                multiply(room.children[rows], d_part, w_t[columns], part > 0, rounding, soon)
            add_rows(gradients.table, plan.projection_row[made], room.children)
        _gather(room.children, table, plan.projection_row[made])
        needed = (gradients.transposed if gradients.is_cleared[coming] else gradients.weights)[coming]
        for part in range(PARTS):
            rows, columns = _projected(plan.block_projections[block], part, dim)
            d_part = room.projections[rows, columns]
            soon = _soon(part, needed, coming != which, next_tape)
            add_gradient(d_weight[:dim, columns], room.children[rows], d_part, rounding, soon)


@compiled_kernel
def add_rows(table: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    """`table[rows[i]] += values[i]` for each i."""
    for place in range(len(rows)):
        fetch_row(table, rows, place + _LEAD)
        blend(table[rows[place]], values[place], _ONE, True)


@kernel
def _direction(
    plan: Schedule, block: int, side: int, half: int, tape: np.ndarray, rounding: Rounding | None
) -> Direction:
    edges = plan.job_edges[plan.block_jobs[block] : plan.block_jobs[block + 1] + 1]
    both = tape[_taped(plan, block)]
    own = both[len(both) // 2 :] if side else both[: len(both) // 2]
    return Direction(edges, plan.edge_slot, side, half, own, rounding)


@kernel
def _taped(plan: Schedule, block: int) -> slice:
    first, end = plan.block_jobs[block], plan.block_jobs[block + 1]
    return slice(2 * tape_rows(first, plan.job_edges[first]), 2 * tape_rows(end, plan.job_edges[end]))


@inlined
def _soon(part: int, weight: np.ndarray, is_uncached: bool, tape: np.ndarray) -> Soon:
    """What a block's first and largest product prefetches: part of the tape, and weights if not cached."""
    weight_span = np.int64(weight.ctypes.data), weight.nbytes * (is_uncached and not part)
    return weight_span, (np.int64(tape.ctypes.data), tape.nbytes * (not part))


@kernel
def _gather(out: np.ndarray, table: np.ndarray, rows: np.ndarray) -> None:
    for place in range(len(rows)):
        fetch_row(table, rows, place + _LEAD)
        blend(out[place], table[rows[place]], _ONE, False)


@inlined
def fetch_row(table: np.ndarray, rows: np.ndarray, place: int) -> None:
    """Prefetch `table[rows[place]]`, if there is such a place."""
    if place < len(rows):
        for column in range(0, table.shape[1], LINE // 4):
            fetch(table, rows[place], column)


@kernel
def _projected(bounds: np.ndarray, part: int, dim: int) -> tuple[slice, slice]:
    """Rows and columns of a block's projections: those of all steps, then each direction's reset gate."""
    if not part:
        return slice(0, bounds[-1] - bounds[0]), slice(0, RESET * dim)
    left = RESET * dim + (part - 1) * dim // 2
    return slice(bounds[part - 1] - bounds[0], bounds[part + 1] - bounds[0]), slice(left, left + dim // 2)


@kernel
def _made(bounds: np.ndarray) -> slice:
    """The projections that a block computes, from its row of `block_projections`."""
    return slice(bounds[0], bounds[-1])
