"""The order of work for a forest: what to compute once, and what to compute together."""

from typing import NamedTuple

import numpy as np

from data_pipeline.simd import compiled, kernel
from herogeo.engines.interface import Forest

#: The children that one block reads: few enough for its gates to stay in the core's own cache.
BLOCK_EDGES = 192
#: A direction's first step has no reset gate. A projection is read with the forward GRU's, with both
#: GRUs', with the backward one's or with neither; in this order, each gate's projections are one run.
_KINDS = 4


class Schedule(NamedTuple):
    """Distinct subtrees ("jobs"), sorted by level, weight set and falling arity.

    The table of vectors holds the distinct leaves, then one row a job. A block is a run of jobs with
    one level and one set. A projection is a child times a set's W; the first block that needs it makes it.
    """

    row: np.ndarray  #: (nodes,) each node's row in the table
    leaves: np.ndarray  #: the leaf that fills each of the first rows
    job_edges: np.ndarray  #: (jobs + 1,) bounds of each job's edges, one a child, in order
    edge_row: np.ndarray  #: (edges,) the child's row in the table
    block_jobs: np.ndarray  #: (blocks + 1,) bounds
    block_set: np.ndarray  #: (blocks,)
    block_level: np.ndarray  #: (blocks,)
    edge_slot: np.ndarray  #: (edges,) its projection's place among those its block makes, or else ~home
    projection_row: np.ndarray  #: (projections,) the child's row in the table
    projection_home: np.ndarray  #: (projections,) where it is kept for later blocks; -1 if none reads it
    block_projections: np.ndarray  #: (blocks, _KINDS + 1) bounds of those that each block makes, by kind


def schedule(forest: Forest, leaves: int, sets: int) -> Schedule:
    """Raises ValueError for a malformed forest, so that no kernel ever reads out of bounds."""
    parent, key = checked(forest)
    return Schedule(*_schedule(parent, key, leaves, sets))


def checked(forest: Forest) -> Forest:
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
def _schedule(parent: np.ndarray, key: np.ndarray, leaves: int, sets: int) -> tuple[np.ndarray, ...]:
    same, used, job_set, job_level, job_edges, children = _distinct(parent, key, leaves, sets)
    jobs, arity = len(job_set), job_edges[1:] - job_edges[:-1]
    order = _sorted(_sorted(_sorted(np.arange(jobs), -arity), job_set), job_level)
    # Until here a subtree is known by its job's number, or at a leaf by ~row, which counts from the end.
    job_row = np.empty(jobs + len(used), np.int64)
    for place in range(jobs):
        job_row[order[place]] = len(used) + place
    job_row[jobs:] = np.arange(len(used))[::-1]
    row = job_row[same]

    edges, edge_row = np.zeros(jobs + 1, np.int64), np.empty(job_edges[jobs], np.int64)
    per_block, blocks = np.empty((3, jobs + 1), np.int64), 0
    block_jobs, block_set, block_level = per_block[0], per_block[1], per_block[2]
    for place in range(jobs):
        job = order[place]
        edges[place + 1] = edges[place] + arity[job]
        for position in range(arity[job]):
            edge_row[edges[place] + position] = job_row[children[job_edges[job] + position]]
        alike = place and job_set[job] == block_set[blocks - 1] and job_level[job] == block_level[blocks - 1]
        if not alike or edges[place + 1] > edges[block_jobs[blocks - 1]] + BLOCK_EDGES:
            block_jobs[blocks], block_set[blocks], block_level[blocks] = place, job_set[job], job_level[job]
            blocks += 1
    block_jobs[blocks] = jobs
    shape = row, used, edges, edge_row, block_jobs[: blocks + 1], block_set[:blocks], block_level[:blocks]
    return shape + _projections(edges, edge_row, block_jobs, block_set[:blocks], len(used) + jobs)


