"""HERO's tree encoder, as an ordinary PyTorch module."""

from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING, get_args

import numpy as np
import torch
from torch import Tensor, nn

from data_pipeline.errors import InputError
from data_pipeline.tree import NodeType
from herogeo.engines import Forest, NodeVectors, choose_engine, initial_weight
from herogeo.recipes import Aggregator, EngineName, Variant, check_choice

if TYPE_CHECKING:
    from torch_geometric.data import Data

UNSEEN = -1


class HeroEncoder(nn.Module):
    """Embeds every node of a tree from the bottom up (Zhou et al. 2023). For children x_1 … x_n:

        x_p = (1/n) Σ_i [fwd_i ; bwd_i]
        r = σ(W_r x + U_r h)    z = σ(W_z x + U_z h)    h ← (1 − z) ⊙ h + z ⊙ tanh(W_h x + U_h (h ⊙ r))

    Args:
        dim: the width of every vector; even.
        variant: which Bi-GRU a parent uses. `unified` has one; `level` has one for relations and one
            for syntax; `attribute` has one a label, and gives any other label the mean of their weights.
        labels: the labels that get a Bi-GRU of their own in the attribute variant.
        share_weights: make each Bi-GRU a shared one plus a learned difference.
        engine: `auto` is fused for float32 on a CPU, and scatter elsewhere.

    Each Bi-GRU is a parameter of its own, so one that a batch does not use gets no gradient, and an
    optimiser leaves it alone.

    Shapes: leaf vectors (words, dim) and a graph or batch give (nodes, dim).
    """

    def __init__(
        self,
        dim: int = 100,
        variant: Variant = "attribute",
        labels: Sequence[str] = (),
        *,
        aggregator: Aggregator = "bigru",
        share_weights: bool = False,
        engine: EngineName = "auto",
    ) -> None:
        super().__init__()
        check_choice("variant", variant, get_args(Variant))
        check_choice("aggregator", aggregator, get_args(Aggregator))
        check_choice("engine", engine, get_args(EngineName))
        if variant == "attribute" and not 0 < len(labels) == len(set(labels)):
            raise InputError("the attribute variant needs distinct node labels: pass labels=dataset.labels")
        self.dim, self.variant, self.labels, self.engine = dim, variant, list(labels), engine
        self.aggregator = aggregator
        self._label_ids = {label: number for number, label in enumerate(self.labels)}
        names = {"unified": ["all"], "level": ["syntax", "discourse"], "attribute": self.labels}[variant]
        # All Bi-GRUs start alike, which keeps their mean a meaningful one.
        start = initial_weight(dim)
        self.shared = nn.Parameter(start) if share_weights and len(names) > 1 else None
        own = start if self.shared is None else torch.zeros_like(start)
        # Named, so that a state_dict cannot load under other labels. PyTorch allows no dot in a name.
        self.grus = nn.ParameterDict([(f"[{name.replace('.', '(dot)')}]", own.clone()) for name in names])

    def forward(self, leaf_vectors: Tensor, graph: "Data") -> Tensor:
        from herogeo.graphs import flat_arrays

        parent, node_type, label_id = flat_arrays(graph, self)
        words = int((node_type == NodeType.WORD).sum())
        if leaf_vectors.shape != (words, self.dim):
            raise InputError(
                f"expected leaf vectors of shape ({words}, {self.dim}); got {tuple(leaf_vectors.shape)}"
            )
        return self.encode(leaf_vectors, np.arange(words), parent, node_type, label_id).of()

    def label_ids(self, labels: Sequence[str] | np.ndarray) -> np.ndarray:
        """Each label's place in `self.labels`, or UNSEEN."""
        return np.array([self._label_ids.get(label, UNSEEN) for label in labels], np.int64)

    def encode(
        self,
        leaves: Tensor,
        leaf: np.ndarray,
        parent: np.ndarray,
        node_type: np.ndarray,
        label_id: np.ndarray,
    ) -> NodeVectors:
        """The same on flat arrays, where word i is `leaves[leaf[i]]`. Repeated words are computed once."""
        is_word = node_type == NodeType.WORD
        if self.variant == "attribute":
            gru = np.where(label_id == UNSEEN, len(self.grus), label_id)
        else:
            gru = (node_type == NodeType.RELATION) * (len(self.grus) - 1)
        used = np.bincount(gru[~is_word], minlength=len(self.grus) + 1) > 0
        key = (np.cumsum(used) - 1)[gru]
        key[is_word] = leaf
        grus = list(self.grus.values())
        if used[-1]:
            grus.append(reduce(torch.add, grus) / len(grus))
        weights = torch.stack([grus[number] for number in np.flatnonzero(used)] or grus[:1])
        if self.shared is not None:
            weights = weights.add_(self.shared)
        return choose_engine(self.engine, leaves)(leaves, Forest(parent, key), weights)

    def extra_repr(self) -> str:
        return f"dim={self.dim}, variant={self.variant}"
