"""Trees in a network's own numbers, and batches of them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from data_pipeline.arrays import bounds, ranges, slices_within_budget
from data_pipeline.tree import NodeType, Tree, chunks
from herogeo.hero.strings import Strings
from herogeo.learning.records import Records
from herogeo.nn.lexicon import Bags, Lexicon
from herogeo.recipes import Ablation

#: `key` is a word's number at a word, and a label's number elsewhere.
NODE = np.dtype([("parent", "<i4"), ("key", "<i4"), ("type", "i1")])


class TreeBatch(NamedTuple):
    """Trees end to end, as a tree network takes them."""

    bags: Bags  #: of the distinct words
    leaf: np.ndarray  #: (words,) each word's bag
    parent: np.ndarray
    node_type: np.ndarray
    label_id: np.ndarray
    edges: np.ndarray  #: (trees + 1,) bounds of each tree's nodes
    context: np.ndarray | None = None  #: a contextual vector for each of the last bags

    def spans(self) -> np.ndarray:
        """(trees, 2): each tree's first node, and the one after its last."""
        return np.stack([self.edges[:-1], self.edges[1:]], 1)


class Numbering(dict[str, int]):
    """Gives each name the next number when it is first asked for."""

    def __missing__(self, name: str) -> int:
        self[name] = len(self)
        return self[name]

    def of(self, arrays: Iterable[np.ndarray]) -> np.ndarray:
        """The numbers of some arrays of names, end to end."""
        names, codes = Strings.join(arrays)
        return np.fromiter(map(self.__getitem__, names), np.int32, len(names))[codes]


def numbered(trees: Iterable[Tree], words: Numbering, labels: Numbering) -> Iterator[np.ndarray]:
    """For each tree, (nodes,) of NODE. The label of a word, which is empty, gets a number too."""
    for chunk in chunks(trees):
        kinds = np.concatenate([tree.node_type for tree in chunk])
        keys = labels.of(tree.node_label for tree in chunk)
        keys[np.flatnonzero(kinds == NodeType.WORD)] = words.of(tree.words for tree in chunk)
        nodes = np.empty(len(kinds), NODE)
        nodes["parent"], nodes["key"], nodes["type"] = (
            np.concatenate([tree.parent for tree in chunk]),
            keys,
            kinds,
        )
        yield from (nodes[start:end] for start, end in pairwise(accumulate(map(len, chunk), initial=0)))


def passages(nodes: np.ndarray, longest: int) -> Iterator[np.ndarray]:
    """A numbered tree cut between EDUs, into forests of `longest` words at most, or of one EDU."""
    edges = edu_edges(nodes["type"])
    for run in slices_within_budget(np.diff(bounds(nodes["type"] == NodeType.WORD)[edges]).tolist(), longest):
        start, end = edges[run.start], edges[run.stop]
        passage = nodes[start:end].copy()
        parent = passage["parent"]
        passage["parent"] = np.where((parent < 0) | (parent >= end), -1, parent - start)
        yield passage


def edu_edges(node_type: np.ndarray) -> np.ndarray:
    """(EDUs + 1,): the node with which each EDU's subtree starts, and then the number of nodes.

    In post-order, the relations that end with an EDU follow it, and so fall within its bounds.
    """
    after_edu = (node_type[:-1] >= NodeType.EDU) & (node_type[1:] == NodeType.WORD)
    return np.concatenate([[0], 1 + np.flatnonzero(after_edu), [len(node_type)]])


class NumberedTrees:
    """Trees whose words and labels have been looked up once, ready to be batched many times.

    Args:
        context: for each tree, the file of its contextual vectors.
        passage_words: if given, each tree is cut into `passages`, and those are what is batched.
    """

    def __init__(
        self,
        trees: Iterable[Tree],
        lexicon: Lexicon,
        label_ids: Callable[[list[str]], np.ndarray],
        context: Sequence[Path] = (),
        passage_words: int | None = None,
    ) -> None:
        words, labels = Numbering(), Numbering()
        #: For each passage, the number of its tree and how many EDUs it has.
        self.origins: list[tuple[int, int]] = []

        def records() -> Iterator[np.ndarray]:
            for number, nodes in enumerate(numbered(trees, words, labels)):
                if passage_words is None:
                    yield nodes
                    continue
                for passage in passages(nodes, passage_words):
                    self.origins.append((number, int((passage["type"] == NodeType.EDU).sum())))
                    yield passage

        self._context = context
        self._nodes = Records(records(), NODE)
        self._bags = lexicon.bags(words)
        self._label_ids = label_ids(list(labels))
        self.sizes = self._nodes.sizes

    def batch(self, members: np.ndarray) -> TreeBatch:
        nodes, edges = self._nodes.read(members)
        key, node_type = nodes["key"], nodes["type"].copy()
        parent = np.where(nodes["parent"] < 0, -1, nodes["parent"] + np.repeat(edges[:-1], np.diff(edges)))
        is_word = node_type == NodeType.WORD
        context = None
        leaf, words = pd.factorize(key[is_word])
        if self._context:  # a word with a contextual vector is a leaf of its own
            vectors = [np.load(self._context[member]) for member in members]
            own = ranges(bounds(is_word)[edges[:-1]], np.array([len(part) for part in vectors]))
            words, leaf[own] = np.append(words, words[leaf[own]]), len(words) + np.arange(len(own))
            context = np.concatenate(vectors)
        label_id = self._label_ids.take(key, mode="clip")
        return TreeBatch(self._bags.take(words), leaf, parent, node_type, label_id, edges, context)


def kept_nodes(batch: TreeBatch, layer: Ablation) -> np.ndarray:
    """(nodes,) bool: the nodes that stay when a layer is ablated."""
    if layer == "both":
        return batch.parent < 0
    if layer == "syntax":
        return batch.node_type >= NodeType.EDU
    return (batch.node_type != NodeType.RELATION) | (layer == "none")


def ablated(batch: TreeBatch, layer: Ablation) -> TreeBatch:
    """The batch without a layer of its trees.

    Without discourse, each EDU is a root. Without syntax, an EDU is a leaf whose bag is the mean of its
    words. Without both, so is the whole document.
    """
    if layer == "none":
        return batch
    bags, leaf, kinds = batch.bags, batch.leaf, batch.node_type
    kept = kept_nodes(batch, layer)
    if layer != "discourse":
        ends = kept if layer == "both" else kinds == NodeType.EDU
        words = np.append(0, np.cumsum(kinds == NodeType.WORD)[ends])
        running, counts = bags.take(leaf), np.diff(words)
        edges = running.edges[words]
        shares = np.repeat(counts, np.diff(edges)).astype(np.float32)
        bags, leaf = Bags(running.rows, running.weights / shares, edges), np.arange(len(counts))
        kinds = np.where(ends, NodeType.WORD, kinds)
    before = bounds(kept)
    parent = np.where(kept[batch.parent] & (batch.parent >= 0), before[batch.parent], -1)
    return TreeBatch(
        bags, leaf, parent[kept], kinds[kept], batch.label_id[kept], before[batch.edges], batch.context
    )
