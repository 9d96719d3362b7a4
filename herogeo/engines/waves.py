"""The scatter engine's plan for the Bi-GRU: as few rounds of PyTorch operations as the trees allow.

A *step* is one direction of one job's GRU reading one child. It can run as soon as that child is finished and
the step before it is done, whatever its level, and a *wave* is all the steps that become ready together.

A wave's steps use many weight sets. They are therefore sorted by set and direction, and cut into *tiles* of
equal length, so that one batched product serves them all. The last tile of each set is filled up with steps
that read zeros. A *slot* is a place in a tile.

All vectors live in one *memory*, whose rows are half a vector wide: a row of zeros, a row that padding
writes to, two rows for each row of the schedule's table, and then each slot's GRU state.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from data_pipeline.arrays import bounds, ranges
from data_pipeline.simd import compiled
from herogeo.engines.interface import send
from herogeo.engines.levels import Parents, run_bounds
from herogeo.engines.schedule import Schedule

_ZEROS, _UNUSED, TABLE_START = range(3)
_TILE_LENGTHS = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 512, 1024])
#: Fetching a tile's weights costs about as much as this many steps.
_TILE_COST = 8
#: A GRU's first step takes less than half the work of a later one, so this many get a wave of their own.
_MANY_FIRST_STEPS = 256


class Wave(NamedTuple):
    """Steps that run together. Its tensors are on the device."""

    is_first: bool  #: whether every step is the first of its GRU, and so has no state to read
    tile_set: Tensor  #: (tiles,) twice the weight set, plus the direction
    reads: Tensor  #: for each slot, the memory rows of its child and, unless `is_first`, of its state
    states: slice  #: the memory rows of the new states
    means: Tensor  #: (slots,) the memory row of the half of its parent's vector that a state is added to
    arity: Tensor  #: (slots, 1) that parent's number of children


def plan_waves(plan: Schedule, device: torch.device) -> list[Wave]:
    """The waves of a schedule that has at least one job, in order."""
    parents = Parents.of(plan)
    # These arrays have an entry for each step: [0, edge] is the forward GRU's, and [1, edge] the backward's.
    job = np.arange(len(parents.arity)).repeat(parents.arity)
    direction = np.arange(2)[:, None]
    is_first = np.stack([np.diff(job, prepend=-1), np.diff(job, append=-1)]) != 0
    time = np.empty(is_first.shape, np.int64)
    table_rows = len(plan.leaves) + len(parents.arity)
    _fill_times(time, plan.job_edges, plan.edge_row, np.zeros(table_rows, np.int64))
    firsts, laters = (np.bincount(time[kind], minlength=time.max() + 1) for kind in (is_first, ~is_first))
    is_apart = is_first & ((firsts >= _MANY_FIRST_STEPS) | (laters == 0))[time]
    wave = 2 * time + ~is_apart

    slot, tile_set, wave_tiles, wave_slots = _tile(wave.ravel(), (2 * parents.set[job] + direction).ravel())
    slot = slot.reshape(wave.shape)
    states_start = TABLE_START + 2 * table_rows
    previous = np.stack([np.roll(slot[0], 1), np.roll(slot[1], -1)])
    reads = np.full((wave_slots.sum(), 3), _ZEROS)
    reads[slot, :2] = TABLE_START + 2 * plan.edge_row[:, None] + np.arange(2)
    reads[slot, 2] = np.where(is_first, _ZEROS, states_start + previous)
    means = np.full(len(reads), _UNUSED)
    means[slot] = TABLE_START + 2 * (len(plan.leaves) + job) + direction
    arity = np.ones((len(reads), 1), np.int64)
    arity[slot, 0] = parents.arity[job]

    wave_is_first = (np.flatnonzero(np.bincount(wave.ravel())) % 2 == 0).tolist()
    widths = np.where(wave_is_first, 2, 3)
    arrays = tile_set, reads[np.arange(3) < widths.repeat(wave_slots)[:, None]], means, arity
    sizes = wave_tiles, widths * wave_slots, wave_slots, wave_slots
    parts = (tensor.split(size.tolist()) for tensor, size in zip(send(arrays, device), sizes, strict=True))
    edges = (states_start + bounds(wave_slots)).tolist()
    tile_sets, all_reads, all_means, arities = parts
    return list(
        map(Wave, wave_is_first, tile_sets, all_reads, map(slice, edges, edges[1:]), all_means, arities)
    )


def _tile(wave: np.ndarray, weight_set: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each step's slot, each tile's set, and each wave's numbers of tiles and of slots."""
    order = np.argsort(wave * (weight_set.max() + 1) + weight_set, kind="stable")
    # A group is the steps of one wave and one set.
    group_edges = run_bounds(wave[order], weight_set[order])
    group_sizes = np.diff(group_edges)
    group_first = order[group_edges[:-1]]
    wave_groups = run_bounds(wave[group_first])
    # Each wave takes the length of tile that costs it least.
    tiles_by_length = -(-group_sizes[:, None] // _TILE_LENGTHS)
    costs = np.add.reduceat(tiles_by_length, wave_groups[:-1]) * (_TILE_LENGTHS + _TILE_COST)
    length = _TILE_LENGTHS[costs.argmin(1)].repeat(np.diff(wave_groups))
    tiles = -(-group_sizes // length)
    slot = np.empty_like(order)
    slot[order] = ranges(bounds(tiles * length)[:-1], group_sizes)
    totals = (np.add.reduceat(counts, wave_groups[:-1]) for counts in (tiles, tiles * length))
    return slot, weight_set[group_first].repeat(tiles), *totals


@compiled
def _fill_times(time: np.ndarray, job_edges: np.ndarray, edge_row: np.ndarray, finished: np.ndarray) -> None:
    """The earliest time for each step. `finished` starts as zeros, and gets that of each row of the table."""
    jobs = len(job_edges) - 1
    for job in range(jobs):
        first, end = job_edges[job], job_edges[job + 1]
        forward = backward = 0
        for step in range(end - first):
            forward = time[0, first + step] = max(forward, finished[edge_row[first + step]]) + 1
            backward = time[1, end - 1 - step] = max(backward, finished[edge_row[end - 1 - step]]) + 1
        finished[len(finished) - jobs + job] = max(forward, backward)
