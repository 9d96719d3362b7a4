"""The Bi-GRU in Triton: one launch forwards, two backwards.

A program runs one direction of one tile, which is up to ROWS jobs of one level and one set. It draws a
ticket, which names its tile, and waits until every program of the levels before has finished. All of
those drew earlier tickets, so they are already running: no order of starting programs can deadlock.

A product reads its rows from memory, a few columns at a time, so registers hold only results. Hence the
barrier between each store and the product that reads it: other threads of the program stored those rows.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from herogeo.engines import forest
from herogeo.engines.gpu.work import TILE

UPDATE, CANDIDATE, RESET = map(constexpr, (forest.UPDATE, forest.CANDIDATE, forest.RESET))
ROWS = constexpr(TILE)  #: jobs in a tile
DEPTH = constexpr(16)  #: terms that a product sums at a time
SQUARE = constexpr(64)  #: the side of the square of weight gradients that one program computes
#: The tape is what the backward pass reads. For each edge and direction it has some pages, each HALF wide:
#: h before the step, h ⊙ r, and then, if recording, the three gates.
STATE, RESET_STATE, GATES, PAGES = map(constexpr, (0, 1, 2, 5))
#: Two counters that start at zero, each in a cache line of its own.
TICKETS, FINISHED, COUNTERS = map(constexpr, (0, 32, 64))


@triton.jit
def _claim(counters: tensor, tiles: tensor, job_edges: tensor) -> tuple:
    """The next tile's direction, set, rows, first edges and arities, once all that it reads is written."""
    ticket = tl.atomic_add(counters + TICKETS, 1, sem="relaxed")
    tile = tiles + ticket // 2 * 5
    job = tl.load(tile) + tl.arange(0, ROWS)
    real = job < tl.load(tile + 1)
    first = tl.load(job_edges + job, real, 0)
    arity = tl.load(job_edges + job + 1, real, 0) - first
    which = tl.load(tile + 2)
    row = tl.load(tile + 3) + tl.arange(0, ROWS)
    earlier = 2 * tl.load(tile + 4)
    # Acquiring empties this multiprocessor's L1 cache, which may hold stale rows. Do it just once.
    while tl.atomic_add(counters + FINISHED, 0, sem="relaxed") < earlier:
        pass
    while tl.atomic_add(counters + FINISHED, 0, sem="acquire") < earlier:
        pass
    tl.debug_barrier()
    return ticket % 2, which.to(tl.int64), row.to(tl.int64)[:, None], first[:, None], arity[:, None]


@triton.jit
def _finish(counters: tensor) -> None:
    tl.debug_barrier()  # One thread releases for all of them.
    tl.atomic_add(counters + FINISHED, 1, sem="release")


@triton.jit
def _edge(first: tensor, arity: tensor, direction: tensor, step: tensor) -> tensor:
    return (first + tl.where(direction == 0, step, arity - 1 - step)).to(tl.int64)


@triton.jit
def _product(
    x: tensor, h: tensor, live: tensor, matrix: tensor, depth: tensor,
    STRIDE: constexpr, HALF: constexpr, COLUMNS: constexpr, PRECISION: constexpr,
) -> tensor:  # fmt: skip
    """The first `depth` terms of [x ; h] times HALF columns of a matrix; x and h point to rows."""
    column = tl.arange(0, COLUMNS)[None, :]
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in tl.range(0, depth, DEPTH):
        term = start + tl.arange(0, DEPTH)
        across, down = term[None, :], term[:, None]
        rows = tl.where(across < 2 * HALF, x + across, h + (across - 2 * HALF))
        left = tl.load(rows, live & (across < depth), 0.0)
        right = tl.load(matrix + down * STRIDE + column, (down < depth) & (column < HALF), 0.0)
        total = tl.dot(left, right, total, input_precision=PRECISION)
    return total


