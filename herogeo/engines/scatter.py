"""The scatter engine: plain PyTorch, which runs on any device, in any type and with any aggregator."""

from typing import Any

from torch import Tensor

from herogeo.engines.attention import Attention
from herogeo.engines.bigru import encode_waves
from herogeo.engines.forest import Forest
from herogeo.engines.interface import AggregatorKind, NodeVectors, send, stacked
from herogeo.engines.levels import CustomLevels, Parents, encode_levels
from herogeo.engines.schedule import schedule


def encode(leaves: Tensor, forest: Forest, weights: Any, aggregator: AggregatorKind = "bigru") -> NodeVectors:
    """Every node's vector; see `interface.py` for the arguments."""
    plan = schedule(forest, len(leaves), len(weights))
    row, used = send([plan.row, plan.leaves], leaves.device)
    words = leaves.index_select(0, used)
    if not len(plan.edge_row):
        return NodeVectors(words, row)
    if aggregator == "bigru":
        return NodeVectors(encode_waves(words, plan, stacked(weights)), row)
    if aggregator == "attention":
        return NodeVectors(encode_levels(words, plan, Attention(Parents.of(plan), stacked(weights))), row)
    return NodeVectors(encode_levels(words, plan, CustomLevels(Parents.of(plan), weights, words.device)), row)
