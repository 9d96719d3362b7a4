"""The scatter engine: a level at a time, in plain PyTorch. It runs on any device, with either aggregator."""

import numpy as np
import torch
from torch import Tensor

from herogeo.engines.aggregators import AGGREGATORS, Parents, rank, runs
from herogeo.engines.interface import Forest, NodeVectors, Weights, send, stacked
from herogeo.engines.schedule import schedule
from herogeo.recipes import Aggregator


def encode(leaves: Tensor, forest: Forest, weights: Weights, aggregator: Aggregator = "bigru") -> NodeVectors:
    """Each level scatters its vectors to the levels that read them, so no step copies the whole table."""
    plan = schedule(forest, len(leaves), len(weights))
    jobs = np.diff(plan.block_jobs)
    parents = Parents(np.diff(plan.job_edges), plan.block_level.repeat(jobs) - 1, plan.block_set.repeat(jobs))
    # An edge runs from the level of its child, the source, to that of its parent, the reader.
    # Sources count from the words and readers from the level above, so reader i runs after source i.
    row_level = np.append(np.zeros_like(plan.leaves), parents.level + 1)
    source, reader, height = row_level[plan.edge_row], parents.level.repeat(parents.arity), row_level[-1]
    departure = np.argsort(source, kind="stable")
    arrival = np.empty_like(departure)
    arrival[departure[np.argsort(reader[departure], kind="stable")]] = rank(reader)
    arrays = plan.row, plan.leaves, rank(row_level)[plan.edge_row[departure]], arrival
    row, words, outgoing, incoming = send(arrays, leaves.device)

    levels = [leaves.index_select(0, words)]
    if height:
        aggregate = AGGREGATORS[aggregator](parents, stacked(weights))
        inboxes: dict[int, list[Tensor]] = {level: [] for level in range(height)}
        routes = zip(
            runs(source[departure], reader[departure], height),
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
    return NodeVectors(torch.cat(levels), row)
