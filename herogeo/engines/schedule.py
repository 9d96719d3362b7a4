"""The order of work for a forest: what to compute once, what to compute together, and on which core."""

import heapq
from typing import NamedTuple

import numpy as np

from data_pipeline.simd import compiled, kernel
from herogeo.engines import Forest

#: The children that one block reads: few enough for its gates to stay in the core's own cache.
_BLOCK_EDGES = 192


class Schedule(NamedTuple):
    """Distinct subtrees ("jobs"), sorted by lane, level, weight set and falling arity.

    The table of vectors holds the distinct leaves, then one row a job. A block is a run of jobs with
    one level and one set. A projection is a child times a set's W; the first block that needs it makes
    it. Lanes hold whole trees and share only leaves, so they run side by side.
    """

    row: np.ndarray  #: (nodes,) each node's row in the table
    leaves: np.ndarray  #: the leaf that fills each of the first rows
    job_edges: np.ndarray  #: (jobs + 1,) bounds of each job's edges, one a child, in order
    edge_row: np.ndarray  #: (edges,) the child's row in the table
    edge_slot: np.ndarray  #: (edges,) its projection's place among those its block makes, or else ~home
    projection_row: np.ndarray  #: (projections,) the child's row in the table
    projection_home: np.ndarray  #: (projections,) where it is kept for later blocks; -1 if none reads it
    block_jobs: np.ndarray  #: (blocks + 1,) bounds
    block_projections: np.ndarray  #: (blocks + 1,) bounds of the projections that each block makes
    block_set: np.ndarray  #: (blocks,)
    block_level: np.ndarray  #: (blocks,)
    lane_blocks: np.ndarray  #: (lanes + 1,) bounds
    set_branches: np.ndarray  #: (sets,) whether any job of the set has a second child, and so a reset gate


def schedule(forest: Forest, leaves: int, sets: int, lanes: int = 1) -> Schedule:
    """Raises ValueError for a malformed forest, so that no kernel ever reads out of bounds."""
    parent, key = (np.ascontiguousarray(array, np.int64) for array in forest)
    later = (parent > np.arange(len(parent))) & (parent < len(parent))
    if parent.shape != key.shape or not (later | (parent == -1)).all():
        raise ValueError("each node needs a key and a parent that comes after it, or -1")
    arity = np.bincount(parent + 1, minlength=len(parent) + 1)[1:]
    if not ((key >= 0) & (key < np.where(arity, sets, leaves))).all():
        raise ValueError(f"a node points outside the {leaves} leaf vectors or the {sets} weight sets")
    lane = _deal(parent, lanes)
    same, first_child, children, level = _identify(parent, key, arity, lane, leaves)
    distinct = np.flatnonzero(same == np.arange(len(same)))
    words, jobs = distinct[arity[distinct] == 0], distinct[arity[distinct] > 0]
    group = (lane[jobs] * (level.max() + 1) + level[jobs]) * sets + key[jobs]
    order = np.lexsort([_narrow(arity.max() - arity[jobs]), _narrow(group)])
    jobs, group = jobs[order], group[order]
    row = np.empty(len(same), np.int64)
    row[np.concatenate([words, jobs])] = np.arange(len(distinct))
    row = row[same]
    plan = _plan(jobs, group, key, lane, first_child, children, row, len(distinct))
    leaders = jobs[plan[-2][:-1]]
    branches = np.zeros(sets, np.bool_)
    branches[key[leaders[arity[leaders] > 1]]] = True
    lane_blocks = np.searchsorted(lane[leaders], np.arange(lanes + 1))
    return Schedule._make([row, key[words], *plan, key[leaders], level[leaders], lane_blocks, branches])


def _deal(parent: np.ndarray, lanes: int) -> np.ndarray:
    """A lane at each root: the largest tree first, each to the lane with the least work so far."""
    lane, work = np.zeros(len(parent), np.int64), [(0, number) for number in range(lanes)]
    if lanes > 1:
        roots = np.flatnonzero(parent < 0)
        for size, root in sorted(zip(np.diff(roots, prepend=-1).tolist(), roots.tolist(), strict=True))[::-1]:
            total, lane[root] = work[0]
            heapq.heapreplace(work, (total + size, work[0][1]))
    return lane


def _narrow(values: np.ndarray) -> np.ndarray:
    """NumPy sorts 16-bit integers by radix, in linear time."""
    return values.astype(np.min_scalar_type(values.max(initial=0)))


