"""Nagy and Kapusta (2021): TF-IDF weighted by how deep a word stands in its dependency tree."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import LinearSVC

from data_pipeline.arrays import strings
from data_pipeline.errors import InputError
from data_pipeline.tree import Tree
from herogeo.baselines.estimators import Estimator
from herogeo.baselines.features import is_word
from herogeo.baselines.vocabulary import Vocabulary, lower_words
from herogeo.learning.method import Task
from herogeo.recipes import check_choice

WEIGHTINGS = ("tfidf", "dgw", "multiple-dgw")


def word_depths(tree: Tree) -> np.ndarray:
    """(words,) depths in the dependency tree: 0 at a sentence's root, 1 at its dependents, and so on."""
    if not len(tree.heads):
        raise InputError("Dgw needs dependency trees, and these trees have none. Preprocess the raw text.")
    ancestor = tree.heads
    depths = (ancestor >= 0).astype(np.int64)
    for _ in range(len(ancestor).bit_length()):  # Pointer jumping: each round looks twice as far up.
        depths = depths + depths[ancestor] * (ancestor >= 0)
        ancestor = np.where(ancestor >= 0, ancestor[ancestor], -1)
    return depths


class DependencyWeights(TransformerMixin, BaseEstimator):
    """A transformer from a list of trees to sparse (documents, words) weights of lower-cased words.

    `weighting` is `tfidf`, `dgw`, or their product `multiple-dgw`.
    `Dgw = 1 − mean depth / (greatest depth in training + 1)`. This equation is reconstructed from the
    paper's prose, and is consistent with its example but not confirmed by it.
    """

    def __init__(self, weighting: str = "multiple-dgw") -> None:
        self.weighting = weighting

    def fit(self, trees: Sequence[Tree], y: object = None) -> Self:
        check_choice("weighting", self.weighting, WEIGHTINGS)
        texts = [lower_words(tree) for tree in trees]
        punctuation = {word for word in set().union(*texts) if not is_word(word)}
        self.vocabulary_ = Vocabulary.of(texts, exclude=punctuation)
        self.tfidf_ = TfidfTransformer().fit(
            self.vocabulary_.counts(list(map(self.vocabulary_.known, texts)))
        )
        if self.weighting != "tfidf":
            self.max_depth_ = max(int(word_depths(tree).max()) for tree in trees)
        return self

    def transform(self, trees: Sequence[Tree]) -> csr_matrix:
        numbers = [self.vocabulary_.numbers(lower_words(tree)) for tree in trees]
        known = [columns[columns >= 0] for columns in numbers]
        counts = self.vocabulary_.counts(known)
        if self.weighting == "tfidf":
            return self.tfidf_.transform(counts)
        depths = np.concatenate([word_depths(tree) for tree in trees])[np.concatenate(numbers) >= 0]
        dgw = self.vocabulary_.counts(known, 1 - depths.clip(0, self.max_depth_) / (self.max_depth_ + 1))
        dgw.data /= counts.data
        return dgw if self.weighting == "dgw" else dgw.multiply(self.tfidf_.transform(counts))

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        return strings(self.vocabulary_.columns)


def pipeline(method: str, seed: int) -> Pipeline:
    """The unfitted pipeline of a method such as `multiple-dgw-forest`."""
    weighting, _, classifier = method.rpartition("-")
    kind = {"forest": RandomForestClassifier, "svc": LinearSVC}[classifier]
    return make_pipeline(DependencyWeights(weighting), kind(random_state=seed))


class Weighted(Estimator):
    """One of the three weightings, under a random forest or a linear SVC."""

    @classmethod
    def unfitted(cls, task: Task) -> Pipeline:
        return pipeline(task.recipe.method, task.recipe.seed)
