"""Scoring a model on labelled documents."""

import logging
from typing import Any

import numpy as np

from data_pipeline.documents import Documents, class_key, some
from data_pipeline.errors import InputError
from data_pipeline.splits import fingerprints, report_leaks, shares_groups
from herogeo.learning.metrics import score
from herogeo.model.model import Model
from herogeo.scoring.intervals import Bootstrap

log = logging.getLogger(__name__)


def evaluate(
    model: Model, documents: Documents, split: str | None = None, against: Model | None = None
) -> dict[str, Any]:
    """Scores on one part, or on `all`. By default the test part, or all of a file that has no split.

    Texts that a model learned from are left out, unless the user's own split or choice of part has them.
    `against` is a second model, for a paired test on the same documents.
    """
    if "label" not in documents.rows:
        raise InputError(f"{documents.name} has no labels to score against. Use --label-column.")
    if against and against.classes != model.classes:
        raise InputError(f"the models have other classes: {some(model.classes)}; {some(against.classes)}.")
    models, held_out = [model, against] if against else [model], split in (None, "test")
    split = split or ("test" if "split" in documents.rows else "all")
    by_group = "split" not in documents.rows or not shares_groups(documents.rows, split)
    documents = _part(documents, split)
    known = {text for one in models for text in one.seen}
    total, seen = len(documents), np.array([text in known for text in fingerprints(documents.rows["text"])])
    if held_out and seen.any():
        fate = "scored as given" if documents.has_given_split() else "left out (--split all scores them)"
        log.warning("%d of %d texts were in the model's training or validation: %s", seen.sum(), total, fate)
        documents = documents.where(~seen | documents.has_given_split())
    gold = _class_numbers(model, documents)
    ours, *others = (one.probabilities(documents, show_progress=True) for one in models)
    scored = (gold >= 0) & ~np.isnan(ours[:, 0])
    if not scored.any():
        raise InputError(f"{documents.name} has no new text with a label in the part {split!r}.")
    bootstrap = Bootstrap(gold[scored], documents.rows[scored], by_group)
    result = {"split": split, **score(gold[scored], ours[scored]), "left_out": total - int(scored.sum())}
    return result | bootstrap.summary([ours[scored]], [other[scored] for other in others])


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
