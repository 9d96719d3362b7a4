"""A trained model's word vectors, encoder and readout, as one module for PyG batches."""

from collections.abc import Iterable
from copy import deepcopy
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.data import Batch, Data

from data_pipeline.arrays import bounds, within_budget
from data_pipeline.errors import InputError
from herogeo.engines.interface import to_device
from herogeo.graphs.dataset import TreeDataset
from herogeo.hero.batches import Numbering, TreeBatch
from herogeo.model.model import Model, encoder_only, load
from herogeo.nn.boundary import check_range, flatten, integers
from herogeo.nn.encoder import HeroEncoder
from herogeo.nn.lexicon import Bags, Lexicon
from herogeo.nn.word_vectors import WordVectors

_MOST_WORDS_KEPT = 200_000


class PretrainedEncoder(nn.Module):
    """Gives each text's tree the vector that `model.embed` gives the text, with gradients.

    It holds a copy of the model's weights, so training it leaves the model as it is. It reads a graph's
    words and labels by name, and so takes graphs from any `TreeDataset` or from `to_graphs`.

    Args:
        model: a model or its folder, from `herogeo train` or `herogeo pretrain`; by default the bundled one.
    """

    def __init__(self, model: Model | str | Path | None = None) -> None:
        super().__init__()
        model = model if isinstance(model, Model) else load(model)
        if model.recipe.leaves:
            raise InputError(
                f"this model's leaves come from {model.recipe.leaves}, which needs texts, not graphs. "
                "Use a model that was trained without --leaves."
            )
        #: The width of a text's vector. A node's is `encoder.dim`.
        self.dim = model.dim
        self._model = deepcopy(encoder_only(model))
        self.network = self._model.network
        self.words.sparse = False  # PyTorch's Adam refuses sparse gradients.
        self._bag_cache = _BagCache(self.words.lexicon)
        self.train()

    @property
    def encoder(self) -> HeroEncoder:
        """The tree encoder, which takes what `leaves` gives."""
        return self.network.encoder

    @property
    def words(self) -> WordVectors:
        """The word vectors. `words.requires_grad_(False)` freezes them."""
        return self.network.words

    # The engines are compiled already, and torch.compile cannot trace into them.
    @torch.compiler.disable
    def forward(self, trees: Data | TreeDataset, text_id: Tensor | None = None) -> Tensor:
        """A vector for each text. A blank text gives zeros.

        Args:
            trees: a tree's graph, a batch of them, or a `TreeDataset`.
            text_id: (n,) places in the `TreeDataset`, such as one for each node of your own graph.
                -1 stands for no text, and gives zeros. A text that is named twice is encoded once.

        Returns:
            (trees, dim), or (n, dim) with `text_id`.
        """
        if isinstance(trees, TreeDataset):
            return self._embed_texts(trees, torch.arange(len(trees)) if text_id is None else text_id)
        if text_id is not None:
            raise InputError(f"`text_id` holds places in a TreeDataset, but got {type(trees).__name__}")
        return self._embed(trees)

    @torch.compiler.disable
    def edus(self, graph: Data) -> Tensor:
        """(EDUs, dim): a vector for each elementary discourse unit of a tree's graph, or of a batch."""
        return self.network.embed_edus(self._tree_batch(graph)) if _has_tree(graph).any() else self._zeros(0)

    @torch.compiler.disable
    def nodes(self, graph: Data) -> Tensor:
        """(nodes, encoder.dim): a vector for each node of a tree's graph, or of a batch of them."""
        bags, leaf = self._bags(graph)
        return self.encoder(self.words(bags), graph, torch.from_numpy(leaf))

    @torch.compiler.disable
    def leaves(self, graph: Data) -> Tensor:
        """(words, encoder.dim): a vector for each word of a tree's graph, or of a batch of them."""
        bags, leaf = self._bags(graph)
        table = self.words(bags)
        return table.index_select(0, to_device(leaf, table.device))

    def save(self, folder: str | Path) -> None:
        """Write the weights as they are now to a new folder, for `load`, `embed` and `train --init`.

        The saved model has no classes, because a classifier fitted to the old weights would be wrong.
        """
        encoder_only(self._model, deepcopy(self.network).to("cpu", torch.float32)).save(folder)

    def _embed(self, graph: Data) -> Tensor:
        has_tree = _has_tree(graph)
        if not has_tree.any():
            return self._zeros(len(has_tree))
        vectors = self.network.embed(self._tree_batch(graph))
        return vectors if has_tree.all() else _rows(vectors, np.where(has_tree, bounds(has_tree)[:-1], -1))

    def _embed_texts(self, texts: TreeDataset, text_id: Tensor) -> Tensor:
        places = integers(text_id, "text_id", None)
        check_range(places, "text_id", -1, len(texts), "texts of the data set")
        distinct = np.unique(places[places >= 0])
        graphs = (texts[place] for place in distinct.tolist())
        # Without gradients, memory then stays bounded however many texts are asked for.
        parts = within_budget(graphs, lambda graph: graph.num_nodes, self.network.pass_size)
        vectors = [self._embed(Batch.from_data_list(part)) for part in parts]
        rows = np.where(places >= 0, np.searchsorted(distinct, places), -1)
        return _rows(torch.cat(vectors or [self._zeros(0)]), rows)

    def _tree_batch(self, graph: Data) -> TreeBatch:
        """The graphs that are not blank, as the network takes them."""
        bags, leaf = self._bags(graph)
        flat = flatten(graph, leaf, self.encoder)
        edges = np.append(0, np.flatnonzero(flat.parent < 0) + 1)
        if len(edges) - 1 != _has_tree(graph).sum():
            raise InputError("each graph must be one tree, with one root")
        return TreeBatch(bags, flat.leaf, flat.parent, flat.node_type, flat.label_id, edges)

    def _zeros(self, count: int) -> Tensor:
        return self.words.weight.new_zeros(count, self.dim)

    def _bags(self, graph: Data) -> tuple[Bags, np.ndarray]:
        """The bags of the distinct words, and each word's place among them."""
        dtype = self.words.weight.dtype
        if dtype not in (torch.float32, torch.float64):
            raise InputError(
                f"PretrainedEncoder's weights must be float32 or float64, not {dtype}. "
                "For lower precision, call it under torch.autocast."
            )
        return self._bag_cache.of(chain.from_iterable(_word_lists(graph)))