@compiled
def _distinct(parent: np.ndarray, key: np.ndarray, leaves: int, sets: int) -> tuple[np.ndarray, ...]:
    """Number the distinct subtrees. Each node's number, the leaves used, and the jobs in order of birth."""
    size = len(parent)
    # A node's children are a chain through `elder`, from the youngest.
    youngest, elder = np.full(size, -1, np.int32), np.empty(size, np.int32)
    per_node = np.empty((5, size + 1), np.int32)
    same, job_set, job_level, job_edges, children = (
        per_node[0],
        per_node[1],
        per_node[2],
        per_node[3],
        per_node[4],
    )
    used = np.empty(size, np.int64)
    leaf_row, seen = np.full(leaves, -1, np.int32), np.full(_table_size(size), -1, np.int32)
    rows, jobs, job_edges[0] = 0, 0, 0
    for node in range(size):
        if not 0 <= key[node] < (leaves if youngest[node] < 0 else sets):
            raise ValueError("a node points outside the leaf vectors or the weight sets")
        if parent[node] >= 0:
            elder[node], youngest[parent[node]] = youngest[parent[node]], node
        if youngest[node] < 0:
            if leaf_row[key[node]] < 0:
                leaf_row[key[node]], used[rows] = rows, key[node]
                rows += 1
            same[node] = ~leaf_row[key[node]]
            continue
        start = end = job_edges[jobs]
        child, digest, level = youngest[node], _mix(1, key[node]), 0
        while child >= 0:
            children[end], digest = same[child], _mix(digest, same[child])
            level = max(level, job_level[same[child]]) if same[child] >= 0 else level
            child, end = elder[child], end + 1
        for i in range((end - start) // 2):
            children[start + i], children[end - 1 - i] = children[end - 1 - i], children[start + i]
        slot = digest & (len(seen) - 1)
        while seen[slot] >= 0:
            job = seen[slot]
            if job_set[job] == key[node] and _equal(children, start, end, job_edges[job], job_edges[job + 1]):
                break
            slot = (slot + 1) & (len(seen) - 1)
        if seen[slot] < 0:
            seen[slot], job_set[jobs], job_level[jobs], job_edges[jobs + 1] = jobs, key[node], level + 1, end
            jobs += 1
        same[node] = seen[slot]
    return same[:size], used[:rows], job_set[:jobs], job_level[:jobs], job_edges[: jobs + 1], children


@compiled
def _projections(
    job_edges: np.ndarray, edge_row: np.ndarray, block_jobs: np.ndarray, block_set: np.ndarray, rows: int
) -> tuple[np.ndarray, ...]:
    """Find the distinct pairs of a child and a set, and number each block's new ones by kind."""
    size, blocks = len(edge_row), len(block_set)
    found = np.empty((6, size), np.int32)
    row, its_set, earlier, home, resets, place = found[0], found[1], found[2], found[3], found[4], found[5]
    # Each row keeps a chain of its projections, one for each set that has read it.
    latest, edge_slot = np.full(rows, -1, np.int32), np.empty(size, np.int64)
    bounds, count, homes = np.zeros((blocks, _KINDS + 1), np.int64), 0, 0
    for block in range(blocks):
        bounds[block, 0] = count
        for job in range(block_jobs[block], block_jobs[block + 1]):
            for edge in range(job_edges[job], job_edges[job + 1]):
                child = edge_row[edge]
                one = latest[child]
                while one >= 0 and its_set[one] != block_set[block]:
                    one = earlier[one]
                if one < 0:
                    one, count = count, count + 1
                    row[one], its_set[one], earlier[one] = child, block_set[block], latest[child]
                    latest[child], home[one], resets[one] = one, -1, 0
                elif one < bounds[block, 0] and home[one] < 0:
                    home[one], homes = homes, homes + 1
                resets[one] |= (edge > job_edges[job]) + 2 * (edge < job_edges[job + 1] - 1)
                edge_slot[edge] = one if one >= bounds[block, 0] else ~home[one]
        bounds[block, _KINDS] = count

    projection_row, projection_home = np.empty(count, np.int64), np.empty(count, np.int64)
    for block in range(blocks):
        first, end, own = bounds[block, 0], bounds[block, _KINDS], bounds[block, 1:]
        own[:] = first
        for one in range(first, end):
            resets[one] = (3, 0, 2, 1)[resets[one]]
            for later in range(1, _KINDS):
                own[later] += resets[one] < later
        for one in range(first, end):
            number = own[resets[one]]
            own[resets[one]], place[one] = number + 1, number - first
            projection_row[number], projection_home[number] = row[one], home[one]
        for edge in range(job_edges[block_jobs[block]], job_edges[block_jobs[block + 1]]):
            edge_slot[edge] = place[edge_slot[edge]] if edge_slot[edge] >= 0 else edge_slot[edge]
    return edge_slot, projection_row, projection_home, bounds


@compiled
def _sorted(order: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """`order`, stably sorted by small keys, in linear time."""
    if not len(keys):
        return order
    least, result = keys.min(), np.empty_like(order)
    starts = np.zeros(keys.max() - least + 2, np.int64)
    for key in keys:
        starts[key - least + 1] += 1
    for key in range(1, len(starts)):
        starts[key] += starts[key - 1]
    for item in order:
        result[starts[keys[item] - least]] = item
        starts[keys[item] - least] += 1
    return result


@kernel
def _equal(values: np.ndarray, start: int, end: int, other_start: int, other_end: int) -> bool:
    equal = end - start == other_end - other_start
    for i in range(end - start if equal else 0):
        equal &= values[start + i] == values[other_start + i]
    return equal


@kernel
def _mix(digest: int, value: int) -> int:
    digest = (digest ^ value) * 0x2545F4914F6CDD1D
    return digest ^ (digest >> 32)


@kernel
def _table_size(entries: int) -> int:
    size = 16
    while size < 1.25 * entries:
        size *= 2
    return size
