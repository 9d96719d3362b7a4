"""The convolutional baselines: Text-CNN, and EANN, which adds an adversary to it."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from data_pipeline.arrays import bounds, ranges
from herogeo.baselines.sequences import WordBatch, WordNetwork, take
from herogeo.engines.interface import to_device
from herogeo.learning.method import Task
from herogeo.recipes import Recipe

#: EANN's events are this many clusters of the training documents.
_EVENTS = 10


class Filters(nn.Module):
    """Max-pooled convolutions: `max_i ReLU(W · w[i : i + h] + b)`, for `count` filters of each width `h`.

    A text shorter than `h` is padded with zeros.
    """

    def __init__(self, dim: int, widths: tuple[int, ...], count: int) -> None:
        super().__init__()
        self._widths = widths
        self.size = len(widths) * count
        self.banks = nn.ModuleList(nn.Linear(width * dim, count) for width in widths)

    def forward(self, table: Tensor, words: np.ndarray, lengths: np.ndarray) -> Tensor:
        """(documents, size), from the concatenated documents `table[words]`, which have these lengths."""
        edges = bounds(lengths.clip(max(self._widths)))
        padded = np.full(edges[-1], len(table))
        padded[ranges(edges[:-1], lengths)] = words
        table = functional.pad(table, (0, 0, 0, 1))
        features = []
        bank: Any
        for width, bank in zip(self._widths, self.banks, strict=True):
            # Only a filter's best window has a gradient, so the search for it keeps none.
            counts = (lengths - width + 1).clip(1)
            windows = padded[ranges(edges[:-1], counts)[:, None] + np.arange(width)]
            best = _best_windows(table, bank.weight, windows, counts)
            features.append((take(table, windows[best]).flatten(2) * bank.weight).sum(2) + bank.bias)
        return torch.cat(features, dim=1).relu()


@torch.no_grad()
def _best_windows(table: Tensor, weight: Tensor, windows: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(documents, filters): the index of the window to which each filter responds most.

    `windows` is (windows, width) rows of `table`, and `counts` gives each document's number of them. Each
    distinct word is multiplied with each position of each filter only once.
    """
    width = windows.shape[1]
    by_position = weight.unflatten(1, (width, -1)).transpose(0, 1).flatten(0, 1)
    products = (table @ by_position.T).view(-1, len(weight))
    rows = to_device(windows * width + np.arange(width), table.device)
    responses = functional.embedding_bag(rows, products, mode="sum")
    edges = bounds(counts)
    parts = np.split(responses.numpy(force=True), edges[1:-1])
    return np.stack([part.argmax(axis=0) for part in parts]) + edges[:-1, None]


class TextCnn(WordNetwork):
    """Convolutions over the words and a linear classifier, with the filter widths of Kim (2014)."""

    def __init__(self, recipe: Recipe, lexicon: dict[str, Any], classes: int) -> None:
        super().__init__(recipe, lexicon, classes=classes)
        self.filters = Filters(recipe.dim, (3, 4, 5), recipe.dim)
        self.classifier = nn.Sequential(nn.Dropout(0.5), nn.Linear(self.filters.size, classes))

    def forward(self, batch: WordBatch) -> Tensor:
        return self.classifier(self.filters(self.words(batch.bags), batch.words, batch.lengths))


class Eann(WordNetwork):
    """Wang et al. (2018), without images. Its features learn to hide the event from an adversary."""

    events: np.ndarray  #: (documents,) each training document's event.

    def __init__(self, recipe: Recipe, lexicon: dict[str, Any], classes: int) -> None:
        super().__init__(recipe, lexicon, classes=classes)
        dim = recipe.dim
        self.filters = Filters(dim, (1, 2, 3, 4), 20)
        self.hidden = nn.Linear(self.filters.size, dim)
        self.classifier = nn.Linear(dim, classes)
        self.adversary = nn.Sequential(nn.Linear(dim, dim), nn.ReLU(), nn.Linear(dim, _EVENTS))

    @classmethod
    def untrained(cls, task: Task) -> Self:
        from sklearn.cluster import KMeans

        from herogeo.baselines.topics import word_weights

        network = super().untrained(task)
        tfidf = word_weights().fit_transform(list(task.train.parsed_trees()))
        clusters = KMeans(min(_EVENTS, len(task.train)), random_state=task.recipe.seed)
        network.events = clusters.fit_predict(tfidf).astype(np.int64)
        return network

    def features(self, batch: WordBatch) -> Tensor:
        """(documents, dim): what both the classifier and the adversary read."""
        return self.hidden(self.filters(self.words(batch.bags), batch.words, batch.lengths)).relu()

    def forward(self, batch: WordBatch) -> Tensor:
        return self.classifier(self.features(batch))

    def loss(self, batch: WordBatch, gold: Tensor, weights: Tensor) -> Tensor:
        features = self.features(batch)
        # This has the value of `features`, and the opposite gradient.
        reversed_gradient = 2 * features.detach() - features
        events = to_device(self.events[batch.members], gold.device)
        return weights @ (
            functional.cross_entropy(self.classifier(features), gold, reduction="none")
            + functional.cross_entropy(self.adversary(reversed_gradient), events, reduction="none")
        )
