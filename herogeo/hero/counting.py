"""What a wide readout counts in a tree: labels, pairs of labels, and rows of the word vectors.

Each has a key. Saved models hold keys, so their numbering must never change.
"""

import numpy as np

from data_pipeline.simd import compiled_kernel
from data_pipeline.tree import NodeType
from herogeo.hero.batches import TreeBatch

_WORD, _TAG = NodeType.WORD.value, NodeType.TAG.value


def first_word_key(labels: int) -> int:
    """Keys from here on are rows of the word vectors. Below are labels, and then two kinds of pairs."""
    return labels + 2 * labels**2


def keys_in(batch: TreeBatch, kept: np.ndarray, labels: int) -> tuple[np.ndarray, np.ndarray]:
    """All that could be counted in a batch, as keys, and (nodes + 1,) the bounds of each node's.

    A word gives its rows of the word vectors. Any other node that is `kept` gives its label, if that is below
    `labels`, alone and paired with its parent's. A tag is also paired with the tag before it.
    """
    kinds, (rows, _, bag_edges) = batch.node_type.astype(np.int8, copy=False), batch.bags
    label = np.where(kept & (kinds != _WORD) & (batch.label_id < labels), batch.label_id, -1)
    keys = np.empty(3 * len(kinds) + np.diff(bag_edges)[batch.leaf].sum(), np.int64)
    edges = np.zeros(len(kinds) + 1, np.int64)
    rows = rows + first_word_key(labels)
    _list_keys(keys, edges, batch.parent, kinds, label, labels, batch.edges, batch.leaf, rows, bag_edges)
    return keys[: edges[-1]], edges


def tally(columns: np.ndarray, spans: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """How often each of `width` columns occurs in some spans of `columns`, in which -1 is not counted.

    The result is a sparse (spans, width) matrix, as CSR's counts, columns and bounds.
    """
    counts, found = np.empty((2, np.diff(spans).sum() + 1), np.int64)
    edges = np.zeros(len(spans) + 1, np.int64)
    _tally(counts, found, edges, columns, spans, np.zeros(width + 1, np.int64))
    return counts[: edges[-1]], found[: edges[-1]], edges


@compiled_kernel
def _list_keys(
    keys: np.ndarray,
    edges: np.ndarray,
    parent: np.ndarray,
    kinds: np.ndarray,
    label: np.ndarray,
    labels: int,
    trees: np.ndarray,
    leaf: np.ndarray,
    word_keys: np.ndarray,
    bag_edges: np.ndarray,
) -> None:
    count = words = 0
    for tree in range(len(trees) - 1):
        earlier_tag = -1
        for node in range(trees[tree], trees[tree + 1]):
            own = label[node]
            if kinds[node] == _WORD:
                for entry in range(bag_edges[leaf[words]], bag_edges[leaf[words] + 1]):
                    keys[count] = word_keys[entry]
                    count += 1
                words += 1
            elif own >= 0:
                keys[count] = own
                count += 1
                if parent[node] >= 0 and label[parent[node]] >= 0:
                    keys[count] = labels * (1 + own) + label[parent[node]]
                    count += 1
                if kinds[node] == _TAG:
                    if earlier_tag >= 0:
                        keys[count] = labels * (1 + labels + earlier_tag) + own
                        count += 1
                    earlier_tag = own
            edges[node + 1] = count


@compiled_kernel
def _tally(
    counts: np.ndarray,
    found: np.ndarray,
    edges: np.ndarray,
    columns: np.ndarray,
    spans: np.ndarray,
    counter: np.ndarray,
) -> None:
    """`counter` has a zero for each column, and one more for -1."""
    end = 0
    for span in range(len(spans)):
        counter[-1] = 1
        for column in columns[spans[span, 0] : spans[span, 1]]:
            found[end] = column
            end += counter[column] == 0
            counter[column] += 1
        for place in range(edges[span], end):
            counts[place] = counter[found[place]]
            counter[found[place]] = 0
        edges[span + 1] = end
