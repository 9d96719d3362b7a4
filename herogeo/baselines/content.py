"""The content features of Shu and Liu (2019, chapter 2), each under logistic regression."""

from typing import Any

from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import Normalizer, StandardScaler

from herogeo.baselines.estimators import Estimator
from herogeo.baselines.features import LexicalFeatures, NewsFeatures, syntactic_features
from herogeo.baselines.topics import TensorFeatures, nmf_features
from herogeo.learning.method import Task


class Content(Estimator):
    """The features that the recipe's method names, scaled, under logistic regression."""

    @classmethod
    def unfitted(cls, task: Task) -> Pipeline:
        recipe = task.recipe
        features: dict[str, list[Any]] = {
            "lexical": [LexicalFeatures()],
            "syntactic": [syntactic_features()],
            "news": [NewsFeatures(recipe.canonical)],
            "content": [make_union(LexicalFeatures(), syntactic_features(), NewsFeatures(recipe.canonical))],
            "nmf": [nmf_features(recipe.dim, recipe.seed)],
            "tensor": [TensorFeatures(recipe.dim, seed=recipe.seed), Normalizer()],
        }
        classifier = LogisticRegression(class_weight="balanced", max_iter=1000)
        return make_pipeline(*features[recipe.method], StandardScaler(with_mean=False), classifier)
