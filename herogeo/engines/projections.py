"""Which products of a child and a set's W ("projections") each block of a schedule computes.

The first block that needs a projection computes it. If a later block reads it too, it is given a *home*,
which is a place that outlives the block.

A GRU's first step has a zero state, so its reset gate is never needed: the forward GRU skips it for the
eldest child, and the backward GRU for the youngest. A block therefore sorts its projections into four
*kinds*, by the reset gates that read them: the forward one, both, the backward one, or neither. In that
order the projections that each reset gate needs are consecutive, and take one matrix product.
"""

import numpy as np

from data_pipeline.simd import compiled_kernel

_KINDS = 4
_FORWARD_RESET, _BACKWARD_RESET = 1, 2
#: A projection's kind, by the sum of those two flags.
_KIND_OF_RESETS = 3, 0, 2, 1


def plan_projections(
    job_edges: np.ndarray, edge_row: np.ndarray, block_jobs: np.ndarray, block_set: np.ndarray, rows: int
) -> tuple[np.ndarray, ...]:
    """The last four fields of a `Schedule`, from its earlier ones and the number of rows in its table."""
    size = len(edge_row)
    edge_slot, projection_row, projection_home = np.empty((3, size), np.int64)
    bounds = np.empty((len(block_set), _KINDS + 1), np.int64)
    filled = edge_slot, projection_row, projection_home, bounds
    room = tuple(np.empty((6, size), np.int32))
    count = _plan(filled, job_edges, edge_row, block_jobs, block_set, room, np.full(rows, -1, np.int32))
    return edge_slot, projection_row[:count], projection_home[:count], bounds


@compiled_kernel
def _plan(
    filled: tuple[np.ndarray, ...],
    job_edges: np.ndarray,
    edge_row: np.ndarray,
    block_jobs: np.ndarray,
    block_set: np.ndarray,
    room: tuple[np.ndarray, ...],
    latest: np.ndarray,
) -> int:
    edge_slot, projection_row, projection_home, bounds = filled
    # These describe the projections in the order in which they are found.
    # A row's projections form a linked list, which starts at `latest` and goes on through `earlier`.
    row, weight_set, home, resets, earlier, slot = room
    count = homes = 0
    for block in range(len(block_set)):
        first = bounds[block, 0] = count
        for job in range(block_jobs[block], block_jobs[block + 1]):
            for edge in range(job_edges[job], job_edges[job + 1]):
                child = edge_row[edge]
                found = latest[child]
                while found >= 0 and weight_set[found] != block_set[block]:
                    found = earlier[found]
                if found < 0:
                    found = count
                    count += 1
                    row[found] = child
                    weight_set[found] = block_set[block]
                    home[found] = -1
                    resets[found] = 0
                    earlier[found] = latest[child]
                    latest[child] = found
                elif found < first and home[found] < 0:
                    home[found] = homes
                    homes += 1
                resets[found] |= _FORWARD_RESET * (edge > job_edges[job])
                resets[found] |= _BACKWARD_RESET * (edge < job_edges[job + 1] - 1)
                edge_slot[edge] = found if found >= first else ~home[found]
        bounds[block, _KINDS] = count

    # Sort each block's projections by kind. Each kind's cursor ends as its upper bound.
    for block in range(len(block_set)):
        first, end = bounds[block, 0], bounds[block, _KINDS]
        cursors = bounds[block, 1:]
        for kind in range(_KINDS):
            cursors[kind] = first
        for found in range(first, end):
            for kind in range(1, _KINDS):
                cursors[kind] += _KIND_OF_RESETS[resets[found]] < kind
        for found in range(first, end):
            kind = _KIND_OF_RESETS[resets[found]]
            projection_row[cursors[kind]] = row[found]
            projection_home[cursors[kind]] = home[found]
            slot[found] = cursors[kind] - first
            cursors[kind] += 1
        for edge in range(job_edges[block_jobs[block]], job_edges[block_jobs[block + 1]]):
            if edge_slot[edge] >= 0:
                edge_slot[edge] = slot[edge_slot[edge]]
    return count
