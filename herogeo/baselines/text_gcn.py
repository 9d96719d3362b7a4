"""Text-GCN (Yao et al. 2019): two graph convolutions over one graph of words and documents.

The original puts test documents in the graph. Here the graph holds only the training documents. A new
document receives messages from its words and sends none, so it changes no other document's score.
"""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from scipy import sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from torch import Tensor, nn
from torch_geometric.nn import GCNConv, SimpleConv

from data_pipeline.arrays import ranges
from data_pipeline.documents import Documents
from herogeo.baselines.sequences import take
from herogeo.baselines.vocabulary import Vocabulary, lower_words
from herogeo.engines.interface import to_device
from herogeo.learning.method import Task
from herogeo.learning.minibatch import Network
from herogeo.recipes import Recipe

_WINDOW = 20
_MIN_COUNT = 5
#: Texts with fewer words than this on average keep their stop words and rare words.
_SHORT = 50


def word_associations(vocabulary: Vocabulary, documents: list[np.ndarray], window: int = _WINDOW) -> Any:
    """(words, words): the positive PMI of two words, over all sliding windows."""
    together = sparse.csr_matrix((len(vocabulary),) * 2)
    total = 0
    for first in range(0, len(documents), 500):
        part = documents[first : first + 500]
        lengths = np.array([len(words) for words in part])
        counts = (lengths - window + 1).clip(1)
        starts = ranges(np.cumsum(lengths) - lengths, counts)
        sizes = np.repeat(lengths.clip(0, window), counts)
        columns = np.concatenate(part)[ranges(starts, sizes)]
        entries = np.ones(len(columns), bool), columns, np.append(0, np.cumsum(sizes))
        present = sparse.csr_matrix(entries, shape=(len(starts), len(vocabulary)))
        present.sum_duplicates()
        present = present.astype(np.float32)
        together = together + present.T.tocsr() @ present
        total += len(starts)
    alone = together.diagonal()
    pairs = together.tocoo()
    pmi = np.log(pairs.data * total / (alone[pairs.row] * alone[pairs.col]))
    kept = (pmi > 0) & (pairs.row != pairs.col)
    return sparse.csr_matrix((pmi[kept], (pairs.row[kept], pairs.col[kept])), shape=pairs.shape)


class _SymmetricProduct(torch.autograd.Function):
    """`graph @ vectors` for a symmetric graph, without the slow transposition in PyTorch's backward pass."""

    @staticmethod
    def forward(ctx: Any, graph: Tensor, vectors: Tensor) -> Tensor:
        ctx.graph = graph
        return _product(graph, vectors)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[None, Tensor]:
        return None, _product(ctx.graph, upstream)


def _product(graph: Tensor, vectors: Tensor) -> Tensor:
    """`graph @ vectors`, by a kernel that is quicker on a CPU."""
    columns, starts, weights = graph.col_indices(), graph.crow_indices()[:-1], graph.values()
    return nn.functional.embedding_bag(
        columns, vectors.contiguous(), starts, mode="sum", per_sample_weights=weights
    )


class _Symmetric:
    """Makes a PyG layer aggregate with `_SymmetricProduct`."""

    def message_and_aggregate(self, adj_t: Tensor, x: Any) -> Tensor:
        return _SymmetricProduct.apply(adj_t, x[0] if isinstance(x, tuple) else x)


class _OneHotConv(_Symmetric, SimpleConv):
    """The first layer. Its features are one-hot, so it takes its weight matrix as the input."""


class _Conv(_Symmetric, GCNConv):
    """The second layer."""


class _Counts(NamedTuple):
    """Documents as word counts, for the training loop."""

    matrix: Any  #: (documents, words)
    sizes: np.ndarray

    def batch(self, members: np.ndarray) -> tuple[np.ndarray, Any]:
        return members, self.matrix[members]


