"""Trees in a network's own numbers, and batches of them."""

from collections.abc import Callable, Iterable
from tempfile import SpooledTemporaryFile
from typing import NamedTuple
from weakref import finalize

import numpy as np

from data_pipeline.arrays import bounds
from data_pipeline.tree import NodeType, Tree
from herogeo.lexicon import Bags, Lexicon
from herogeo.recipes import Ablation

#: Past this many bytes, numbered trees go to a temporary file, so a corpus may be larger than memory.
_IN_MEMORY = 100_000_000
#: `key` is a word's number at a word, and a label's number elsewhere.
_NODE = np.dtype([("up", np.int32), ("key", np.int32), ("type", np.int8)])


class Batch(NamedTuple):
    """Trees end to end."""

    bags: Bags  #: of the distinct words
    leaf: np.ndarray  #: (words,) each word's bag
    parent: np.ndarray
    node_type: np.ndarray
    label_id: np.ndarray
    edges: np.ndarray  #: (trees + 1,) bounds of each tree's nodes


class _Numbering(dict[str, int]):
    def __missing__(self, name: str) -> int:
        self[name] = len(self)
        return self[name]

    def of(self, names: np.ndarray) -> np.ndarray:
        return np.fromiter(map(self.__getitem__, names.tolist()), np.int32, len(names))


class NumberedTrees:
    """Trees whose words and labels have been looked up once, ready to be batched many times."""

    def __init__(
        self, trees: Iterable[Tree], lexicon: Lexicon, label_ids: Callable[[list[str]], np.ndarray]
    ) -> None:
        words, labels, sizes = _Numbering(), _Numbering(), []
        self._store = SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        finalize(self, self._store.close)
        for tree in trees:
            nodes, is_word = np.empty(len(tree), _NODE), tree.node_type == NodeType.WORD
            nodes["up"], nodes["type"] = tree.parent - np.arange(len(tree)), tree.node_type
            nodes["key"][is_word] = words.of(tree.words)
            nodes["key"][~is_word] = labels.of(tree.node_label[~is_word])
            self._store.write(nodes.tobytes())
            sizes.append(len(tree))
        self.sizes = np.array(sizes, np.int64)
        self._starts = bounds(self.sizes) * _NODE.itemsize
        self._bags, self._label_ids = lexicon.bags(words), label_ids(list(labels))

    def batch(self, members: np.ndarray) -> Batch:
        edges = bounds(self.sizes[members])
        nodes = np.empty(edges[-1], _NODE)
        for member, start, end in zip(members, edges, edges[1:], strict=False):
            self._store.seek(self._starts[member])
            self._store.readinto(nodes[start:end].view(np.uint8).data)
        parent, key, node_type = nodes["up"] + np.arange(len(nodes)), nodes["key"], nodes["type"].copy()
        parent[edges[1:] - 1] = -1
        words, leaf = np.unique(key[node_type == NodeType.WORD], return_inverse=True)
        label_id = self._label_ids.take(key, mode="clip")
        return Batch(self._bags.take(words), leaf, parent, node_type, label_id, edges)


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
    return Batch(bags, leaf, parent[kept], kinds[kept], batch.label_id[kept], before[batch.edges])
