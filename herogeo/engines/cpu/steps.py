"""One direction of a block's GRUs, forwards and backwards, a register at a time.

Jobs come by falling arity, so those still running at a step are the first ones. What lands in a
row's padding is never read by a product, and never added to a gradient. Projections are read in no
regular order, so each loop fetches those of a later job or of the next loop.
"""

from typing import Any, NamedTuple

import numpy as np

from data_pipeline.simd import blend, inlined, kernel, sigmoid, tanh
from data_pipeline.simd.floats import LANES, fetch, leading, load, store
from herogeo.engines.cpu.bfloat16 import Rounding, add_gradient, multiply, recall, record
from herogeo.engines.cpu.buffers import Scratch
from herogeo.engines.forest import CANDIDATE, RESET, UPDATE

_ONE = np.float32(1)


class Direction(NamedTuple):
    """One of the two GRUs of a block."""

    edges: np.ndarray  #: (jobs + 1,) bounds of the block's jobs in `edge_slot`
    edge_slot: np.ndarray
    side: int  #: 0 reads the children from the left, and 1 from the right
    half: int
    tape: np.ndarray  #: its own rows; none if nothing is recorded
    rounding: Rounding | None


@kernel
def forward(way: Direction, u: np.ndarray, room: Scratch, out: np.ndarray) -> None:
    """Run the GRU over each job's children, and write the mean of its states to `out`."""
    edges, half, tape = way.edges, way.half, way.tape
    given = room.projections
    z_at, c_at, r_at = _starts(way)
    alive = len(edges) - 1
    recording = len(tape) > 0
    for job in range(alive):  # h is zero: no recurrent product, no reset gate
        slot, coming = _slot(way, job, 0, len(given)), _slot(way, min(job + 3, alive - 1), 0, len(given))
        for i in range(0, half, LANES):
            fetch(given, coming, z_at + i)
            fetch(given, coming, c_at + i)
            z, c = sigmoid(load(given, slot, z_at + i)), tanh(load(given, slot, c_at + i))
            store(room.states, job, i, z * c)
            fetch(out, job, i)
            if recording:
                record(tape, job, i, z, c, way.rounding)
    top = alive
    for step in range(1, edges[1] - edges[0] + 1):
        earlier = room.totals if step > 1 else room.states
        while alive and edges[alive] - edges[alive - 1] <= step:
            alive -= 1
            blend(out[alive], earlier[alive], _ONE / np.float32(step), False)
        if not alive:
            return
        states, gated = room.states[:alive, :half], room.gated[:alive, :half]
        multiply(room.update[:alive, :half], states, u[:, z_at : z_at + half], False, way.rounding)
        multiply(room.reset[:alive, :half], states, u[:, r_at : r_at + half], False, way.rounding)
        for job in range(alive):
            slot = _slot(way, job, step, len(given))
            for i in range(0, half, LANES):
                fetch(given, slot, z_at + i)
                fetch(given, slot, c_at + i)
                r = sigmoid(load(given, slot, r_at + i) + load(room.reset, job, i))
                h = load(room.states, job, i)
                store(room.gated, job, i, r * h)
                if recording:
                    record(tape, top + job, i, r, h, way.rounding)
        multiply(room.candidate[:alive, :half], gated, u[:, c_at : c_at + half], False, way.rounding)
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
                    record(tape, top + alive + job, i, z, c, way.rounding)
        top += 2 * alive


@kernel
def backward(way: Direction, u_t: np.ndarray, room: Scratch, d_out: np.ndarray, d_u: np.ndarray) -> None:
    """Propagate `d_out` through the steps, to the projections and to U. `u_t` is U transposed."""
    edges, half, tape = way.edges, way.half, way.tape
    d_given = room.projections
    z_at, c_at, r_at = _starts(way)
    jobs = len(edges) - 1
    carried = 0  # the jobs that have a later step, whose gradient they carry
    later = end = edges[jobs] - edges[0] - jobs
    for step in range(edges[1] - edges[0] - 1, 0, -1):
        alive = carried
        while alive < jobs and edges[alive + 1] - edges[alive] > step:
            alive += 1
        first = end - alive
        top = jobs + 2 * first
        for job in range(alive):
            slot = _slot(way, job, step, len(d_given))
            for i in range(0, half, LANES):
                d = _arriving(way, d_out, room.states, job, i, job < carried)
                z, c = recall(tape, top + alive + job, i, way.rounding)
                _, h = recall(tape, top + job, i, way.rounding)
                d_z, d_c = d * z * (c - h) * (_ONE - z), d * z * (_ONE - c * c)
                store(room.update, first + job, i, d_z)
                store(room.candidate, first + job, i, d_c)
                store(room.before, first + job, i, h)
                store(room.states, job, i, d - d * z)
                _add(d_given, slot, z_at + i, leading(d_z, half - i))
                _add(d_given, slot, c_at + i, leading(d_c, half - i))
        d_states, d_gated = room.states[:alive, :half], room.totals[:alive, :half]
        multiply(d_gated, room.candidate[first:end, :half], u_t[c_at : c_at + half], False, way.rounding)
        for job in range(alive):
            slot = _slot(way, job, step, len(d_given))
            for i in range(0, half, LANES):
                r, h = recall(tape, top + job, i, way.rounding)
                d = load(room.totals, job, i)
                d_r = d * r * h * (_ONE - r)
                store(room.reset, first + job, i, d_r)
                store(room.gated, first + job, i, r * h)
                _add(room.states, job, i, d * r)
                _add(d_given, slot, r_at + i, leading(d_r, half - i))
        multiply(d_states, room.update[first:end, :half], u_t[z_at : z_at + half], True, way.rounding)
        multiply(d_states, room.reset[first:end, :half], u_t[r_at : r_at + half], True, way.rounding)
        end = first
        carried = alive
    for job in range(jobs):
        slot = _slot(way, job, 0, len(d_given))
        for i in range(0, half, LANES):
            d = _arriving(way, d_out, room.states, job, i, job < carried)
            z, c = recall(tape, job, i, way.rounding)
            _add(d_given, slot, z_at + i, leading(d * z * c * (_ONE - z), half - i))
            _add(d_given, slot, c_at + i, leading(d * z * (_ONE - c * c), half - i))
    before, gated = room.before[:later, :half], room.gated[:later, :half]  # all steps in one product
    add_gradient(d_u[:, z_at : z_at + half], before, room.update[:later, :half], way.rounding)
    add_gradient(d_u[:, c_at : c_at + half], gated, room.candidate[:later, :half], way.rounding)
    add_gradient(d_u[:, r_at : r_at + half], before, room.reset[:later, :half], way.rounding)


@inlined
def _arriving(
    way: Direction, d_out: np.ndarray, d_states: np.ndarray, job: int, i: int, goes_on: bool
) -> Any:
    """A state's gradient: its share of the mean's, and what a later step has handed back."""
    share = _ONE / np.float32(way.edges[job + 1] - way.edges[job])
    of_mean = share * load(d_out, job, way.side * way.half + i)
    return of_mean + load(d_states, job, i) if goes_on else of_mean


@inlined
def _add(matrix: np.ndarray, row: int, column: int, value: Any) -> None:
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
