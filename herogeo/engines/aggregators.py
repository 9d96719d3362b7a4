"""Both aggregators in plain PyTorch, for all the parents of a level at once.

Only the matrix products run a set of weights at a time. Every index is worked out beforehand in NumPy,
so nothing waits for the device, and no group of children is ever padded.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear

from herogeo.engines.interface import HEADS, send
from herogeo.engines.levels import Parents, counts_within, rank

#: Consecutive rows that have something in common: for each such value, in order, how many rows have it.
Runs = dict[int, int]


def _products(product: Callable, x: Tensor, matrices: Sequence[Tensor], sets: Runs) -> Tensor:
    """Each run of rows times its own set's matrix."""
    if len(sets) == 1:
        return product(x, matrices[next(iter(sets))])
    parts = x.split_with_sizes(list(sets.values()), -2)
    return torch.cat([product(part, matrices[which]) for part, which in zip(parts, sets, strict=True)], -2)


class BiGRU:
    """Step t of a level reads the t-th child, from either end, of every parent that has so many."""

    def __init__(self, parents: Parents, weights: Tensor) -> None:
        self.half = half = weights.shape[1] // 3
        w, u = weights.unflatten(2, (3, 2, half)).split([2 * half, half], 1)
        self.w = w.transpose(2, 3).flatten(2).unbind()
        u_z, u_h, u_r = u.permute(2, 0, 3, 1, 4)
        self.u_gates, self.u_h = torch.cat([u_z, u_r], -1).unbind(), u_h.unbind()

        parent, height = np.repeat(np.arange(len(parents.arity)), parents.arity), parents.level[-1] + 1
        level, sets, step = parents.level[parent], parents.set[parent], rank(parent)
        self.sets, edge = counts_within(level, sets, height), rank(level)
        # Steps are numbered on through all the levels.
        widest = np.zeros(height, np.int64)
        np.maximum.at(widest, parents.level, parents.arity)
        stage = (widest.cumsum() - widest)[level] + step
        order = np.argsort(stage, kind="stable")
        place = np.empty_like(order)
        place[order] = rank(stage[order])
        self.steps = counts_within(level, stage[order], height)
        self.step_sets = counts_within(stage[order], sets[order], widest.sum())
        # A row of projections or of sums is two rows here, one a direction.
        mirror, direction = edge + parents.arity[parent] - 1 - 2 * step, np.arange(2)[:, None]
        reads = 2 * np.stack([edge, mirror])[:, order] + direction
        writes = 2 * rank(parents.level)[parent[order]] + direction
        arrays = reads, writes, place[order - 1], parents.arity.clip(1)[:, None]
        reads_there, writes_there, earlier, arity = send(arrays, weights.device)
        edges = np.bincount(level).tolist()
        self.reads, self.writes = reads_there.split(edges, 1), writes_there.split(edges, 1)
        self.earlier = earlier.split(np.bincount(stage).tolist())
        self.arity = arity.split(np.bincount(parents.level).tolist())

    def __call__(self, level: int, x: Tensor) -> Tensor:
        """The level's children, an edge a row, give its parents."""
        half, steps, arity = self.half, self.steps[level], self.arity[level]
        projected = _products(torch.mm, x, self.w, self.sets[level]).view(-1, 3 * half)
        projected = projected.index_select(0, self.reads[level].flatten()).view(2, -1, 3 * half)
        states: list[Tensor] = []
        for step, inputs in zip(steps, projected.split_with_sizes(list(steps.values()), 1), strict=True):
            z, candidate, r = inputs.chunk(3, -1)
            # On a CPU, activations are several times as fast on contiguous rows.
            if not states:
                states.append(z.contiguous().sigmoid() * candidate.contiguous().tanh())
                continue
            h, sets = states[-1], self.step_sets[step]
            if h.shape[1] > steps[step]:
                h = h.index_select(1, self.earlier[step])
            from_z, from_r = _products(torch.bmm, h, self.u_gates, sets).chunk(2, -1)
            candidate = candidate + _products(torch.bmm, h * (r + from_r).sigmoid_(), self.u_h, sets)
            states.append(torch.lerp(h, candidate.tanh_(), (z + from_z).sigmoid_()))
        every = torch.cat(states, 1).view(-1, half).to(x.dtype)
        total = x.new_zeros(2 * len(arity), half).index_add_(0, self.writes[level].flatten(), every)
        return total.view(-1, 2 * half) / arity


