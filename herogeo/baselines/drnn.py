"""DRNN (Ji and Smith 2017): a recursive network over the dependency form of the discourse tree."""

from collections import defaultdict
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from data_pipeline.arrays import bounds
from data_pipeline.tree import NodeType, Tree
from herogeo.baselines.recurrent import Recurrent
from herogeo.baselines.sequences import WordBatch, WordNetwork, take
from herogeo.engines.interface import to_device
from herogeo.learning.method import Task
from herogeo.recipes import Recipe


def discourse_dependencies(tree: Tree) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Each EDU's governor (-1 at the root), its depth, and its relation to the governor.

    The left child's head EDU governs the right child's, except at an `SN` node.
    """
    count = int((tree.node_type == NodeType.EDU).sum())
    governor = np.full(count, -1)
    relation = [""] * count
    child_heads = defaultdict[int, list[int]](list)  # For each node, these are its children's head EDUs.
    edus = iter(range(count))
    attached = []
    for node in np.flatnonzero(tree.node_type >= NodeType.EDU).tolist():
        label = tree.node_label[node]
        heads = child_heads.pop(node, None) or [next(edus)]
        head = heads.pop(-1 if label.startswith("SN-") else 0)
        for dependent in heads:
            governor[dependent] = head
            relation[dependent] = _relation(label)
        attached += heads
        child_heads[int(tree.parent[node])].append(head)
    depth = np.zeros(count, np.int64)
    for dependent in reversed(attached):
        depth[dependent] = depth[governor[dependent]] + 1
    return governor, depth, relation


def _relation(label: str) -> str:
    """The label without its nuclearity."""
    return label[3:] if label.startswith(("NS-", "SN-", "NN-")) else label


class Drnn(WordNetwork):
    """A Bi-LSTM encodes each EDU as `e_i`, and the classifier reads the root's `v`.

    `v_i = tanh(e_i + Σ_j σ(e_iᵀ W_α v_j) W_rel(j) v_j)` over the dependents `j`, and `v_i = e_i` at a leaf.
    """

    def __init__(self, recipe: Recipe, lexicon: dict[str, Any], classes: int, relations: list[str]) -> None:
        super().__init__(recipe, lexicon, classes=classes, relations=relations)
        self._numbers = {name: number for number, name in enumerate(relations, 1)}
        self.reader = Recurrent(nn.LSTM, recipe.dim)
        self.dropout = nn.Dropout(0.3)
        self.attention = nn.Linear(recipe.dim, recipe.dim, bias=False)
        # Each relation's matrix starts as the identity. The first is for unseen relations, and stays so.
        self.relations = nn.Parameter(torch.eye(recipe.dim).repeat(len(relations) + 1, 1))
        self.classifier = nn.Linear(recipe.dim, classes)

    @classmethod
    def shape_for(cls, task: Task) -> dict[str, Any]:
        trees = task.train.parsed_trees()
        labels = {label for tree in trees for label in tree.node_label[tree.node_type == NodeType.RELATION]}
        return super().shape_for(task) | {"relations": sorted(set(map(_relation, labels)))}

    def units(self, tree: Tree) -> np.ndarray:
        """(EDUs, 4): each EDU's length, governor, depth and relation number."""
        start, end, _ = tree.spans(NodeType.EDU)
        governor, depth, relations = discourse_dependencies(tree)
        return np.column_stack([end - start, governor, depth, [self._numbers.get(r, 0) for r in relations]])

    def forward(self, batch: WordBatch) -> Tensor:
        lengths, governor, depth, relation = batch.units.T
        governor = governor + np.repeat(bounds(batch.unit_counts)[:-1], batch.unit_counts)
        edus = self.reader(self.dropout(self.words(batch.bags)), batch.words, lengths, final=True)
        # The EDUs of one depth form a level, and are computed together, from the deepest level up.
        order = np.argsort(depth, kind="stable")
        sizes = np.bincount(depth).tolist()
        levels = np.split(order, np.cumsum(sizes)[:-1])
        edus = take(self.dropout(edus), order)
        encoded = edus.split(sizes)
        queries = self.attention(edus).split(sizes)
        vectors = encoded[-1]
        for level in reversed(range(len(levels) - 1)):
            below = levels[level + 1]
            above = np.searchsorted(levels[level], governor[below])
            weights = (take(queries[level], above) * vectors).sum(1, keepdim=True).sigmoid()
            messages = weights * self._related(vectors, relation[below])
            combined = encoded[level].index_add(0, to_device(above, edus.device), messages).tanh()
            governs = np.bincount(above, minlength=sizes[level])[:, None] > 0
            vectors = combined.where(to_device(governs, edus.device), encoded[level])
        return self.classifier(vectors)

    def _related(self, vectors: Tensor, relation: np.ndarray) -> Tensor:
        """Each vector times its relation's matrix. One product with all of them beats gathering matrices."""
        count, dim = vectors.shape
        products = (vectors @ self.relations.T).view(-1, dim)
        return take(products, np.arange(count) * (len(self._numbers) + 1) + relation)
