"""A forest's trees dealt out to lanes, one a core, which share nothing that is written."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from os import cpu_count, getpid
from typing import Any

import numpy as np

from data_pipeline.simd import compiled
from herogeo.engines.interface import Forest
from herogeo.engines.schedule import Schedule, checked, schedule
from herogeo.engines.threads import thread_count

#: With fewer nodes than this, a further core costs more than it gives.
_NODES_A_LANE = 4000


def plan_lanes(forest: Forest, leaves: int, sets: int) -> tuple[list[Schedule], np.ndarray, np.ndarray]:
    """A schedule a lane, the bounds of each one's rows in a joint table, and each node's row in that."""
    lanes = min(thread_count(), len(forest.parent) // _NODES_A_LANE)
    if lanes < 2:
        plans, members = [schedule(forest, leaves, sets)], []
    else:
        parent, key = checked(forest)
        lane = _deal(parent, lanes)

        def plan(number: int) -> tuple[Schedule, np.ndarray]:
            nodes, *own = _part(parent, key, lane, number)
            return schedule(Forest(*own), leaves, sets), nodes

        plans, members = map(list, zip(*side_by_side(plan, lane.max() + 1), strict=True))
    edges = np.cumsum([0] + [len(plan.leaves) + len(plan.job_edges) - 1 for plan in plans])
    row = np.empty(len(forest.parent), np.int64) if members else plans[0].row
    for own, nodes, first in zip(plans, members, edges, strict=False):
        _scatter(row, nodes, own.row, first)
    return plans, edges, row


def side_by_side(work: Callable[[int], Any], lanes: int) -> list[Any]:
    """`work` for each lane. The caller takes over any lane whose thread has not yet been given a core."""
    others = {lane: _pool(getpid()).submit(work, lane) for lane in range(1, lanes)}
    done = {0: work(0)} | {lane: work(lane) for lane in reversed(others) if others[lane].cancel()}
    return [done[lane] if lane in done else others[lane].result() for lane in range(lanes)]


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, as a fork takes no thread along."""
    return ThreadPoolExecutor(cpu_count(), f"herogeo-{process}")


@compiled
def _deal(parent: np.ndarray, lanes: int) -> np.ndarray:
    """Each node's lane: the largest tree first, each to the lane with the least work so far."""
    roots = np.flatnonzero(parent < 0)
    sizes = roots.copy()
    sizes[1:] -= roots[:-1]
    lane, work = np.empty(len(parent), np.int16), np.zeros(lanes, np.int64)
    for tree in np.argsort(-sizes):
        lane[roots[tree]] = work.argmin()
        work[lane[roots[tree]]] += sizes[tree] + 1
    for node in range(len(parent) - 1, -1, -1):
        lane[node] = lane[parent[node] if parent[node] >= 0 else node]
    return lane


@compiled
def _part(parent: np.ndarray, key: np.ndarray, lane: np.ndarray, number: int) -> tuple[np.ndarray, ...]:
    """One lane's nodes, and their parents and keys as a forest of its own."""
    own, place = np.count_nonzero(lane == number), np.empty(len(parent) + 1, np.int32)
    nodes, own_parent, own_key = np.empty(own, np.int32), np.empty(own, np.int64), np.empty(own, np.int64)
    place[-1] = -1
    for node in range(len(parent) - 1, -1, -1):
        if lane[node] == number:
            own -= 1
            place[node], nodes[own], own_parent[own], own_key[own] = own, node, place[parent[node]], key[node]
    return nodes, own_parent, own_key


@compiled
def _scatter(row: np.ndarray, nodes: np.ndarray, own_row: np.ndarray, first: int) -> None:
    for place, node in enumerate(nodes):
        row[node] = own_row[place] + first
