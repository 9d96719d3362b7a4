"""The recurrent baselines over word sequences: LSTM, Bi-LSTM and HAN."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from data_pipeline.arrays import bounds, ranges
from data_pipeline.tree import Tree
from herogeo.baselines.sequences import WordBatch, WordNetwork, pooled, take
from herogeo.baselines.sweeps import Packing, Sweep
from herogeo.engines.interface import to_device
from herogeo.recipes import Recipe

#: cuDNN refuses a longer sequence.
_MAX_STEPS = 65_535
#: A padded block ends where no more than this share of its sequences go on.
_MIN_FILL = 0.7


class Recurrent(nn.Module):
    """A GRU or LSTM layer of width `dim`. With two directions, each has half of that width."""

    def __init__(self, kind: type[nn.GRU] | type[nn.LSTM], dim: int, directions: int = 2) -> None:
        super().__init__()
        sizes = [dim] if directions == 1 or dim == 1 else [dim - dim // 2, dim // 2]
        self.cells = nn.ModuleList(kind(dim, size) for size in sizes)

    def forward(self, table: Tensor, rows: np.ndarray, lengths: np.ndarray, final: bool = False) -> Tensor:
        """Run over the concatenated sequences `table[rows]`, which have these lengths.

        Returns:
            (tokens, dim) states; or, if `final`, (sequences, dim): each direction's last state.
        """
        # For each step, this counts the sequences that are long enough to reach it.
        batch_sizes = np.cumsum(np.bincount(lengths)[::-1])[-2::-1]
        step = np.repeat(np.arange(len(batch_sizes)), batch_sizes)
        sequence = np.argsort(-lengths, kind="stable")[ranges(np.zeros_like(batch_sizes), batch_sizes)]
        first = bounds(lengths)[:-1]
        last = first + lengths - 1
        # Each direction has its tokens in packed order, and the token at which each sequence ends.
        directions = (first[sequence] + step, last), (last[sequence] - step, first)
        run = run_compiled if table.is_cpu else run_pytorch
        parts = []
        for cell, (order, ends) in zip(self.cells, directions, strict=False):
            states = run(cell, table, Packing(rows[order], bounds(batch_sizes)))
            unpacking = np.empty_like(order)
            unpacking[order] = np.arange(len(order))
            parts.append(take(states, unpacking[ends] if final else unpacking))
        return torch.cat(parts, dim=1)


def run_compiled(cell: Any, table: Tensor, packing: Packing) -> Tensor:
    """(tokens, size): the states of a one-layer `nn.GRU` or `nn.LSTM` in packed order, on a CPU."""
    inputs = functional.linear(table, cell.weight_ih_l0, cell.bias_ih_l0)
    return Sweep.apply(inputs, cell.weight_hh_l0, cell.bias_hh_l0, packing)


def run_pytorch(cell: Any, table: Tensor, packing: Packing) -> Tensor:
    """The same states from the layer itself, on any device.

    The steps are taken in padded blocks, each of which starts from the states that the last one ended in.
    So there is little padding, and a sequence may be longer than cuDNN allows.
    """
    batch_sizes = np.diff(packing.step_bounds)
    blocks = []
    state: Any = None
    start = 0
    while start < len(batch_sizes):
        sequences = batch_sizes[start]
        end = min(start + _MAX_STEPS, int((batch_sizes > _MIN_FILL * sequences).sum()))
        is_token = np.arange(sequences) < batch_sizes[start:end, None]
        padded = np.zeros(is_token.shape, np.int64)
        padded[is_token] = packing.rows[packing.step_bounds[start] : packing.step_bounds[end]]
        if isinstance(state, tuple):
            state = tuple(part[:, :sequences] for part in state)
        elif state is not None:
            state = state[:, :sequences]
        states, state = cell(take(table, padded), state)
        blocks.append(take(states.flatten(0, 1), np.flatnonzero(is_token)))
        start = end
    return torch.cat(blocks)


class Lstm(WordNetwork):
    """An LSTM over the whole document. Its states are max-pooled, as the last would recall only the end."""

    directions = 1

    def __init__(self, recipe: Recipe, lexicon: dict[str, Any], classes: int) -> None:
        super().__init__(recipe, lexicon, classes=classes)
        self.reader = Recurrent(nn.LSTM, recipe.dim, self.directions)
        self.classifier = nn.Linear(recipe.dim, classes)

    def forward(self, batch: WordBatch) -> Tensor:
        states = self.reader(self.words(batch.bags), batch.words, batch.lengths)
        return self.classifier(pooled(states, batch.lengths, "max"))


class BiLstm(Lstm):
    """An LSTM of half the width in each direction."""

    directions = 2


class _AttentiveGru(nn.Module):
    """Encodes a sequence as `Σ α h`, where `h = BiGRU(x)` and `α = softmax(u · tanh(W h + b))`."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.reader = Recurrent(nn.GRU, dim)
        self.relevance = nn.Sequential(nn.Linear(dim, dim), nn.Tanh(), nn.Linear(dim, 1, bias=False))

    def forward(self, table: Tensor, rows: np.ndarray, lengths: np.ndarray) -> Tensor:
        states = self.reader(table, rows, lengths)
        scores = self.relevance(states)
        highest = pooled(scores.detach(), lengths, "max")
        repeats = to_device(lengths, states.device)
        weights = (scores - highest.repeat_interleave(repeats, 0, output_size=len(rows))).exp()
        return pooled(states, lengths, "sum", weights[:, 0]) / pooled(weights, lengths, "sum")


class Han(WordNetwork):
    """Yang et al. (2016): attention over each sentence's words, and then over the sentences."""

    def __init__(self, recipe: Recipe, lexicon: dict[str, Any], classes: int) -> None:
        super().__init__(recipe, lexicon, classes=classes)
        self.sentence = _AttentiveGru(recipe.dim)
        self.document = _AttentiveGru(recipe.dim)
        self.classifier = nn.Linear(recipe.dim, classes)

    def units(self, tree: Tree) -> np.ndarray:
        """(sentences, 1): each sentence's length."""
        return np.diff(tree.sentence_starts, append=len(tree.words))[:, None].astype(np.int64)

    def forward(self, batch: WordBatch) -> Tensor:
        sentences = self.sentence(self.words(batch.bags), batch.words, batch.units[:, 0])
        return self.classifier(self.document(sentences, np.arange(len(sentences)), batch.unit_counts))