@triton.jit
def forward(
    counters: tensor, tiles: tensor, job_edges: tensor, edge_row: tensor, weights: tensor, table: tensor,
    tape: tensor, HALF: constexpr, COLUMNS: constexpr, PRECISION: constexpr, RECORD: constexpr,
) -> None:  # fmt: skip
    """Fills the jobs' rows of the table, and the tape."""
    direction, which, row, first, arity = _claim(counters, tiles, job_edges)
    # W lies above U, so a gate is one product. The next gate's columns lie DIM further on.
    DIM: constexpr = 2 * HALF
    weight = weights + which * (18 * HALF * HALF) + direction * HALF
    column = tl.arange(0, COLUMNS)[None, :]
    h = tl.zeros((ROWS, COLUMNS), tl.float32)
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for step in range(tl.max(arity)):
        live = step < arity
        edge = _edge(first, arity, direction, step)
        cell = live & (column < HALF)
        depth = tl.where(step == 0, DIM, 3 * HALF)
        x = table + tl.load(edge_row + edge, live, 0).to(tl.int64) * DIM
        pages = tape + (2 * edge + direction) * ((PAGES if RECORD else GATES) * HALF)
        state, reset_state = pages + STATE * HALF, pages + RESET_STATE * HALF
        tl.store(state + column, h, cell)
        tl.debug_barrier()
        r = tl.zeros((ROWS, COLUMNS), tl.float32)
        if step > 0:
            r = _product(x, state, live, weight + RESET * DIM, depth, 3 * DIM, HALF, COLUMNS, PRECISION)
            r = tl.sigmoid(r)
        tl.store(reset_state + column, h * r, cell)
        z = _product(x, state, live, weight + UPDATE * DIM, depth, 3 * DIM, HALF, COLUMNS, PRECISION)
        tl.debug_barrier()
        c = _product(x, reset_state, live, weight + CANDIDATE * DIM, depth, 3 * DIM, HALF, COLUMNS, PRECISION)
        z = tl.sigmoid(z)
        c = 2 * tl.sigmoid(2 * c) - 1  # tanh
        if RECORD:
            tl.store(pages + (GATES + UPDATE) * HALF + column, z, cell)
            tl.store(pages + (GATES + CANDIDATE) * HALF + column, c, cell)
            tl.store(pages + (GATES + RESET) * HALF + column, r, cell)
        h += z * (c - h)
        total += tl.where(live, h, 0.0)
    mean = total / tl.maximum(arity, 1)
    tl.store(table + row * DIM + direction * HALF + column, mean, (arity > 0) & (column < HALF))
    _finish(counters)


