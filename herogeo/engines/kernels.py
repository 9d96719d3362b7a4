"""The fused engine's sweeps over one lane of a schedule, compiled by numba.

A block's GRU steps are laid out step by step on a tape, a row an edge. Jobs come by falling arity, so
the jobs still running at a step are the first ones, and every gate is a flat loop. The backward sweep
keeps nothing from the forward one but the projections: redoing a block in cache beats reading it back.
"""

import numpy as np

from data_pipeline.simd import compiled_kernel, kernel, product, sigmoid, tanh
from herogeo.engines import CANDIDATE, RESET, UPDATE
from herogeo.engines.schedule import Schedule

# The tape's pages after the three gates: h before the step, that times the reset gate, and h after it.
_BEFORE, _GATED, _AFTER = range(3, 6)
TAPE_PAGES = 6
_ONE = np.float32(1)


@compiled_kernel
def forward(
    plan: Schedule, lane: int, weights: np.ndarray, table: np.ndarray, projections: np.ndarray, tape: np.ndarray, inputs: np.ndarray
) -> None:
    """Fill the lane's rows of `table` and `projections`. `tape` and `inputs` are scratch."""
    dim = table.shape[1]
    half = dim // 2
    for block in range(plan.lane_blocks[lane], plan.lane_blocks[lane + 1]):
        weight, edges, first_row = weights[plan.block_set[block]], plan.job_edges[_jobs(plan, block)], _first_row(plan, block)
        made, columns = _made(plan, block), _columns(plan, block, dim)
        children = inputs[: made.stop - made.start]
        _gather(children, table, plan.projection_row[made])
        product(projections[made, :columns], children, weight[:dim, :columns], False)
        for side in range(2):
            _run_grus(edges, plan.edge_projection, side, weight, projections, tape)
            top, alive = 0, len(edges) - 1
            for step in range(edges[1] - edges[0]):
                alive = _still_running(edges, alive, step)
                for job in range(alive):
                    share = _ONE / np.float32(edges[job + 1] - edges[job])
                    _blend(table[first_row + job, side * half :], tape[_AFTER, top + job], share, step > 0)
                top += alive


@compiled_kernel
def backward(
    plan: Schedule,
    lane: int,
    weights: np.ndarray,
    table: np.ndarray,
    projections: np.ndarray,
    tape: np.ndarray,
    inputs: np.ndarray,
    transposed: np.ndarray,
    d_weights: np.ndarray,
    d_table: np.ndarray,
    d_leaves: np.ndarray,
    d_projections: np.ndarray,
) -> None:
    """Add the lane's share to each `d_` array. `d_table` comes in as the gradient of the output."""
    dim = table.shape[1]
    for block in range(plan.lane_blocks[lane + 1] - 1, plan.lane_blocks[lane] - 1, -1):
        which, edges = plan.block_set[block], plan.job_edges[_jobs(plan, block)]
        for side in range(2):
            _run_grus(edges, plan.edge_projection, side, weights[which], projections, tape)
            _unwind_grus(edges, side, transposed[which], d_table[_first_row(plan, block) :], tape)
            _collect(edges, plan.edge_projection, side, tape, d_weights[which], d_projections)
        # Every later block has had its say on the projections that this one made.
        made, columns = _made(plan, block), _columns(plan, block, dim)
        children, d_made = inputs[: made.stop - made.start], d_projections[made, :columns]
        _gather(children, table, plan.projection_row[made])
        product(d_weights[which, :dim, :columns], children.T, d_made, True)
        product(children, d_made, transposed[which, :columns, :dim], False)
        for place, row in enumerate(plan.projection_row[made]):
            _blend(d_leaves[row] if row < len(d_leaves) else d_table[row], children[place], _ONE, True)


@kernel
def _run_grus(
    edges: np.ndarray, edge_projection: np.ndarray, side: int, weight: np.ndarray, projections: np.ndarray, tape: np.ndarray
) -> None:
    """One direction of a block's GRUs, onto the tape."""
    half = tape.shape[2]
    u = weight[2 * half :]
    top, previous, alive = 0, 0, len(edges) - 1
    for step in range(edges[1] - edges[0]):
        alive = _still_running(edges, alive, step)
        rows = slice(top, top + alive)
        for job in range(alive):
            projection = projections[edge_projection[_edge(edges, job, step, side)]]
            for which in range(3 if step else 2):
                _blend(tape[which, top + job], projection[_gate(which, side, half)], _ONE, False)
        update, candidate, after = tape[UPDATE, rows].flat, tape[CANDIDATE, rows].flat, tape[_AFTER, rows].flat
        if step:
            earlier = slice(previous, previous + alive)
            reset, gated, before = tape[RESET, rows].flat, tape[_GATED, rows].flat, tape[_BEFORE, rows].flat
            _blend(before, tape[_AFTER, earlier].flat, _ONE, False)
            for which in (UPDATE, RESET):
                product(tape[which, rows], tape[_BEFORE, rows], u[:, _gate(which, side, half)], True)
            for i in range(len(reset)):
                reset[i] = sigmoid(reset[i])
                gated[i] = reset[i] * before[i]
            product(tape[CANDIDATE, rows], tape[_GATED, rows], u[:, _gate(CANDIDATE, side, half)], True)
            for i in range(len(after)):
                z, c = sigmoid(update[i]), tanh(candidate[i])
                update[i], candidate[i], after[i] = z, c, before[i] + z * (c - before[i])
        else:  # h is zero: no recurrent product, no reset gate
            for i in range(len(after)):
                z, c = sigmoid(update[i]), tanh(candidate[i])
                update[i], candidate[i], after[i] = z, c, z * c
        previous, top = top, top + alive


