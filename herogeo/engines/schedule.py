"""The order of work for a forest: what to compute once, and what to compute together.

Take this tree, whose nodes are numbered children first. `a` and `b` are leaves 0 and 1, and the
labels N and S use weight sets 0 and 1.

              S 6
          ┌────┼────┐
         N 1  N 3  N 5
          │    │    │
         a 0  b 2  a 4

>>> plan = schedule(Forest(parent=[1, 6, 3, 6, 5, 6, -1], key=[0, 0, 1, 0, 0, 0, 1]), leaves=2, sets=2)

A *job* is a distinct subtree. (N a) occurs twice, so there are three jobs. The *table* of vectors has a row
for each distinct leaf and then one for each job: a, b, (N a), (N b), S. Nodes 1 and 5 share row 2.

>>> plan.row.tolist()
[0, 2, 1, 3, 0, 2, 4]

An *edge* is one child of a job. The two Ns have one each, and S has three, which read rows 2, 3 and 2.

>>> plan.job_edges.tolist(), plan.edge_row.tolist()
([0, 1, 2, 5], [0, 1, 2, 3, 2])

A job's *level* is its height above the leaves. A *block* is a run of jobs with one level and one set, which
therefore share their matrix products. Here the two Ns are one block, and S is another.

>>> plan.block_jobs.tolist(), plan.block_level.tolist(), plan.block_set.tolist()
([0, 2, 3], [1, 2], [0, 1])

A *projection* is a child's vector times a set's W. S reads row 2 twice but projects it once, so its first
and last edges have the same slot.

>>> plan.projection_row.tolist(), plan.edge_slot.tolist()
([0, 1, 2, 3], [0, 1, 0, 1, 0])
"""

from typing import NamedTuple

import numpy as np

from data_pipeline.simd import compiled
from herogeo.engines.interface import Forest
from herogeo.engines.projections import plan_projections
from herogeo.engines.subtrees import distinct_subtrees

#: The most children that one block reads: few enough for its gates to stay in the core's own cache.
BLOCK_EDGES = 192


class Schedule(NamedTuple):
    """A forest's jobs, sorted by level, then by weight set, then by falling number of children.

    The last four fields serve only the CPU's fused engine; `projections.py` explains them.
    """

    row: np.ndarray  #: (nodes,) each node's row in the table
    leaves: np.ndarray  #: the leaf that fills each of the table's first rows
    job_edges: np.ndarray  #: (jobs + 1,) job j has the edges from job_edges[j] to job_edges[j + 1]
    edge_row: np.ndarray  #: (edges,) the child's row in the table
    block_jobs: np.ndarray  #: (blocks + 1,) block b has the jobs from block_jobs[b] to block_jobs[b + 1]
    block_set: np.ndarray  #: (blocks,)
    block_level: np.ndarray  #: (blocks,) from 1
    edge_slot: np.ndarray  #: (edges,) its projection's place among those its block makes, or else ~home
    projection_row: np.ndarray  #: (projections,) the child's row in the table
    projection_home: np.ndarray  #: (projections,) where it is kept for later blocks; -1 if none reads it
    block_projections: np.ndarray  #: (blocks, 5) bounds of the projections that each block makes, by kind


def schedule(forest: Forest, leaves: int, sets: int) -> Schedule:
    """The schedule of a forest that points into so many leaves and weight sets, in linear time.

    A malformed forest raises ValueError, so that no kernel ever reads out of bounds.
    """
    subtree, used_leaves, *jobs = distinct_subtrees(*checked(forest), leaves, sets)
    row, job_edges, edge_row, block_jobs, block_set, block_level = _arrange(subtree, len(used_leaves), *jobs)
    rows = len(used_leaves) + len(job_edges) - 1
    projections = plan_projections(job_edges, edge_row, block_jobs, block_set, rows)
    return Schedule(row, used_leaves, job_edges, edge_row, block_jobs, block_set, block_level, *projections)


def checked(forest: Forest) -> Forest:
    """The forest as contiguous int64 arrays. Raises ValueError unless children precede their parents."""
    parent, key = (np.ascontiguousarray(array, np.int64) for array in forest)
    if parent.ndim != 1 or parent.shape != key.shape or not _is_ordered(parent):
        raise ValueError("each node needs a key and a parent that comes after it, or -1")
    return Forest(parent, key)


@compiled
def _is_ordered(parent: np.ndarray) -> bool:
    ordered = True
    for node in range(len(parent)):
        ordered &= (parent[node] == -1) | (node < parent[node]) & (parent[node] < len(parent))
    return ordered


@compiled
def _arrange(
    subtree: np.ndarray,
    leaves: int,
    job_set: np.ndarray,
    job_level: np.ndarray,
    job_children: np.ndarray,
    children: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """Sort the jobs that `distinct_subtrees` found, give each its row, and cut them into blocks."""
    jobs = len(job_set)
    negative_arity = np.empty(jobs, np.int32)
    for job in range(jobs):
        negative_arity[job] = job_children[job] - job_children[job + 1]
    order = _sorted(_sorted(_sorted(np.arange(jobs), negative_arity), job_set), job_level)

    # A leaf's subtree number is ~row, which is negative and so indexes this array from its end.
    subtree_row = np.empty(jobs + leaves, np.int64)
    for leaf in range(leaves):
        subtree_row[~leaf] = leaf
    for place in range(jobs):
        subtree_row[order[place]] = leaves + place
    row = np.empty(len(subtree), np.int64)
    for node in range(len(subtree)):
        row[node] = subtree_row[subtree[node]]

    job_edges = np.empty(jobs + 1, np.int64)
    edge_row = np.empty(job_children[jobs], np.int64)
    block_jobs = np.empty(jobs + 1, np.int64)
    block_set = np.empty(jobs, np.int64)
    block_level = np.empty(jobs, np.int64)
    edges = blocks = job_edges[0] = 0
    for place in range(jobs):
        job = order[place]
        for child in range(job_children[job], job_children[job + 1]):
            edge_row[edges] = subtree_row[children[child]]
            edges += 1
        job_edges[place + 1] = edges
        last = blocks - 1
        is_alike = blocks > 0 and job_set[job] == block_set[last] and job_level[job] == block_level[last]
        if not is_alike or edges > job_edges[block_jobs[last]] + BLOCK_EDGES:
            block_jobs[blocks] = place
            block_set[blocks] = job_set[job]
            block_level[blocks] = job_level[job]
            blocks += 1
    block_jobs[blocks] = jobs
    return row, job_edges, edge_row, block_jobs[: blocks + 1], block_set[:blocks], block_level[:blocks]


@compiled
def _sorted(order: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """`order`, stably sorted by `keys[order]`. This is a counting sort, so the keys must be small."""
    least = most = 0
    for key in keys:
        least = min(least, key)
        most = max(most, key)
    starts = np.zeros(most - least + 2, np.int64)
    for key in keys:
        starts[key - least + 1] += 1
    for key in range(1, len(starts)):
        starts[key] += starts[key - 1]
    result = np.empty(len(order), np.int64)
    for item in order:
        result[starts[keys[item] - least]] = item
        starts[keys[item] - least] += 1
    return result