class TextGcn(Network):
    """`Z = Â ReLU(Â W₀) W₁`, with `Â = D^-½ (A + I) D^-½`. The words are the first nodes."""

    pass_size = 2**62  # One pass covers the whole graph.
    idf: Tensor
    word_scale: Tensor  #: (words,) their entries of `D^-½`.
    word_logits: Tensor  #: (words, classes) their rows of `ReLU(Â W₀) W₁`.

    def __init__(self, recipe: Recipe, words: list[str], documents: int, classes: int) -> None:
        super().__init__(recipe, words=words, documents=documents, classes=classes)
        self.vocabulary = Vocabulary(words)
        self.graph: Tensor | None = None  #: Â. Only training needs it.
        self.nodes = nn.Parameter(nn.init.xavier_uniform_(torch.empty(len(words) + documents, recipe.dim)))
        self.first = _OneHotConv()
        self.dropout = nn.Dropout(0.5)
        self.second = _Conv(recipe.dim, classes, normalize=False, bias=False)
        for name, width in (("idf", ()), ("word_scale", ()), ("word_logits", (classes,))):
            self.register_buffer(name, torch.zeros(len(words), *width))

    @classmethod
    def untrained(cls, task: Task) -> Self:
        texts = [lower_words(tree) for tree in task.train.parsed_trees()]
        is_short = np.mean([len(words) for words in texts]) < _SHORT
        vocabulary = (
            Vocabulary.of(texts) if is_short else Vocabulary.of(texts, _MIN_COUNT, exclude=ENGLISH_STOP_WORDS)
        )
        documents = [vocabulary.known(words) for words in texts]
        counts = vocabulary.counts(documents)
        idf = np.log(len(texts) / counts.getnnz(axis=0))
        weights = counts @ sparse.diags(idf)
        edges = sparse.bmat([[word_associations(vocabulary, documents), weights.T], [weights, None]], "csr")
        edges += sparse.identity(edges.shape[0])
        scale = np.ravel(edges.sum(axis=1)) ** -0.5
        network = cls(task.recipe, list(vocabulary.columns), len(texts), len(task.classes))
        network.graph = _tensor(sparse.diags(scale) @ edges @ sparse.diags(scale)).to(task.device)
        network.idf.copy_(torch.from_numpy(idf))
        network.word_scale.copy_(torch.from_numpy(scale[: len(idf)]))
        return network

    @classmethod
    def fit(cls, task: Task) -> tuple[Self, dict[str, Any]]:
        full_batch = replace(task.recipe, batch_size=len(task.train))
        network, report = super().fit(replace(task, recipe=full_batch))
        network._store_word_logits()
        network.graph = None
        return network, report

    def examples(self, documents: Documents) -> Any:
        known = [self.vocabulary.known(lower_words(tree)) for tree in documents.parsed_trees()]
        return _Counts(self.vocabulary.counts(known), np.ones(len(known), np.int64))

    def logits(self, examples: Any) -> np.ndarray:
        if self.graph is not None:
            self._store_word_logits()
        return super().logits(examples)

    def forward(self, batch: tuple[np.ndarray, Any]) -> Tensor:
        members, counts = batch
        words = len(self.vocabulary)
        if self.training:
            hidden = self.dropout(self.first(self.nodes, self.graph).relu())
            return take(self.second(hidden, self.graph), words + members)
        # Outside training, each document is a new node, with edges from its words and a self-loop.
        weights = counts @ sparse.diags(self.idf.numpy(force=True))
        scale = (1 + np.ravel(weights.sum(axis=1))) ** -0.5
        edges = sparse.diags(scale) @ weights @ sparse.diags(self.word_scale.numpy(force=True))
        edges = _tensor(edges).to(self.nodes.device)
        own_logits = self.second.lin(_product(edges, self.nodes[:words]).relu())
        self_loop = to_device(scale[:, None] ** 2, own_logits.device).float()
        return _product(edges, self.word_logits) + self_loop * own_logits

    @torch.no_grad()
    def _store_word_logits(self) -> None:
        hidden = self.first(self.nodes, self.graph).relu()
        self.word_logits.copy_(self.second.lin(hidden[: len(self.vocabulary)]))


def _tensor(matrix: Any) -> Tensor:
    matrix = matrix.tocsr().astype(np.float32).sorted_indices()
    edges, columns, values = map(torch.from_numpy, (matrix.indptr, matrix.indices, matrix.data))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # PyTorch warns that CSR is in beta.
        return torch.sparse_csr_tensor(edges, columns, values, size=matrix.shape, check_invariants=False)
