"""Scoring a model on labelled documents."""

import logging
from typing import Any

import numpy as np

from data_pipeline.documents import Documents, class_key, some
from data_pipeline.errors import InputError
from data_pipeline.splits import fingerprints, report_leaks
from herogeo.metrics import score
from herogeo.model import Model

log = logging.getLogger(__name__)


def evaluate(model: Model, documents: Documents, split: str | None = None) -> dict[str, Any]:
    """Scores on one part, or on `all`. By default the test part, or all of a file that has no split.

    Texts that the model learned from are left out, unless the user's own split or choice of part has them.
    """
    if "label" not in documents.rows:
        raise InputError(f"{documents.name} has no labels to score against. Use --label-column.")
    held_out = split in (None, "test")
    split = split or ("test" if "split" in documents.rows else "all")
    documents = _part(documents, split)
    total, seen = len(documents), np.isin(fingerprints(documents.rows["text"]), model.seen)
    if held_out and seen.any():
        fate = "scored as given" if documents.has_given_split() else "left out (--split all scores them)"
        log.warning("%d of %d texts were in the model's training or validation: %s", seen.sum(), total, fate)
        documents = documents.where(~seen | documents.has_given_split())
    gold = _class_numbers(model, documents)
    probabilities = model.probabilities(documents, show_progress=True)
    scored = (gold >= 0) & ~np.isnan(probabilities[:, 0])
    if not scored.any():
        raise InputError(f"{documents.name} has no new text with a label in the part {split!r}.")
    left_out = total - int(scored.sum())
    return {"split": split, **score(gold[scored], probabilities[scored]), "left_out": left_out}


def _part(documents: Documents, split: str) -> Documents:
    if split == "all":
        return documents
    parts = sorted(set(documents.rows.get("split", ())))
    if split not in parts:
        raise InputError(
            f"{documents.name} has no {split} part. Choose --split from: {some(['all', *parts])}."
        )
    if split != "train" and documents.has_given_split():
        report_leaks(documents.rows, [split])
    return documents.where(documents.rows["split"] == split)


def _class_numbers(model: Model, documents: Documents) -> np.ndarray:
    """-1 where there is no label."""
    numbers = {"": -1} | {class_key(name): number for number, name in enumerate(model.classes)}
    labels = documents.rows["label"]
    if unknown := sorted(label for label in set(labels) if class_key(label) not in numbers):
        known = some(model.classes)
        raise InputError(f"{documents.name} has the class {some(unknown)}, but the model knows only {known}.")
    if (labels == "").any():
        log.warning("no label, so not scored: %s", some(documents.rows["id"][labels == ""]))
    return np.array([numbers[class_key(label)] for label in labels], int)