@kernel
def _unwind_grus(edges: np.ndarray, side: int, transposed: np.ndarray, d_jobs: np.ndarray, tape: np.ndarray) -> None:
    """Back through the steps, replacing each gate on the tape by the gradient of its input."""
    half, jobs = tape.shape[2], len(edges) - 1
    u = transposed[:, 2 * half :]
    # The states after each step are not needed again, so their page holds the two running gradients.
    d_states, d_gated = tape[_AFTER, :jobs], tape[_AFTER, jobs:]
    end, carried = edges[jobs] - edges[0], 0
    for step in range(edges[1] - edges[0] - 1, -1, -1):
        alive = carried
        while alive < jobs and edges[alive + 1] - edges[alive] > step:
            alive += 1
        rows = slice(end - alive, end)
        for job in range(alive):
            share = _ONE / np.float32(edges[job + 1] - edges[job])
            _blend(d_states[job], d_jobs[job, side * half :], share, job < carried)
        d_state = tape[_AFTER, 0:alive].flat
        update, candidate = tape[UPDATE, rows].flat, tape[CANDIDATE, rows].flat
        if step:
            reset, before = tape[RESET, rows].flat, tape[_BEFORE, rows].flat
            for i in range(len(d_state)):
                z, c, d = update[i], candidate[i], d_state[i]
                update[i] = d * (c - before[i]) * z * (_ONE - z)
                candidate[i] = d * z * (_ONE - c * c)
                d_state[i] = d * (_ONE - z)
            product(d_gated[:alive], tape[CANDIDATE, rows], u[_gate(CANDIDATE, side, half)], False)
            d_product = tape[_AFTER, jobs:jobs + alive].flat
            for i in range(len(d_state)):
                r, d = reset[i], d_product[i]
                reset[i] = d * before[i] * r * (_ONE - r)
                d_state[i] += d * r
            for which in (UPDATE, RESET):
                product(d_states[:alive], tape[which, rows], u[_gate(which, side, half)], True)
        else:
            for i in range(len(d_state)):
                z, c, d = update[i], candidate[i], d_state[i]
                update[i], candidate[i] = d * c * z * (_ONE - z), d * z * (_ONE - c * c)
        end, carried = end - alive, alive


@kernel
def _collect(
    edges: np.ndarray, edge_projection: np.ndarray, side: int, tape: np.ndarray, d_weight: np.ndarray, d_projections: np.ndarray
) -> None:
    """Hand the gates' gradients on to U, all steps in one product, and to the projections."""
    half, jobs = tape.shape[2], len(edges) - 1
    later_steps = slice(jobs, edges[jobs] - edges[0])
    for which in range(3 if edges[1] - edges[0] > 1 else 0):
        states = tape[_GATED if which == CANDIDATE else _BEFORE, later_steps]
        product(d_weight[2 * half :, _gate(which, side, half)], states.T, tape[which, later_steps], True)
    top, alive = 0, jobs
    for step in range(edges[1] - edges[0]):
        alive = _still_running(edges, alive, step)
        for job in range(alive):
            d_projection = d_projections[edge_projection[_edge(edges, job, step, side)]]
            for which in range(3 if step else 2):
                _blend(d_projection[_gate(which, side, half)], tape[which, top + job], _ONE, True)
        top += alive


@kernel
def _gather(out: np.ndarray, table: np.ndarray, rows: np.ndarray) -> None:
    for place in range(len(rows)):
        _blend(out[place], table[rows[place]], _ONE, False)


@kernel
def _blend(target: np.ndarray, source: np.ndarray, scale: np.float32, accumulate: bool) -> None:
    """`target = scale * source`, or `+=`, over the shorter of the two."""
    if accumulate:
        for i in range(min(len(target), len(source))):
            target[i] += scale * source[i]
    else:
        for i in range(min(len(target), len(source))):
            target[i] = scale * source[i]


@kernel
def _still_running(edges: np.ndarray, alive: int, step: int) -> int:
    while edges[alive] - edges[alive - 1] <= step:
        alive -= 1
    return alive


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
def _first_row(plan: Schedule, block: int) -> int:
    return len(plan.leaves) + plan.block_jobs[block]


@kernel
def _made(plan: Schedule, block: int) -> slice:
    return slice(plan.block_projections[block], plan.block_projections[block + 1])
