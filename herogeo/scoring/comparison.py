"""Several methods on the same documents: on a corpus's own split, or in folds that keep groups apart."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from data_pipeline.documents import Documents
from data_pipeline.errors import InputError
from data_pipeline.splits import make_folds, report_leaks, shares_groups
from herogeo.learning.metrics import score
from herogeo.model.training import train
from herogeo.recipes import Recipe
from herogeo.scoring.intervals import Bootstrap

log = logging.getLogger(__name__)


def compare(
    documents: Documents,
    recipes: Mapping[str, Recipe],
    folds: int | None = None,
    seeds: int = 1,
    device: str = "cpu",
) -> list[dict[str, Any]]:
    """A row of scores for each recipe, as the mean over its seeds. Gains are on the first recipe."""
    if not any(documents.rows.get("label", ())):
        raise InputError(f"{documents.name} has no labels. Name their column: preprocess --label-column.")
    documents = documents.labelled()
    documents = documents.where(documents.rows["split"] != "unused")
    rows = documents.rows
    if folds:
        fold = make_folds(rows, folds)
        if fold.max() + 1 < folds:
            raise InputError(f"{documents.name} has too few groups or distinct texts for {folds} folds.")
    else:
        fold = np.where(rows["split"] == "test", 0, -1)
        if fold.max() < 0:
            raise InputError(f"{documents.name} has no test part. Use --folds 5.")
        if documents.has_given_split():
            report_leaks(rows, ["test"])
    runs, seconds = {}, {}
    for name, recipe in recipes.items():
        log.info("training %s", name)
        started, each = time.perf_counter(), (replace(recipe, seed=recipe.seed + n) for n in range(seeds))
        runs[name] = [held_out(documents, one, fold, device) for one in each]
        seconds[name] = (time.perf_counter() - started) / seeds
    table = summarise(documents, fold, runs)
    return [row | {"seconds": seconds[row["method"]]} for row in table]


def held_out(documents: Documents, recipe: Recipe, fold: np.ndarray, device: str = "cpu") -> np.ndarray:
    """Probabilities for the documents that have a fold, each from a model trained on the rest.

    If some have none (-1), the corpus's own training and validation parts are used.
    """
    rest = documents if fold.min() < 0 else replace(documents, rows=documents.rows.assign(split="train"))
    classes = sorted(set(documents.rows["label"]))
    probabilities = np.zeros((len(documents), len(classes)))
    for number in range(fold.max() + 1):
        model = train(rest.where(fold != number), recipe, device=device, show_progress=True)
        cells = np.ix_(fold == number, [classes.index(name) for name in model.classes])
        probabilities[cells] = model.probabilities(documents.where(fold == number))
    return probabilities[fold >= 0]


def summarise(
    documents: Documents, fold: np.ndarray, runs: Mapping[str, Sequence[np.ndarray]]
) -> list[dict[str, Any]]:
    """The scores of what `held_out` gave."""
    rows = documents.rows
    gold = np.unique(rows["label"].to_numpy(object), return_inverse=True)[1][fold >= 0]
    bootstrap = Bootstrap(gold, rows[fold >= 0], fold.min() >= 0 or not shares_groups(rows, "test"))
    reference, table = next(iter(runs.values())), []
    for name, own in runs.items():
        each = [score(gold, probabilities) for probabilities in own]
        means = {key: fmean(one[key] for one in each) for key in each[0] if each[0][key] is not None}
        row = {
            "method": name,
            **each[0] | means,
            "n": len(gold),
            "each_seed": [one["macro_f1"] for one in each],
        }
        table.append(row | bootstrap.summary(own, () if own is reference else reference))
    return table
