"""The convolutional baselines: Text-CNN, and EANN, which adds an adversary to it."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from data_pipeline.arrays import bounds, ranges
from herogeo.baselines.sequences import Batch, WordNetwork, beside, take
from herogeo.learning.method import Task
from herogeo.recipes import Recipe

_EVENTS = 10


class Filters(nn.Module):
    """`max_i ReLU(W · w[i : i + h] + b)` for each filter. A text shorter than `h` is filled up with zeros."""

    def __init__(self, dim: int, widths: tuple[int, ...], count: int) -> None:
        super().__init__()
        self._widths, self.size = widths, len(widths) * count
        self.banks = nn.ModuleList(nn.Linear(width * dim, count) for width in widths)

    def forward(self, table: Tensor, words: np.ndarray, lengths: np.ndarray) -> Tensor:
        edges = bounds(lengths.clip(max(self._widths)))
        spaced = np.full(edges[-1], len(table))
        spaced[ranges(edges[:-1], lengths)] = words
        table, features = functional.pad(table, (0, 0, 0, 1)), []
        bank: Any
        for width, bank in zip(self._widths, self.banks, strict=True):
            # Only a filter's best window has a gradient, so the search for it keeps none.
            counts, offsets = (lengths - width + 1).clip(1), np.arange(width)
            windows = spaced[ranges(edges[:-1], counts)[:, None] + offsets]
            best = _best_windows(table, bank.weight, windows, counts)
            features.append((take(table, windows[best]).flatten(2) * bank.weight).sum(2) + bank.bias)
        return torch.cat(features, dim=1).relu()


@torch.no_grad()
def _best_windows(table: Tensor, weight: Tensor, windows: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(documents, filters). Each distinct word meets each place of each filter just once."""
    width = windows.shape[1]
    by_place = weight.unflatten(1, (width, -1)).transpose(0, 1).flatten(0, 1)
    shares = (table @ by_place.T).view(-1, len(weight))
    responses = functional.embedding_bag(
        beside(table, windows * width + np.arange(width)), shares, mode="sum"
    )
    edges = bounds(counts)
    parts = np.split(responses.numpy(force=True), edges[1:-1])
    return np.stack([part.argmax(axis=0) for part in parts]) + edges[:-1, None]


class TextCnn(WordNetwork):
    """With the sizes of Kim (2014)."""

    def __init__(self, recipe: Recipe, lexicon: dict[str, Any], classes: int) -> None:
        super().__init__(recipe, lexicon, classes=classes)
        self.filters = Filters(recipe.dim, (3, 4, 5), recipe.dim)
        self.classifier = nn.Sequential(nn.Dropout(0.5), nn.Linear(self.filters.size, classes))

    def forward(self, batch: Batch) -> Tensor:
        return self.classifier(self.filters(self.words(batch.bags), batch.words, batch.lengths))


class Eann(WordNetwork):
    """Wang et al. (2018), without images. Its features learn to hide the event from a second head."""

    events: np.ndarray  #: of the training documents

    def __init__(self, recipe: Recipe, lexicon: dict[str, Any], classes: int) -> None:
        super().__init__(recipe, lexicon, classes=classes)
        dim = recipe.dim
        self.filters = Filters(dim, (1, 2, 3, 4), 20)
        self.hidden, self.classifier = nn.Linear(self.filters.size, dim), nn.Linear(dim, classes)
        self.adversary = nn.Sequential(nn.Linear(dim, dim), nn.ReLU(), nn.Linear(dim, _EVENTS))

    @classmethod
    def untrained(cls, task: Task) -> Self:
        from sklearn.cluster import KMeans

        from herogeo.baselines.topics import word_weights

        network, weights = (
            super().untrained(task),
            word_weights().fit_transform(list(task.train.parsed_trees())),
        )
        clusters = KMeans(min(_EVENTS, len(task.train)), random_state=task.recipe.seed)
        network.events = clusters.fit_predict(weights).astype(np.int64)
        return network

    def features(self, batch: Batch) -> Tensor:
        return self.hidden(self.filters(self.words(batch.bags), batch.words, batch.lengths)).relu()

    def forward(self, batch: Batch) -> Tensor:
        return self.classifier(self.features(batch))

    def loss(self, batch: Batch, gold: Tensor, weights: Tensor) -> Tensor:
        features = self.features(batch)
        reversed_gradient = 2 * features.detach() - features
        events = beside(gold, self.events[batch.members])
        return weights @ (
            functional.cross_entropy(self.classifier(features), gold, reduction="none")
            + functional.cross_entropy(self.adversary(reversed_gradient), events, reduction="none")
        )
