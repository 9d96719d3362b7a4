"""What the networks over word sequences share. Sequences are concatenated, with no padding."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from data_pipeline.arrays import bounds, distinct, ranges
from data_pipeline.documents import Documents
from data_pipeline.tree import Tree
from herogeo.engines.interface import to_device
from herogeo.learning.method import Task
from herogeo.learning.minibatch import Network
from herogeo.nn.lexicon import Bags, Lexicon
from herogeo.nn.word_vectors import WordVectors
from herogeo.recipes import Recipe

#: However short a document is, it takes about as much memory as this many words.
_MIN_SIZE = 16


class WordBatch(NamedTuple):
    """A minibatch of documents. A unit is what a network cuts a document into: a sentence, say, or an EDU."""

    members: np.ndarray  #: (documents,) each document's index in the training or scored set.
    bags: Bags  #: The rows of the word-vector table for each distinct word.
    words: np.ndarray  #: (words,) each word's index in `bags`.
    lengths: np.ndarray  #: (documents,) each document's number of words.
    units: np.ndarray  #: (units, columns): each unit's length, then any columns of the network's own.
    unit_counts: np.ndarray  #: (documents,) each document's number of units.


class Sequences:
    """Documents whose words have been looked up once. Words past the end of the last unit are dropped."""

    def __init__(self, trees: Iterable[Tree], lexicon: Lexicon, units_of: Callable[[Tree], np.ndarray]):
        self._units: list[np.ndarray] = []

        def all_words() -> Iterable[str]:
            # The units are collected on the way, so that trees on disk are read only once.
            for tree in trees:
                self._units.append(units_of(tree))
                yield from tree.words[: self._units[-1][:, 0].sum()].tolist()

        distinct_words, self._words = distinct(all_words())
        self._bags = lexicon.bags(distinct_words)
        self._lengths = np.array([units[:, 0].sum() for units in self._units])
        self._starts = bounds(self._lengths)
        self.sizes = self._lengths.clip(_MIN_SIZE)

    def batch(self, members: np.ndarray) -> WordBatch:
        """The documents with these indices."""
        lengths = self._lengths[members]
        units = [self._units[member] for member in members]
        used, words = np.unique(self._words[ranges(self._starts[members], lengths)], return_inverse=True)
        unit_counts = np.array(list(map(len, units)))
        return WordBatch(members, self._bags.take(used), words, lengths, np.concatenate(units), unit_counts)


class WordNetwork(Network):
    """A network over word vectors. Its `forward` maps a `WordBatch` to (documents, classes) logits."""

    pass_size = 30_000

    def __init__(self, recipe: Recipe, lexicon: dict[str, Any], **shape: Any) -> None:
        super().__init__(recipe, lexicon=lexicon, **shape)
        self.words = WordVectors(recipe, lexicon)

    @classmethod
    def untrained(cls, task: Task) -> Self:
        words = WordVectors.pretrained(task.recipe, task.train.parsed_trees())
        network = cls(task.recipe, words.lexicon.settings, **cls.shape_for(task))
        network.words = words
        return network

    @classmethod
    def shape_for(cls, task: Task) -> dict[str, Any]:
        """The constructor's arguments that depend on the training data, except the lexicon."""
        return {"classes": len(task.classes)}

    def units(self, tree: Tree) -> np.ndarray:
        """The document's rows of `WordBatch.units`. By default it is one unit."""
        return np.array([[len(tree.words)]])

    def examples(self, documents: Documents) -> Sequences:
        return Sequences(documents.parsed_trees(), self.words.lexicon, self.units)


def take(table: Tensor, rows: np.ndarray) -> Tensor:
    """`table[rows]`, with a much quicker backward pass."""
    return table.index_select(0, to_device(rows.ravel(), table.device)).unflatten(0, rows.shape)


def pooled(vectors: Tensor, lengths: np.ndarray, mode: str, weights: Tensor | None = None) -> Tensor:
    """(sequences, dim): the `sum`, `mean` or `max` of each sequence's vectors. A sum may have weights."""
    rows = torch.arange(len(vectors), device=vectors.device)
    starts = to_device(bounds(lengths)[:-1], vectors.device)
    return functional.embedding_bag(rows, vectors, starts, mode=mode, per_sample_weights=weights)
