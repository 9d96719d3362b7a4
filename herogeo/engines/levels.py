"""A forest a level at a time, in plain PyTorch, for any aggregator that handles a level's parents at once."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from data_pipeline.errors import InputError
from herogeo.engines.interface import send
from herogeo.engines.schedule import Schedule

#: Takes a level and its children's vectors (edges, dim), and gives its parents' vectors (parents, dim).
LevelAggregator = Callable[[int, Tensor], Tensor]


class Parents(NamedTuple):
    """A schedule's jobs, by level and then by weight set. Their edges are numbered in the same order."""

    arity: np.ndarray  #: (parents,) the number of children
    level: np.ndarray  #: (parents,) from 0
    set: np.ndarray  #: (parents,)

    @classmethod
    def of(cls, plan: Schedule) -> "Parents":
        jobs = np.diff(plan.block_jobs)
        return cls(np.diff(plan.job_edges), plan.block_level.repeat(jobs) - 1, plan.block_set.repeat(jobs))


def rank(group: np.ndarray) -> np.ndarray:
    """Each row's place within its group, in rows sorted by group: [0, 0, 2, 2, 2] gives [0, 1, 0, 1, 2]."""
    sizes = np.bincount(group)
    return np.arange(len(group)) - (sizes.cumsum() - sizes)[group]


def run_bounds(*keys: np.ndarray) -> np.ndarray:
    """The bounds of the runs of rows that agree in every key: [4, 4, 7] gives [0, 2, 3]."""
    is_bound = np.ones(len(keys[0]) + 1, np.bool_)
    is_bound[1:-1] = np.any([key[1:] != key[:-1] for key in keys], 0)
    return np.flatnonzero(is_bound)


def counts_within(outer: np.ndarray, inner: np.ndarray, count: int) -> list[dict[int, int]]:
    """For each of `count` values of `outer`, how many rows have each value of `inner`. Both are sorted."""
    edges = run_bounds(outer, inner)
    found: list[dict[int, int]] = [{} for _ in range(count)]
    for place, value, size in np.stack([outer[edges[:-1]], inner[edges[:-1]], np.diff(edges)], 1).tolist():
        found[place][value] = size
    return found


def encode_levels(words: Tensor, plan: Schedule, aggregate: LevelAggregator) -> Tensor:
    """(rows, dim): a schedule's table, from its first rows.

    Each level sends its vectors to the levels that read them. Writing them into one table
    would make autograd copy the whole table at each level.
    """
    parents = Parents.of(plan)
    # An edge runs from the level of its child, the source, to that of its parent, the reader.
    # Sources count from the words and readers from the level above, so reader i runs after source i.
    row_level = np.append(np.zeros_like(plan.leaves), parents.level + 1)
    height = row_level[-1]
    source = row_level[plan.edge_row]
    reader = parents.level.repeat(parents.arity)
    departure = np.argsort(source, kind="stable")
    arrival = np.empty_like(departure)
    arrival[departure[np.argsort(reader[departure], kind="stable")]] = rank(reader)
    outgoing, incoming = send([rank(row_level)[plan.edge_row[departure]], arrival], words.device)

    levels = [words]
    inboxes: dict[int, list[Tensor]] = {level: [] for level in range(height)}
    routes = zip(
        counts_within(source[departure], reader[departure], height),
        outgoing.split(np.bincount(source).tolist()),
        incoming.split(np.bincount(reader).tolist()),
        strict=True,
    )
    for level, (readers, sent, received) in enumerate(routes):
        messages = levels[-1].index_select(0, sent).split_with_sizes(list(readers.values()))
        for above, message in zip(readers, messages, strict=True):
            inboxes[above].append(message)
        # The children arrived by source; put them back in the order of their parents.
        levels.append(aggregate(level, torch.cat(inboxes.pop(level)).index_select(0, received)))
    return torch.cat(levels)


class CustomLevels:
    """Runs PyG aggregations, one for each weight set, as a `LevelAggregator`.

    A call gets only parents with equally many children. PyG's LSTM and GRU pad a shorter group and read on
    through the padding, so a parent's vector would otherwise depend on the rest of its batch.
    """

    def __init__(self, parents: Parents, aggregations: Sequence[Callable], device: torch.device) -> None:
        edges = run_bounds(*parents)
        counts = np.diff(edges)
        arity, level, weight_set = (array[edges[:-1]] for array in parents)
        (index,) = send([rank(np.arange(len(counts)).repeat(counts)).repeat(parents.arity)], device)
        self._calls: list[list[tuple[Callable, Tensor, int]]] = [[] for _ in range(level[-1] + 1)]
        for run, own_index in enumerate(index.split((counts * arity).tolist())):
            self._calls[level[run]].append((aggregations[weight_set[run]], own_index, int(counts[run])))

    def __call__(self, level: int, x: Tensor) -> Tensor:
        calls = self._calls[level]
        parts = x.split_with_sizes([len(index) for _, index, _ in calls])
        return torch.cat([run_aggregation(part, *call) for part, call in zip(parts, calls, strict=True)])


def run_aggregation(x: Tensor, aggregation: Callable, index: Tensor, parents: int) -> Tensor:
    """(parents, dim): a PyG aggregation's result for children (edges, dim), whose parents `index` gives."""
    result = aggregation(x, index, dim_size=parents)
    if result.shape != (parents, x.shape[1]):
        raise InputError(
            f"{type(aggregation).__name__} must give each parent a vector as wide as its children's, "
            f"{x.shape[1]}; for {parents} parents it gave the shape {tuple(result.shape)}"
        )
    return result.to(x.dtype)
