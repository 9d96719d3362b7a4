"""The one training loop: Adam over minibatches, with the last epoch kept, or the best on validation."""

import json
import logging
import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from data_pipeline.arrays import runs
from data_pipeline.documents import Documents
from data_pipeline.errors import InputError
from data_pipeline.jobs.progress import progress_bar
from herogeo.engines.interface import to_device
from herogeo.learning.adam import Adam
from herogeo.learning.checkpoints import Checkpoint
from herogeo.learning.method import Method, Task
from herogeo.learning.metrics import score, softmax
from herogeo.recipes import Recipe

log = logging.getLogger(__name__)
WEIGHTS, _SHAPE = "weights.safetensors", "network.json"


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

    def lr_scale(self, name: str) -> float:
        """The learning rate of the parameter with this name, as a multiple of the recipe's."""
        return self.pace(name) if hasattr(self, "pace") else 1.0

    def passes(self, examples: Examples, members: np.ndarray) -> Iterator[np.ndarray]:
        return (members[part] for part in runs(examples.sizes[members].tolist(), self.pass_size))

    @classmethod
    def fit(cls, task: Task) -> tuple[Self, dict[str, Any]]:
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


@dataclass
class _Position:
    """How far training has come. With the tensors, this is all that a broken run needs to go on."""

    step: int = 0
    history: list[dict[str, Any]] = field(default_factory=list)
    #: Macro-F1; then, between equally good epochs, the probability given to the right classes; the epoch.
    best: list[float] = field(default_factory=lambda: [-1, 0, 0])


def fit(network: Network, task: Task) -> dict[str, Any]:
    """Leave the network at the epoch to keep, and return which that was, with every epoch's scores."""
    recipe = task.recipe
    examples, validation = network.examples(task.train), network.examples(task.validation)
    gold = task.gold(task.train)
    rarity = len(gold) / len(task.classes) / np.bincount(gold)
    weights = (rarity[gold] if recipe.balance_classes else np.ones(len(gold))).astype(np.float32)
    epoch_steps = math.ceil(len(gold) / recipe.batch_size)
    steps = max(recipe.epochs, math.ceil(recipe.min_steps / epoch_steps)) * epoch_steps

    learned = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
    best = {name: weight.detach().clone() for name, weight in learned.items()}
    # The loss stays on the device until the epoch ends, so that the host never waits for a GPU.
    adam, loss = Adam(learned, recipe.clip, network.lr_scale), torch.zeros((), device=task.device)
    logits = torch.zeros(len(task.validation), len(task.classes))
    tensors = {"now": network.state_dict(), "best": best, "adam": adam.state}
    checkpoint = Checkpoint(task.checkpoint, tensors | {"epoch": {"loss": loss, "logits": logits}})
    at = _Position(**checkpoint.restore())
    with progress_bar(task.show_progress) as progress:
        bar, order = progress.add_task("training", total=steps, completed=at.step), None
        while at.step < steps and not 0 < recipe.patience <= len(at.history) - at.best[2]:
            epoch, place = divmod(at.step, epoch_steps)
            if order is None or not place:
                order = np.random.default_rng([recipe.seed, epoch]).permutation(len(gold))
                network.train()
            members = order[place * recipe.batch_size :][: recipe.batch_size]
            loss += _backward(network, examples, members, gold, weights, loss.device)
            adam.step(recipe.lr * (1 - at.step / steps if recipe.lr_falls else 1))
            at.step += 1
            progress.advance(bar)
            if place == epoch_steps - 1:
                latest = network.logits(validation)
                if not _validate(at, task, loss.item() / len(gold), latest):
                    break
                loss.zero_()
                if at.best[2] == epoch + 1:
                    logits.copy_(torch.from_numpy(latest))
                    for name, weight in learned.items():
                        best[name].copy_(weight.detach())
            if checkpoint.is_due():
                checkpoint.save(asdict(at))
    network.load_state_dict(best, strict=False)
    return {"best_epoch": at.best[2], "history": at.history, "logits": logits.numpy()}


def _backward(
    network: Network,
    examples: Examples,
    members: np.ndarray,
    gold: np.ndarray,
    weights: np.ndarray,
    device: torch.device,
) -> Tensor:
    """Add up one step's gradients, and return its loss."""
    total = torch.zeros((), device=device)
    for part in network.passes(examples, members):
        given = (to_device(array[part], device) for array in (gold, weights))
        loss = network.loss(examples.batch(part), *given)
        (loss / network.recipe.batch_size).backward()
        total += loss.detach()
    return total


def _validate(at: _Position, task: Task, loss: float, logits: np.ndarray) -> bool:
    """Record an epoch. False if it went wrong, and training must stop."""
    epoch = len(at.history) + 1
    if not (math.isfinite(loss) and np.isfinite(logits).all()):
        if not at.history:
            raise InputError("the loss became NaN in the first epoch. Try a lower --lr.")
        log.warning("the loss became NaN in epoch %d, so training stops here", epoch)
        return False
    gold, probabilities = task.gold(task.validation), softmax(logits)
    scores = score(gold, probabilities)
    at.history.append({"epoch": epoch, "loss": loss, "validation": scores})
    log.info("epoch %d: loss %.4f, validation macro-F1 %.3f", epoch, loss, scores["macro_f1"])
    sureness = float(probabilities[np.arange(len(gold)), gold].mean())
    rank = [scores["macro_f1"], sureness, epoch]
    at.best = rank if task.recipe.keep_last else max(at.best, rank)
    return True
