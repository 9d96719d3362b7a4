"""The one training loop: Adam over minibatches, with the last epoch kept, or the best on validation."""

import logging
import math
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import torch
from torch import Tensor, nn

from data_pipeline.arrays import slices_within_budget
from data_pipeline.documents import Documents
from data_pipeline.errors import InputError
from data_pipeline.jobs.progress import progress_bar
from herogeo.engines.interface import to_device
from herogeo.engines.threads import thread_count
from herogeo.learning.adam import Adam
from herogeo.learning.checkpoints import Checkpoint
from herogeo.learning.method import Method, Task
from herogeo.learning.metrics import score, softmax
from herogeo.learning.weight_files import read_weights, write_weights
from herogeo.recipes import Recipe

log = logging.getLogger(__name__)


class Examples(Protocol):
    """Documents turned into numbers once, to be batched many times."""

    sizes: np.ndarray  #: of each document, in the units of `Network.pass_size`

    def batch(self, members: np.ndarray) -> Any:
        """The documents with these numbers. It may run on another thread, so it must use no random state."""


class Network(nn.Module, Method):
    """A method that the one loop trains in minibatches. `forward` takes a batch and gives logits.

    `shape` is what the constructor takes besides the recipe, as JSON values.
    """

    #: A larger batch is taken in several passes, so that long documents cannot exhaust memory.
    pass_size = 200_000
    #: Whether the loop is to call `warm_start`. `untrained` sets it.
    needs_warm_start = False

    def __init__(self, recipe: Recipe, **shape: Any) -> None:
        super().__init__()
        self.recipe = recipe
        self.shape = shape

    @classmethod
    @abstractmethod
    def untrained(cls, task: Task) -> Self:
        """A new network, shaped for the task's training part."""

    @abstractmethod
    def examples(self, documents: Documents) -> Examples:
        """The documents in this network's own numbers."""

    def warm_start(self, examples: Examples, gold: np.ndarray, weights: np.ndarray) -> None:
        """Set parameters from the training part, its class numbers and its weights, before the first step.

        It runs before the optimiser is made, and not when a stopped run goes on.
        """

    def prepare(self, batch: Any) -> None:
        """Do ahead what the host must work out for a training batch. It runs where `Examples.batch` does."""

    def loss(self, batch: Any, gold: Tensor, weights: Tensor) -> Tensor:
        """The batch's loss: a sum over its documents, given each one's class number and weight."""
        return nn.functional.cross_entropy(self(batch), gold, reduction="none") @ weights

    def lr_scale(self, name: str) -> float:
        """The learning rate of the parameter with this name, as a multiple of the recipe's."""
        return 1.0

    def passes(self, examples: Examples, members: np.ndarray) -> Iterator[np.ndarray]:
        """The members in order, in runs that each fit `pass_size`."""
        return (
            members[part] for part in slices_within_budget(examples.sizes[members].tolist(), self.pass_size)
        )

    @classmethod
    def fit(cls, task: Task) -> tuple[Self, dict[str, Any]]:
        network = cls.untrained(task).to(task.device)
        return network, fit(network, task)

    def scores(self, documents: Documents) -> np.ndarray:
        return self.logits(self.examples(documents))

    @torch.no_grad()
    def logits(self, examples: Examples) -> np.ndarray:
        """(documents, classes), in evaluation mode."""
        self.eval()
        parts = self.passes(examples, np.arange(len(examples.sizes)))
        return torch.cat([self(examples.batch(part)) for part in parts]).numpy(force=True)

    def save(self, folder: Path) -> None:
        write_weights(self, self.shape, folder)

    @classmethod
    def load(cls, folder: Path, recipe: Recipe) -> Self:
        weights, shape = read_weights(folder)
        network = cls(recipe, **shape)
        network.load_state_dict(weights)
        return network


@dataclass
class _Position:
    """How far training has come. With the tensors, this is all that a stopped run needs to go on."""

    step: int = 0
    history: list[dict[str, Any]] = field(default_factory=list)
    kept_epoch: int = 0
    #: That epoch's macro-F1 and, to decide between equal ones, its mean probability of the right class.
    kept_scores: list[float] = field(default_factory=list)


class _Pass(NamedTuple):
    """The documents of one forward and backward pass. A step has one pass, or several if it is large."""

    batch: Any
    members: np.ndarray
    ends_step: bool


