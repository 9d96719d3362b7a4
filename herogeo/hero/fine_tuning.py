"""Teaching classes to a pretrained encoder: a linear probe first, and then a loss at each passage.

Probing first keeps the early gradients from undoing what was pretrained (Kumar et al. 2022).
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from data_pipeline.arrays import bounds
from data_pipeline.tree import NodeType
from herogeo.engines.interface import to_device
from herogeo.hero.batches import TreeBatch, edu_edges

#: The probe reads this many documents at most.
PROBE_DOCUMENTS = 5000
#: The inverse of the probe's penalty, as scikit-learn's `C`.
_PROBE_FREEDOM = 0.006
_PASSAGE_WORDS = 200


def probe(embeddings: np.ndarray, gold: np.ndarray, weights: np.ndarray) -> dict[str, Tensor]:
    """The state of a linear classifier, by logistic regression on weighted documents."""
    from sklearn.linear_model import LogisticRegression

    fitted = LogisticRegression(C=_PROBE_FREEDOM, max_iter=300).fit(embeddings, gold, weights)
    weight, bias = fitted.coef_, fitted.intercept_
    if len(weight) == 1:
        weight, bias = np.vstack([-weight, weight]) / 2, np.hstack([-bias, bias]) / 2
    return {"weight": torch.from_numpy(weight), "bias": torch.from_numpy(bias)}


def probe_sample(gold: np.ndarray, seed: int) -> np.ndarray:
    """The documents that the probe reads. Every class has some."""
    drawn = np.random.default_rng(seed).permutation(len(gold))[:PROBE_DOCUMENTS]
    return np.union1d(drawn, np.unique(gold, return_index=True)[1])


def passage_spans(batch: TreeBatch) -> np.ndarray:
    """(passages, 2) spans of nodes: each tree cut between EDUs, into about equal passages."""
    starts, words = edu_edges(batch.node_type)[:-1], bounds(batch.node_type == NodeType.WORD)
    tree = np.searchsorted(batch.edges, starts, side="right") - 1
    lengths = np.diff(words[batch.edges])[tree]
    passage = (words[starts] - words[batch.edges[tree]]) * -(-lengths // _PASSAGE_WORDS) // lengths
    is_first = np.append(True, (np.diff(tree) > 0) | (np.diff(passage) > 0))
    return np.stack([starts[is_first], np.append(starts[is_first][1:], batch.edges[-1])], 1)


def loss_of_passages(
    batch: TreeBatch, spans: np.ndarray, logits: Tensor, gold: Tensor, weights: Tensor
) -> Tensor:
    """A loss by which each passage must tell the class on its own.

    A document can be told by one give-away, such as its publisher's footer. All of its passages cannot.
    """
    owner = np.searchsorted(batch.edges, spans[:, 0], side="right") - 1
    tree, counts = (to_device(array, logits.device) for array in (owner, np.bincount(owner)))
    return functional.cross_entropy(logits, gold[tree], reduction="none") @ (weights / counts)[tree]
