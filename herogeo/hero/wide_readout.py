"""The readout of a pretrained encoder: from the vectors of a span's nodes to one wide embedding.

A mean of narrow node vectors forgets the words. So each word and each inner node first passes through a wide
ReLU layer, and those features are averaged. Beside them stand the shares of common words, labels and pairs
of labels. Square roots keep the commonest from drowning the rest, and two fixed matrices, which pretraining
fits, project the two blocks to their widths.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from data_pipeline.arrays import bounds, ranges
from data_pipeline.tree import NodeType
from herogeo.engines.interface import send, to_device
from herogeo.hero.batches import TreeBatch
from herogeo.hero.counting import first_word_key, keys_in, tally
from herogeo.nn.pooling import PooledFeatures, project

#: It keeps the slope of a square root finite at zero.
_FLOOR = 1e-4


class Encoded(NamedTuple):
    """What the wide readout reads of a batch."""

    batch: TreeBatch  #: before any ablation
    words: Tensor  #: (bags, dim)
    kept: np.ndarray  #: (nodes,) bool: false for the nodes that an ablation leaves out
    inner: np.ndarray  #: the phrases, EDUs and relations that are kept, in order
    table: Tensor  #: (rows, dim): vectors of nodes
    inner_rows: Tensor  #: (inner,) each one's row in that table


class WideReadout(nn.Module):
    """Embeds spans of nodes. A span is a row of (start, end), such as a whole tree or an EDU's subtree.

    Args:
        features: the widths of the ReLU layers on words and on inner nodes.
        widths: those of the embedding's two blocks, from the network and from the counts.
        labels: the labels with a number below this are counted.
        counted: the keys that are counted, as `counting.keys_in` gives them.
        dense: as for `PooledFeatures`.
    """

    network_projection: Tensor
    network_centre: Tensor
    count_projection: Tensor
    count_offset: Tensor

    def __init__(
        self,
        dim: int,
        features: Sequence[int],
        widths: Sequence[int],
        labels: int,
        counted: Sequence[int],
        dense: bool = False,
    ) -> None:
        super().__init__()
        self.settings: dict[str, Any] = {
            "features": features,
            "widths": widths,
            "labels": labels,
            "counted": counted,
            "dense": dense,
        }
        self.dim = sum(widths)
        self.of_words = PooledFeatures(dim, features[0], dense)
        self.of_nodes = PooledFeatures(dim, features[1], dense)
        self.register_buffer("network_projection", torch.zeros(sum(features), widths[0]))
        self.register_buffer("network_centre", torch.zeros(sum(features)))
        self.register_buffer("count_projection", torch.zeros(len(counted), widths[1]))
        self.register_buffer("count_offset", torch.zeros(widths[1]))
        self._labels = labels
        self._columns = np.full(max(counted, default=0) + 2, -1)
        self._columns[list(counted)] = np.arange(len(counted))

    def forward(self, encoded: Encoded, spans: np.ndarray) -> Tensor:
        """(spans, dim)."""
        network = project(
            self.roots(*self.sums(encoded, spans)) - self.network_centre, self.network_projection
        )
        root, column, edges = self.shares(encoded.batch, encoded.kept, spans)
        columns, starts = send([column, edges[:-1]], network.device)
        weights = to_device(root, network.device).to(self.count_projection.dtype)
        counts = functional.embedding_bag(
            columns, self.count_projection, starts, mode="sum", per_sample_weights=weights
        )
        return torch.cat([network.to(counts.dtype), counts - self.count_offset], 1)

    def renumbered(self, new_rows: np.ndarray) -> dict[str, Any]:
        """Its settings, for a table of word vectors in which row i has moved to `new_rows[i]`."""
        keys = np.array(self.settings["counted"], np.int64)
        first = first_word_key(self._labels)
        keys[keys >= first] = first + new_rows[keys[keys >= first] - first]
        return self.settings | {"counted": keys.tolist()}

    def sums(self, encoded: Encoded, spans: np.ndarray) -> tuple[Tensor, Tensor]:
        """Each span's (spans, features) sums, and (spans, 2) how many words and inner nodes they are over."""
        words = bounds(encoded.batch.node_type == NodeType.WORD)[spans]
        inner = np.searchsorted(encoded.inner, spans)
        sizes = np.hstack([np.diff(words), np.diff(inner)])
        places = [encoded.batch.leaf[ranges(words[:, 0], sizes[:, 0])], ranges(inner[:, 0], sizes[:, 1])]
        leaves, nodes = send(places, encoded.words.device)
        sums = [
            self.of_words(encoded.words, leaves, sizes[:, 0]),
            self.of_nodes(encoded.table, encoded.inner_rows[nodes], sizes[:, 1]),
        ]
        return torch.cat(sums, 1), to_device(sizes.astype(np.float32), sums[0].device)

    def means(self, sums: Tensor, sizes: Tensor) -> Tensor:
        """(spans, features), from what `sums` gave."""
        parts = sums.split(list(self.settings["features"]), 1)
        return torch.cat([part / sizes[:, kind, None].clamp(min=1) for kind, part in enumerate(parts)], 1)

    def roots(self, sums: Tensor, sizes: Tensor) -> Tensor:
        """(spans, features): what the network's block is projected from."""
        return (self.means(sums, sizes) + _FLOOR).sqrt()

    def shares(self, batch: TreeBatch, kept: np.ndarray, spans: np.ndarray) -> tuple[np.ndarray, ...]:
        """A sparse (spans, counted) matrix, as CSR's three arrays: the root of each count per word."""
        columns, of_nodes = self._columns_in(batch, kept)
        counts, columns, edges = tally(columns, of_nodes[spans], len(self.count_projection))
        words = np.diff(bounds(batch.node_type == NodeType.WORD)[spans])[:, 0]
        return np.sqrt(counts / words.repeat(np.diff(edges))).astype(np.float32), columns, edges

    @torch.no_grad()
    def contributions(self, encoded: Encoded, direction: Tensor) -> np.ndarray:
        """(nodes,): each node's part of `embedding @ direction`, for a batch of one tree. They add up to it.

        A feature's term is shared among the nodes in proportion to how much of the feature each has.
        """
        batch = encoded.batch
        whole, words = batch.spans(), np.flatnonzero(batch.node_type == NodeType.WORD)
        of_network, of_counts = direction.split(list(self.settings["widths"]))
        sums, sizes = self.sums(encoded, whole)
        slopes, roots = self.network_projection @ of_network, self.roots(sums, sizes)[0]
        terms = slopes * (roots - self.network_centre)
        per_unit = slopes * (roots - _FLOOR**0.5) / sums[0].clamp(min=1e-12)
        parts = np.zeros(len(batch.parent))
        groups = (
            (self.of_words, encoded.words, batch.leaf, words),
            (self.of_nodes, encoded.table, encoded.inner_rows.numpy(force=True), encoded.inner),
        )
        features = list(self.settings["features"])
        for (layer, vectors, rows, nodes), slope, term in zip(
            groups, per_unit.split(features), terms.split(features), strict=True
        ):
            each = torch.cat([layer.of_each(some) @ slope for some in vectors.split(4096)]).numpy(force=True)
            parts[nodes] += _summing_to(each[rows], float(term.sum()))
        column, edges = self._columns_in(batch, encoded.kept)
        column, node = column[column >= 0], np.arange(len(parts)).repeat(np.diff(edges))[column >= 0]
        slopes_of_counts = (self.count_projection @ of_counts).numpy(force=True)
        each = slopes_of_counts[column] / np.sqrt(np.bincount(column)[column] * len(words))
        parts += np.bincount(node, each, len(parts))
        parts[words] -= float(self.count_offset @ of_counts) / len(words)
        return parts

    def _columns_in(self, batch: TreeBatch, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`keys_in`, with each key as its column, or as -1 if it is not counted."""
        keys, edges = keys_in(batch, kept, self._labels)
        return self._columns.take(keys, mode="clip"), edges


def _summing_to(values: np.ndarray, total: float) -> np.ndarray:
    return values + (total - values.sum()) / max(len(values), 1)
