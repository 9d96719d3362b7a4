"""A forest's trees dealt out to partitions, one for each thread, which share nothing that is written."""

from typing import NamedTuple

import numpy as np

from data_pipeline.arrays import bounds
from data_pipeline.simd import compiled_kernel
from herogeo.engines.forest import Forest
from herogeo.engines.schedule import Schedule, checked, schedule
from herogeo.engines.threads import side_by_side, thread_count

#: With fewer nodes than this in each partition, a further thread costs more than it gives.
_FEWEST_NODES = 4000


class Partitions(NamedTuple):
    """The partitions' schedules. Their tables lie end to end in one joint table."""

    plans: list[Schedule]
    edges: np.ndarray  #: (partitions + 1,) bounds of each partition's rows in the joint table
    row: np.ndarray  #: (nodes,) each node's row in the joint table

    def rows(self, number: int) -> slice:
        """One partition's rows of the joint table."""
        return slice(self.edges[number], self.edges[number + 1])


def partition(forest: Forest, leaves: int, sets: int) -> Partitions:
    """Divide a forest among the threads, and schedule each share. The arguments are those of `schedule`."""
    count = min(thread_count(), len(forest.parent) // _FEWEST_NODES)
    if count < 2:
        plan = schedule(forest, leaves, sets)
        return Partitions([plan], np.array([0, _table_rows(plan)]), plan.row)
    parent, key = checked(forest)
    owner = _deal(parent, count)
    place = np.empty(len(parent), np.int64)

    def plan_one(number: int) -> tuple[Schedule, np.ndarray]:
        nodes = np.flatnonzero(owner == number)
        own = Forest(np.empty_like(nodes), key[nodes])
        _renumber(own.parent, parent, nodes, place)
        return schedule(own, leaves, sets), nodes

    planned = side_by_side(plan_one, owner.max() + 1)
    edges = bounds(np.array([_table_rows(plan) for plan, _ in planned]))
    row = np.empty(len(parent), np.int64)
    for (plan, nodes), first in zip(planned, edges, strict=False):
        row[nodes] = plan.row + first
    return Partitions([plan for plan, _ in planned], edges, row)


def _table_rows(plan: Schedule) -> int:
    return len(plan.leaves) + len(plan.job_edges) - 1


def _deal(parent: np.ndarray, count: int) -> np.ndarray:
    """Each node's partition. The largest tree goes first, and each to the partition with the fewest nodes."""
    roots = np.flatnonzero(parent < 0)
    sizes = np.diff(roots, prepend=-1)
    order = np.argsort(-sizes, kind="stable")
    owner = np.empty(len(parent), np.int16)
    _assign(owner, parent, roots[order], sizes[order], np.zeros(count, np.int64))
    return owner


@compiled_kernel
def _assign(
    owner: np.ndarray, parent: np.ndarray, roots: np.ndarray, sizes: np.ndarray, loads: np.ndarray
) -> None:
    for tree in range(len(roots)):
        lightest = 0
        for other in range(len(loads)):
            if loads[other] < loads[lightest]:
                lightest = other
        owner[roots[tree]] = lightest
        loads[lightest] += sizes[tree]
    for node in range(len(parent) - 1, -1, -1):
        if parent[node] >= 0:
            owner[node] = owner[parent[node]]


@compiled_kernel
def _renumber(own_parent: np.ndarray, parent: np.ndarray, nodes: np.ndarray, place: np.ndarray) -> None:
    """Fill in the parents of `nodes`, numbered by their places among those nodes."""
    for own in range(len(nodes) - 1, -1, -1):
        node = nodes[own]
        place[node] = own
        own_parent[own] = place[parent[node]] if parent[node] >= 0 else -1
