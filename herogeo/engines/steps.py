"""One direction of a block's GRUs, forwards and backwards, a register at a time.

Jobs come by falling arity, so those still running at a step are the first ones. Rows are padded to whole
registers. What lands in the padding is never read by a product, and never added to a gradient.
"""

from typing import NamedTuple

import numpy as np

from data_pipeline.floats import LANES, leading, load, store
from data_pipeline.simd import blend, inlined, kernel, product, sigmoid, tanh
from herogeo.engines import CANDIDATE, RESET, UPDATE

#: A tape has a row for each gate of a step, and one for the state before it. A first step needs only two.
_BEFORE, FIRST_ROWS, LATER_ROWS = 3, 2, 4
_ONE = np.float32(1)


class Scratch(NamedTuple):
    """Room for one block, reused by the next so that it stays in cache. Backwards, it holds gradients."""

    children: np.ndarray  #: (edges, dim)
    projections: np.ndarray  #: (edges + homes, 3 dim): the block's own; from the end, those kept for later
    update: np.ndarray  #: this and the rest are (edges, half)
    candidate: np.ndarray
    reset: np.ndarray
    states: np.ndarray
    gated: np.ndarray  #: states times the reset gate
    totals: np.ndarray  #: sums of states; backwards, the gated states' gradient
    before: np.ndarray


class Direction(NamedTuple):
    edges: np.ndarray  #: (jobs + 1,) bounds of the block's jobs in `edge_slot`
    edge_slot: np.ndarray
    side: int  #: 0 reads the children from the left, and 1 from the right
    half: int
    tape: np.ndarray  #: its own rows; none if nothing is recorded


@kernel
def run(way: Direction, u: np.ndarray, room: Scratch, out: np.ndarray) -> None:
    """Write each job's mean state to `out`."""
    edges, half, tape, given = way.edges, way.half, way.tape, room.projections
    z_at, c_at, r_at = _starts(way)
    alive, recording = len(edges) - 1, len(tape) > 0
    for job in range(alive):  # h is zero: no recurrent product, no reset gate
        slot = _slot(way, job, 0, len(given))
        for i in range(0, half, LANES):
            z, c = sigmoid(load(given, slot, z_at + i)), tanh(load(given, slot, c_at + i))
            store(room.states, job, i, z * c)
            if recording:
                store(tape, FIRST_ROWS * job + UPDATE, i, z)
                store(tape, FIRST_ROWS * job + CANDIDATE, i, c)
    top = FIRST_ROWS * alive
    for step in range(1, edges[1] - edges[0] + 1):
        earlier = room.totals if step > 1 else room.states
        while alive and edges[alive] - edges[alive - 1] <= step:
            alive -= 1
            blend(out[alive], earlier[alive], _ONE / np.float32(step), False)
        if not alive:
            return
        states = room.states[:alive, :half]
        product(room.update[:alive, :half], states, u[:, z_at : z_at + half], False)
        product(room.reset[:alive, :half], states, u[:, r_at : r_at + half], False)
        for job in range(alive):
            slot = _slot(way, job, step, len(given))
            for i in range(0, half, LANES):
                r = sigmoid(load(given, slot, r_at + i) + load(room.reset, job, i))
                store(room.gated, job, i, r * load(room.states, job, i))
                if recording:
                    store(tape, top + LATER_ROWS * job + RESET, i, r)
        product(room.candidate[:alive, :half], room.gated[:alive, :half], u[:, c_at : c_at + half], False)
        for job in range(alive):
            slot = _slot(way, job, step, len(given))
            for i in range(0, half, LANES):
                z = sigmoid(load(given, slot, z_at + i) + load(room.update, job, i))
                c = tanh(load(given, slot, c_at + i) + load(room.candidate, job, i))
                h = load(room.states, job, i)
                state = h + z * (c - h)
                store(room.totals, job, i, load(earlier, job, i) + state)
                store(room.states, job, i, state)
                if recording:
                    store(tape, top + LATER_ROWS * job + UPDATE, i, z)
                    store(tape, top + LATER_ROWS * job + CANDIDATE, i, c)
                    store(tape, top + LATER_ROWS * job + _BEFORE, i, h)
        top += LATER_ROWS * alive


