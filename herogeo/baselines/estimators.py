"""A scikit-learn estimator as a method, saved with skops."""

import json
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import Pipeline

from data_pipeline.documents import Documents
from herogeo.learning.method import Method, Task
from herogeo.recipes import Recipe

_FILE = "estimator.skops"
#: The only types that a saved file may hold, besides those that skops itself trusts.
_TRUSTED = [
    "herogeo.baselines.dependencies.DependencyWeights",
    "herogeo.baselines.estimators.Terms",
    "herogeo.baselines.features.Frequencies",
    "herogeo.baselines.features.LexicalFeatures",
    "herogeo.baselines.features.NewsFeatures",
    "herogeo.baselines.hclf.SparseGaussianNB",
    "herogeo.baselines.topics.TensorFeatures",
    "herogeo.baselines.vocabulary.Vocabulary",
    "scipy.sparse._csr.csr_matrix",
    "sklearn.tree._tree.Tree",
]
#: This is added to each probability, since a decision tree's can be zero, which has no logarithm.
_MIN_PROBABILITY = 1e-3


class Terms(CountVectorizer):
    """A `CountVectorizer` that saves quickly, and keeps every term if none is as common as `min_df`."""

    def fit_transform(self, raw_documents: Sequence[Any], y: object = None) -> Any:
        try:
            return super().fit_transform(raw_documents)
        except ValueError:
            unpruned = CountVectorizer(**self.get_params() | {"min_df": 1})
            self.vocabulary_ = unpruned.fit(raw_documents).vocabulary_
            return self.transform(raw_documents)

    def __getstate__(self) -> dict[str, Any]:
        # skops would take seconds over a large dictionary, entry by entry.
        state = dict(super().__getstate__())
        if "vocabulary_" in state:
            state["vocabulary_"] = json.dumps(sorted(self.vocabulary_, key=self.vocabulary_.__getitem__))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "vocabulary_" in state:
            terms = json.loads(state["vocabulary_"])
            state = state | {"vocabulary_": {term: column for column, term in enumerate(terms)}}
        super().__setstate__(state)


def logits_of(estimator: BaseEstimator, inputs: Any) -> np.ndarray:
    """(documents, classes) scores of a fitted classifier: its margins, or else its log-probabilities."""
    if not hasattr(estimator, "decision_function"):
        return np.log(estimator.predict_proba(inputs) + _MIN_PROBABILITY)
    margins = estimator.decision_function(inputs)
    return margins if margins.ndim == 2 else np.stack([-margins, margins], axis=1) / 2


@dataclass
class Estimator(Method):
    """A fitted scikit-learn pipeline. A subclass says which one, in `unfitted`."""

    estimator: Pipeline
    recipe: Recipe

    @classmethod
    @abstractmethod
    def unfitted(cls, task: Task) -> Pipeline:
        """The pipeline to fit, from `inputs` to class numbers."""

    @staticmethod
    def inputs(documents: Documents, recipe: Recipe) -> list[Any]:
        """What the pipeline takes for each document: by default, its tree."""
        return list(documents.parsed_trees())

    @classmethod
    def fit(cls, task: Task) -> tuple[Self, dict[str, Any]]:
        train, validation = (cls.inputs(part, task.recipe) for part in (task.train, task.validation))
        estimator, report = cls.fitted(task, train, validation)
        report["logits"] = logits_of(estimator, validation)
        if task.validation_is_spare:
            gold = np.append(task.gold(task.train), task.gold(task.validation))
            estimator = clone(estimator).fit(train + validation, gold)
        return cls(estimator, task.recipe), report

    @classmethod
    def fitted(cls, task: Task, train: list[Any], validation: list[Any]) -> tuple[Pipeline, dict[str, Any]]:
        """The pipeline fitted on the training inputs, and anything that is worth recording of that."""
        return cls.unfitted(task).fit(train, task.gold(task.train)), {}

    def scores(self, documents: Documents) -> np.ndarray:
        return logits_of(self.estimator, self.inputs(documents, self.recipe))

    def save(self, folder: Path) -> None:
        from skops.io import dump

        dump(self.estimator, folder / _FILE)

    @classmethod
    def load(cls, folder: Path, recipe: Recipe) -> Self:
        from skops.io import load

        pipeline = load(folder / _FILE, trusted=_TRUSTED)
        for classifier in getattr(pipeline[-1], "estimators_", [pipeline[-1]]):
            if hasattr(classifier, "tree_") and not _is_sound(classifier.tree_, classifier.n_features_in_):
                raise ValueError("a decision tree points outside itself")
        return cls(pipeline, recipe)


def _is_sound(tree: Any, features: int) -> bool:
    """Whether a decision tree's indices are in range. scikit-learn follows them without checking."""
    if not 0 < tree.node_count <= tree.capacity:
        return False
    forks = np.flatnonzero(tree.children_left != -1)
    children = np.stack([tree.children_left, tree.children_right])[:, forks]
    tested = tree.feature[forks]
    return bool(
        ((forks < children) & (children < tree.node_count) & (tested >= 0) & (tested < features)).all()
    )
