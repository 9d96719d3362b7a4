"""HERO as a method: the tree network and, in the default recipe, an n-gram term beside it."""

from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from safetensors.numpy import load_file, save
from torch import nn

from data_pipeline.documents import Documents
from data_pipeline.splits import families, make_folds, shares_groups
from data_pipeline.tree import Tree
from herogeo.hero.ngrams import NGrams
from herogeo.hero.ngrams.fitting import fit_ngrams
from herogeo.hero.tree_network import HeroNetwork
from herogeo.learning.method import Method, Task
from herogeo.learning.metrics import softmax, temperature
from herogeo.recipes import Recipe

_NGRAMS = "ngrams.safetensors"
#: The tree's share of the logits, until the validation part shows a better one; and how firmly it is held,
#: against the evidence of one document, or of one group if the validation part has groups of its own.
_USUAL_SHARE, _USUAL_SHARE_WITH_LEAVES, _FIRMNESS = 0.25, 0.5, 15
#: So that n-grams which know nothing do not silence the tree.
_LEAST_SPREAD = 0.5
_FOLDS = 5


class Hero(nn.Module, Method):
    """The logits are the sum of the two parts'. Each part's share is in its own weights."""

    def __init__(self, network: HeroNetwork, ngrams: NGrams | None = None) -> None:
        super().__init__()
        self.network, self.ngrams = network, ngrams

    @classmethod
    def fit(cls, task: Task) -> tuple[Self, dict[str, Any]]:
        network, report = HeroNetwork.fit(task)
        if not task.recipe.ngrams:
            return cls(network), report
        rows = _linked_rows(task)
        ngrams, of_ngrams = _fit_ngrams(network, task, rows)
        witnesses = len(set(families(rows[len(task.train) :])))
        gold, of_tree = task.gold(task.validation), report["logits"]
        usual = _USUAL_SHARE_WITH_LEAVES if task.recipe.leaves else _USUAL_SHARE
        share, heat = _mix(gold, of_tree, of_ngrams, witnesses, usual)
        for weight in network.classifier.parameters():
            weight.data *= share / heat
        logits = share * of_tree / heat + (1 - share) * of_ngrams
        return cls(network, ngrams.scaled(1 - share)), report | {"tree_share": share, "logits": logits}

    def scores(self, documents: Documents) -> np.ndarray:
        logits, trees = self.network.scores(documents), documents.parsed_trees()
        return logits + self.ngrams.logits(trees, self.network.pooled(trees)) if self.ngrams else logits

    def word_effects(self, tree: Tree, target: int) -> np.ndarray:
        """(words,): each word's part in the target's logit, less the mean of the other classes'."""
        classes = self.network.classifier.out_features
        direction = (classes * np.eye(classes, dtype=np.float32)[target] - 1) / (classes - 1)
        effects = self.network.word_effects(tree, direction)
        if self.ngrams:
            effects += self.ngrams.word_effects(tree, direction)
        if self.ngrams and self.network.context:
            shares = self.network.context.shares(tree)
            effects[: len(shares)] += shares @ self.ngrams.dense @ direction
        return effects

    def save(self, folder: Path) -> None:
        self.network.save(folder)
        if self.ngrams:
            (folder / _NGRAMS).write_bytes(save(asdict(self.ngrams)))

    @classmethod
    def load(cls, folder: Path, recipe: Recipe) -> Self:
        ngrams = NGrams(**load_file(folder / _NGRAMS)) if recipe.ngrams else None
        return cls(HeroNetwork.load(folder, recipe), ngrams)


def _mix(
    gold: np.ndarray, of_tree: np.ndarray, of_ngrams: np.ndarray, witnesses: int, usual: float
) -> tuple[float, float]:
    """The tree's share and its temperature. With few witnesses, its logits spread as the n-grams' do."""
    tree, ngrams = (np.sqrt(logits.var(axis=1).mean()) + 1e-6 for logits in (of_tree, of_ngrams))
    trust = witnesses / (witnesses + _FIRMNESS)
    heat = temperature(gold, of_tree) ** trust * (tree / max(ngrams, _LEAST_SPREAD)) ** (1 - trust)

    def cost(share: float) -> float:
        chances = softmax(share * of_tree / heat + (1 - share) * of_ngrams)[np.arange(len(gold)), gold]
        return witnesses * -np.log(chances + 1e-3).mean() + _FIRMNESS * (share - usual) ** 2

    return float(min(np.arange(2, 19) / 20, key=cost)), float(heat)


def _linked_rows(task: Task) -> pd.DataFrame:
    """Both parts' rows. Groups count only if they keep to one part: that shows what test is expected."""
    rows = pd.concat([task.train.rows.assign(split="train"), task.validation.rows.assign(split="validation")])
    return rows.drop(columns="group") if shares_groups(rows, "validation") else rows


def _fit_ngrams(network: HeroNetwork, task: Task, rows: pd.DataFrame) -> tuple[NGrams, np.ndarray]:
    """The term, and logits for the validation part from machines that did not learn from it."""
    parts = [task.train, task.validation] if task.validation_is_spare else [task.train]
    gold, trees = np.concatenate([task.gold(part) for part in parts]), [part.parsed_trees() for part in parts]
    folds = make_folds(rows[: len(gold)], _FOLDS, task.recipe.seed)
    if any(len(set(folds[gold == one])) < 2 for one in set(gold)):  # a class that is all one group
        folds = make_folds(rows[: len(gold)].drop(columns="group", errors="ignore"), _FOLDS, task.recipe.seed)
    ngrams, logits = fit_ngrams(trees, network.pooled(chain(*trees)), gold, folds, task.recipe.seed)
    if task.validation_is_spare:
        return ngrams, logits[len(task.train) :]
    held_out = task.validation.parsed_trees()
    return ngrams, ngrams.logits(held_out, network.pooled(held_out))
