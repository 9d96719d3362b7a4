"""The sparse term beside the tree encoder: a linear model of TF-IDF weighted n-grams."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from data_pipeline.arrays import bounds
from data_pipeline.tree import Tree, chunks
from herogeo.engines.threads import map_in_threads
from herogeo.hero.ngrams.features import Counts, count_ngrams, occurrences, view_bounds

#: The squared norm of each view's part of a document's vector. Saved weights depend on these.
SHARES = np.array([0.4, 0.45, 0.15, 0.25, 0.15])


class Entries(NamedTuple):
    """The entries of a sparse (documents, n-grams) matrix, sorted by column."""

    document: np.ndarray
    column: np.ndarray  #: an index into `NGrams.keys`
    value: np.ndarray


@dataclass
class NGrams:
    """A vocabulary of hashed n-grams, and a linear classifier over their TF-IDF vectors."""

    keys: np.ndarray  #: (n-grams,) sorted
    rarity: np.ndarray  #: (n-grams,) inverse document frequency
    weights: np.ndarray  #: (n-grams, classes)
    bias: np.ndarray  #: (classes,)
    dense: np.ndarray  #: (features, classes): the weights of the document's contextual vector, if it has one
    #: (1,) the weight of the logarithm of an n-gram's count. At zero only its presence matters.
    repetition: np.ndarray = field(default_factory=lambda: np.zeros(1, np.float32))
    #: (1,) wider spaces before a word count as this wide. At one, only whether there is a space matters.
    widest_space: np.ndarray = field(default_factory=lambda: np.ones(1, np.int64))

    def logits(self, trees: Iterable[Tree], dense: Iterable[np.ndarray]) -> np.ndarray:
        """(trees, classes). `dense` yields each tree's (features,) contextual vector, which may be empty."""
        by_class = np.ascontiguousarray(self.weights.T, np.float64)

        def score(chunk: Sequence[Tree]) -> np.ndarray:
            document, column, value = self.vectors(count_ngrams(chunk, self.widest_space[0]))
            return np.stack([np.bincount(document, value * own[column], len(chunk)) for own in by_class], 1)

        sparse = np.concatenate(map_in_threads(score, chunks(trees))) + self.bias
        return sparse + np.array([features @ self.dense for features in islice(dense, len(sparse))])

    def scaled(self, by: float) -> "NGrams":
        """A float32 copy whose logits are multiplied by `by`."""
        weights, bias, dense = (
            np.ascontiguousarray(part * by, np.float32) for part in (self.weights, self.bias, self.dense)
        )
        return replace(self, weights=weights, bias=bias, dense=dense)

    def word_effects(self, tree: Tree, direction: np.ndarray) -> np.ndarray:
        """(words,): each word's contribution to `logits @ direction`, without the bias and dense features.

        An n-gram's contribution is split evenly among its occurrences, and between each one's two ends.
        """
        counts = count_ngrams([tree], self.widest_space[0])
        _, column, value = self.vectors(counts)
        effects = np.zeros(len(counts.keys))
        effects[counts.keys.searchsorted(self.keys[column])] = value * (self.weights[column] @ direction)
        found = occurrences([tree], self.widest_space[0])
        halves = (effects / counts.repeats / 2)[counts.keys.searchsorted(found.key)]
        return np.bincount(np.append(found.first, found.last), np.tile(halves, 2), len(tree.words))

    def vectors(self, counts: Counts) -> Entries:
        """The documents' TF-IDF vectors over the vocabulary, with each view normalised to its share."""
        columns = self.keys.searchsorted(counts.keys)
        is_known = columns < len(self.keys)
        is_known[is_known] = self.keys[columns[is_known]] == counts.keys[is_known]
        known = np.flatnonzero(is_known)
        frequencies = counts.frequencies[known]
        kept = np.flatnonzero(np.repeat(is_known, counts.frequencies))
        document = counts.document[kept]
        column = np.repeat(columns[known], frequencies)
        value = self.rarity[columns[known]].astype(np.float64).repeat(frequencies)
        if self.repetition[0]:
            value *= 1 + self.repetition * np.log(counts.repeats[kept])
        views = bounds(frequencies)[view_bounds(counts.keys[known])]
        for share, (start, end) in zip(SHARES, pairwise(views), strict=True):
            squared_norms = np.bincount(document[start:end], value[start:end] ** 2)
            # A document with nothing in this view has a norm of zero, which no entry reads.
            with np.errstate(divide="ignore"):
                value[start:end] *= np.sqrt(share / squared_norms)[document[start:end]]
        return Entries(document, column, value)
