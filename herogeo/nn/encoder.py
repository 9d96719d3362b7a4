"""HERO's tree encoder, as an ordinary PyTorch module."""

from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING, get_args

import numpy as np
import torch
from torch import Tensor, nn

from data_pipeline.errors import InputError
from data_pipeline.simd import compiled
from data_pipeline.tree import NodeType
from herogeo.engines.choice import choose_engine
from herogeo.engines.interface import Forest, NodeVectors, initial_weight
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
        aggregator: `bigru`, or `attention` for the mean of self-attention with 10 heads.
        share_weights: make each Bi-GRU a shared one plus a learned difference.
        engine: `auto` is fused for float32 on a CPU, and scatter elsewhere. Under autocast it is
            `bfloat16` on a processor that has it.

    Each Bi-GRU is a parameter of its own, so one that a batch does not use gets no gradient, and an
    optimiser leaves it alone.

    It takes any ordered, labelled tree: leaf vectors (leaves, dim) and a graph or batch give (nodes, dim).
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
        start = initial_weight(dim, aggregator)
        self.shared = nn.Parameter(start) if share_weights and len(names) > 1 else None
        own = start if self.shared is None else torch.zeros_like(start)
        # Named, so that a state_dict cannot load under other labels. PyTorch allows no dot in a name.
        self.grus = nn.ParameterDict([(f"[{name.replace('.', '(dot)')}]", own.clone()) for name in names])

    @torch._disable_dynamo  # This is torch.compiler.disable, without the seconds that importing Dynamo takes.
    def forward(self, leaf_vectors: Tensor, graph: "Data", ids: Tensor | None = None) -> Tensor:
        """(nodes, dim), in the graph's own order of nodes.

        Args:
            leaf_vectors: a row for each node without children, in the order of their numbers.
            graph: a `Data` or `Batch` of trees, whose nodes may be numbered in any order. It needs
                `edge_index`, from child to parent. Siblings are read by `position`, or without it by
                number. The attribute variant needs `label_id`. The level variant takes a parent for
                syntax unless its `node_type` says that it is a relation.
            ids: if given, `leaf_vectors` is a table, and leaf i is `leaf_vectors[ids[i]]`. That is faster
                to train through, since equal subtrees are then computed once.
        """
        from herogeo.nn.boundary import flatten
        from herogeo.nn.leaves import leaf_rows

        weight = next(self.parameters(), leaf_vectors)  # a replica in DataParallel lists none
        flat = flatten(graph, leaf_rows(leaf_vectors, ids, weight, self.dim), self)
        return self.encode(leaf_vectors, flat.leaf, flat.parent, flat.node_type, flat.label_id).of(flat.place)

    @torch.no_grad()
    def start_from(self, other: "HeroEncoder") -> None:
        """Take another encoder's weights, of any variant. A Bi-GRU that it lacks starts as its mean one."""
        theirs = {
            name: gru if other.shared is None else gru + other.shared for name, gru in other.grus.items()
        }
        mean = reduce(torch.add, theirs.values()) / len(theirs)
        for name, gru in self.grus.items():
            gru.copy_(theirs.get(name, mean) - (0 if self.shared is None else mean))
        if self.shared is not None:
            self.shared.copy_(mean)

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
        may_round: bool = False,
    ) -> NodeVectors:
        """The same on flat arrays, where word i is `leaves[leaf[i]]`. Repeated words are computed once.

        With `may_round`, as under autocast to bfloat16, `auto` takes the bfloat16 engine where that can run.
        """
        grus = list(self.grus.values())
        if self.variant != "attribute":
            label_id = (node_type == NodeType.RELATION) * (len(grus) - 1)
        given = (np.ascontiguousarray(array, np.int64) for array in (leaf, label_id))
        key, used = _keys(*given, node_type == NodeType.WORD, len(grus))
        if UNSEEN in used:
            grus.append(reduce(torch.add, grus) / len(grus))
        weights = [grus[number] for number in used] or grus[:1]
        if torch.is_autocast_enabled(leaves.device.type):
            leaves = leaves.to(grus[0].dtype)
            may_round |= torch.get_autocast_dtype(leaves.device.type) == torch.bfloat16
        if self.shared is not None:
            weights = [weight + self.shared for weight in weights]
        engine = choose_engine(self.engine, leaves, self.aggregator, may_round)
        return engine(leaves, Forest(parent, key), weights)

    def extra_repr(self) -> str:
        return f"dim={self.dim}, variant={self.variant}"


@compiled
def _keys(leaf: np.ndarray, gru: np.ndarray, is_word: np.ndarray, grus: int) -> tuple[np.ndarray, list[int]]:
    """Each node's key for an engine, and the Bi-GRUs that those keys number."""
    if len(leaf) != is_word.sum() or len(gru) != len(is_word):
        raise ValueError("each word needs a leaf, and each node a label")
    key, place, used, words = np.empty_like(gru), np.full(grus + 1, -1), [0][:0], 0
    for node in range(len(gru)):
        if is_word[node]:
            key[node], words = leaf[words], words + 1
            continue
        if not UNSEEN <= gru[node] < grus:
            raise ValueError("a node's label is not one of the encoder's")
        if place[gru[node]] < 0:
            place[gru[node]] = len(used)
            used.append(gru[node])
        key[node] = place[gru[node]]
    return key, used