class _BagCache:
    """The bags of the words met so far. Cutting a word into pieces is slow, so it is done once."""

    _numbers: Numbering  #: the number of each word met so far
    _bags: Bags  #: their bags, in that order

    def __init__(self, lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        self._clear()

    def of(self, words: Iterable[str]) -> tuple[Bags, np.ndarray]:
        """The bags of the distinct words, and each word's place among them."""
        if len(self._numbers) > _MOST_WORDS_KEPT:
            self._clear()
        numbers = np.fromiter(map(self._numbers.__getitem__, words), np.int64)
        known = self._bags
        if new_count := len(self._numbers) - (len(known.edges) - 1):
            new = self._lexicon.bags(list(islice(reversed(self._numbers), new_count))[::-1])
            new = new._replace(edges=new.edges[1:] + known.edges[-1])
            self._bags = Bags(*map(np.append, known, new))
        distinct, leaf = np.unique(numbers, return_inverse=True)
        return self._bags.take(distinct), leaf

    def _clear(self) -> None:
        self._numbers = Numbering()
        self._bags = self._lexicon.bags([])


def _word_lists(graph: Data) -> list[Any]:
    """The words of each graph in a batch, or of the one graph."""
    if not isinstance(graph, Data) or not hasattr(graph, "words"):
        raise InputError(
            "this needs a tree's graph with `words`, as TreeDataset and to_graphs make them. For a graph "
            "with a text at each node, pass a TreeDataset of the texts and each node's place in it."
        )
    return graph.words if isinstance(graph, Batch) else [graph.words]


def _has_tree(graph: Data) -> np.ndarray:
    """(graphs,) bool: false for a blank text's graph."""
    return np.array([len(words) > 0 for words in _word_lists(graph)])


def _rows(table: Tensor, rows: np.ndarray) -> Tensor:
    """`table[rows]`, with zeros for -1."""
    return functional.pad(table, (0, 0, 1, 0)).index_select(0, to_device(rows + 1, table.device))
