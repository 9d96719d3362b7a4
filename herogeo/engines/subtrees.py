"""Finding a forest's distinct subtrees with a hash table, so that each is computed once."""

from typing import NamedTuple

import numpy as np

from data_pipeline.simd import compiled_kernel, kernel


class Subtrees(NamedTuple):
    """A forest's subtrees, numbered in order of first appearance: jobs from 0 up, and leaves from -1 down."""

    subtree: np.ndarray  #: (nodes,) each node's subtree number
    used_leaves: np.ndarray  #: the key of leaf -1, of leaf -2, and so on
    job_set: np.ndarray  #: (jobs,) each job's weight set
    job_level: np.ndarray  #: (jobs,) each job's height
    job_children: np.ndarray  #: (jobs + 1,) bounds of each job's entries in `children`
    children: np.ndarray  #: the subtree numbers of the jobs' children


def distinct_subtrees(parent: np.ndarray, key: np.ndarray, leaves: int, sets: int) -> Subtrees:
    """Number the subtrees. Two are equal if they have the same key and equal children in the same order."""
    size = len(parent)
    subtree, job_set, job_level, job_children, children, elder = np.empty((6, size + 1), np.int32)
    used_leaves = np.empty(size, np.int64)
    found = Subtrees(subtree[:size], used_leaves, job_set, job_level, job_children, children)
    slots = 1 << (5 * size // 4).bit_length()
    youngest, leaf_row, hash_table = (np.full(length, -1, np.int32) for length in (size, leaves, slots))
    rows, jobs = _number(found, parent, key, sets, youngest, elder, leaf_row, hash_table)
    return Subtrees(
        found.subtree,
        used_leaves[:rows],
        job_set[:jobs],
        job_level[:jobs],
        job_children[: jobs + 1],
        children,
    )


@compiled_kernel
def _number(
    found: Subtrees,
    parent: np.ndarray,
    key: np.ndarray,
    sets: int,
    youngest: np.ndarray,
    elder: np.ndarray,
    leaf_row: np.ndarray,
    hash_table: np.ndarray,
) -> tuple[int, int]:
    """Fill `found`, and return the numbers of distinct leaves and of jobs.

    A node's children form a linked list, which starts at `youngest` and goes on through `elder`.
    """
    subtree, used_leaves, job_set, job_level, job_children, children = found
    rows = jobs = job_children[0] = 0
    for node in range(len(parent)):
        if not 0 <= key[node] < (len(leaf_row) if youngest[node] < 0 else sets):
            raise ValueError("a node points outside the leaf vectors or the weight sets")
        if parent[node] >= 0:
            elder[node] = youngest[parent[node]]
            youngest[parent[node]] = node
        if youngest[node] < 0:
            if leaf_row[key[node]] < 0:
                leaf_row[key[node]] = rows
                used_leaves[rows] = key[node]
                rows += 1
            subtree[node] = ~leaf_row[key[node]]
            continue

        # Write the children where the next job's belong. They stay only if the subtree proves to be new.
        start = end = job_children[jobs]
        digest = _mix(1, key[node])
        highest = 0
        child = youngest[node]
        while child >= 0:
            children[end] = subtree[child]
            end += 1
            digest = _mix(digest, subtree[child])
            if subtree[child] >= 0:
                highest = max(highest, job_level[subtree[child]])
            child = elder[child]
        for i in range((end - start) // 2):
            children[start + i], children[end - 1 - i] = children[end - 1 - i], children[start + i]

        slot = digest & (len(hash_table) - 1)
        while hash_table[slot] >= 0:
            job = hash_table[slot]
            if job_set[job] == key[node] and _equal(
                children, start, end, job_children[job], job_children[job + 1]
            ):
                break
            slot = (slot + 1) & (len(hash_table) - 1)
        if hash_table[slot] < 0:
            hash_table[slot] = jobs
            job_set[jobs] = key[node]
            job_level[jobs] = highest + 1
            job_children[jobs + 1] = end
            jobs += 1
        subtree[node] = hash_table[slot]
    return rows, jobs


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
