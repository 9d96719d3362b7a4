"""Terms as the columns of a matrix."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import repeat
from typing import Self

import numpy as np
from scipy.sparse import csr_matrix

from data_pipeline.arrays import bounds
from data_pipeline.tree import Tree


def lower_words(tree: Tree) -> list[str]:
    return list(map(str.lower, tree.words.tolist()))


class Vocabulary:
    def __init__(self, terms: Iterable[str]) -> None:
        self.columns = {term: column for column, term in enumerate(terms)}

    @classmethod
    def of(
        cls,
        documents: Iterable[Iterable[str]],
        least: int = 1,
        most: int | None = None,
        but: Collection[str] = (),
    ) -> Self:
        """The `most` commonest terms of those that are counted `least` times; or of all, if none is."""
        counts = Counter[str]()
        for document in documents:
            counts.update(document)
        ranked = sorted(counts, key=lambda term: (-counts[term], term))
        kept = [term for term in ranked if counts[term] >= least and term not in but]
        return cls((kept or ranked)[:most])

    def __len__(self) -> int:
        return len(self.columns)

    def numbers(self, terms: Sequence[str]) -> np.ndarray:
        """Each term's column, or -1."""
        return np.fromiter(map(self.columns.get, terms, repeat(-1)), np.int32, len(terms))

    def known(self, terms: Sequence[str]) -> np.ndarray:
        numbers = self.numbers(terms)
        return numbers[numbers >= 0]

    def counts(self, documents: Sequence[np.ndarray], weights: np.ndarray | None = None) -> csr_matrix:
        """(documents, terms), from each document's known columns. Each counts once, or by its weight."""
        columns, edges = np.concatenate(documents), bounds(np.array([len(own) for own in documents]))
        values = np.ones(len(columns)) if weights is None else weights.astype(float)
        matrix = csr_matrix((values, columns, edges), shape=(len(documents), len(self)))
        matrix.sum_duplicates()
        return matrix

    # As one string: skops would take seconds over a large dictionary, entry by entry.
    def __getstate__(self) -> dict[str, str]:
        return {"terms": json.dumps(list(self.columns))}

    def __setstate__(self, state: dict[str, str]) -> None:
        self.columns = Vocabulary(json.loads(state["terms"])).columns
