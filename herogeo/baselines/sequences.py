"""What the networks that read running words share. Sequences lie end to end, with no padding."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from data_pipeline.arrays import bounds, distinct, ranges
from data_pipeline.documents import Documents
from data_pipeline.tree import Tree
from herogeo.learning.method import Task
from herogeo.learning.minibatch import Network
from herogeo.nn.lexicon import Bags, Lexicon
from herogeo.nn.word_vectors import WordVectors
from herogeo.recipes import Recipe

#: However short a document is, it takes about as much memory as this many words.
_LEAST_SIZE = 16


class Batch(NamedTuple):
    members: np.ndarray  #: (documents,) their places among the examples
    bags: Bags  #: of the distinct words
    words: np.ndarray  #: (words,) each word's bag
    lengths: np.ndarray  #: (documents,) in words
    units: np.ndarray  #: (units, columns): a sentence's or EDU's length, then whatever else is known of it
    unit_counts: np.ndarray  #: (documents,)


class Sequences:
    """Documents whose words have been looked up once. Words past the end of the last unit are dropped."""

    def __init__(self, trees: Iterable[Tree], lexicon: Lexicon, units_of: Callable[[Tree], np.ndarray]):
        units: list[np.ndarray] = []

        def running() -> Iterable[str]:
            for tree in trees:
                units.append(units_of(tree))
                yield from tree.words[: units[-1][:, 0].sum()].tolist()

        names, self._words = distinct(running())
        self._bags, self._units = lexicon.bags(names), units
        self._lengths = np.array([own[:, 0].sum() for own in units])
        self._starts, self.sizes = bounds(self._lengths), self._lengths.clip(_LEAST_SIZE)

    def batch(self, members: np.ndarray) -> Batch:
        lengths, units = self._lengths[members], [self._units[member] for member in members]
        used, words = np.unique(self._words[ranges(self._starts[members], lengths)], return_inverse=True)
        counts = np.array([len(own) for own in units])
        return Batch(members, self._bags.take(used), words, lengths, np.concatenate(units), counts)


class WordNetwork(Network):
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
        return {"classes": len(task.classes)}

    def units(self, tree: Tree) -> np.ndarray:
        """The document's rows of `Batch.units`. By default it is one unit."""
        return np.array([[len(tree.words)]])

    def examples(self, documents: Documents) -> Sequences:
        return Sequences(documents.parsed_trees(), self.words.lexicon, self.units)


def beside(tensor: Tensor, array: np.ndarray) -> Tensor:
    """The array on the tensor's device."""
    return torch.from_numpy(array).to(tensor.device, non_blocking=True)


def take(table: Tensor, rows: np.ndarray) -> Tensor:
    """`table[rows]`, with a much quicker backward pass."""
    return table.index_select(0, beside(table, rows.ravel())).unflatten(0, rows.shape)


def pooled(vectors: Tensor, lengths: np.ndarray, mode: str, weights: Tensor | None = None) -> Tensor:
    """(sequences, dim): the `sum`, `mean` or `max` of each sequence's vectors."""
    every, starts = torch.arange(len(vectors), device=vectors.device), beside(vectors, bounds(lengths)[:-1])
    return functional.embedding_bag(every, vectors, starts, mode=mode, per_sample_weights=weights)
