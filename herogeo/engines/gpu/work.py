"""A forest's schedule, cut up for the GPU's programs.

One core may take longer to schedule a large batch than the card takes to run it, so several take a part each.
A smaller batch can be scheduled ahead, on the thread that makes it.
"""

from collections import deque
from typing import Any, NamedTuple

import numpy as np

from data_pipeline.arrays import bounds
from herogeo.engines.forest import Forest
from herogeo.engines.levels import rank, run_bounds
from herogeo.engines.schedule import Schedule, schedule
from herogeo.engines.threads import side_by_side

#: The most jobs in a tile, which one program runs in each direction.
TILE = 16
#: The most edges in a span, which one program sums into a weight gradient.
SPAN = 1024
#: Parts share no subtrees, so with fewer nodes than this a further one costs more than it gives.
_NODES_A_PART = 40_000


class Work(NamedTuple):
    """Arrays on the host, or the same as tensors on the card."""

    row: Any  #: (nodes,) each node's row in the table
    leaves: Any  #: the leaves that the table holds
    leaf_row: Any  #: their rows in the table
    job_edges: Any  #: a job's edges run from its entry to the next
    edge_row: Any  #: (edges,) the child's row
    upwards: Any  #: (tiles, 5): first job, end job, set, first row, and how many tiles must finish first
    downwards: Any  #: the same tiles, from the highest level to the lowest
    spans: Any  #: (spans, 3): first edge, end edge, set


#: What `divide_ahead` has made: a forest, the leaves and sets that it needs, and the result of `divide`.
_made_ahead: deque[tuple[Forest, int, int, tuple[Work, int]]] = deque(maxlen=2)


def divide_ahead(forest: Forest, leaves: int, sets: int) -> None:
    """Do now, on this thread, what `divide` will soon be asked for. The arrays must not change meanwhile."""
    if len(forest.parent) < 2 * _NODES_A_PART:
        _made_ahead.append((forest, leaves, sets, divide(forest, leaves, sets, threads=1)))


def divide(forest: Forest, leaves: int, sets: int, threads: int) -> tuple[Work, int]:
    """The work for a forest, scheduled in at most `threads` parts, and the number of rows in its table."""
    for known, known_leaves, known_sets, result in _made_ahead.copy():
        if known_leaves <= leaves and known_sets <= sets and all(map(np.array_equal, known, forest)):
            return result
    parent, key = forest
    starts = _starts(parent, min(threads, len(parent) // _NODES_A_PART))
    ends = [*starts[1:], None]

    def plan_part(number: int) -> Schedule:
        nodes = slice(starts[number], ends[number])
        above = parent[nodes]
        moved = np.where(above < 0, above, np.maximum(above - nodes.start, 0)) if nodes.start else above
        return schedule(Forest(moved, key[nodes]), leaves, sets)

    plans = side_by_side(plan_part, len(starts))
    sizes = [
        (len(plan.leaves) + len(plan.job_edges) - 1, len(plan.job_edges), len(plan.edge_row))
        for plan in plans
    ]
    rows, jobs, edges = map(bounds, np.array(sizes).T)
    parts = map(_numbered_on, plans, rows, jobs, edges)
    *arrays, tiles, levels, steps, spans = map(np.concatenate, zip(*parts, strict=True))
    queues = _queue(tiles, levels, steps), _queue(tiles, -levels, steps)
    return Work._make([*arrays, *queues, spans]), int(rows[-1])


def _starts(parent: np.ndarray, parts: int) -> list[int]:
    """Where to cut the nodes into at most so many parts of about one size, without cutting a tree."""
    if parts < 2:
        return [0]
    firsts = np.append(0, np.flatnonzero(parent[:-1] < 0) + 1)
    reach = np.maximum.accumulate(np.maximum.reduceat(parent, firsts))
    firsts = firsts[np.append(True, reach[:-1] < firsts[1:])]
    wanted = np.arange(parts) * len(parent) // parts
    return np.unique(firsts[np.searchsorted(firsts, wanted, "right") - 1]).tolist()


def _numbered_on(plan: Schedule, rows: int, jobs: int, edges: int) -> tuple[np.ndarray, ...]:
    """One part's arrays, when the parts before it have so many rows, jobs and edges.

    They are `Work`'s first five, then the tiles with their levels and numbers of steps, and then the spans.
    """
    # Blocks suit a CPU's cache, so those of one level and set are joined into a run, and cut afresh.
    run_blocks = run_bounds(plan.block_level, plan.block_set)
    run_jobs = plan.block_jobs[run_blocks]
    run_set = plan.block_set[run_blocks[:-1]]
    first, end, run = _cut(run_jobs, TILE)
    tiles = np.stack([first + jobs, end + jobs, run_set[run], first + rows + len(plan.leaves)], 1)
    levels = plan.block_level[run_blocks[run]]
    steps = plan.job_edges[first + 1] - plan.job_edges[first]
    first, end, run = _cut(plan.job_edges[run_jobs] + edges, SPAN)
    spans = np.stack([first, end, run_set[run]], 1)
    words = plan.row + rows, plan.leaves, np.arange(len(plan.leaves)) + rows
    return *words, plan.job_edges + edges, plan.edge_row + rows, tiles, levels, steps, spans


def _cut(edges: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The runs with these bounds, cut into pieces of at most that size: each piece's start, end and run."""
    run = np.repeat(np.arange(len(edges) - 1), -(-np.diff(edges) // size))
    start = edges[run] + size * rank(run)
    return start, np.minimum(start + size, edges[run + 1]), run


def _queue(tiles: np.ndarray, levels: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Tiles by level. A level lasts as long as its longest tile, so that one goes first."""
    order = np.lexsort([-steps, levels])
    return np.column_stack([tiles[order], np.searchsorted(levels[order], levels[order])])
