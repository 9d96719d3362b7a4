"""A method's answers for some documents, and the scores and tables that follow from them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from data_pipeline.documents import SIGNATURE, class_key, some
from data_pipeline.errors import InputError
from herogeo.learning.metrics import leak_scores, score, too_few
from herogeo.scoring.intervals import Bootstrap

#: With fewer scored documents than this in a class, the scores get a warning.
_FEWEST_OF_A_CLASS = 10
#: The columns that `compare` puts before a run's predictions.
_RUN_COLUMNS = ("method", "train", "test", "seed")


class Answers(NamedTuple):
    """What one run of a method says of each document."""

    predicted: np.ndarray  #: (documents,) class numbers
    #: (documents, classes) probabilities, or other scores that rank the documents. NaN if there are none.
    scores: np.ndarray
    are_probabilities: bool

    @classmethod
    def of_probabilities(cls, probabilities: np.ndarray) -> Self:
        """Answers that name the likeliest class."""
        return cls(probabilities.argmax(axis=1), probabilities, True)

    @classmethod
    def of_classes(cls, predicted: np.ndarray, classes: int) -> Self:
        """Answers without scores."""
        return cls(predicted, np.full((len(predicted), classes), np.nan), False)


def class_numbers(names: Iterable[object], classes: Sequence[str], owner: str) -> np.ndarray:
    """Each name's place in `classes`, whatever its spelling. `owner` is named if a class is unknown."""
    places, distinct = pd.factorize(np.fromiter(names, object), use_na_sentinel=False)
    numbers = {class_key(name): number for number, name in enumerate(classes)}
    keys = [class_key(str(name)) for name in distinct]
    if unknown := sorted(str(name) for name, key in zip(distinct, keys, strict=True) if key not in numbers):
        raise InputError(
            f"{owner} has the class {some(unknown)}, but the model knows only {some(classes)}. "
            f"Classes can be renamed with --labels."
        )
    return np.array([numbers[key] for key in keys], int)[places]


@dataclass(frozen=True)
class ScoredDocuments:
    """The documents on which answers are scored."""

    rows: pd.DataFrame
    classes: list[str]  #: all that a method may answer
    gold: np.ndarray  #: (documents,) places in `classes`
    leaked: np.ndarray  #: (documents,) bool: whether the method learned from the text, or a near copy
    groups_are_new: bool  #: whether no group of these documents was trained on
    folds: np.ndarray | None = None  #: (documents,): the name of each one's fold

    def scores(self, runs: Sequence[Answers], reference: Sequence[Answers] = ()) -> dict[str, Any]:
        """Each score as its mean over the runs, with intervals, and with the gain on any reference runs."""
        each = [self._scores(answers) for answers in runs]
        means = {key: fmean(one[key] for one in each) for key in each[0] if isinstance(each[0][key], float)}
        bootstrap = Bootstrap(self.gold, self.rows, self.groups_are_new)
        intervals = bootstrap.summary([one.predicted for one in runs], [one.predicted for one in reference])
        warnings = too_few(self.gold, self.classes, "the scored part", _FEWEST_OF_A_CLASS)
        if bootstrap.reason:
            warnings.append(f"the intervals resample documents and not groups, because {bootstrap.reason}")
        return {
            **each[0] | means,
            "each_seed": [one["macro_f1"] for one in each],
            **intervals,
            "classes": [self.classes[number] for number in np.unique(self.gold)],
            "warnings": warnings,
        }

    def predictions(self, answers: Answers) -> pd.DataFrame:
        """A row a document: its id, fold, gold `label`, `prediction`, probabilities and other columns."""
        names = np.array(self.classes, object)
        own: dict[str, Any] = {"id": self.rows["id"]} | ({} if self.folds is None else {"fold": self.folds})
        own |= {"label": names[self.gold], "prediction": names[answers.predicted]}
        if answers.are_probabilities:
            own |= {f"p_{name}": column for name, column in zip(self.classes, answers.scores.T, strict=True)}
        own["leaked"] = self.leaked
        for name in self.rows.columns.drop(["id", "label", "status", SIGNATURE], errors="ignore"):
            own[f"source_{name}" if name in own or name in _RUN_COLUMNS else name] = self.rows[name]
        return pd.DataFrame(own)

    def _scores(self, answers: Answers) -> dict[str, Any]:
        found = score(self.gold, np.nan_to_num(answers.scores), answers.predicted)
        if np.isnan(answers.scores).any():
            found["auc"] = None
        if not answers.are_probabilities or np.isnan(answers.scores).any():
            found["calibration_error"] = None
        return found | leak_scores(self.gold, answers.predicted, self.leaked)
