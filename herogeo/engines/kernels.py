"""The fused engine's sweeps over a schedule, compiled by numba.

A block's GRU steps are laid out step by step on a tape, a row an edge. Jobs come by falling arity, so
the jobs still running at a step are the first ones, and every gate is one flat loop.
"""

from typing import NamedTuple

import numpy as np

from data_pipeline.registers import matrix_at
from data_pipeline.simd import blend, compiled_kernel, kernel, product, sigmoid, tanh, transpose
from herogeo.engines import CANDIDATE, RESET, UPDATE
from herogeo.engines.memory import recycled
from herogeo.engines.schedule import Schedule

#: A tape's pages: the three gates, and the state before the step.
_BEFORE, PAGES = 3, 4
_ONE = np.float32(1)


class Scratch(NamedTuple):
    """Room for one block, reused by the next so that it stays in cache."""

    children: np.ndarray  #: (edges, dim)
    projections: np.ndarray  #: (edges + homes, 3 dim): the block's own; from the end, those kept for later
    pages: np.ndarray  #: (PAGES, edges, half)
    states: np.ndarray  #: (edges, half)
    gated: np.ndarray  #: (edges, half): states times the reset gate

    @classmethod
    def for_schedule(cls, plan: Schedule, dim: int) -> "Scratch":
        edges, half = np.diff(plan.job_edges[plan.block_jobs]).max(initial=0), dim // 2
        projections = edges + plan.projection_home.max(initial=-1) + 1, 3 * dim
        shapes = (edges, dim), projections, (PAGES, edges, half), (edges, half), (edges, half)
        return cls(*(recycled(*map(int, shape)) for shape in shapes))


class Sums(NamedTuple):
    """One lane's gradients."""

    table: np.ndarray
    weights: np.ndarray  #: (sets, 3 half, 6 half)
    transposed: np.ndarray  #: (sets, 6 half, 3 half): the weights themselves, turned for the way back
    started: np.ndarray  #: (sets, 2) whether each of the two above is filled in yet

    @classmethod
    def starting_from(cls, d_table: np.ndarray, sets: int) -> "Sums":
        half, table = d_table.shape[1] // 2, recycled(*d_table.shape)
        table[:] = d_table
        weights, transposed = recycled(sets, 3 * half, 6 * half), recycled(sets, 6 * half, 3 * half)
        return cls(table, weights, transposed, np.zeros((sets, 2), np.bool_))


