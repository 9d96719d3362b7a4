"""A corpus, or any other input, as a PyG data set."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data, Dataset
from torch_geometric.data.data import BaseData

from data_pipeline.arrays import strings
from data_pipeline.corpus import corpus_digest, read_corpus
from data_pipeline.errors import InputError
from data_pipeline.parsing import ParserInfo, Parsing
from data_pipeline.readers import Columns
from data_pipeline.tree import NodeType
from herogeo.graphs.layout import Names, tree_graph
from herogeo.graphs.processing import tree_store
from herogeo.hero.batches import NODE

_WORD = NodeType.WORD.value


class TreeDataset(Dataset):
    """Documents as PyG graphs, read from disk one at a time.

    A graph has, for each node, `node_type`, `label_id` (in `labels`; -1 at a word), `level` (height
    above the words) and `position` (among its siblings); `edge_index` from child to parent; its `words`
    and their `word_id` (in `vocabulary`); the document's `id`; and, if the input has labels, `y` (in
    `classes`; -1 if this document has none). Nodes are in post-order, so a tree's root is its last.

    In a list of texts, each keeps its place: a blank one gives a graph with no nodes. In any other input,
    documents have ids, and those without a tree are left out.

    Args:
        root: a corpus, anything else that `herogeo preprocess` takes, or a list of texts.
        split: keep one part only. `labels`, `vocabulary` and `classes` are the whole input's all the same.
        transform: applied to each graph as it is fetched.
        pre_transform: applied to each graph when the data set is opened. Its results stay in memory.
        pre_filter: called on each graph when the data set is opened, to say whether to keep it.
        force_reload: process the input again, although it has not changed.
        columns: those of a table that do not have the usual names, such as `{"text": "body"}`.
        parsing: how text is parsed, if not in the default way.
        cache: the folder for processed files; by default one in the user's cache folder.
    """

    def __init__(
        self,
        root: str | Path | Iterable[str],
        split: str | None = None,
        transform: Callable[[Data], Any] | None = None,
        pre_transform: Callable[[Data], Data] | None = None,
        pre_filter: Callable[[Data], bool] | None = None,
        *,
        force_reload: bool = False,
        columns: dict[str, str] | None = None,
        parsing: Parsing | None = None,
        cache: str | Path | None = None,
    ) -> None:
        name = str(root) if isinstance(root, str | Path) else None
        super().__init__(name, transform, pre_transform, pre_filter, force_reload=force_reload)
        self._store = tree_store(root, Columns(**columns) if columns else None, parsing, cache, force_reload)
        shared = self._store.shared
        if split and split not in shared["splits"]:
            parts = ", ".join(sorted(shared["splits"]))
            raise InputError(f"{name or 'the input'} has no {split} part; it has {parts}")
        self.labels, self._label_ids = _sorted(shared["labels"])
        self.vocabulary, self._word_ids = _sorted(shared["words"])
        self.classes = list(shared["classes"])
        self.parser = ParserInfo(**shared["parser"])
        self._class_ids = {name: number for number, name in enumerate(self.classes)}
        self._label_names = set(self.labels)
        self._words = strings(self.vocabulary)
        self._device: torch.device | str | None = None

        #: Each graph's place in the store.
        self._places = np.arange(len(self._store))
        if split:
            self._places = self._places[self._store.column("split") == split]
        # What a function will do cannot be read from its code, so its results are never cached on disk.
        if pre_filter:
            self._places = self._places[[bool(pre_filter(self._graph(place))) for place in self._places]]
        if pre_transform:
            self._transformed = [_checked(pre_transform(self._graph(place))) for place in self._places]

    def len(self) -> int:
        return len(self._places)

    def get(self, idx: int) -> Data:
        graph = self._transformed[idx].clone() if self.pre_transform else self._graph(self._places[idx])
        return graph if self._device is None else graph.to(self._device)

    def to(self, device: torch.device | str) -> Self:
        """Move each graph to this device as it is fetched, from now on. Returns the data set itself."""
        self._device = device
        return self

    @property
    def rows(self) -> pd.DataFrame:
        """Each graph's id, text and other columns, in the data set's order. It is read anew at each use."""
        corpus = self._store.shared["corpus"]
        if corpus_digest(corpus) != self._store.shared["digest"]:
            raise InputError("the data set's input has changed since it was opened. Open it again.")
        return read_corpus(corpus).rows.iloc[self._column("row")].reset_index(drop=True)

    @property
    def y(self) -> Tensor:
        """(graphs,): each document's place in `classes`, or -1. No graph is built for it."""
        class_ids = [self._class_ids.get(label, -1) for label in self._column("label")]
        return torch.tensor(class_ids, dtype=torch.long)

    @property
    def num_classes(self) -> int:
        return len(self.classes)

    @property
    def processed_dir(self) -> str:
        return str(self._store.file.parent)

    def _column(self, name: str) -> np.ndarray:
        """A column of the store, for this data set's graphs and in their order."""
        return self._store.column(name)[self._places[np.asarray(self.indices(), int)]]

    def _graph(self, place: int | np.integer) -> Data:
        document_id, label, content = self._store.read(int(place))
        nodes = np.frombuffer(content, NODE)
        key = nodes["key"]
        is_word = nodes["type"] == _WORD
        word_id = self._word_ids.take(key[is_word])
        label_id = self._label_ids.take(key, mode="clip")
        label_id[is_word] = -1
        gold = {"y": np.array([self._class_ids.get(label, -1)])} if self.classes else {}
        return tree_graph(
            nodes["parent"],
            node_type=nodes["type"],
            label_id=label_id,
            word_id=word_id,
            **gold,
            id=document_id,
            # With the names at hand, an encoder built for another corpus reads this one correctly.
            words=Names(self._words[word_id]),
            label_names=self._label_names,
        )


def _checked(graph: Any) -> Data:
    if not isinstance(graph, BaseData):
        raise InputError(
            f"pre_transform must return a graph, not {type(graph).__name__}. "
            "Pass the function as `transform`, which may return anything."
        )
    return graph


def _sorted(names: list[str]) -> tuple[list[str], np.ndarray]:
    """The distinct names in sorted order, and each given name's place among them (-1 for "")."""
    ordered = sorted(set(names) - {""})
    places = {name: place for place, name in enumerate(ordered)}
    return ordered, np.array([places.get(name, -1) for name in names], np.int64)
