"""The three kinds of method that `compare` takes, behind one interface."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from data_pipeline.documents import Documents, some
from data_pipeline.errors import InputError
from data_pipeline.storage.files import location
from data_pipeline.storage.table_files import read_answers
from herogeo.learning.metrics import softmax
from herogeo.model.parts import training_parts
from herogeo.model.training import fit
from herogeo.model.verdicts import probabilities_of
from herogeo.nn.hub import HubModel
from herogeo.recipes import Recipe
from herogeo.scoring.answers import Answers, class_numbers
from herogeo.scoring.specifications import parse_method


class Contender(ABC):
    """One run of a method: it learns from some documents and answers for others."""

    seed: Any

    @abstractmethod
    def answer(self, training: Documents, tests: Sequence[Documents], classes: list[str]) -> list[Answers]:
        """Answers for each of `tests`, whose class numbers are places in `classes`."""


def contenders(method: Any, seeds: int, device: str) -> list[Contender]:
    """The runs of a method, one for each seed. A method that has no seed runs once."""
    method = parse_method(method) if isinstance(method, str) else method
    if isinstance(method, Recipe):
        revision = HubModel.locate(method.leaves).revision if method.leaves else ""
        own_seeds = range(method.seed, method.seed + seeds)
        return [Trained(replace(method, seed=seed), seed, device, revision) for seed in own_seeds]
    if isinstance(method, Path | pd.DataFrame | pd.Series | Mapping):
        return [*_finished_runs(method)]
    if hasattr(method, "fit") and hasattr(method, "predict"):
        return _seeded_estimators(method, seeds)
    raise InputError(
        f"it is a {type(method).__name__}. A method is a recipe, a scikit-learn classifier of raw texts, "
        f"or predictions with their ids."
    )


@dataclass(frozen=True)
class Trained(Contender):
    """HERO or a baseline, trained as `train` does."""

    recipe: Recipe
    seed: int
    device: str
    revision: str  #: of the recipe's hub encoder, so that a kept run is not served after an upstream change

    def answer(self, training: Documents, tests: Sequence[Documents], classes: list[str]) -> list[Answers]:
        parts = training_parts(training, self.recipe.seed)
        model = fit(parts, self.recipe, device=self.device, show_progress=True)
        found = (_widened(probabilities_of(model, test), model.classes, classes) for test in tests)
        return list(map(Answers.of_probabilities, found))


@dataclass(frozen=True)
class Fitted(Contender):
    """A scikit-learn classifier, fitted on the raw texts and the class names of the training part."""

    estimator: Any
    seed: int

    def answer(self, training: Documents, tests: Sequence[Documents], classes: list[str]) -> list[Answers]:
        rows = training.rows[training.rows["split"] == "train"]
        estimator = clone(self.estimator, safe=False)
        takes_groups = "group" in rows and has_fit_parameter(estimator, "groups")
        groups = {"groups": rows["group"].to_numpy(object)} if takes_groups else {}
        estimator.fit(rows["text"].tolist(), rows["label"].to_numpy(str), **groups)
        return [_estimated(estimator, test.rows["text"].tolist(), classes) for test in tests]


@dataclass(frozen=True)
class Finished(Contender):
    """Predictions that were made elsewhere. `table` has the ids as its index."""

    table: pd.DataFrame
    seed: Any

    def answer(self, training: Documents, tests: Sequence[Documents], classes: list[str]) -> list[Answers]:
        if len(tests) > 1:
            raise InputError("finished predictions do not say what they were trained on. Give one corpus.")
        ids = tests[0].rows["id"]
        every_id = pd.concat([training.rows["id"], ids])
        if len(repeated := ids[ids.isin(every_id[every_id.duplicated()])].unique()):
            raise InputError(f"ids cannot be matched, since the corpus repeats {some(repeated, 5)}.")
        if len(missing := ids[~ids.isin(self.table.index)]):
            raise InputError(f"there is no prediction for the ids {some(missing, 5)}.")
        if "fold" in self.table and self.table.loc[ids, "fold"].nunique() > 1:
            raise InputError("the predictions were made in other folds. Use those of --export-folds.")
        return [_read_off(self.table.loc[ids], classes)]


def _seeded_estimators(estimator: Any, seeds: int) -> list[Contender]:
    """Each run adds its number to every `random_state` in the estimator. None counts as 0."""
    parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
    states = {
        name: value or 0
        for name, value in parameters.items()
        if name.rpartition("__")[2] == "random_state" and not isinstance(value, np.random.RandomState)
    }
    if not states:
        return [Fitted(clone(estimator, safe=False), 0)]
    shifted = ({name: value + seed for name, value in states.items()} for seed in range(seeds))
    return [Fitted(clone(estimator).set_params(**own), seed) for seed, own in enumerate(shifted)]


def _estimated(estimator: Any, inputs: Any, classes: list[str]) -> Answers:
    """The verdicts are `predict`'s, which need not be the likeliest classes. A pipeline transforms once."""
    count = len(inputs)
    if type(estimator) is Pipeline and len(estimator) > 1:
        inputs, estimator = estimator[:-1].transform(inputs), estimator[-1]
    predicted = class_numbers(np.ravel(estimator.predict(inputs)), classes, "its answer")
    if len(predicted) != count:
        raise InputError(f"it gave {len(predicted)} answers for {count} texts.")
    if hasattr(estimator, "classes_") and hasattr(estimator, "predict_proba"):
        return Answers(
            predicted, _widened(estimator.predict_proba(inputs), estimator.classes_, classes), True
        )
    if hasattr(estimator, "classes_") and hasattr(estimator, "decision_function"):
        margins = estimator.decision_function(inputs)
        margins = margins if margins.ndim == 2 else np.stack([-margins, margins], axis=1) / 2
        return Answers(predicted, _widened(softmax(margins), estimator.classes_, classes), False)
    return Answers.of_classes(predicted, len(classes))


