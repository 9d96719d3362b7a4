"""The whole network: word vectors, the tree encoder, the readout and the classifier."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from data_pipeline.arrays import bounds, distinct
from data_pipeline.tree import Tree
from herogeo.encoder import HeroEncoder
from herogeo.engines import NodeVectors
from herogeo.lexicon import Bags, Lexicon
from herogeo.recipes import Recipe


class Batch(NamedTuple):
    """Trees end to end, in the network's own numbers."""

    bags: Bags  #: of the distinct words
    leaf: np.ndarray  #: (words,) each word's bag
    parent: np.ndarray
    node_type: np.ndarray
    label_id: np.ndarray
    edges: np.ndarray  #: (trees + 1,) bounds of each tree's nodes


class NumberedTrees:
    """Trees whose words and labels have been looked up once, ready to be batched many times."""

    def __init__(self, trees: Sequence[Tree], lexicon: Lexicon, encoder: HeroEncoder) -> None:
        self.trees = trees
        words, word = distinct(chain.from_iterable(tree.words for tree in trees))
        self._bags = lexicon.bags(words)
        edges = bounds(np.array([len(tree.words) for tree in trees]))
        self._words = np.split(word.astype(np.int32), edges[1:-1])
        self._labels = [encoder.label_ids(tree.node_label).astype(np.int32) for tree in trees]

    def batch(self, members: Sequence[int] | np.ndarray) -> Batch:
        trees = [self.trees[member] for member in members]
        edges = bounds(np.array([len(tree) for tree in trees]))
        parent = np.concatenate([tree.parent + start for tree, start in zip(trees, edges, strict=False)])
        parent[edges[1:] - 1] = -1
        running = np.concatenate([self._words[member] for member in members])
        words, leaf = np.unique(running, return_inverse=True)
        node_type = np.concatenate([tree.node_type for tree in trees])
        label_id = np.concatenate([self._labels[member] for member in members])
        return Batch(self._bags.take(words), leaf, parent, node_type, label_id, edges)


class HeroNetwork(nn.Module):
    def __init__(self, recipe: Recipe, table: Tensor, node_labels: Sequence[str], classes: int) -> None:
        super().__init__()
        self.recipe = recipe
        self.words = nn.Parameter(table, requires_grad=recipe.learn_words)
        self.encoder = HeroEncoder(
            recipe.dim, recipe.variant, node_labels, share_weights=recipe.share_weights
        )
        self.classifier = nn.Linear(recipe.dim, classes)

    def forward(self, batch: Batch) -> Tensor:
        """(trees, classes): the logits."""
        return self.classifier(self.readout(batch, self.nodes(batch)))

    def nodes(self, batch: Batch) -> NodeVectors:
        rows, weights, edges = (torch.from_numpy(array).to(self.words.device) for array in batch.bags)
        if self.words.requires_grad and torch.is_grad_enabled():
            # Each row is fetched once, so that its sparse gradient has one entry a row.
            used, rows = rows.unique(return_inverse=True)
            table = functional.embedding(used, self.words, sparse=True)
        else:
            table = self.words
        leaves = functional.embedding_bag(rows, table, edges[:-1], mode="sum", per_sample_weights=weights)
        if self.training and self.recipe.word_dropout:
            leaves = leaves * functional.dropout(leaves.new_ones(len(leaves), 1), self.recipe.word_dropout)
        return self.encoder.encode(leaves, batch.leaf, batch.parent, batch.node_type, batch.label_id)

    def readout(self, batch: Batch, nodes: NodeVectors) -> Tensor:
        """(trees, dim): the documents' embeddings."""
        root = nodes.of(batch.edges[1:] - 1)
        if not self.recipe.read_all_nodes:
            return root
        # A word's signal fades on its way up a tall tree, so the mean of all nodes joins the root.
        starts = torch.from_numpy(batch.edges[:-1]).to(root.device)
        mean = functional.embedding_bag(nodes.row, nodes.table, starts, mode="mean")
        return functional.layer_norm(root, root.shape[1:]) + functional.layer_norm(mean, mean.shape[1:])
