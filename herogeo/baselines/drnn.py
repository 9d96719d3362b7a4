"""DRNN (Ji and Smith 2017): a recursive network over the dependency form of the discourse tree."""

from collections import defaultdict
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from data_pipeline.arrays import bounds
from data_pipeline.tree import NodeType, Tree
from herogeo.baselines.recurrent import Recurrent
from herogeo.baselines.sequences import Batch, WordNetwork, beside, take
from herogeo.learning.method import Task
from herogeo.recipes import Recipe


def discourse_dependencies(tree: Tree) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Each EDU's governor (-1 at the root), its depth, and its relation to the governor.

    The left child's head EDU governs the right child's, except at an `SN` node.
    """
    count = int((tree.node_type == NodeType.EDU).sum())
    governor, depth, relation = np.full(count, -1), np.zeros(count, np.int64), [""] * count
    heads_under, edus, attached = defaultdict[int, list[int]](list), iter(range(count)), []
    for node in np.flatnonzero(tree.node_type >= NodeType.EDU).tolist():
        label, heads = tree.node_label[node], heads_under.pop(node, None) or [next(edus)]
        head = heads.pop(-1 if label.startswith("SN-") else 0)
        for dependent in heads:
            governor[dependent], relation[dependent] = head, _relation(label)
        attached += heads
        heads_under[int(tree.parent[node])].append(head)
    for dependent in reversed(attached):
        depth[dependent] = depth[governor[dependent]] + 1
    return governor, depth, relation


def _relation(label: str) -> str:
    return label[3:] if label.startswith(("NS-", "SN-", "NN-")) else label


class Drnn(WordNetwork):
    """`v_i = tanh(e_i + Σ_j σ(e_iᵀ W_α v_j) W_rel(j) v_j)` over dependents `j`, and `v = e` at a leaf."""

    def __init__(self, recipe: Recipe, lexicon: dict[str, Any], classes: int, relations: list[str]) -> None:
        super().__init__(recipe, lexicon, classes=classes, relations=relations)
        self._numbers = {name: number for number, name in enumerate(relations, 1)}
        self.reader, self.dropout = Recurrent(nn.LSTM, recipe.dim), nn.Dropout(0.3)
        self.attention = nn.Linear(recipe.dim, recipe.dim, bias=False)
        # All start as the unlabelled model's identity. The first stays so, for relations never seen.
        self.relations = nn.Parameter(torch.eye(recipe.dim).repeat(len(relations) + 1, 1))
        self.classifier = nn.Linear(recipe.dim, classes)

    @classmethod
    def shape_for(cls, task: Task) -> dict[str, Any]:
        trees = task.train.parsed_trees()
        labels = {label for tree in trees for label in tree.node_label[tree.node_type == NodeType.RELATION]}
        return super().shape_for(task) | {"relations": sorted(set(map(_relation, labels)))}

    def units(self, tree: Tree) -> np.ndarray:
        start, end, _ = tree.spans(NodeType.EDU)
        governor, depth, relations = discourse_dependencies(tree)
        return np.column_stack([end - start, governor, depth, [self._numbers.get(r, 0) for r in relations]])

    def forward(self, batch: Batch) -> Tensor:
        lengths, governor, depth, relation = batch.units.T
        governor = governor + np.repeat(bounds(batch.unit_counts)[:-1], batch.unit_counts)
        edus = self.reader(self.dropout(self.words(batch.bags)), batch.words, lengths, final=True)
        order, sizes = np.argsort(depth, kind="stable"), np.bincount(depth).tolist()
        edus, levels = take(self.dropout(edus), order), np.split(order, np.cumsum(sizes)[:-1])
        own, queries = edus.split(sizes), self.attention(edus).split(sizes)
        vectors = own[-1]
        for level in reversed(range(len(levels) - 1)):
            below = levels[level + 1]
            above = np.searchsorted(levels[level], governor[below])
            weights = (take(queries[level], above) * vectors).sum(1, keepdim=True).sigmoid()
            messages = weights * self._related(vectors, relation[below])
            combined = own[level].index_add(0, beside(edus, above), messages).tanh()
            governs = np.bincount(above, minlength=sizes[level])[:, None] > 0
            vectors = combined.where(beside(edus, governs), own[level])
        return self.classifier(vectors)

    def _related(self, vectors: Tensor, relation: np.ndarray) -> Tensor:
        """Each vector times its relation's matrix. One product with all of them beats gathering matrices."""
        count, dim = vectors.shape
        products = (vectors @ self.relations.T).view(-1, dim)
        return take(products, np.arange(count) * (len(self._numbers) + 1) + relation)
