"""HERO's tree encoder, as an ordinary PyTorch module."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
import torch
from torch import Tensor, nn

from data_pipeline.errors import InputError
from data_pipeline.tree import NodeType
from herogeo.engines.choice import choose_engine, runs_triton
from herogeo.engines.forest import Forest
from herogeo.engines.gpu.work import divide_ahead
from herogeo.engines.interface import AggregatorKind, NodeVectors, initial_weight, is_autocast_on
from herogeo.nn.custom import AggregationFactory, CustomAggregations
from herogeo.nn.weight_sets import UNSEEN, WeightSets, engine_keys
from herogeo.recipes import Aggregator, EngineName, Variant, check_choice

if TYPE_CHECKING:
    from torch_geometric.data import Data


class HeroEncoder(nn.Module):
    """Embeds every node of a tree from the bottom up (Zhou et al. 2023). For children x_1 … x_n:

        x_p = (1/n) Σ_i [fwd_i ; bwd_i]
        r = σ(W_r x + U_r h)    z = σ(W_z x + U_z h)    h ← (1 − z) ⊙ h + z ⊙ tanh(W_h x + U_h (h ⊙ r))

    Args:
        dim: the width of every vector; even for the Bi-GRU.
        variant: which aggregator a parent uses. `unified` has one; `level` has one for relations and one
            for syntax; `attribute` has one for each label, and gives any other label their mean weights.
        labels: the labels that get an aggregator of their own in the attribute variant.
        aggregator: `bigru`; `attention`, the mean of self-attention with 10 heads; or a function that takes
            `dim` and makes a PyG `Aggregation` whose input and output are `dim` wide. Each call of that
            aggregation gets parents with equally many children, in order, so no group is ever padded.
        share_weights: make each aggregator's weights shared ones plus a learned difference.
        engine: `auto` takes the fastest engine that can run. Under autocast that is `bfloat16`, on a
            processor that has it.

    Each aggregator has parameters of its own, so one that a batch does not use gets no gradient, and an
    optimiser leaves it alone. All of them start with the same weights.

    It takes any ordered, labelled tree: leaf vectors (leaves, dim) and a graph or batch give (nodes, dim).
    """

    def __init__(
        self,
        dim: int = 100,
        variant: Variant = "attribute",
        labels: Sequence[str] = (),
        *,
        aggregator: Aggregator | AggregationFactory = "bigru",
        share_weights: bool = False,
        engine: EngineName = "auto",
    ) -> None:
        super().__init__()
        check_choice("variant", variant, get_args(Variant))
        check_choice("engine", engine, get_args(EngineName))
        if variant == "attribute" and not 0 < len(labels) == len(set(labels)):
            raise InputError("the attribute variant needs distinct node labels: pass labels=dataset.labels")
        self.dim = dim
        self.variant = variant
        self.labels = list(labels)
        self.engine = engine
        self.aggregator: AggregatorKind = "custom" if callable(aggregator) else aggregator
        self._label_ids = {label: number for number, label in enumerate(self.labels)}
        names = {"unified": ["all"], "level": ["syntax", "discourse"], "attribute": self.labels}[variant]
        # The sets are named, so that a state_dict cannot load under other labels. A name may hold no dot.
        names = [f"[{name.replace('.', '(dot)')}]" for name in names]
        share_weights &= len(names) > 1
        self.custom = None
        if callable(aggregator):
            self.custom = CustomAggregations(aggregator, dim, names, share_weights)
            return
        check_choice("aggregator", aggregator, get_args(Aggregator))
        start = initial_weight(dim, aggregator)
        self.shared = nn.Parameter(start) if share_weights else None
        own = torch.zeros_like(start) if share_weights else start
        self.grus = nn.ParameterDict([(name, own.clone()) for name in names])

    def reset_parameters(self) -> None:
        """Draw new weights, in place, as for a new encoder."""
        if self.custom is not None:
            self.custom.reset_parameters()
            return
        (sets,) = self._weight_sets().values()
        start = initial_weight(self.dim, self.aggregator).to(next(self.parameters()))
        sets.copy_from(WeightSets({"": start}, None))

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

        weight = next(self.parameters(), leaf_vectors)  # A replica in DataParallel lists no parameter.
        flat = flatten(graph, leaf_rows(leaf_vectors, ids, weight, self.dim), self)
        return self.encode(leaf_vectors, flat.leaf, flat.parent, flat.node_type, flat.label_id).of(flat.place)

    def encode(
        self,
        leaves: Tensor,
        leaf: np.ndarray,
        parent: np.ndarray,
        node_type: np.ndarray,
        label_id: np.ndarray,
        may_round: bool = False,
    ) -> NodeVectors:
        """`forward` on flat arrays, in which a child comes before its parent and after its elder siblings.

        Args:
            leaves: (rows, dim), a table of word vectors.
            leaf: (words,) each word's row in that table. Equal subtrees are computed once.
            parent: (nodes,) each node's parent, or -1.
            node_type: (nodes,) each node's `NodeType`.
            label_id: (nodes,) each node's label, as `label_ids` numbers it.
            may_round: lets `auto` take the bfloat16 engine where that can run, as autocast to bfloat16 does.
        """
        key, used = self._keys(leaf, node_type, label_id)
        if is_autocast_on(leaves):
            leaves = leaves.to(next(self.parameters(), torch.empty(0)).dtype)
            may_round |= torch.get_autocast_dtype(leaves.device.type) == torch.bfloat16
        engine = choose_engine(self.engine, leaves, self.aggregator, may_round)
        return engine(leaves, Forest(parent, key), self._weights(used or [0]))

    def schedule_ahead(
        self, leaf: np.ndarray, parent: np.ndarray, node_type: np.ndarray, label_id: np.ndarray
    ) -> None:
        """Prepare, on any thread, for a coming call of `encode`. Only the Triton kernels make use of it."""
        if self.custom is None and runs_triton(
            self.engine, next(self.parameters()).new_empty(0, self.dim), self.aggregator
        ):
            key, used = self._keys(leaf, node_type, label_id)
            divide_ahead(Forest(parent, key), int(leaf.max(initial=0)) + 1, len(used))

    def start_from(self, other: "HeroEncoder") -> None:
        """Take the weights of an encoder with the same aggregator and width, and any variant.

        A weight set that the other lacks starts as the mean of those that it has.
        """
        ours, theirs = self._weight_sets(), other._weight_sets()
        if (self.aggregator, self.dim, list(ours)) != (other.aggregator, other.dim, list(theirs)):
            raise InputError("an encoder can start only from one with the same aggregator and width")
        for name, sets in ours.items():
            sets.copy_from(theirs[name])

    def label_ids(self, labels: Sequence[str] | np.ndarray) -> np.ndarray:
        """(labels,): each label's place in `self.labels`, or -1."""
        return np.array([self._label_ids.get(label, UNSEEN) for label in labels], np.int64)

    def is_difference(self, name: str) -> bool:
        """Whether the parameter with this name is one set's difference from the shared weights."""
        shared = self.shared if self.custom is None else self.custom.shared
        return shared is not None and name.startswith(("grus.", "custom.own."))

    def extra_repr(self) -> str:
        return f"dim={self.dim}, variant={self.variant}"

    def _keys(
        self, leaf: np.ndarray, node_type: np.ndarray, label_id: np.ndarray
    ) -> tuple[np.ndarray, list[int]]:
        sets = len(self.grus if self.custom is None else self.custom.own)
        if self.variant != "attribute":
            label_id = (node_type == NodeType.RELATION) * (sets - 1)
        return engine_keys(leaf, label_id, node_type == NodeType.WORD, sets)

    def _weight_sets(self) -> dict[str, WeightSets]:
        """Each of the aggregator's parameters, by name, across all the sets."""
        if self.custom is None:
            return {"weight": WeightSets(dict(self.grus.items()), self.shared)}
        own = {label: dict(module.named_parameters()) for label, module in self.custom.own.items()}
        shared = {} if self.custom.shared is None else dict(self.custom.shared.named_parameters())
        return {
            name: WeightSets({label: weights[name] for label, weights in own.items()}, shared.get(name))
            for name in self.custom.parameter_names()
        }

    def _weights(self, used: list[int]) -> Any:
        """An engine's `weights`, for the sets with these numbers."""
        values = {name: sets.values(used) for name, sets in self._weight_sets().items()}
        if self.custom is None:
            return values["weight"]
        return [
            self.custom.with_weights(number, {name: each[place] for name, each in values.items()})
            for place, number in enumerate(used)
        ]
