"""What HERO and every baseline have in common: fit, score, save and load."""

import json
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from data_pipeline.arrays import runs
from data_pipeline.documents import Documents
from herogeo.baselines import BASELINES
from herogeo.recipes import HERO, EngineName, Recipe

if TYPE_CHECKING:
    from herogeo.model import Model

WEIGHTS, _SHAPE = "weights.safetensors", "network.json"


@dataclass(frozen=True)
class Task:
    """What to learn from, and how. Every document has a tree and a label."""

    train: Documents
    validation: Documents
    classes: list[str]
    recipe: Recipe
    #: Whether the validation part was taken from the training part, and so may be learned from in the end.
    validation_is_spare: bool = False
    start: "Model | None" = None  #: a trained model to go on from
    device: str = "cpu"
    engine: EngineName = "auto"
    checkpoint: Path | None = None  #: a file from which a broken run goes on
    show_progress: bool = False

    def gold(self, documents: Documents) -> np.ndarray:
        """Each document's place in `classes`."""
        numbers = {name: number for number, name in enumerate(self.classes)}
        return np.array([numbers[label] for label in documents.rows["label"]], np.int64)


class Method(ABC):
    @classmethod
    @abstractmethod
    def fit(cls, task: Task) -> tuple[Self, dict[str, Any]]:
        """The trained method, and what is worth recording of its training, as JSON values.

        Under `logits`, that may hold its scores for the validation part, which saves working them out again.
        """

    @abstractmethod
    def scores(self, documents: Documents) -> np.ndarray:
        """(documents, classes) logits, up to a scale that calibration finds. Every document has a tree."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Add files to the model's folder."""

    @classmethod
    @abstractmethod
    def load(cls, folder: Path, recipe: Recipe) -> Self: ...


def method_of(recipe: Recipe) -> type[Method]:
    home = "herogeo.hero:Hero" if recipe.method == HERO else BASELINES[recipe.method].home
    return pkgutil.resolve_name(home)


class Examples(Protocol):
    """Documents turned into numbers once, to be batched many times."""

    sizes: np.ndarray  #: of each document, in the units of `Network.pass_size`

    def batch(self, members: np.ndarray) -> Any: ...


class Network(nn.Module, Method):
    """A method that the one loop trains in minibatches. `forward` takes a batch and gives logits.

    `shape` is what the constructor takes besides the recipe, as JSON values.
    """

    #: A larger batch is taken in several passes, so that long documents cannot exhaust memory.
    pass_size = 200_000

    def __init__(self, recipe: Recipe, **shape: Any) -> None:
        super().__init__()
        self.recipe, self.shape = recipe, shape

    @classmethod
    @abstractmethod
    def untrained(cls, task: Task) -> Self: ...

    @abstractmethod
    def examples(self, documents: Documents) -> Examples: ...

    def loss(self, batch: Any, gold: Tensor, weights: Tensor) -> Tensor:
        """Summed over the batch's documents, each of which has a weight."""
        return nn.functional.cross_entropy(self(batch), gold, reduction="none") @ weights

    def pace(self, name: str) -> float:
        """This weight's learning rate, as a multiple of the recipe's."""
        return 1.0

    def passes(self, examples: Examples, members: np.ndarray) -> Iterator[np.ndarray]:
        return (members[part] for part in runs(examples.sizes[members].tolist(), self.pass_size))

    @classmethod
    def fit(cls, task: Task) -> tuple[Self, dict[str, Any]]:
        from herogeo.loop import fit

        network = cls.untrained(task).to(task.device)
        return network, fit(network, task)

    def scores(self, documents: Documents) -> np.ndarray:
        return self.logits(self.examples(documents))

    @torch.no_grad()
    def logits(self, examples: Examples) -> np.ndarray:
        self.eval()
        parts = self.passes(examples, np.arange(len(examples.sizes)))
        return torch.cat([self(examples.batch(part)) for part in parts]).numpy(force=True)

    def save(self, folder: Path) -> None:
        (folder / WEIGHTS).write_bytes(save(self.state_dict()))
        (folder / _SHAPE).write_text(json.dumps(self.shape))

    @classmethod
    def load(cls, folder: Path, recipe: Recipe) -> Self:
        network = cls(recipe, **json.loads((folder / _SHAPE).read_text("utf-8")))
        network.load_state_dict(load_file(folder / WEIGHTS))
        return network
