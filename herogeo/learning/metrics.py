"""The one scoring function, and the calibration of probabilities."""

from typing import Any

import numpy as np


def score(gold: np.ndarray, probabilities: np.ndarray) -> dict[str, Any]:
    """`gold` holds class numbers. AUC is the mean one-against-the-rest ROC AUC of the classes present."""
    from sklearn.metrics import f1_score, recall_score, roc_auc_score

    predicted, present = probabilities.argmax(axis=1), np.unique(gold)
    aucs = [roc_auc_score(gold == c, probabilities[:, c]) for c in present] if len(present) > 1 else []
    return {
        "n": len(gold),
        "macro_f1": float(f1_score(gold, predicted, average="macro")),
        "micro_f1": float(f1_score(gold, predicted, average="micro")),
        "balanced_accuracy": float(recall_score(gold, predicted, labels=present, average="macro")),
        "auc": float(np.mean(aucs)) if aucs else None,
        "calibration_error": _calibration_error(predicted == gold, probabilities.max(axis=1)),
    }


def _calibration_error(right: np.ndarray, confidence: np.ndarray) -> float:
    """The gap between confidence and accuracy, over ten equal bins of confidence."""
    gaps = np.bincount(np.minimum(10 * confidence, 9).astype(int), right - confidence)
    return float(np.abs(gaps).sum() / len(right))


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits.astype(float) - logits.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def temperature(gold: np.ndarray, logits: np.ndarray) -> float:
    """What to divide logits by, for the likeliest probabilities on these documents. No verdict changes.

    As in Platt scaling, the labels are held a little in doubt, so that a few easy documents cannot make
    a model certain.
    """
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    count, classes = logits.shape
    targets = (count * np.eye(classes)[gold] + 1) / (count + classes)
    spread = float((logits - logits.mean(axis=1, keepdims=True)).std()) or 1.0

    def loss(exponent: float) -> float:
        return -float((targets * log_softmax(logits / (spread * np.exp(exponent)), axis=1)).sum())

    return spread * float(np.exp(minimize_scalar(loss, bounds=(-4, 4)).x))
