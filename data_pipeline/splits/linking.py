"""Which documents must stay together: the members of a group, and copies of one text."""

import numpy as np
import pandas as pd

from data_pipeline.splits.copies import near_pairs, signatures_of

#: The largest shares of a corpus that near copies may chain together: of texts alone, and of whole groups.
_LARGEST_CHAIN_OF_TEXTS, _LARGEST_CHAIN_OF_GROUPS = 1 / 10, 1 / 3
#: In a tiny corpus, this many near copies still stay together.
_SMALLEST_LIMIT = 3


def families(rows: pd.DataFrame) -> np.ndarray:
    """(rows,) int: a number from 0 for each row, the same for all rows that a split must keep on one side.

    A group is never cut, nor are equal texts. Near copies are joined too, the most similar first, until a
    chain of them would grow too large to split by. Scoring counts those that then cross a split as leaks.
    """
    text, distinct = pd.factorize(np.array(signatures_of(rows), object))
    pairs = near_pairs(distinct).sort_values("similarity", ascending=False, kind="stable")
    first_rows = np.unique(text, return_index=True)[1]
    links = first_rows[pairs[["first", "second"]].to_numpy()]
    by_text = _joined(text, links, _LARGEST_CHAIN_OF_TEXTS)
    if "group" not in rows:
        return by_text
    links = links[by_text[links[:, 0]] == by_text[links[:, 1]]]
    return _joined(_components(text, group_numbers(rows["group"])), links, _LARGEST_CHAIN_OF_GROUPS)


def group_numbers(groups: pd.Series) -> np.ndarray:
    """(rows,) int: each row's group as a number from 0. A row without a group is a group of its own."""
    numbers = pd.factorize(groups.mask(groups == ""))[0]
    return pd.factorize(np.where(numbers < 0, -1 - np.arange(len(numbers)), numbers))[0]


def _components(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of two numberings of the rows, the one that joins all rows which share a number in either."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = len(first)
    graph = coo_array((np.ones(count), (first, count + second)), shape=(2 * count, 2 * count))
    return pd.factorize(connected_components(graph, directed=False)[1][first])[0]


def _joined(numbers: np.ndarray, links: np.ndarray, largest_share: float) -> np.ndarray:
    """The rows' numbers after joining the sets of each linked pair of rows, unless they would be too large.

    This is Kruskal's algorithm with a limit on size. `links` is (links, 2), with the strongest first.
    """
    limit = max(largest_share * len(numbers), _SMALLEST_LIMIT)
    sizes = np.bincount(numbers).tolist()
    parents = list(range(len(sizes)))

    def root(node: int) -> int:
        while parents[node] != node:
            parents[node] = parents[parents[node]]
            node = parents[node]
        return node

    for first, second in zip(*numbers[links].T.tolist(), strict=True):
        first, second = root(first), root(second)
        if first != second and sizes[first] + sizes[second] <= limit:
            parents[second] = first
            sizes[first] += sizes[second]
    return pd.factorize(np.array([root(node) for node in range(len(sizes))], int)[numbers])[0]
