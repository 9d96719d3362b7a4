"""The arrays that one thread's sweep works in. A row of gates or states is padded to whole registers."""

from typing import NamedTuple

import numpy as np

from data_pipeline.simd import blend, compiled_kernel, kernel
from data_pipeline.simd.floats import LANES
from herogeo.engines.cpu.memory import recycled
from herogeo.engines.schedule import Schedule

#: A block's projections are three products: for the gates of every step, and for each reset gate.
PARTS = 3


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

    @classmethod
    def for_schedule(cls, plan: Schedule, dim: int) -> "Scratch":
        """Room for the schedule's largest block."""
        edges = int(np.diff(plan.job_edges[plan.block_jobs]).max(initial=0))
        half = dim // 2
        homes = int(plan.projection_home.max(initial=-1)) + 1
        pages = recycled(len(cls._fields) - 2, edges, padded(half))
        pages[:] = 0  # stray bits in the padding could be denormals, which some processors are slow on
        return cls(recycled(edges, dim), recycled(edges + homes, padded(5 * half + padded(half))), *pages)


class Gradients(NamedTuple):
    """One partition's gradients, and what the backward sweep keeps while it finds them."""

    table: np.ndarray  #: with spare rows, as a register may reach past the last
    weights: np.ndarray  #: (sets, 3 half, 6 half)
    transposed: np.ndarray  #: (sets, 6 half, dim + half): the weights themselves, transposed
    is_cleared: np.ndarray  #: (sets,) whether `weights` is ready to be added to
    is_transposed: (
        np.ndarray
    )  #: (sets, PARTS + 1): which parts of W, and U, are filled in; a tag needs just one

    @classmethod
    def starting_from(cls, d_table: np.ndarray, sets: int) -> "Gradients":
        """Start from a copy of the output's gradient, (rows, dim), with room for so many weight sets."""
        rows, dim = d_table.shape
        half = dim // 2
        table = recycled(rows + LANES, dim)
        table[:rows] = d_table
        transposed = recycled(sets, 3 * dim, padded(dim) + padded(half))
        done = np.zeros(sets, np.bool_), np.zeros((sets, PARTS + 1), np.bool_)
        return cls(table, recycled(sets, 3 * half, 3 * dim), transposed, *done)


def new_tape(plan: Schedule, dim: int, recording: bool, rounded: bool) -> np.ndarray:
    """The tape holds what the backward sweep needs of each GRU step: by block, then by direction.

    A row holds two vectors: side by side, or if they are `rounded`, as pairs of bfloat16.
    """
    rows = 2 * tape_rows(len(plan.job_edges) - 1, len(plan.edge_row))
    return recycled(rows * recording, padded(dim // 2) * (1 if rounded else 2))


@compiled_kernel
def start_sets(total: Gradients, first: int, step: int) -> None:
    """Of every `step`th weight set from `first` on, zero the gradient if no block has written it."""
    for which in range(first, len(total.weights), step):
        if not total.is_cleared[which]:
            clear(total.weights[which])


@compiled_kernel
def add_sets(total: Gradients, other: Gradients, first: int, step: int) -> None:
    """Add another partition's gradients of those sets to the total."""
    for which in range(first, len(total.weights), step):
        for row in range(other.weights.shape[1] if other.is_cleared[which] else 0):
            blend(total.weights[which, row], other.weights[which, row], np.float32(1), True)


@kernel
def clear(array: np.ndarray) -> None:
    """Fill with zeros."""
    flat = array.flat
    for i in range(array.size):
        flat[i] = 0


@kernel
def padded(width: int) -> int:
    """The width, rounded up to whole registers."""
    return width + -width % LANES


@kernel
def tape_rows(jobs: int, edges: int) -> int:
    """The rows that one direction of so many jobs and edges takes on the tape.

    Each step has one for its update gate and its candidate. A later step has another, for its reset gate and
    the state before it.
    """
    return 2 * edges - jobs
