"""The encoder of Vaswani et al. (2017), trained from scratch."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from data_pipeline.arrays import bounds, ranges
from data_pipeline.tree import Tree
from herogeo.baselines.sequences import WordBatch, WordNetwork, pooled, take
from herogeo.engines.interface import to_device
from herogeo.recipes import Recipe

_MAX_WORDS = 256
_LAYERS = 2
_MAX_HEADS = 10
_DROPOUT = 0.1


class Layer(nn.Module):
    """`x ← LN(x + MultiHead(x))`, then `x ← LN(x + W₂ ReLU(W₁ x))`. Only attention sees any padding."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.heads = max(heads for heads in range(1, _MAX_HEADS + 1) if dim % heads == 0)
        self.project = nn.Linear(dim, 3 * dim)
        self.join = nn.Linear(dim, dim)
        self.feed = nn.Sequential(nn.Linear(dim, 4 * dim), nn.ReLU(inplace=True), nn.Linear(4 * dim, dim))
        self.norms = nn.ModuleList(nn.LayerNorm(dim) for _ in range(2))
        self.dropout = nn.Dropout(_DROPOUT)

    def forward(self, vectors: Tensor, lengths: np.ndarray) -> Tensor:
        """(words, dim) in and out, for concatenated documents of these lengths."""
        places = np.arange(lengths.max())
        is_word = places < lengths[:, None]
        padded = take(self.project(vectors), (bounds(lengths)[:-1, None] + places) * is_word)
        queries, keys, values = padded.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mask = to_device(is_word, vectors.device)[:, None, None]
        attended = functional.scaled_dot_product_attention(queries, keys, values, mask)
        attended = take(attended.transpose(1, 2).reshape(is_word.size, -1), np.flatnonzero(is_word))
        vectors = self.norms[0](vectors + self.dropout(self.join(attended)))
        return self.norms[1](vectors + self.dropout(self.feed(vectors)))


class Transformer(WordNetwork):
    """Two layers over a document's first 256 words, with sinusoidal positions and mean pooling."""

    pass_size = 8192
    positions: Tensor

    def __init__(self, recipe: Recipe, lexicon: dict[str, Any], classes: int) -> None:
        super().__init__(recipe, lexicon, classes=classes)
        column = torch.arange(recipe.dim)
        angles = torch.arange(_MAX_WORDS)[:, None] / 10_000 ** (column // 2 * 2 / recipe.dim)
        self.register_buffer("positions", (angles + column % 2 * math.pi / 2).sin())
        self.layers = nn.ModuleList(Layer(recipe.dim) for _ in range(_LAYERS))
        self.dropout = nn.Dropout(_DROPOUT)
        self.classifier = nn.Linear(recipe.dim, classes)

    def units(self, tree: Tree) -> np.ndarray:
        return np.array([[min(len(tree.words), _MAX_WORDS)]])

    def forward(self, batch: WordBatch) -> Tensor:
        places = ranges(np.zeros_like(batch.lengths), batch.lengths)
        vectors = self.dropout(take(self.words(batch.bags), batch.words) + take(self.positions, places))
        for layer in self.layers:
            vectors = layer(vectors, batch.lengths)
        return self.classifier(pooled(vectors, batch.lengths, "mean"))
