"""The paper's equations, a node at a time. Read this one; the others are tested against it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from herogeo.engines.forest import CANDIDATE, RESET, UPDATE, Forest
from herogeo.engines.interface import HEADS, AggregatorKind, NodeVectors, gate
from herogeo.engines.levels import run_aggregation


def encode(leaves: Tensor, forest: Forest, weights: Any, aggregator: AggregatorKind = "bigru") -> NodeVectors:
    """Every node's vector; see `interface.py` for the arguments."""
    combine: Any = {"bigru": aggregate, "attention": attend, "custom": _custom}[aggregator]
    sets = list(weights)
    children: list[list[Tensor]] = [[] for _ in forest.parent]
    vectors = []
    for node, (parent, key) in enumerate(zip(forest.parent, forest.key, strict=True)):
        vectors.append(combine(children[node], sets[key]) if children[node] else leaves[key])
        if parent >= 0:
            children[parent].append(vectors[node])
    return NodeVectors(torch.stack(vectors), torch.arange(len(vectors), device=leaves.device))


def aggregate(children: list[Tensor], weight: Tensor) -> Tensor:
    """Equation 1 of Zhou et al. (2023): the mean of both GRUs' states over the children."""
    forward = gru(children, weight, 0)
    backward = gru(children[::-1], weight, 1)
    return torch.cat([forward.mean(0), backward.mean(0)], -1)


def gru(inputs: list[Tensor], weight: Tensor, direction: int) -> Tensor:
    """(inputs, half): the states of Equation 2. It has no biases, starts from zero, and resets before U_h."""
    (w_r, u_r), (w_z, u_z), (w_h, u_h) = (
        [matrix[direction] for matrix in gate(weight, which)] for which in (RESET, UPDATE, CANDIDATE)
    )
    h = weight.new_zeros(len(u_h))
    states = []
    for x in inputs:
        r = torch.sigmoid(x @ w_r + h @ u_r)
        z = torch.sigmoid(x @ w_z + h @ u_z)
        candidate = torch.tanh(x @ w_h + (h * r) @ u_h)
        h = (1 - z) * h + z * candidate
        states.append(h)
    return torch.stack(states)


def attend(children: list[Tensor], weight: Tensor) -> Tensor:
    """The mean of multi-head self-attention over the children, with no biases and no positions.

    The result is scaled to a root mean square of at most 1, like a Bi-GRU's, or a tall tree would overflow.
    """
    x = torch.stack(children)
    w_q, w_k, w_v, w_o = weight.chunk(4)
    queries, keys, values = ((x @ w.T).chunk(HEADS, 1) for w in (w_q, w_k, w_v))
    heads = [
        torch.softmax(q @ k.T / q.shape[1] ** 0.5, 1) @ v
        for q, k, v in zip(queries, keys, values, strict=True)
    ]
    mean = (torch.cat(heads, 1) @ w_o.T).mean(0)
    return mean / mean.square().mean().clamp(min=1).sqrt()


def _custom(children: list[Tensor], aggregation: Callable) -> Tensor:
    x = torch.stack(children)
    return run_aggregation(x, aggregation, x.new_zeros(len(x), dtype=torch.long), 1)[0]