@kernel
def _mix(digest: int, value: int) -> int:
    digest = (digest ^ value) * 0x2545F4914F6CDD1D
    return digest ^ (digest >> 32)


@kernel
def _table_size(entries: int) -> int:
    size = 16
    while size < 2 * entries:
        size *= 2
    return size


@compiled
def _identify(
    parent: np.ndarray, key: np.ndarray, arity: np.ndarray, lane: np.ndarray, leaves: int
) -> tuple[np.ndarray, ...]:
    """For each node: the first node with an identical subtree, its children and its level.

    Each root's `lane` is handed down its tree.
    """
    size = len(parent)
    first_child = np.empty(size + 1, np.int64)
    first_child[0] = 0
    for node in range(size):
        first_child[node + 1] = first_child[node] + arity[node]
    filled, children = first_child[1:].copy(), np.empty(first_child[size], np.int64)
    for node in range(size - 1, -1, -1):
        if parent[node] >= 0:
            filled[parent[node]] -= 1
            children[filled[parent[node]]] = node
            lane[node] = lane[parent[node]]

    same, level = np.empty(size, np.int64), np.zeros(size, np.int64)
    first_use, seen = np.full(leaves, -1, np.int32), np.full(_table_size(size), -1, np.int32)
    for node in range(size):
        if not arity[node]:
            if first_use[key[node]] < 0:
                first_use[key[node]] = node
            same[node] = first_use[key[node]]
            continue
        start, digest = first_child[node], _mix(_mix(1, key[node]), lane[node])
        for edge in range(start, start + arity[node]):
            children[edge] = same[children[edge]]
            digest = _mix(digest, children[edge])
            level[node] = max(level[node], level[children[edge]] + 1)
        while True:
            place = digest & (len(seen) - 1)
            if seen[place] < 0:
                seen[place] = same[node] = node
                break
            other = seen[place]
            equal = key[other] == key[node] and lane[other] == lane[node] and arity[other] == arity[node]
            for child in range(arity[node] if equal else 0):
                equal &= children[start + child] == children[first_child[other] + child]
            if equal:
                same[node] = other
                break
            digest += 1
    return same, first_child, children, level


@compiled
def _plan(
    jobs: np.ndarray,
    group: np.ndarray,
    key: np.ndarray,
    lane: np.ndarray,
    first_child: np.ndarray,
    children: np.ndarray,
    row: np.ndarray,
    rows: int,
) -> tuple[np.ndarray, ...]:
    """Cut the sorted jobs into blocks, and number the projections in order of first use."""
    job_edges, block_jobs = np.zeros(len(jobs) + 1, np.int64), np.zeros(len(jobs) + 1, np.int64)
    block_projections = np.zeros(len(jobs) + 1, np.int64)
    per_edge = np.empty((6, len(children)), np.int64)
    edge_row, edge_slot, projection_row = per_edge[0], per_edge[1], per_edge[2]
    projection_home, projection_set, earlier = per_edge[3], per_edge[4], per_edge[5]
    # Each row keeps a chain of its projections, one for each set that has read it.
    latest = np.full(rows, -1, np.int32)
    blocks = edges = projections = homes = lane_start = 0
    for job in range(len(jobs)):
        node = jobs[job]
        start, end = first_child[node], first_child[node + 1]
        too_large = edges + end - start > job_edges[block_jobs[blocks - 1]] + _BLOCK_EDGES
        if not job or group[job] != group[job - 1] or too_large:
            block_jobs[blocks], block_projections[blocks] = job, projections
            blocks += 1
            if job and lane[node] != lane[jobs[job - 1]]:
                lane_start = projections
        for edge in range(start, end):
            child = row[children[edge]]
            found = latest[child]
            while found >= lane_start and projection_set[found] != key[node]:
                found = earlier[found]
            if found < lane_start:
                found = projections
                projection_row[found], projection_set[found], earlier[found] = child, key[node], latest[child]
                latest[child], projection_home[found] = found, -1
                projections += 1
            slot = found - block_projections[blocks - 1]
            if slot < 0 and projection_home[found] < 0:
                projection_home[found] = homes
                homes += 1
            edge_row[edges], edge_slot[edges] = child, slot if slot >= 0 else ~projection_home[found]
            edges += 1
        job_edges[job + 1] = edges
    block_jobs[blocks], block_projections[blocks] = len(jobs), projections
    return (
        job_edges,
        edge_row[:edges],
        edge_slot[:edges],
        projection_row[:projections],
        projection_home[:projections],
        block_jobs[: blocks + 1],
        block_projections[: blocks + 1],
    )
