"""A corpus, or any other input, as a PyG data set."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data, Dataset

from data_pipeline.arrays import strings
from data_pipeline.corpus import corpus_digest, read_corpus
from data_pipeline.errors import InputError
from data_pipeline.parsing import ParserInfo, Parsing
from data_pipeline.readers import Columns
from data_pipeline.storage.digests import digest
from data_pipeline.tree import NodeType
from herogeo.graphs.layout import Names, tree_graph
from herogeo.graphs.packing import identity, pack, unpack
from herogeo.graphs.processing import tree_store
from herogeo.graphs.store import Entry, stored
from herogeo.hero.batches import NODE


class TreeDataset(Dataset):
    """Documents as PyG graphs, read from disk one at a time. Those without a tree are left out.

    A graph has, for each node, `node_type`, `label_id` (in `labels`; -1 at a word), `level` (height
    above the words) and `position` (among its siblings); `edge_index` from child to parent; its `words`
    and their `word_id` (in `vocabulary`); the document's `id`; and, if the input has labels, `y` (in
    `classes`; -1 if this document has none). Nodes are in post-order, so a tree's root is its last.

    Args:
        root: a corpus, anything else that `herogeo preprocess` takes, or a list of texts.
        split: keep one part only. `labels`, `vocabulary` and `classes` are the whole input's all the same.
        transform: applied to each graph as it is fetched.
        pre_transform: applied to each graph once; its results are stored.
        pre_filter: asked once of each graph, before `pre_transform`, whether to keep it.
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
        self.classes, self.parser = list(shared["classes"]), ParserInfo(**shared["parser"])
        self._class_ids = {name: number for number, name in enumerate(self.classes)}
        self._label_names, self._words = Names(self.labels), strings(self.vocabulary)
        self._corpus, self._digest = shared["corpus"], shared["digest"]
        self._device: torch.device | str | None = None
        if pre_transform or pre_filter:
            file = self._store.file.with_stem(digest(identity(pre_transform), identity(pre_filter)))
            self._store = stored(file, self._store.stamp, self._processed, force_reload)
        self._places = np.flatnonzero(self._column("split") == split) if split else range(len(self._store))

    def len(self) -> int:
        return len(self._places)

    def get(self, idx: int) -> Data:
        entry = self._store[self._places[idx]]
        graph = unpack(entry.content, self._label_names) if self.pre_transform else self._graph(entry)
        return graph if self._device is None else graph.to(self._device)

    def to(self, device: torch.device | str) -> Self:
        """From now on, each graph is moved to the device as it is fetched."""
        self._device = device
        return self

    @property
    def rows(self) -> pd.DataFrame:
        """Each graph's id, text and other columns, in the data set's order. Read anew at each use."""
        if corpus_digest(self._corpus) != self._digest:
            raise InputError("the data set's input has changed since it was opened. Open it again.")
        return read_corpus(self._corpus).rows.iloc[self._own("row")].reset_index(drop=True)

    @property
    def y(self) -> Tensor:
        """Each document's place in `classes`, without reading a graph."""
        return torch.tensor(
            [self._class_ids.get(label, -1) for label in self._own("label")], dtype=torch.long
        )

    @property
    def num_classes(self) -> int:
        return len(self.classes)

    @property
    def processed_dir(self) -> str:
        return str(self._store.file.parent)

    def _column(self, name: str) -> np.ndarray:
        return self._store.table[name].to_numpy()

    def _own(self, name: str) -> np.ndarray:
        return self._column(name)[np.asarray(self._places, int)[np.asarray(self.indices(), int)]]

    def _graph(self, entry: Entry) -> Data:
        nodes = np.frombuffer(entry.content, NODE)
        key, node_type = nodes["key"].astype(np.int64), nodes["type"].astype(np.int64)
        words = np.flatnonzero(node_type == NodeType.WORD.value)
        word_id, label_id = self._word_ids[key[words]], self._label_ids.take(key, mode="clip")
        label_id[words] = -1
        return tree_graph(
            nodes["parent"],
            node_type=node_type,
            label_id=label_id,
            word_id=word_id,
            y=np.array([self._class_ids.get(entry.label, -1)]) if self.classes else None,
            id=entry.id,
            # With the names at hand, an encoder built for another corpus reads this one correctly.
            words=Names(self._words[word_id]),
            label_names=self._label_names,
        )

    def _processed(self, _: dict[str, Any]) -> Iterator[Entry]:
        for place in range(len(self._store)):
            graph = self._graph(entry := self._store[place])
            if self.pre_filter and not self.pre_filter(graph):
                continue
            if self.pre_transform:
                entry = entry._replace(content=pack(self.pre_transform(graph), self._label_names))
            yield entry


def _sorted(names: list[str]) -> tuple[list[str], np.ndarray]:
    """The names in order, and where each one went."""
    ordered = sorted(set(names) - {""})
    places = {name: place for place, name in enumerate(ordered)}
    return ordered, np.array([places.get(name, -1) for name in names], np.int64)
