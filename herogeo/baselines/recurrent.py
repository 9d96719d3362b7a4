"""The recurrent baselines that read running words: LSTM, Bi-LSTM and HAN."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence

from data_pipeline.arrays import bounds, ranges
from data_pipeline.tree import Tree
from herogeo.baselines.sequences import Batch, WordNetwork, beside, pooled, take
from herogeo.baselines.sweeps import Sweep
from herogeo.recipes import Recipe


class Recurrent(nn.Module):
    """A GRU or LSTM layer over sequences that lie end to end. Its directions share out the width."""

    def __init__(self, kind: type[nn.GRU] | type[nn.LSTM], dim: int, directions: int = 2) -> None:
        super().__init__()
        sizes = [dim] if directions == 1 or dim == 1 else [dim - dim // 2, dim // 2]
        self.cells = nn.ModuleList(kind(dim, size) for size in sizes)

    def forward(self, table: Tensor, rows: np.ndarray, lengths: np.ndarray, final: bool = False) -> Tensor:
        """The states at each of `table[rows]`; or, if `final`, each sequence's last in each direction."""
        counts = np.cumsum(np.bincount(lengths)[::-1])[-2::-1].copy()  # of sequences that reach each step
        edges, bound = bounds(counts), bounds(lengths)
        step, rank = np.repeat(np.arange(len(counts)), counts), ranges(np.zeros_like(counts), counts)
        sequence = np.argsort(-lengths, kind="stable")[rank]
        before = np.append(0, edges + counts[0])[step] + rank
        onward, back = (bound[sequence] + step, bound[1:] - 1), (bound[sequence + 1] - 1 - step, bound[:-1])
        parts = []
        cell: Any
        for cell, (places, ends) in zip(self.cells, (onward, back), strict=False):
            if table.is_cpu:
                inputs = functional.linear(table, cell.weight_ih_l0, cell.bias_ih_l0)
                states = Sweep.apply(inputs, cell.weight_hh_l0, cell.bias_hh_l0, rows[places], edges, before)
            else:
                states = cell(PackedSequence(take(table, rows[places]), torch.from_numpy(counts)))[0].data
            packed = np.empty_like(places)
            packed[places] = np.arange(len(places))
            parts.append(take(states, packed[ends] if final else packed))
        return torch.cat(parts, dim=1)


class Lstm(WordNetwork):
    """Reads the whole document, and keeps each unit's highest state: the last would recall only the end."""

    directions = 1

    def __init__(self, recipe: Recipe, lexicon: dict[str, Any], classes: int) -> None:
        super().__init__(recipe, lexicon, classes=classes)
        self.reader = Recurrent(nn.LSTM, recipe.dim, self.directions)
        self.classifier = nn.Linear(recipe.dim, classes)

    def forward(self, batch: Batch) -> Tensor:
        states = self.reader(self.words(batch.bags), batch.words, batch.lengths)
        return self.classifier(pooled(states, batch.lengths, "max"))


class BiLstm(Lstm):
    directions = 2


class _Attending(nn.Module):
    """`h = BiGRU(x)`, `α = softmax(u · tanh(W h + b))`, and out comes `Σ α h`."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.reader = Recurrent(nn.GRU, dim)
        self.relevance = nn.Sequential(nn.Linear(dim, dim), nn.Tanh(), nn.Linear(dim, 1, bias=False))

    def forward(self, table: Tensor, rows: np.ndarray, lengths: np.ndarray) -> Tensor:
        states = self.reader(table, rows, lengths)
        relevance, counts = self.relevance(states), beside(states, lengths)
        highest = pooled(relevance.detach(), lengths, "max").repeat_interleave(
            counts, 0, output_size=len(rows)
        )
        weights = (relevance - highest).exp()
        return pooled(states, lengths, "sum", weights[:, 0]) / pooled(weights, lengths, "sum")


class Han(WordNetwork):
    """Yang et al. (2016): attention over each sentence's words, and then over the sentences."""

    def __init__(self, recipe: Recipe, lexicon: dict[str, Any], classes: int) -> None:
        super().__init__(recipe, lexicon, classes=classes)
        self.sentence, self.document = _Attending(recipe.dim), _Attending(recipe.dim)
        self.classifier = nn.Linear(recipe.dim, classes)

    def units(self, tree: Tree) -> np.ndarray:
        return np.diff(tree.sentence_starts, append=len(tree.words))[:, None].astype(np.int64)

    def forward(self, batch: Batch) -> Tensor:
        sentences = self.sentence(self.words(batch.bags), batch.words, batch.units[:, 0])
        return self.classifier(self.document(sentences, np.arange(len(sentences)), batch.unit_counts))
