"""The encoder of Vaswani et al. (2017), trained from scratch."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from data_pipeline.arrays import bounds, ranges
from data_pipeline.tree import Tree
from herogeo.baselines.sequences import Batch, WordNetwork, beside, pooled, take
from herogeo.recipes import Recipe

MOST_WORDS, _LAYERS, _HEADS, _DROPOUT = 256, 2, 10, 0.1


class Layer(nn.Module):
    """`x ← LN(x + MultiHead(x))`, then `x ← LN(x + W₂ ReLU(W₁ x))`. Only attention sees any padding."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.heads = max(heads for heads in range(1, _HEADS + 1) if dim % heads == 0)
        self.project, self.join = nn.Linear(dim, 3 * dim), nn.Linear(dim, dim)
        self.feed = nn.Sequential(nn.Linear(dim, 4 * dim), nn.ReLU(inplace=True), nn.Linear(4 * dim, dim))
        self.norms, self.dropout = nn.ModuleList(nn.LayerNorm(dim) for _ in range(2)), nn.Dropout(_DROPOUT)

    def forward(self, vectors: Tensor, lengths: np.ndarray) -> Tensor:
        places = np.arange(lengths.max())
        real = places < lengths[:, None]
        padded = take(self.project(vectors), (bounds(lengths)[:-1, None] + places) * real)
        queries, keys, values = padded.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mask = beside(vectors, real)[:, None, None]
        attended = functional.scaled_dot_product_attention(queries, keys, values, mask)
        attended = take(attended.transpose(1, 2).reshape(real.size, -1), np.flatnonzero(real))
        vectors = self.norms[0](vectors + self.dropout(self.join(attended)))
        return self.norms[1](vectors + self.dropout(self.feed(vectors)))


class Transformer(WordNetwork):
    pass_size = 8192
    positions: Tensor

    def __init__(self, recipe: Recipe, lexicon: dict[str, Any], classes: int) -> None:
        super().__init__(recipe, lexicon, classes=classes)
        column = torch.arange(recipe.dim)
        angles = torch.arange(MOST_WORDS)[:, None] / 10_000 ** (column // 2 * 2 / recipe.dim)
        self.register_buffer("positions", (angles + column % 2 * math.pi / 2).sin())
        self.layers = nn.ModuleList(Layer(recipe.dim) for _ in range(_LAYERS))
        self.dropout, self.classifier = nn.Dropout(_DROPOUT), nn.Linear(recipe.dim, classes)

    def units(self, tree: Tree) -> np.ndarray:
        return np.array([[min(len(tree.words), MOST_WORDS)]])

    def forward(self, batch: Batch) -> Tensor:
        places = ranges(np.zeros_like(batch.lengths), batch.lengths)
        vectors = self.dropout(take(self.words(batch.bags), batch.words) + take(self.positions, places))
        for layer in self.layers:
            vectors = layer(vectors, batch.lengths)
        return self.classifier(pooled(vectors, batch.lengths, "mean"))
