"""HERO as a classifier: word vectors, the tree encoder, the readout and a linear layer."""

from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from data_pipeline.documents import Documents
from data_pipeline.tree import Tree
from herogeo.batches import Batch, NumberedTrees, ablated
from herogeo.encoder import HeroEncoder
from herogeo.engines import NodeVectors
from herogeo.method import Network, Task
from herogeo.recipes import Recipe
from herogeo.words import WordVectors


class HeroNetwork(Network):
    pass_size = 200_000

    def __init__(self, recipe: Recipe, lexicon: dict[str, Any], labels: list[str], classes: int) -> None:
        super().__init__(recipe, lexicon=lexicon, labels=labels, classes=classes)
        self.words = WordVectors(recipe, lexicon)
        self.encoder = HeroEncoder(
            recipe.dim,
            recipe.variant,
            labels,
            aggregator=recipe.aggregator,
            share_weights=recipe.share_weights,
        )
        self.classifier = nn.Linear(recipe.dim, classes)

    @classmethod
    def untrained(cls, task: Task) -> Self:
        trees = task.train.parsed_trees()
        words = WordVectors.pretrained(task.recipe, trees)
        labels = sorted({label for tree in trees for label in set(tree.node_label)} - {""})
        network = cls(task.recipe, words.lexicon.settings, labels, len(task.classes))
        network.words, network.encoder.engine = words, task.engine
        return network

    def examples(self, documents: Documents) -> NumberedTrees:
        return self.numbered(documents.parsed_trees())

    def numbered(self, trees: Iterable[Tree]) -> NumberedTrees:
        return NumberedTrees(trees, self.words.lexicon, self.encoder.label_ids)

    def batches(self, trees: Iterable[Tree]) -> Iterator[Batch]:
        numbered = self.numbered(trees)
        return map(numbered.batch, self.passes(numbered, np.arange(len(numbered.sizes))))

    def forward(self, batch: Batch) -> Tensor:
        """(trees, classes): the logits."""
        return self.classifier(self.embed(batch))

    def embed(self, batch: Batch) -> Tensor:
        """(trees, dim): the documents' embeddings."""
        batch = ablated(batch, self.recipe.ablate)
        return self.readout(batch, self.nodes(batch, self.leaves(batch)))

    def leaves(self, batch: Batch) -> Tensor:
        leaves = self.words(batch.bags)
        if self.training and self.recipe.word_dropout:
            # Drawn on the host, whose random state a checkpoint holds.
            kept = functional.dropout(torch.ones(len(leaves), 1), self.recipe.word_dropout)
            leaves = leaves * kept.to(leaves.device, non_blocking=True)
        return leaves

    def nodes(self, batch: Batch, leaves: Tensor) -> NodeVectors:
        return self.encoder.encode(leaves, batch.leaf, batch.parent, batch.node_type, batch.label_id)

    def readout(self, batch: Batch, nodes: NodeVectors) -> Tensor:
        def mean(members: np.ndarray) -> Tensor:
            rows = nodes.row[torch.from_numpy(members).to(nodes.row.device, non_blocking=True)]
            starts = torch.from_numpy(np.searchsorted(members, batch.edges[:-1]))
            return functional.embedding_bag(rows, nodes.table, starts.to(rows.device), mode="mean")

        root = mean(np.flatnonzero(batch.parent < 0))
        if not self.recipe.read_all_nodes:
            return root
        # A word's signal fades on its way up a tall tree, so the mean of all nodes joins the root.
        rest = mean(np.arange(len(batch.parent)))
        return functional.layer_norm(root, root.shape[1:]) + functional.layer_norm(rest, rest.shape[1:])

    def word_effects(self, tree: Tree, target: int, steps: int = 12) -> np.ndarray:
        """(words,): each word's share in the target's logit, against the mean of the other classes'.

        These are integrated gradients (Sundararajan et al. 2017), from a tree whose words are all zero.
        """
        (batch,) = self.eval().batches([tree])
        batch = batch._replace(bags=batch.bags.take(batch.leaf), leaf=np.arange(len(batch.leaf)))
        leaves, total = self.words(batch.bags).detach(), torch.zeros(len(batch.leaf))
        for step in range(steps):
            scaled = (leaves * (step + 0.5) / steps).requires_grad_()
            (logits,) = self.classifier(self.readout(batch, self.nodes(batch, scaled)))
            lead = (logits[target] - logits.mean()) * len(logits) / (len(logits) - 1)
            total += (torch.autograd.grad(lead, scaled)[0] * leaves).sum(1).cpu() / steps
        return total.numpy()
