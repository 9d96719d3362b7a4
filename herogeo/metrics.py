"""The one scoring function."""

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
    }
