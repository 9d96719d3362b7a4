"""From labelled spans of words to trees."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from data_pipeline.arrays import ranges
from data_pipeline.simd import compiled_kernel
from data_pipeline.tree import EDU_LABEL, NodeType, Spans


def assemble(
    tags: np.ndarray, phrases: Spans, unit_starts: np.ndarray, relations: Spans
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """The `parent`, `node_type` and `node_label` of each tree that these spans form, in order."""
    words = np.arange(len(tags))
    unit_edges = np.append(unit_starts, len(tags))
    layers = [
        Spans(words, words + 1, np.full(len(words), "", object)),
        Spans(words, words + 1, tags),
        _cut(phrases, unit_edges),
        Spans(unit_edges[:-1], unit_edges[1:], np.full(len(unit_starts), EDU_LABEL, object)),
        relations,
    ]
    start, end, label = Spans.join(layers)
    node_type = np.repeat(np.array(NodeType, np.int8), [len(layer.start) for layer in layers])
    # Post-order. The sort is stable, so nodes on the same words stay as listed: from the bottom up.
    order = np.argsort(end * len(words) - start, kind="stable")
    node_type, label = node_type[order], label[order]
    parent = np.full(len(order), -1, np.int32)
    _find_parents(parent, start[order], np.empty(len(order), np.int64))
    for first, stop in pairwise([0, *(np.flatnonzero(parent < 0) + 1).tolist()]):
        yield np.maximum(parent[first:stop] - first, -1), node_type[first:stop], label[first:stop]


def _cut(phrases: Spans, unit_edges: np.ndarray) -> Spans:
    """Give each unit its share of the phrases that cross its edge, unless a lower phrase fills that share.

    (S (NP He) (VP said | (SBAR it rained)))   becomes   (S (NP He) (VP said))  (SBAR it rained)
    """
    first = np.searchsorted(unit_edges, phrases.start, side="right") - 1
    shares = np.searchsorted(unit_edges, phrases.end) - first
    phrase, unit = np.repeat(np.arange(len(first)), shares), ranges(first, shares)
    start = np.maximum(phrases.start[phrase], unit_edges[unit])
    end = np.minimum(phrases.end[phrase], unit_edges[unit + 1])
    size = (phrases.end - phrases.start)[phrase]
    order = np.argsort(size, kind="stable")
    span = start * unit_edges[-1] + end
    _, lowest, place = np.unique(span[order], return_index=True, return_inverse=True)
    kept = order[size[order] == size[order][lowest][place]]
    return Spans(start[kept], end[kept], phrases.label[phrase[kept]])


@compiled_kernel
def _find_parents(parent: np.ndarray, starts: np.ndarray, waiting: np.ndarray) -> None:
    """In post-order, a node adopts the nodes on the `waiting` stack that start within it."""
    count = 0
    for node in range(len(starts)):
        while count and starts[waiting[count - 1]] >= starts[node]:
            count -= 1
            parent[waiting[count]] = node
        waiting[count] = node
        count += 1