@compiled_kernel
def forward(
    plan: Schedule,
    sets: np.ndarray,
    leaves: np.ndarray,
    table: np.ndarray,
    tape: np.ndarray,
    scratch: Scratch,
) -> None:
    """Fill `table`. `sets` holds the address of each set of weights.

    `tape` is (2, PAGES, edges, half) and records the gates for `backward`, unless it is empty.
    """
    dim = table.shape[1]
    _gather(table, leaves, plan.leaves)
    for block in range(len(plan.block_set)):
        weight = matrix_at(sets[plan.block_set[block]], 3 * dim // 2, 3 * dim)
        edges, made = plan.job_edges[_jobs(plan, block)], _made(plan, block)
        _gather(scratch.children, table, plan.projection_row[made])
        for part in range(3):
            rows, columns = _projected(plan, block, part, dim)
            product(scratch.projections[rows, columns], scratch.children[rows], weight[:dim, columns], False)
        for place, home in enumerate(plan.projection_home[made]):
            if home >= 0:
                blend(scratch.projections[~home], scratch.projections[place], _ONE, False)
        for side in range(2):
            out = table[len(plan.leaves) + plan.block_jobs[block] :, side * dim // 2 :]
            pages, top = (tape[side], edges[0]) if tape.size else (scratch.pages, 0)
            _run_grus(edges, plan.edge_slot, side, weight[dim:], pages, top, scratch, out)


@compiled_kernel
def backward(
    plan: Schedule,
    sets: np.ndarray,
    table: np.ndarray,
    tape: np.ndarray,
    scratch: Scratch,
    sums: Sums,
    to_leaves: bool,
) -> None:
    """Complete `sums`, whose table comes in as the gradient of the output.

    Here `scratch` holds gradients where in `forward` it held values.
    """
    dim = table.shape[1]
    _clear(scratch.projections)
    for block in range(len(plan.block_set) - 1, -1, -1):
        which, edges, made = plan.block_set[block], plan.job_edges[_jobs(plan, block)], _made(plan, block)
        d_weight, transposed = sums.weights[which], sums.transposed[which]
        wanted = to_leaves or plan.block_level[block] > 1  # whether any child takes a gradient
        if not sums.started[which, 0]:
            _clear(d_weight)
        if not sums.started[which, 1] and (wanted or edges[1] - edges[0] > 1):
            transpose(transposed, matrix_at(sets[which], 3 * dim // 2, 3 * dim))
            sums.started[which, 1] = True
        sums.started[which, 0] = True
        _clear(scratch.projections[: made.stop - made.start])
        for place, home in enumerate(plan.projection_home[made]):
            if home >= 0:  # every later block has had its say
                blend(scratch.projections[place], scratch.projections[~home], _ONE, False)
        for side in range(2):
            d_out = sums.table[len(plan.leaves) + plan.block_jobs[block] :, side * dim // 2 :]
            _unwind_grus(edges, side, transposed[:, dim:], tape[side], scratch, d_out)
            _collect(edges, plan.edge_slot, side, tape[side], scratch, d_weight[dim:])
        _gather(scratch.children, table, plan.projection_row[made])
        for part in range(3):
            rows, columns = _projected(plan, block, part, dim)
            d_part = scratch.projections[rows, columns]
            if len(d_part):
                product(d_weight[:dim, columns], scratch.children[rows].T, d_part, True)
        if not wanted:
            continue
        for part in range(3):
            rows, columns = _projected(plan, block, part, dim)
            d_part = scratch.projections[rows, columns]
            product(scratch.children[rows], d_part, transposed[columns, :dim], part > 0)
        add_rows(sums.table, plan.projection_row[made], scratch.children)


@compiled_kernel
def add_rows(table: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    for place in range(len(rows)):
        blend(table[rows[place]], values[place], _ONE, True)


@compiled_kernel
def start_sets(total: Sums, first: int, step: int) -> None:
    for which in range(first, len(total.weights), step):
        if not total.started[which, 0]:
            _clear(total.weights[which])


@compiled_kernel
def add_sets(total: Sums, other: Sums, first: int, step: int) -> None:
    for which in range(first, len(total.weights), step):
        for row in range(other.weights.shape[1] if other.started[which, 0] else 0):
            blend(total.weights[which, row], other.weights[which, row], _ONE, True)


@kernel
def _run_grus(
    edges: np.ndarray,
    edge_slot: np.ndarray,
    side: int,
    u: np.ndarray,
    pages: np.ndarray,
    top: int,
    scratch: Scratch,
    out: np.ndarray,
) -> None:
    """One direction of a block's GRUs: the gates go to `pages` from row `top`, the mean state to `out`."""
    half, alive = len(u), len(edges) - 1
    for step in range(edges[1] - edges[0]):
        alive = _still_running(edges, alive, step)
        for which in range(3 if step else 2):
            gates, projections = pages[which, top:], scratch.projections[:, _gate(which, side, half)]
            for job in range(alive):
                blend(gates[job], projections[edge_slot[_edge(edges, job, step, side)]], _ONE, False)
        rows, states = slice(top, top + alive), scratch.states[:alive]
        update, candidate, state = pages[UPDATE, rows].flat, pages[CANDIDATE, rows].flat, states.flat
        if step:
            reset, before, gated = pages[RESET, rows].flat, pages[_BEFORE, rows].flat, scratch.gated.flat
            for which in (UPDATE, RESET):
                product(pages[which, rows], states, u[:, _gate(which, side, half)], True)
            for i in range(len(state)):
                r, h = sigmoid(reset[i]), state[i]
                reset[i], before[i], gated[i] = r, h, r * h
            product(pages[CANDIDATE, rows], scratch.gated[:alive], u[:, _gate(CANDIDATE, side, half)], True)
            for i in range(len(state)):
                z, c, h = sigmoid(update[i]), tanh(candidate[i]), state[i]
                update[i], candidate[i], state[i] = z, c, h + z * (c - h)
        else:  # h is zero: no recurrent product, no reset gate
            for i in range(len(state)):
                z, c = sigmoid(update[i]), tanh(candidate[i])
                update[i], candidate[i], state[i] = z, c, z * c
        for job in range(alive):
            blend(out[job], states[job], _share(edges, job), step > 0)
        top += alive


@kernel
def _unwind_grus(
    edges: np.ndarray, side: int, u: np.ndarray, pages: np.ndarray, scratch: Scratch, d_out: np.ndarray
) -> None:
    """Back through the steps. The scratch pages get each gate's input gradient, and the gated states."""
    half, jobs, d_pages = u.shape[1], len(edges) - 1, scratch.pages
    end, carried = edges[jobs] - edges[0], 0
    for step in range(edges[1] - edges[0] - 1, -1, -1):
        alive = carried
        while alive < jobs and edges[alive + 1] - edges[alive] > step:
            alive += 1
        d_states = scratch.states[:alive]
        for job in range(alive):
            blend(d_states[job], d_out[job], _share(edges, job), job < carried)
        rows, recorded = slice(end - alive, end), slice(edges[0] + end - alive, edges[0] + end)
        update, candidate = pages[UPDATE, recorded].flat, pages[CANDIDATE, recorded].flat
        d_update, d_candidate = d_pages[UPDATE, rows].flat, d_pages[CANDIDATE, rows].flat
        d_state, d_gated = d_states.flat, scratch.gated.flat
        if step:
            reset, before = pages[RESET, recorded].flat, pages[_BEFORE, recorded].flat
            d_reset, gated = d_pages[RESET, rows].flat, d_pages[_BEFORE, rows].flat
            for i in range(len(d_state)):
                z, c, h, d = update[i], candidate[i], before[i], d_state[i]
                d_update[i] = d * (c - h) * z * (_ONE - z)
                d_candidate[i] = d * z * (_ONE - c * c)
                d_state[i] = d - d * z
            product(scratch.gated[:alive], d_pages[CANDIDATE, rows], u[_gate(CANDIDATE, side, half)], False)
            for i in range(len(d_state)):
                r, h, d, d_direct = reset[i], before[i], d_gated[i], d_state[i]
                d_reset[i], gated[i], d_state[i] = d * h * r * (_ONE - r), r * h, d_direct + d * r
            for which in (UPDATE, RESET):
                product(d_states, d_pages[which, rows], u[_gate(which, side, half)], True)
        else:
            for i in range(len(d_state)):
                z, c, d = update[i], candidate[i], d_state[i]
                d_update[i], d_candidate[i] = d * c * z * (_ONE - z), d * z * (_ONE - c * c)
        end, carried = end - alive, alive


@kernel
def _collect(
    edges: np.ndarray,
    edge_slot: np.ndarray,
    side: int,
    pages: np.ndarray,
    scratch: Scratch,
    d_u: np.ndarray,
) -> None:
    """Hand the gates' gradients on to U, all steps in one product, and to the projections."""
    half, jobs, d_pages = len(d_u), len(edges) - 1, scratch.pages
    later, recorded = slice(jobs, edges[jobs] - edges[0]), slice(edges[0] + jobs, edges[jobs])
    for which in range(3 if edges[1] - edges[0] > 1 else 0):
        states = d_pages[_BEFORE, later] if which == CANDIDATE else pages[_BEFORE, recorded]
        product(d_u[:, _gate(which, side, half)], states.T, d_pages[which, later], True)
    top, alive = 0, jobs
    for step in range(edges[1] - edges[0]):
        alive = _still_running(edges, alive, step)
        for which in range(3 if step else 2):
            d_gates, d_projections = d_pages[which, top:], scratch.projections[:, _gate(which, side, half)]
            for job in range(alive):
                blend(d_projections[edge_slot[_edge(edges, job, step, side)]], d_gates[job], _ONE, True)
        top += alive


@kernel
def _gather(out: np.ndarray, table: np.ndarray, rows: np.ndarray) -> None:
    for place in range(len(rows)):
        blend(out[place], table[rows[place]], _ONE, False)


@kernel
def _still_running(edges: np.ndarray, alive: int, step: int) -> int:
    while edges[alive] - edges[alive - 1] <= step:
        alive -= 1
    return alive


@kernel
def _share(edges: np.ndarray, job: int) -> np.float32:
    return _ONE / np.float32(edges[job + 1] - edges[job])


@kernel
def _edge(edges: np.ndarray, job: int, step: int, side: int) -> int:
    return edges[job + 1] - 1 - step if side else edges[job] + step


@kernel
def _gate(which: int, side: int, half: int) -> slice:
    return slice((2 * which + side) * half, (2 * which + side + 1) * half)


@kernel
def _projected(plan: Schedule, block: int, part: int, dim: int) -> tuple[slice, slice]:
    """Rows and columns of a block's projections: those of all steps, then each direction's reset gate."""
    bounds = plan.block_projections[block]
    if not part:
        return slice(0, bounds[-1] - bounds[0]), slice(0, 2 * dim)
    return slice(bounds[part - 1] - bounds[0], bounds[part + 1] - bounds[0]), _gate(RESET, part - 1, dim // 2)


@kernel
def _clear(array: np.ndarray) -> None:
    flat = array.flat
    for i in range(array.size):
        flat[i] = 0


@kernel
def _jobs(plan: Schedule, block: int) -> slice:
    """The block's part of `job_edges`, with the closing bound."""
    return slice(plan.block_jobs[block], plan.block_jobs[block + 1] + 1)


@kernel
def _made(plan: Schedule, block: int) -> slice:
    return slice(plan.block_projections[block, 0], plan.block_projections[block, -1])
