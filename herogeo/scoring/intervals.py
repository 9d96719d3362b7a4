"""How far a macro-F1, or a gain in it, could be luck."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

_DRAWS = 2000
#: With fewer groups than this, drawing groups says nothing.
_FEWEST_GROUPS = 5


class Bootstrap:
    """Draws documents with replacement, or whole groups if the question is how new groups would score."""

    def __init__(self, gold: np.ndarray, rows: pd.DataFrame, by_group: bool) -> None:
        groups = rows["group"] if by_group and "group" in rows else pd.Series("", rows.index)
        self._unit, names = pd.factorize(groups.mask(groups == ""))
        self.draws = "groups" if len(names) >= _FEWEST_GROUPS else "documents"
        alone = (self._unit < 0) | (self.draws == "documents")
        self._unit = pd.factorize(np.where(alone, -1 - np.arange(len(gold)), self._unit))[0]
        self._gold = gold

    def summary(self, runs: Sequence[np.ndarray], reference: Sequence[np.ndarray] = ()) -> dict[str, Any]:
        """95% intervals for the mean macro-F1 of some runs' probabilities, and for its gain on others'."""
        own = self._macro_f1(runs)
        found: dict[str, Any] = {"macro_f1_interval": _interval(own[1:]), "resampled": self.draws}
        if len(reference):
            gain, *drawn = own - self._macro_f1(reference)
            rarer = min((np.array(drawn) <= 0).sum(), (np.array(drawn) >= 0).sum())
            p = min(1.0, 2 * (int(rarer) + 1) / (_DRAWS + 1))
            found |= {"gain": float(gain), "gain_interval": _interval(drawn), "p": p}
        return found

    def _macro_f1(self, runs: Sequence[np.ndarray]) -> np.ndarray:
        """On the documents as they are, and then on each draw. Every call makes the same draws."""
        units, classes = self._unit.max() + 1, runs[0].shape[1]
        # For each unit, run and class: twice the hits, and the true and the predicted documents together.
        counts = np.zeros((units, 2, len(runs), classes))
        for run, probabilities in enumerate(runs):
            predicted = probabilities.argmax(axis=1)
            for named in (self._gold, predicted):
                np.add.at(counts[:, 0, run], (self._unit, named), predicted == self._gold)
                np.add.at(counts[:, 1, run], (self._unit, named), 1)
        generator = np.random.default_rng(0)
        times = (np.bincount(generator.integers(units, size=units), minlength=units) for _ in range(_DRAWS))
        sums = np.stack([counts.sum(axis=0), *(np.tensordot(own, counts, 1) for own in times)])
        f1 = sums[:, 0] / np.maximum(sums[:, 1], 1)
        return (f1.sum(axis=2) / (sums[:, 1] > 0).sum(axis=2)).mean(axis=1)


def _interval(values: Any) -> list[float]:
    return np.quantile(values, [0.025, 0.975]).tolist()
