"""Documents as mixtures of topics: NMF of the news-word matrix, and CP-APR of the news-word-word tensor."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import NMF
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfTransformer
from sklearn.pipeline import Pipeline, make_pipeline

from data_pipeline.tree import Tree
from herogeo.baselines.cp_apr import SparseTensor, cp_apr, update_factor
from herogeo.baselines.features import Frequencies, is_word
from herogeo.baselines.vocabulary import Vocabulary, lower_words

#: The number of updates that find a document's topics.
_TRANSFORM_STEPS = 20


def word_weights() -> Pipeline:
    """A transformer from a list of trees to the TF-IDF of their content words."""
    return make_pipeline(Frequencies("content words"), TfidfTransformer())


def nmf_features(rank: int = 50, seed: int = 0) -> Pipeline:
    """A transformer from a list of trees to (documents, rank) topic weights, by NMF of that TF-IDF."""
    # A test of convergence would look at all documents at once, so the number of steps is fixed.
    return make_pipeline(word_weights(), NMF(rank, init="random", tol=0, max_iter=100, random_state=seed))


class TensorFeatures(TransformerMixin, BaseEstimator):
    """A transformer from a list of trees to (documents, rank) topic weights, by CP-APR of a tensor.

    `X[n, i, j]` counts words `i` and `j` at most `window` content words apart in document `n`, among the
    `most` commonest words. Fitting takes `rounds` rounds. A document's features are its row of the first
    factor, fitted with the two word factors fixed.
    """

    def __init__(self, rank: int = 50, window: int = 2, most: int = 5000, rounds: int = 20, seed: int = 0):
        self.rank = rank
        self.window = window
        self.most = most
        self.rounds = rounds
        self.seed = seed

    def fit(self, trees: Sequence[Tree], y: object = None) -> Self:
        documents = [set(lower_words(tree)) for tree in trees]
        ignored = ENGLISH_STOP_WORDS | {word for word in set().union(*documents) if not is_word(word)}
        self.vocabulary_ = Vocabulary.of(documents, 2, self.most, exclude=ignored)
        random = np.random.default_rng(self.seed)
        words = len(self.vocabulary_)
        start = [random.random((size, self.rank)) for size in (len(trees), words, words)]
        _, (_, *self.word_factors_) = cp_apr(self.tensor(trees), start, self.rounds, steps=2)
        return self

    def transform(self, trees: Sequence[Tree]) -> np.ndarray:
        factors = [np.ones((len(trees), self.rank)), *self.word_factors_]
        return update_factor(self.tensor(trees), factors, 0, _TRANSFORM_STEPS)

    def tensor(self, trees: Sequence[Tree]) -> SparseTensor:
        """The (documents, words, words) tensor `X` of these trees."""
        size = len(self.vocabulary_)
        indices, counts = [], []
        for number, tree in enumerate(trees):
            words = self.vocabulary_.known(lower_words(tree)).astype(np.int64)
            near = [(words[:-gap], words[gap:]) for gap in range(1, self.window + 1)]
            keys = [first * size + second for pair in near for first, second in (pair, pair[::-1])]
            pairs, count = np.unique(np.concatenate(keys), return_counts=True)
            indices.append(np.stack([np.full(len(pairs), number), *np.divmod(pairs, size)]))
            counts.append(count)
        return SparseTensor(np.concatenate(indices, axis=1), np.concatenate(counts).astype(float))
