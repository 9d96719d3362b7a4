"""The fused engine's sweeps over one lane of a schedule, compiled by numba.

A block's GRU steps are laid out step by step on a tape, a row an edge. Jobs come by falling arity, so
the jobs still running at a step are the first ones, and every gate is one flat loop.
"""

from typing import NamedTuple

import numpy as np

from data_pipeline.simd import blend, compiled_kernel, kernel, product, sigmoid, tanh, transpose
from herogeo.engines import CANDIDATE, RESET, UPDATE
from herogeo.engines.schedule import Schedule

#: A tape's pages: the three gates, and the state before the step.
_BEFORE, PAGES = 3, 4
_ONE = np.float32(1)


class Scratch(NamedTuple):
    """Room for one block, reused by the next so that it stays in cache."""

    children: np.ndarray  #: (edges, dim)
    projections: np.ndarray  #: (edges, 3 dim)
    pages: np.ndarray  #: (PAGES, edges, half)
    states: np.ndarray  #: (edges, half)
    gated: np.ndarray  #: (edges, half): states times the reset gate

    @classmethod
    def for_schedule(cls, plan: Schedule, dim: int) -> "Scratch":
        edges, half = np.diff(plan.job_edges[plan.block_jobs]).max(initial=0), dim // 2
        shapes = (edges, dim), (edges, 3 * dim), (PAGES, edges, half), (edges, half), (edges, half)
        return cls(*(np.empty(shape, np.float32) for shape in shapes))


@compiled_kernel
def forward(
    plan: Schedule,
    lane: int,
    weights: np.ndarray,
    table: np.ndarray,
    kept: np.ndarray,
    tape: np.ndarray,
    scratch: Scratch,
) -> None:
    """Fill the lane's rows of `table`. `kept` takes the projections that later blocks read again.

    `tape` is (2, PAGES, edges, half) and records the gates for `backward`, unless it is empty.
    """
    dim = table.shape[1]
    for block in range(plan.lane_blocks[lane], plan.lane_blocks[lane + 1]):
        weight, edges = weights[plan.block_set[block]], plan.job_edges[_jobs(plan, block)]
        made, columns = _made(plan, block), _columns(plan, block, dim)
        children = scratch.children[: made.stop - made.start]
        _gather(children, table, plan.projection_row[made])
        product(scratch.projections[: len(children), :columns], children, weight[:dim, :columns], False)
        for place, home in enumerate(plan.projection_home[made]):
            if home >= 0:
                blend(kept[home], scratch.projections[place, :columns], _ONE, False)
        out = table[len(plan.leaves) + plan.block_jobs[block] :]
        for side in range(2):
            pages, top = (tape[side], edges[0]) if tape.size else (scratch.pages, 0)
            _run_grus(edges, plan.edge_slot, side, weight[dim:], kept, pages, top, scratch, out)


@compiled_kernel
def backward(
    plan: Schedule,
    lane: int,
    weights: np.ndarray,
    table: np.ndarray,
    tape: np.ndarray,
    scratch: Scratch,
    d_table: np.ndarray,
    d_kept: np.ndarray,
    d_leaves: np.ndarray,
    d_weights: np.ndarray,
    transposed: np.ndarray,
    turned: np.ndarray,
) -> None:
    """Add the lane's share to each `d_` array. `d_table` comes in as the gradient of the output.

    `d_leaves` is empty if they need no gradient. Here `scratch` holds gradients where in `forward` it
    held values, and `transposed` takes a set's weights when first needed, which `turned` records.
    """
    dim = table.shape[1]
    for block in range(plan.lane_blocks[lane + 1] - 1, plan.lane_blocks[lane] - 1, -1):
        which, edges = plan.block_set[block], plan.job_edges[_jobs(plan, block)]
        made, columns = _made(plan, block), _columns(plan, block, dim)
        wanted = plan.block_level[block] > 1 or len(d_leaves) > 0  # whether any child takes a gradient
        if not turned[which] and (wanted or plan.set_branches[which]):
            rows = 3 * dim // 2 if plan.set_branches[which] else dim  # a lone child needs no U
            transpose(transposed[which, :columns], weights[which, :rows])
            turned[which] = True
        for place, home in enumerate(plan.projection_home[made]):
            d_projection = scratch.projections[place, :columns]
            if home >= 0:  # every later block has had its say
                blend(d_projection, d_kept[home], _ONE, False)
            else:
                for i in range(columns):
                    d_projection[i] = 0
        d_out = d_table[len(plan.leaves) + plan.block_jobs[block] :]
        for side in range(2):
            _unwind_grus(edges, side, transposed[which, :, dim:], tape[side], scratch, d_out)
            _collect(edges, plan.edge_slot, side, tape[side], scratch, d_kept, d_weights[which, dim:])
        children = scratch.children[: made.stop - made.start]
        _gather(children, table, plan.projection_row[made])
        d_made = scratch.projections[: len(children), :columns]
        product(d_weights[which, :dim, :columns], children.T, d_made, True)
        if not wanted:
            continue
        product(children, d_made, transposed[which, :columns, :dim], False)
        for place, row in enumerate(plan.projection_row[made]):
            if row >= len(plan.leaves):
                blend(d_table[row], children[place], _ONE, True)
            elif len(d_leaves):
                blend(d_leaves[row], children[place], _ONE, True)


@kernel
def _run_grus(
    edges: np.ndarray,
    edge_slot: np.ndarray,
    side: int,
    u: np.ndarray,
    kept: np.ndarray,
    pages: np.ndarray,
    top: int,
    scratch: Scratch,
    out: np.ndarray,
) -> None:
    """One direction of a block's GRUs: the gates go to `pages` from row `top`, the mean state to `out`."""
    half, alive = len(u), len(edges) - 1
    for step in range(edges[1] - edges[0]):
        alive = _still_running(edges, alive, step)
        for job in range(alive):
            slot = edge_slot[_edge(edges, job, step, side)]
            projection = scratch.projections[slot] if slot >= 0 else kept[~slot]
            for which in range(3 if step else 2):
                blend(pages[which, top + job], projection[_gate(which, side, half)], _ONE, False)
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
            blend(out[job, side * half :], states[job], _share(edges, job), step > 0)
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
            blend(d_states[job], d_out[job, side * half :], _share(edges, job), job < carried)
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
    d_kept: np.ndarray,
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
        for job in range(alive):
            slot = edge_slot[_edge(edges, job, step, side)]
            d_projection = scratch.projections[slot] if slot >= 0 else d_kept[~slot]
            for which in range(3 if step else 2):
                blend(d_projection[_gate(which, side, half)], d_pages[which, top + job], _ONE, True)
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
def _columns(plan: Schedule, block: int, dim: int) -> int:
    """The reset gate's columns come last, so a set that never needs them can leave them out."""
    return 3 * dim if plan.set_branches[plan.block_set[block]] else 2 * dim


@kernel
def _jobs(plan: Schedule, block: int) -> slice:
    """The block's part of `job_edges`, with the closing bound."""
    return slice(plan.block_jobs[block], plan.block_jobs[block + 1] + 1)


@kernel
def _made(plan: Schedule, block: int) -> slice:
    return slice(plan.block_projections[block], plan.block_projections[block + 1])
