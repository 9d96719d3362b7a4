"""The scatter engine: plain PyTorch, which runs on any device, in any type and with any aggregator."""

from typing import Any

from torch import Tensor

from herogeo.engines.aggregators import AGGREGATORS
from herogeo.engines.interface import AggregatorKind, Forest, NodeVectors, send, stacked
from herogeo.engines.levels import CustomLevels, Parents, encode_levels
from herogeo.engines.schedule import schedule


def encode(leaves: Tensor, forest: Forest, weights: Any, aggregator: AggregatorKind = "bigru") -> NodeVectors:
    """Every node's vector; see `interface.py` for the arguments."""
    plan = schedule(forest, len(leaves), len(weights))
    if not len(plan.edge_row):
        row, words = send([plan.row, plan.leaves], leaves.device)
        return NodeVectors(leaves.index_select(0, words), row)
    if aggregator == "custom":
        return encode_levels(leaves, plan, CustomLevels(Parents.of(plan), weights, leaves.device))
    return encode_levels(leaves, plan, AGGREGATORS[aggregator](Parents.of(plan), stacked(weights)))
