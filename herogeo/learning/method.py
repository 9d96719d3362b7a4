"""What HERO and every baseline have in common: fit, score, save and load."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from data_pipeline.documents import Documents
from herogeo.recipes import EngineName, Recipe


class Start(NamedTuple):
    """What training takes over from a trained model."""

    method: "Method"
    classes: list[str]


@dataclass(frozen=True)
class Task:
    """What to learn from, and how. Every document has a tree and a label."""

    train: Documents
    validation: Documents
    classes: list[str]
    recipe: Recipe
    #: Whether the validation part was taken from the training part, and so may be learned from in the end.
    validation_is_spare: bool = False
    start: Start | None = None  #: a trained model to go on from
    device: str = "cpu"
    engine: EngineName = "auto"
    checkpoint: Path | None = None  #: a file from which a broken run goes on
    show_progress: bool = False
    #: For each training document, how much it counts before the classes are balanced. None is all alike.
    importance: np.ndarray | None = None

    def weights(self) -> np.ndarray:
        """Each training document's weight in the loss, as float32. Their mean is one."""
        gold = self.gold(self.train)
        weights = np.ones(len(gold)) if self.importance is None else self.importance
        if self.recipe.balance_classes:
            weights = weights / np.bincount(gold, weights)[gold]
        return (weights / weights.mean()).astype(np.float32)

    def gold(self, documents: Documents) -> np.ndarray:
        """Each document's place in `classes`."""
        numbers = {name: number for number, name in enumerate(self.classes)}
        return np.array([numbers[label] for label in documents.rows["label"]], np.int64)


class Method(ABC):
    """A classifier of parsed documents. `herogeo.Model` adds parsing, class names and calibration."""

    @classmethod
    @abstractmethod
    def fit(cls, task: Task) -> tuple[Self, dict[str, Any]]:
        """The trained method, and what is worth recording of its training, as JSON values.

        The record may hold the validation part's logits under `logits`, which saves computing them again.
        """

    @abstractmethod
    def scores(self, documents: Documents) -> np.ndarray:
        """(documents, classes) logits, up to a scale that calibration finds. Every document has a tree."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Add files to the model's folder."""

    @classmethod
    @abstractmethod
    def load(cls, folder: Path, recipe: Recipe) -> Self:
        """Read what `save` wrote."""
