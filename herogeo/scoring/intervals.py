"""Bootstrap intervals for a macro-F1, and for the difference between two methods."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from data_pipeline.splits.linking import group_numbers

_DRAWS, _DRAWS_AT_ONCE = 2000, 100
#: With fewer groups than this, drawing groups says nothing.
_FEWEST_GROUPS = 5


class Bootstrap:
    """Draws documents with replacement, or whole groups if the question is how new groups would score.

    Args:
        gold: (documents,) class numbers. Macro-F1 is the mean over the classes that occur here.
        rows: the documents' rows, which may have a `group`.
        by_group: whether the groups were kept apart from training, and so may be drawn.

    Attributes:
        draws: `groups` or `documents`.
        reason: why documents are drawn although there are groups, or else "".
    """

    def __init__(self, gold: np.ndarray, rows: pd.DataFrame, by_group: bool) -> None:
        self._gold = gold
        groups = len(set(rows["group"].unique()) - {""}) if "group" in rows else 0
        self.draws = "groups" if by_group and groups >= _FEWEST_GROUPS else "documents"
        self._unit = group_numbers(rows["group"]) if self.draws == "groups" else np.arange(len(gold))
        self.reason = ""
        if groups and not by_group:
            self.reason = "some of the scored groups were also trained on"
        elif 0 < groups < _FEWEST_GROUPS:
            self.reason = f"drawing groups needs {_FEWEST_GROUPS} of them, and the number scored is {groups}"

    def summary(self, runs: Sequence[np.ndarray], reference: Sequence[np.ndarray] = ()) -> dict[str, Any]:
        """95% intervals for the mean macro-F1 of some runs, and for its paired gain on the reference runs.

        A run is (documents,) predicted class numbers, or (documents, classes) probabilities.
        """
        drawn = self._macro_f1(runs)[1:].mean(axis=1)
        found: dict[str, Any] = {"macro_f1_interval": _interval(drawn), "resampled": self.draws}
        if len(reference):
            both = self._macro_f1([*runs, *reference])
            gains = both[:, : len(runs)].mean(axis=1) - both[:, len(runs) :].mean(axis=1)
            rarer = min((gains[1:] <= 0).sum(), (gains[1:] >= 0).sum())
            p = min(1.0, 2 * (int(rarer) + 1) / (_DRAWS + 1))
            found |= {"gain": float(gains[0]), "gain_interval": _interval(gains[1:]), "p": p}
        return found

    def _macro_f1(self, runs: Sequence[np.ndarray]) -> np.ndarray:
        """(1 + draws, runs): on the documents as they are, and then on each draw."""
        counts = self._counts(runs)
        # Units with equal counts are interchangeable, so a draw only has to say how many of each kind it has.
        kinds = pd.DataFrame(counts.reshape(len(counts), -1)).value_counts(sort=False)
        table, sizes = kinds.index.to_frame().to_numpy(float), kinds.to_numpy()
        generator = np.random.default_rng(0)
        sums = [sizes[None] @ table]
        for _ in range(0, _DRAWS, _DRAWS_AT_ONCE):
            sums.append(generator.multinomial(len(counts), sizes / len(counts), _DRAWS_AT_ONCE) @ table)
        hits, true, predicted = np.concatenate(sums).reshape(-1, *counts.shape[1:]).swapaxes(0, 1)
        f1 = 2 * hits / np.maximum(true + predicted, 1)
        # A draw that lacks a class says nothing of it, so the class keeps the F1 that was observed.
        return np.where(true > 0, f1, f1[0]).mean(axis=2)

    def _counts(self, runs: Sequence[np.ndarray]) -> np.ndarray:
        """(units, 3, runs, classes): the correct, the true and the predicted documents of each class."""
        classes = np.unique(self._gold)
        counts = np.zeros((self._unit.max() + 1, 3, len(runs), len(classes)), np.int32)
        is_true = self._gold[:, None] == classes
        for number, run in enumerate(runs):
            is_predicted = (run.argmax(axis=1) if run.ndim == 2 else run)[:, None] == classes
            own = np.stack([is_true & is_predicted, is_true, is_predicted], axis=1)
            np.add.at(counts[:, :, number], self._unit, own.astype(np.int32))
        return counts


def _interval(values: np.ndarray) -> list[float]:
    return np.quantile(values, [0.025, 0.975]).tolist()
