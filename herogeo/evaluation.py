"""Scoring a model on labelled documents."""

import logging
from typing import Any

import numpy as np
import pandas as pd

from data_pipeline.documents import Documents, some
from data_pipeline.errors import InputError
from data_pipeline.splits import report_leaks
from herogeo.metrics import score
from herogeo.model import Model

log = logging.getLogger(__name__)


def evaluate(model: Model, documents: Documents, split: str | None = None) -> dict[str, Any]:
    """Scores on one part, or on `all`. By default the test part, or all of a file that has no split."""
    rows = documents.rows
    if "label" not in rows:
        raise InputError(
            f"{documents.name} has no labels to score against. Name their column with --label-column."
        )
    split = split or ("test" if "split" in rows else "all")
    if split != "all":
        parts = rows["split"] if "split" in rows else pd.Series("", rows.index)
        if not (parts == split).any():
            choices = some(["all", *sorted(set(parts) - {""})])
            raise InputError(f"{documents.name} has no {split} part. Choose --split from: {choices}.")
        report_leaks(rows, [split])
        documents = documents.where(parts == split)
    # `FAKE` in a new file is the model's `fake`.
    numbers = {name.casefold(): number for number, name in enumerate(model.classes)}
    labels = documents.rows["label"]
    if unknown := sorted(label for label in set(labels) if label and label.casefold() not in numbers):
        raise InputError(
            f"{documents.name} has the class {some(unknown)}, but the model knows only {some(model.classes)}."
        )
    if (labels == "").any():
        log.warning("no label, so not scored: %s", some(documents.rows["id"][labels == ""]))
    gold = np.array([numbers.get(label.casefold(), -1) for label in labels])
    parsed = model.parsed(documents, show_progress=True)
    probabilities = np.concatenate([model.classify(model.embed_trees(part.trees or [])) for part in parsed])
    scored = (gold >= 0) & ~np.isnan(probabilities[:, 0])
    if not scored.any():
        raise InputError(f"{documents.name} has no row with both a text and a label in the part {split!r}.")
    return {"split": split, **score(gold[scored], probabilities[scored]), "left_out": int((~scored).sum())}
