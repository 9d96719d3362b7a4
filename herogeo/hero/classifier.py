"""HERO as a method: the tree network and, in the default recipe, an n-gram term beside it."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from safetensors.numpy import load_file, save
from torch import nn

from data_pipeline.arrays import within_budget
from data_pipeline.documents import Documents
from data_pipeline.splits import families, make_folds, shares_groups
from data_pipeline.storage.stored_trees import StoredTrees
from data_pipeline.tree import Tree
from herogeo.engines.threads import Background, own_threads, stream_in_threads, thread_count
from herogeo.first_run import expect_training
from herogeo.hero.attribution import word_effects
from herogeo.hero.ngrams import NGrams
from herogeo.hero.ngrams.fitting import fit_ngrams
from herogeo.hero.tree_network import HeroNetwork
from herogeo.learning.method import Method, Task
from herogeo.learning.metrics import softmax, temperature
from herogeo.learning.minibatch import fit
from herogeo.nn.context import ContextLayer
from herogeo.recipes import Recipe

_NGRAMS = "ngrams.safetensors"
#: The tree's share of the logits, until the validation part shows a better one. It is the weaker part
#: if it is trained from scratch, or if contextual vectors strengthen the n-gram term.
_PRIOR_SHARE, _PRIOR_SHARE_IF_WEAKER = 0.5, 0.25
#: That prior weighs as much as this many validation documents, or groups if the part has groups of its own.
_PRIOR_WEIGHT = 15
#: The tree's logits are never scaled below this, so that n-grams which know nothing do not silence it.
_LEAST_DEVIATION = 0.5
_FOLDS = 5
#: About 200 MB. Training reads the trees three times, and those of a larger corpus from disk.
_NODES_IN_MEMORY = 8_000_000
#: Batches grow only as far as leaves an epoch this many steps.
_FEWEST_STEPS = 60


class Hero(nn.Module, Method):
    """The logits are the sum of the tree network's and the n-gram term's. Their weights hold their shares."""

    def __init__(self, network: HeroNetwork, ngrams: NGrams | None = None) -> None:
        super().__init__()
        self.network = network
        self.ngrams = ngrams

    @classmethod
    @own_threads()
    def fit(cls, task: Task) -> tuple[Self, dict[str, Any]]:
        task = _prepared(task)
        recipe = task.recipe
        if recipe.tree and recipe.aggregator == "bigru" and task.device == "cpu":
            expect_training(thread_count())
        network, rows = HeroNetwork.untrained(task).to(task.device), _linked_rows(task)
        with Background(partial(_fit_ngrams, task, rows, network.context)) as fitting:
            # The steps leave a core idle between their kernels. A hub encoder serves one thread at a time.
            meanwhile = fitting.start if recipe.ngrams and not network.context else None
            report = fit(network, task, meanwhile) if recipe.tree else {}
            if not recipe.ngrams:
                return cls(network), report
            ngrams, of_ngrams = fitting.result()
        share, scale, of_tree = 0.0, 0.0, report.get("logits", 0)
        if recipe.tree:
            sample_size = len(set(families(rows[len(task.train) :])))
            prior = _PRIOR_SHARE if network.readout and not recipe.leaves else _PRIOR_SHARE_IF_WEAKER
            share, scale = _mix(task.gold(task.validation), of_tree, of_ngrams, sample_size, prior)
        for weight in network.classifier.parameters():
            weight.data *= scale
        logits = scale * of_tree + (1 - share) * of_ngrams
        return cls(network, ngrams.scaled(1 - share)), report | {"tree_share": share, "logits": logits}

    @own_threads()
    def scores(self, documents: Documents) -> np.ndarray:
        trees = documents.parsed_trees()
        logits: Any = self.network.scores(documents) if self.network.recipe.tree else 0
        return (
            logits + self.ngrams.logits(trees, _pooled(self.network.context, trees))
            if self.ngrams
            else logits
        )

    def word_effects(self, tree: Tree, target: int) -> np.ndarray:
        """(words,): each word's part in the target's logit, less the mean of the other classes'."""
        classes = self.network.classifier.out_features
        direction = (classes * np.eye(classes, dtype=np.float32)[target] - 1) / (classes - 1)
        effects = word_effects(self.network, tree, direction)
        if self.ngrams:
            effects += self.ngrams.word_effects(tree, direction)
        if self.ngrams and self.network.context:
            parts = self.network.context.contributions(tree)
            effects[: len(parts)] += parts @ self.ngrams.dense @ direction
        return effects

    def save(self, folder: Path) -> None:
        self.network.save(folder)
        if self.ngrams:
            (folder / _NGRAMS).write_bytes(save(asdict(self.ngrams)))

    @classmethod
    def load(cls, folder: Path, recipe: Recipe) -> Self:
        ngrams = NGrams(**load_file(folder / _NGRAMS)) if recipe.ngrams else None
        return cls(HeroNetwork.load(folder, recipe), ngrams)