@kernel
def unwind(way: Direction, turned: np.ndarray, room: Scratch, d_out: np.ndarray, d_u: np.ndarray) -> None:
    """Hand `d_out` back through the steps, to the projections and to U. `turned` is U, transposed."""
    edges, half, tape, d_given = way.edges, way.half, way.tape, room.projections
    z_at, c_at, r_at = _starts(way)
    jobs, carried = len(edges) - 1, 0
    later = end = edges[jobs] - edges[0] - jobs
    for step in range(edges[1] - edges[0] - 1, 0, -1):
        alive = carried
        while alive < jobs and edges[alive + 1] - edges[alive] > step:
            alive += 1
        first, top = end - alive, FIRST_ROWS * jobs + LATER_ROWS * (end - alive)
        for job in range(alive):
            slot, at = _slot(way, job, step, len(d_given)), top + LATER_ROWS * job
            share = _ONE / np.float32(edges[job + 1] - edges[job])
            for i in range(0, half, LANES):
                d = share * load(d_out, job, way.side * half + i)
                d = d + load(room.states, job, i) if job < carried else d
                z, c, h = (
                    load(tape, at + UPDATE, i),
                    load(tape, at + CANDIDATE, i),
                    load(tape, at + _BEFORE, i),
                )
                d_z, d_c = d * z * (c - h) * (_ONE - z), d * z * (_ONE - c * c)
                store(room.update, first + job, i, d_z)
                store(room.candidate, first + job, i, d_c)
                store(room.before, first + job, i, h)
                store(room.states, job, i, d - d * z)
                _add(d_given, slot, z_at + i, leading(d_z, half - i))
                _add(d_given, slot, c_at + i, leading(d_c, half - i))
        d_states = room.states[:alive, :half]
        product(
            room.totals[:alive, :half], room.candidate[first:end, :half], turned[c_at : c_at + half], False
        )
        for job in range(alive):
            slot, at = _slot(way, job, step, len(d_given)), top + LATER_ROWS * job
            for i in range(0, half, LANES):
                r, h, d = load(tape, at + RESET, i), load(tape, at + _BEFORE, i), load(room.totals, job, i)
                d_r = d * r * h * (_ONE - r)
                store(room.reset, first + job, i, d_r)
                store(room.gated, first + job, i, r * h)
                _add(room.states, job, i, d * r)
                _add(d_given, slot, r_at + i, leading(d_r, half - i))
        product(d_states, room.update[first:end, :half], turned[z_at : z_at + half], True)
        product(d_states, room.reset[first:end, :half], turned[r_at : r_at + half], True)
        end, carried = first, alive
    for job in range(jobs):
        slot, at = _slot(way, job, 0, len(d_given)), FIRST_ROWS * job
        share = _ONE / np.float32(edges[job + 1] - edges[job])
        for i in range(0, half, LANES):
            d = share * load(d_out, job, way.side * half + i)
            d = d + load(room.states, job, i) if job < carried else d
            z, c = load(tape, at + UPDATE, i), load(tape, at + CANDIDATE, i)
            _add(d_given, slot, z_at + i, leading(d * z * c * (_ONE - z), half - i))
            _add(d_given, slot, c_at + i, leading(d * z * (_ONE - c * c), half - i))
    if later:  # all steps in one product
        before, gated = room.before[:later, :half].T, room.gated[:later, :half].T
        product(d_u[:, z_at : z_at + half], before, room.update[:later, :half], True)
        product(d_u[:, c_at : c_at + half], gated, room.candidate[:later, :half], True)
        product(d_u[:, r_at : r_at + half], before, room.reset[:later, :half], True)


@inlined
def _add(matrix: np.ndarray, row: int, column: int, value: np.float32) -> None:
    store(matrix, row, column, load(matrix, row, column) + value)


@inlined
def _slot(way: Direction, job: int, step: int, slots: int) -> int:
    """The row of projections that a job reads at a step."""
    slot = way.edge_slot[way.edges[job + 1] - 1 - step if way.side else way.edges[job] + step]
    return slot + slots if slot < 0 else slot


@inlined
def _starts(way: Direction) -> tuple[int, int, int]:
    """The first column of each gate, in a set of weights."""
    first, dim = way.side * way.half, 2 * way.half
    return first + UPDATE * dim, first + CANDIDATE * dim, first + RESET * dim
