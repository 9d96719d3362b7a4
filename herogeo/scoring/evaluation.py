"""Scoring a model on labelled documents."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from data_pipeline.documents import SIGNATURE, Documents, some
from data_pipeline.errors import InputError
from data_pipeline.readers.labels import Labels
from data_pipeline.splits import report_leaks, shares_groups
from data_pipeline.splits.copies import has_near_copy, is_known, was_seen, with_signatures
from herogeo.model.model import Model, load
from herogeo.model.verdicts import probabilities_of
from herogeo.recipes import Recipe, from_scratch
from herogeo.scoring.answers import Answers, ScoredDocuments, class_numbers
from herogeo.scoring.comparison import compare
from herogeo.scoring.error_analysis import by_class, by_value
from herogeo.scoring.partitions import Folds
from herogeo.scoring.sources import Source, check_column, read_labelled

log = logging.getLogger(__name__)


class Evaluation(dict[str, Any]):
    """The scores, as `herogeo evaluate --json` prints them. `predictions` has a row for each document."""

    predictions: pd.DataFrame


def evaluate(
    model: Model | str | Path,
    source: Source,
    split: str | None = None,
    against: Model | str | Path | None = None,
    *,
    by: str | None = None,
    folds: Folds = None,
    labels: Labels = None,
    auto_group: bool = True,
    fresh: bool = False,
    device: str = "cpu",
) -> Evaluation:
    """Score a model, with intervals, scores for each class and a confusion matrix. See docs/evaluation.md.

    Texts that the model learned from, and near copies of them, are left out. Where the user's own split or
    choice of part has them, they are scored and counted as `leaked`.

    Args:
        model: a model, or its folder.
        source: a corpus, any other input with labels, or a frame with the columns `text` and `label`.
        split: the part to score, or `all`. By default the test part, or all of an input that has no split.
        against: a second model, for a paired test on the same documents.
        by: a column by whose values the scores are broken down.
        folds: as for `compare`. The model's recipe is then trained anew in each fold.
        labels, auto_group, fresh: as for `compare`.
        device: the PyTorch device for folds, and for a model that is given as a folder.
    """
    given = [model] if against is None else [against, model]
    models = [one if isinstance(one, Model) else load(one, device=device) for one in given]
    if folds is None and not all(one.classes for one in models):
        raise InputError("this model is an encoder, and has no classes to score. Train it with train --init.")
    documents = read_labelled(source, labels)
    if by is not None:
        check_column(documents, by)
    if folds is None:
        scores, predictions = _as_trained(models, documents, split)
    elif split or documents.trees is None or any(one.other_parser for one in models):
        raise InputError("--folds takes a whole corpus from preprocess, and no --split or --parser.")
    else:
        scores, predictions = _in_folds(
            models, documents, folds, auto_group=auto_group, fresh=fresh, device=device
        )
    result = Evaluation(scores | by_class(predictions))
    if by is not None:
        result["by"] = by_value(predictions, by if by in predictions else f"source_{by}")
    result.predictions = predictions
    return result


def _in_folds(
    models: Sequence[Model], documents: Documents, folds: Folds, **options: Any
) -> tuple[dict[str, Any], pd.DataFrame]:
    """The scores and predictions of the last model's recipe, with its gain on any other's."""
    *other, model = models
    recipes = ({"the other model": _anew(other[0])} if other else {}) | {"the model": _anew(model)}
    found = compare(documents, recipes, folds, **options)
    if errors := [f"{row['method']} failed: {row['error']}" for row in found.records if "error" in row]:
        raise InputError(errors[0])
    own = found.predictions[found.predictions["method"] == "the model"]
    scores = found.records[-1] | {"method": model.recipe.method}
    return scores, own.drop(columns=["method", "seed"]).reset_index(drop=True)


def _anew(model: Model) -> Recipe:
    """The model's recipe, without the model that it started from, which may have learned the folds."""
    if model.recipe.readout != "wide" or model.recipe.pretrained:
        return model.recipe
    log.warning("the model started from an encoder of its own, but in the folds it is trained from scratch")
    return from_scratch(model.recipe)


def _as_trained(
    models: Sequence[Model], documents: Documents, split: str | None
) -> tuple[dict[str, Any], pd.DataFrame]:
    """The scores and predictions of the last model, with its gain on any other."""
    classes = models[-1].classes
    if models[0].classes != classes:
        raise InputError(
            f"the two models have different classes: {some(classes)}; {some(models[0].classes)}."
        )
    documents = replace(documents, rows=with_signatures(documents.rows))
    rows = documents.rows
    part = split or ("test" if "split" in rows else "all")
    in_part = _part(documents, part)
    known = [entry for model in models for entry in model.seen]
    seen = was_seen(known, rows)
    wanted = in_part & ~_left_out(documents, seen, known) if split in (None, "test") else in_part
    if split in (None, "test") and (seen & in_part).any():
        log.warning(
            "%d of %d texts, or near copies, were in the model's training or validation: %s",
            (seen & in_part).sum(),
            in_part.sum(),
            "left out (--split all scores them)" if (in_part & ~wanted).any() else "scored as given",
        )
    if (unlabelled := wanted & (rows["label"] == "").to_numpy(bool)).any():
        log.warning("no label, so not scored: %s", some(rows["id"][unlabelled]))
    places = np.flatnonzero(wanted & ~unlabelled)
    chosen = documents.take(places)
    gold = class_numbers(chosen.rows["label"], classes, documents.name)
    probabilities = [probabilities_of(model, chosen, show_progress=True) for model in models]
    answered = ~np.isnan(np.hstack(probabilities)).any(axis=1)
    if not answered.any():
        raise InputError(f"{documents.name} has no new text with a label in the part {part!r}.")
    groups_are_new = "split" not in rows or not shares_groups(rows, part)
    scored = ScoredDocuments(
        chosen.where(answered).rows, classes, gold[answered], seen[places][answered], groups_are_new
    )
    *other, own = (Answers.of_probabilities(one[answered]) for one in probabilities)
    scores = scored.scores([own], other)
    del scores["each_seed"]
    for warning in scores["warnings"]:
        log.warning("%s", warning)
    return {"split": part, **scores, "left_out": int(in_part.sum() - answered.sum())}, scored.predictions(own)


def _part(documents: Documents, split: str) -> np.ndarray:
    """(documents,) bool: the rows of the part with this name."""
    if split == "all":
        return np.ones(len(documents), bool)
    parts = sorted(set(documents.rows.get("split", ())))
    if split not in parts:
        raise InputError(
            f"{documents.name} has no {split} part. Choose --split from: {some(['all', *parts])}."
        )
    if split != "train" and documents.has_given_split():
        report_leaks(documents.rows, [split])
    return (documents.rows["split"] == split).to_numpy(bool)


def _left_out(documents: Documents, seen: np.ndarray, known: list[str]) -> np.ndarray:
    """(documents,) bool: the seen texts that are not scored as new ones.

    A given split stays as it is. A split that was made here may have had to cut a chain of templated texts.
    Those are scored as leaks too, unless the model saw the very text, since little else might be left.
    """
    rows = documents.rows
    if documents.has_given_split() or "split" not in rows:
        return seen & (not documents.has_given_split())
    signatures = rows[SIGNATURE]
    is_chained = has_near_copy(signatures, signatures[rows["split"].isin(["train", "validation"])])
    return seen & (~is_chained | is_known(known, rows))
