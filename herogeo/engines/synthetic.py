"""Random forests for checking and timing the engines. The same arguments always give the same forest."""

import numpy as np
import torch
from torch import Tensor

from data_pipeline.arrays import bounds
from herogeo.engines.forest import Forest

LEAVES, SETS = 20_000, 96
_TAGS = 40
#: In each round of joining, the chances that a run of 1, 2, 3 ... neighbours is drawn. A run of 1 waits.
_RUN_CHANCES = 0.87, 0.085, 0.028, 0.01, 0.005, 0.002


def articles(count: int, words: int = 800) -> Forest:
    """Trees of about the shape that the parser gives news articles, with Zipf's law for words and labels."""
    generator = np.random.default_rng(0)
    return joined([_article(words, generator) for _ in range(count)])


def spine(height: int) -> Forest:
    """One tree in which each parent has the previous parent and a word as its children."""
    node = np.arange(2 * height + 1)
    parent = node + 2 - node % 2
    parent[-1] = -1
    return Forest(parent, node % SETS)


def fan(width: int) -> Forest:
    """One parent of so many words."""
    return Forest(np.append(np.full(width, width), -1), np.append(np.arange(width), 0))


def joined(forests: list[Forest]) -> Forest:
    """The forests end to end."""
    starts = bounds(np.array([len(forest.parent) for forest in forests]))
    parents = [np.where(own.parent < 0, -1, own.parent + starts[place]) for place, own in enumerate(forests)]
    return Forest(np.concatenate(parents), np.concatenate([forest.key for forest in forests]))


def inputs(dim: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Random leaves and Bi-GRU weights for these forests. Both require gradients."""
    generator = torch.Generator().manual_seed(0)
    leaves = torch.randn(LEAVES, dim, generator=generator)
    weights = torch.randn(SETS, 3 * dim // 2, 3 * dim, generator=generator) * dim**-0.5
    return leaves.to(device).requires_grad_(), weights.to(device).requires_grad_()


def _article(words: int, generator: np.random.Generator) -> Forest:
    """Each word gets a tag, and then neighbours are joined in rounds until one tree is left."""
    word = _zipf(LEAVES, words, generator)
    keys = [word, word % _TAGS]
    parent = np.full(3 * words, -1)
    parent[:words] = roots = np.arange(words, 2 * words)
    size = 2 * words
    while len(roots) > 1:
        lengths = generator.choice(len(_RUN_CHANCES), len(roots), p=_RUN_CHANCES) + 1
        run = np.arange(len(roots)).repeat(lengths)[: len(roots)]
        is_joined = np.bincount(run) > 1
        # A node that waits is still read in the order of its number, which does not change the tree's shape.
        above = np.where(is_joined, size + is_joined.cumsum() - 1, -1)
        parent[roots] = above[run]
        roots = np.where(is_joined, above, roots[np.flatnonzero(np.diff(run, prepend=-1))])
        keys.append(_TAGS + _zipf(SETS - _TAGS, is_joined.sum(), generator))
        size += is_joined.sum()
    return Forest(parent[:size], np.concatenate(keys))


def _zipf(values: int, count: int, generator: np.random.Generator) -> np.ndarray:
    return ((values + 1) ** generator.random(count)).astype(np.int64) - 1
