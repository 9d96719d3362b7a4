"""Passages of a corpus that show what a difference between its classes looks like."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from data_pipeline.tree import NodeType, Tree
from herogeo.analysis.measures import LABELLED

_PER_MEASURE = 3
# In words: the context on each side, the most that is marked, and the size of a node that reads well.
_CONTEXT = 14
_MOST_MARKED = 45
_READABLE = {NodeType.TAG: 1, NodeType.PHRASE: 7, NodeType.EDU: 10, NodeType.RELATION: 20}
_KINDS = {"kind: phrase": NodeType.PHRASE, "kind: edu": NodeType.EDU, "kind: relation": NodeType.RELATION}


class Excerpt(NamedTuple):
    """A stretch of a document's original text, cut in three."""

    before: str
    marked: str
    after: str


def example_documents(values: pd.Series, rows: pd.DataFrame) -> list[int]:
    """The rows from which to quote for one measure, given each document's value of it.

    They are of the class with the highest mean, and lie nearest to its upper quartile: clear cases, but not
    extreme ones. They come from different groups as far as there are any.
    """
    highest = values.groupby(rows["label"]).mean().idxmax()
    own = values[(rows["label"] == highest) & (values > 0)]
    nearest = (own - own.quantile(0.75)).abs().sort_values(kind="stable").index
    if "group" in rows:
        nearest = rows["group"][nearest].duplicated().sort_values(kind="stable").index
    return nearest[:_PER_MEASURE].tolist()


def excerpt(text: str, tree: Tree, measure: str) -> Excerpt:
    """A passage in which the measured construction is marked.

    A measure of the document as a whole has no one place, so it gets the opening, with nothing marked.
    """
    spans = tree.word_spans()
    nodes = _candidates(tree, measure)
    if not len(nodes):
        opening = text[tree.offsets[0, 0] : tree.offsets[: 2 * _CONTEXT][-1, 1]]
        return Excerpt(opening, "", " …" if len(tree.words) > 2 * _CONTEXT else "")
    # A phrase that crosses the edge of an EDU is stored in pieces, and a piece is a poor example.
    cuts = np.setdiff1d(spans[tree.node_type == NodeType.EDU, 0], tree.sentence_starts)
    is_piece = (tree.node_type == NodeType.PHRASE) & np.isin(spans, cuts).any(axis=1)
    node = _most_readable(tree, spans, nodes if is_piece[nodes].all() else nodes[~is_piece[nodes]])
    first, after = spans[node]
    edges = np.append(tree.sentence_starts, len(tree.words))
    sentences = range(edges[edges <= first][-1], edges[edges >= after][0])
    if is_piece[node]:
        pieces = spans[[one for one in nodes if spans[one, 0] in sentences]]
        first, after = pieces.min(), pieces.max()
    elif tree.node_type[node] == NodeType.RELATION:
        # As in the glossary, the supporting part is marked, or the last of equal parts.
        children = np.flatnonzero(tree.parent == node)
        first, after = spans[children[0 if tree.node_label[node].startswith("SN-") else -1]]
    return _cut(text, tree, range(first, after), sentences)


def _candidates(tree: Tree, measure: str) -> np.ndarray:
    """The nodes that could show a measure. There are none if it belongs to the document as a whole."""
    family, _, name = measure.partition(": ")
    if family in LABELLED:
        return np.flatnonzero((tree.node_type == LABELLED[family]) & (tree.node_label == name))
    if family == "children":
        return np.bincount(tree.parent[:-1]).argmax(0, keepdims=True)
    if family == "syntax":  # the passage whose length is most typical of the document
        edus = np.flatnonzero(tree.node_type == NodeType.EDU)
        words = np.diff(tree.word_spans()[edus]).ravel()
        return edus[np.abs(words - words.mean()).argmin(0, keepdims=True)]
    return np.flatnonzero(tree.node_type == _KINDS.get(measure, -1))


def _most_readable(tree: Tree, spans: np.ndarray, nodes: np.ndarray) -> int:
    """Of nodes of one kind, one of a handy size from the document's middle, away from byline and footer."""
    distance = np.abs(np.diff(spans[nodes]).ravel() - _READABLE[tree.node_type[nodes[0]]])
    best = nodes[distance == distance.min()]
    return int(best[len(best) // 2])


def _cut(text: str, tree: Tree, marked: range, sentences: range) -> Excerpt:
    """The marked words, with some context from their sentences. An ellipsis stands for what is left out."""
    starts, ends = tree.offsets.T
    after = min(sentences.stop, marked.stop + _CONTEXT)
    if len(marked) > _MOST_MARKED:
        marked = marked[:_MOST_MARKED]
        after = marked.stop
    first = max(sentences.start, marked.start - _CONTEXT)
    while sentences.start < first < marked.start and starts[first] == ends[first - 1]:  # as in do|n't
        first += 1
    return Excerpt(
        "… " * bool(first > sentences.start) + text[starts[first] : starts[marked[0]]],
        text[starts[marked[0]] : ends[marked[-1]]],
        text[ends[marked[-1]] : ends[after - 1]] + " …" * bool(after < sentences.stop),
    )
