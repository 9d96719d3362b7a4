"""HCLF (Zhou et al. 2020), as the HERO paper has it: the best of seven classifiers on frequencies."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from herogeo.baselines.estimators import Estimator, logits_of
from herogeo.baselines.features import hclf_features
from herogeo.learning.method import Task
from herogeo.learning.metrics import score, softmax


class SparseGaussianNB(GaussianNB):
    """Gaussian naive Bayes for sparse features, which scikit-learn's own refuses."""

    def fit(self, features: Any, gold: np.ndarray) -> Self:
        return super().fit(features.astype(np.float32).toarray(), gold)

    def decision_function(self, features: Any) -> np.ndarray:
        parts = (features[start : start + 256].toarray() for start in range(0, features.shape[0], 256))
        joint = np.concatenate([self.predict_joint_log_proba(part) for part in parts])
        return joint - joint.max(axis=1, keepdims=True)


def classifiers(seed: int, documents: int) -> dict[str, BaseEstimator]:
    """The seven classifiers, unfitted, with scikit-learn's default settings."""
    return {
        "logistic regression": LogisticRegression(max_iter=1000),
        # On centred z-scores, `auto` equals the default gamma.
        "SVM": SVC(gamma="auto"),
        "k-nearest neighbours": KNeighborsClassifier(min(5, documents)),
        "decision tree": DecisionTreeClassifier(random_state=seed),
        "naive Bayes": SparseGaussianNB(),
        "random forest": RandomForestClassifier(random_state=seed),
        "AdaBoost": AdaBoostClassifier(random_state=seed),
    }


class Hclf(Estimator):
    """Fits all seven classifiers, and keeps the one with the best macro-F1 on the validation part."""

    @classmethod
    def unfitted(cls, task: Task) -> Pipeline:
        # No classifier here depends on where zero lies, so z-scores stay uncentred, and sparse.
        return make_pipeline(hclf_features(), StandardScaler(with_mean=False))

    @classmethod
    def fitted(cls, task: Task, train: list[Any], validation: list[Any]) -> tuple[Pipeline, dict[str, Any]]:
        pipeline = cls.unfitted(task)
        train_features = pipeline.fit_transform(train)
        validation_features = pipeline.transform(validation)
        candidates = classifiers(task.recipe.seed, len(task.train))
        scores = {}
        for name, classifier in candidates.items():
            logits = logits_of(classifier.fit(train_features, task.gold(task.train)), validation_features)
            scores[name] = score(task.gold(task.validation), softmax(logits))["macro_f1"]
        best = max(scores, key=scores.__getitem__)
        pipeline.steps.append(("classifier", candidates[best]))
        return pipeline, {"classifier": best, "classifiers": scores}
