"""The sparse term beside the tree encoder: a linear model of TF-IDF weighted n-grams."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from data_pipeline.tree import Tree, chunks
from herogeo.hero.ngrams.features import HASH_BITS, VIEWS, Occurrences, occurrences

#: The squared length of each view's part of a document's vector. Saved weights rest on these.
SHARES = np.array([0.4, 0.45, 0.15, 0.25, 0.15])


@dataclass
class NGrams:
    keys: np.ndarray  #: (n-grams,) sorted
    rarity: np.ndarray  #: (n-grams,) inverse document frequency
    weights: np.ndarray  #: (n-grams, classes)
    bias: np.ndarray  #: (classes,)
    dense: np.ndarray  #: (features, classes): for the document's contextual vector, if there is one
    #: (1,) the weight of the logarithm of an n-gram's count. At zero only its presence matters.
    repetition: np.ndarray = field(default_factory=lambda: np.zeros(1, np.float32))
    #: (1,) wider spaces before a word count as this wide. At one, only whether there is a space matters.
    widest_space: np.ndarray = field(default_factory=lambda: np.ones(1, np.int64))

    def logits(self, trees: Iterable[Tree], dense: Iterable[np.ndarray]) -> np.ndarray:
        parts = []
        for some in chunks(trees):
            text, column, value, _ = self.entries(some, occurrences(some, self.widest_space[0]))
            parts.append([np.bincount(text, value * own[column], len(some)) for own in self.weights.T])
        sparse = np.concatenate(parts, axis=1).T + self.bias
        return sparse + np.stack([features @ self.dense for features in islice(dense, len(sparse))])

    def scaled(self, by: float) -> "NGrams":
        weights, bias, dense = (
            np.ascontiguousarray(part * by, np.float32) for part in (self.weights, self.bias, self.dense)
        )
        return replace(self, weights=weights, bias=bias, dense=dense)

    def word_effects(self, tree: Tree, direction: np.ndarray) -> np.ndarray:
        """(words,): each one's part of `logits @ direction`. The two ends of an n-gram share its part."""
        found = occurrences([tree], self.widest_space[0])
        _, column, value, repeats = self.entries([tree], found)
        parts = value * (self.weights[column] @ direction) / repeats
        by_key = dict(zip(self.keys[column].tolist(), parts.tolist(), strict=True))
        each = np.array([by_key.get(key, 0) for key in found.key.tolist()])
        return np.bincount(np.append(found.first, found.last), np.tile(each / 2, 2), len(tree.words))

    def entries(self, trees: Sequence[Tree], found: Occurrences) -> tuple[np.ndarray, ...]:
        """The trees' vectors, as a sparse matrix: each entry's row, column, value and count."""
        text, key, repeats = counted(trees, found)
        column = np.searchsorted(self.keys, key)
        known = np.flatnonzero(column < len(self.keys))
        known = known[self.keys[column[known]] == key[known]]
        text, column, view, repeats = text[known], column[known], key[known] >> HASH_BITS, repeats[known]
        value, part = (1 + self.repetition * np.log(repeats)) * self.rarity[column], text * len(VIEWS) + view
        return text, column, value * np.sqrt(SHARES[view] / np.bincount(part, value**2)[part]), repeats


def counted(trees: Sequence[Tree], found: Occurrences) -> tuple[np.ndarray, ...]:
    """Each distinct pair of a tree and a key, in that order, and how often it occurs."""
    text = np.repeat(np.arange(len(trees)), [len(tree.words) for tree in trees])[found.first]
    pairs, repeats = np.unique(text << 32 | found.key, return_counts=True)
    return pairs >> 32, pairs.astype(np.int32), repeats