def _widened(scores: np.ndarray, own_classes: Sequence[str], classes: list[str]) -> np.ndarray:
    """Scores with a column for each of `classes`. A class that was not trained on gets zero."""
    wide = np.zeros((len(scores), len(classes)))
    wide[:, class_numbers(own_classes, classes, "the method")] = scores
    return wide


def _finished_runs(predictions: Any) -> list[Finished]:
    """A table that has a `seed` column holds a run for each seed."""
    if isinstance(predictions, Path):
        table = read_answers(location(predictions)).to_pandas()
    elif isinstance(predictions, pd.DataFrame):
        table = predictions
    else:
        table = pd.Series(predictions).to_frame("prediction")
    table = table.set_index("id") if "id" in table else table
    table = table.rename(index=str, columns=str).rename(columns={"predicted": "prediction"})
    runs = [Finished(own, seed) for seed, own in (table.groupby("seed") if "seed" in table else [(0, table)])]
    for run in runs:
        if len(repeated := run.table.index[run.table.index.duplicated()].unique()):
            raise InputError(f"there is more than one prediction for the ids {some(repeated, 5)}.")
    if table.empty:
        raise InputError("there are no predictions.")
    return runs


def _read_off(table: pd.DataFrame, classes: list[str]) -> Answers:
    """The answers in a column `prediction`, in a column `p_CLASS` for each class, or in both."""
    table = table.rename(columns={name: f"p_{name}" for name in classes if f"p_{name}" not in table})
    # Beside other columns, `label` may hold the gold labels, and must not be scored as the answers.
    if set(table) - {"fold", "seed", "status"} == {"label"}:
        table = table.rename(columns={"label": "prediction"})
    columns = [f"p_{name}" for name in classes]
    has_scores = set(columns) <= set(table) and bool(table[columns].notna().any(axis=None))
    if not (used := ["prediction"] * ("prediction" in table) + columns * has_scores):
        raise InputError(f"predictions need the column prediction, or the columns {some(columns)}.")
    if len(blank := table.index[(table[used].isna() | (table[used] == "")).any(axis=1)]):
        raise InputError(f"the prediction is empty for the ids {some(blank, 5)}.")
    predicted = class_numbers(table["prediction"], classes, "a prediction") if "prediction" in used else None
    if not has_scores:
        assert predicted is not None
        return Answers.of_classes(predicted, len(classes))
    scores = table[columns].to_numpy(float)
    are_probabilities = bool((scores >= 0).all() and np.allclose(scores.sum(axis=1), 1, atol=0.02))
    return Answers(scores.argmax(axis=1) if predicted is None else predicted, scores, are_probabilities)
