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
    sizes = np.diff(plan.block_jobs)
    job_level, job_set = np.repeat(plan.block_level, sizes), np.repeat(plan.block_set, sizes)
    height = int(job_level.max(initial=0))
    level_jobs = np.searchsorted(job_level, np.arange(1, height + 2))
    level_rows = np.append(0, len(plan.leaves) + level_jobs)
    child = plan.edge_row
    source = np.searchsorted(level_rows, child, side="right") - 1
    reader = np.repeat(job_level, np.diff(plan.job_edges))
    by_source = np.argsort(source, kind="stable")
    sent = np.split(by_source, np.searchsorted(source[by_source], np.arange(1, height + 1)))

    inboxes: dict[int, list[Tensor]] = {level: [] for level in range(1, height + 1)}
    levels = [leaves.index_select(0, on_device(plan.leaves))]
    for level, (first, end) in enumerate(pairwise(level_jobs), start=1):
        edges = sent[level - 1]
        messages = levels[-1].index_select(0, on_device(child[edges] - level_rows[level - 1]))
        readers, counts = np.unique(reader[edges], return_counts=True)
        for above, share in zip(readers.tolist(), messages.split(counts.tolist()), strict=True):
            inboxes[above].append(share)

        arrival = np.argsort(source[plan.job_edges[first] : plan.job_edges[end]], kind="stable")
        children = torch.cat(inboxes.pop(level)).index_select(0, on_device(np.argsort(arrival)))
        cuts = np.append(first + np.unique(job_set[first:end], return_index=True)[1], end)
        families = children.split(np.diff(plan.job_edges[cuts]).tolist())
        parents = [
            aggregations[job_set[start]](
                x, ptr=on_device(plan.job_edges[start : stop + 1] - plan.job_edges[start])
            )
            for x, (start, stop) in zip(families, pairwise(cuts), strict=True)
        ]
        levels.append(torch.cat(parents))
    return NodeVectors(torch.cat(levels), on_device(plan.row))
