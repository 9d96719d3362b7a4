"""Training a model on a corpus."""

import logging
import math
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from data_pipeline.arrays import runs
from data_pipeline.corpus import read_corpus
from data_pipeline.documents import Documents, some
from data_pipeline.errors import InputError
from data_pipeline.progress import progress_bar
from data_pipeline.splits import fingerprints, make_split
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
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(recipe.seed)
        model = _untrained(fitting, recipe)
        model.network.to(checked_device(device)).encoder.engine = engine
        model.training = {"corpus": fitting.name, "documents": len(fitting)}
        model.training |= _fit(model, fitting, validation, show_progress)
    model.seen = sorted(set(fingerprints([*fitting.rows["text"], *validation.rows["text"]])))
    return model


def _parts(documents: Documents, seed: int) -> tuple[Documents, Documents]:
    name = documents.name
    if not any(documents.rows.get("label", ())):
        raise InputError(f"{name} has no labels to train on. Name their column: preprocess --label-column.")
    usable = documents.labelled()
    if len(classes := set(usable.rows["label"])) < 2:
        raise InputError(f"{name} has only one class ({some(classes)}), and training needs two or more.")
    fitting, validation = (usable.where(usable.rows["split"] == part) for part in ("train", "validation"))
    if len(fitting) and not len(validation):
        log.warning("the corpus has no validation part, so an eighth of its training part is held out")
        held_out = make_split(fitting.rows, seed, {"train": 7 / 8, "validation": 1 / 8}) == "validation"
        fitting, validation = fitting.where(~held_out), fitting.where(held_out)
    remedy = "Add documents (equal texts, and a group, count as one), or give a split column."
    learned = set(fitting.rows["label"])
    if missing := sorted(set(usable.rows["label"][usable.rows["split"] != "unused"]) - learned):
        raise InputError(f"{name}: no training document has the class {some(missing)}. {remedy}")
    if len(learned) < 2 or not len(validation):
        raise InputError(f"{name}: there are too few documents to train and validate on. {remedy}")
    if missing := sorted(learned - set(validation.rows["label"])):
        log.warning(
            "no validation document has the class %s, so the epoch is chosen without it", some(missing)
        )
    return fitting, validation


def _untrained(fitting: Documents, recipe: Recipe) -> Model:
    assert fitting.parser is not None
    trees, classes = fitting.parsed_trees(), sorted(set(fitting.rows["label"]))
    lexicon, table = load_vectors(recipe.vectors, recipe.dim)
    if not lexicon.settings["pieces"]:
        known = np.diff(lexicon.bags(word for tree in trees[:200] for word in tree.words).edges).mean()
        log.log(logging.INFO if known > 0.5 else logging.WARNING, f"{known:.0%} of words have a vector")
    if recipe.learn_words:
        lexicon = lexicon.extended(tree.words for tree in trees)
        table = np.pad(table, ((0, lexicon.size - len(table)), (0, 0)))
    node_labels = sorted(set().union(*(tree.node_label for tree in trees)) - {""})
    network = HeroNetwork(recipe, torch.from_numpy(table), node_labels, len(classes))
    return Model(network, lexicon, classes, fitting.parser)


def _fit(model: Model, fitting: Documents, validation: Documents, show_progress: bool) -> dict[str, Any]:
    """Leave the model at its best epoch, and return which that was, with every epoch's scores."""
    network, recipe = model.network, model.network.recipe
    epoch_steps = math.ceil(len(fitting) / recipe.batch_size)
    epochs = max(recipe.epochs, math.ceil(recipe.min_steps / epoch_steps))
    gold = _gold(model, validation)
    learned = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
    history: list[dict[str, Any]] = []
    best, best_state = (-1.0, 0.0, 0), {}
    with progress_bar(show_progress) as progress:
        task = progress.add_task("training", total=epochs * epoch_steps)
        steps = _steps(model, fitting, epochs, lambda: progress.advance(task))
        for epoch in range(1, epochs + 1):
            loss = sum(islice(steps, epoch_steps)) / len(fitting)
            probabilities = model.classify(model.embed_trees(validation.parsed_trees()))
            if not (math.isfinite(loss) and np.isfinite(probabilities).all()):
                if not history:
                    raise InputError("the loss became NaN in the first epoch. Try a lower --lr.")
                log.warning("the loss became NaN in epoch %d, so training stops here", epoch)
                break
            scores = score(gold, probabilities)
            history.append({"epoch": epoch, "loss": loss, "validation": scores})
            log.info("epoch %d: loss %.4f, validation macro-F1 %.3f", epoch, loss, scores["macro_f1"])
            # Of equally good epochs, the one that gives the right classes the most probability.
            rank = scores["macro_f1"], probabilities[np.arange(len(gold)), gold].mean(), epoch
            if rank > best:
                best = rank
                best_state = {name: weight.detach().clone() for name, weight in learned.items()}
    network.load_state_dict(best_state, strict=False)
    network.zero_grad()
    return {"best_epoch": best[2], "history": history}


def _steps(model: Model, fitting: Documents, epochs: int, advance: Callable[[], None]) -> Iterator[float]:
    """Take each step of Adam in turn, and yield its documents' summed loss."""
    network, recipe = model.network, model.network.recipe
    numbered = NumberedTrees(fitting.parsed_trees(), model.lexicon, network.encoder)
    gold = _gold(model, fitting)
    targets = torch.from_numpy(gold).to(network.words.device)
    rarity = network.words.new_tensor(len(gold) / len(model.classes) / np.bincount(gold))
    weights = rarity if recipe.balance_classes else None
    dense = [parameter for parameter in network.parameters() if parameter is not network.words]
    optimizers: list[torch.optim.Optimizer] = [torch.optim.Adam(dense, recipe.lr, fused=True)]
    if recipe.learn_words:
        optimizers.append(torch.optim.SparseAdam([network.words], recipe.lr))
    generator = np.random.default_rng(recipe.seed)
    cuts = range(recipe.batch_size, len(gold), recipe.batch_size)
    batches = (batch for _ in range(epochs) for batch in np.split(generator.permutation(len(gold)), cuts))
    for step, members in enumerate(batches):
        network.train().zero_grad()
        total = 0.0
        for part in runs((len(numbered.trees[member]) for member in members), _PASS_NODES):
            logits = network(numbered.batch(members[part]))
            loss = cross_entropy(logits, targets[members[part]], weights, reduction="sum")
            (loss / recipe.batch_size).backward()
            total += loss.item()
        torch.nn.utils.clip_grad_norm_(dense, recipe.clip, foreach=True)
        left = 1 - step / (epochs * (len(cuts) + 1)) if recipe.lr_falls else 1
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = recipe.lr * left
            optimizer.step()
        advance()
        yield total


def _gold(model: Model, documents: Documents) -> np.ndarray:
    return np.array([model.classes.index(label) for label in documents.rows["label"]])
