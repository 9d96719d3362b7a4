"""A trained model's word vectors, encoder and readout, as one module for PyG batches."""

from copy import deepcopy
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch as Graphs
from torch_geometric.data import Data

from data_pipeline.errors import InputError
from herogeo.hero.batches import Batch, Numbering
from herogeo.model.model import Model, load
from herogeo.nn.boundary import flatten
from herogeo.nn.encoder import HeroEncoder
from herogeo.nn.lexicon import Bags

_MOST_WORDS_KEPT = 200_000


class PretrainedEncoder(nn.Module):
    """Gives each graph of a batch the vector that `model.embed` gives its text, with gradients.

    It holds a copy of the model's weights, so training it leaves the model as it is. It reads a graph's
    `words` and label names, and so takes graphs from any `TreeDataset` or from `to_graphs`.

    Args:
        model: a model or its folder; by default the bundled one.
    """

    _numbers: Numbering  #: of the words met so far
    _known: Bags  #: their bags

    def __init__(self, model: Model | str | Path | None = None) -> None:
        super().__init__()
        model = model if isinstance(model, Model) else load(model)
        if model.recipe.leaves:
            raise InputError(
                f"this model's leaves come from {model.recipe.leaves}, which needs texts, not graphs. "
                "Use a model that was trained without --leaves."
            )
        self.dim = model.embed_trees([]).shape[1]
        network: Any = deepcopy(model.network)
        network.words = _DenseWords(network.words)
        self.network = network
        self._forget()
        self.train()

    @property
    def encoder(self) -> HeroEncoder:
        return self.network.encoder

    @property
    def words(self) -> nn.Module:
        """The word vectors. `words.requires_grad_(False)` holds them still."""
        return self.network.words

    def forward(self, graph: Data) -> Tensor:
        """(graphs, dim)."""
        bags, leaf = self._bags(graph)
        flat = flatten(graph, leaf, self.encoder)
        edges = np.append(0, np.flatnonzero(flat.parent < 0) + 1)
        if len(edges) - 1 != (graph.num_graphs if isinstance(graph, Graphs) else 1):
            raise InputError("each graph must be one tree, with one root")
        return self.network.embed(Batch(bags, flat.leaf, flat.parent, flat.node_type, flat.label_id, edges))

    def nodes(self, graph: Data) -> Tensor:
        """(nodes, dim)."""
        bags, leaf = self._bags(graph)
        return self.encoder(self.words(bags), graph, torch.from_numpy(leaf))

    def leaves(self, graph: Data) -> Tensor:
        """(words, dim): what `encoder` takes."""
        bags, leaf = self._bags(graph)
        table = self.words(bags)
        return table.index_select(0, torch.from_numpy(leaf).to(table.device))

    def _bags(self, graph: Data) -> tuple[Bags, np.ndarray]:
        """Those of the graph's distinct words, and each word's place among them."""
        if not isinstance(graph, Data) or "words" not in graph:
            raise InputError("this needs a graph with `words`, as TreeDataset and to_graphs make them")
        if len(self._numbers) > _MOST_WORDS_KEPT:
            self._forget()
        lists = graph.words if isinstance(graph, Graphs) else [graph.words]
        numbers = self._numbers.of(np.concatenate([np.asarray(words[:], object) for words in lists]))
        # Cutting a word into pieces is slow, so it is done once.
        old = self._known
        if fresh := len(self._numbers) - (len(old.edges) - 1):
            new = self.network.words.lexicon.bags(list(islice(reversed(self._numbers), fresh))[::-1])
            new = new._replace(edges=new.edges[1:] + old.edges[-1])
            self._known = Bags(*map(np.append, old, new))
        distinct, leaf = np.unique(numbers, return_inverse=True)
        return self._known.take(distinct), leaf

    def _forget(self) -> None:
        self._numbers, self._known = Numbering(), self.network.words.lexicon.bags([])


class _DenseWords(nn.Module):
    """Word vectors with dense gradients. Our own training has sparse ones, which PyTorch's Adam refuses."""

    def __init__(self, vectors: Any) -> None:
        super().__init__()
        self.vectors, self.lexicon = vectors, vectors.lexicon

    def forward(self, bags: Bags) -> Tensor:
        weights = {name: _Dense.apply(weight) for name, weight in self.vectors.named_parameters()}
        return torch.func.functional_call(self.vectors, weights, (bags,))


class _Dense(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, weight: Tensor) -> Tensor:
        return weight.view_as(weight)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return gradient.to_dense()
