"""The scatter engine: a level at a time, in PyTorch, around a PyG aggregation. It runs on any device."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from herogeo.aggregation import BiGRUAggregation
from herogeo.engines import Forest, NodeVectors
from herogeo.engines.schedule import schedule


def encode(leaves: Tensor, forest: Forest, weights: Tensor) -> NodeVectors:
    """Each level scatters its vectors to the levels that read them, so no step copies the whole table."""

    def on_device(array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(leaves.device)

    plan = schedule(forest, len(leaves), len(weights))
    aggregations = [BiGRUAggregation(leaves.shape[1], weight) for weight in weights.unbind()]
    job_block = np.repeat(np.arange(len(plan.block_set)), np.diff(plan.block_jobs))
    job_level, job_set = plan.block_level[job_block], plan.block_set[job_block]
    height = int(job_level.max(initial=0))
    level_jobs = np.searchsorted(job_level, np.arange(1, height + 2))
    level_rows = np.append(0, len(plan.leaves) + level_jobs)
    # An edge runs from the level of its child, the source, to that of its parent, the reader.
    source = np.searchsorted(level_rows, plan.edge_row, side="right") - 1
    reader = np.repeat(job_level, np.diff(plan.job_edges))
    by_source = np.argsort(source, kind="stable")
    outgoing = np.split(by_source, np.searchsorted(source[by_source], np.arange(1, height + 1)))

    inboxes: dict[int, list[Tensor]] = {level: [] for level in range(1, height + 1)}
    levels = [leaves.index_select(0, on_device(plan.leaves))]
    for level, (first, end) in enumerate(pairwise(level_jobs), start=1):
        # Scatter the level below to its readers.
        edges = outgoing[level - 1]
        messages = levels[-1].index_select(0, on_device(plan.edge_row[edges] - level_rows[level - 1]))
        readers, counts = np.unique(reader[edges], return_counts=True)
        for above, share in zip(readers.tolist(), messages.split(counts.tolist()), strict=True):
            inboxes[above].append(share)
        # Gather this level's children, which arrived by source, back into the order of their parents.
        arrival = np.argsort(source[plan.job_edges[first] : plan.job_edges[end]], kind="stable")
        children = torch.cat(inboxes.pop(level)).index_select(0, on_device(np.argsort(arrival)))
        # Aggregate, one set of weights at a time.
        cuts = np.append(first + np.unique(job_set[first:end], return_index=True)[1], end)
        families, parents = children.split(np.diff(plan.job_edges[cuts]).tolist()), []
        for x, (start, stop) in zip(families, pairwise(cuts), strict=True):
            bounds = on_device(plan.job_edges[start : stop + 1] - plan.job_edges[start])
            parents.append(aggregations[job_set[start]](x, ptr=bounds))
        levels.append(torch.cat(parents))
    return NodeVectors(torch.cat(levels), on_device(plan.row))
