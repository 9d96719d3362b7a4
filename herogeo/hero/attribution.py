"""Each word's part in the logits of a tree network."""

import numpy as np
import torch

from data_pipeline.tree import Tree
from herogeo.hero.batches import TreeBatch
from herogeo.hero.narrow_readouts import read_out
from herogeo.hero.tree_network import HeroNetwork

_PATH_STEPS = 32


@torch.no_grad()
def word_effects(network: HeroNetwork, tree: Tree, direction: np.ndarray) -> np.ndarray:
    """(words,): each word's part in `logits @ direction`. They add up to that, less the classifier's bias."""
    (batch,) = network.eval().batches([tree])
    slopes = network.classifier.weight.new_tensor(direction) @ network.classifier.weight
    if not network.readout:
        return _integrated_gradients(network, batch, slopes)
    # The wide readout is a sum over nodes, and each node's part is shared equally among its words.
    start, end = tree.word_spans().T
    per_word = network.readout.contributions(network.encoded(batch), slopes) / (end - start)
    changes = np.bincount(start, per_word, len(tree.words) + 1) - np.bincount(end, per_word)
    return changes.cumsum()[:-1]


def _integrated_gradients(network: HeroNetwork, batch: TreeBatch, slopes: torch.Tensor) -> np.ndarray:
    """Of `embedding @ slopes`, along the straight path from all-zero word vectors."""
    leaves = network.leaves(batch)[batch.leaf]
    batch = batch._replace(leaf=np.arange(len(leaves)))
    whole, total = network.encode(batch, leaves), torch.zeros_like(leaves)
    for place, weight in zip(*np.polynomial.legendre.leggauss(_PATH_STEPS), strict=True):
        with torch.enable_grad():
            scaled = (leaves * (place + 1) / 2).requires_grad_()
            (embedding,) = read_out(network.recipe, batch, network.encode(batch, scaled), whole)
            total += torch.autograd.grad(embedding, scaled, slopes)[0] * weight / 2
    return (total * leaves).sum(1).numpy(force=True).astype(float)
