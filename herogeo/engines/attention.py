"""The scatter engine's self-attention, for all the parents of a level at once.

Every index is worked out beforehand in NumPy, so nothing waits for the device, and no group of children is
ever padded. The matrix products run one weight set at a time.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear

from herogeo.engines.interface import HEADS, send
from herogeo.engines.levels import Parents, counts_within, rank


class Attention:
    """`reference.attend` as a `LevelAggregator`.

    The mean over the queries is taken before the values are mixed, so each child gets one share for each
    head. An only child's share is 1, so it needs no query and no key.
    """

    def __init__(self, parents: Parents, weights: Tensor) -> None:
        dim = weights.shape[2]
        matrices = weights.flatten(0, 1).split([2 * dim, dim, dim] * len(weights))
        self.qk, self.v, self.o = matrices[0::3], matrices[1::3], matrices[2::3]

        height = parents.level[-1] + 1
        parent = np.arange(len(parents.arity)).repeat(parents.arity)
        arity, level, sets = (array[parent] for array in parents)
        self.child_sets = counts_within(level, sets, height)
        self.parent_sets = counts_within(parents.level, parents.set, height)
        (own_parent,) = send([rank(parents.level)[parent]], weights.device)
        self.own_parent = own_parent.split(np.bincount(level).tolist())

        # Children with siblings are projected in the order of their sets, and attend in the order of arity.
        edge, level, sets, arity = (array[arity > 1] for array in (rank(level), level, sets, arity))
        order = np.lexsort([arity, level])
        self.sibling_sets = counts_within(level, sets, height)
        self.arities = counts_within(level, arity[order], height)
        indices = send([edge, rank(level)[order], edge[order]], weights.device)
        sizes = np.bincount(level, minlength=height).tolist()
        self.siblings, self.to_arity_order, self.from_arity_order = (index.split(sizes) for index in indices)

    def __call__(self, level: int, x: Tensor) -> Tensor:
        sets = self.parent_sets[level]
        values = _linear_by_set(x, self.v, self.child_sets[level])
        if self.arities[level]:
            values = (values.view(len(x), HEADS, -1) * self._shares(level, x)).flatten(1)
            total = values.new_zeros(sum(sets.values()), x.shape[1])
            values = total.index_add_(0, self.own_parent[level], values)
        means = _linear_by_set(values, self.o, sets).to(x.dtype)
        return means * means.square().mean(1, keepdim=True).clamp(min=1).rsqrt()

    def _shares(self, level: int, x: Tensor) -> Tensor:
        """(edges, heads, 1): the attention that each child gets, averaged over those that give it."""
        arities = self.arities[level]
        width = x.shape[1] // HEADS
        siblings = x if len(self.siblings[level]) == len(x) else x.index_select(0, self.siblings[level])
        projected = _linear_by_set(siblings, self.qk, self.sibling_sets[level])
        if len(arities) > 1:
            projected = projected.index_select(0, self.to_arity_order[level])
        shares = []
        for arity, part in zip(arities, projected.split_with_sizes(list(arities.values())), strict=True):
            q, k = part.view(-1, arity, 2, HEADS, width).permute(2, 0, 3, 1, 4)
            attention = (q @ k.mT * width**-0.5).softmax(-1)
            shares.append(attention.mean(2).mT.reshape(-1, HEADS, 1))
        ones = x.new_ones(len(x), HEADS, 1)
        return ones.index_copy_(0, self.from_arity_order[level], torch.cat(shares).to(x.dtype))


def _linear_by_set(x: Tensor, matrices: Sequence[Tensor], rows_of_set: dict[int, int]) -> Tensor:
    """Each run of rows times its own set's matrix."""
    if len(rows_of_set) == 1:
        return linear(x, matrices[next(iter(rows_of_set))])
    parts = x.split_with_sizes(list(rows_of_set.values()))
    return torch.cat([linear(part, matrices[which]) for part, which in zip(parts, rows_of_set, strict=True)])
