"""The tree network: word vectors, the tree encoder, the readout and a linear layer."""

from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from itertools import repeat
from typing import Any, Self, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from data_pipeline.documents import Documents
from data_pipeline.tree import NodeType, Tree
from herogeo.engines.interface import NodeVectors, send
from herogeo.hero.batches import Batch, NumberedTrees, ablated
from herogeo.learning.method import Task
from herogeo.learning.minibatch import Network
from herogeo.nn.context import ContextLayer
from herogeo.nn.encoder import HeroEncoder
from herogeo.nn.word_vectors import WordVectors
from herogeo.recipes import Recipe

#: A mean over units is more hesitant than any one of them, so it is scaled up for the document's own loss.
_SHARPNESS, _DOCUMENT_LOSS = 3, 0.3
#: A word is met seldom, and so learns faster than the rest. A label's own difference would overfit first.
_WORD_PACE, _DIFFERENCE_PACE = 4.0, 0.1
_PATH_STEPS = 16


class HeroNetwork(Network):
    def __init__(
        self, recipe: Recipe, lexicon: dict[str, Any], labels: list[str], classes: int, **context: Any
    ) -> None:
        super().__init__(recipe, lexicon=lexicon, labels=labels, classes=classes, **context)
        self.words = WordVectors(recipe, lexicon)
        self.context = ContextLayer(recipe, **context) if recipe.leaves else None
        kind: dict[str, Any] = {"aggregator": recipe.aggregator, "share_weights": recipe.share_weights}
        self.encoder = HeroEncoder(recipe.dim, recipe.variant, labels, **kind)
        self.classifier = nn.Linear(recipe.dim, classes)

    @classmethod
    def untrained(cls, task: Task) -> Self:
        recipe, trees = task.recipe, task.train.parsed_trees()
        start = cast(HeroNetwork, task.start.method) if task.start else None
        words = WordVectors.pretrained(recipe, trees, start.words if start else None)
        context = deepcopy(start.context) if start else None
        if recipe.leaves and not start:
            context = ContextLayer.fitted(recipe, trees, task.device)
        labels = sorted({label for tree in trees for label in set(tree.node_label)} - {""})
        shape = {"context_width": len(context.mean), "upper": context.upper} if context else {}
        network = cls(recipe, words.lexicon.settings, labels, len(task.classes), **shape)
        network.words, network.context, network.encoder.engine = words, context, task.engine
        if start:
            network.encoder.start_from(start.encoder)
        if start and task.start and task.start.classes == task.classes:
            network.classifier = deepcopy(start.classifier)
        return network

    def examples(self, documents: Documents) -> NumberedTrees:
        return self._numbered(documents.parsed_trees())

    def batches(self, trees: Sequence[Tree]) -> Iterator[Batch]:
        numbered = self._numbered(trees)
        return map(numbered.batch, self.passes(numbered, np.arange(len(numbered.sizes))))

    def pooled(self, trees: Iterable[Tree]) -> Iterator[np.ndarray]:
        """Each tree's contextual vector as a whole; empty without contextual leaves."""
        return self.context.pooled(trees) if self.context else repeat(np.zeros(0, np.float32))

    def forward(self, batch: Batch) -> Tensor:
        """(trees, classes): the logits."""
        return self.classifier(self.embed(batch))

    def embed(self, batch: Batch) -> Tensor:
        """(trees, dim): the documents' embeddings."""
        return self._readout(*self._encoded(batch))

    def nodes(self, batch: Batch) -> NodeVectors:
        return self._encode(batch, self._leaves(batch))

    def loss(self, batch: Batch, gold: Tensor, weights: Tensor) -> Tensor:
        if self.recipe.readout == "units":
            return self.loss_of_units(*self._encoded(batch), gold, weights)
        return super().loss(batch, gold, weights)

    def loss_of_units(self, batch: Batch, nodes: NodeVectors, gold: Tensor, weights: Tensor) -> Tensor:
        """Each EDU and relation must tell the class on its own.

        A document can be told by one give-away, such as its publisher's footer. All of its units cannot.
        """
        units = self._units(batch)
        logits = self.classifier(_normalised(nodes.of(units)))
        counts = np.diff(np.searchsorted(units, batch.edges))
        tree, sizes = send([np.repeat(np.arange(len(counts)), counts), counts], logits.device)
        whole = logits.new_zeros(len(gold), logits.shape[1]).index_add(0, tree, logits) / sizes[:, None]
        each = functional.cross_entropy(logits, gold[tree], reduction="none") @ (weights / sizes)[tree]
        together = functional.cross_entropy(_SHARPNESS * whole, gold, reduction="none") @ weights
        return each + _DOCUMENT_LOSS * together

    def pace(self, name: str) -> float:
        if name.startswith("encoder.grus.") and self.encoder.shared is not None:
            return _DIFFERENCE_PACE
        return _WORD_PACE if name.startswith("words.") else 1.0

    @torch.enable_grad()
    def word_effects(self, tree: Tree, direction: np.ndarray) -> np.ndarray:
        """(words,): each one's part in `logits @ direction`, by integrated gradients from all-zero words."""
        (batch,) = self.eval().batches([tree])
        with torch.no_grad():
            leaves = self._leaves(batch)[batch.leaf]
            batch = batch._replace(leaf=np.arange(len(leaves)))
            whole, total = self._encode(batch, leaves), torch.zeros_like(leaves)
        for place, weight in zip(*np.polynomial.legendre.leggauss(_PATH_STEPS), strict=True):
            scaled = (leaves * (place + 1) / 2).requires_grad_()
            (logits,) = self.classifier(self._readout(batch, self._encode(batch, scaled), whole))
            total += torch.autograd.grad(logits, scaled, logits.new_tensor(direction))[0] * weight / 2
        return (total * leaves).sum(1).numpy(force=True).astype(float)

    def _numbered(self, trees: Sequence[Tree]) -> NumberedTrees:
        files = list(self.context.files(trees)) if self.context else []
        return NumberedTrees(trees, self.words.lexicon, self.encoder.label_ids, files)

    def _encoded(self, batch: Batch) -> tuple[Batch, NodeVectors]:
        batch = ablated(batch, self.recipe.ablate)
        return batch, self.nodes(batch)

    def _encode(self, batch: Batch, leaves: Tensor) -> NodeVectors:
        # The tree stays in float32 for the paper's recipe, and for answers, which no machine should change.
        may_round = self.training and self.recipe.name == "default"
        arrays = batch.leaf, batch.parent, batch.node_type, batch.label_id
        return self.encoder.encode(leaves, *arrays, may_round)

    def _leaves(self, batch: Batch) -> Tensor:
        leaves = self.words(batch.bags)
        if self.context:
            added = self.context(batch.context)
            leaves = leaves + functional.pad(added, (0, 0, len(leaves) - len(added), 0))
        if self.training and self.recipe.word_dropout:
            # Drawn on the host, whose random state a checkpoint holds.
            kept = functional.dropout(torch.ones(len(leaves), 1), self.recipe.word_dropout)
            leaves = leaves * kept.to(leaves.device, non_blocking=True)
        return leaves

    def _readout(self, batch: Batch, nodes: NodeVectors, spread_of: NodeVectors | None = None) -> Tensor:
        """`spread_of` lends its lengths to the normalising, which would otherwise hide a change of scale."""

        def mean(vectors: Tensor, members: np.ndarray) -> Tensor:
            (starts,) = send([np.searchsorted(members, batch.edges[:-1])], vectors.device)
            return functional.embedding_bag(torch.arange(len(members), device=starts.device), vectors, starts)

        if self.recipe.readout == "units":
            units = self._units(batch)
            return mean(_normalised(nodes.of(units), spread_of and spread_of.of(units)), units)
        roots = np.flatnonzero(batch.parent < 0)
        if self.recipe.readout == "root":
            return mean(nodes.of(roots), roots)
        root, rest = (
            _normalised(mean(nodes.of(members), members), spread_of and mean(spread_of.of(members), members))
            for members in (roots, np.arange(len(batch.parent)))
        )
        return root + rest

    def _units(self, batch: Batch) -> np.ndarray:
        """The EDUs and relations. Without syntax, those are all the nodes."""
        return np.flatnonzero((batch.node_type >= NodeType.EDU) | (self.recipe.ablate in ("syntax", "both")))


def _normalised(vectors: Tensor, spread_of: Tensor | None = None) -> Tensor:
    if spread_of is None:
        return functional.layer_norm(vectors, vectors.shape[1:])
    return (vectors - vectors.mean(1, keepdim=True)) / (spread_of.var(1, False, True) + 1e-5).sqrt()
