"""HERO's Bi-GRU as a PyG aggregation."""

import torch
from torch import Tensor, nn
from torch_geometric.nn.aggr import Aggregation

from herogeo.engines import initial_weight


class BiGRUAggregation(Aggregation):
    """The mean state of two GRUs that read each group forwards and backwards (Zhou et al. 2023).

        x_p = (1/n) Σ_i [fwd_i ; bwd_i]

    Order matters: a group is read in the order of its rows. Groups are never padded, so a result does
    not depend on the other groups. An empty group gives zeros.

    Args:
        dim: the width of input and output; even.
        weight: a set of weights to use in place of new ones, as `herogeo.engines.gate` lays it out.

    Shapes: (rows, dim) and a sorted index (rows,) give (groups, dim).
    """

    def __init__(self, dim: int, weight: Tensor | None = None) -> None:
        super().__init__()
        self.dim = dim
        self.weight = nn.Parameter(initial_weight(dim)) if weight is None else weight

    @torch.no_grad()
    def reset_parameters(self) -> None:
        self.weight.copy_(initial_weight(self.dim))

    def forward(
        self,
        x: Tensor,
        index: Tensor | None = None,
        ptr: Tensor | None = None,
        dim_size: int | None = None,
        dim: int = -2,
    ) -> Tensor:
        self.assert_two_dimensional_input(x, dim)
        if ptr is None:
            assert index is not None
            self.assert_sorted_index(index)
            ptr = torch.searchsorted(index, torch.arange((dim_size or 0) + 1, device=index.device))
        arity, order = ptr.diff().sort(descending=True, stable=True)
        if not len(x):
            return x.new_zeros(len(arity), self.dim)
        # Step by step; with the widest groups first, those still running are always the first ones.
        running = (len(arity) - arity.bincount().cumsum(0)[:-1]).tolist()
        first, last = ptr[order], ptr[order + 1] - 1
        steps = [
            torch.stack([first[:count] + step, last[:count] - step]) for step, count in enumerate(running)
        ]
        half = self.dim // 2
        by_direction = self.weight.view(3 * half, 3, 2, half).permute(2, 0, 1, 3).flatten(2)
        w, u = by_direction.split([self.dim, half], 1)
        u_z, u_h, u_r = u.chunk(3, -1)
        projected = torch.bmm(nn.functional.embedding(torch.cat(steps, 1), x), w)
        states: list[Tensor] = []
        for step in projected.split(running, 1):
            z, candidate, r = step.chunk(3, -1)
            if states:
                h = states[-1][:, : step.shape[1]]
                candidate = torch.baddbmm(candidate, h * torch.baddbmm(r, h, u_r).sigmoid(), u_h)
                states.append(torch.lerp(h, candidate.tanh(), torch.baddbmm(z, h, u_z).sigmoid()))
            else:
                states.append(z.sigmoid() * candidate.tanh())
        group = torch.cat([order[:count] for count in running])
        both = torch.cat(torch.cat(states, 1).unbind(), -1)
        total = both.new_zeros(len(arity), self.dim).index_add_(0, group, both)
        return total / ptr.diff().clamp(min=1)[:, None]
