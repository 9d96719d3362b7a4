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
#: All that a file may hold, besides what skops itself trusts.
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
#: A tree's vote can be exactly zero, which has no logarithm.
_LEAST_PROBABILITY = 1e-3


class Terms(CountVectorizer):
    """A `CountVectorizer` that saves quickly, and keeps every term if none is as common as `min_df`."""

    def fit_transform(self, raw_documents: Sequence[Any], y: object = None) -> Any:
        try:
            return super().fit_transform(raw_documents)
        except ValueError:
            every = CountVectorizer(**self.get_params() | {"min_df": 1})
            self.vocabulary_ = every.fit(raw_documents).vocabulary_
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
    if not hasattr(estimator, "decision_function"):
        return np.log(estimator.predict_proba(inputs) + _LEAST_PROBABILITY)
    margins = estimator.decision_function(inputs)
    return margins if margins.ndim == 2 else np.stack([-margins, margins], axis=1) / 2


@dataclass
class Estimator(Method):
    estimator: Pipeline

    @classmethod
    @abstractmethod
    def unfitted(cls, task: Task) -> Pipeline: ...

    @staticmethod
    def inputs(documents: Documents) -> list[Any]:
        return list(documents.parsed_trees())

    @classmethod
    def fit(cls, task: Task) -> tuple[Self, dict[str, Any]]:
        fitting, gold, held_out = cls.inputs(task.train), task.gold(task.train), cls.inputs(task.validation)
        estimator, report = cls.fitted(task, fitting, held_out)
        report["logits"] = logits_of(estimator, held_out)
        if task.validation_is_spare:
            estimator = clone(estimator).fit(fitting + held_out, np.append(gold, task.gold(task.validation)))
        return cls(estimator), report

    @classmethod
    def fitted(cls, task: Task, fitting: list[Any], held_out: list[Any]) -> tuple[Pipeline, dict[str, Any]]:
        return cls.unfitted(task).fit(fitting, task.gold(task.train)), {}

    def scores(self, documents: Documents) -> np.ndarray:
        return logits_of(self.estimator, self.inputs(documents))

    def save(self, folder: Path) -> None:
        from skops.io import dump

        dump(self.estimator, folder / _FILE)

    @classmethod
    def load(cls, folder: Path, recipe: Recipe) -> Self:
        from skops.io import load

        pipeline = load(folder / _FILE, trusted=_TRUSTED)
        for voter in getattr(pipeline[-1], "estimators_", [pipeline[-1]]):
            if hasattr(voter, "tree_") and not _is_sound(voter.tree_, voter.n_features_in_):
                raise ValueError("a decision tree points outside itself")
        return cls(pipeline)


def _is_sound(tree: Any, features: int) -> bool:
    """scikit-learn follows a decision tree's numbers without checking them."""
    if not 0 < tree.node_count <= tree.capacity:
        return False
    forks = np.flatnonzero(tree.children_left != -1)
    children, tested = np.stack([tree.children_left, tree.children_right])[:, forks], tree.feature[forks]
    return bool(
        ((forks < children) & (children < tree.node_count) & (tested >= 0) & (tested < features)).all()
    )