def _prepared(task: Task) -> Task:
    """With the training trees in memory if they are few, larger batches if they are short, and weights."""
    recipe, count = task.recipe, len(task.train)
    first = _first_trees(task.train)
    # A step has a fixed cost for each label's weights, which a few short texts would not repay.
    wanted = int(recipe.batch_words / np.mean([len(tree.words) for tree in first]))
    batch_size = max(recipe.batch_size, min(wanted, count // _FEWEST_STEPS))
    if len(first) == count:
        task = replace(task, train=replace(task.train, trees=first))
        if len(held_out := _first_trees(task.validation)) == len(task.validation):
            task = replace(task, validation=replace(task.validation, trees=held_out))
    return replace(task, recipe=replace(recipe, batch_size=batch_size), importance=_importance(task))


def _first_trees(documents: Documents) -> list[Tree]:
    """As many as may stay in memory."""
    trees = documents.parsed_trees()
    pieces: Any = trees.pieces() if isinstance(trees, StoredTrees) else [trees]
    with closing(stream_in_threads(list[Tree], pieces)) as read:
        return next(within_budget(chain.from_iterable(read), len, _NODES_IN_MEMORY))


def _importance(task: Task) -> np.ndarray | None:
    """Where new groups are expected, a group's weight grows only with the square root of its size."""
    rows = _linked_rows(task)[: len(task.train)]
    if task.recipe.readout != "wide" or "group" not in rows:
        return None
    sizes = rows.groupby("group")["group"].transform("size")
    return np.where(rows["group"] == "", 1, sizes) ** -0.5


def _mix(
    gold: np.ndarray, of_tree: np.ndarray, of_ngrams: np.ndarray, sample_size: int, prior: float
) -> tuple[float, float]:
    """The tree's share of the logits, and the factor on its own logits that gives it that share.

    With a large validation part the tree's logits are calibrated first. With a small one they are scaled to
    the standard deviation of the n-grams' instead.
    """
    tree, ngrams = (np.sqrt(logits.var(axis=1).mean()) + 1e-6 for logits in (of_tree, of_ngrams))
    trust = sample_size / (sample_size + _PRIOR_WEIGHT)
    divisor = temperature(gold, of_tree) ** trust * (tree / max(ngrams, _LEAST_DEVIATION)) ** (1 - trust)

    def cost(share: float) -> float:
        right = softmax(share * of_tree / divisor + (1 - share) * of_ngrams)[np.arange(len(gold)), gold]
        return sample_size * -np.log(right + 1e-3).mean() + _PRIOR_WEIGHT * (share - prior) ** 2

    share = float(min(np.arange(2, 19) / 20, key=cost))
    return share, float(share / divisor)


def _linked_rows(task: Task) -> pd.DataFrame:
    """Both parts' rows. Groups count only if they keep to one part: that shows what test is expected."""
    rows = pd.concat([task.train.rows.assign(split="train"), task.validation.rows.assign(split="validation")])
    return rows.drop(columns="group") if shares_groups(rows, "validation") else rows


def _fit_ngrams(task: Task, rows: pd.DataFrame, context: ContextLayer | None) -> tuple[NGrams, np.ndarray]:
    """The term, and logits for the validation part from SVMs that did not learn from it."""
    parts = [task.train, task.validation] if task.validation_is_spare else [task.train]
    gold, trees = np.concatenate([task.gold(part) for part in parts]), [part.parsed_trees() for part in parts]
    folds = make_folds(rows[: len(gold)], _FOLDS, task.recipe.seed)
    if any(len(set(folds[gold == one])) < 2 for one in set(gold)):  # a class that is all one group
        folds = make_folds(rows[: len(gold)].drop(columns="group", errors="ignore"), _FOLDS, task.recipe.seed)
    ngrams, logits = fit_ngrams(trees, _pooled(context, chain(*trees)), gold, folds, task.recipe.seed)
    if task.validation_is_spare:
        return ngrams, logits[len(task.train) :]
    held_out = task.validation.parsed_trees()
    return ngrams, ngrams.logits(held_out, _pooled(context, held_out))


def _pooled(context: ContextLayer | None, trees: Iterable[Tree]) -> Iterator[np.ndarray]:
    """Each tree's contextual vector as a whole; empty without contextual leaves."""
    return context.pooled(trees) if context else repeat(np.zeros(0, np.float32))
