"""Word vectors as a layer."""

import logging
from collections.abc import Iterable
from itertools import islice, tee
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from data_pipeline.tree import Tree
from herogeo.engines.interface import to_device
from herogeo.nn.lexicon import Bags, Lexicon
from herogeo.nn.vector_files import load_vectors
from herogeo.recipes import Recipe

log = logging.getLogger(__name__)


class WordVectors(nn.Module):
    """Gives each bag of its `lexicon` a vector. `settings` are the lexicon's, which a network saves."""

    #: As in `nn.Embedding`. PyTorch's own Adam needs it to be false.
    sparse = True

    def __init__(self, recipe: Recipe, settings: dict[str, Any]) -> None:
        super().__init__()
        self.lexicon = Lexicon(**settings)
        self.weight = nn.Parameter(torch.empty(self.lexicon.size, recipe.dim), recipe.learn_words)

    @classmethod
    def pretrained(cls, recipe: Recipe, trees: Iterable[Tree], start: Self | None = None) -> Self:
        """The recipe's vectors, or `start`'s. If they are to be learned, new cased words get rows too."""
        given = start and (start.lexicon, start.weight.numpy(force=True))
        old, table = given or load_vectors(recipe.vectors, recipe.dim)
        if not old.settings["pieces"]:
            trees, sample = tee(trees)
            known = np.diff(old.bags(word for tree in islice(sample, 200) for word in tree.words).edges) > 0
            del sample  # Or `tee` would keep every later tree for it.
            level = logging.INFO if known.mean() > 0.5 else logging.WARNING
            log.log(level, f"{known.mean():.0%} of words have a vector")
        lexicon = old.extended(tree.words.tolist() for tree in trees) if recipe.learn_words else old
        words = cls(recipe, lexicon.settings)
        words.weight.data.zero_()[lexicon.rows_of(old)] = torch.from_numpy(table)
        return words

    def forward(self, bags: Bags) -> Tensor:
        """(bags, dim)."""

        table: Tensor = self.weight
        rows, device = bags.rows, table.device
        if table.requires_grad and torch.is_grad_enabled():
            # Each row is fetched once, so that its sparse gradient has one entry a row.
            used, rows = np.unique(rows, return_inverse=True)
            table = functional.embedding(to_device(used, device), table, sparse=self.sparse)
        members, starts, weights = (
            to_device(array, device) for array in (rows, bags.edges[:-1], bags.weights)
        )
        return functional.embedding_bag(
            members, table, starts, mode="sum", per_sample_weights=weights.to(table.dtype)
        )
