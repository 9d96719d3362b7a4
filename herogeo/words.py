"""Word vectors as a layer."""

import logging
from collections.abc import Iterable
from itertools import islice
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from data_pipeline.tree import Tree
from herogeo.lexicon import Bags, Lexicon
from herogeo.recipes import Recipe

log = logging.getLogger(__name__)


class WordVectors(nn.Module):
    """Gives each bag of its `lexicon` a vector. `settings` are the lexicon's, which a network saves."""

    def __init__(self, recipe: Recipe, settings: dict[str, Any]) -> None:
        super().__init__()
        self.lexicon = Lexicon(**settings)
        self.weight = nn.Parameter(torch.empty(self.lexicon.size, recipe.dim), recipe.learn_words)

    @classmethod
    def pretrained(cls, recipe: Recipe, trees: Iterable[Tree]) -> Self:
        """The recipe's vectors. If they are to be learned, the trees' cased words and shapes get rows too."""
        from herogeo.vectors import load_vectors

        lexicon, table = load_vectors(recipe.vectors, recipe.dim)
        if not lexicon.settings["pieces"]:
            bags = lexicon.bags(word for tree in islice(trees, 200) for word in tree.words)
            known = np.diff(bags.edges).mean()
            log.log(logging.INFO if known > 0.5 else logging.WARNING, f"{known:.0%} of words have a vector")
        if recipe.learn_words:
            lexicon = lexicon.extended(tree.words for tree in trees)
        words = cls(recipe, lexicon.settings)
        words.weight.data = torch.from_numpy(np.pad(table, ((0, lexicon.size - len(table)), (0, 0))))
        return words

    def forward(self, bags: Bags) -> Tensor:
        """(bags, dim)."""

        def placed(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(self.weight.device, non_blocking=True)

        table: Tensor = self.weight
        rows = bags.rows
        if self.weight.requires_grad and torch.is_grad_enabled():
            # Each row is fetched once, so that its sparse gradient has one entry a row.
            used, rows = np.unique(rows, return_inverse=True)
            table = functional.embedding(placed(used), self.weight, sparse=True)
        starts, weights = placed(bags.edges[:-1]), placed(bags.weights)
        return functional.embedding_bag(placed(rows), table, starts, mode="sum", per_sample_weights=weights)