class Attention:
    """The mean is taken before O, and before V's rows are mixed: each child gets one share a head.

    A lone child's share is 1, so it needs no query and no key.
    """

    def __init__(self, parents: Parents, weights: Tensor) -> None:
        dim = weights.shape[2]
        matrices = weights.flatten(0, 1).split([2 * dim, dim, dim] * len(weights))
        self.qk, self.v, self.o = matrices[0::3], matrices[1::3], matrices[2::3]

        parent, height = np.repeat(np.arange(len(parents.arity)), parents.arity), parents.level[-1] + 1
        level, sets, arity = (array[parent] for array in (parents.level, parents.set, parents.arity))
        self.sets, self.parent_sets = (
            counts_within(level, sets, height),
            counts_within(parents.level, parents.set, height),
        )
        (owner,) = send([rank(parents.level)[parent]], weights.device)
        self.owner = owner.split(np.bincount(level).tolist())
        # Siblings are projected in the order of their sets, and attend in the order of their number.
        edge, level, sets, arity = (array[arity > 1] for array in (rank(level), level, sets, arity))
        order, sizes = np.lexsort([arity, level]), np.bincount(level, minlength=height).tolist()
        self.sibling_sets, self.arities = (
            counts_within(level, sets, height),
            counts_within(level, arity[order], height),
        )
        indices = send([edge, rank(level)[order], edge[order]], weights.device)
        self.siblings, self.by_arity, self.back = (index.split(sizes) for index in indices)

    def __call__(self, level: int, x: Tensor) -> Tensor:
        """The level's children, an edge a row, give its parents."""
        values, sets = _products(linear, x, self.v, self.sets[level]), self.parent_sets[level]
        if self.arities[level]:
            values = (values.view(len(x), HEADS, -1) * self._shares(level, x)).flatten(1)
        if self.arities[level] or len(x) < sum(sets.values()):
            total = values.new_zeros(sum(sets.values()), x.shape[1])
            values = total.index_add_(0, self.owner[level], values)
        means = _products(linear, values, self.o, sets).to(x.dtype)
        return means * means.square().mean(1, keepdim=True).clamp(min=1).rsqrt()

    def _shares(self, level: int, x: Tensor) -> Tensor:
        """(edges, heads, 1): the attention that each child gets, averaged over those that give it."""
        arities, width = self.arities[level], x.shape[1] // HEADS
        projected = _products(linear, _pick(x, self.siblings[level]), self.qk, self.sibling_sets[level])
        if len(arities) > 1:
            projected = projected.index_select(0, self.by_arity[level])
        shares = []
        for arity, part in zip(arities, projected.split_with_sizes(list(arities.values())), strict=True):
            q, k = part.view(-1, arity, 2, HEADS, width).permute(2, 0, 3, 1, 4)
            attention = (q @ k.mT * width**-0.5).softmax(-1)
            shares.append(attention.mean(2).mT.reshape(-1, HEADS, 1))
        return x.new_ones(len(x), HEADS, 1).index_copy_(0, self.back[level], torch.cat(shares).to(x.dtype))


def _pick(x: Tensor, rising: Tensor) -> Tensor:
    return x if len(rising) == len(x) else x.index_select(0, rising)


AGGREGATORS: dict[str, type[BiGRU | Attention]] = {"bigru": BiGRU, "attention": Attention}
