"""Scores of a classifier, and the calibration of probabilities."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from data_pipeline.documents import some


def score(gold: np.ndarray, probabilities: np.ndarray, predicted: np.ndarray | None = None) -> dict[str, Any]:
    """The usual scores. Every mean over classes is over those that occur in `gold`.

    Args:
        gold: (documents,) class numbers.
        probabilities: (documents, classes).
        predicted: (documents,) class numbers; by default the likeliest classes.

    AUC is the mean ROC AUC of each class against the rest, or None if only one class occurs.
    """
    from sklearn.metrics import f1_score, recall_score, roc_auc_score

    predicted = probabilities.argmax(axis=1) if predicted is None else predicted
    present = np.unique(gold)
    aucs = [roc_auc_score(gold == c, probabilities[:, c]) for c in present] if len(present) > 1 else []
    confidence = probabilities[np.arange(len(gold)), predicted]
    return {
        "n": len(gold),
        "macro_f1": float(f1_score(gold, predicted, labels=present, average="macro")),
        "micro_f1": float(np.mean(gold == predicted)),
        "balanced_accuracy": float(recall_score(gold, predicted, labels=present, average="macro")),
        "auc": float(np.mean(aucs)) if aucs else None,
        "calibration_error": _calibration_error(predicted == gold, confidence),
    }


def macro_f1_of_part(gold: np.ndarray, predicted: np.ndarray, part: np.ndarray) -> float | None:
    """The macro-F1 of the documents in the mask `part`, or None if they lack one of the classes in `gold`."""
    from sklearn.metrics import f1_score

    classes = np.unique(gold)
    if len(np.unique(gold[part])) < len(classes):
        return None
    return float(f1_score(gold[part], predicted[part], labels=classes, average="macro"))


def leak_scores(gold: np.ndarray, predicted: np.ndarray, leaked: np.ndarray) -> dict[str, Any]:
    """How many documents are in the mask `leaked`, and the macro-F1 of the others."""
    return {"leaked": int(leaked.sum()), "macro_f1_without_leaks": macro_f1_of_part(gold, predicted, ~leaked)}


def too_few(gold: np.ndarray, classes: Sequence[str], part: str, fewest: int) -> list[str]:
    """A warning if some class of `gold` has under `fewest` documents, or else an empty list."""
    counts = zip(classes, np.bincount(gold, minlength=len(classes)), strict=True)
    if rare := [f"{count} of the class {name}" for name, count in counts if 0 < count < fewest]:
        return [f"{part} has too few documents to support its scores: only {some(rare, 5)}"]
    return []


def _calibration_error(right: np.ndarray, confidence: np.ndarray) -> float:
    """The gap between confidence and accuracy, over ten equal bins of confidence."""
    gaps = np.bincount(np.minimum(10 * confidence, 9).astype(int), right - confidence)
    return float(np.abs(gaps).sum() / len(right))


def softmax(logits: np.ndarray) -> np.ndarray:
    """(documents, classes) probabilities in float64."""
    weights = np.exp(logits.astype(float) - logits.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def smoothed_targets(gold: np.ndarray, classes: int) -> np.ndarray:
    """(documents, classes): one-hot labels, smoothed as in Platt scaling.

    The fewer the documents, the softer the labels, so that a few easy ones cannot make a model certain.
    """
    return (len(gold) * np.eye(classes)[gold] + 1) / (len(gold) + classes)


def temperature(gold: np.ndarray, logits: np.ndarray) -> float:
    """The divisor of the logits that minimises cross-entropy on these documents. It changes no verdict."""
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    targets = smoothed_targets(gold, logits.shape[1])
    spread = float((logits - logits.mean(axis=1, keepdims=True)).std()) or 1.0

    def loss(exponent: float) -> float:
        return -float((targets * log_softmax(logits / (spread * np.exp(exponent)), axis=1)).sum())

    return spread * float(np.exp(minimize_scalar(loss, bounds=(-4, 4)).x))
