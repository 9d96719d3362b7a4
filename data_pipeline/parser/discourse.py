"""The discourse tree with the most expected right spans, under a distribution over binary trees."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from data_pipeline.arrays import bounds, ranges, slices_within_budget
from data_pipeline.parser.charts import best_binary_trees
from data_pipeline.parser.networks import Discourse
from data_pipeline.parser.span_odds import span_probabilities

#: A chart is cubic in its items, so a longer document is parsed in sections, which become items in turn.
_LARGEST_CHART = 256
_CELLS_AT_ONCE = 500_000


class Charts(NamedTuple):
    """The items of some charts. An item is the EDUs from `start` up to `end`; `sizes` counts each chart's."""

    start: np.ndarray
    end: np.ndarray
    sizes: np.ndarray

    def spans(self) -> tuple[np.ndarray, np.ndarray]:
        """The EDUs of every span of two or more items: by chart, then by last item, then by first."""
        first = np.repeat(bounds(self.sizes)[:-1], self.sizes)
        before = np.arange(len(first)) - first
        return self.start[ranges(first, before)], np.repeat(self.end, before)


def best_trees(discourse: Discourse, items: Charts) -> np.ndarray:
    """(3, nodes): the start, cut and end, in EDUs, of each inner node of each document's tree."""
    nodes = [np.zeros((3, 0), np.int64)]
    while (items.sizes > 1).any():
        edges = _section_edges(bounds(items.sizes), discourse.breaks[items.start])
        for run in slices_within_budget((np.diff(edges) ** 2).tolist(), _CELLS_AT_ONCE):
            own = slice(edges[run.start], edges[run.stop])
            nodes.append(
                _best_nodes(discourse, Charts(items.start[own], items.end[own], np.diff(edges)[run]))
            )
        per_document = np.diff(np.searchsorted(edges, bounds(items.sizes)))
        items = Charts(items.start[edges[:-1]], items.end[edges[1:] - 1], per_document)
    return np.concatenate(nodes, axis=1)


def _best_nodes(discourse: Discourse, charts: Charts) -> np.ndarray:
    probabilities = span_probabilities(discourse.span_scores(*charts.spans()), charts.sizes)
    first, second, last = best_binary_trees(probabilities, charts.sizes).T
    return np.stack([charts.start[first], charts.start[second], charts.end[last]])


def _section_edges(documents: np.ndarray, breaks: np.ndarray) -> np.ndarray:
    """The documents' edges, with more at the strongest gaps wherever a chart would be too large."""
    edges = [0]
    for start, end in pairwise(documents.tolist()):
        while end - start > _LARGEST_CHART:
            window = breaks[start + _LARGEST_CHART // 2 : start + _LARGEST_CHART]
            start += _LARGEST_CHART // 2 + int(window.argmax())
            edges.append(start)
        edges.append(end)
    return np.array(edges)
