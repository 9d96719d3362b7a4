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

from data_pipeline.arrays import bounds
from data_pipeline.simd import compiled_kernel
from herogeo.engines.forest import Forest
from herogeo.engines.projections import plan_projections
from herogeo.engines.subtrees import Subtrees, distinct_subtrees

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

    @classmethod
    def empty(cls) -> "Schedule":
        """The schedule of no trees, made without compiling anything."""
        none, zero = np.zeros(0, np.int64), np.zeros(1, np.int64)
        return cls(none, none, zero, none, zero, none, none, none, none, none, np.zeros((0, 5), np.int64))


def schedule(forest: Forest, leaves: int, sets: int) -> Schedule:
    """The schedule of a forest that points into so many leaves and weight sets, in linear time.

    A malformed forest raises ValueError, so that no kernel ever reads out of bounds.
    """
    found = distinct_subtrees(*checked(forest), leaves, sets)
    leaf_rows, jobs = len(found.used_leaves), len(found.job_set)
    arity = np.diff(found.job_children)
    # NumPy sorts small integers by radix.
    keys = arity.max(initial=0) - arity, found.job_set, found.job_level
    order = np.lexsort([key.astype(np.min_scalar_type(key.max(initial=0))) for key in keys])
    # A leaf's subtree number is ~row, which is negative and so indexes this array from its end.
    subtree_row = np.empty(jobs + leaf_rows, np.int64)
    subtree_row[order] = np.arange(leaf_rows, leaf_rows + jobs)
    subtree_row[jobs:] = np.arange(leaf_rows)[::-1]

    job_edges = bounds(arity[order])
    edge_row = np.empty(job_edges[-1], np.int64)
    block_jobs = np.empty(jobs + 1, np.int64)
    block_jobs = block_jobs[: _arrange(edge_row, block_jobs, found, order, subtree_row, job_edges) + 1]
    firsts = order[block_jobs[:-1]]
    block_set, block_level = found.job_set[firsts].astype(np.int64), found.job_level[firsts].astype(np.int64)
    projections = plan_projections(job_edges, edge_row, block_jobs, block_set, leaf_rows + jobs)
    row = subtree_row.take(found.subtree)
    return Schedule(
        row, found.used_leaves, job_edges, edge_row, block_jobs, block_set, block_level, *projections
    )


def checked(forest: Forest) -> Forest:
    """The forest as contiguous int64 arrays. Raises ValueError unless children precede their parents."""
    parent, key = (np.ascontiguousarray(array, np.int64) for array in forest)
    if parent.ndim != 1 or parent.shape != key.shape or not _is_ordered(parent):
        raise ValueError("each node needs a key and a parent that comes after it, or -1")
    return Forest(parent, key)


@compiled_kernel
def _is_ordered(parent: np.ndarray) -> bool:
    ordered = True
    for node in range(len(parent)):
        ordered &= (parent[node] == -1) | (node < parent[node]) & (parent[node] < len(parent))
    return ordered


@compiled_kernel
def _arrange(
    edge_row: np.ndarray,
    block_jobs: np.ndarray,
    found: Subtrees,
    order: np.ndarray,
    subtree_row: np.ndarray,
    job_edges: np.ndarray,
) -> int:
    """Fill `edge_row` and `block_jobs` for the jobs in this order. Returns the number of blocks."""
    _, _, job_set, job_level, job_children, children = found
    blocks = first = 0
    for place in range(len(order)):
        job = order[place]
        for position in range(job_children[job + 1] - job_children[job]):
            edge_row[job_edges[place] + position] = subtree_row[children[job_children[job] + position]]
        is_alike = job_set[job] == job_set[order[first]] and job_level[job] == job_level[order[first]]
        if not place or not is_alike or job_edges[place + 1] > job_edges[first] + BLOCK_EDGES:
            block_jobs[blocks] = first = place
            blocks += 1
    block_jobs[blocks] = len(order)
    return blocks