@triton.jit
def backward(
    counters: tensor, tiles: tensor, job_edges: tensor, edge_row: tensor, transposed: tensor, tape: tensor,
    d_table: tensor, d_gates: tensor, HALF: constexpr, COLUMNS: constexpr, PRECISION: constexpr,
) -> None:  # fmt: skip
    """Adds each job's gradient to its children's, and keeps the gates' gradients, before activation.

    `transposed` is (sets, direction, 3 gates × HALF, 3 HALF): the weights transposed, W left of U.
    """
    direction, which, row, first, arity = _claim(counters, tiles, job_edges)
    DIM: constexpr = 2 * HALF
    WIDE: constexpr = 3 * HALF
    column = tl.arange(0, COLUMNS)[None, :]
    w = transposed + (2 * which + direction) * (WIDE * WIDE)
    u = w + DIM
    gate = HALF * WIDE
    u_z, u_c, u_r = u + UPDATE * gate, u + CANDIDATE * gate, u + RESET * gate
    own = d_table + row * DIM + direction * HALF + column
    d_mean = tl.load(own, (arity > 0) & (column < HALF), 0.0, cache_modifier=".cg") / tl.maximum(arity, 1)
    d_h = tl.zeros((ROWS, COLUMNS), tl.float32)
    steps = tl.max(arity)
    for done in range(steps):
        step = steps - 1 - done
        live = step < arity
        edge = _edge(first, arity, direction, step)
        cell = live & (column < HALF)
        pages = tape + (2 * edge + direction) * (PAGES * HALF) + column
        d_x = d_table + tl.load(edge_row + edge, live, 0).to(tl.int64) * DIM + column
        gates = d_gates + (2 * edge + direction) * WIDE
        d_z, d_c, d_r = gates + UPDATE * HALF, gates + CANDIDATE * HALF, gates + RESET * HALF
        h = tl.load(pages + STATE * HALF, cell, 0.0)
        r = tl.load(pages + (GATES + RESET) * HALF, cell, 0.0)
        z = tl.load(pages + (GATES + UPDATE) * HALF, cell, 0.0)
        c = tl.load(pages + (GATES + CANDIDATE) * HALF, cell, 0.0)
        d_h += tl.where(live, d_mean, 0.0)
        tl.store(d_z + column, d_h * (c - h) * z * (1 - z), cell)
        tl.store(d_c + column, d_h * z * (1 - c * c), cell)
        tl.debug_barrier()
        if step > 0:
            d_reset_state = _product(d_c, d_c, live, u_c, HALF, WIDE, HALF, COLUMNS, PRECISION)
            tl.store(d_r + column, d_reset_state * h * r * (1 - r), cell)
            d_h = d_h * (1 - z) + d_reset_state * r
            d_h += _product(d_z, d_z, live, u_z, HALF, WIDE, HALF, COLUMNS, PRECISION)
            tl.debug_barrier()
            d_h += _product(d_r, d_r, live, u_r, HALF, WIDE, HALF, COLUMNS, PRECISION)
        else:
            tl.store(d_r + column, 0.0, cell)
        # A child may have many parents, in any programs. The first step has no reset gate, the last of three.
        depth = tl.where(step == 0, DIM, WIDE)
        for side in range(2):
            part = _product(gates, d_r, live, w + side * HALF, depth, WIDE, HALF, COLUMNS, PRECISION)
            tl.atomic_add(d_x + side * HALF, part, cell, sem="relaxed")
    _finish(counters)


@triton.jit
def weight_gradients(
    spans: tensor, edge_row: tensor, table: tensor, tape: tensor, d_gates: tensor, d_weights: tensor,
    HALF: constexpr, PRECISION: constexpr,
) -> None:  # fmt: skip
    """Adds [x ; h]ᵀ times one gate's gradients, over a span of one set's edges, to a square of that set."""
    span = spans + 3 * tl.program_id(0)
    gate = tl.program_id(1) // 2 % 3
    direction = tl.program_id(1) % 2
    column = tl.program_id(1) // 6 * SQUARE + tl.arange(0, SQUARE)[None, :]
    # The first squares cover W's rows, which multiply x, and the others U's, which multiply a state.
    IN_W: constexpr = (2 * HALF + SQUARE - 1) // SQUARE
    in_w = tl.program_id(2) < IN_W
    page = tl.where(gate == CANDIDATE, RESET_STATE, STATE)
    term = (tl.program_id(2) - tl.where(in_w, 0, IN_W)) * SQUARE + tl.arange(0, SQUARE)
    real = term < tl.where(in_w, 2 * HALF, HALF)
    end = tl.load(span + 1)
    total = tl.zeros((SQUARE, SQUARE), tl.float32)
    for start in range(tl.load(span), end, DEPTH):
        edge = (start + tl.arange(0, DEPTH)).to(tl.int64)[:, None]
        live = edge < end
        slot = 2 * edge + direction
        x = table + tl.load(edge_row + edge, live, 0).to(tl.int64) * (2 * HALF)
        h = tape + (slot * PAGES + page) * HALF
        left = tl.load(tl.where(in_w, x, h) + term[None, :], live & real[None, :], 0.0)
        right = tl.load(d_gates + (slot * 3 + gate) * HALF + column, live & (column < HALF), 0.0)
        total = tl.dot(tl.trans(left), right, total, input_precision=PRECISION)
    d_weight = d_weights + tl.load(span + 2).to(tl.int64) * (18 * HALF * HALF) + (2 * gate + direction) * HALF
    row = term[:, None] + tl.where(in_w, 0, 2 * HALF)
    inside = real[:, None] & (column < HALF)
    tl.atomic_add(d_weight + row * (6 * HALF) + column, total, inside, sem="relaxed")
