"""Training a model on a corpus."""

import logging
import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from data_pipeline.arrays import runs
from data_pipeline.corpus import read_corpus
from data_pipeline.documents import Documents, some
from data_pipeline.errors import InputError
from data_pipeline.progress import progress_bar
from data_pipeline.splits import make_split
from data_pipeline.tree import Tree
from herogeo.metrics import score
from herogeo.model import Model, checked_device
from herogeo.network import HeroNetwork, NumberedTrees
from herogeo.recipes import RECIPES, EngineName, Recipe
from herogeo.vectors import load_vectors

log = logging.getLogger(__name__)
#: A step with more nodes than this is taken in several passes, so that long documents cannot exhaust memory.
_PASS_NODES = 200_000


def train(
    corpus: str | Path | Documents,
    recipe: Recipe = RECIPES["default"],
    *,
    device: str = "cpu",
    engine: EngineName = "auto",
    show_progress: bool = False,
) -> Model:
    """Fit on the corpus's training part, and keep the epoch with the best macro-F1 on its validation part.

    The same seed, corpus and number of threads give the same model on a CPU.
    """
    documents = corpus if isinstance(corpus, Documents) else read_corpus(Path(corpus))
    fitting, validation = _parts(documents, recipe.seed)
    classes = sorted(set(fitting.rows["label"]))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(recipe.seed)
        model = _untrained(fitting, classes, recipe)
        model.network.to(checked_device(device)).encoder.engine = engine
        _fit(model, fitting, validation, show_progress)
    return model


def _parts(documents: Documents, seed: int) -> tuple[Documents, Documents]:
    if "label" not in documents.rows or not (documents.rows["label"] != "").any():
        raise InputError(
            f"{documents.name} has no labels to train on. Name their column with preprocess --label-column."
        )
    usable = documents.labelled()
    classes = sorted(set(usable.rows["label"]))
    if len(classes) < 2:
        raise InputError(
            f"{documents.name} has only one class ({some(classes)}), and training needs two or more."
        )
    fitting, validation = (usable.where(usable.rows["split"] == split) for split in ("train", "validation"))
    if len(fitting) and not len(validation):
        log.warning("the corpus has no validation part, so an eighth of its training part is held out")
        held_out = make_split(fitting.rows, seed, {"train": 7 / 8, "validation": 1 / 8}) == "validation"
        fitting, validation = fitting.where(~held_out), fitting.where(held_out)
    missing = sorted(set(usable.rows["label"][usable.rows["split"] != "unused"]) - set(fitting.rows["label"]))
    if missing or not len(validation) or fitting.rows["label"].nunique() < 2:
        problem = (
            f"no training document has the class {some(missing)}" if missing else "there are too few to split"
        )
        raise InputError(
            f"{documents.name}: {problem}. "
            "Add documents (equal texts, and a group, count as one), or give a split column."
        )
    return fitting, validation


def _untrained(fitting: Documents, classes: list[str], recipe: Recipe) -> Model:
    assert fitting.parser is not None
    trees = _trees(fitting)
    lexicon, table = load_vectors(recipe.vectors, recipe.dim)
    if recipe.learn_words:
        lexicon = lexicon.extended(tree.words for tree in trees)
        table = np.pad(table, ((0, lexicon.size - len(table)), (0, 0)))
    node_labels = sorted(set().union(*(tree.node_label for tree in trees)) - {""})
    network = HeroNetwork(recipe, torch.from_numpy(table), node_labels, len(classes))
    return Model(network, lexicon, classes, fitting.parser)


def _fit(model: Model, fitting: Documents, validation: Documents, show_progress: bool) -> None:
    network, recipe = model.network, model.network.recipe
    numbered = NumberedTrees(_trees(fitting), model.lexicon, network.encoder)
    gold, validation_gold = (
        np.searchsorted(model.classes, part.rows["label"].to_numpy(str)) for part in (fitting, validation)
    )
    weight = (
        len(gold) / len(model.classes) / np.bincount(gold)[gold]
        if recipe.balance_classes
        else np.ones(len(gold))
    )
    targets, weights = torch.from_numpy(gold).to(network.words.device), network.words.new_tensor(weight)
    dense = [parameter for parameter in network.parameters() if parameter is not network.words]
    optimizers: list[torch.optim.Optimizer] = [torch.optim.Adam(dense, recipe.lr, fused=True)]
    if recipe.learn_words:
        optimizers.append(torch.optim.SparseAdam([network.words], recipe.lr))

    def step(members: np.ndarray, rate: float) -> float:
        network.zero_grad()
        total = 0.0
        for part in runs((len(numbered.trees[member]) for member in members), _PASS_NODES):
            own = members[part]
            loss = (
                functional.cross_entropy(network(numbered.batch(own)), targets[own], reduction="none")
                @ weights[own]
            )
            (loss / recipe.batch_size).backward()
            total += loss.item()
        torch.nn.utils.clip_grad_norm_(dense, recipe.clip, foreach=True)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step()
        return total

    steps = math.ceil(len(gold) / recipe.batch_size)
    epochs = max(recipe.epochs, math.ceil(recipe.min_steps / steps))
    generator, history = np.random.default_rng(recipe.seed), list[dict[str, Any]]()
    best, best_state = (-math.inf, 0.0, 0), {}
    with progress_bar(show_progress) as progress:
        task = progress.add_task("training", total=epochs * steps)
        for epoch in range(1, epochs + 1):
            started, loss, order = time.perf_counter(), 0.0, generator.permutation(len(gold))
            network.train()
            for number in range(steps):
                left = 1 - ((epoch - 1) * steps + number) / (epochs * steps) if recipe.lr_falls else 1
                loss += step(
                    order[number * recipe.batch_size :][: recipe.batch_size], recipe.lr * left
                ) / len(gold)
                progress.advance(task)
            probabilities = model.classify(model.embed_trees(_trees(validation)))
            if not (math.isfinite(loss) and np.isfinite(probabilities).all()):
                if not history:
                    raise InputError("the loss became NaN in the first epoch. Try a lower --lr.")
                log.warning("the loss became NaN in epoch %d, so training stops here", epoch)
                break
            scores = score(validation_gold, probabilities)
            history.append({"epoch": epoch, "loss": loss, "validation": scores})
            seconds = time.perf_counter() - started
            log.info(
                "epoch %d: loss %.4f, validation macro-F1 %.3f, %.1f s",
                epoch,
                loss,
                scores["macro_f1"],
                seconds,
            )
            # Of equally good epochs, the one that gives the right classes the most probability.
            rank = (
                scores["macro_f1"],
                probabilities[np.arange(len(validation)), validation_gold].mean(),
                epoch,
            )
            if rank > best:
                best, best_state = (
                    rank,
                    {
                        name: value.detach().clone()
                        for name, value in network.named_parameters()
                        if value.requires_grad
                    },
                )
    network.load_state_dict(best_state, strict=False)
    network.zero_grad()
    model.training = {
        "corpus": fitting.name,
        "documents": len(fitting),
        "best_epoch": best[2],
        "history": history,
    }


def _trees(documents: Documents) -> Sequence[Tree]:
    return [tree for tree in documents.trees or [] if tree]
