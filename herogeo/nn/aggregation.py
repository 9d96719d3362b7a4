"""HERO's two aggregators as PyG aggregations."""

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.nn.aggr import Aggregation

from herogeo.engines import scatter
from herogeo.engines.forest import Forest
from herogeo.engines.interface import initial_weight
from herogeo.recipes import Aggregator


class _HeroAggregation(Aggregation):
    """The scatter engine's aggregator, on one level with one set of weights."""

    aggregator: Aggregator

    def __init__(self, dim: int, weight: Tensor | None = None) -> None:
        super().__init__()
        self.dim = dim
        self.weight = nn.Parameter(initial_weight(dim, self.aggregator)) if weight is None else weight

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Draw new weights, in place."""
        self.weight.copy_(initial_weight(self.dim, self.aggregator))

    def forward(
        self,
        x: Tensor,
        index: Tensor | None = None,
        ptr: Tensor | None = None,
        dim_size: int | None = None,
        dim: int = -2,
    ) -> Tensor:
        """(groups, dim), from rows (rows, dim) and either their sorted groups or the groups' bounds."""
        self.assert_two_dimensional_input(x, dim)
        if ptr is None:
            assert index is not None
            self.assert_sorted_index(index)
            ptr = torch.searchsorted(index, torch.arange((dim_size or 0) + 1, device=index.device))
        edges = ptr.numpy(force=True).astype(np.int64)
        arity = np.diff(edges)
        children = torch.cat([x[edges[0] : edges[-1]], x.new_zeros(1, self.dim)])
        # Each group is a tree of height one. An empty group is a leaf, which reads the last row's zeros.
        count = len(children) - 1
        parent = np.append(count + np.arange(len(arity)).repeat(arity), np.full(len(arity), -1))
        key = np.append(np.arange(count), np.where(arity > 0, 0, count))
        nodes = scatter.encode(children, Forest(parent, key), self.weight[None], self.aggregator)
        return nodes.of(slice(count, None))


class BiGRUAggregation(_HeroAggregation):
    """The mean state of two GRUs that read each group forwards and backwards (Zhou et al. 2023).

        x_p = (1/n) Σ_i [fwd_i ; bwd_i]

    Order matters: a group is read in the order of its rows. Groups are never padded, so a result does
    not depend on the other groups. An empty group gives zeros.

    Args:
        dim: the width of input and output; even.
        weight: a set of weights to use in place of new ones, as `herogeo.engines.interface.gate` lays it out.

    Shapes: (rows, dim) and a sorted index (rows,) give (groups, dim).
    """

    aggregator = "bigru"


class AttentionAggregation(_HeroAggregation):
    """The mean of ten-headed self-attention within each group, with no biases and no positions.

        x_p = (1/n) Σ_i MultiHead(X, X, X)_i

    Order does not matter. Groups are never padded, so a result does not depend on the other groups.
    An empty group gives zeros.

    Args:
        dim: the width of input and output; a multiple of 10.
        weight: (4 dim, dim), to use in place of new weights: the `in_proj_weight` of a
            `torch.nn.MultiheadAttention` above its `out_proj.weight`.

    Shapes: (rows, dim) and a sorted index (rows,) give (groups, dim).
    """

    aggregator = "attention"
