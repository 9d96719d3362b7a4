"""What an encoder learns to predict of a passage. The heads that predict it are thrown away afterwards."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from data_pipeline.arrays import ranges
from data_pipeline.tree import NodeType
from herogeo.engines.interface import send, to_device
from herogeo.hero.batches import TreeBatch, edu_edges
from herogeo.hero.tree_network import HeroNetwork

#: Errors that a whole passage shares count this many times again, since a document's embedding keeps them.
_PASSAGE_WEIGHT = 3.0
_GROUP_WEIGHT, _MATCHING_WEIGHT = 0.05, 0.02
_HEAD_WIDTH, _HEAD_DROPOUT, _MATCHING_SHARPNESS = 128, 0.2, 10


class Objectives(nn.Module):
    """With a teacher, each EDU predicts the teacher's vector. Without, a passage's halves find each other.

    Either way, each half also predicts its document's groups, such as the publisher.

    Args:
        features: how many the wide readout has.
        teacher_sample: (EDUs, width) of the teacher's vectors, by which all are standardised; or None.
        group_counts: how many values each column of groups has.
    """

    centre: Tensor
    deviation: Tensor

    def __init__(self, features: int, teacher_sample: np.ndarray | None, group_counts: Sequence[int]) -> None:
        super().__init__()
        self.summary = nn.Linear(features, _HEAD_WIDTH)
        self.groups = nn.ModuleList(nn.Linear(_HEAD_WIDTH, count) for count in group_counts)
        if teacher_sample is not None:
            sample = torch.from_numpy(teacher_sample).float()
            self.register_buffer("centre", sample.mean(0))
            self.register_buffer("deviation", sample.std(0, correction=0) + 1e-6)
            self.student = nn.Linear(features, sample.shape[1])
            self.student.weight.data *= 0.1

    def loss(
        self, network: HeroNetwork, batch: TreeBatch, taught: np.ndarray | None, groups: np.ndarray
    ) -> Tensor:
        """`taught` is (EDUs, width), and `groups` (passages, columns), with -1 where there is none."""
        assert network.readout is not None
        # Without a teacher any cut serves, and one at the middle word lets a single EDU learn too.
        edges = _halved(batch) if taught is None else edu_edges(batch.node_type)
        counts = np.diff(np.searchsorted(edges, batch.edges))
        passage = np.repeat(np.arange(len(counts)), counts)
        half = 2 * passage + (2 * ranges(np.zeros_like(counts), counts) >= counts[passage])
        encoded = network.encoded(batch)
        with network.rounding():
            sums, sizes = network.readout.sums(encoded, np.stack([edges[:-1], edges[1:]], 1))
            guessed = None if taught is None else self.student(network.readout.means(sums, sizes))
        halves, half = np.unique(half, return_inverse=True)
        roots = network.readout.roots(*(_added_up(part, half) for part in (sums, sizes)))
        summaries = self.summary(functional.dropout(roots - roots.mean(0), _HEAD_DROPOUT))
        if guessed is None or taught is None:
            loss = _matching_loss(summaries, halves)
        else:
            target = (to_device(taught, sums.device).float() - self.centre) / self.deviation
            loss = _teacher_loss(guessed.float() - target, sizes[:, :1], passage)
        for head, gold in zip(self.groups, send(list(groups[halves // 2].T), sums.device), strict=True):
            each = functional.cross_entropy(head(summaries), gold, ignore_index=-1, reduction="none")
            loss = loss + _GROUP_WEIGHT * each.mean()
        return loss


def _halved(batch: TreeBatch) -> np.ndarray:
    """The bounds, in nodes, of the passages' halves. A passage of one word stays whole."""
    words = np.flatnonzero(batch.node_type == NodeType.WORD)
    first = np.searchsorted(words, batch.edges)
    return np.union1d(batch.edges, words[(first[:-1] + first[1:]) // 2])


def _teacher_loss(errors: Tensor, words: Tensor, passage: np.ndarray) -> Tensor:
    """The mean squared error of EDUs, and of passages, each weighted by its words."""
    of_edus = (errors.square() * words).mean(1).sum()
    of_passages = (_added_up(errors * words, passage).square() / _added_up(words, passage)).mean(1).sum()
    return (of_edus + _PASSAGE_WEIGHT * of_passages) / words.sum()


def _matching_loss(summaries: Tensor, halves: np.ndarray) -> Tensor:
    """Each half must pick its other half from the batch. Passage i has the halves 2i and 2i + 1."""
    second = np.flatnonzero(halves % 2)
    seconds, gold = send([second, np.arange(len(second))], summaries.device)
    unit = functional.normalize(summaries)
    scores = _MATCHING_SHARPNESS * unit[seconds - 1] @ unit[seconds].T
    both_ways = functional.cross_entropy(torch.cat([scores, scores.T]), gold.repeat(2), reduction="sum")
    return _MATCHING_WEIGHT * both_ways / max(len(second), 1)


def _added_up(rows: Tensor, owner: np.ndarray) -> Tensor:
    """The sum of each owner's rows."""
    return rows.new_zeros(owner[-1] + 1, rows.shape[1]).index_add(0, to_device(owner, rows.device), rows)
