"""Trees in a network's own numbers, and batches of them."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_pipeline.arrays import bounds, ranges
from data_pipeline.tree import NodeType, Tree
from herogeo.learning.records import Records
from herogeo.nn.lexicon import Bags, Lexicon
from herogeo.recipes import Ablation

#: `key` is a word's number at a word, and a label's number elsewhere.
NODE = np.dtype([("parent", "<i4"), ("key", "<i4"), ("type", "i1")])


class Batch(NamedTuple):
    """Trees end to end."""

    bags: Bags  #: of the distinct words
    leaf: np.ndarray  #: (words,) each word's bag
    parent: np.ndarray
    node_type: np.ndarray
    label_id: np.ndarray
    edges: np.ndarray  #: (trees + 1,) bounds of each tree's nodes
    context: np.ndarray | None = None  #: a contextual vector for each of the last bags


class Numbering(dict[str, int]):
    """Gives each name the next number when it is first asked for."""

    def __missing__(self, name: str) -> int:
        self[name] = len(self)
        return self[name]

    def of(self, names: np.ndarray) -> np.ndarray:
        return np.fromiter(map(self.__getitem__, names.tolist()), np.int32, len(names))


def numbered(tree: Tree, words: Numbering, labels: Numbering) -> np.ndarray:
    """(nodes,) of NODE."""
    nodes, is_word = np.empty(len(tree), NODE), tree.node_type == NodeType.WORD
    nodes["parent"], nodes["type"] = tree.parent, tree.node_type
    nodes["key"][is_word] = words.of(tree.words)
    nodes["key"][~is_word] = labels.of(tree.node_label[~is_word])
    return nodes


class NumberedTrees:
    """Trees whose words and labels have been looked up once, ready to be batched many times."""

    def __init__(
        self,
        trees: Iterable[Tree],
        lexicon: Lexicon,
        label_ids: Callable[[list[str]], np.ndarray],
        context: Sequence[Path] = (),
    ) -> None:
        words, labels, self._context = Numbering(), Numbering(), context
        self._nodes = Records((numbered(tree, words, labels) for tree in trees), NODE)
        self._bags, self._label_ids = lexicon.bags(words), label_ids(list(labels))
        self.sizes = self._nodes.sizes

    def batch(self, members: np.ndarray) -> Batch:
        nodes, edges = self._nodes.read(members)
        key, node_type = nodes["key"], nodes["type"].copy()
        parent = nodes["parent"] + np.repeat(edges[:-1], np.diff(edges))
        parent[edges[1:] - 1] = -1
        is_word, context = node_type == NodeType.WORD, None
        words, leaf = np.unique(key[is_word], return_inverse=True)
        if self._context:  # a word with a contextual vector is a leaf of its own
            vectors = [np.load(self._context[member]) for member in members]
            own = ranges(bounds(is_word)[edges[:-1]], np.array([len(part) for part in vectors]))
            words, leaf[own] = np.append(words, words[leaf[own]]), len(words) + np.arange(len(own))
            context = np.concatenate(vectors)
        label_id = self._label_ids.take(key, mode="clip")
        return Batch(self._bags.take(words), leaf, parent, node_type, label_id, edges, context)


def ablated(batch: Batch, layer: Ablation) -> Batch:
    """The batch without a layer of its trees.

    Without discourse, each EDU is a root. Without syntax, an EDU is a leaf whose bag is the mean of its
    words. Without both, so is the whole document.
    """
    if layer == "none":
        return batch
    bags, leaf, kinds = batch.bags, batch.leaf, batch.node_type
    if layer == "discourse":
        kept = kinds != NodeType.RELATION
    else:
        ends = batch.parent < 0 if layer == "both" else kinds == NodeType.EDU
        kept = ends if layer == "both" else kinds >= NodeType.EDU
        words = np.append(0, np.cumsum(kinds == NodeType.WORD)[ends])
        running, counts = bags.take(leaf), np.diff(words)
        edges = running.edges[words]
        shares = np.repeat(counts, np.diff(edges)).astype(np.float32)
        bags, leaf = Bags(running.rows, running.weights / shares, edges), np.arange(len(counts))
        kinds = np.where(ends, NodeType.WORD, kinds)
    before = bounds(kept)
    parent = np.where(kept[batch.parent] & (batch.parent >= 0), before[batch.parent], -1)
    return Batch(
        bags, leaf, parent[kept], kinds[kept], batch.label_id[kept], before[batch.edges], batch.context
    )
