"""The readouts of a network that is trained from scratch. Each gives a vector as wide as a node's."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from data_pipeline.tree import NodeType
from herogeo.engines.interface import NodeVectors, send
from herogeo.hero.batches import TreeBatch
from herogeo.recipes import Recipe

#: A mean over units is more hesitant than any one of them, so it is scaled up for the document's own loss.
_SHARPNESS, _DOCUMENT_LOSS = 3, 0.3


def read_out(
    recipe: Recipe, batch: TreeBatch, nodes: NodeVectors, scale_of: NodeVectors | None = None
) -> Tensor:
    """(trees, dim), by the recipe's readout.

    Vectors are normalised by the standard deviations in `scale_of`, if it is given. Attribution needs that,
    since normalising by their own would hide a change of scale.
    """

    def mean(vectors: Tensor, members: np.ndarray) -> Tensor:
        (starts,) = send([np.searchsorted(members, batch.edges[:-1])], vectors.device)
        return functional.embedding_bag(torch.arange(len(members), device=starts.device), vectors, starts)

    if recipe.readout == "units":
        units = _units(recipe, batch)
        return mean(_normalised(nodes.of(units), scale_of and scale_of.of(units)), units)
    roots = np.flatnonzero(batch.parent < 0)
    if recipe.readout == "root":
        return mean(nodes.of(roots), roots)
    root, rest = (
        _normalised(mean(nodes.of(members), members), scale_of and mean(scale_of.of(members), members))
        for members in (roots, np.arange(len(batch.parent)))
    )
    return root + rest


def loss_of_units(
    recipe: Recipe, batch: TreeBatch, nodes: NodeVectors, classifier: nn.Module, gold: Tensor, weights: Tensor
) -> Tensor:
    """A loss by which each EDU and relation must tell the class on its own.

    A document can be told by one give-away, such as its publisher's footer. All of its units cannot.
    """
    units = _units(recipe, batch)
    logits = classifier(_normalised(nodes.of(units)))
    counts = np.diff(np.searchsorted(units, batch.edges))
    tree, sizes = send([np.repeat(np.arange(len(counts)), counts), counts], logits.device)
    whole = logits.new_zeros(len(gold), logits.shape[1]).index_add(0, tree, logits) / sizes[:, None]
    each = functional.cross_entropy(logits, gold[tree], reduction="none") @ (weights / sizes)[tree]
    together = functional.cross_entropy(_SHARPNESS * whole, gold, reduction="none") @ weights
    return each + _DOCUMENT_LOSS * together


def _units(recipe: Recipe, batch: TreeBatch) -> np.ndarray:
    """The EDUs and relations. Without syntax, those are all the nodes."""
    return np.flatnonzero((batch.node_type >= NodeType.EDU) | (recipe.ablate in ("syntax", "both")))


def _normalised(vectors: Tensor, scale_of: Tensor | None = None) -> Tensor:
    if scale_of is None:
        return functional.layer_norm(vectors, vectors.shape[1:])
    return (vectors - vectors.mean(1, keepdim=True)) / (scale_of.var(1, False, True) + 1e-5).sqrt()