def fit(network: Network, task: Task, before_steps: Callable[[], None] | None = None) -> dict[str, Any]:
    """Train the network, and leave it at the epoch to keep.

    The result has that epoch's number (`best_epoch`), its `logits` for the validation part, and every
    epoch's loss and scores (`history`).
    """
    recipe = task.recipe
    device = torch.device(task.device)
    examples, validation = network.examples(task.train), network.examples(task.validation)
    gold = task.gold(task.train)
    weights = task.weights()
    epoch_steps = math.ceil(len(gold) / recipe.batch_size)
    epochs = max(recipe.epochs, math.ceil(recipe.min_steps / epoch_steps))
    steps = epochs * epoch_steps

    if network.needs_warm_start and not (task.checkpoint and task.checkpoint.is_file()):
        network.warm_start(examples, gold, weights)
    learned = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
    adam = Adam(learned, recipe.clip, network.lr_scale)
    # Even if the last epoch is to be kept, an earlier one is needed should the loss become NaN.
    kept = {name: weight.detach().clone() for name, weight in learned.items() if epochs > 1}
    # The loss stays on the device until the epoch ends, so that the host never waits for a GPU.
    loss = torch.zeros((), device=device)
    logits = torch.zeros(len(task.validation), len(task.classes))
    tensors = {"now": network.state_dict(), "kept": kept, "adam": adam.state}
    checkpoint = Checkpoint(task.checkpoint, tensors | {"epoch": {"loss": loss, "logits": logits}})
    at = _Position(**checkpoint.restore())
    if before_steps:
        before_steps()
    with progress_bar(task.show_progress) as progress:
        bar = progress.add_task("training", total=steps, completed=at.step)
        while len(at.history) < epochs and not 0 < recipe.patience <= len(at.history) - at.kept_epoch:
            order = np.random.default_rng([recipe.seed, len(at.history)]).permutation(len(gold))
            done = (at.step - len(at.history) * epoch_steps) * recipe.batch_size
            network.train()
            with closing(_one_ahead(_passes(network, examples, order[done:]))) as passes:
                for batch, members, ends_step in passes:
                    own = network.loss(
                        batch, to_device(gold[members], device), to_device(weights[members], device)
                    )
                    (own / recipe.batch_size).backward()
                    loss += own.detach()
                    if not ends_step:
                        continue
                    adam.step(recipe.lr * (1 - at.step / steps if recipe.lr_falls else 1))
                    at.step += 1
                    progress.advance(bar)
                    if at.step < steps and checkpoint.is_due():
                        checkpoint.save(asdict(at))
            latest = network.logits(validation)
            if not _validate(at, task, loss.item() / len(gold), latest):
                break
            loss.zero_()
            if at.kept_epoch == len(at.history):
                logits.copy_(torch.from_numpy(latest))
                if at.kept_epoch < epochs:
                    _copy(learned, kept)
    if at.kept_epoch < epochs:
        _copy(kept, learned)
    return {"best_epoch": at.kept_epoch, "history": at.history, "logits": logits.numpy()}


def _passes(network: Network, examples: Examples, order: np.ndarray) -> Iterator[_Pass]:
    size = network.recipe.batch_size
    for start in range(0, len(order), size):
        parts = list(network.passes(examples, order[start : start + size]))
        for part in parts:
            batch = examples.batch(part)
            network.prepare(batch)
            yield _Pass(batch, part, part is parts[-1])


def _one_ahead(passes: Iterator[_Pass]) -> Generator[_Pass, None, None]:
    """The same passes. With a second core, the next is made on another thread while this one is used."""
    if thread_count() < 2:
        yield from passes
        return
    with ThreadPoolExecutor(1, "herogeo-batches") as pool:
        coming = pool.submit(next, passes, None)
        while (current := coming.result()) is not None:
            coming = pool.submit(next, passes, None)
            yield current


@torch.no_grad()
def _copy(source: Mapping[str, Tensor], target: Mapping[str, Tensor]) -> None:
    for name, weight in source.items():
        target[name].copy_(weight)


def _validate(at: _Position, task: Task, loss: float, logits: np.ndarray) -> bool:
    """Score an epoch, and note if it is the one to keep. False if it went wrong, and training must stop."""
    epoch = len(at.history) + 1
    if not (math.isfinite(loss) and np.isfinite(logits).all()):
        if not at.history:
            raise InputError("the loss became NaN in the first epoch. Try a lower --lr.")
        log.warning("the loss became NaN in epoch %d, so training stops here", epoch)
        return False
    gold = task.gold(task.validation)
    probabilities = softmax(logits)
    scores = score(gold, probabilities)
    at.history.append({"epoch": epoch, "loss": loss, "validation": scores})
    scope = " (the tree alone, without the n-grams)" if task.recipe.ngrams else ""
    log.info("epoch %d: loss %.4f, validation macro-F1 %.3f%s", epoch, loss, scores["macro_f1"], scope)
    ranking = [scores["macro_f1"], float(probabilities[np.arange(len(gold)), gold].mean())]
    if task.recipe.keep_last or ranking >= at.kept_scores:
        at.kept_epoch = epoch
        at.kept_scores = ranking
    return True
