"""A forest's schedule, cut up for the GPU's programs.

The card can run a large batch sooner than one core can schedule it, so several cores take a part each.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from herogeo.engines.interface import Forest
from herogeo.engines.levels import rank
from herogeo.engines.schedule import Schedule, schedule

#: The most jobs in a tile, and the most edges that one program sums into a weight gradient.
TILE, SPAN = 16, 1024
#: Parts share no subtrees, so with fewer nodes than this a further one costs more than it gives.
_NODES_A_PART = 40_000


class Work(NamedTuple):
    """Arrays on the host, or the same as tensors on the card."""

    row: Any  #: (nodes,) each node's row in the table
    leaves: Any  #: the leaves that the table holds
    leaf_row: Any  #: and their rows
    job_edges: Any  #: a job's edges run from its entry to the next
    edge_row: Any  #: (edges,) the child's row
    upwards: Any  #: (tiles, 5): first job, end job, set, first row, and how many tiles must finish first
    downwards: Any  #: the same tiles, from the highest level to the lowest
    spans: Any  #: (spans, 3): first edge, end edge, set


def divide(forest: Forest, leaves: int, sets: int, threads: int) -> tuple[Work, int]:
    """The work, and the number of rows in the table."""
    parent, key = forest

    def plan_part(start: int, end: int | None) -> Schedule:
        above = parent[start:end]
        moved = np.where(above < 0, above, np.maximum(above - start, 0)) if start else above
        return schedule(Forest(moved, key[start:end]), leaves, sets)

    starts = _starts(parent, min(threads, len(parent) // _NODES_A_PART))
    with ThreadPoolExecutor(threads) as pool:
        plans = (pool.map if len(starts) > 1 else map)(plan_part, starts, [*starts[1:], None])
        parts, rows, jobs, edges = [], 0, 0, 0
        for plan in plans:
            parts.append(_place(plan, rows, jobs, edges))
            rows += len(plan.leaves) + len(plan.job_edges) - 1
            jobs, edges = jobs + len(plan.job_edges), edges + len(plan.edge_row)
    *arrays, tiles, levels, steps, spans = map(np.concatenate, zip(*parts, strict=True))
    return Work._make([*arrays, _queue(tiles, levels, steps), _queue(tiles, -levels, steps), spans]), rows


def _starts(parent: np.ndarray, parts: int) -> list[int]:
    """Where to cut the nodes into at most so many parts of about one size, without cutting a tree."""
    if parts < 2:
        return [0]
    firsts = np.append(0, np.flatnonzero(parent[:-1] < 0) + 1)
    reach = np.maximum.accumulate(np.maximum.reduceat(parent, firsts))
    firsts = firsts[np.append(True, reach[:-1] < firsts[1:])]
    wanted = np.arange(parts) * len(parent) // parts
    return np.unique(firsts[np.searchsorted(firsts, wanted, "right") - 1]).tolist()


def _place(plan: Schedule, rows: int, jobs: int, edges: int) -> tuple[np.ndarray, ...]:
    """One part's arrays, numbered on from so many rows, jobs and edges."""
    # Blocks suit a CPU's cache, so join those of one level and set, and cut them afresh.
    blocks = np.flatnonzero(np.diff(plan.block_level, prepend=-1) | np.diff(plan.block_set, prepend=-1))
    bounds, sets = np.append(plan.block_jobs[blocks], plan.block_jobs[-1]), plan.block_set[blocks]
    first, end, run = _cut(bounds, TILE)
    tiles = np.stack([first + jobs, end + jobs, sets[run], first + rows + len(plan.leaves)], 1)
    levels, steps = plan.block_level[blocks][run], plan.job_edges[first + 1] - plan.job_edges[first]
    first, end, run = _cut(plan.job_edges[bounds] + edges, SPAN)
    words = plan.row + rows, plan.leaves, np.arange(len(plan.leaves)) + rows
    children = plan.job_edges + edges, plan.edge_row + rows
    return *words, *children, tiles, levels, steps, np.stack([first, end, sets[run]], 1)


def _cut(bounds: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Runs, cut into pieces of at most that size: each piece's start, end and run."""
    run = np.repeat(np.arange(len(bounds) - 1), -(-np.diff(bounds) // size))
    start = bounds[run] + size * rank(run)
    return start, np.minimum(start + size, bounds[run + 1]), run


def _queue(tiles: np.ndarray, levels: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Tiles by level. A level lasts as long as its longest tile, so that one goes first."""
    order = np.lexsort([-steps, levels])
    return np.column_stack([tiles[order], np.searchsorted(levels[order], levels[order])])
