"""The words of documents, and the vocabulary of a document-term matrix."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import repeat
from typing import Self

import numpy as np
from scipy.sparse import csr_matrix

from data_pipeline.arrays import bounds
from data_pipeline.documents import Documents
from data_pipeline.tree import Tree


def canonical_texts(documents: Documents) -> list[str]:
    """Each parsed document's text, without markup or typography."""
    return [tree.respaced().text() for tree in documents.parsed_trees()]


def lower_words(tree: Tree) -> list[str]:
    """The tree's words, in lower case."""
    return list(map(str.lower, tree.words.tolist()))


class Vocabulary:
    """Gives each term a column, in the order of `terms`."""

    def __init__(self, terms: Iterable[str]) -> None:
        self.columns = {term: column for column, term in enumerate(terms)}

    @classmethod
    def of(
        cls,
        documents: Iterable[Iterable[str]],
        min_count: int = 1,
        max_terms: int | None = None,
        exclude: Collection[str] = (),
    ) -> Self:
        """The commonest terms that occur at least `min_count` times and are not excluded.

        If no term qualifies, as in a tiny corpus, all do.
        """
        counts = Counter[str]()
        for document in documents:
            counts.update(document)
        ranked = sorted(counts, key=lambda term: (-counts[term], term))
        kept = [term for term in ranked if counts[term] >= min_count and term not in exclude]
        return cls((kept or ranked)[:max_terms])

    def __len__(self) -> int:
        return len(self.columns)

    def numbers(self, terms: Sequence[str]) -> np.ndarray:
        """Each term's column, or -1 for an unknown term."""
        return np.fromiter(map(self.columns.get, terms, repeat(-1)), np.int32, len(terms))

    def known(self, terms: Sequence[str]) -> np.ndarray:
        """The columns of the known terms, in order."""
        numbers = self.numbers(terms)
        return numbers[numbers >= 0]

    def counts(self, documents: Sequence[np.ndarray], weights: np.ndarray | None = None) -> csr_matrix:
        """(documents, terms) counts, from each document's `known` columns, which may have weights."""
        columns = np.concatenate(documents)
        edges = bounds(np.array(list(map(len, documents))))
        values = np.ones(len(columns)) if weights is None else weights.astype(float)
        matrix = csr_matrix((values, columns, edges), shape=(len(documents), len(self)))
        matrix.sum_duplicates()
        return matrix

    # The terms are saved as one string, since skops would take seconds over a large dictionary.
    def __getstate__(self) -> dict[str, str]:
        return {"terms": json.dumps(list(self.columns))}

    def __setstate__(self, state: dict[str, str]) -> None:
        self.columns = Vocabulary(json.loads(state["terms"])).columns
